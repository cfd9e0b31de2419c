"""The moving average of the generator."""

import keras
import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.keras_internals import all_layers
from keras_calgan.networks import calling
from keras_calgan.networks.copying import copy_network
from keras_calgan.networks.probing import normalizes_vectors
from keras_calgan.priors import Prior
from keras_calgan.recipes import Recipe
from keras_calgan.training.players import Players
from keras_calgan.training.progress import Progress
from keras_calgan.types import Tensor


class Average:
    """A copy of the generator whose weights trail the generator's.

    Averaged weights were never run, so no batch norm statistics fit them. `refresh` measures
    those when the copy is next used, and lets the recipe finish it, at no cost to training.
    """

    def __init__(
        self, players: Players, decay: float, prior: Prior, progress: Progress, recipe: Recipe
    ) -> None:
        self._recipe = recipe
        self._players, self._decay, self._prior, self._progress = players, decay, prior, progress
        try:
            self.network = copy_network(players.generator)
        except Exception as error:
            raise ValueError(
                "Cannot copy the generator to keep its average. Give its custom layers a "
                "`get_config`, or pass `average_decay=None`."
            ) from error
        self.network.name = f"average_{players.generator.name}"
        self._pairs = list(zip(self.network.weights, players.generator.weights, strict=True))
        for average in self.network.weights:
            average.trainable = False
        self._batch_norms = [
            layer
            for layer in all_layers(self.network)
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        ]
        for layer in self._batch_norms:
            layer.momentum = 0.0  # One call then leaves that batch's statistics.
        self._measure = backend.compile_function(self._statistics, self.network.variables)
        self._judge = calling.BatchedFunction(self._logits, self.network, players.discriminator)

    def update(self) -> None:
        """Moves the copy towards the generator. Called once in each training step."""
        step = ops.cast(self._progress.step, "float32")
        # Early on, the average covers about the last tenth of the run.
        rate = 1 - ops.minimum(self._decay, step / (step + 9))
        for average, weight in self._pairs:
            if weight.trainable:
                average.assign(average + ops.cast(rate, weight.dtype) * (weight - average))

    def refresh(self) -> None:
        """Brings all that is not averaged up to date."""
        step = self._progress.steps_done
        untrained = step == 0
        if step == int(ops.convert_to_numpy(self._progress.refreshed_at)) and not untrained:
            return
        for average, weight in self._pairs:
            if untrained or not weight.trainable:
                average.assign(weight)
        if self._batch_norms and not untrained:
            # After a convolution, each example gives batch norm many values; else only one.
            count = 8 if any(map(normalizes_vectors, self._batch_norms)) else 2
            size = 2048 if calling.is_light(self.network) else 128
            size = min(size, max(16, calling.batch_limit(self.network)))
            batches = [self._measure(*self._inputs(size, seed)) for seed in range(count)]
            for weight, *values in zip(self._state(), *batches, strict=True):
                weight.assign(np.mean([ops.convert_to_numpy(value) for value in values], axis=0))
        if not untrained:
            self._recipe.finish(self.network, self._trial)
        self._progress.refreshed_at.assign(step)

    def _state(self) -> list[keras.Variable]:
        return [
            v for layer in self._batch_norms for v in (layer.moving_mean, layer.moving_variance)
        ]

    def _inputs(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray | None]:
        noise = ops.convert_to_numpy(self._prior.sample((count, *self._players.latent_shape), seed))
        return noise, self._players.condition.draw(count, np.random.default_rng(seed))

    def _trial(self, count: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        inputs = self._inputs(count, 0)
        return *inputs, self._judge(*inputs)

    def _logits(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        generated = calling.call(self.network, noise, labels)
        return calling.score(self._players.discriminator, generated, labels)

    def _statistics(self, noise: Tensor, labels: Tensor | None) -> list[Tensor]:
        with calling.scratch_state(self.network):
            calling.call(self.network, noise, labels, training=True)
            return [weight.value for weight in self._state()]
