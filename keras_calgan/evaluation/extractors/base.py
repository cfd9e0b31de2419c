"""What turns examples into features."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping

import keras
import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data.resizing import check_channels_last
from keras_calgan.data.sources import to_numpy
from keras_calgan.evaluation.extractors.devices import BatchFunction, compile_model, full_precision
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES
from keras_calgan.types import Config, Range, Tensor, TensorLike

# Explicit, so that a user's global precision and image layout do not change the features.
FLOAT: Config = {"dtype": "float32"}
IMAGE: Config = {"data_format": "channels_last", **FLOAT}
# Transparent pictures are laid on a chequerboard, since any plain colour would hide some of them.
BACKDROP_GREYS, BACKDROP_SQUARES = (96, 160), 8


class Extractor:
    """Wraps a Keras model or a function that maps a batch of examples to features.

    Example:
        ```python
        encoder = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3, strides=2)])
        extractor = kc.evaluation.Extractor(encoder, input_range=(-1, 1))
        kc.evaluation.evaluate(images[:100], images[100:], extractor)
        ```

    Args:
        network: A Keras model, or a function of a NumPy batch. It returns features, a pair
            `(features, logits)`, or a dict with the keys `"features"` and, optionally, `"logits"`.
        name: The name in results. Defaults to the network's.
        input_range: The `(low, high)` that images are mapped to first. With `None`, the network
            receives examples in their own units.
        batch_size: The most examples in one call. Large examples come in smaller batches.
    """

    resize = "none"
    default_scores: tuple[str, ...] = (
        "frechet_distance",
        "kernel_distance",
        "classifier_score",
        *NEIGHBOR_SCORES,
    )
    # Scores are reported as `prefix + score`, unless `special_names` has a name for them.
    prefix = ""
    special_names: Mapping[str, str] = {}

    def __init__(
        self,
        network: keras.Model | BatchFunction,
        name: str | None = None,
        input_range: Range | None = None,
        batch_size: int = 64,
    ) -> None:
        whole_number("batch_size", batch_size)
        if isinstance(network, keras.Model) and not network.built:
            raise ValueError(
                f"The extractor {network.name!r} has no weights yet. Build or load it first."
            )
        if input_range is not None and not (
            len(input_range) == 2 and input_range[0] < input_range[1]
        ):
            raise ValueError(f"Expected `input_range` to be (low, high); received {input_range!r}.")
        self.network = network
        self.name = name or getattr(network, "name", getattr(network, "__name__", "function"))
        self.input_range = input_range
        self.batch_size = batch_size
        self._run = compile_model(network) if isinstance(network, keras.Model) else network

    @property
    def weights(self) -> str | None:
        """What identifies the weights, or `None` if nothing does, so that nothing is cached."""
        if isinstance(self.network, keras.Model):
            return digest(self.network.get_weights())
        return None

    def protocol(self) -> Config:
        """Returns what two sets of features must share to be comparable."""
        return {
            "extractor": self.name,
            "weights": self.weights,
            "resize": self.resize,
            "input_range": self.input_range and [float(bound) for bound in self.input_range],
        }

    def reported_name(self, score: str) -> str:
        return self.special_names.get(score, self.prefix + score)

    def prepare(self, batch: np.ndarray) -> np.ndarray:
        """Adapts a batch that is already in `input_range` to the network."""
        return batch

    def __call__(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the features and, if there are any, the logits of a batch in `input_range`."""
        with full_precision():
            outputs = self._run(self.prepare(batch))
        if isinstance(outputs, Mapping) and "features" in outputs:
            features, logits = outputs["features"], outputs.get("logits")
        elif isinstance(outputs, tuple | list) and len(outputs) == 2:
            features, logits = outputs
        elif hasattr(outputs, "shape"):
            features, logits = outputs, None
        else:
            raise ValueError(
                f"Expected the extractor {self.name!r} to return features, a pair (features, "
                "logits) or a dict with the key 'features', but received "
                f"{keras.tree.map_structure(np.shape, outputs)}."
            )
        count = len(batch)
        return self._rows(features, count), None if logits is None else self._rows(logits, count)

    def _rows(self, output: TensorLike, count: int) -> np.ndarray:
        rows = to_numpy(output)
        if rows.shape[:1] != (count,):
            raise ValueError(
                f"Expected the extractor {self.name!r} to return one row for each of {count} "
                f"examples, but received shape {rows.shape}."
            )
        return rows.reshape(count, -1)


class ImageNetwork(Extractor):
    """A trained network that reads 8-bit images of any size."""

    channels = 3

    def __init__(
        self, network: keras.Model | BatchFunction, name: str, weights: str, batch_size: int
    ) -> None:
        super().__init__(network, name, (0, 255), batch_size)
        self.prefix = f"{name}_"
        self._weights = weights

    @property
    def weights(self) -> str:
        return self._weights

    def prepare(self, batch: np.ndarray) -> np.ndarray:
        images = with_channels(batch)
        if images.shape[-1] == 4 and self.channels == 3:
            images = _on_backdrop(images)
        if images.shape[-1] not in (1, self.channels):
            kinds = "grey" if self.channels == 1 else "grey, RGB or RGBA"
            raise ValueError(
                f"The extractor {self.name!r} reads {kinds} images, but received examples of "
                f"shape {batch.shape[1:]}. Use extractor='pixels' or a network of your own."
            )
        # Rounded as a PNG file would be, so that saving the samples does not change a score.
        levels = np.rint(images).astype("float32", copy=False)
        return levels.repeat(self.channels // images.shape[-1], axis=-1)


def _on_backdrop(images: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(side) * BACKDROP_SQUARES // side for side in images.shape[1:3])
    backdrop = np.array(BACKDROP_GREYS, "float32")[(rows[:, None] + columns) % 2, None]
    levels = np.rint(images.astype("float32"))
    return backdrop + (levels[..., :3] - backdrop) * (levels[..., 3:] / 255)


def with_channels(images: np.ndarray) -> np.ndarray:
    """Returns a batch as `(count, height, width, channels)`."""
    check_channels_last(images.shape[1:])
    return images[..., None] if images.ndim == 3 else images


def apply_with(layer: keras.layers.Layer, x: Tensor, *weights: np.ndarray) -> Tensor:
    """Calls a new layer on a symbolic tensor, and gives it these weights."""
    y = layer(x)
    layer.set_weights(weights)
    return y


def digest(arrays: Iterable[np.ndarray]) -> str:
    """Returns a short fingerprint of the arrays' contents."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(array.tobytes())
    return state.hexdigest()[:16]
