"""Data: reading it, encoding it for the networks, and its labels."""

from keras_calgan.data import mixture
from keras_calgan.data.codecs import Codec, Images, Tables, Vectors
from keras_calgan.data.conditions import Classes, Condition
from keras_calgan.data.loading import load
from keras_calgan.data.sources import ArraySource
from keras_calgan.data.survey import Survey
from keras_calgan.data.table_files import read_table

__all__ = [
    "ArraySource",
    "Classes",
    "Codec",
    "Condition",
    "Images",
    "Survey",
    "Tables",
    "Vectors",
    "load",
    "mixture",
    "read_table",
]
