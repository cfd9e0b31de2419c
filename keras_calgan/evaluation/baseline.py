"""What real data gets for each score, which tells a reader what a good value is."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from keras_calgan.evaluation.comparison import Comparison, parts_for
from keras_calgan.evaluation.example_sets import ExampleSet, Summarized
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.evaluation.scores.frechet import WIDEST, fit_gaussian
from keras_calgan.evaluation.scores.modes import GROUP_SIZE, MODE_SCORES, mode_scores
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES
from keras_calgan.evaluation.statistics import Statistics


@dataclasses.dataclass(frozen=True)
class Baseline:
    """The scores of real examples in the place of generated ones.

    Attributes:
        scores: By their general names. Those that could not be had are missing.
        counts: The sizes of the two parts of the real side that were compared, if any were.
        note: How the scores came about, and how far they compare with the generated side's.
    """

    scores: Mapping[str, Score]
    counts: tuple[int, int] | None
    note: str


def score_real_data(
    names: Collection[str],
    real: Statistics,
    examples: ExampleSet,
    generated_count: int,
    neighbors: int,
    seed: int,
) -> Baseline:
    """Scores one random part of the real features against the rest. No extractor runs."""
    paired = [name for name in names if parts_for([name], "builtin")]
    scores = _one_sided_scores(names, real, examples, seed)
    notes = [f"Real data's {' and '.join(scores)}: of all real examples."] if scores else []
    counts = None
    if real.features is not None:
        # As many as there are samples, while that leaves as many to compare them with.
        size = min(generated_count, len(real.features) // 2)
        paired = [
            name
            for name in paired
            if size > (neighbors if name in NEIGHBOR_SCORES else 1)
            and (name != "frechet_distance" or real.features.shape[1] <= WIDEST)
        ]
        if paired:
            order = np.random.default_rng(seed).permutation(len(real.features))
            parts = [_part(real, real.features[rows], paired) for rows in np.split(order, [size])]
            scores |= Comparison(paired, "builtin", 1, neighbors, seed).compute(*parts)
            counts = size, len(order) - size
            notes.insert(0, _describe_counts(counts, (generated_count, len(order)), paired))
    if missing := [name for name in names if name not in scores]:
        notes.append(
            f"Real data has no {', '.join(missing)}: there are too few real examples, or these "
            "scores and statistics keep too little of them."
        )
    return Baseline(scores, counts, " ".join(notes))


def _one_sided_scores(
    names: Collection[str], real: Statistics, examples: ExampleSet, seed: int
) -> dict[str, Score]:
    scores = {}
    if real.classifier_score is not None:
        scores["classifier_score"] = Score(real.classifier_score)
    readable = examples.repeatable and not isinstance(examples, Summarized)
    if readable and set(names) & set(MODE_SCORES):
        # The features are on the columns' scale, and modes are in the data's units.
        points = np.concatenate(list(examples.batches()))
        if len(points) >= GROUP_SIZE:
            scores |= mode_scores(points.reshape(len(points), -1), seed=seed)
    return {name: score for name, score in scores.items() if name in names}


def _part(whole: Statistics, features: np.ndarray, names: Collection[str]) -> Statistics:
    gaussian = fit_gaussian(features) if "frechet_distance" in names else None
    return dataclasses.replace(whole, count=len(features), features=features, gaussian=gaussian)


def _describe_counts(ours: tuple[int, int], theirs: tuple[int, int], names: Collection[str]) -> str:
    note = (
        f"Real data is {ours[0]:,} real examples against the other {ours[1]:,}, where the samples "
        f"are {theirs[0]:,} against {theirs[1]:,}."
    )
    if {"frechet_distance", "sliced_wasserstein"} & set(names):
        note += " Fewer examples raise the Frechet and Wasserstein distances."
    if "coverage" in names and ours[0] / ours[1] < theirs[0] / theirs[1]:
        note += " Fewer samples for each real example lower coverage."
    elif "coverage" in names and ours[0] / ours[1] > theirs[0] / theirs[1]:
        note += " More samples for each real example raise coverage."
    return note
