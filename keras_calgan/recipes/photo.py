"""The recipe for photographs."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_calgan import backend
from keras_calgan.arguments import whole_number
from keras_calgan.augmentation import Augmentation
from keras_calgan.configurable import register
from keras_calgan.data.codecs import Codec
from keras_calgan.data.conditions import Condition
from keras_calgan.networks import photo, resnet18
from keras_calgan.networks.blocks import image_shape
from keras_calgan.networks.pretrained_weights import read_weights
from keras_calgan.recipes.base import Networks, Recipe
from keras_calgan.types import Batch, Config


@register
class Photo(Recipe):
    """Learns from pretrained features: the default for colour from 32 pixels, and grey from 64.

    The discriminator starts with a frozen ResNet-18. Its weights, under the Apache-2.0 licence, are
    fetched once from `timm/resnet18.a1_in1k` on Hugging Face, and then saved with the model.

    Example:
        ```python
        model = kc.CalibratedGAN(architecture=kc.recipes.Photo(width=48))
        ```

    Attributes:
        width: The generator's channels at half resolution: 32 on a CPU, 64 on an accelerator.
        depth: Its extra convolutions at each smaller size: 1 on a CPU, 2 on an accelerator.
        latent_size: The noise dimensions that decide the picture. Further ones give it grain.
        weights: The path of that repository's `model.safetensors`, for use without a network.
            It is not saved with the model.
    """

    width: int | None = None
    depth: int | None = None
    latent_size: int = 64
    weights: str | None = None
    generator_rate: float = 1e-3
    discriminator_rate: float = 2e-3
    betas: Sequence[float] = (0.0, 0.99)
    fading: Sequence[float] | None = (2000, 0.5)
    batch_size: int | None = 16
    precision: str | None = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("width", 1), ("depth", 0), ("latent_size", 1)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least)

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        shape, classes = image_shape(codec.network_shape), condition.num_classes
        width, depth, front = (64, 2, 256) if backend.has_accelerator() else (32, 1, 128)
        width, depth = self.width or width, depth if self.depth is None else self.depth
        return (
            photo.generator(shape, width, depth, self.latent_size, classes, seed),
            photo.discriminator(shape, front, classes, outputs, seed),
        )

    def start(self, networks: Networks, sample: Batch, rng: np.random.Generator) -> None:
        advice = (
            "Give its path as `--weights` or `Photo(weights=...)`. Or do without it, for worse "
            'pictures: `--architecture small_cnn`, or `architecture="small_cnn"`.'
        )
        arrays = read_weights(resnet18.REPOSITORY, self.weights, advice)
        if not resnet18.is_in(arrays):
            raise ValueError(f"{self.weights} does not hold {resnet18.REPOSITORY}. {advice}")
        photo.start(networks[1].front, arrays, sample[0])

    def judge(self, discriminator: keras.Model) -> keras.Model:
        return photo.pooled_features(discriminator.front)

    @property
    def truncated_noise(self) -> slice:
        return slice(self.latent_size)

    def get_config(self) -> Config:
        return super().get_config() | {"weights": None}  # A path would tell of its user's machine.

    def choose_augmentation(self, codec: Codec, size: int | None) -> Augmentation | None:
        return Augmentation(["mild_color", "translation"], strength=0.8)
