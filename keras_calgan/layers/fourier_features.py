"""Sines and cosines of random projections (Tancik et al., 2020)."""

import keras
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.types import Config, Shape, Tensor


@register
class FourierFeatures(keras.Layer):
    """Appends waves to standardised vectors, so that a small network can see fine detail.

    The waves fade as the columns grow in number, where fine detail is mostly sampling noise.

    Example:
        ```python
        features = kc.layers.FourierFeatures(count=16, seed=0)(points)  # 2 + 2 * 16 columns
        ```

    Args:
        count: The number of directions. Each gives a sine and a cosine.
        frequency: The deviation of the frequencies, times the number of columns.
        seed: Seeds the directions, which are not trained.
    """

    def __init__(
        self, count: int = 32, frequency: float = 6.0, seed: int | None = None, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        self.count, self.frequency, self.seed = count, frequency, seed

    def build(self, input_shape: Shape) -> None:
        self.directions = self.add_weight(
            name="directions",
            shape=(input_shape[-1], self.count),
            initializer=keras.initializers.RandomNormal(
                0, self.frequency / input_shape[-1], self.seed
            ),
            trainable=False,
        )

    def call(self, inputs: Tensor) -> Tensor:
        phases = ops.matmul(inputs, self.directions)
        amplitude = min(1, 2 / inputs.shape[-1])
        return ops.concatenate(
            [inputs, amplitude * ops.sin(phases), amplitude * ops.cos(phases)], -1
        )

    def get_config(self) -> Config:
        names = ("count", "frequency", "seed")
        return super().get_config() | {name: getattr(self, name) for name in names}
