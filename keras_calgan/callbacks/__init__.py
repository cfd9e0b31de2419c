"""Keras callbacks for watching a GAN train."""

from keras_calgan.callbacks.diagnostics import Diagnostics, TrainingWarning
from keras_calgan.callbacks.samples import Samples
from keras_calgan.callbacks.scores import Scores
from keras_calgan.callbacks.time_limit import TimeLimit

__all__ = ["Diagnostics", "Samples", "Scores", "TimeLimit", "TrainingWarning"]
