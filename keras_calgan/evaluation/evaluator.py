"""`Evaluator` and `evaluate`: from two sets of examples to their scores."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterable
from typing import cast

from keras_calgan.arguments import whole_number
from keras_calgan.data.ranges import parse_range
from keras_calgan.data.schema import Name
from keras_calgan.evaluation import column_scale, extractors
from keras_calgan.evaluation.alignment import align
from keras_calgan.evaluation.baseline import score_real_data
from keras_calgan.evaluation.comparison import Comparison, check_engine, parse_scores, parts_for
from keras_calgan.evaluation.example_sets import ExampleSet, Scorable, Size, open_examples
from keras_calgan.evaluation.extraction import (
    default_extractor,
    describe_resizes,
    named_extractor,
    probe,
)
from keras_calgan.evaluation.extractors import Extractor, ExtractorLike, Identity
from keras_calgan.evaluation.progress import Progress, show_progress
from keras_calgan.evaluation.result import Result
from keras_calgan.evaluation.scores.frechet import BIAS_NOTE, WIDEST
from keras_calgan.evaluation.scores.modes import MODE_SCORES
from keras_calgan.evaluation.scores.tables import TABLE_SCORES
from keras_calgan.evaluation.statistics import (
    Statistics,
    collect,
    examples_behind,
    holds_statistics,
    real_statistics,
)
from keras_calgan.evaluation.tables import TableEvaluator, is_table
from keras_calgan.types import DataRange, FilePath

FOREIGN_NOTE = (
    "The real statistics are another tool's `mu` and `sigma`, which do not record their network, "
    "resize or count. The distance holds only if they came from the 2015 Inception graph."
)


class Evaluator:
    """Scores any number of models or sets of samples against real examples, which it reads once.

    Example:
        ```python
        evaluator = kc.evaluation.Evaluator(points, scores="sliced_wasserstein", count=1000)
        print(evaluator.score(model), evaluator.score(points + 0.1))
        ```

    Args:
        real: A `CalibratedGAN`, an array, a DataFrame, a dataset, a source that `data.load`
            takes, `Statistics`, or the path of saved ones.
        extractor: `"inception"`, `"inception_v3"`, `"dinov2"`, `"digits"`, `"pixels"`,
            `"identity"`, a Keras model, a function or an `Extractor`. `"auto"` is identity for
            vectors and series, digits for grey 28x28 images and TF-GAN's Inception for other
            images.
        scores: The names of the scores. By default, all that suit the extractor.
        without: Names to leave out of that default.
        count: How many generated examples: by default 10,000 of a model, and all of any data.
            A table's model gives as many as there are real rows, from 1,000 to 100,000.
        real_count: How many real examples, likewise.
        held_out: For a table, real rows that the generator never saw. They judge the detector and
            the utility, and show whether samples lie too near the training rows.
        target: For a table, the column whose prediction the utility measures.
        data_range: `"auto"`, the `(low, high)` of images, or `None` if the examples are not images.
        image_size: A side or `(height, width)` to read images in files at. By default that is the
            size of the model, or of the other side, or their own.
        splits: The number of parts that the classifier score is averaged over.
        neighbors: The k of precision, recall, density and coverage.
        seed: Seeds the samples and every random choice.
        engine: `"tfgan"` has TF-GAN itself compute the three scores that it defines.
        cache: Whether to keep the real statistics on disk.
        baseline: Whether results also say what real data scores, as those of `evaluate` do.
        verbose: Whether to show a progress bar on stderr.
    """

    def __init__(
        self,
        real: Scorable | Statistics,
        extractor: ExtractorLike = "auto",
        *,
        scores: str | Iterable[str] | None = None,
        without: Collection[str] = (),
        count: int | None = None,
        real_count: int | None = None,
        held_out: Scorable | None = None,
        target: Name | None = None,
        data_range: DataRange = "auto",
        image_size: int | Size | None = None,
        splits: int = 1,
        neighbors: int = 5,
        seed: int = 0,
        engine: str = "builtin",
        cache: bool = True,
        baseline: bool = False,
        verbose: bool = False,
    ) -> None:
        self._baseline, self._verbose = baseline, verbose
        self._requested, self._without = parse_scores(scores), parse_scores(without or None) or []
        self._count, self._seed, self._cache = count, whole_number("seed", seed, 0), cache
        self._data_range, self._image_size = parse_range(data_range), image_size
        self._splits = whole_number("splits", splits)
        self._neighbors = whole_number("neighbors", neighbors)
        self._engine = check_engine(engine, splits)
        self._table = None
        if is_table(real) and not isinstance(real, Statistics):
            if extractor != "auto":
                raise ValueError("A table is scored on its own columns. Leave `extractor` out.")
            self._table = TableEvaluator(
                real,
                held_out,
                target,
                self._requested,
                without,
                (count, real_count),
                seed,
                baseline,
            )
            return
        if (
            held_out is not None
            or target is not None
            or set(self._requested or ()) & set(TABLE_SCORES)
        ):
            raise ValueError(
                f"`held_out`, `target` and the scores {', '.join(TABLE_SCORES)} are for tables. "
                "Leave them out, or pass a DataFrame as `real`."
            )
        self._is_mixture = isinstance(real, str) and real == "mixture"
        if holds_statistics(real):
            real = Statistics.load(cast(FilePath, real))
        self._saved = real if isinstance(real, Statistics) else None
        if isinstance(real, Statistics):
            self._real: ExampleSet = examples_behind(real)
            self._named: Extractor | None = _extractor_behind(real, extractor)
        else:
            self._real = open_examples(real, "real", real_count, seed)
            self._named = named_extractor(extractor)
        self._defaults: dict[str, Extractor] = {}
        self._latest: tuple[object, Statistics] | None = None

    def prepare(self, generated: Scorable | None = None) -> Statistics | None:
        """Does all that `score` does short of reading samples, so that mistakes surface now.

        Returns:
            The real statistics, in the form in which `generated` is compared with them. A table
            has none.
        """
        if self._table is not None:
            return None
        others = [] if generated is None else [self._open(generated)]
        extractor, names = self._settle(others)
        needs_logits = others and self._requested and "classifier_score" in names
        if needs_logits and probe(extractor, others[0])[1] is None:
            raise _missing_logits(extractor)
        with show_progress(self._verbose) as progress:
            return self._real_statistics(extractor, names, progress, upcoming=0)

    def score(self, generated: Scorable) -> Result:
        """Scores a `CalibratedGAN`, an array, a dataset, or a source that `data.load` takes."""
        if self._table is not None:
            return self._table.score(generated)
        with show_progress(self._verbose) as progress:
            return self._score(self._open(generated), progress)

    def _score(self, side: ExampleSet, progress: Progress) -> Result:
        extractor, names = self._settle([side])
        theirs = self._real_statistics(extractor, names, progress, side.count)
        comparison = Comparison(names, self._engine, self._splits, self._neighbors, self._seed)
        parts = parts_for(names, self._engine)
        ours = collect(
            extractor, side, side.batches(), parts, theirs.columns, progress, comparison.observe
        )
        progress.begin("Computing scores")
        values = comparison.compute(ours, theirs)
        if self._requested and set(names) - set(values):
            raise _missing_logits(extractor)
        baseline = None
        if self._baseline:
            # The cache may hold more than these scores asked for, which must not change a result.
            has_features = self._saved is not None or "features" in parts
            real = theirs if has_features else dataclasses.replace(theirs, features=None)
            baseline = score_real_data(
                values, real, self._real, ours.count or 0, self._neighbors, self._seed
            )
        progress.begin("Scored")
        protocol = ours.protocol | {
            "resize": describe_resizes(extractor, [side, self._real]),
            "columns": None if theirs.columns is None else column_scale.DESCRIPTION,
            "generated_count": ours.count,
            "real_count": theirs.count,
            "shape": ours.shape,
            "generated_range": ours.data_range,
            "real_range": theirs.data_range,
            "splits": self._splits,
            "neighbors": self._neighbors,
            "seed": self._seed,
            "engine": self._engine,
        }
        notes = [BIAS_NOTE] if any(score.biased for score in values.values()) else []
        notes += [FOREIGN_NOTE] if theirs.count is None else []
        return Result(values, extractor.reported_name, protocol, notes, baseline)

    def _open(self, generated: Scorable) -> ExampleSet:
        if is_table(generated):
            raise ValueError("The samples are a table. Pass a DataFrame or its file as `real` too.")
        return open_examples(generated, "generated", self._count, self._seed)

    def _settle(self, others: list[ExampleSet]) -> tuple[Extractor, list[str]]:
        """Aligns the sides, and returns the extractor and the scores that suit them."""
        align(self._real, others, self._named, self._data_range, self._image_size)
        extractor = self._named
        if extractor is None:
            name = default_extractor(self._real, self._requested == ["sliced_wasserstein"])
            if name not in self._defaults:
                self._defaults[name] = extractors.get(name)
            extractor = self._defaults[name]
        names = self._requested or self._default_scores(extractor)
        if set(names) & set(MODE_SCORES) and not isinstance(extractor, Identity):
            raise ValueError(
                f"{' and '.join(MODE_SCORES)} are for points of the mixture, not for features of "
                f"the extractor {extractor.name!r}. Leave them out."
            )
        return extractor, names

    def _default_scores(self, extractor: Extractor) -> list[str]:
        names = list(extractor.default_scores)
        if isinstance(extractor, Identity) and self._is_mixture:
            names += MODE_SCORES
        if isinstance(extractor, Identity) and math.prod(self._real.shape) > WIDEST:
            names.remove("frechet_distance")
        if self._saved is not None:
            names = [name for name in names if parts_for([name], "builtin") <= self._saved.parts]
        return [name for name in names if name not in self._without]

    def _real_statistics(
        self, extractor: Extractor, names: list[str], progress: Progress, upcoming: int | None
    ) -> Statistics:
        """`upcoming` is how many other examples the progress bar is to cover afterwards."""
        progress.expect([upcoming])
        parts = parts_for(names, self._engine)
        if self._saved is not None:
            if missing := parts - self._saved.parts:
                raise ValueError(
                    f"These scores need the real {' and '.join(sorted(missing))}, which the "
                    "statistics do not hold. Compute the statistics again with the same `scores`."
                )
            return self._saved
        real = self._real
        form = (extractor.protocol(), real.shape, real.is_image, real.data_range)
        if self._latest is None or self._latest[0] != form:
            if self._latest is not None and not real.repeatable:
                raise ValueError(
                    "These samples need the real examples in another shape or range, but their "
                    "iterator is used up. Pass real data that can be read again."
                )
            progress.expect([real.count, upcoming])
            self._latest = form, real_statistics(extractor, real, parts, self._cache, progress)
        return self._latest[1]


def evaluate(
    generated: Scorable,
    real: Scorable | Statistics,
    extractor: ExtractorLike = "auto",
    *,
    scores: str | Iterable[str] | None = None,
    count: int | None = None,
    real_count: int | None = None,
    held_out: Scorable | None = None,
    target: Name | None = None,
    data_range: DataRange = "auto",
    image_size: int | Size | None = None,
    splits: int = 1,
    neighbors: int = 5,
    seed: int = 0,
    engine: str = "builtin",
    cache: bool = True,
    baseline: bool = True,
    verbose: bool = False,
) -> Result:
    """Scores generated examples against real ones, with one pass of the extractor over each.

    This is `Evaluator(real, ...).score(generated)`, and takes the arguments of `Evaluator`. Here
    `baseline` is on by default.

    Example:
        ```python
        result = kc.evaluation.evaluate(image_model, "photos", "pixels", count=200)
        print(result)
        result["sliced_wasserstein"]
        ```
    """
    return Evaluator(
        real,
        extractor,
        scores=scores,
        count=count,
        real_count=real_count,
        held_out=held_out,
        target=target,
        data_range=data_range,
        image_size=image_size,
        splits=splits,
        neighbors=neighbors,
        seed=seed,
        engine=engine,
        cache=cache,
        baseline=baseline,
        verbose=verbose,
    ).score(generated)


def compute_statistics(
    real: Scorable,
    extractor: ExtractorLike = "auto",
    *,
    scores: str | Iterable[str] | None = None,
    count: int | None = None,
    data_range: DataRange = "auto",
    image_size: int | Size | None = None,
    seed: int = 0,
    cache: bool = True,
    verbose: bool = False,
) -> Statistics:
    """Runs the extractor over real examples, so that `evaluate` can do without them.

    The arguments are those of `Evaluator`. With `scores="frechet_distance"` the statistics hold
    only a mean and a covariance. Other scores need the features of every example.

    Example:
        ```python
        kc.evaluation.compute_statistics("photos", "pixels", image_size=8).save("real.npz")
        kc.evaluation.evaluate(images, "real.npz")
        ```
    """
    statistics = Evaluator(
        real,
        extractor,
        scores=scores,
        real_count=count,
        data_range=data_range,
        image_size=image_size,
        seed=seed,
        cache=cache,
        verbose=verbose,
    ).prepare()
    if statistics is None:
        raise ValueError("A table's scores need its rows. Pass the table itself to `evaluate`.")
    return statistics


def _missing_logits(extractor: Extractor) -> ValueError:
    return ValueError(
        f"The classifier score needs logits, but the extractor {extractor.name!r} gives none. "
        "Use one that returns `(features, logits)`, or leave the score out."
    )


def _extractor_behind(statistics: Statistics, identifier: ExtractorLike) -> Extractor:
    theirs = statistics.protocol
    if identifier == "auto":
        identifier = theirs["extractor"]
        if identifier not in extractors.BY_NAME:
            raise ValueError(
                f"The real statistics came from {identifier!r}. Pass that network as `extractor`."
            )
    if statistics.count is None:
        if identifier != "inception" and not isinstance(identifier, extractors.Inception):
            raise ValueError(
                "The real side is a `mu` and a `sigma`: FID statistics of Inception's features. "
                "Use extractor='inception', or pass the real examples."
            )
        return extractors.get(identifier)
    extractor = extractors.get(identifier)
    ours = extractor.protocol()
    # Keras numbers its models as they are made, so a name counts only where there are no weights.
    compared = [field for field in theirs if field != "extractor" or not ours["weights"]]
    if any(ours.get(field) != theirs[field] for field in compared):
        raise ValueError(
            f"The real statistics came from {theirs}, but this extractor is {ours}. "
            "Use the same extractor, or compute the statistics again."
        )
    return extractor
