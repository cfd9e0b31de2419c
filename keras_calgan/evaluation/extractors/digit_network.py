"""A small digit classifier, and how it is trained."""

from __future__ import annotations

from collections.abc import Iterator

import keras
import numpy as np
from keras import layers

from keras_calgan.evaluation.extractors.inception_v3_network import FLOAT, IMAGE

EPOCHS = 6
BATCH_SIZE = 64
PEAK_LEARNING_RATE = 4e-3
LARGEST_SHIFT = 1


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
