"""The calibrated density ratio, and what can be done with it."""

from keras_calgan.density_ratio.estimation import DivergenceEstimate, estimate_divergence
from keras_calgan.density_ratio.report import CalibrationReport
from keras_calgan.density_ratio.weighting import (
    ImportanceWeights,
    importance_weights,
    missed_examples,
)

__all__ = [
    "CalibrationReport",
    "DivergenceEstimate",
    "ImportanceWeights",
    "estimate_divergence",
    "importance_weights",
    "missed_examples",
]
