"""Every use of a private part of Keras or `tf.data`. `test_keras_internals.py` watches each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import keras

from keras_calgan.types import Config

if TYPE_CHECKING:
    import tensorflow as tf

_TORCH_OPTIMIZERS = "keras.src.backend.torch.optimizers"


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns a layer and all layers inside it, in a fixed order."""
    return list(layer._flatten_layers())


def seed_states(layer: keras.Layer) -> list[keras.Variable]:
    """Returns the states of the `SeedGenerator`s in a layer, and makes them decide its noise."""
    generators = [generator for part in all_layers(layer) for generator in part._seed_generators]
    for generator in generators:
        # On PyTorch, dropout ignores a generator that was made without a seed.
        if generator._initial_seed is None:
            generator._initial_seed = 0
    return [generator.state for generator in generators]


def take_restored_epoch(model: keras.Model) -> int | None:
    """Returns the epoch that `BackupAndRestore` asked for, once."""
    epoch, model._initial_epoch = model._initial_epoch, None
    return epoch


def portable(config: Config) -> Config:
    """Names Keras' public optimizers where a config names the ones that PyTorch swaps in."""
    config = {key: portable(x) if isinstance(x, dict) else x for key, x in config.items()}
    if str(config.get("module")).startswith(_TORCH_OPTIMIZERS):
        config |= {"module": "keras.optimizers", "registered_name": None}
    return config


def dataset_stages(dataset: "tf.data.Dataset") -> Iterator[str]:
    """Names the steps that made a dataset, such as `"Batch"`, from the last to the first."""
    yield type(dataset).__name__.strip("_").removesuffix("Dataset")
    for earlier in dataset._inputs()[:1]:
        yield from dataset_stages(earlier)
