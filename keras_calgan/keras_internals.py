"""Every use of a private part of Keras. `tests/test_keras_internals.py` watches each one."""

import keras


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
