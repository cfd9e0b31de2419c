"""The density ratio between the data and one generator, as a model keeps it."""

import dataclasses
import functools
import math

import numpy as np

from keras_calgan.density_ratio import views
from keras_calgan.density_ratio.classifier import Options
from keras_calgan.density_ratio.ensemble import DEFAULT_STEPS
from keras_calgan.density_ratio.estimation import (
    DivergenceEstimate,
    Limits,
    estimate_from_logits,
)
from keras_calgan.density_ratio.examples import Draw, Examples, Sides, capacity
from keras_calgan.density_ratio.ratio import Logits, Ratio, fit_lesser
from keras_calgan.density_ratio.report import CalibrationReport
from keras_calgan.density_ratio.splitting import HELD_OUT, STOPPING, TRAINING, Draws
from keras_calgan.divergences import KL, Divergence
from keras_calgan.types import State

_FEWEST_HELD_OUT = 10
_FEWEST_FOR_RAKING = 5000
# Trees take time in proportion to the generated examples' numbers.
_MOST_POOLED_NUMBERS = 6_000_000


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
        limits: For vectors, what the classifier may have missed.
        judge: The recipe's features, if pictures are seen through them. The model saves those.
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
    limits: Limits | None = None
    judge: views.View | None = None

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
        judge: views.View | None = None,
    ) -> "Calibration":
        """Fits the ratio between `real` and the generator as it is at `step`.

        See `classifier.Options` for `num_classes`, `steps`, `images` and `jit`.
        """
        options, rng = Options(images, num_classes, steps, jit), np.random.default_rng(seed)
        draws = Draws.of(real, images)
        draws.check_enough("real")
        salt = draws.choose_salt(rng)
        parts = draws.parts(salt)
        if images:
            fields = _fit_pictures(real, parts, draw, judge, options, rng)
        else:
            fields = _fit_vectors(real, parts, draw, options, rng)
        return cls(step=step, images=images, salt=salt, **fields)

    def log_ratio(self, examples: Examples) -> np.ndarray:
        """Returns log p_data / p_generator for each example."""
        return self.ratio(self._view(examples))

    def log_weights(self, examples: Examples, candidates: int) -> np.ndarray:
        """The log of the weights by which refining chooses among this many candidates.

        Real and generated images hardly overlap, so their full ratio ranks samples by faint
        artefacts. Their projections do overlap, and differ in content.
        """
        if self.coarse is None or self.basis is None:
            return self.ratio.log_weights(examples, candidates)
        return self.coarse.log_weights(views.project(self._view(examples), self.basis), candidates)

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
        count = _held_out_count(len(unseen), capacity(unseen.shape))
        fake = _like(unseen, count, views.viewed(draw, self._view, unseen.shape), rng)
        logits = self.ratio.classifier(self._view(unseen)), self.ratio.classifier(fake)
        return estimate_from_logits(logits, divergence, self.limits, rng)

    def get_state(self) -> State:
        """Returns it apart from the model, whose own variables must not include it."""
        return vars(self) | {
            "ratio": self.ratio.get_state(),
            "report": dataclasses.asdict(self.report),
            "coarse": self.coarse and self.coarse.get_state(),
            "limits": self.limits and vars(self.limits),
            "judge": self.judge is not None,
        }

    @classmethod
    def from_state(cls, state: State, judge: views.View | None = None) -> "Calibration":
        objects: State = {
            "ratio": Ratio.from_state(state["ratio"]),
            "report": CalibrationReport(**state["report"]),
            "coarse": state["coarse"] and Ratio.from_state(state["coarse"]),
            "limits": state.get("limits") and Limits(**state["limits"]),
            "judge": judge if state.get("judge") else None,
        }
        return cls(**(state | objects))

    def _view(self, examples: Examples) -> Examples:
        return self.judge(examples) if self.judge else views.shrink(examples, self.block)


