"""A check for a generator that copies its training data."""

from __future__ import annotations

import dataclasses
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeAlias

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation import extractors
from keras_calgan.evaluation.alignment import align
from keras_calgan.evaluation.column_scale import DESCRIPTION
from keras_calgan.evaluation.example_sets import ExampleSet, Scorable, Size, open_examples
from keras_calgan.evaluation.extraction import (
    column_scale,
    default_extractor,
    describe_resizes,
    extract,
    named_extractor,
    outputs,
    rescale,
)
from keras_calgan.evaluation.extractors import Extractor, ExtractorLike
from keras_calgan.evaluation.extractors.base import ImageNetwork
from keras_calgan.evaluation.extractors.weightless import LARGEST_SIDE
from keras_calgan.evaluation.progress import Progress, show_progress
from keras_calgan.evaluation.result import table
from keras_calgan.evaluation.scores.base import check_count
from keras_calgan.evaluation.scores.distances import center_of, distance_tiles, keep_nearest
from keras_calgan.evaluation.scores.tables import RowSpace
from keras_calgan.evaluation.tables import Sides, is_table, open_table
from keras_calgan.files import cache_folder
from keras_calgan.types import Config, DataRange, Range, Samples

Space: TypeAlias = Callable[[np.ndarray], np.ndarray]

