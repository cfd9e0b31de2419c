"""The generator alone, as a graph from noise to the data's units."""

from typing import Any

import keras
import numpy as np

from keras_calgan.data.units import Units
from keras_calgan.networks import calling
from keras_calgan.training.players import Players


def generate_in_units(network: keras.Model, units: Units, inputs: Any) -> Any:
    """Maps noise, or `[noise, labels]`, to float examples in the data's units."""
    noise, labels = inputs if isinstance(inputs, list | tuple) else (inputs, None)
    return units.from_network_tensor(calling.call(network, noise, labels))


class _Generator(keras.Model):
    def __init__(self, network: keras.Model, units: Units) -> None:
        super().__init__(name="generator", dtype="float32")
        self.network, self.units = network, units

    def call(self, inputs: Any) -> Any:
        return generate_in_units(self.network, self.units, inputs)


def export(
    network: keras.Model, units: Units, players: Players, path: Any, format: str, **kwargs: Any
) -> None:
    """Writes the generator with Keras' `export`, leaving out the rest of the GAN."""
    specs = [keras.InputSpec("float32", (None, *players.latent_shape), name="noise")]
    if players.conditional:
        specs.append(keras.InputSpec("int32", (None,), name="labels"))
    inputs = [np.zeros((1, *spec.shape[1:]), spec.dtype) for spec in specs]
    generator = _Generator(network, units)
    generator(inputs if players.conditional else inputs[0])
    kwargs.setdefault("input_signature", [specs] if players.conditional else specs)
    generator.export(path, format, **kwargs)
