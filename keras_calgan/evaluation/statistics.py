"""What the scores need to know about one side, its file formats, and its cache."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from keras_calgan.evaluation.column_scale import ColumnScale
from keras_calgan.evaluation.example_sets import ExampleSet, Summarized
from keras_calgan.evaluation.extraction import column_scale, extract, probe, rebatch
from keras_calgan.evaluation.extractors import Extractor, Pixels
from keras_calgan.evaluation.extractors.base import ImageNetwork, digest
from keras_calgan.evaluation.extractors.weightless import LARGEST_SIDE
from keras_calgan.evaluation.progress import Progress
from keras_calgan.evaluation.scores.base import check_count, check_finite
from keras_calgan.evaluation.scores.classifier import RunningClassifierScore
from keras_calgan.evaluation.scores.frechet import (
    ROWS_PER_UPDATE,
    Gaussian,
    RunningMoments,
    fit_gaussian,
)
from keras_calgan.files import atomic_path, cache_folder
from keras_calgan.types import Config, FilePath, State

HEADER, FIRST_HEADER = "keras_calgan_statistics_2", "keras_calgan_statistics_1"
INCEPTION_WIDTH = 2048
_FACTS = ("protocol", "count", "shape", "data_range", "dtype", "resize", "classifier_score")


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """A set of examples after the extractor. `compute_statistics` makes one.

    Example:
        ```python
        kc.evaluation.compute_statistics(points).save("real.npz")
        statistics = kc.evaluation.Statistics.load("real.npz")
        kc.evaluation.evaluate(points + 0.1, statistics)
        ```

    Attributes:
        protocol: The extractor, its weights and its resize.
        count: The number of examples, or `None` in the `mu` and `sigma` of another tool.
        shape: The shape of one example, or `None` likewise.
        data_range: The range that the images were in, or `None`.
        gaussian: The features' mean and covariance, if a score needed them.
        features: The features themselves, if a score needed them.
        dtype: The name of the examples' dtype.
        resize: How files were resized before the extractor, if they were.
        columns: The scale that the columns of vectors were put on, to make the features.
        classifier_score: The examples' own, if the extractor has logits.
    """

    protocol: Config
    count: int | None
    shape: list[int] | None
    data_range: list[float] | None
    gaussian: Gaussian | None = dataclasses.field(repr=False)
    features: np.ndarray | None = dataclasses.field(repr=False)
    dtype: str = "float32"
    resize: str | None = None
    columns: ColumnScale | None = dataclasses.field(default=None, repr=False)
    classifier_score: float | None = None

    @property
    def parts(self) -> set[str]:
        return {part for part in ("gaussian", "features") if getattr(self, part) is not None}

    def save(self, path: FilePath) -> None:
        """Writes an .npz file of plain arrays."""
        arrays: State = {HEADER: json.dumps({name: getattr(self, name) for name in _FACTS})}
        if self.gaussian is not None:
            arrays |= {"mean": self.gaussian.mean, "covariance": self.gaussian.covariance}
        if self.features is not None:
            arrays["features"] = self.features
        if self.columns is not None:
            arrays |= self.columns._asdict()
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: FilePath) -> Statistics:
        """Reads what `save` wrote, or the `mu` and `sigma` that FID tools save for Inception."""
        try:
            with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                if not {"mu", "sigma"} <= set(saved):
                    return _from_arrays(saved)
                mean, covariance = (saved[key].astype("float64") for key in ("mu", "sigma"))
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is damaged, or `Statistics.save` did not write it. Compute the "
                "statistics again."
            ) from error
        if (mean.shape, covariance.shape) != ((INCEPTION_WIDTH,), (INCEPTION_WIDTH,) * 2):
            raise ValueError(
                f"{path} holds statistics, but not of Inception's {INCEPTION_WIDTH:,} features: "
                f"`mu` has shape {mean.shape} and `sigma` {covariance.shape}. Pass the real "
                "examples, or the result of `compute_statistics`."
            )
        for array in (mean, covariance):
            check_finite(array, "real", "statistics")
        gaussian = Gaussian(None, mean, covariance)
        return cls({"extractor": "inception"}, None, None, None, gaussian, None)


def holds_statistics(path: object) -> bool:
    """Whether `path` names a file of statistics, and not of examples.

    Example:
        ```python
        kc.evaluation.compute_statistics(points).save("real.npz")
        assert kc.evaluation.holds_statistics("real.npz")
        ```
    """
    if not isinstance(path, str | os.PathLike) or not zipfile.is_zipfile(os.path.expanduser(path)):
        return False
    with zipfile.ZipFile(os.path.expanduser(path)) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
    return HEADER in keys or FIRST_HEADER in keys or {"mu", "sigma"} <= keys


def _from_arrays(saved: Mapping[str, np.ndarray]) -> Statistics:
    facts = json.loads(saved[HEADER if HEADER in saved else FIRST_HEADER].item())
    gaussian = columns = None
    if "mean" in saved:
        gaussian = Gaussian(facts["count"], saved["mean"], saved["covariance"])
    if "spread" in saved:
        columns = ColumnScale(saved["center"], saved["spread"])
    found = Statistics(**facts, gaussian=gaussian, features=saved.get("features"), columns=columns)
    return found if HEADER in saved else _upgraded(found)


def _upgraded(old: Statistics) -> Statistics:
    """Brings a file of the first format up to date, as far as what it holds allows."""
    high = old.data_range[1] if old.data_range else 0
    changes: State = {"dtype": "uint8" if high == 255 else "uint16" if high > 255 else "float32"}
    name = None if old.protocol["weights"] else old.protocol["extractor"]
    shape = [*(old.shape or ()), 1, 1, 1]
    if name == "pixels" and max(shape[:2]) <= LARGEST_SIDE and shape[2] != 4:
        changes["protocol"] = old.protocol | {"resize": Pixels.resize}
    if name == "identity" and old.data_range is None and old.features is not None:
        columns = ColumnScale.fit(old.features)
        features = columns(old.features)
        gaussian = old.gaussian and fit_gaussian(features)
        changes |= {"columns": columns, "features": features, "gaussian": gaussian}
    elif name == "identity" and old.data_range is None:
        # Moments in the columns' own units cannot be converted, so `Evaluator` must refuse them.
        changes["protocol"] = old.protocol | {"columns": "in their own units"}
    return dataclasses.replace(old, **changes)


def examples_behind(statistics: Statistics) -> Summarized:
    """Describes the examples that the statistics were computed from."""
    shape, bounds = statistics.shape, statistics.data_range
    data_range = None if bounds is None else (bounds[0], bounds[1])
    side = Summarized(None if shape is None else tuple(shape), statistics.dtype, data_range)
    side.resize = statistics.resize
    return side


def collect(
    extractor: Extractor,
    side: ExampleSet,
    batches: Iterable[np.ndarray],
    parts: Collection[str],
    columns: ColumnScale | None,
    progress: Progress,
    observe: Callable[[np.ndarray, np.ndarray | None], None] | None = None,
) -> Statistics:
    """Runs the extractor once, and keeps only `parts`. `observe` sees its outputs as they are."""
    classifier = RunningClassifierScore()

    def features() -> Iterator[np.ndarray]:
        for _, rows, logits in extract(extractor, side, batches, progress):
            if logits is not None:
                classifier.update(logits)
            if observe is not None:
                observe(rows, logits)
            yield rows if columns is None else columns(rows)

    count, kept, moments = 0, [], RunningMoments()
    for rows in rebatch(features(), ROWS_PER_UPDATE) if "gaussian" in parts else features():
        count += len(rows)
        if "gaussian" in parts:
            moments.update(rows)
        if "features" in parts:
            kept.append(rows)
    check_count(count, side.name, minimum=2)
    return dataclasses.replace(
        _unread(extractor, side),
        count=count,
        gaussian=moments.result() if "gaussian" in parts else None,
        features=np.concatenate(kept) if kept else None,
        columns=columns,
        classifier_score=classifier.result().value if classifier.count else None,
    )


def _unread(extractor: Extractor, side: ExampleSet) -> Statistics:
    data_range = None if side.data_range is None else list(side.data_range)
    shape, dtype = list(side.shape), side.dtype.name
    return Statistics(extractor.protocol(), 0, shape, data_range, None, None, dtype, side.resize)


def real_statistics(
    extractor: Extractor, side: ExampleSet, parts: set[str], cache: bool, progress: Progress
) -> Statistics:
    """Returns the side's statistics, from the cache if these very examples were seen before."""
    if not parts:
        progress.skip(side.count or 0)
        return _unread(extractor, side)
    if not (cache and side.repeatable and extractor.weights):
        columns = column_scale(extractor, side)
        return collect(extractor, side, side.batches(), parts, columns, progress)
    before, during = _Contents(), _Contents()
    for _ in before.watch(side.batches()):
        pass
    facts = [before.total, side.dtype.str, side.shape, side.data_range, extractor.protocol()]
    key = hashlib.sha256(
        json.dumps([*facts, _behavior(extractor, side), _FACTS]).encode()
    ).hexdigest()
    path = cache_folder() / "statistics" / f"{key[:32]}.npz"
    with contextlib.suppress(FileNotFoundError, ValueError):
        cached = Statistics.load(path)
        if parts <= cached.parts:
            progress.skip(side.count or 0)
            return dataclasses.replace(cached, dtype=side.dtype.name, resize=side.resize)
        parts = parts | cached.parts
    statistics = collect(extractor, side, during.watch(side.batches()), parts, None, progress)
    # Randomly augmented data never comes again, and would only fill the disk.
    if during.total == before.total:
        statistics.save(path)
    return statistics


class _Contents:
    """Sums the digests of examples, so that neither order nor batch size changes the total."""

    def __init__(self) -> None:
        self.total = 0

    def watch(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for batch in batches:
            for example in batch:
                self.total += int.from_bytes(hashlib.sha256(example.tobytes()).digest())
            yield batch


def _behavior(extractor: Extractor, side: ExampleSet) -> str | None:
    """Tells apart a user's models that have the same weights but, say, another activation."""
    if isinstance(extractor, ImageNetwork):
        return None
    return digest([probe(extractor, side)[0]])
