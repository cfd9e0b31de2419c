"""Calibrated GANs for Keras: train with any f-divergence, and use the density ratio."""

from keras_calgan import onednn as onednn

# isort: split
from keras_calgan import (
    augmentation,
    backend,
    callbacks,
    data,
    density_ratio,
    divergences,
    evaluation,
    layers,
    networks,
    objectives,
    penalties,
    plots,
    priors,
    recipes,
    runs,
)
from keras_calgan.model import CalibratedGAN

__version__ = "0.2.0"

__all__ = [
    "CalibratedGAN",
    "augmentation",
    "backend",
    "callbacks",
    "data",
    "density_ratio",
    "divergences",
    "evaluation",
    "layers",
    "networks",
    "objectives",
    "penalties",
    "plots",
    "priors",
    "recipes",
    "runs",
]
