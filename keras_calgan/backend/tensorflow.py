"""TensorFlow: one `GradientTape` for each player, and `tf.distribute`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

Variables = Sequence[keras.Variable]
Loss = Callable[..., tuple[Any, Any]]


def discriminator_gradients(loss: Loss, weights: Variables, state: Variables) -> tuple[list, Any]:
    """Returns the gradients of `loss()[0]` in `weights`, and `loss()[1]`.

    `state` lists every variable that `loss` reads or assigns. Only JAX needs to be told.
    """
    with tf.GradientTape(watch_accessed_variables=False) as discriminator_tape:
        discriminator_tape.watch([weight.value for weight in weights])
        value, extras = loss()
    return discriminator_tape.gradient(value, [weight.value for weight in weights]), extras


def generator_pass(
    generate: Callable[[], Any], weights: Variables, state: Variables
) -> tuple[Any, Callable[[Loss], tuple[list, Any]]]:
    """Runs the generator once. Returns its outputs, and a function from a loss to gradients.

    The loss takes those outputs. It is given later, so it can see an updated discriminator.
    """
    with tf.GradientTape(watch_accessed_variables=False) as generator_tape:
        generator_tape.watch([weight.value for weight in weights])
        outputs = generate()

    def gradients(loss: Loss) -> tuple[list, Any]:
        with generator_tape:
            value, extras = loss(outputs)
        return generator_tape.gradient(value, [weight.value for weight in weights]), extras

    return outputs, gradients


def input_gradient(function: Callable[[Any], Any], inputs: Any, state: Variables = ()) -> Any:
    """Returns the gradient of the sum of `function(inputs)`. It can be differentiated again."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        outputs = function(inputs)
    return tape.gradient(outputs, inputs, unconnected_gradients=tf.UnconnectedGradients.ZERO)


def apply_gradients(optimizer: Any, gradients: list, weights: Variables) -> None:
    """Takes one step of an optimizer that was built on `weights`."""
    optimizer.apply(gradients, weights)


def compile_function(
    function: Callable[..., Any], state: Variables, jit: bool = False, eager: bool = False
) -> Callable[..., Any]:
    """Compiles a function of arrays that may read and assign the variables in `state`."""
    graph = tf.function(function, jit_compile=jit, autograph=False)
    # Calling a concrete function skips the dispatch, and the warning about many different traces.
    traces: dict[Any, Callable[..., Any]] = {}

    def call(*arrays: Any) -> Any:
        tensors = [None if array is None else tf.convert_to_tensor(array) for array in arrays]
        if eager:
            return function(*tensors)
        key = tuple(None if x is None else (x.dtype, *x.shape) for x in tensors)
        if key not in traces:
            traces[key] = graph.get_concrete_function(*tensors)
        return traces[key](*tensors)

    return call


def sum_over_steps(step: Callable[[Any], Any], count: Any, size: int, state: Variables) -> Any:
    """Returns `step(0) + ... + step(count - 1)`, vectors of `size`, in one compiled loop."""
    _, total = tf.while_loop(
        lambda index, total: index < count,
        lambda index, total: (index + 1, total + step(index)),
        (tf.constant(0), tf.zeros(size)),
        parallel_iterations=1,
    )
    return total


def is_tracing(tensor: Any) -> bool:
    """Whether the caller runs inside a function that is being compiled."""
    return not tf.executing_eagerly()


def has_accelerator() -> bool:
    """Whether a GPU or a TPU will do the work."""
    return any(device.device_type != "CPU" for device in tf.config.get_visible_devices())


def use_all_gpus() -> contextlib.AbstractContextManager[Any]:
    """A model that is created and fitted in this context trains on every local GPU."""
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy().scope() if several else contextlib.nullcontext()


class Replicas:
    """The devices that share each batch: those of the strategy in scope at construction."""

    def __init__(self) -> None:
        self._strategy = tf.distribute.get_strategy() if tf.distribute.has_strategy() else None
        # `count` copies of the step run, and their gradients are summed.
        self.count: int = self._strategy.num_replicas_in_sync if self._strategy else 1
        self.batch_divisor = self.count

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """The context in which to create variables."""
        return self._strategy.scope() if self._strategy else contextlib.nullcontext()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs `function` on every replica, and returns the first one's result."""
        if self._strategy is None:
            return function(*arguments)
        return self._strategy.experimental_local_results(self._strategy.run(function, arguments))[0]

    def index(self) -> Any:
        """The number of the replica that is running."""
        return tf.distribute.get_replica_context().replica_id_in_sync_group if self.count > 1 else 0

    def shard(self, batch: Any) -> Any:
        """Returns this replica's part of a batch that all replicas hold."""
        if self.count == 1:
            return batch
        return tf.gather(tf.reshape(batch, (self.count, -1, *batch.shape[1:])), self.index())

    def mean(self, value: Any) -> Any:
        """Averages a value over the replicas."""
        if self.count == 1:
            return value
        return tf.distribute.get_replica_context().all_reduce("MEAN", value)
