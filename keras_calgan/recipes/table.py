"""The recipe for tables."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from keras_calgan.arguments import whole_number
from keras_calgan.augmentation import Uniform
from keras_calgan.configurable import register
from keras_calgan.data.codecs import Codec, Tables
from keras_calgan.data.conditions import Condition
from keras_calgan.networks import table
from keras_calgan.penalties import Gradient, Penalty
from keras_calgan.recipes.base import Networks, Recipe
from keras_calgan.types import Tensor

_FEWEST_STEPS, _USUAL_STEPS, _STEPS_PER_ROW = 500, 20_000, 3
_PENALTY_OF_MANY_ROWS, _MANY_ROWS = 0.005, 10_000
_PENALTY_OF_STATES = 0.05


@register
class Table(Recipe):
    """The default for tables. Its learning rates fade, and few rows get a smoother discriminator.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.Table(width=256))
        model.adapt(frame)
        ```

    Attributes:
        width: The units in each layer of both networks.
        depth: The number of those layers.
    """

    width: int = 128
    depth: int = 3
    generator_rate: float = 1e-3
    discriminator_rate: float = 2e-3
    betas: Sequence[float] = (0.5, 0.99)
    fading: Sequence[float] | None = (4000, 1.0)
    batch_size: int | None = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("width", "depth"):
            whole_number(name, getattr(self, name))

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        if not isinstance(codec, Tables):
            raise ValueError("The table recipe needs a DataFrame. Pass `pandas.DataFrame(array)`.")
        return (
            table.generator(*codec.layout, self.width, self.depth, seed),
            table.discriminator(codec.network_shape[0], self.width, self.depth, outputs, seed),
        )

    def default_steps(self, size: int | None) -> int:
        return min(_USUAL_STEPS, self.most_steps(size or _USUAL_STEPS))

    def most_steps(self, size: int) -> int:
        # The fewer the rows, the fewer passes over them it takes to learn them by heart.
        return max(_FEWEST_STEPS, int(size * min(_STEPS_PER_ROW, size**0.5 / 33)))

    def choose_penalties(self, codec: Codec, size: int | None) -> list[Penalty]:
        # A sharp discriminator would learn the rows of a small table, and teach them.
        weight = _PENALTY_OF_MANY_ROWS * max(1, _MANY_ROWS / (size or _MANY_ROWS)) ** 1.5
        scores = codec.layout[0] if isinstance(codec, Tables) else codec.network_shape[0]
        return [Smoothness(weight, scores, max(weight, _PENALTY_OF_STATES))]


@register
class Smoothness(Penalty):
    """R1 and R2 in one pass over a quarter of the batch, with another weight for states.

    States only ever take the values 0 and 1, so the generator needs a steady slope between them.
    """

    def __init__(self, weight: float, scores: int, state_weight: float) -> None:
        super().__init__(weight)
        self.scores, self.state_weight = scores, state_weight

    def __call__(self, gradient: Gradient, real: Tensor, fake: Tensor, uniform: Uniform) -> Tensor:
        count, size = max(1, real.shape[0] // 4), real.shape[1]
        weights = np.where(np.arange(size) < self.scores, self.weight, self.state_weight)
        slopes = gradient(ops.concatenate([real[:count], fake[:count]]))
        return ops.sum(ops.square(slopes) * ops.convert_to_tensor(weights, "float32"), axis=1)
