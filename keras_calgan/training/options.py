"""The arguments of `compile`, checked and in a form that can be saved."""

import dataclasses
from typing import Any

import keras

from keras_calgan import augmentation, divergences, objectives, penalties
from keras_calgan.arguments import whole_number

_MISPLACED = {
    "optimizer": "Each player has its own: pass `generator_optimizer` and "
    "`discriminator_optimizer`.",
    "loss": "The losses follow from `divergence` and `objective`: pass one of those.",
    "metrics": "Score samples with `keras_calgan.callbacks.Scores`.",
}


@dataclasses.dataclass
class Options:
    """See `CalibratedGAN.compile`."""

    divergence: Any
    objective: Any
    generator_optimizer: Any
    discriminator_optimizer: Any
    discriminator_steps: int
    update: str
    penalties: Any
    augmentation: Any
    jit_compile: bool | str
    steps_per_execution: int | str
    run_eagerly: bool

    def __post_init__(self) -> None:
        self.divergence = divergences.get(self.divergence)
        self.objective = objectives.get(self.objective)
        self.objective.check(self.divergence)
        self.generator_optimizer = keras.optimizers.get(self.generator_optimizer)
        self.discriminator_optimizer = keras.optimizers.get(self.discriminator_optimizer)
        self.discriminator_steps = whole_number("discriminator_steps", self.discriminator_steps)
        if self.steps_per_execution != "auto":
            self.steps_per_execution = whole_number("steps_per_execution", self.steps_per_execution)
        if self.update not in ("alternating", "simultaneous"):
            raise ValueError(
                f'`update` must be "alternating" or "simultaneous". Received: {self.update!r}'
            )
        if self.jit_compile not in (True, False, "auto"):
            raise ValueError(
                f'`jit_compile` must be True, False or "auto". Received: {self.jit_compile!r}'
            )
        if self.penalties != "auto":
            listed = isinstance(self.penalties, list | tuple)
            given = self.penalties if listed else [self.penalties]
            self.penalties = [penalties.get(penalty) for penalty in given if penalty]
        if self.augmentation != "auto":
            self.augmentation = augmentation.get(self.augmentation) if self.augmentation else None

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to be chosen from the data."""
        return "auto" not in (self.penalties, self.augmentation)

    def get_config(self) -> dict[str, Any]:
        return keras.saving.serialize_keras_object(dict(vars(self)))


def refuse_misplaced(arguments: dict[str, Any]) -> None:
    """Explains what replaces the arguments that an ordinary model's `compile` takes."""
    for name in arguments:
        if name not in _MISPLACED:
            valid = ", ".join(field.name for field in dataclasses.fields(Options))
            raise TypeError(f"`compile` has no argument `{name}`. It takes {valid}.")
        raise ValueError(f"`compile` does not take `{name}`. {_MISPLACED[name]}")
