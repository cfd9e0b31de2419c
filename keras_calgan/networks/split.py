"""A discriminator in two parts: a frozen front, and heads that train."""

from typing import Self

import keras

from keras_calgan.configurable import register
from keras_calgan.types import Config


@register
class SplitDiscriminator(keras.Model):
    """A discriminator whose first part never changes, such as a pretrained network.

    A step runs the front once on the generated examples, and both players use that pass. They
    therefore see the same augmentation of them.

    Example:
        ```python
        pixels = keras.Input((8, 8, 3))
        fine = keras.layers.Conv2D(8, 3, activation="relu")(pixels)
        front = keras.Model(pixels, [fine, keras.layers.AveragePooling2D(2)(fine)])
        maps = [keras.Input(output.shape[1:]) for output in front.outputs]
        heads = keras.Model(maps, [keras.layers.Conv2D(1, 3)(x) for x in maps])

        generator, _ = kc.networks.small_cnn((8, 8, 3))
        model = kc.CalibratedGAN(generator, kc.networks.SplitDiscriminator(front, heads))
        ```

    Args:
        front: Maps examples to one or more features. It is frozen, and runs in inference mode.
        heads: Maps those features, followed by the labels of a conditional model, to logits.
    """

    def __init__(self, front: keras.Model, heads: keras.Model, name: str | None = None) -> None:
        if not (getattr(front, "inputs", None) and getattr(heads, "inputs", None)):
            raise ValueError("The front and the heads must each start with `keras.Input`.")
        front.trainable = False
        examples = keras.Input(front.inputs[0].shape[1:])
        features = keras.tree.flatten(front(examples, training=False))
        labels = [keras.Input(x.shape[1:], dtype=x.dtype) for x in heads.inputs[len(features) :]]
        outputs = heads([*features, *labels] if len(heads.inputs) > 1 else features[0])
        super().__init__([examples, *labels] if labels else examples, outputs, name=name)
        self.front, self.heads = front, heads

    def get_config(self) -> Config:
        parts = {"front": self.front, "heads": self.heads, "name": self.name}
        return keras.saving.serialize_keras_object(parts)

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))
