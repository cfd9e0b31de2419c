"""A check for a generator that copies its training data."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.copying_report import CopyingReport
from keras_calgan.evaluation.extraction import check_comparable, extract, extractor_for
from keras_calgan.evaluation.extractors import Extractor
from keras_calgan.evaluation.ranges import rescale
from keras_calgan.evaluation.scores.checks import check_count
from keras_calgan.evaluation.scores.neighbors import distance_tiles
from keras_calgan.evaluation.sides import Side


def check_copying(
    generated: Any,
    training: Any,
    held_out: Any,
    extractor: Any = "auto",
    *,
    count: int = 1000,
    pairs: int = 16,
    data_range: Any = "auto",
    seed: int = 0,
) -> CopyingReport:
    """Finds the nearest training example of samples, and of real examples that were held out.

    Passing this check is no privacy guarantee.

    Args:
        generated: A `CalibratedGAN`, an array, a dataset, or a source that `data.load` takes.
        training: All of the training data. It is read once, a batch at a time.
        held_out: Real examples that the generator never saw.
        extractor: Where distances are measured. `"auto"` uses pixels, or the vectors themselves.
        count: The most samples, and the most held-out examples, to look up.
        pairs: How many of the closest pairs to keep, for `plots.closest_pairs`.
        data_range: As in `evaluate`.
        seed: Seeds the samples and the choice of examples.
    """
    whole_number("pairs", pairs)
    fake = Side(generated, "generated", count, seed, data_range)
    train = Side(training, "training", None, seed, data_range, other=fake)
    unseen = Side(
        held_out, "held-out", count, seed, data_range, other=fake if fake.model else train
    )
    network = extractor_for(extractor, train, weightless=True)
    for side in (fake, unseen):
        side.borrow_range(train.data_range)
        check_comparable(network, side, train.shape, train.data_range)
    samples, fake_features = _read(network, fake)
    _, unseen_features = _read(network, unseen)
    distances, neighbors, size = _nearest(
        np.concatenate([fake_features, unseen_features]), network, train
    )
    distances, held_out_distances = np.split(distances, [len(samples)])
    closest = np.argsort(distances, kind="stable")[:pairs]
    samples, neighbors = samples[closest].reshape(-1, *train.shape), neighbors[closest]
    if fake.data_range and train.data_range and fake.data_range != train.data_range:
        samples = rescale(samples, fake.data_range, train.data_range)
    counts = {
        "generated_count": len(distances),
        "held_out_count": len(held_out_distances),
        "training_count": size,
    }
    return CopyingReport(
        samples,
        neighbors,
        train.data_range,
        np.sort(distances),
        np.sort(held_out_distances),
        network.protocol() | counts,
    )


def _read(extractor: Extractor, side: Side) -> tuple[np.ndarray, np.ndarray]:
    examples, features, _ = zip(*extract(extractor, side, side.batches()), strict=True)
    check_count(sum(map(len, examples)), side.name, minimum=2)
    return np.concatenate(examples), np.concatenate(features)


def _nearest(
    queries: np.ndarray, extractor: Extractor, side: Side
) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns each query's distance to its nearest example, that example, and the side's size."""
    least = np.full(len(queries), np.inf)
    found, found_features = (
        np.empty((len(queries), *side.shape), side.dtype),
        np.empty(queries.shape),
    )
    size = 0
    for examples, features, _ in extract(extractor, side, side.batches()):
        size += len(examples)
        for rows, columns, tile in distance_tiles(queries, features):
            better = np.flatnonzero(tile.min(axis=1) < least[rows])
            query, winner = rows.start + better, columns.start + tile[better].argmin(axis=1)
            least[query] = tile[better].min(axis=1)
            found[query], found_features[query] = examples[winner], features[winner]
    # Measured again directly, so that an exact copy is at exactly 0.
    return np.linalg.norm(queries - found_features, axis=1), found, size
