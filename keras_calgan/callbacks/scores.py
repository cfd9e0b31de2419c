"""Scores the generator during `fit`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import keras

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation import Evaluator, Result, Statistics
from keras_calgan.evaluation.comparison import parse_scores
from keras_calgan.evaluation.example_sets import Scorable
from keras_calgan.evaluation.extractors import ExtractorLike
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES
from keras_calgan.types import DataRange, Logs


class Scores(keras.callbacks.Callback):
    """Puts scores of the model's samples in the logs at the end of an epoch.

    List it before the callbacks that read them. The extractor is loaded and run over the real
    examples before the first step. Every epoch is scored on the same noise.

    Example:
        ```python
        scores = kc.callbacks.Scores(points, scores="sliced_wasserstein", count=1000)
        stop = keras.callbacks.EarlyStopping("sliced_wasserstein", mode="min", patience=5)
        model.fit(points, epochs=2, callbacks=[scores, stop])
        ```

    Args:
        real: Real examples or their statistics, as in `evaluation.Evaluator`.
        extractor: As in `evaluation.Evaluator`. `"pixels"` needs no weights.
        scores: The names of the scores. By default those of `evaluate`, without the slower
            precision, recall, density and coverage.
        every: Scores every this many epochs, and after the first and the last. The epochs between
            repeat the latest scores.
        count: How many samples to score.
        real_count: The most real examples to use, or `None` for all.
        data_range: As in `evaluation.Evaluator`.
        seed: Seeds the samples.

    Attributes:
        result: The latest `evaluation.Result`, or `None`.
    """

    def __init__(
        self,
        real: Scorable | Statistics,
        extractor: ExtractorLike = "auto",
        *,
        scores: str | Iterable[str] | None = None,
        every: int = 1,
        count: int = 5_000,
        real_count: int | None = 10_000,
        data_range: DataRange = "auto",
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.real, self.extractor, self.scores = real, extractor, parse_scores(scores)
        self.every, self.count = whole_number("every", every), whole_number("count", count, 2)
        self.real_count, self.data_range, self.seed = real_count, data_range, seed
        self.result: Result | None = None
        self._evaluator: Evaluator | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.result = None
        # An extractor that is loaded under the model's strategy runs on all of its devices.
        strategy = getattr(self.model, "distribute_strategy", None)
        with strategy.scope() if strategy else contextlib.nullcontext():
            self._evaluator = self._evaluator or Evaluator(
                self.real,
                self.extractor,
                scores=self.scores,
                without=NEIGHBOR_SCORES,
                count=self.count,
                real_count=self.real_count,
                data_range=self.data_range,
                seed=self.seed,
            )
            self._evaluator.prepare(self.model)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        assert self._evaluator is not None
        due = (epoch + 1) % self.every == 0 or epoch + 1 == (self.params or {}).get("epochs")
        if due or self.result is None:
            self.result = self._evaluator.score(self.model)
        # Every epoch gets the keys: `CSVLogger` fixes its columns at the first one, and
        # `ModelCheckpoint` cannot tell the best without its monitor.
        if logs is not None:
            logs.update({name: score.value for name, score in self.result.items()})
