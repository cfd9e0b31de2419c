"""Sources of training data, and the units that they come in."""

from keras_calgan.data import mixture
from keras_calgan.data.loading import load
from keras_calgan.data.sources import ArraySource

__all__ = ["ArraySource", "load", "mixture"]
