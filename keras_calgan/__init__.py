"""Calibrated GANs for Keras: train with any f-divergence, and use the density ratio."""

from keras_calgan import (
    augmentation,
    data,
    divergences,
    layers,
    networks,
    objectives,
    penalties,
    priors,
)
from keras_calgan.model import CalibratedGAN

__version__ = "0.1.0"
