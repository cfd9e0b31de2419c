"""`Recipe`: networks, together with the tuning that they need."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Self, dataclass_transform

import keras
import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.augmentation import Augmentation
from keras_calgan.augmentation import parse as parse_augmentation
from keras_calgan.configurable import Configurable, Identifier, register
from keras_calgan.data.codecs import Codec
from keras_calgan.data.conditions import Condition
from keras_calgan.penalties import Penalties, Penalty
from keras_calgan.penalties import parse as parse_penalties
from keras_calgan.precision import PRECISIONS, building_in
from keras_calgan.recipes.fading import FadingAdam
from keras_calgan.types import Batch, Config

Networks = tuple[keras.Model, keras.Model]
# `trial(count)` returns noise, its labels, and the discriminator's logits for what they generate.
Trial = Callable[[int], tuple[np.ndarray, np.ndarray | None, np.ndarray]]
_SMALL_DATA = 5_000


@dataclass_transform(kw_only_default=True)
@dataclasses.dataclass(kw_only=True, repr=False)
class Recipe(Configurable):
    """Networks for a kind of data, with their optimizers and regularisers.

    Change any field and keep the rest, as in `kc.recipes.SmallCNN(width=48)`. For a recipe of your
    own, define `networks`. A subclass is a dataclass: its annotated attributes are new fields, and
    are saved with the model. What you pass to `compile` or `fit` comes before a recipe's choice.

    Example:
        ```python
        @keras.saving.register_keras_serializable("mine")
        class Shallow(kc.recipes.Recipe):
            units: int = 32
            generator_rate: float = 1e-3

            def networks(self, codec, condition, outputs, seed):
                def stack(before, after):
                    hidden, last = keras.layers.Dense(self.units, "relu"), keras.layers.Dense(after)
                    return keras.Sequential([keras.Input((before,)), hidden, last])

                (columns,) = codec.network_shape
                return stack(8, columns), stack(columns, outputs)


        model = kc.CalibratedGAN(architecture=Shallow(units=16))
        model.adapt(points)
        ```

    Attributes:
        generator_rate: Adam's learning rate for the generator.
        discriminator_rate: Likewise.
        betas: Adam's two betas.
        fading: `(start, power)` multiplies both rates by `(start / step) ** power` after that step.
        batch_size: For data that is not in batches. By default 32 images or series, or 64 vectors.
        penalties: Penalties, their names, or `"auto"` to choose by the data.
        augmentation: An augmentation, `None`, or `"auto"`: adaptive for at most 5,000 images.
        precision: The networks' dtype policy, such as `"float32"`, or `None` for Keras' own.
            `"auto"`, the default for pictures, trains in bfloat16 on hardware that has it.
    """

    generator_rate: float = 2e-4
    discriminator_rate: float = 2e-4
    betas: Sequence[float] = (0.5, 0.999)
    fading: Sequence[float] | None = None
    batch_size: int | None = None
    penalties: Penalties = "auto"
    augmentation: Identifier[Augmentation] | None = "auto"
    precision: str | None = None

    def __init_subclass__(cls) -> None:
        # Without an annotation, a new default for an inherited field would be ignored.
        for field in dataclasses.fields(cls):
            if field.name in vars(cls):
                cls.__annotations__.setdefault(field.name, field.type)
        dataclasses.dataclass(cls, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name in ("generator_rate", "discriminator_rate"):
            if not 0 < getattr(self, name) < 1:
                raise ValueError(
                    f"`{name}` must be between 0 and 1. Received: {getattr(self, name)}"
                )
        self.betas = tuple(self.betas)
        if self.fading is not None:
            start, power = self.fading
            self.fading = whole_number("fading", start), power
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size)
        if self.precision not in (None, *PRECISIONS):
            raise ValueError(
                f"`precision` must be one of {', '.join(PRECISIONS)}. Received: {self.precision!r}"
            )
        self.penalties = parse_penalties(self.penalties)
        self.augmentation = parse_augmentation(self.augmentation)

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        """Returns a generator and a discriminator for examples of `codec.network_shape`.

        Args:
            codec: It has learned the data's units.
            condition: If its `num_classes` is set, both networks take `[inputs, labels]`.
            outputs: How many logits the objective needs for each example or position.
            seed: For the initial weights.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `networks`.")

    def start(self, networks: Networks, sample: Batch, rng: np.random.Generator) -> None:
        """Sets weights of the new generator and discriminator from a sample of the encoded data."""

    def finish(self, average_generator: keras.Model, trial: Trial) -> None:
        """Adjusts the average generator's non-trainable weights, before it is used."""

    def judge(self, discriminator: keras.Model) -> keras.Model | None:
        """Returns a fixed network from encoded examples to features, by which runs are scored."""
        return None

    @property
    def truncated_noise(self) -> slice:
        """The coordinates of the noise that `truncation` shrinks."""
        return slice(None)

    def default_steps(self, size: int | None) -> int | None:
        """The steps for a `fit` or a run that is given no budget, if the recipe knows them."""
        return None

    def most_steps(self, size: int) -> int | None:
        """The steps after which a timed run would only learn its examples by heart, if known."""
        return None

    def optimizers(self) -> tuple[keras.Optimizer, keras.Optimizer]:
        """Returns the generator's optimizer and the discriminator's."""
        adam = functools.partial(FadingAdam, *self.fading) if self.fading else keras.optimizers.Adam
        generator, discriminator = (
            adam(learning_rate=rate, beta_1=self.betas[0], beta_2=self.betas[1], epsilon=1e-8)
            for rate in (self.generator_rate, self.discriminator_rate)
        )
        return generator, discriminator

    def choose_penalties(self, codec: Codec, size: int | None) -> list[Penalty]:
        """Settles `penalties="auto"`, for data of `size` examples or without end."""
        return []

    def choose_augmentation(self, codec: Codec, size: int | None) -> Augmentation | None:
        """Settles `augmentation="auto"`, likewise."""
        pictures = codec.is_image and len(codec.network_shape) == 3
        return Augmentation() if pictures and size is not None and size <= _SMALL_DATA else None

    def replace(self, **fields: object) -> Self:
        """Returns a copy with some fields changed."""
        if unknown := sorted(set(fields) - set(self.get_config())):
            raise ValueError(
                f"{type(self).__name__} has no field `{unknown[0]}`. "
                f"It has {', '.join(self.get_config())}."
            )
        return dataclasses.replace(self, **fields)  # type: ignore[arg-type]

    def build(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        """Calls `networks` in the recipe's precision."""
        with building_in(self.precision):
            return self.networks(codec, condition, outputs, seed)

    def get_config(self) -> Config:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@register
class Plain(Recipe):
    """What networks of your own get: the paper's Adam, and no regulariser.

    Example:
        ```python
        model = kc.CalibratedGAN(*kc.networks.mlp(2))
        assert model.recipe == kc.recipes.Plain()
        ```
    """

    penalties: Penalties = None
    augmentation: Identifier[Augmentation] | None = None

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        raise ValueError("`Plain` has no networks. Pass your own, or another `architecture`.")
