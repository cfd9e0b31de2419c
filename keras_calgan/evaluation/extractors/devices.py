"""Runs a network on NumPy batches: compiled once, in full precision, on the active devices."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import keras
import numpy as np

from keras_calgan.types import Shape, Tensor, TensorLike

if TYPE_CHECKING:
    from tensorflow.distribute import Strategy

# Features, `(features, logits)`, or a dict of them.
Outputs: TypeAlias = TensorLike | Sequence[TensorLike] | Mapping[str, TensorLike]
BatchFunction: TypeAlias = Callable[[np.ndarray], Outputs]


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Keeps every loaded framework from multiplying in TF32, which has 10 bits of mantissa."""
    # Not the Keras backend alone: Inception is TensorFlow's, and a user's function anyone's.
    with contextlib.ExitStack() as stack:
        if tf := sys.modules.get("tensorflow"):
            enable = tf.config.experimental.enable_tensor_float_32_execution
            stack.callback(enable, tf.config.experimental.tensor_float_32_execution_enabled())
            enable(False)
        if jax := sys.modules.get("jax"):
            stack.enter_context(jax.default_matmul_precision("highest"))
        if torch := sys.modules.get("torch"):
            for kind in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
                stack.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
                kind.fp32_precision = "ieee"
        yield


def share_gpu_memory() -> None:
    """Keeps TensorFlow from taking a GPU's whole memory while another backend trains on it."""
    import tensorflow as tf

    if keras.backend.backend() != "tensorflow":
        for gpu in tf.config.list_physical_devices("GPU"):
            # TensorFlow refuses once it has started, or where the user has set memory limits.
            with contextlib.suppress(RuntimeError, ValueError):
                tf.config.experimental.set_memory_growth(gpu, True)


def compile_model(model: keras.Model) -> BatchFunction:
    """Returns a function that runs `model` in inference mode."""
    if keras.backend.backend() == "tensorflow":
        inference = functools.partial(model, training=False)
        return compile_tensorflow(inference, model.distribute_strategy)
    distribution = keras.distribution.distribution()
    replicas = distribution.num_model_replicas if distribution else 1
    return _padded(model.predict_on_batch, replicas)


def compile_tensorflow(function: Callable[[Tensor], Outputs], home: Strategy) -> BatchFunction:
    """Returns a graph of `function` that gives each replica an equal share of a batch.

    `home` is the strategy under which the function's variables were made.
    """
    import tensorflow as tf

    def run_share(batch: Tensor) -> Outputs:
        replica = tf.distribute.get_replica_context()
        size = tf.shape(batch)[0] // replica.num_replicas_in_sync
        return function(tf.gather(batch, replica.replica_id_in_sync_group * size + tf.range(size)))

    @functools.cache
    def graph(strategy: Strategy, shape: Shape) -> BatchFunction:
        @tf.function(input_signature=[tf.TensorSpec((None, *shape))], autograph=False)
        def run_all(batch: Tensor) -> Outputs:
            return strategy.gather(strategy.run(run_share, (batch,)), axis=0)

        return _padded(run_all, strategy.num_replicas_in_sync)

    def run(batch: np.ndarray) -> Outputs:
        # Variables that are mirrored belong to their strategy. Plain ones work under any.
        strategy = home if home.num_replicas_in_sync > 1 else tf.distribute.get_strategy()
        return graph(strategy, batch.shape[1:])(batch)

    return run


def _padded(function: BatchFunction, replicas: int) -> BatchFunction:
    def run(batch: np.ndarray) -> Outputs:
        count = len(batch)
        padded = batch.take(range(count + -count % replicas), axis=0, mode="wrap")
        outputs = function(padded.astype("float32", copy=False))
        return keras.tree.map_structure(lambda output: output[:count], outputs)

    return run
