"""Training in bfloat16 where the hardware has it, while all else stays in float32."""

import contextlib
import contextvars
from collections.abc import Collection, Iterator

import keras

from keras_calgan import backend
from keras_calgan.configurable import register
from keras_calgan.keras_internals import all_layers

PRECISIONS = ("auto", "float32", "mixed_bfloat16", "mixed_float16")
_compute_dtype = contextvars.ContextVar("compute_dtype", default="float32")


@register
class AutoPolicy(keras.DTypePolicy):
    """A dtype policy that is float32, except inside `fastest`.

    So a saved model names no hardware, and its samples and exports do not depend on any.
    """

    def __init__(self, name: str = "float32") -> None:
        super().__init__(name)

    @property
    def compute_dtype(self) -> str:
        return _compute_dtype.get()


@contextlib.contextmanager
def fastest() -> Iterator[None]:
    """Inside it, layers with `AutoPolicy` compute in bfloat16 if that is faster here."""
    token = _compute_dtype.set("bfloat16" if backend.has_bfloat16() else "float32")
    try:
        yield
    finally:
        _compute_dtype.reset(token)


@contextlib.contextmanager
def building_in(precision: str | None) -> Iterator[None]:
    """Gives new layers this precision. `None` and `"auto"` yield to a policy that the user set."""
    before = keras.config.dtype_policy()
    automatic = AutoPolicy() if before.name == "float32" else before
    try:
        keras.config.set_dtype_policy(automatic if precision == "auto" else precision or before)
        yield
    finally:
        keras.config.set_dtype_policy(before)


def auto_layers(network: keras.Model) -> list[str]:
    """Names the layers with `AutoPolicy`. Keras makes it plain float32 in a copy or a file."""
    return [x.name for x in all_layers(network) if isinstance(x.dtype_policy, AutoPolicy)]


def restore(network: keras.Model, names: Collection[str]) -> None:
    """Gives `AutoPolicy` back to the layers that `auto_layers` named."""
    for layer in all_layers(network) if names else ():
        if layer.name in names:
            # A layer's own parts are made anew, under other names.
            for part in [layer] if isinstance(layer, keras.Model) else all_layers(layer):
                part.dtype_policy = AutoPolicy()
