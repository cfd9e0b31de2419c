"""What classifiers see of pictures: a recipe's features or shrunk pixels, and their main patterns.

The views are saved with the model, so none may show a training picture.
"""

import math
from collections.abc import Callable

import keras
import numpy as np

from keras_calgan.density_ratio.examples import Draw, Examples, chunk_size
from keras_calgan.networks import calling
from keras_calgan.types import Shape

View = Callable[[Examples], Examples]

_LONGEST_SIDE = 64
# Contrast within a block is a small part of a picture's, and would be learned late without this.
_DETAIL_GAIN = 4
# With many more, a generator's projections no longer cover the data's.
_PATTERNS, _FEATURE_PATTERNS = 16, 8
_PICTURES_FOR_COMPONENTS = 2000
# A component is kept only if no picture has more of its variance, or looks more like it, than this.
_LARGEST_SHARE, _LARGEST_LIKENESS = 0.02, 0.9


def block_size(shape: Shape) -> int:
    """How many pixels along each side `shrink` must join for pictures of this shape."""
    return math.ceil(max(shape[:2]) / _LONGEST_SIDE)


def shrunk_shape(shape: Shape, block: int) -> Shape:
    """The shape of what `shrink` returns."""
    if block == 1:
        return shape
    return (*(math.ceil(side / block) for side in shape[:2]), math.prod(shape[2:]) + 1)


def shrink(pictures: Examples, block: int) -> Examples:
    """Averages blocks of pixels, and adds a channel for the contrast within each block.

    That channel keeps blur, grain and checkerboards in sight.
    """
    if block == 1:
        return pictures
    height, width, _ = shrunk_shape(pictures.shape, block)
    margins = [(0, 0), *((0, -side % block) for side in pictures.shape[:2]), (0, 0)]

    def average(pixels: np.ndarray) -> np.ndarray:
        rows = pixels.reshape(len(pixels), height, block, width, block, -1).sum(axis=2)
        return rows.sum(axis=3) / block**2

    parts = []
    for chunk in pictures.chunks():
        pixels = np.pad(chunk.values.reshape(*chunk.values.shape[:3], -1), margins, "edge")
        means = average(pixels)
        variance = (average(pixels**2) - means**2).mean(axis=-1, keepdims=True)
        parts.append(np.concatenate([means, _DETAIL_GAIN * np.sqrt(variance.clip(0))], axis=-1))
    return Examples(np.concatenate(parts), pictures.labels)


def through(network: keras.Model) -> View:
    """Returns the view of examples that a fixed network's outputs give."""
    run = calling.BatchedFunction(lambda examples, _: calling.call(network, examples), network)
    return lambda examples: Examples(run(examples.values), examples.labels)


def feature_basis(real: Examples, generated: Examples) -> np.ndarray:
    """Returns, as a column, the mix of the features' main components that tells the sides apart.

    A freer ratio favours what lies between the generator's modes, where its pictures are poorest.
    """
    covariance = np.atleast_2d(np.cov(generated.rows.T))
    variances, components = (x[..., -_FEATURE_PATTERNS:] for x in np.linalg.eigh(covariance))
    gap = (real.rows.mean(axis=0) - generated.rows.mean(axis=0)) @ components
    return (components @ (gap / variances.clip(min=1e-12)))[:, None].astype("float32")


def coarse_basis(real: Examples, shape: Shape, block: int, rng: np.random.Generator) -> np.ndarray:
    """Returns, as columns, the patterns in which shrunk pictures of this shape differ most.

    They are principal components that many pictures share, and cosines where there are too few.
    """
    from scipy.linalg import eigh

    chosen = real.choice(_PICTURES_FOR_COMPONENTS, rng)
    rows = chosen.rows[np.unique(chosen.fingerprints(), return_index=True)[1]]
    # At one length, an unusual picture weighs no more than any other.
    units = _unit_rows(rows - rows.mean(axis=0))
    # Through the Gram matrix, whose size does not grow with the number of pixels.
    wanted = (len(rows) - min(_PATTERNS, *rows.shape), len(rows) - 1)
    variances, loadings = eigh(units @ units.T, subset_by_index=wanted)
    components = _unit_rows(loadings.T @ units)
    patterns = _unit_rows(components - components.mean(axis=1, keepdims=True))
    pictures = _unit_rows(rows - rows.mean(axis=1, keepdims=True))
    likeness = np.maximum(abs(units @ components.T), abs(pictures @ patterns.T)).max(axis=0)
    shared = ((loadings**2).max(axis=0) <= _LARGEST_SHARE) & (likeness <= _LARGEST_LIKENESS)
    # One that is hardly above the average is noise.
    shared &= variances > 2 * len(rows) / min(rows.shape)
    return np.hstack([components[shared].T, _cosines(shape, block)])[:, :_PATTERNS]


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def _cosines(shape: Shape, block: int) -> np.ndarray:
    """Returns, as columns, the smoothest cosine patterns over shrunk pictures of this shape."""
    height, width, channels = (*shrunk_shape(shape, block), 1)[:3]
    colours = math.prod(shape[2:])
    orders = sorted(
        np.ndindex(min(height, _PATTERNS), min(width, _PATTERNS), min(colours, _PATTERNS)),
        # Brightness gets finer patterns than colour does.
        key=lambda order: order[0] ** 2 + order[1] ** 2 + 4 * (order[2] > 0),
    )[:_PATTERNS]
    basis = np.zeros((height, width, channels, len(orders)), "float32")
    for column, order in enumerate(orders):
        waves = [
            np.cos(np.pi * frequency * (np.arange(size) + 0.5) / size)
            for frequency, size in zip(order, (height, width, colours), strict=True)
        ]
        pattern = np.einsum("i,j,k->ijk", *waves)
        basis[:, :, :colours, column] = pattern / np.linalg.norm(pattern)
    return basis.reshape(-1, len(orders))


def project(pictures: Examples, basis: np.ndarray) -> Examples:
    """Returns each picture's coordinates, with its label."""
    return Examples(pictures.rows @ basis, pictures.labels)


def viewed(draw: Draw, view: View, shape: Shape) -> Draw:
    """Returns a `draw` of views, which holds few whole pictures of `shape` at a time."""
    # A power of 4, to which `BatchedFunction` would pad any other size.
    size = 4 ** int(math.log2(chunk_size(shape)) // 2)

    def draw_views(count: int, labels: np.ndarray | None, rng: np.random.Generator) -> Examples:
        parts = np.split(np.arange(count), range(size, count, size))
        drawn = (draw(len(rows), None if labels is None else labels[rows], rng) for rows in parts)
        return Examples.join([view(pictures) for pictures in drawn])

    return draw_views
