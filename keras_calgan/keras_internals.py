"""Every use of a private part of Keras. `tests/test_keras_internals.py` watches each one."""

import keras


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns a layer and all layers inside it, in a fixed order."""
    return list(layer._flatten_layers())


def seed_states(layer: keras.Layer) -> list[keras.Variable]:
    """Returns the states of the `SeedGenerator`s in a layer, such as Dropout's."""
    return [variable for variable in layer.variables if variable.name == "seed_generator_state"]


def take_restored_epoch(model: keras.Model) -> int | None:
    """Returns the epoch that `BackupAndRestore` asked for, once."""
    epoch, model._initial_epoch = model._initial_epoch, None
    return epoch
