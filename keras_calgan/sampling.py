"""Drawing noise and labels, and turning them into examples."""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from keras import ops

from keras_calgan.arguments import whole_number
from keras_calgan.data.codecs import Codec
from keras_calgan.data.schema import Name
from keras_calgan.density_ratio import weighting
from keras_calgan.density_ratio.calibration import Calibration
from keras_calgan.density_ratio.examples import Examples
from keras_calgan.networks import calling
from keras_calgan.networks.anchors import anchors_in
from keras_calgan.priors import Prior
from keras_calgan.recipes import Recipe
from keras_calgan.training.averaging import Average
from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress
from keras_calgan.types import Labels

# `where` gives up on rows that are rarer than one in so many, once it has drawn five times that.
_RAREST = 100_000


class Sampler:
    """Runs a generator in inference mode. It never touches the state of training.

    Attributes:
        average: The generator's moving average, if it has one.
        network: The network that samples come from.
    """

    def __init__(
        self,
        players: Players,
        prior: Prior,
        progress: Progress,
        recipe: Recipe,
        average_decay: float | None,
    ) -> None:
        self.players, self._prior, self._condition = players, prior, players.condition
        self.average = None
        if average_decay is not None:
            self.average = Average(players, average_decay, prior, progress, recipe)
        self.network = network = self.average.network if self.average else players.generator
        # The first coordinate picks an anchor: shrinking it would lose whole clusters.
        self._truncated = slice(1, None) if anchors_in(network) else recipe.truncated_noise
        # Noise is drawn in blocks of this size, so a seed's samples depend on it.
        self._block = 4096 if calling.is_light(network) else 256
        self._generate = calling.BatchedFunction(
            lambda noise, labels: calling.call(network, noise, labels),
            network,
            example_shape=players.example_shape,
        )

    def batches(
        self,
        codec: Codec,
        count: int | None,
        seed: int | None,
        labels: Labels | None,
        truncation: float,
        candidates: int,
        calibration: Calibration | None,
        where: Mapping[Name, object] | None = None,
    ) -> Iterator[np.ndarray]:
        """Checks a request at once, then yields its examples in the data's units."""
        asked = None if labels is None else self._condition.requested(labels)
        total = whole_number("count", len(asked) if count is None and asked is not None else count)
        if asked is not None and len(asked) not in (1, total):
            raise ValueError(f"Give one label, or one for each of {total}. Received {len(asked)}.")
        seed = None if seed is None else whole_number("seed", seed, 0)
        noise_rng, label_rng = np.random.default_rng(seed).spawn(2)
        if where:
            any_rows = functools.partial(
                self._draw, codec, self._block, None, noise_rng, truncation
            )
            selection = _Selection(any_rows, codec.selector(where))

        def block(start: int) -> np.ndarray:
            size = min(self._block, total - start)
            if asked is None:
                classes = self._condition.draw(size, label_rng)
            else:
                classes = np.broadcast_to(asked, (total,))[start : start + size].copy()
            draw = functools.partial(self._draw, codec, size, classes, noise_rng, truncation)
            if where:
                draw = functools.partial(selection.take, size)
            if calibration is None or not calibration.report.refining_strength:
                return draw()

            def log_ratio(samples: np.ndarray) -> np.ndarray:
                parts = self._as_seen(codec, samples, classes)
                return np.concatenate([calibration.log_weights(x, candidates) for x in parts])

            return weighting.resample(draw, log_ratio, candidates, noise_rng)

        return map(block, range(0, total, self._block))

    def examples(
        self, codec: Codec, count: int, labels: np.ndarray | None, rng: np.random.Generator
    ) -> Examples:
        """Returns samples as the networks would see them, rounding included."""
        parts: list[Examples] = []
        for start in range(0, count, self._block):
            classes = None if labels is None else labels[start : start + self._block]
            samples = self._draw(codec, min(self._block, count - start), classes, rng)
            parts += self._as_seen(codec, samples, classes)
        return Examples.join(parts)

    def outputs(self, count: int) -> np.ndarray:
        """Returns the generator's outputs for fixed noise, before any decoding."""
        noise = ops.convert_to_numpy(self._prior.sample((count, *self.players.latent_shape), 0))
        return self._generate(noise, self._condition.draw(count, np.random.default_rng(0)))

    def from_noise(self, codec: Codec, noise: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """Returns the examples for this noise, in the data's units."""
        return np.concatenate([*map(codec.from_network, self._generate.batches(noise, labels))])

    def _draw(
        self,
        codec: Codec,
        count: int,
        labels: np.ndarray | None,
        rng: np.random.Generator,
        truncation: float = 1.0,
    ) -> np.ndarray:
        # Always a whole block of noise, so that a smaller request is the start of a larger one.
        shape = (self._block, *self.players.latent_shape)
        noise = ops.convert_to_numpy(self._prior.sample(shape, int(rng.integers(2**31))))[:count]
        if truncation < 1:
            part = noise[:, self._truncated]
            part += (1 - truncation) * (self._center - part)
        return self.from_noise(codec, noise, labels)

    @functools.cached_property
    def _center(self) -> np.ndarray:
        return self._prior.quantiles(np.array(0.5), self.players.latent_shape)

    def _as_seen(
        self, codec: Codec, samples: np.ndarray, labels: np.ndarray | None
    ) -> Iterator[Examples]:
        for start in range(0, len(samples), self._generate.batch_size):
            rows = slice(start, start + self._generate.batch_size)
            yield Examples(
                codec.to_network(samples[rows]), None if labels is None else labels[rows]
            )


class _Selection:
    """Draws rows and keeps those that match, which is exactly the model's conditional."""

    def __init__(
        self, draw: Callable[[], np.ndarray], matches: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._draw, self._matches = draw, matches
        self._waiting: list[np.ndarray] = []
        self._drawn = self._found = self._taken = 0

    def take(self, count: int) -> np.ndarray:
        self._taken += count
        while self._found < self._taken:
            rows = self._draw()
            self._waiting.append(rows[self._matches(rows)])
            self._drawn += len(rows)
            self._found += len(self._waiting[-1])
            if self._drawn > _RAREST * max(5, self._found):
                raise ValueError(
                    f"Only {self._found} of {self._drawn:,} generated rows have the values that "
                    "`where` asks for. Ask for values that occur together in the data."
                )
        taken, *self._waiting = np.split(np.concatenate(self._waiting), [count])
        return taken
