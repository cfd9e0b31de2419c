"""A new discriminator, fitted by maximum likelihood to two fixed sets of examples."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan import backend, networks
from keras_calgan.batching import BatchedFunction
from keras_calgan.density_ratio import logistic
from keras_calgan.density_ratio.examples import Examples
from keras_calgan.networks import calling
from keras_calgan.objectives import logistic_loss

_STEPS_PER_CALL = 20
_MOST_LINEAR_COLUMNS, _MOST_QUADRATIC_COLUMNS = 256, 20
_MOST_REGRESSION_EXAMPLES = 30_000
_MOST_STOPPING_EXAMPLES = 2_000


@dataclasses.dataclass
class Classifier:
    """Gives each example several logits, which calibration weighs on held-out data.

    The first is a network's. Vectors also get a linear and a quadratic regression's, which find
    differences in mean and covariance from far fewer examples than a network needs.
    """

    network: keras.Model
    center: np.ndarray
    spread: np.ndarray
    regressions: list[np.ndarray]

    @classmethod
    def fit(
        cls,
        training: tuple[Examples, Examples],
        stopping: tuple[Examples, Examples],
        num_classes: int | None,
        steps: int | None,
        rng: np.random.Generator,
    ) -> "Classifier":
        """Fits `(real, generated)` examples, and keeps the network that did best on `stopping`."""
        pooled = np.concatenate([side.values[:5000] for side in training])
        shape, axis = pooled.shape[1:], 0 if pooled.ndim == 2 else None
        spread = pooled.std(axis=axis)
        builder: Any = networks.small_cnn if len(shape) in (2, 3) else networks.mlp
        seed = int(rng.integers(2**31))
        network = builder(shape, normalization=None, num_classes=num_classes, seed=seed)[1]
        self = cls(network, pooled.mean(axis=axis), np.where(spread > 0, spread, 1), [])
        self._train(training, stopping, steps or (4000 if pooled.ndim == 2 else 1500), rng)
        sides = [
            self._polynomials(side.values[rng.permutation(len(side))[:_MOST_REGRESSION_EXAMPLES]])
            for side in training
        ]
        self.regressions = [logistic.fit(x, y, ridge=1.0) for x, y in zip(*sides, strict=True)]
        return self

    def __call__(self, examples: Examples) -> np.ndarray:
        """Returns logits of shape `(examples, members)`."""
        parts = [examples[start : start + 4096] for start in range(0, len(examples), 4096)]
        return np.concatenate([self._logits(part) for part in parts]).astype("float64")

    def _logits(self, examples: Examples) -> np.ndarray:
        logits = [self._score(examples.values, examples.labels)]
        logits += map(logistic.predict, self._polynomials(examples.values), self.regressions)
        return np.column_stack(logits)

    def _polynomials(self, values: np.ndarray) -> list[np.ndarray]:
        if values.ndim > 2 or values.shape[1] > _MOST_LINEAR_COLUMNS:
            return []
        # A polynomial would turn one outlier into an enormous logit.
        linear = np.clip((values - self.center) / self.spread, -6, 6)
        if values.shape[1] > _MOST_QUADRATIC_COLUMNS:
            return [linear]
        first, second = np.triu_indices(values.shape[1])
        return [linear, np.hstack([linear, linear[:, first] * linear[:, second]])]

    def network_logits(self, values: Any, labels: Any) -> Any:
        """The network's logits, as a tensor."""
        values = (values - ops.convert_to_tensor(self.center)) / ops.convert_to_tensor(self.spread)
        shape = (calling.input_shapes(self.network) or [()])[0]
        return calling.score(self.network, ops.reshape(values, (-1, *shape)), labels)

    @functools.cached_property
    def _score(self) -> BatchedFunction:
        return BatchedFunction(self.network_logits, self.network)

    def _train(self, training: Any, stopping: Any, steps: int, rng: np.random.Generator) -> None:
        light = calling.is_light(self.network)
        half, patience = (256, 600) if light else (64, 200)
        run = self._compile_steps(steps, light)
        stopping = [side[rng.permutation(len(side))[:_MOST_STOPPING_EXAMPLES]] for side in stopping]
        best = (np.inf, 0, self.network.get_weights())
        checked = 0
        for done in range(_STEPS_PER_CALL, steps + _STEPS_PER_CALL, _STEPS_PER_CALL):
            drawn = [
                side[rng.integers(len(side), size=(_STEPS_PER_CALL, half))] for side in training
            ]
            labels = None if drawn[0].labels is None else np.hstack([x.labels for x in drawn])
            run(np.hstack([side.values for side in drawn]), labels)
            if done < min(steps, 1.1 * checked):
                continue
            checked = done
            real, fake = (self._score(side.values, side.labels) for side in stopping)
            loss = np.logaddexp(0, -real).mean() + np.logaddexp(0, fake).mean()
            if loss < best[0]:
                best = (loss, done, self.network.get_weights())
            if done > 2 * best[1] + patience:
                break
        self.network.set_weights(best[2])

    def _compile_steps(self, steps: int, light: bool) -> Any:
        weights = self.network.trainable_weights
        rate = keras.optimizers.schedules.CosineDecay(3e-3 if light else 1e-3, steps)
        optimizer = keras.optimizers.Adam(rate, beta_2=0.99)
        optimizer.build(weights)
        state = [*self.network.variables, *optimizer.variables]

        def step(values: Any, labels: Any) -> Any:
            def loss() -> tuple[Any, Any]:
                real, fake = ops.split(self.network_logits(values, labels), 2)
                return ops.mean(logistic_loss(real, fake)), ()

            gradients, _ = backend.discriminator_gradients(loss, weights, state)
            backend.apply_gradients(optimizer, gradients, weights)
            return ops.zeros((1,))

        def several(values: Any, labels: Any) -> Any:
            def one(index: Any) -> Any:
                return step(values[index], None if labels is None else labels[index])

            return backend.sum_over_steps(one, _STEPS_PER_CALL, 1, state)

        return backend.compile_function(several, state, jit=light or backend.has_accelerator())
