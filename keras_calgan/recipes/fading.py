"""Adam with steps that fade, for training that has no known last step."""

import keras
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.types import Config, Tensor


@register
class FadingAdam(keras.optimizers.Adam):
    """After step `start`, it multiplies the learning rate by `(start / step) ** power`.

    Unlike a schedule, this leaves `learning_rate` a number that callbacks and runs can set.
    """

    def __init__(self, start: float, power: float, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.start, self.power = start, power

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        step = ops.maximum(ops.cast(self.iterations, "float32"), self.start)
        super().update_step(gradient, variable, learning_rate * (self.start / step) ** self.power)

    def get_config(self) -> Config:
        return super().get_config() | {"start": self.start, "power": self.power}
