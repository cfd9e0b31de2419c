"""Compiling the model's steps, in the way that is fastest for its networks and devices."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator

import keras
import numpy as np
from keras import ops

from keras_calgan import backend, onednn
from keras_calgan.backend.interface import Result
from keras_calgan.keras_internals import all_layers
from keras_calgan.networks import calling
from keras_calgan.training.options import Options
from keras_calgan.training.step import Step
from keras_calgan.types import Logs, Tensor

_MOST_STEPS_PER_CALL = 100
_MOST_VALUES_PER_CALL = 2**24
# The loop's carry is sized before `train_step` has said what it logs.
_MOST_LOGS = 32
# The examples and labels of several steps, on the device, and the number of those steps.
Staged = tuple[Tensor, Tensor | None, np.int32]


class Executor:
    """Runs `model.train_step` and `model.test_step` on NumPy batches in the networks' range."""

    def __init__(self, model: keras.Model, step: Step, options: Options) -> None:
        self._model, self.step, self._options = model, step, options
        networks = (step.players.generator, step.players.discriminator)
        self._layers = [layer for network in networks for layer in all_layers(network)]
        # On a CPU, XLA and long calls speed small dense networks up, but slow convolutions down.
        self._overhead_matters = backend.has_accelerator() or calling.is_light(*networks)
        pays = self._overhead_matters or _lacks_fast_convolutions(self._layers)
        wanted = pays if options.jit_compile == "auto" else options.jit_compile
        self.jit = wanted and backend.can_use_xla() and all(x.supports_jit for x in self._layers)
        # A subclass may have variables of its own, such as metrics.
        self._state = list({id(v): v for v in (*step.state, *model.variables)}.values())
        self._train = self._compile(self._train_steps)
        self._test = self._compile(lambda *batch: self._on_replicas(model.test_step, *batch))
        self._names: list[str] = []

    def _compile(self, function: Callable[..., Result]) -> Callable[..., Result]:
        return backend.compile_function(function, self._state, self.jit, self._options.run_eagerly)

    def steps_per_call(self, rows: int) -> int:
        """The most steps that one call takes, when each needs `rows` examples."""
        if self._options.steps_per_execution != "auto":
            return int(self._options.steps_per_execution)
        if self._options.run_eagerly or not self._overhead_matters:
            return 1
        values = rows * math.prod(self.step.players.example_shape)
        return min(_MOST_STEPS_PER_CALL, math.ceil(_MOST_VALUES_PER_CALL / values))

    def stage(self, examples: np.ndarray, labels: np.ndarray | None, rows: int) -> Staged:
        """Moves the examples for a call of `train` to the device, `rows` for each step."""
        count, capacity = len(examples) // rows, self.steps_per_call(rows)

        def stacked(array: np.ndarray) -> Tensor:
            # Padded, so that one compiled loop serves any number of steps.
            steps = array.reshape(count, rows, *array.shape[1:])
            if count == capacity:
                return ops.convert_to_tensor(steps)
            padded = np.zeros((capacity, *steps.shape[1:]), steps.dtype)
            padded[:count] = steps
            return ops.convert_to_tensor(padded)

        return stacked(examples), None if labels is None else stacked(labels), np.int32(count)

    def train(self, staged: Staged) -> Logs:
        """Takes the steps, and returns the sums of their logs."""
        totals = self._train(*staged)
        self.step.watch.raise_if_faulty()
        return dict(zip(self._names, ops.convert_to_numpy(totals).tolist(), strict=False))

    def test(self, examples: np.ndarray, labels: np.ndarray | None) -> Logs:
        """Returns the logs of `test_step` on one batch."""
        logs = self._test(examples, labels)
        return {name: float(ops.convert_to_numpy(value)) for name, value in logs.items()}

    def _train_steps(self, examples: Tensor, labels: Tensor | None, count: Tensor) -> Tensor:
        def step(index: Tensor | int) -> Tensor:
            batch = (examples[index], None if labels is None else labels[index])
            logs = self._on_replicas(self._model.train_step, *batch)
            self._names = list(logs)
            values = ops.stack([ops.cast(value, "float32") for value in logs.values()])
            return ops.pad(values, [(0, _MOST_LOGS - len(logs))])

        if examples.shape[0] == 1:
            totals = step(0)
        else:
            totals = backend.sum_over_steps(step, count, _MOST_LOGS, self._state)
        self.step.replicas.run(self.step.watch.check_weights)
        return totals

    def _on_replicas(
        self, method: Callable[..., dict[str, Tensor]], examples: Tensor, labels: Tensor | None
    ) -> dict[str, Tensor]:
        with self._synchronized_batch_norm():
            batch = examples if labels is None else (examples, labels)
            return self.step.replicas.run(lambda: method(batch))

    @contextlib.contextmanager
    def _synchronized_batch_norm(self) -> Iterator[None]:
        """Shares statistics between replicas. Undone after, as other backends cannot load that."""
        layers = [
            layer
            for layer in (self._layers if self.step.replicas.count > 1 else ())
            if isinstance(layer, keras.layers.BatchNormalization) and not layer.synchronized
        ]
        try:
            for layer in layers:
                layer.synchronized = True
            yield
        finally:
            for layer in layers:
                layer.synchronized = False


def _lacks_fast_convolutions(layers: list[keras.Layer]) -> bool:
    convolves = any(len(weight.shape) > 2 for layer in layers for weight in layer.weights)
    if lacks := convolves and backend.has_slow_convolutions():
        warnings.warn(
            "TensorFlow's fast convolutions are off. To train about twice as fast, import "
            f"keras_calgan before keras and tensorflow, or set {onednn.SETTING}=1.",
            stacklevel=2,
        )
    return lacks
