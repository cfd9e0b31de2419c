"""Loads the evaluation functions of the real TF-GAN beside Keras 3."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

from keras_calgan.evaluation.extractors.devices import share_gpu_memory
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.evaluation.scores.kernel import random_blocks

__all__ = ["classifier_metrics"]

PACKAGE = "tensorflow_gan"


@functools.cache
def classifier_metrics() -> ModuleType:
    """Returns TF-GAN's unmodified `tensorflow_gan.python.eval.classifier_metrics` module.

    `import tensorflow_gan` fails since TensorFlow 2.16, because the package's `__init__` files
    import `tf.estimator`. Empty packages take their place while this one module is imported.

    Example:
        ```python
        metrics = kc.evaluation.tfgan.classifier_metrics()
        metrics.classifier_score_from_logits(100 * np.eye(10))
        ```
    """
    spec = importlib.util.find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        raise ValueError("TF-GAN is not installed. Run: pip install 'keras-calgan[tfgan]'")
    share_gpu_memory()
    site_packages = Path(spec.origin).parent.parent
    before = set(sys.modules)
    try:
        for name in (PACKAGE, f"{PACKAGE}.python", f"{PACKAGE}.python.eval"):
            package = ModuleType(name)
            package.__path__ = [str(site_packages.joinpath(*name.split(".")))]
            sys.modules.setdefault(name, package)
        return importlib.import_module(f"{PACKAGE}.python.eval.classifier_metrics")
    finally:
        # A later `import tensorflow_gan` must not find the empty packages.
        for name in set(sys.modules) - before:
            if name.partition(".")[0] == PACKAGE:
                del sys.modules[name]


def frechet_distance(generated: np.ndarray, real: np.ndarray) -> Score:
    function = classifier_metrics().frechet_classifier_distance_from_activations
    value = function(real.astype("float64"), generated.astype("float64"))
    return Score(float(value), biased=min(len(generated), len(real)) <= real.shape[1])


def kernel_distance(generated: np.ndarray, real: np.ndarray, seed: int) -> Score:
    import tensorflow as tf

    function = classifier_metrics().kernel_classifier_distance_and_std_from_activations
    sides = random_blocks((generated, real), seed=seed)
    value, error = function(*(tf.constant(np.concatenate(side), "float64") for side in sides))
    return Score(float(value), None if np.isnan(error) else float(error))


def classifier_score(logits: np.ndarray) -> Score:
    return Score(float(classifier_metrics().classifier_score_from_logits(logits.astype("float64"))))