# The nearest training example is set against the one at this rank.
NEIGHBORS = 10
CLOSE_QUANTILE = 0.01
# Blur alone lowers the ratios of photographs a little. No ratio above this counts as close.
LARGEST_CLOSE_RATIO = 0.6
SIGNIFICANCE = 1e-3
# A held-out example duplicates a training one if its ratio is below this share of a usual one.
DUPLICATE_SHARE = 0.2


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CopyingReport:
    """How near samples lie to the training data, beside how near unseen real examples lie.

    Example:
        ```python
        report = kc.evaluation.check_copying(images[:50], images[:100], images[100:])
        print(report.suspicious, report.close_share, report.distances[:3])
        ```

    Attributes:
        samples: The samples that are nearest to a training example, closest first.
        neighbors: That training example for each of them.
        data_range: The range of both, if they are images.
        distances: Every sample's distance to its nearest training example, in rising order.
        held_out_distances: The same for the held-out examples.
        ratios: Every sample's distance to its nearest training example, over that to its tenth
            nearest, in rising order. A copy is near one example; a blurry sample is near many.
        held_out_ratios: The same for the held-out examples.
        protocol: The extractor and the counts.
    """

    samples: Samples
    neighbors: Samples
    data_range: Range | None
    distances: np.ndarray
    held_out_distances: np.ndarray
    ratios: np.ndarray
    held_out_ratios: np.ndarray
    protocol: Config

    @property
    def close_share(self) -> float:
        """The share of samples whose ratio is under 0.6, and in the held-out lowest 1%."""
        return float(np.mean(self.ratios <= self._threshold))

    @property
    def held_out_close_share(self) -> float:
        """The share of held-out examples that are as close, which an honest generator matches."""
        return float(np.mean(self.held_out_ratios <= self._threshold))

    @property
    def suspicious(self) -> bool:
        """Whether more samples are that close than chance explains, at the 0.1% level."""
        sides = self.ratios, self.held_out_ratios
        close = [int(np.sum(ratios <= self._threshold)) for ratios in sides]
        return _is_significant(close, [len(ratios) for ratios in sides])

    @property
    def _threshold(self) -> float:
        # Duplicates would draw the threshold down to 0, where any noise hides a copy.
        ratios = self.held_out_ratios[self.held_out_ratios > 0]
        if not len(ratios):
            return 0.0
        novel = ratios[ratios >= DUPLICATE_SHARE * np.quantile(ratios, 0.9)]
        return min(float(np.quantile(novel, CLOSE_QUANTILE)), LARGEST_CLOSE_RATIO)

    def to_dict(self) -> Config:
        return {
            "median_distance": float(np.median(self.distances)),
            "held_out_median_distance": float(np.median(self.held_out_distances)),
            "close_share": self.close_share,
            "held_out_close_share": self.held_out_close_share,
            "suspicious": self.suspicious,
            "protocol": self.protocol,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        summary = self.to_dict()
        protocol = {k: v for k, v in summary.pop("protocol").items() if v is not None}
        return table(
            {k: v if isinstance(v, bool) else f"{v:.5g}" for k, v in summary.items()}, protocol
        )


def check_copying(
    generated: Scorable,
    training: Scorable,
    held_out: Scorable,
    extractor: ExtractorLike = "auto",
    *,
    count: int = 1000,
    pairs: int = 16,
    data_range: DataRange = "auto",
    image_size: int | Size | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> CopyingReport:
    """Finds the nearest training example of samples, and of real examples that were held out.

    Images are also looked up mirrored, whatever the extractor. The pixels extractor has a second
    search, which ignores shifts, and the built-in networks are followed by both searches of the
    pixels. The first that finds copies is reported. Passing this check is no privacy guarantee.

    Example:
        ```python
        report = kc.evaluation.check_copying(images[:50, :, ::-1], images[:100], images[100:])
        assert report.suspicious
        ```

    Args:
        generated: A `CalibratedGAN`, an array, a dataset, or a source that `data.load` takes.
        training: All of the training data. It is read a batch at a time.
        held_out: Real examples that the generator never saw.
        extractor: Where distances are measured. `"auto"` uses pixels, or the vectors themselves
            with their columns on one scale. A table's numbers count by rank.
        count: The most samples, and the most held-out examples, to look up.
        pairs: How many of the closest pairs to keep, for `plots.closest_pairs`.
        data_range: As in `Evaluator`.
        image_size: As in `Evaluator`.
        seed: Seeds the samples and the choice of examples.
        verbose: Whether to show a progress bar on stderr.
    """
    whole_number("pairs", pairs)
    if is_table(training) or is_table(generated):
        real, unseen_rows = open_table(training, "training"), open_table(held_out, "held-out")
        sides = Sides.of(generated, real, unseen_rows, count, None, seed)
        return _check_table(sides, count, pairs, seed, verbose)
    fake = open_examples(generated, "generated", count, seed)
    train = open_examples(training, "training", None, seed)
    unseen = open_examples(held_out, "held-out", count, seed)
    network = named_extractor(extractor)
    align(train, [fake, unseen], network, data_range, image_size)
    network = network or extractors.get(default_extractor(train, weightless=True))
    # To a trained network, compression or a shift makes a small picture a new one. Not to pixels.
    judges = [network, extractors.Pixels()] if isinstance(network, ImageNetwork) else [network]
    spaces = [_spaces(judge, train) for judge in judges]

    # Large samples wait on disk until it is known which of them to show.
    with tempfile.TemporaryFile(dir=cache_folder()) as file, show_progress(verbose) as progress:
        mirrored = [fake.count, unseen.count] if train.is_image else []
        progress.expect([fake.count, unseen.count, *mirrored, train.count])
        views = _views(judges, fake, progress, file), _views(judges, unseen, progress)
        counts = [len(side[0]) for side in views]
        if not _is_significant([counts[0], 1], counts):
            raise ValueError(
                f"With {counts[0]} samples and {counts[1]} held-out examples, not even a generator "
                "that only copies would stand out from chance. Give at least 8 of each."
            )
        searches = {
            (index, name): _Search(views[0][index], views[1][index], space, pairs)
            for index, named_spaces in enumerate(spaces)
            for name, space in named_spaces.items()
        }
        size = 0
        for examples, features in _features(judges, train, progress):
            size += len(examples)
            for (index, _), search in searches.items():
                search.add(examples, features[index])
        check_count(size, train.name, minimum=2)
        protocols = [
            judge.protocol()
            | {
                "resize": describe_resizes(judge, [fake, train, unseen]),
                "generated_count": counts[0],
                "held_out_count": counts[1],
                "training_count": size,
            }
            for judge in judges
        ]
        reports = [
            search.report(
                _stored(file, search.closest, fake, train),
                train.data_range,
                protocols[index] | {"features": name},
            )
            for (index, name), search in searches.items()
        ]

    # Where a few values are all there is, as in ratings, new examples repeat old ones by nature.
    all_known = not reports[0].held_out_distances.any()
    if all_known and len(np.unique(views[1][0][:, 0], axis=0)) > 0.9 * counts[1]:
        raise ValueError(
            "Every held-out example is also in the training data, so copies would not stand out. "
            "Hold out examples that the generator never saw."
        )
    return next((report for report in reports if report.suspicious), reports[0])


def _check_table(sides: Sides, count: int, pairs: int, seed: int, verbose: bool) -> CopyingReport:
    """Rows have gaps, so their positions stand in for them, and the extractor looks them up."""
    assert sides.held_out is not None
    rows = np.concatenate([sides.generated, sides.real, sides.held_out])
    ends = np.cumsum([len(sides.generated), len(sides.real)])
    fake, training, held_out = np.split(np.arange(len(rows))[:, None], ends)
    space = RowSpace(sides.real, sides.schema.categorical)
    ranks = Extractor(
        lambda numbers: space(rows[numbers[:, 0].astype(int)]), "ranks and categories"
    )
    report = check_copying(
        fake, training, held_out, ranks, count=count, pairs=pairs, seed=seed, verbose=verbose
    )
    samples, neighbors = (
        sides.schema.frame(rows[x[:, 0]]) for x in (report.samples, report.neighbors)
    )
    return dataclasses.replace(report, samples=samples, neighbors=neighbors)


def _is_significant(close: list[int], totals: list[int]) -> bool:
    from scipy.stats import fisher_exact

    counts = [[part, total - part] for part, total in zip(close, totals, strict=True)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < SIGNIFICANCE)


def _spaces(extractor: Extractor, training: ExampleSet) -> dict[str, Space]:
    """Returns, by name, the maps of the features under which copies are sought."""
    if (columns := column_scale(extractor, training)) is not None:
        # A constant column cannot say which example was copied, and noise in it would hide a copy.
        return {DESCRIPTION: lambda rows: columns(rows) * (columns.spread > 0)}
    if not isinstance(extractor, extractors.Pixels):
        return {"as extracted": np.asarray}
    grid = [min(side, LARGEST_SIDE) for side in training.shape[:2]]

    def spectra(rows: np.ndarray) -> np.ndarray:
        # A shift changes only the phases. The root keeps coarse waves from drowning the rest.
        waves = np.fft.rfft2(rows.reshape(len(rows), *grid, -1), axes=(1, 2))
        return np.sqrt(np.abs(waves)).reshape(len(rows), -1)

    return {"as extracted": np.asarray, "Fourier magnitudes, which ignore shifts": spectra}


def _features(
    judges: list[Extractor], side: ExampleSet, progress: Progress
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yields batches with each extractor's features of them, in one pass over the side."""
    for examples, features, _ in extract(judges[0], side, side.batches(), progress):
        yield examples, [features, *(outputs(judge, side, examples)[0] for judge in judges[1:])]


def _views(
    judges: list[Extractor], side: ExampleSet, progress: Progress, store: IO[bytes] | None = None
) -> list[np.ndarray]:
    """Returns each extractor's `(examples, views, width)`. An image's second view is mirrored."""
    batches = []
    for examples, features in _features(judges, side, progress):
        if store is not None:
            store.write(examples.astype(side.dtype, copy=False).tobytes())
        views = [features]
        if side.is_image:
            views.append([outputs(judge, side, examples[:, :, ::-1].copy())[0] for judge in judges])
            progress.advance(len(examples))
        batches.append([np.stack(same, axis=1) for same in zip(*views, strict=True)])
    return [np.concatenate(same) for same in zip(*batches, strict=True)]


def _stored(
    file: IO[bytes], indices: Iterable[int], side: ExampleSet, training: ExampleSet
) -> np.ndarray:
    """Reads examples that `_views` stored, in the shape and range of the training examples."""
    size, found = math.prod(side.shape) * side.dtype.itemsize, []
    for index in indices:
        file.seek(index * size)
        found.append(np.frombuffer(file.read(size), side.dtype).reshape(training.shape))
    if side.data_range and training.data_range and side.data_range != training.data_range:
        return rescale(np.stack(found), side.data_range, training.data_range)
    return np.stack(found)


class _Search:
    """Follows each query's nearest training examples, as those pass by a batch at a time.

    Attributes:
        closest: The nearest training example of the `pairs` closest samples, by the sample's index.
    """

    def __init__(self, samples: np.ndarray, held_out: np.ndarray, space: Space, pairs: int) -> None:
        _, self._views, width = samples.shape
        self._queries = space(np.concatenate([samples, held_out]).reshape(-1, width))
        self._samples, self._space, self._pairs = len(samples), space, pairs
        self._center = center_of(self._queries, self._queries)
        self._least = np.full(len(self._queries), np.inf)
        self._nearest = np.full((len(self._queries), NEIGHBORS), np.inf)
        self._seen: set[int] = set()
        self.closest: dict[int, np.ndarray] = {}

    def add(self, examples: np.ndarray, features: np.ndarray) -> None:
        # An example counts once: its repeats would make a copy of it seem near to many.
        rows_by_hash = {hash(row.tobytes()): index for index, row in enumerate(features)}
        new = [index for key, index in rows_by_hash.items() if key not in self._seen]
        self._seen.update(rows_by_hash)
        if not new:
            return
        examples, features = examples[new], self._space(features[new])
        before = self._distances()
        winners = np.zeros(len(self._queries), int)
        for rows, columns, tile in distance_tiles(self._queries, features, self._center):
            keep_nearest(self._nearest[rows], tile)
            best = columns.start + tile.argmin(axis=1)
            # Measured again directly, so that an exact copy is at exactly 0.
            exact = np.linalg.norm(self._queries[rows] - features[best], axis=1)
            better = exact < self._least[rows]
            self._least[rows][better], winners[rows][better] = exact[better], best[better]
        now = self._distances()
        winners = winners[self._best_views()]
        # Distances only fall, so a sample joins the closest only while its neighbour is at hand.
        self.closest = {
            index: examples[winners[index]].copy()
            if now[index] < before[index]
            else self.closest[index]
            for index in np.argsort(now[: self._samples], kind="stable")[: self._pairs].tolist()
        }

    def report(
        self, samples: np.ndarray, data_range: Range | None, protocol: Config
    ) -> CopyingReport:
        """Returns what was found, given the samples that `closest` names."""
        nearest, distances = self._nearest[self._best_views()], self._distances()
        further = np.sqrt(nearest.max(axis=1, where=np.isfinite(nearest), initial=0))
        ratios = distances / np.maximum(further, distances).clip(min=np.finfo("float64").tiny)
        (own, held_out), (own_ratios, held_out_ratios) = (
            map(np.sort, np.split(values, [self._samples])) for values in (distances, ratios)
        )
        neighbors = np.stack(list(self.closest.values()))
        return CopyingReport(
            samples, neighbors, data_range, own, held_out, own_ratios, held_out_ratios, protocol
        )

    def _best_views(self) -> np.ndarray:
        by_view = self._least.reshape(-1, self._views)
        return np.arange(len(by_view)) * self._views + by_view.argmin(axis=1)

    def _distances(self) -> np.ndarray:
        return self._least[self._best_views()]
