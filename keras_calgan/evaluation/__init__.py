"""Scores for generators, the extractors that feed them, and a check for copying."""

from keras_calgan.evaluation import extractors, tfgan
from keras_calgan.evaluation.copying import CopyingReport, check_copying
from keras_calgan.evaluation.evaluator import Evaluator, compute_statistics, evaluate
from keras_calgan.evaluation.extractors import Digits, DINOv2, Extractor, Inception, InceptionV3
from keras_calgan.evaluation.result import Result
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.evaluation.scores.classifier import classifier_score
from keras_calgan.evaluation.scores.frechet import frechet_distance
from keras_calgan.evaluation.scores.kernel import kernel_distance
from keras_calgan.evaluation.scores.modes import mode_scores
from keras_calgan.evaluation.scores.neighbors import neighbor_scores
from keras_calgan.evaluation.scores.wasserstein import sliced_wasserstein
from keras_calgan.evaluation.statistics import Statistics, holds_statistics

__all__ = [
    "CopyingReport",
    "DINOv2",
    "Digits",
    "Evaluator",
    "Extractor",
    "Inception",
    "InceptionV3",
    "Result",
    "Score",
    "Statistics",
    "check_copying",
    "classifier_score",
    "compute_statistics",
    "evaluate",
    "extractors",
    "frechet_distance",
    "holds_statistics",
    "kernel_distance",
    "mode_scores",
    "neighbor_scores",
    "sliced_wasserstein",
    "tfgan",
]
