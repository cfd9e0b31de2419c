"""Learning what a user's network does by trying it, since its layers may be anything."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.data.conditions import Condition
from keras_calgan.keras_internals import all_layers
from keras_calgan.layers import ConditionalBatchNormalization
from keras_calgan.networks import calling
from keras_calgan.networks.anchors import anchors_in
from keras_calgan.types import Range, Shape, Tensor


def _trial(network: keras.Model, condition: Condition, training: bool) -> Callable[..., np.ndarray]:
    """Returns a function of inputs and of a push that saturates activations. It leaves no trace."""

    def run(inputs: Tensor, shift: Tensor) -> Tensor:
        with calling.scratch_state(network):
            for weight in filter(_is_float, network.weights):
                if len(weight.shape) == 1 and "variance" not in weight.name:
                    weight.assign(weight + ops.cast(shift, weight.dtype))
                elif len(weight.shape) > 1:
                    weight.assign(weight * ops.cast(1 + ops.abs(shift) / 5, weight.dtype))
            labels = condition.placeholder(inputs.shape[0])
            outputs = calling.heads(network, inputs, labels, training)
            return ops.concatenate([ops.reshape(x, (x.shape[0], -1)) for x in outputs], axis=1)

    # TensorFlow is quicker to run a few calls than to trace them.
    eager = keras.backend.backend() == "tensorflow"
    compiled = backend.compile_function(run, network.variables, eager=eager)
    return lambda inputs, shift=0: ops.convert_to_numpy(compiled(inputs, np.float32(shift)))


def _is_float(weight: keras.Variable) -> bool:
    return keras.backend.is_float_dtype(weight.dtype)


def _noise(count: int, shape: Shape) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, *shape)).astype("float32")


def output_range(network: keras.Model, shape: Shape, condition: Condition) -> Range | None:
    """Returns (0, 1) for a network that ends in a sigmoid, (-1, 1) for tanh, and else `None`."""
    run, inputs = _trial(network, condition, training=False), _noise(4, shape)
    outputs = np.stack([run(inputs), run(1e3 * inputs, 50), run(-1e3 * inputs, -50)])
    outputs = outputs[~np.isnan(outputs)]
    if not outputs.any() or np.abs(outputs).max() > 1:
        return None
    if outputs.min() >= 0:
        return (0.0, 1.0) if outputs.min() < 1e-3 or outputs.max() > 0.999 else None
    return (-1.0, 1.0) if np.abs(outputs).max() > 0.999 else None


def mixes_examples(network: keras.Model, shape: Shape, condition: Condition) -> bool:
    """Whether, in training, an example's output depends on the rest of its batch."""
    if any("moving" in weight.name for weight in network.weights):
        return True
    run, inputs = _trial(network, condition, training=True), _noise(4, shape)
    others_changed = np.concatenate([inputs[:1], 3 * inputs[1:] + 1])
    return not np.array_equal(run(inputs)[0], run(others_changed)[0])


def normalizes_vectors(layer: keras.Layer) -> bool:
    """Whether a layer is a training batch norm that gets one value a channel from each example."""
    is_batch_norm = isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    return is_batch_norm and getattr(layer.input_spec, "ndim", None) == 2


def class_capacity(network: keras.Model) -> float:
    """The most classes that a network can look up, as far as its layers tell."""
    counts = [layer.classes for layer in anchors_in(network)]
    for layer in all_layers(network):
        counts += [layer.num_classes] if isinstance(layer, ConditionalBatchNormalization) else []
    return min(counts, default=np.inf)
