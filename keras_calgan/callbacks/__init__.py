"""Keras callbacks for watching a GAN train."""

from keras_calgan.callbacks.guards import Diagnostics, TimeLimit, TrainingWarning
from keras_calgan.callbacks.samples import Samples
from keras_calgan.callbacks.scores import Scores

__all__ = ["Diagnostics", "Samples", "Scores", "TimeLimit", "TrainingWarning"]
