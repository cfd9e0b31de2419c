"""The generator alone, as a graph from noise to the data's units."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from keras_calgan.types import FilePath, Tensor

# Maps noise, or `[noise, labels]`, to float examples in the data's units.
Generate = Callable[[Tensor | Sequence[Tensor]], Tensor]


class _Generator(keras.Model):
    def __init__(self, network: keras.Model, generate: Generate) -> None:
        super().__init__(name="generator", dtype="float32")
        self.network, self._generate = network, generate

    def call(self, inputs: Tensor | Sequence[Tensor]) -> Tensor:
        return self._generate(inputs)


def export(
    network: keras.Model,
    generate: Generate,
    specs: list[keras.InputSpec],
    path: FilePath,
    format: str | None,
    **kwargs: object,
) -> None:
    """Writes `generate`, which uses the weights of `network` and takes inputs like `specs`."""
    inputs = [np.zeros((1, *spec.shape[1:]), spec.dtype) for spec in specs]
    generator = _Generator(network, generate)
    generator(inputs if len(specs) > 1 else inputs[0])
    kwargs.setdefault("input_signature", [specs] if len(specs) > 1 else specs)
    generator.export(path, format or "tf_saved_model", **kwargs)
