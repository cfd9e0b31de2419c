"""Layers that GANs need and Keras lacks."""

from keras_calgan.layers.conditional import ConditionalBatchNormalization
from keras_calgan.layers.fourier_features import FourierFeatures
from keras_calgan.layers.kernel_normalization import (
    SpectralNormalization,
    WeightNormalization,
    initialize_from_data,
)
from keras_calgan.layers.variety import BatchLikeness, GroupDeviation

__all__ = [
    "BatchLikeness",
    "GroupDeviation",
    "ConditionalBatchNormalization",
    "FourierFeatures",
    "SpectralNormalization",
    "WeightNormalization",
    "initialize_from_data",
]
