"""Drawing noise and labels, and turning them into examples."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan.batching import BatchedFunction
from keras_calgan.data.units import Units
from keras_calgan.networks import calling
from keras_calgan.priors import Prior
from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress


class Sampler:
    """Runs a generator in inference mode. It never touches the state of training."""

    def __init__(
        self, network: keras.Model, players: Players, prior: Prior, progress: Progress
    ) -> None:
        self.network, self._players, self._prior, self._progress = network, players, prior, progress
        self.generate = BatchedFunction(lambda z, labels: calling.call(network, z, labels), network)
        self.batch_size = self.generate.batch_size

    def noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws from the prior. A smaller `count` gives the start of a larger one."""
        shape = (self.batch_size, *self._players.latent_shape)
        draws = [
            ops.convert_to_numpy(self._prior.sample(shape, int(rng.integers(2**31))))
            for _ in range(0, count, self.batch_size)
        ]
        return np.concatenate(draws)[:count]

    def labels(self, count: int, rng: np.random.Generator) -> np.ndarray | None:
        """Draws classes as often as training saw them, or `None` for an unconditional model."""
        if not self._players.conditional:
            return None
        shares = self._progress.class_shares()
        return rng.choice(len(shares), count, p=shares).astype("int32")

    def draw(self, count: int, labels: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Returns `count` examples in the networks' range."""
        return self.generate(self.noise(count, rng), labels)

    def plan(
        self, count: int, labels: np.ndarray | None, rng: np.random.Generator, size: int
    ) -> Iterator[tuple[int, np.ndarray | None]]:
        """Splits a request into batches of `size`, and gives each its labels."""
        label_rng = rng.spawn(1)[0]
        for start in range(0, count, size):
            length = min(size, count - start)
            given = None if labels is None else labels[start : start + length]
            yield length, self.labels(length, label_rng) if given is None else given


def generate_in_units(network: keras.Model, units: Units, inputs: Any) -> Any:
    """Maps noise, or `[noise, labels]`, to examples in the data's units, inside a graph."""
    noise, labels = inputs if isinstance(inputs, list | tuple) else (inputs, None)
    return units.from_network_tensor(calling.call(network, noise, labels))


class StandaloneGenerator(keras.Model):
    """A generator and its units, without the rest of the GAN: what `export` writes."""

    def __init__(self, network: keras.Model, units: Units, players: Players) -> None:
        super().__init__(name="generator", dtype="float32")
        self.network = network
        self._generate = lambda inputs: generate_in_units(network, units, inputs)
        noise = keras.InputSpec("float32", (None, *players.latent_shape), name="noise")
        labels = keras.InputSpec("int32", (None,), name="labels")
        self.signature = lambda: [[noise, labels] if players.conditional else noise]
        example = [np.zeros((1, *players.latent_shape), "float32"), np.zeros(1, "int32")]
        self(example if players.conditional else example[0])

    def call(self, inputs: Any) -> Any:
        return self._generate(inputs)
