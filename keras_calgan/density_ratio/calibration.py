"""The density ratio between the data and one generator, as a model keeps it."""

import dataclasses
import functools

import numpy as np

from keras_calgan.density_ratio import logistic, views
from keras_calgan.density_ratio.classifier import (
    Classifier,
    Options,
    discreet_scaling,
    pooled_scaling,
)
from keras_calgan.density_ratio.estimation import DivergenceEstimate, estimate_from_logits
from keras_calgan.density_ratio.examples import Draw, Examples, capacity
from keras_calgan.density_ratio.splitting import HELD_OUT, STOPPING, TRAINING, Draws
from keras_calgan.divergences import Divergence
from keras_calgan.types import State

_FEWEST_HELD_OUT = 10
_BINS = 10


@dataclasses.dataclass(frozen=True)
class CalibrationReport:
    """How well the ratio's probabilities of "real" hold on examples that it never trained on.

    Example:
        ```python
        report = model.calibration_report
        print(report.error, report.accuracy)
        ```

    Attributes:
        error: The expected calibration error: the mean gap between `predicted` and `observed`.
        accuracy: The share of examples that it classifies rightly. 0.5 is a perfect generator.
        held_out: The number of real examples behind these figures.
        predicted: The mean predicted probability in each of up to ten equally full bins.
        observed: The share of real examples in each bin.
    """

    error: float
    accuracy: float
    held_out: int
    predicted: list[float] = dataclasses.field(repr=False)
    observed: list[float] = dataclasses.field(repr=False)

    @classmethod
    def measure(cls, real: np.ndarray, fake: np.ndarray) -> "CalibrationReport":
        """Summarises calibrated logits, with both sides weighing the same."""
        sizes = [len(real), len(fake)]
        chances = logistic.sigmoid(np.concatenate([real, fake]))
        is_real = np.repeat([1.0, 0.0], sizes)
        weights = np.repeat([0.5 / size for size in sizes], sizes)
        # Equal chances share a bin. Cut in order, they would fill bins with one side each.
        levels = np.unique(chances, return_inverse=True)[1]
        mass = np.bincount(levels, weights)
        tenths = ((np.cumsum(mass) - mass / 2) * _BINS).astype(int)
        bins = np.unique(tenths, return_inverse=True)[1][levels]
        mass = np.bincount(bins, weights)
        predicted, observed = (np.bincount(bins, weights * x) / mass for x in (chances, is_real))
        accuracy = float(weights @ ((chances > 0.5) == is_real))
        error = float(mass @ np.abs(predicted - observed))
        return cls(error, accuracy, len(real), predicted.tolist(), observed.tolist())


