"""Calling any network the same way: with or without labels, and on any number of examples."""

import contextlib
import math
from collections.abc import Callable, Iterator

import keras
import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.keras_internals import all_layers, seed_states
from keras_calgan.types import Shape, Tensor

# The most numbers that one layer should hold for a batch: 128 MiB of float32.
_MOST_ACTIVATIONS = 2**25
# What to allow for each number of an example, inside a network whose layers cannot be seen.
_UNSEEN_CHANNELS = 16


def input_shapes(network: keras.Model) -> list[Shape] | None:
    """Returns the shape of each input without its batch axis, or `None` if it is not built."""
    if inputs := getattr(network, "inputs", None):
        return [tuple(tensor.shape[1:]) for tensor in inputs]
    config = network.get_build_config() or {}
    shapes = config.get("input_shape")
    if not shapes:
        return None
    return [tuple(shape[1:]) for shape in (shapes if hasattr(shapes[0], "__len__") else [shapes])]


def heads(
    network: keras.Model,
    inputs: Tensor | list[Tensor],
    labels: Tensor | np.ndarray | None = None,
    training: bool = False,
) -> list[Tensor]:
    """Returns each of the network's outputs in float32. Labels take the form of its last input."""
    arguments = keras.tree.flatten(inputs)
    if labels is not None:
        shapes = input_shapes(network)
        form = shapes[-1] if shapes else ()
        flat = ops.reshape(labels, (-1,))
        arguments.append(
            flat[:, None] if form == (1,) else ops.one_hot(flat, *form) if form else flat
        )
    outputs = network(arguments if len(arguments) > 1 else arguments[0], training=training)
    return [ops.cast(output, "float32") for output in keras.tree.flatten(outputs)]


def call(
    network: keras.Model, inputs: Tensor, labels: Tensor | None = None, training: bool = False
) -> Tensor:
    """Returns the network's outputs, side by side if it has several."""
    outputs = heads(network, inputs, labels, training)
    return outputs[0] if len(outputs) == 1 else ops.concatenate(outputs, axis=-1)


def score(
    network: keras.Model, examples: Tensor, labels: Tensor | None = None, training: bool = False
) -> Tensor:
    """Returns a discriminator's logit for each example: the mean over its heads and positions."""
    return mean_logit(heads(network, examples, labels, training))


def mean_logit(outputs: list[Tensor]) -> Tensor:
    """Averages each head over its positions, and then the heads."""
    means = [ops.mean(ops.reshape(x, (-1, math.prod(x.shape[1:]))), axis=1) for x in outputs]
    return mean_of(means)


def mean_of(tensors: list[Tensor]) -> Tensor:
    """Averages tensors of one shape."""
    return tensors[0] if len(tensors) == 1 else sum(tensors[1:], tensors[0]) / len(tensors)


def extra_loss(network: keras.Model) -> Tensor:
    """The regularisers and `add_loss` terms of the network's latest call."""
    return sum((ops.sum(ops.cast(loss, "float32")) for loss in network.losses), ops.zeros(()))


@contextlib.contextmanager
def scratch_state(network: keras.Model) -> Iterator[keras.StatelessScope]:
    """Inside it, assignments have no lasting effect, and dropout draws the same every time."""
    mapping = [(variable, variable.value) for variable in network.variables]
    with keras.StatelessScope(mapping) as scope:
        for stream, state in enumerate(seed_states(network)):
            state.assign(np.array([stream, 0]))
        yield scope


def is_light(*networks: keras.Model) -> bool:
    """Whether the networks are so small that the cost of calling them outweighs the arithmetic."""
    shapes = [weight.shape for network in networks for weight in network.weights]
    dense = all(len(shape) <= 2 for shape in shapes)
    return dense and sum(network.count_params() for network in networks) < 500_000


def batch_limit(*networks: keras.Model, example_shape: Shape = ()) -> int:
    """The most examples, a power of 4, that the networks can take within the memory budget."""
    widest = _UNSEEN_CHANNELS * math.prod(example_shape)
    for layer in (layer for network in networks for layer in all_layers(network)):
        # A layer that was never called symbolically has no output to measure.
        with contextlib.suppress(AttributeError, TypeError):
            widest = max(
                widest, *(math.prod(x.shape[1:]) for x in keras.tree.flatten(layer.output))
            )
    limit = 4096 if is_light(*networks) else 256
    while limit > 1 and limit * widest > _MOST_ACTIVATIONS:
        limit //= 4
    return limit


class BatchedFunction:
    """Applies `function(inputs, labels)`, which uses `networks`, to NumPy arrays of any length."""

    def __init__(
        self,
        function: Callable[[Tensor, Tensor | None], Tensor],
        *networks: keras.Model,
        example_shape: Shape = (),
    ) -> None:
        self.batch_size = batch_limit(*networks, example_shape=example_shape)
        state = [variable for network in networks for variable in network.variables]
        self._compiled = backend.compile_function(function, state)

    def __call__(self, inputs: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(list(self.batches(inputs, labels)))

    def batches(self, inputs: np.ndarray, labels: np.ndarray | None) -> Iterator[np.ndarray]:
        """Yields the outputs a batch at a time."""
        for start in range(0, len(inputs), self.batch_size):
            count = min(self.batch_size, len(inputs) - start)
            # Padding to a power of 4 bounds both the compilations and the wasted work.
            size = 4 ** (((count - 1).bit_length() + 1) // 2)
            rows = slice(start, start + size) if count == size else start + np.arange(size) % count
            result = self._compiled(inputs[rows], None if labels is None else labels[rows])
            yield ops.convert_to_numpy(result)[:count]
