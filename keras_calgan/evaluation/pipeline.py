"""`evaluate`: from two sets of examples to their scores."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from keras_calgan.evaluation.reference import Reference
from keras_calgan.evaluation.result import Result
from keras_calgan.evaluation.scores.frechet import BIAS_NOTE
from keras_calgan.evaluation.scoring import Scoring, missing_logits
from keras_calgan.evaluation.sides import Side
from keras_calgan.evaluation.statistics import Statistics, collect


def evaluate(
    generated: Any,
    real: Any,
    extractor: Any = "auto",
    *,
    scores: str | Iterable[str] | None = None,
    count: int | None = None,
    real_count: int | None = None,
    data_range: Any = "auto",
    splits: int = 1,
    neighbors: int = 5,
    seed: int = 0,
    engine: str = "builtin",
    cache: bool = True,
) -> Result:
    """Scores generated examples against real ones, with one pass of the extractor over each.

    Example:
        ```python
        result = keras_calgan.evaluation.evaluate(model, "photos", count=50_000)
        print(result)
        result["fid"]
        ```

    Args:
        generated: A `CalibratedGAN`, an array, a dataset, or a source that `data.load` takes.
        real: The same, or `Statistics`, or the path of saved ones.
        extractor: `"inception"`, `"inception_v3"`, `"digits"`, `"pixels"`, `"identity"`, a Keras
            model, a function or an `Extractor`. `"auto"` is identity for vectors, digits for grey
            28x28 images and TF-GAN's Inception for other images.
        scores: The names of the scores. By default, all that suit the extractor.
        count: How many generated examples: by default 10,000 of a model, and all of any data.
        real_count: How many real examples, likewise.
        data_range: `"auto"`, the `(low, high)` of images, or `None` if the examples are not images.
        splits: The number of parts that the classifier score is averaged over.
        neighbors: The k of precision, recall, density and coverage.
        seed: Seeds the samples and every random choice.
        engine: `"tfgan"` has TF-GAN itself compute the three scores that it defines.
        cache: Whether to keep the real statistics on disk.

    Returns:
        A `Result`.
    """
    side = Side(generated, "generated", count, seed, data_range)
    reference = Reference(real, side, extractor, scores, real_count, seed, data_range)
    network = reference.extractor
    scoring = Scoring(reference.names, engine, splits, neighbors, seed)
    scoring.check(network)
    theirs = reference.statistics(scoring.parts, cache)
    ours = collect(network, side, side.batches(), scoring.parts, scoring.add_logits)
    values = scoring.compute(ours, theirs)
    if scores is not None and set(scoring.names) - set(values):
        raise missing_logits(network)
    protocol = ours.protocol | {
        "generated_count": ours.count,
        "real_count": theirs.count,
        "shape": ours.shape,
        "generated_range": ours.data_range,
        "real_range": theirs.data_range,
        "splits": int(splits),
        "neighbors": int(neighbors),
        "seed": int(seed),
        "engine": engine,
    }
    notes = [BIAS_NOTE] if any(score.biased for score in values.values()) else []
    return Result(values, network.reported_name, protocol, notes)


def compute_statistics(
    real: Any,
    extractor: Any = "auto",
    *,
    scores: str | Iterable[str] | None = None,
    count: int | None = None,
    data_range: Any = "auto",
    seed: int = 0,
    cache: bool = True,
) -> Statistics:
    """Runs the extractor over real examples, so that `evaluate` can do without them.

    The arguments are those of `evaluate`. With `scores="frechet_distance"` the statistics hold
    only a mean and a covariance. Other scores need the features of every example.
    """
    reference = Reference(real, None, extractor, scores, count, seed, data_range)
    return reference.statistics(Scoring(reference.names).parts, cache)
