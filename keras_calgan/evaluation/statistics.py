"""What the scores need to know about one side, and its file format."""

from __future__ import annotations

import dataclasses
import json
import os
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from keras_calgan.evaluation.extraction import extract, rebatch
from keras_calgan.evaluation.extractors import Extractor
from keras_calgan.evaluation.scores.checks import check_count
from keras_calgan.evaluation.scores.frechet import ROWS_PER_UPDATE, Gaussian, RunningMoments
from keras_calgan.evaluation.sides import Side
from keras_calgan.files import atomic_path

HEADER = "keras_calgan_statistics_1"


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """A set of examples after the extractor. `compute_statistics` makes one.

    Attributes:
        protocol: The extractor, its weights and its resize.
        count: The number of examples.
        shape: The shape of one example.
        data_range: The range that the images were in, or `None`.
        gaussian: The features' mean and covariance, if a score needed them.
        features: The features themselves, if a score needed them.
    """

    protocol: dict[str, Any]
    count: int
    shape: list[int]
    data_range: list[float] | None
    gaussian: Gaussian | None = dataclasses.field(repr=False)
    features: np.ndarray | None = dataclasses.field(repr=False)

    @property
    def parts(self) -> set[str]:
        return {part for part in ("gaussian", "features") if getattr(self, part) is not None}

    def save(self, path: str | os.PathLike) -> None:
        """Writes an .npz file of plain arrays."""
        facts = {name: getattr(self, name) for name in ("protocol", "count", "shape", "data_range")}
        arrays: dict[str, Any] = {HEADER: json.dumps(facts)}
        if self.gaussian is not None:
            arrays |= {"mean": self.gaussian.mean, "covariance": self.gaussian.covariance}
        if self.features is not None:
            arrays["features"] = self.features
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Statistics:
        """Reads what `save` wrote."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as saved:
                facts = json.loads(saved[HEADER].item())
                gaussian = None
                if "mean" in saved:
                    gaussian = Gaussian(facts["count"], saved["mean"], saved["covariance"])
                return cls(**facts, gaussian=gaussian, features=saved.get("features"))
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is damaged, or `Statistics.save` did not write it. Compute the "
                "statistics again."
            ) from error


def holds_statistics(path: Any) -> bool:
    """Whether `path` names a file of statistics, and not of examples."""
    if not isinstance(path, str | os.PathLike) or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{HEADER}.npy" in archive.namelist()


def collect(
    extractor: Extractor,
    side: Side,
    batches: Iterable[np.ndarray],
    parts: Collection[str],
    on_logits: Callable[[np.ndarray], None] | None = None,
) -> Statistics:
    """Runs the extractor once, keeps only `parts`, and hands any logits to `on_logits`."""

    def features() -> Iterator[np.ndarray]:
        for _, rows, logits in extract(extractor, side, batches):
            if logits is not None and on_logits is not None:
                on_logits(logits)
            yield rows

    count, kept, moments = 0, [], RunningMoments()
    for rows in rebatch(features(), ROWS_PER_UPDATE):
        count += len(rows)
        if "gaussian" in parts:
            moments.update(rows)
        if "features" in parts:
            kept.append(rows)
    check_count(count, side.name, minimum=2)
    gaussian = moments.result() if "gaussian" in parts else None
    return summarize(extractor, side, count, gaussian, np.concatenate(kept) if kept else None)


def summarize(
    extractor: Extractor,
    side: Side,
    count: int = 0,
    gaussian: Gaussian | None = None,
    features: np.ndarray | None = None,
) -> Statistics:
    """Returns a side's statistics. The defaults describe a side that no score had to read."""
    data_range = None if side.data_range is None else list(side.data_range)
    return Statistics(extractor.protocol(), count, list(side.shape), data_range, gaussian, features)
