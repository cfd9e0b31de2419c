"""The kernel distance: an unbiased estimate of the squared MMD with a cubic kernel."""

from __future__ import annotations

from typing import Literal

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.base import Score, as_feature_pair
from keras_calgan.types import TensorLike

MAX_BLOCK_SIZE = 1024
ORDER_TEST_LEVEL = 1e-4


def kernel_distance(
    generated: TensorLike,
    real: TensorLike,
    max_block_size: int = MAX_BLOCK_SIZE,
    shuffle: bool | Literal["auto"] = "auto",
    seed: int = 0,
) -> Score:
    """Computes the kernel distance as TF-GAN defines it. Lower is better; it can be negative.

    The estimate is a mean over blocks of consecutive rows, so the rows must be in random order.

    Example:
        ```python
        kc.evaluation.kernel_distance(points + 0.5, points)
        ```

    Args:
        generated: Features of shape `(examples, width)`.
        real: Features of the same width. Each side needs two examples or more.
        max_block_size: The most rows of one side in a block.
        shuffle: Whether to shuffle the rows first. `"auto"` shuffles a side whose blocks differ
            by more than chance, as when it is sorted by class, and otherwise gives the very
            number that TF-GAN gives.
        seed: Chooses the shuffle.

    Returns:
        A float, with a `standard_error` if there is more than one block.
    """
    whole_number("max_block_size", max_block_size, minimum=2)
    if shuffle not in (True, False, "auto"):
        raise ValueError(f"Expected `shuffle` to be True, False or 'auto'; received {shuffle!r}.")
    blocks = random_blocks(as_feature_pair(generated, real, 2), max_block_size, shuffle, seed)
    return Score.mean_of([_block_estimate(*pair) for pair in zip(*blocks, strict=True)])


def random_blocks(
    sides: tuple[np.ndarray, np.ndarray],
    max_block_size: int = MAX_BLOCK_SIZE,
    shuffle: bool | Literal["auto"] = "auto",
    seed: int = 0,
) -> list[list[np.ndarray]]:
    """Splits both sides into the same number of blocks."""
    fewer, more = sorted(map(len, sides))
    # A block needs two rows of each side.
    count = min(-(-more // max_block_size), fewer // 2)
    random = np.random.default_rng(seed)
    blocks = []
    for features in sides:
        parts = _split(features, count)
        if _is_ordered(parts) if shuffle == "auto" else shuffle:
            parts = _split(random.permutation(features), count)
        blocks.append([part[:max_block_size] for part in parts])
    return blocks


def _split(features: np.ndarray, count: int) -> list[np.ndarray]:
    size, larger = divmod(len(features), count)
    # TF-GAN puts the larger blocks last, and `np.array_split` puts them first.
    sizes = [size] * (count - larger) + [size + 1] * larger
    return np.split(features, np.cumsum(sizes)[:-1])


def _is_ordered(blocks: list[np.ndarray]) -> bool:
    """Tests whether the blocks' means lie further apart than random order would put them."""
    from scipy.special import chdtri

    if len(blocks) == 1:
        return False
    means = np.stack([block.mean(axis=0, dtype="float64") for block in blocks])
    center = means.mean(axis=0)
    between = np.square(means - center).sum(axis=1) @ [len(block) for block in blocks]
    # A few rows of each block are enough for the variance.
    rows = np.concatenate([block[:: max(1, len(block) // 64)] for block in blocks])
    variance = np.square(rows - center).sum(axis=1).mean()
    # The ratio varies most, as a chi-square, when a single direction holds all the variance.
    return bool(between > variance * chdtri(len(blocks) - 1, ORDER_TEST_LEVEL))


def _block_estimate(first: np.ndarray, second: np.ndarray) -> float:
    across = _kernel_sum(first @ second.T, first.shape[1]) / (len(first) * len(second))
    return _mean_within(first) + _mean_within(second) - 2 * across


def _mean_within(block: np.ndarray) -> float:
    rows, width = block.shape
    products = block @ block.T
    off_diagonal = _kernel_sum(products, width) - _kernel_sum(products.diagonal(), width)
    return off_diagonal / (rows * (rows - 1))


def _kernel_sum(products: np.ndarray, width: int) -> float:
    # The three terms of the estimate nearly cancel, so they are summed in float64.
    base = np.add(products, width, dtype="float64").ravel()
    return float(np.einsum("i,i,i->", base, base, base)) / width**3
