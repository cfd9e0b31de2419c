"""The arguments of `compile`: as requested, and as the data and the recipe settle them."""

import dataclasses
from typing import Literal

import keras

from keras_calgan import augmentation, penalties
from keras_calgan.arguments import whole_number
from keras_calgan.augmentation import Augmentation
from keras_calgan.data.codecs import Codec
from keras_calgan.divergences import Divergence
from keras_calgan.keras_internals import portable
from keras_calgan.objectives import Objective
from keras_calgan.penalties import Penalty
from keras_calgan.recipes import Recipe
from keras_calgan.types import Config

_MISPLACED = {
    "optimizer": "Each player has its own: pass `generator_optimizer` and "
    "`discriminator_optimizer`.",
    "loss": "The losses follow from `divergence` and `objective`: pass one of those.",
    "metrics": "Score samples with `keras_calgan.callbacks.Scores`.",
}


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a step does, with nothing left to choose."""

    divergence: Divergence
    objective: Objective
    discriminator_steps: int
    simultaneous: bool
    penalties: list[Penalty]
    augmentation: Augmentation | None


@dataclasses.dataclass(frozen=True)
class Options:
    """What `CalibratedGAN.compile` was asked for. `"auto"` and `None` leave a choice open."""

    divergence: Divergence
    objective: Objective
    generator_optimizer: keras.Optimizer | None
    discriminator_optimizer: keras.Optimizer | None
    discriminator_steps: int
    update: str
    penalties: Literal["auto"] | list[Penalty]
    augmentation: Literal["auto"] | Augmentation | None
    jit_compile: Literal["auto"] | bool
    steps_per_execution: Literal["auto"] | int
    run_eagerly: bool

    def __post_init__(self) -> None:
        self.objective.check(self.divergence)
        whole_number("discriminator_steps", self.discriminator_steps)
        if self.steps_per_execution != "auto":
            whole_number("steps_per_execution", self.steps_per_execution)
        if self.update not in ("alternating", "simultaneous"):
            raise ValueError(
                f'`update` must be "alternating" or "simultaneous". Received: {self.update!r}'
            )
        if self.jit_compile not in (True, False, "auto"):
            raise ValueError(
                f'`jit_compile` must be True, False or "auto". Received: {self.jit_compile!r}'
            )

    def settle(self, recipe: Recipe, codec: Codec, size: int | None) -> Plan:
        """Lets the recipe make the open choices, for data of `size` examples or without end."""
        penalized = (
            penalties.parse(recipe.penalties) if self.penalties == "auto" else self.penalties
        )
        augmented = self.augmentation
        if augmented == "auto":
            augmented = augmentation.parse(recipe.augmentation)
        if augmented == "auto":
            augmented = recipe.choose_augmentation(codec, size)
        if augmented is not None and len(codec.network_shape) != 3:
            raise ValueError(
                "Augmentation needs images of shape (height, width, channels). Received: "
                f"{codec.network_shape}. Pass `augmentation=None`."
            )
        return Plan(
            self.divergence,
            self.objective,
            int(self.discriminator_steps),
            self.update == "simultaneous",
            recipe.choose_penalties(codec, size) if penalized == "auto" else penalized,
            augmented,
        )

    def get_config(self) -> Config:
        return portable(keras.saving.serialize_keras_object(dict(vars(self))))


def refuse_misplaced(arguments: dict[str, object]) -> None:
    """Explains what replaces the arguments that an ordinary model's `compile` takes."""
    for name in arguments:
        if name not in _MISPLACED:
            valid = ", ".join(field.name for field in dataclasses.fields(Options))
            raise TypeError(f"`compile` has no argument `{name}`. It takes {valid}.")
        raise ValueError(f"`compile` does not take `{name}`. {_MISPLACED[name]}")
