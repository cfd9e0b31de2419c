"""Feature extractors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import keras

from keras_calgan.evaluation.extractors.base import Extractor
from keras_calgan.evaluation.extractors.devices import BatchFunction
from keras_calgan.evaluation.extractors.digits import Digits
from keras_calgan.evaluation.extractors.dinov2 import DINOv2
from keras_calgan.evaluation.extractors.inception import Inception
from keras_calgan.evaluation.extractors.inception_v3 import InceptionV3
from keras_calgan.evaluation.extractors.weightless import Identity, Pixels

__all__ = ["DINOv2", "Digits", "Extractor", "Identity", "Inception", "InceptionV3", "Pixels", "get"]

ExtractorLike: TypeAlias = str | Extractor | keras.Model | BatchFunction

BY_NAME: dict[str, Callable[[], Extractor]] = {
    "inception": Inception,
    "inception_v3": InceptionV3,
    "dinov2": DINOv2,
    "digits": Digits,
    "pixels": Pixels,
    "identity": Identity,
}


def get(identifier: ExtractorLike) -> Extractor:
    """Returns the extractor for a name, a Keras model, a function or an `Extractor`.

    Example:
        ```python
        features, logits = kc.evaluation.extractors.get("pixels")(images / 255)
        ```
    """
    if isinstance(identifier, Extractor):
        return identifier
    if isinstance(identifier, str) and identifier in BY_NAME:
        return BY_NAME[identifier]()
    if callable(identifier) and not isinstance(identifier, type):
        return Extractor(identifier)
    raise ValueError(
        f"Expected `extractor` to be one of {', '.join(BY_NAME)}, a Keras model, a function or "
        f"an `Extractor`, but received {identifier!r}."
    )
