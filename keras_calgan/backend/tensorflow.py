"""TensorFlow: one `GradientTape` for each player, and `tf.distribute`."""

import contextlib
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework import config as tf_config
from tensorflow.python.util import _pywrap_util_port

from keras_calgan import onednn
from keras_calgan.backend.interface import (
    FIRST_BFLOAT16_GPU,
    Argument,
    Gradients,
    Loss,
    Outputs,
    Replicas,
    Result,
    SingleReplica,
    Variables,
)
from keras_calgan.types import Tensor


def discriminator_gradients(
    loss: Loss[Result], weights: Variables, state: Variables
) -> tuple[Gradients, Result]:
    """Returns the gradients of `loss()[0]` in `weights`, and `loss()[1]`.

    `state` lists every variable that `loss` reads or assigns. Only JAX needs to be told.
    """
    with tf.GradientTape(watch_accessed_variables=False) as discriminator_tape:
        discriminator_tape.watch([weight.value for weight in weights])
        value, extras = loss()
    return discriminator_tape.gradient(value, [weight.value for weight in weights]), extras


def generator_pass(
    generate: Callable[[], Outputs], weights: Variables, state: Variables
) -> tuple[Outputs, Callable[[Loss[Any]], tuple[Gradients, Any]]]:
    """Runs the generator once. Returns its outputs, and a function from a loss to gradients.

    The loss takes those outputs. It is given later, so it can see an updated discriminator.
    """
    with tf.GradientTape(watch_accessed_variables=False) as generator_tape:
        generator_tape.watch([weight.value for weight in weights])
        outputs = generate()

    def gradients(loss: Loss[Result]) -> tuple[Gradients, Result]:
        with generator_tape:
            value, extras = loss(outputs)
        return generator_tape.gradient(value, [weight.value for weight in weights]), extras

    return outputs, gradients


def input_gradient(
    function: Callable[[Tensor], Tensor], inputs: Tensor, state: Variables = ()
) -> Tensor:
    """Returns the gradient of the sum of `function(inputs)`. It can be differentiated again."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        outputs = function(inputs)
    return tape.gradient(outputs, inputs, unconnected_gradients=tf.UnconnectedGradients.ZERO)


def apply_gradients(optimizer: keras.Optimizer, gradients: Gradients, weights: Variables) -> None:
    """Takes one step of an optimizer that was built on `weights`."""
    optimizer.apply(gradients, weights)


def compile_function(
    function: Callable[..., Result], state: Variables, jit: bool = False, eager: bool = False
) -> Callable[..., Result]:
    """Compiles a function of arrays that may read and assign the variables in `state`."""
    graph = tf.function(function, jit_compile=jit, autograph=False)
    # Calling a concrete function skips the dispatch, and the warning about many different traces.
    traces: dict[tuple[object, ...], Callable[..., Result]] = {}

    def call(*arrays: Argument) -> Result:
        tensors = [None if array is None else tf.convert_to_tensor(array) for array in arrays]
        if eager:
            return function(*tensors)
        key = tuple(None if x is None else (x.dtype, *x.shape) for x in tensors)
        if key not in traces:
            traces[key] = graph.get_concrete_function(*tensors)
        return traces[key](*tensors)

    return call


def sum_over_steps(
    step: Callable[[Tensor], Tensor], count: Tensor | int, size: int, state: Variables
) -> Tensor:
    """Returns `step(0) + ... + step(count - 1)`, vectors of `size`, in one compiled loop."""
    _, total = tf.while_loop(
        lambda index, total: index < count,
        lambda index, total: (index + 1, total + step(index)),
        (tf.constant(0), tf.zeros(size)),
        parallel_iterations=1,
    )
    return total


def is_tracing(tensor: Tensor) -> bool:
    """Whether the caller runs inside a function that is being compiled."""
    return not tf.executing_eagerly()


def has_accelerator() -> bool:
    """Whether a GPU or a TPU will do the work."""
    return any(device.device_type != "CPU" for device in tf.config.get_visible_devices())


def has_bfloat16() -> bool:
    """Whether convolutions are faster in bfloat16 than in float32, on what will do the work."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(x.get("compute_capability", (0,))[0] >= FIRST_BFLOAT16_GPU for x in details)
    cpu = Path("/proc/cpuinfo")
    # Only oneDNN uses those instructions.
    return _has_onednn() and cpu.exists() and "avx512_bf16" in cpu.read_text()


def has_slow_convolutions() -> bool:
    """Whether oneDNN was asked for too late. XLA's convolutions are then the faster ones."""
    return os.environ.get(onednn.SETTING) == "1" and not _has_onednn() and not has_accelerator()


def _has_onednn() -> bool:
    # TensorFlow has no public way to ask.
    return _pywrap_util_port.IsMklEnabled()


def can_use_xla() -> bool:
    """Whether XLA may be chosen for the user, here and now.

    These are Keras' rules for `jit_compile="auto"`, less two that are the caller's: whether XLA
    pays on a CPU, and whether every layer `supports_jit`.
    """
    apple_silicon = platform.system() == "Darwin" and "arm" in platform.processor().lower()
    return not (
        (apple_silicon and tf.config.list_physical_devices("GPU"))
        # TensorFlow has no public way to ask. Keras calls the same function.
        or tf_config.is_op_determinism_enabled()
        or tf.distribute.has_strategy()
    )


def supports_float64() -> bool:
    """Whether a tensor can be float64 on the device that Keras uses."""
    return True


def use_all_gpus() -> contextlib.AbstractContextManager[object]:
    """A model that is created and fitted in this context trains on every local GPU."""
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy().scope() if several else contextlib.nullcontext()


def current_replicas() -> Replicas:
    """Returns the replicas of the strategy or distribution that is in scope."""
    return _StrategyReplicas() if tf.distribute.has_strategy() else SingleReplica()


class _StrategyReplicas:
    def __init__(self) -> None:
        self._strategy = tf.distribute.get_strategy()
        self.count: int = self._strategy.num_replicas_in_sync
        self.batch_divisor = self.count

    def scope(self) -> contextlib.AbstractContextManager[object]:
        return self._strategy.scope()

    def run(self, function: Callable[..., Result], *arguments: Argument) -> Result:
        return self._strategy.experimental_local_results(self._strategy.run(function, arguments))[0]

    def index(self) -> Tensor | int:
        return tf.distribute.get_replica_context().replica_id_in_sync_group if self.count > 1 else 0

    def shard(self, batch: Tensor) -> Tensor:
        if self.count == 1:
            return batch
        return tf.gather(tf.reshape(batch, (self.count, -1, *batch.shape[1:])), self.index())

    def mean(self, value: Tensor) -> Tensor:
        if self.count == 1:
            return value
        return tf.distribute.get_replica_context().all_reduce("MEAN", value)
