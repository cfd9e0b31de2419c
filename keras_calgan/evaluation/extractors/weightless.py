"""Extractors that need no network."""

from __future__ import annotations

import numpy as np

from keras_calgan.evaluation.extractors.base import Extractor, with_channels

LARGEST_SIDE = 32


class Identity(Extractor):
    """Takes examples as their own features. Scores then put the columns of vectors on one scale.

    Example:
        ```python
        kc.evaluation.evaluate(points + 0.1, points, kc.evaluation.extractors.Identity())
        ```
    """

    default_scores = (*Extractor.default_scores, "sliced_wasserstein")

    def __init__(self) -> None:
        super().__init__(np.asarray, "identity", batch_size=4096)


class Pixels(Extractor):
    """Takes an image's pixels, in 0..1, as its features.

    An image above 32x32 is cut into 32x32 blocks. Each gives its mean colour, and the deviation
    of its pixels from that colour, so that blur and fine patterns still count.

    Example:
        ```python
        kc.evaluation.evaluate(images[:100], images[100:], kc.evaluation.extractors.Pixels())
        ```
    """

    resize = f"block means and deviations, at most {LARGEST_SIDE}x{LARGEST_SIDE}"
    default_scores = ("sliced_wasserstein",)
    prefix = "pixels_"
    special_names = {"sliced_wasserstein": "sliced_wasserstein"}

    def __init__(self) -> None:
        super().__init__(_pixel_features, "pixels", input_range=(0, 1), batch_size=512)


def _pixel_features(batch: np.ndarray) -> np.ndarray:
    images = with_channels(batch)
    if images.shape[-1] == 4:
        # The colour of a transparent pixel cannot be seen, and must not count.
        images = np.concatenate([images[..., :3] * images[..., 3:], images[..., 3:]], axis=-1)
    if max(images.shape[1:3]) <= LARGEST_SIDE:
        return images
    heights, widths = (
        np.diff(np.linspace(0, side, min(side, LARGEST_SIDE) + 1, dtype=int))
        for side in images.shape[1:3]
    )

    def block_means(values: np.ndarray) -> np.ndarray:
        for axis, sizes in ((1, heights), (2, widths)):
            values = np.add.reduceat(values, sizes.cumsum() - sizes, axis=axis)
        return values / np.outer(heights, widths)[..., None].astype(values.dtype)

    means = block_means(images)
    detail = images - means.repeat(heights, axis=1).repeat(widths, axis=2)
    variances = block_means(np.square(detail, out=detail)).mean(axis=-1, keepdims=True)
    return np.concatenate([means, np.sqrt(variances)], axis=-1)
