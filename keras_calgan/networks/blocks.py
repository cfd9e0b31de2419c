"""The parts that the ready-made networks share."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from keras_calgan.arguments import whole_number
from keras_calgan.layers import BatchLikeness, ConditionalBatchNormalization, SpectralNormalization
from keras_calgan.types import Tensor

_MOMENTUM, _EPSILON = 0.9, 2e-5


class Blocks:
    """Builds one network: seeds its weights, normalises its layers and feeds it labels.

    Args:
        input_shape: The shape of one input.
        num_classes: If set, the network takes `[inputs, labels]`.
        normalization: `"batch"`, `"spectral"` or `None`.
        seed: Seeds the initial weights.
        deviation: The standard deviation of initial weights, or `None` to scale it by the fan-in.
    """

    def __init__(
        self,
        input_shape: tuple[int, ...],
        num_classes: int | None,
        normalization: str | None,
        seed: int | None,
        deviation: float | None = 0.02,
    ) -> None:
        if normalization not in ("batch", "spectral", None):
            raise ValueError(
                f'`normalization` must be "batch", "spectral" or None. Received: {normalization!r}'
            )
        self.num_classes = num_classes and whole_number("num_classes", num_classes)
        self.normalization = normalization
        self.deviation = deviation
        self._rng = None if seed is None else np.random.default_rng([seed, *input_shape])
        self.inputs = keras.Input(input_shape)
        self.labels = keras.Input((), dtype="int32") if num_classes else None

    def next_seed(self) -> int | None:
        """Returns the seed for the next random weight."""
        return None if self._rng is None else int(self._rng.integers(2**31))

    def initializer(self, deviation: float | None = None) -> keras.Initializer:
        """Returns the initializer for the next kernel."""
        seed = self.next_seed()
        if deviation := deviation or self.deviation:
            return keras.initializers.RandomNormal(stddev=deviation, seed=seed)
        return keras.initializers.LecunNormal(seed=seed)

    def apply(
        self, layer_class: type[keras.Layer], x: Tensor, *args: int, **kwargs: object
    ) -> Tensor:
        """Applies a layer with a kernel, under spectral normalisation if that was chosen."""
        if issubclass(layer_class, layers.Conv2D | layers.Conv2DTranspose):
            kwargs.update(padding="same", data_format="channels_last")
        layer = layer_class(*args, kernel_initializer=self.initializer(), **kwargs)
        return self._constrained(layer)(x)

    def _constrained(self, layer: keras.Layer) -> keras.Layer:
        return SpectralNormalization(layer) if self.normalization == "spectral" else layer

    def normalize(self, x: Tensor, conditional: bool = False) -> Tensor:
        """Applies batch normalisation, if that was chosen."""
        if self.normalization != "batch":
            return x
        if conditional and self.num_classes:
            layer = ConditionalBatchNormalization(self.num_classes, _MOMENTUM, _EPSILON)
            return layer([x, self.labels])
        return layers.BatchNormalization(momentum=_MOMENTUM, epsilon=_EPSILON)(x)

    def activate(self, x: Tensor) -> Tensor:
        """A generator's batch normalisation and ReLU."""
        return layers.ReLU()(self.normalize(x, conditional=True))

    def noise_and_class(self) -> Tensor:
        """The generator's noise, beside an embedding of the class if there is one."""
        if not self.num_classes:
            return self.inputs
        embedding = layers.Embedding(
            self.num_classes,
            self.inputs.shape[-1],
            embeddings_initializer=self.initializer(1.0),
            name="class_embedding",
        )
        return layers.Concatenate()([self.inputs, embedding(self.labels)])

    def first_map(self, shape: tuple[int, int, int], doublings: int, channels: int) -> Tensor:
        """Projects the noise to a generator's first feature map."""
        first = first_map_shape(shape, doublings, channels)
        x = self.apply(layers.Dense, self.noise_and_class(), math.prod(first))
        return layers.Reshape(first)(x)

    def generator(self, x: Tensor, shape: tuple[int, int, int], name: str) -> keras.Model:
        """Finishes an image generator: crops to `shape`, and applies tanh in float32."""
        excess = [have - want for have, want in zip(x.shape[1:3], shape[:2], strict=True)]
        if any(excess):
            margins = tuple((amount // 2, amount - amount // 2) for amount in excess)
            x = layers.Cropping2D(margins, data_format="channels_last")(x)
        return self.model(layers.Activation("tanh", dtype="float32")(x), name)

    def discriminator(self, features: Tensor, outputs: int, name: str) -> keras.Model:
        """Finishes a discriminator: float32 logits, plus a projection on the class's embedding."""
        features = layers.Flatten(data_format="channels_last", dtype="float32")(features)
        logits = self.apply(layers.Dense, features, outputs, dtype="float32")
        if self.num_classes:
            embedding = layers.Embedding(
                self.num_classes,
                features.shape[-1],
                embeddings_initializer=self.initializer(0.02),
                dtype="float32",
            )
            classes = self._constrained(embedding)(self.labels)
            logits = logits + ops.sum(features * classes, axis=-1, keepdims=True)
        return self.model(logits, name)

    def likeness_head(self, views: list[tuple[Tensor, int]], outputs: int) -> Tensor:
        """Logits from nothing but how alike a batch's examples are, which punishes repeats.

        Each view is a map, and the side to which it is averaged down.
        """
        exact, last = {"dtype": "float32"}, {"data_format": "channels_last"}
        cosines = []
        for x, side in views:
            pool = [math.ceil(length / side) for length in x.shape[1:3]]
            coarse = layers.AveragePooling2D(pool, padding="same", **exact, **last)(x)
            cosines.append(BatchLikeness(**exact)(coarse))
        # Cosines differ by tenths, which small weights would take long to notice.
        x = layers.Rescaling(8, -2, **exact)(layers.Concatenate(**exact)(cosines))
        for units, activation in ((32, "leaky_relu"), (outputs, None)):
            initializer = keras.initializers.LecunNormal(self.next_seed())
            x = layers.Dense(units, activation, kernel_initializer=initializer, **exact)(x)
        return x

    def model(self, outputs: Tensor | list[Tensor], name: str) -> keras.Model:
        """Returns the network that ends in `outputs`."""
        inputs = [self.inputs, self.labels] if self.num_classes else self.inputs
        return keras.Model(inputs, outputs, name=name)


def image_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """Returns `(height, width, channels)`, with one channel where `shape` names none."""
    if np.ndim(shape) != 1 or len(shape) not in (2, 3):
        raise ValueError(
            f"Expected the shape of one image, (height, width, channels). Received: {shape}. "
            "Use `networks.mlp` for other data."
        )
    height, width, channels = (whole_number("shape", side) for side in (*shape, 1)[:3])
    return height, width, channels


def doublings(shape: tuple[int, int, int], largest_start: int) -> int:
    """How often a feature map of side at most `largest_start` must double to reach `shape`."""
    return max(1, math.ceil(math.log2(max(shape[:2]) / largest_start)))


def first_map_shape(shape: tuple[int, int, int], doublings: int, channels: int) -> tuple[int, ...]:
    """The shape of the feature map that `doublings` bring to at least `shape`."""
    return (*(math.ceil(side / 2**doublings) for side in shape[:2]), channels)


def channels(width: int, level: int) -> int:
    """The channels at `level` halvings below the image: doubling, up to eight times `width`."""
    return width * 2 ** min(level, 3)
