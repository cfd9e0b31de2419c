"""Copying any network, with weights of its own."""

import keras

from keras_calgan.keras_internals import all_layers
from keras_calgan.networks.split import SplitDiscriminator


def copy_network(network: keras.Model) -> keras.Model:
    """Returns a network with the same layers and the same values in its weights."""
    if isinstance(network, SplitDiscriminator):
        front, heads = copy_network(network.front), copy_network(network.heads)
        return SplitDiscriminator(front, heads, network.name)
    if isinstance(network, keras.Sequential | keras.Function):
        copy = keras.models.clone_model(network, clone_function=_copy, recursive=True)
    else:
        copy = _copy(network)
    for ours, theirs in zip(copy.weights, network.weights, strict=True):
        ours.assign(theirs)
    return copy


def _copy(layer: keras.Operation) -> keras.Operation:
    # A Lambda has no weights, and a copy of its function would lose the names that it uses.
    if isinstance(layer, keras.layers.Lambda) or not isinstance(layer, keras.Layer):
        return layer
    # The layer is already running here, so its classes and functions need no registering.
    parts = all_layers(layer)
    known = [*map(type, parts), *(getattr(part, "activation", None) for part in parts)]
    objects = {item.__name__: item for item in known if item and hasattr(item, "__name__")}
    return keras.saving.deserialize_keras_object(
        keras.saving.serialize_keras_object(layer), objects
    )