def _fit_vectors(
    real: Examples, parts: np.ndarray, draw: Draw, options: Options, rng: np.random.Generator
) -> State:
    trained, effort = int(np.sum(parts == TRAINING)), _effort(options)
    affordable = min(effort, 20 * trained, _MOST_POOLED_NUMBERS // math.prod(real.shape))
    pool = min(capacity(real.shape), max(2000, trained, affordable))
    sets = _sets(real, parts, draw, pool, rng)
    ratio, held_out = Ratio.fit(sets, options, rng)
    limits = _limits(sets, held_out, options, rng)
    del sets
    ratio.rake(real, draw, max(4 * pool, min(effort, 50_000)), rng)
    report = CalibrationReport.measure(*held_out, ratio.strength)
    return {"ratio": ratio, "report": report, "limits": limits}


def _fit_pictures(
    real: Examples,
    parts: np.ndarray,
    draw: Draw,
    judge: views.View | None,
    options: Options,
    rng: np.random.Generator,
) -> State:
    shape, trained = real.shape, int(np.sum(parts == TRAINING))
    block, flat = views.block_size(shape), dataclasses.replace(options, images=False)
    view = judge or functools.partial(views.shrink, block=block)
    real, draw = view(real), views.viewed(draw, view, shape)
    # Drawing large pictures is slow, so they get no more than if they were held whole.
    room, enough = capacity(shape), min(8 * trained, max(trained, _effort(options)))
    sets = _sets(real, parts, draw, min(30_000, enough, room), rng, room)
    ratio, held_out = Ratio.fit(sets, flat if judge else options, rng)
    if judge:
        basis = views.feature_basis(*sets[TRAINING])
        sets = [(views.project(x, basis), views.project(y, basis)) for x, y in sets]
    else:
        del sets
        basis = views.coarse_basis(real[parts == TRAINING], shape, block, rng)
        project = functools.partial(views.project, basis=basis)
        real, draw = project(real), views.viewed(draw, project, real.shape)
        sets = _sets(real, parts, draw, min(100_000, enough, 2 * room), rng)
    coarse, _ = Ratio.fit(sets, flat, rng)
    if not judge and (pool := len(sets[TRAINING][1])) >= _FEWEST_FOR_RAKING:
        coarse.rake(real, draw, pool, rng)
    report = CalibrationReport.measure(*held_out, coarse.strength)
    seen = {"block": block, "judge": judge, "basis": basis}
    return {"ratio": ratio, "report": report, "coarse": coarse, **seen}


def _effort(options: Options) -> int:
    """The most generated examples that this many steps are worth."""
    return 20 * (options.steps or DEFAULT_STEPS)


def _sets(
    real: Examples,
    parts: np.ndarray,
    draw: Draw,
    pool: int,
    rng: np.random.Generator,
    room: int | None = None,
) -> list[Sides]:
    """Pairs each part of the data with generated examples: `pool` of them for training."""
    sizes = np.bincount(parts)
    stopping = min(pool // 3, max(2000, pool // 7))
    counts = (pool, stopping, _held_out_count(sizes[HELD_OUT], room or capacity(real.shape)))
    sides = (real[parts == part] for part in (TRAINING, STOPPING, HELD_OUT))
    return [(x, _like(x, count, draw, rng)) for x, count in zip(sides, counts, strict=True)]


def _held_out_count(real: int, room: int) -> int:
    # Generated examples are cheap, and more of them make the correction steadier.
    return max(real, min(5000, 10 * real, room))


def _like(real: Examples, count: int, draw: Draw, rng: np.random.Generator) -> Examples:
    """Generates `count` examples, with the classes in the shares that `real` has."""
    return draw(
        count, None if real.labels is None else np.resize(rng.permutation(real.labels), count), rng
    )


def _limits(
    sets: list[Sides], held_out: Logits, options: Options, rng: np.random.Generator
) -> Limits:
    lesser = fit_lesser(sets[TRAINING], sets[STOPPING], options, rng)
    real, fake = sets[HELD_OUT]
    full = held_out[0][:, None], held_out[1][:, None]
    return Limits.measure(full, (lesser(real), lesser(fake)), KL(), sets[TRAINING])
