"""The extractor for handwritten digits, trained once on this machine."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
from filelock import FileLock
from keras import layers

from keras_calgan.evaluation.extractors.base import FLOAT, IMAGE, ImageNetwork, digest
from keras_calgan.files import atomic_path, cache_folder
from keras_calgan.types import FilePath

EPOCHS = 6
BATCH_SIZE = 64
PEAK_LEARNING_RATE = 4e-3
LARGEST_SHIFT = 1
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

    Example:
        ```py
        kc.evaluation.evaluate(model, "mnist.npz", kc.evaluation.Digits(mnist="mnist.npz"))
        ```

    Args:
        mnist: An .npz file with the keys `x_train`, `y_train`, `x_test` and `y_test`. By default
            MNIST comes from `keras.datasets`, unless a classifier for it is cached.
        batch_size: The number of images in one call.

    Attributes:
        accuracy: The accuracy on the test images, which is at least 0.99.
    """

    resize = "bilinear, 28x28"
    channels = 1

    def __init__(self, mnist: FilePath | None = None, batch_size: int = 256) -> None:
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


def _read(path: FilePath) -> list[np.ndarray]:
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


def build_digit_network() -> keras.Model:
    """Returns a model from grey images in 0..255 to 128 features and 10 logits."""
    # Seeded one by one, since unseeded layers would draw from the user's random state.
    first, second, third, fourth = (keras.initializers.GlorotUniform(seed) for seed in range(4))
    images = keras.Input((None, None, 1), dtype="float32")
    x = layers.Resizing(28, 28, **IMAGE)(images)
    x = layers.Rescaling(1 / 255, **FLOAT)(x)
    x = layers.Conv2D(32, 5, activation="relu", kernel_initializer=first, **IMAGE)(x)
    x = layers.MaxPooling2D(**IMAGE)(x)
    x = layers.Conv2D(64, 3, activation="relu", kernel_initializer=second, **IMAGE)(x)
    x = layers.Flatten(**IMAGE)(layers.MaxPooling2D(**IMAGE)(x))
    features = layers.Dense(128, activation="relu", kernel_initializer=third, **FLOAT)(x)
    logits = layers.Dense(10, kernel_initializer=fourth, **FLOAT)(features)
    return keras.Model(images, (features, logits), name="digits")


def train_digit_network(images: np.ndarray, labels: np.ndarray) -> keras.Model:
    """Trains a new network on uint8 images of shape `(examples, 28, 28)`."""
    network = build_digit_network()
    steps = EPOCHS * -(-len(images) // BATCH_SIZE)
    warmup = steps // 10
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=PEAK_LEARNING_RATE, warmup_steps=warmup
    )
    classifier = keras.Model(network.input, network.outputs[1])
    classifier.compile(
        keras.optimizers.Adam(schedule),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, dtype="float32"),
        auto_scale_loss=False,
    )
    for batch in _shifted_batches(images, labels):
        classifier.train_on_batch(*batch)
    return network


def _shifted_batches(
    images: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    margin = (LARGEST_SHIFT, LARGEST_SHIFT)
    padded = np.pad(images, [(0, 0), margin, margin])
    shifts = np.lib.stride_tricks.sliding_window_view(padded, (28, 28), axis=(1, 2))
    for _ in range(EPOCHS):
        order = random.permutation(len(images))
        for start in range(0, len(order), BATCH_SIZE):
            chosen = order.take(range(start, start + BATCH_SIZE), mode="wrap")
            down, right = random.integers(shifts.shape[1], size=(2, BATCH_SIZE))
            yield shifts[chosen, down, right, ..., None].astype("float32"), labels[chosen]
