"""Differentiable augmentation of all that the discriminator sees, real or generated."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from keras import ops

from keras_calgan.configurable import Configurable, Identifier, register, resolve
from keras_calgan.types import Tensor

Uniform = Callable[..., Tensor]

__all__ = ["MAX_STRENGTH", "Augmentation", "get"]

# While each transform is sometimes skipped, only the data itself looks like the data once
# augmented, so the generator cannot learn a transform (Karras et al., 2020).
MAX_STRENGTH = 0.85


def _translate(images: Tensor, active: Tensor, uniform: Uniform) -> Tensor:
    for axis, pattern in ((1, "bij,bjwc->biwc"), (2, "bij,bhjc->bhic")):
        side = images.shape[axis]
        shift = ops.round(active * (2 * uniform() - 1) * (side / 8 + 0.49))
        positions = ops.arange(side, dtype="float32")
        # A product with a shifted identity has the cheap, exact gradients that a gather lacks.
        moves = ops.equal(positions[None, :, None] + shift[:, None, None], positions[None, None, :])
        images = ops.einsum(pattern, ops.cast(moves, "float32"), images)
    return images


def _cut_out(images: Tensor, active: Tensor, uniform: Uniform) -> Tensor:
    rows, columns = (
        ops.cast(
            ops.abs(ops.arange(side, dtype="float32") - side * uniform(1)) < side / 4, "float32"
        )
        for side in images.shape[1:3]
    )
    hole = active[:, None, None] * rows[:, :, None] * columns[:, None, :]
    return images * (1 - hole[..., None])


def _jitter_color(images: Tensor, active: Tensor, uniform: Uniform, amount: float = 1.0) -> Tensor:
    def change() -> Tensor:
        return active[:, None, None, None] * (uniform(1, 1, 1) - 0.5) * amount

    images = images + 2 * change() * (images - ops.mean(images, axis=-1, keepdims=True))
    images = images + change() * (images - ops.mean(images, axis=(1, 2, 3), keepdims=True))
    return images + change()


_TRANSFORMS: dict[str, Callable[[Tensor, Tensor, Uniform], Tensor]] = {
    "color": _jitter_color,
    "mild_color": functools.partial(_jitter_color, amount=0.3),
    "translation": _translate,
    "cutout": _cut_out,
}


@register
class Augmentation(Configurable):
    """Random transforms that keep a discriminator from memorising a small set of images.

    Example:
        ```python
        shifts = kc.augmentation.Augmentation(["translation"], strength=0.5)
        image_model.compile(augmentation=shifts)
        ```

    Args:
        transforms: Any of `"color"`, `"mild_color"`, `"translation"` and `"cutout"`. Nothing
            is ever mirrored.
        strength: The chance that each transform is applied to an image, at most 0.85. With
            `"adaptive"` it rises while the discriminator separates too well, and falls otherwise.
        target: The mean sign of the real examples' logits that an adaptive strength aims for.
        adaptation_examples: How many examples it takes for the strength to move by 1.
    """

    def __init__(
        self,
        transforms: Sequence[str] = ("color", "translation", "cutout"),
        strength: float | str = "adaptive",
        target: float = 0.2,
        adaptation_examples: int = 20_000,
    ) -> None:
        if isinstance(transforms, str) or not set(transforms) <= set(_TRANSFORMS):
            raise ValueError(
                f"`transforms` must be a list of {', '.join(_TRANSFORMS)}. Received: {transforms!r}"
            )
        if strength != "adaptive" and (
            isinstance(strength, str) or not 0 <= strength <= MAX_STRENGTH
        ):
            raise ValueError(
                f'`strength` must be "adaptive" or between 0 and {MAX_STRENGTH}; above that the '
                f"generator could learn the transforms. Received: strength={strength!r}"
            )
        self.transforms = tuple(transforms)
        self.strength = strength
        self.target = target
        self.adaptation_examples = adaptation_examples

    def __call__(self, images: Tensor, strength: Tensor | float, uniform: Uniform) -> Tensor:
        """Transforms a batch. `uniform(*shape)` draws numbers in [0, 1) for each example."""
        for name in self.transforms:
            images = _TRANSFORMS[name](images, ops.cast(uniform() < strength, "float32"), uniform)
        return images

    def next_strength(self, strength: Tensor, separation: Tensor, batch_size: int) -> Tensor:
        """Returns the strength after a step in which real logits had this mean sign."""
        if self.strength != "adaptive":
            return ops.array(self.strength, "float32")
        change = ops.sign(separation - self.target) * (batch_size / self.adaptation_examples)
        return ops.clip(strength + change, 0, MAX_STRENGTH)


def get(identifier: Identifier[Augmentation]) -> Augmentation:
    """Returns the `Augmentation` for `"adaptive"`, a config or an instance.

    Example:
        ```python
        augmentation = kc.augmentation.get("adaptive")
        ```
    """
    return resolve(identifier, Augmentation, {"adaptive": Augmentation})


def parse(given: Identifier[Augmentation] | None) -> Literal["auto"] | Augmentation | None:
    """Reads the `augmentation` argument of `compile` and of a recipe."""
    return "auto" if given == "auto" else get(given) if given else None
