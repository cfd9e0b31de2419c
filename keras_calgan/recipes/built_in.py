"""The recipes for the ready-made networks."""

import math
from collections.abc import Callable, Sequence

import keras
import numpy as np

from keras_calgan import networks
from keras_calgan.arguments import whole_number
from keras_calgan.configurable import register
from keras_calgan.data.codecs import Codec
from keras_calgan.data.conditions import Condition
from keras_calgan.networks.anchors import anchors_in
from keras_calgan.networks.blocks import Blocks
from keras_calgan.penalties import R1, Penalty
from keras_calgan.recipes.base import Networks, Recipe, Trial
from keras_calgan.types import Batch

_TRIALS_PER_ANCHOR = 32


class _ReadyMade(Recipe):
    """Passes its fields on to a function of `networks`. `None` leaves that function's default."""

    width: int | None = None
    latent_size: int | None = None
    normalization: str | None = "spectral"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("width", "latent_size"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        sizes = {name: getattr(self, name, None) for name in ("width", "depth", "latent_size")}
        return self._function()(
            codec.network_shape,
            normalization=self.normalization,
            num_classes=condition.num_classes,
            outputs=outputs,
            seed=seed,
            **{name: size for name, size in sizes.items() if size is not None},
        )

    def _function(self) -> Callable[..., Networks]:
        raise NotImplementedError


@register
class MLP(_ReadyMade):
    """`networks.mlp`, the default for vectors and series. Its anchors start from the data.

    Beside the fields of `Recipe` it has `width`, `depth`, `latent_size` and `normalization`. With
    more than three columns, `penalties="auto"` is `R1(0.2)`.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.MLP(width=128, batch_size=256))
        ```
    """

    depth: int = 3
    normalization: str | None = None
    generator_rate: float = 3e-4
    discriminator_rate: float = 2e-3
    betas: Sequence[float] = (0.5, 0.99)

    def _function(self) -> Callable[..., Networks]:
        return networks.mlp

    def start(self, networks: Networks, sample: Batch, rng: np.random.Generator) -> None:
        for anchors in anchors_in(networks[0]):
            anchors.place(*sample, rng)

    def finish(self, average_generator: keras.Model, trial: Trial) -> None:
        for anchors in anchors_in(average_generator):
            anchors.retire_strays(*trial(_TRIALS_PER_ANCHOR * anchors.slots.shape[0]))

    def choose_penalties(self, codec: Codec, size: int | None) -> list[Penalty]:
        # With many columns, an unpenalised discriminator lets tails shrink and correlations drift.
        return [R1(0.2)] if math.prod(codec.network_shape) > 3 else []


@register
class SmallCNN(_ReadyMade):
    """`networks.small_cnn`, the default for other than photographs. It needs no pretrained weights.

    Beside the fields of `Recipe` it has `width`, `latent_size` and `normalization`. A conditional
    discriminator gets a second head, which sees how alike the pictures of a batch are.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.SmallCNN(width=48))
        ```
    """

    generator_rate: float = 1e-3
    discriminator_rate: float = 3e-3
    betas: Sequence[float] = (0.0, 0.99)
    precision: str | None = "auto"

    def _function(self) -> Callable[..., Networks]:
        return networks.small_cnn

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        generator, discriminator = super().networks(codec, condition, outputs, seed)
        if not condition.uses_labels:
            return generator, discriminator
        # Without this head, a class of few pictures ends as one picture.
        blocks = Blocks(discriminator.inputs[0].shape[1:], condition.num_classes, None, seed)
        logits = discriminator([blocks.inputs, blocks.labels])
        likeness = blocks.likeness_head([(blocks.inputs, side) for side in (4, 16)], outputs)
        return generator, blocks.model([logits, likeness], discriminator.name)


@register
class StandardCNN(_ReadyMade):
    """`networks.standard_cnn` with the paper's Adam. It has the fields of `SmallCNN`.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.StandardCNN(normalization="batch"))
        ```
    """

    precision: str | None = "auto"

    def _function(self) -> Callable[..., Networks]:
        return networks.standard_cnn


@register
class ResNet(_ReadyMade):
    """`networks.resnet`, which is meant for a GPU. It has the fields of `SmallCNN`.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.ResNet(width=64))
        ```
    """

    discriminator_rate: float = 4e-4
    betas: Sequence[float] = (0.0, 0.9)
    precision: str | None = "auto"

    def _function(self) -> Callable[..., Networks]:
        return networks.resnet
