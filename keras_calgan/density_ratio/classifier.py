"""The classifier for pictures: a new discriminator, fitted by maximum likelihood to fixed sets."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_calgan import backend, networks
from keras_calgan.density_ratio import logistic
from keras_calgan.density_ratio.examples import Examples, Sides, chunk_size
from keras_calgan.networks import calling
from keras_calgan.types import State, Tensor

_STEPS_PER_ROUND = 20
_DEFAULT_STEPS, _PATIENCE = 1500, 200
_MOST_STOPPING_EXAMPLES = 2_000
_MOST_SCORED_AT_ONCE = 4096
REGRESSIONS = ("linear", "quadratic")


@dataclasses.dataclass(frozen=True)
class Options:
    """What to fit.

    Attributes:
        images: Whether examples are pictures. Any others are flat vectors, whatever their shape.
        num_classes: The number of classes, if examples have labels.
        steps: The most training steps, or `None` for the default.
        jit: Whether XLA may be used.
    """

    images: bool
    num_classes: int | None
    steps: int | None
    jit: bool


@dataclasses.dataclass
class Classifier:
    """Gives each picture a logit, which calibration corrects on held-out data.

    Attributes:
        regressions: Only in a ratio of vectors that was saved before they had `Ensemble`. Each
            gives a further logit.
    """

    network: keras.Model
    center: np.ndarray
    spread: np.ndarray
    regressions: dict[str, np.ndarray]

    @classmethod
    def fit(
        cls,
        training: Sides,
        stopping: Sides,
        options: Options,
        rng: np.random.Generator,
    ) -> "Classifier":
        """Fits `training`, and keeps the network that did best on `stopping`."""
        shape, seed = training[0].shape, int(rng.integers(2**31))
        network = networks.small_cnn(
            shape, normalization=None, num_classes=options.num_classes, seed=seed
        )[1]
        count = min(5000, chunk_size(shape))
        rows = np.concatenate([side.choice(count, rng).rows for side in training], dtype="float64")
        center, spread = (np.asarray(x, "float32") for x in (rows.mean(), rows.std() or 1))
        self = cls(network, center, spread, {})
        self._train(training, stopping, options, rng)
        return self

    def __call__(self, examples: Examples) -> np.ndarray:
        """Returns logits of shape `(examples, members)`."""
        starts = range(0, len(examples), _MOST_SCORED_AT_ONCE)
        logits = [self._logits(examples[start : start + starts.step]) for start in starts]
        return np.concatenate(logits).astype("float64")

    def get_state(self) -> State:
        config = keras.saving.serialize_keras_object(self.network)
        return {
            "network": json.loads(json.dumps(config)),
            "weights": {
                layer.name: {weight.name: weight.numpy() for weight in layer.weights}
                for layer in self.network.layers
                if layer.weights
            },
            "center": self.center,
            "spread": self.spread,
            "regressions": dict(self.regressions),
        }

    @classmethod
    def from_state(cls, state: State) -> "Classifier":
        network = keras.saving.deserialize_keras_object(state["network"])
        for layer in network.layers:
            for weight in layer.weights:
                weight.assign(state["weights"][layer.name][weight.name])
        center, spread = (np.asarray(state[name], "float32") for name in ("center", "spread"))
        return cls(network, center, spread, dict(state["regressions"]))

    def _logits(self, examples: Examples) -> np.ndarray:
        logits = [self._score(examples.rows, examples.labels)]
        for name in filter(self.regressions.__contains__, REGRESSIONS):
            terms = self._terms(examples.rows, name)
            logits.append(logistic.predict(terms, self.regressions[name]))
        return np.column_stack(logits)

    def _terms(self, rows: np.ndarray, regression: str) -> np.ndarray:
        # A polynomial would turn one outlier into an enormous logit.
        linear = np.clip((rows - self.center) / self.spread, -6, 6)
        if regression == "linear":
            return linear
        first, second = np.triu_indices(rows.shape[1])
        return np.hstack([linear, linear[:, first] * linear[:, second]])

    def _standardize(self, rows: Tensor) -> Tensor:
        return (rows - ops.convert_to_tensor(self.center)) / ops.convert_to_tensor(self.spread)

    def _usual_length(self, side: Examples, rng: np.random.Generator) -> float:
        """The length past which a standardised example is an outlier: Tukey's outer fence."""
        rows = side.choice(min(2000, chunk_size(side.shape)), rng).rows
        lengths = np.linalg.norm((rows - self.center) / self.spread, axis=1)
        low, high = np.quantile(lengths, [0.25, 0.75])
        return max(1.0, float(high + 3 * (high - low)))

    def _network_logits(self, rows: Tensor, labels: Tensor | None) -> Tensor:
        shape = self.network.inputs[0].shape[1:]
        return calling.score(
            self.network, ops.reshape(self._standardize(rows), (-1, *shape)), labels
        )

    @functools.cached_property
    def _score(self) -> calling.BatchedFunction:
        return calling.BatchedFunction(self._network_logits, self.network)

    def _train(
        self, training: Sides, stopping: Sides, options: Options, rng: np.random.Generator
    ) -> None:
        steps = options.steps or _DEFAULT_STEPS
        train_round = self._compile_round(training, steps, options.jit, rng)
        judges = [side.choice(_MOST_STOPPING_EXAMPLES, rng) for side in stopping]
        best = (np.inf, 0, self.network.get_weights())
        checked = 0
        for done in range(_STEPS_PER_ROUND, steps + _STEPS_PER_ROUND, _STEPS_PER_ROUND):
            train_round()
            if done < min(steps, 1.1 * checked):
                continue
            checked = done
            real, fake = (self._score(side.rows, side.labels) for side in judges)
            loss = np.logaddexp(0, -real).mean() + np.logaddexp(0, fake).mean()
            if loss < best[0]:
                best = (loss, done, self.network.get_weights())
            if done > 2 * best[1] + _PATIENCE:
                break
        self.network.set_weights(best[2])

    def _compile_round(
        self, training: Sides, steps: int, jit: bool, rng: np.random.Generator
    ) -> Callable[[], None]:
        """Returns a function that takes the next `_STEPS_PER_ROUND` steps."""
        # The network was built in the caller's scope, so its replicas must share the training.
        replicas = backend.current_replicas()
        room = chunk_size(training[0].shape) // 2
        pairs = np.clip(room, 1, 64)
        pairs = math.ceil(pairs / replicas.batch_divisor) * replicas.batch_divisor
        sizes = [size for size in range(1, _STEPS_PER_ROUND + 1) if _STEPS_PER_ROUND % size == 0]
        per_call = max((size for size in sizes if size * pairs <= room), default=1)
        usual = max(self._usual_length(side, rng) for side in training)

        weights = self.network.trainable_weights
        rate = keras.optimizers.schedules.CosineDecay(1e-3, steps)
        optimizer = keras.optimizers.Adam(rate, beta_2=0.99)
        optimizer.build(weights)
        state = [*self.network.variables, *optimizer.variables]

        def step(rows: Tensor, labels: Tensor | None) -> Tensor:
            rows = ops.reshape(replicas.shard(rows), (-1, rows.shape[-1]))
            labels = None if labels is None else replicas.shard(labels)
            # The first layer's gradient is a multiple of the example, so a far one would leave its
            # print there. A weight that is the same on both sides does not move the best ratio.
            shares = (usual / ops.maximum(ops.norm(self._standardize(rows), axis=1), usual)) ** 2

            def loss() -> tuple[Tensor, tuple[()]]:
                logits = ops.reshape(self._network_logits(rows, labels), (-1, 2))
                terms = ops.softplus(logits * ops.convert_to_tensor([-1.0, 1.0], "float32"))
                # Keras' optimizers add up the replicas' gradients.
                return ops.sum(shares * ops.reshape(terms, (-1,))) / pairs, ()

            gradients, _ = backend.discriminator_gradients(loss, weights, state)
            backend.apply_gradients(optimizer, gradients, weights)
            return ops.zeros((1,))

        def several(rows: Tensor, labels: Tensor | None) -> Tensor:
            def one(index: Tensor) -> Tensor:
                return replicas.run(step, rows[index], None if labels is None else labels[index])

            return backend.sum_over_steps(one, per_call, 1, state)

        # XLA cannot compile the exchange between replicas, and slows convolutions on a CPU.
        jit = jit and replicas.count == 1 and backend.has_accelerator()
        run = backend.compile_function(several, state, jit=jit)

        def train_round() -> None:
            for _ in range(_STEPS_PER_ROUND // per_call):
                # In pairs of a real and a generated example, so that every replica gets both.
                drawn = [side[rng.integers(len(side), size=per_call * pairs)] for side in training]
                rows = np.stack([side.rows for side in drawn], axis=1)
                classes = [side.labels for side in drawn if side.labels is not None]
                labels = np.stack(classes, axis=1).reshape(per_call, pairs, 2) if classes else None
                run(rows.reshape(per_call, pairs, 2, -1), labels)

        return train_round