@dataclasses.dataclass
class Ratio:
    """A classifier, and the correction that turns its logits into a log density ratio."""

    classifier: Classifier
    correction: np.ndarray

    @classmethod
    def fit(
        cls,
        real: Examples,
        parts: np.ndarray,
        draw: Draw,
        pool: int,
        options: Options,
        rng: np.random.Generator,
    ) -> tuple["Ratio", CalibrationReport]:
        """Trains against `pool` generated examples, and corrects on the part that is held out."""

        def sides(part: int, count: int) -> tuple[Examples, Examples]:
            examples = real[parts == part]
            return examples, _like(examples, count, draw, rng)

        training = sides(TRAINING, pool)
        stopping = sides(STOPPING, min(2000, pool // 3))
        scaling = (
            pooled_scaling(training, True, rng)
            if options.images
            else discreet_scaling(training, rng)
        )
        classifier = Classifier.fit(training, stopping, scaling, options, rng)
        del training, stopping  # Room for the held-out examples.
        logits = _both_sides(classifier, real[parts == HELD_OUT], draw, rng)
        correction = logistic.fit(*logits)
        report = CalibrationReport.measure(*(logistic.predict(x, correction) for x in logits))
        return cls(classifier, correction), report

    def __call__(self, examples: Examples) -> np.ndarray:
        return logistic.predict(self.classifier(examples), self.correction)

    def get_state(self) -> State:
        return {"classifier": self.classifier.get_state(), "correction": self.correction}

    @classmethod
    def from_state(cls, state: State) -> "Ratio":
        return cls(Classifier.from_state(state["classifier"]), state["correction"])


@dataclasses.dataclass
class Calibration:
    """All that `calibrate` learns. It is saved with the model, so it holds no example.

    Attributes:
        ratio: The ratio of whole examples.
        step: The generator's step when it was fitted.
        report: How well it did on held-out examples.
        images: Whether examples are pictures.
        salt: With an example's own values, it decides whether the example was held out.
        block: How many pixels along each side of a large picture count as one.
        basis: For pictures, the patterns that `coarse` sees them through.
        coarse: For pictures, the ratio of their projections on `basis`.
        seen: In place of `salt`, format 1 listed the fingerprints of what it trained on.
    """

    ratio: Ratio
    step: int
    report: CalibrationReport
    images: bool
    salt: int
    block: int = 1
    basis: np.ndarray | None = None
    coarse: Ratio | None = None
    seen: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        real: Examples,
        draw: Draw,
        num_classes: int | None,
        step: int,
        steps: int | None,
        seed: int,
        *,
        images: bool,
        jit: bool,
    ) -> "Calibration":
        """Fits the ratio between `real` and the generator as it is at `step`.

        See `classifier.Options` for `num_classes`, `steps`, `images` and `jit`.
        """
        options, rng = Options(images, num_classes, steps, jit), np.random.default_rng(seed)
        draws = Draws.of(real, images)
        draws.check_enough("real")
        salt = draws.choose_salt(rng)
        parts = draws.parts(salt)
        if not images:
            ratio, report = Ratio.fit(real, parts, draw, capacity(real.shape), options, rng)
            return cls(ratio, step, report, images, salt)

        block, shape = views.block_size(real.shape), real.shape
        real, draw = views.shrunk(real, draw, block)
        # Drawing large pictures is slow, so they get no more than if they were held whole.
        room, enough = capacity(shape), 8 * int(np.sum(parts == TRAINING))
        ratio, report = Ratio.fit(real, parts, draw, min(30_000, enough, room), options, rng)
        basis = views.coarse_basis(real[parts == TRAINING], shape, block, rng)
        project = functools.partial(views.project, basis=basis)
        coarse, _ = Ratio.fit(
            project(real),
            parts,
            views.viewed(draw, project, real.shape),
            min(100_000, enough, 2 * room),
            dataclasses.replace(options, images=False),
            rng,
        )
        return cls(ratio, step, report, images, salt, block, basis, coarse)

    def log_ratio(self, examples: Examples) -> np.ndarray:
        """Returns log p_data / p_generator for each example."""
        return self.ratio(views.shrink(examples, self.block))

    def refining_log_ratio(self, examples: Examples) -> np.ndarray:
        """The ratio to resample by.

        Real and generated images hardly overlap, so their full ratio ranks samples by faint
        artefacts. Their projections do overlap, and differ in content.
        """
        if self.coarse is None or self.basis is None:
            return self.log_ratio(examples)
        return self.coarse(views.project(views.shrink(examples, self.block), self.basis))

    def estimate(
        self, real: Examples, draw: Draw, divergence: Divergence, seed: int
    ) -> DivergenceEstimate:
        """Estimates a divergence from those of `real` that the classifier cannot have seen."""
        if self.seen is None:
            unseen = real[Draws.of(real, self.images).parts(self.salt) == HELD_OUT]
        else:
            unseen = real[~np.isin(real.fingerprints(), self.seen)]
        if len(unseen) < _FEWEST_HELD_OUT:
            raise ValueError(
                f"At least {_FEWEST_HELD_OUT} examples that `calibrate` did not train on are "
                f"needed. Of these {len(real)}, only {len(unseen)} are sure to be such. Pass all "
                "of the calibration data, or more new data."
            )
        rng = np.random.default_rng(seed)
        logits = _both_sides(self.ratio.classifier, *views.shrunk(unseen, draw, self.block), rng)
        return estimate_from_logits(*logits, divergence, rng)

    def get_state(self) -> State:
        """Returns it apart from the model, whose own variables must not include it."""
        return vars(self) | {
            "ratio": self.ratio.get_state(),
            "report": dataclasses.asdict(self.report),
            "coarse": self.coarse and self.coarse.get_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> "Calibration":
        objects: State = {
            "ratio": Ratio.from_state(state["ratio"]),
            "report": CalibrationReport(**state["report"]),
            "coarse": state["coarse"] and Ratio.from_state(state["coarse"]),
        }
        return cls(**(state | objects))


def _like(real: Examples, count: int, draw: Draw, rng: np.random.Generator) -> Examples:
    """Generates `count` examples, with the classes in the shares that `real` has."""
    return draw(
        count, None if real.labels is None else np.resize(rng.permutation(real.labels), count), rng
    )


def _both_sides(
    classifier: Classifier, real: Examples, draw: Draw, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    # Generated examples are cheap, and more of them make the correction steadier.
    count = max(len(real), min(5000, 10 * len(real), capacity(real.shape)))
    return classifier(real), classifier(_like(real, count, draw, rng))
