"""Runs a network on NumPy batches: compiled once, and spread over the active devices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

BatchFunction = Callable[[np.ndarray], Any]


def compile_model(model: keras.Model) -> BatchFunction:
    """Returns a function that runs `model` in inference mode."""
    if keras.backend.backend() == "tensorflow":
        inference = functools.partial(model, training=False)
        return compile_tensorflow(inference, model.distribute_strategy)
    distribution = keras.distribution.distribution()
    replicas = distribution.num_model_replicas if distribution else 1
    return _padded(model.predict_on_batch, replicas)


def compile_tensorflow(function: Callable[[Any], Any], home: Any) -> BatchFunction:
    """Returns a graph of `function` that gives each replica an equal share of a batch.

    `home` is the strategy under which the function's variables were made.
    """
    import tensorflow as tf

    def run_share(batch: Any) -> Any:
        replica = tf.distribute.get_replica_context()
        size = tf.shape(batch)[0] // replica.num_replicas_in_sync
        return function(tf.gather(batch, replica.replica_id_in_sync_group * size + tf.range(size)))

    @functools.cache
    def graph(strategy: Any, shape: tuple[int, ...]) -> BatchFunction:
        @tf.function(input_signature=[tf.TensorSpec((None, *shape))], autograph=False)
        def run_all(batch: Any) -> Any:
            return strategy.gather(strategy.run(run_share, (batch,)), axis=0)

        return _padded(run_all, strategy.num_replicas_in_sync)

    def run(batch: np.ndarray) -> Any:
        # Variables that are mirrored belong to their strategy. Plain ones work under any.
        strategy = home if home.num_replicas_in_sync > 1 else tf.distribute.get_strategy()
        return graph(strategy, batch.shape[1:])(batch)

    return run


def _padded(function: BatchFunction, replicas: int) -> BatchFunction:
    def run(batch: np.ndarray) -> Any:
        count = len(batch)
        padded = batch.take(range(count + -count % replicas), axis=0, mode="wrap")
        outputs = function(padded.astype("float32", copy=False))
        return keras.tree.map_structure(lambda output: output[:count], outputs)

    return run
