"""The classifier score, which is the inception score when the classifier is Inception."""

from __future__ import annotations

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.base import Score, as_features, check_count, rows_per_chunk
from keras_calgan.types import TensorLike


class RunningClassifierScore:
    """Computes the classifier score of a stream of logits, in float64 and constant memory."""

    def __init__(self, splits: int = 1, seed: int = 0) -> None:
        whole_number("splits", splits)
        self.count = 0
        self._random = np.random.default_rng(seed)
        self._sizes = np.zeros(splits)
        self._entropy = np.zeros(splits)
        self._probabilities = np.zeros((splits, 1))

    def update(self, logits: np.ndarray) -> None:
        from scipy.special import entr, softmax

        probabilities = softmax(logits.astype("float64"), axis=1)
        splits = len(self._sizes)
        # Rows are dealt at random: contiguous splits of sorted input would hold one class each.
        dealt = self._random.permutation((self.count + np.arange(len(logits))) % splits)
        membership = np.eye(splits)[:, dealt]
        self._sizes += membership.sum(axis=1)
        self._entropy += membership @ entr(probabilities).sum(axis=1)
        self._probabilities = self._probabilities + membership @ probabilities
        self.count += len(logits)

    def result(self) -> Score:
        from scipy.special import entr

        check_count(self.count, "generated", minimum=len(self._sizes))
        marginal_entropy = entr(self._probabilities / self._sizes[:, None]).sum(axis=1)
        return Score.mean_of(np.exp(marginal_entropy - self._entropy / self._sizes))


def classifier_score(logits: TensorLike, splits: int = 1, seed: int = 0) -> Score:
    """Computes exp E[KL(p(y|x) || p(y))], between 1 and the number of classes. Higher is better.

    Example:
        ```python
        kc.evaluation.classifier_score(100 * np.eye(10))  # ten sure, distinct classes: 10
        ```

    Args:
        logits: A classifier's logits for generated examples, of shape `(examples, classes)`.
        splits: The number of random, equal parts to score and average. TF-GAN uses 1, and many
            papers use 10.
        seed: Chooses the parts.

    Returns:
        A float. With several splits it has a `standard_error`; the deviation that papers print
        is `sqrt(splits - 1)` times that.
    """
    running = RunningClassifierScore(splits, seed)
    rows = as_features(logits, "generated", kind="logits")
    step = rows_per_chunk(8 * max(rows.shape[1], splits))
    for start in range(0, len(rows), step):
        running.update(rows[start : start + step])
    return running.result()
