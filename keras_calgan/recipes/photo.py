"""The recipe for photographs."""

from collections.abc import Sequence

import numpy as np

from keras_calgan import backend
from keras_calgan.augmentation import Augmentation
from keras_calgan.configurable import register
from keras_calgan.data.codecs import Codec
from keras_calgan.data.conditions import Condition
from keras_calgan.networks import photo, resnet18
from keras_calgan.networks.blocks import image_shape
from keras_calgan.recipes.base import Networks, Recipe
from keras_calgan.types import Batch


@register
class Photo(Recipe):
    """Photo."""

    width: int | None = None
    depth: int | None = None
    latent_size: int = 32
    weights: str | None = None
    generator_rate: float = 4e-4
    discriminator_rate: float = 1e-3
    betas: Sequence[float] = (0.0, 0.99)
    batch_size: int | None = 16

    def networks(self, codec: Codec, condition: Condition, outputs: int, seed: int) -> Networks:
        shape, classes = image_shape(codec.network_shape), condition.num_classes
        width, depth, front = (64, 1, 256) if backend.has_accelerator() else (32, 0, 128)
        width, depth = self.width or width, depth if self.depth is None else self.depth
        return (
            photo.generator(shape, width, depth, self.latent_size, classes, seed),
            photo.discriminator(shape, front, classes, outputs, seed),
        )

    def start(self, networks: Networks, sample: Batch, rng: np.random.Generator) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file
        arrays = load_file(hf_hub_download(resnet18.REPOSITORY, "model.safetensors"))
        photo.start(networks[1].front, arrays, sample[0])

    def choose_augmentation(self, codec: Codec, size: int | None) -> Augmentation | None:
        return Augmentation(photo.X("AUG", "mild_color,translation").split(","), photo.X("AS", 0.8))
