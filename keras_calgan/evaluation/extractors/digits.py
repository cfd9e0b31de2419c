"""The extractor for handwritten digits, trained once on this machine."""

from __future__ import annotations

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
from filelock import FileLock

from keras_calgan.cache import cache_folder
from keras_calgan.evaluation.extractors.digit_network import (
    build_digit_network,
    train_digit_network,
)
from keras_calgan.evaluation.extractors.extractor import ImageNetwork, digest
from keras_calgan.files import atomic_path

REQUIRED_ACCURACY = 0.99
KEYS = ("x_train", "y_train", "x_test", "y_test")
# Classifiers are cached under their data's digest, so only MNIST's can be found without a file.
MNIST_DIGEST = "06b0d1f124c4e5fa"
HOW_TO_SUPPLY = (
    f"Give an .npz file of MNIST, with the keys {', '.join(KEYS)}, as `Digits(mnist=...)` or "
    "`--mnist`."
)


class Digits(ImageNetwork):
    """A classifier of MNIST digits with 128 features. Its first use trains and caches it.

    Args:
        mnist: An .npz file with the keys `x_train`, `y_train`, `x_test` and `y_test`. By default
            MNIST comes from `keras.datasets`, unless a classifier for it is cached.
        batch_size: The number of images in one call.

    Attributes:
        accuracy: The accuracy on the test images, which is at least 0.99.
    """

    resize = "bilinear, 28x28"
    channels = 1

    def __init__(self, mnist: str | os.PathLike | None = None, batch_size: int = 256) -> None:
        path = _cache_path(MNIST_DIGEST)
        if mnist is not None or not path.exists():
            path = _trained_on(_download() if mnist is None else _read(mnist))
        network = build_digit_network()
        with np.load(path) as saved:
            weights = [saved[f"arr_{index}"] for index in range(len(network.weights))]
            self.accuracy = float(saved["accuracy"])
        network.set_weights(weights)
        super().__init__(network, "digits", digest(weights), batch_size)


def _cache_path(data_digest: str) -> Path:
    return cache_folder() / "digits" / f"{data_digest}.npz"


def _download() -> list[np.ndarray]:
    try:
        train, test = keras.datasets.mnist.load_data()
    except Exception as error:  # Keras reports a failed download as a plain `Exception`.
        raise OSError(
            f"Could not download MNIST to train the digit classifier ({error}). {HOW_TO_SUPPLY}"
        ) from error
    return [*train, *test]


def _read(path: str | os.PathLike) -> list[np.ndarray]:
    saved = np.load(path)
    if not set(KEYS) <= set(getattr(saved, "files", ())):
        raise ValueError(f"{path} lacks some of MNIST's arrays. {HOW_TO_SUPPLY}")
    with saved:
        arrays = [saved[key] for key in KEYS]
    for images, labels in (arrays[:2], arrays[2:]):
        if images.dtype != np.uint8 or images.shape != (len(labels), 28, 28):
            raise ValueError(
                f"Expected uint8 images of shape ({len(labels)}, 28, 28) in {path}, but received "
                f"{images.dtype} of shape {images.shape}."
            )
        if labels.ndim != 1 or not np.isin(labels, range(10)).all():
            raise ValueError(f"Expected one label from 0 to 9 for each image in {path}.")
    return [array.astype("uint8") for array in arrays]


def _trained_on(arrays: list[np.ndarray]) -> Path:
    path = _cache_path(digest(arrays))
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            logging.getLogger(__name__).warning("Training the digit classifier, once: %s", path)
            # Distribution scopes belong to a thread, so a new thread trains outside the user's.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_train, path, *arrays).result()
    return path


def _train(path: Path, *arrays: np.ndarray) -> None:
    x_train, y_train, x_test, y_test = arrays
    network = train_digit_network(x_train, y_train)
    _, logits = network.predict(x_test[..., None].astype("float32"), batch_size=256, verbose=0)
    accuracy = np.mean(logits.argmax(axis=1) == y_test)
    if accuracy < REQUIRED_ACCURACY:
        raise ValueError(
            f"The digit classifier reached {accuracy:.2%} on the test images, but scores need "
            f"{REQUIRED_ACCURACY:.0%}. Is the file all of MNIST? {HOW_TO_SUPPLY}"
        )
    with atomic_path(path) as temporary:
        np.savez(temporary, *network.get_weights(), accuracy=accuracy)
