"""Codecs, and the one decision of which kind the data is."""

import copy

import numpy as np

from keras_calgan.configurable import Identifier, resolve
from keras_calgan.data.codecs.base import Codec, Outputs, Units
from keras_calgan.data.codecs.images import Images
from keras_calgan.data.codecs.tables import Tables
from keras_calgan.data.codecs.vectors import Vectors
from keras_calgan.data.survey import Survey
from keras_calgan.types import DataRange, Shape

__all__ = ["NAMES", "Codec", "Images", "Outputs", "Tables", "Units", "Vectors"]

_SCALED: dict[str, type[Images | Vectors]] = {"images": Images, "vectors": Vectors}
NAMES: dict[str, type[Codec]] = {**_SCALED, "tables": Tables}
_NARROWEST_IMAGE, _NARROWEST_FLOAT_IMAGE = 4, 8
# How much longer, or rougher, one axis of a grey picture can plausibly be than the other.
_MOST_LOPSIDED = 4
_MOST_UNEVEN_SPREAD = 0.3


def get(identifier: Identifier[Codec], data_range: DataRange = "auto") -> Codec:
    """Returns a new, unadapted codec for a name, a config or an instance."""
    if isinstance(identifier, str) and identifier in _SCALED:
        return _SCALED[identifier](data_range)
    found = resolve(identifier, Codec, NAMES)
    if not isinstance(data_range, str):
        raise ValueError(f"Give `data_range` to the codec, not beside it. Received: {found!r}")
    return copy.deepcopy(found)


def choose(
    data: Survey, data_range: DataRange = "auto", requested: Identifier[Codec] | None = None
) -> Codec:
    """Returns a codec for the kind of data that this is, or the requested one, adapted to it."""
    # A stated range says that all values share one unit, as pixels do.
    stated = not isinstance(data_range, str | None)
    images = (stated and len(data.shape) >= 2) or look_like_images(data.sample)
    kind = "tables" if data.schema else "images" if images else "vectors"
    codec = get(requested or kind, data_range)
    codec.adapt(data)
    return codec


def for_shape(shape: Shape, images: bool | None = None) -> Codec:
    """Returns a codec that leaves float32 examples as they are, for want of any data."""
    if images is None:
        images = len(shape) > 2 or (len(shape) == 2 and min(shape) >= _NARROWEST_IMAGE)
    codec = get("images" if images else "vectors", None)
    codec.adapt(Survey(np.zeros((1, *shape), "float32"), None, 0, 0, None, 1, 1))
    return codec


def look_like_images(examples: np.ndarray) -> bool:
    """Tells images from vectors, and so grey ones from series of shape `(steps, channels)`."""
    if examples.ndim < 3:
        return False
    if examples.ndim > 3 and examples.shape[3:] != (1,):
        return True
    height, width = examples.shape[1:3]
    if examples.dtype in (np.uint8, np.uint16, np.bool_):
        return min(height, width) >= _NARROWEST_IMAGE
    if min(height, width) < _NARROWEST_FLOAT_IMAGE or height > _MOST_LOPSIDED * width:
        return False
    # Neighbouring columns of a picture are alike. Channels in units of their own are not.
    values = examples[:256].reshape(-1, height, width).astype("float64")
    down, across = (np.abs(np.diff(values, axis=axis)).mean() for axis in (1, 2))
    spread = values.std(axis=(0, 1))
    uneven = np.abs(np.diff(spread)).sum() > _MOST_UNEVEN_SPREAD * 2 * spread.sum()
    return bool(across <= _MOST_LOPSIDED * down and not uneven)
