"""Extractors that need no network."""

from __future__ import annotations

import numpy as np

from keras_calgan.evaluation.extractors.extractor import Extractor, with_channels

LARGEST_SIDE = 32


class Identity(Extractor):
    """Takes examples as their own features."""

    default_scores = (*Extractor.default_scores, "sliced_wasserstein")

    def __init__(self) -> None:
        super().__init__(np.asarray, "identity", batch_size=4096)


class Pixels(Extractor):
    """Takes an image's pixels, in 0..1 and averaged down to at most 32x32, as its features."""

    resize = f"block means, at most {LARGEST_SIDE}x{LARGEST_SIDE}"
    default_scores = ("sliced_wasserstein",)
    prefix = "pixels_"
    special_names = {"sliced_wasserstein": "sliced_wasserstein"}

    def __init__(self) -> None:
        super().__init__(_shrink, "pixels", input_range=(0, 1), batch_size=512)


def _shrink(images: np.ndarray) -> np.ndarray:
    images = with_channels(images)
    for axis in (1, 2):
        side = images.shape[axis]
        if side > LARGEST_SIDE:
            edges = np.arange(LARGEST_SIDE + 1) * side // LARGEST_SIDE
            sums = np.add.reduceat(images, edges[:-1], axis=axis).swapaxes(axis, -1)
            images = (sums / np.diff(edges).astype(images.dtype)).swapaxes(axis, -1)
    return images
