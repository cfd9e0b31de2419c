"""Scores the generator during `fit`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import keras

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation import Result, evaluate
from keras_calgan.evaluation.extraction import probe
from keras_calgan.evaluation.reference import Reference
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES
from keras_calgan.evaluation.scoring import Scoring, missing_logits, parse_scores
from keras_calgan.evaluation.sides import Side


class Scores(keras.callbacks.Callback):
    """Puts scores of the model's samples in the logs at the end of an epoch.

    List it before the callbacks that read them. The extractor is loaded and run over the real
    examples before the first step. Every epoch is scored on the same noise.

    Example:
        ```python
        scores = keras_calgan.callbacks.Scores(images, scores="sliced_wasserstein")
        stop = keras.callbacks.EarlyStopping("sliced_wasserstein", mode="min", patience=5)
        model.fit(images, epochs=100, callbacks=[scores, stop])
        ```

    Args:
        real: Real examples or their statistics, as in `evaluation.evaluate`.
        extractor: As in `evaluation.evaluate`. `"pixels"` needs no weights.
        scores: The names of the scores. By default those of `evaluate`, without the slower
            precision, recall, density and coverage.
        every: Scores every this many epochs, and after the first and the last. The epochs between
            repeat the latest scores.
        count: How many samples to score.
        real_count: The most real examples to use, or `None` for all.
        data_range: As in `evaluation.evaluate`.
        seed: Seeds the samples.

    Attributes:
        result: The latest `evaluation.Result`, or `None`.
    """

    def __init__(
        self,
        real: Any,
        extractor: Any = "auto",
        *,
        scores: str | Iterable[str] | None = None,
        every: int = 1,
        count: int = 5_000,
        real_count: int | None = 10_000,
        data_range: Any = "auto",
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.real, self.extractor, self.scores = real, extractor, parse_scores(scores)
        self.every, self.count = whole_number("every", every), whole_number("count", count, 2)
        self.real_count, self.data_range, self.seed = real_count, data_range, seed
        self.result: Result | None = None
        self._prepared = False

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self.result = None
        if not self._prepared:
            self._prepare()

    def _prepare(self) -> None:
        samples = Side(self.model, "generated", self.count, self.seed, self.data_range)
        strategy = getattr(self.model, "distribute_strategy", None)
        with strategy.scope() if strategy else contextlib.nullcontext():
            reference = Reference(
                self.real,
                samples,
                self.extractor,
                self.scores,
                self.real_count,
                self.seed,
                self.data_range,
            )
        names = self.scores or [name for name in reference.names if name not in NEIGHBOR_SCORES]
        _, logits = probe(reference.extractor, samples)
        if logits is None and "classifier_score" in names:
            if self.scores:
                raise missing_logits(reference.extractor)
            names.remove("classifier_score")
        scoring = Scoring(names)
        scoring.check(reference.extractor)
        self._statistics = reference.statistics(scoring.parts, cache=True)
        self.extractor, self._names, self._prepared = reference.extractor, scoring.names, True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        due = (epoch + 1) % self.every == 0 or epoch + 1 == (self.params or {}).get("epochs")
        if due or self.result is None:
            self.result = evaluate(
                self.model,
                self._statistics,
                self.extractor,
                scores=self._names,
                count=self.count,
                data_range=self.data_range,
                seed=self.seed,
            )
        # Every epoch gets the keys: `CSVLogger` fixes its columns at the first one, and
        # `ModelCheckpoint` cannot tell the best without its monitor.
        if logs is not None:
            logs.update({name: score.value for name, score in self.result.items()})
