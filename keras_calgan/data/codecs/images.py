"""The codec for images: every value shares one range."""

from typing import Literal

import numpy as np

from keras_calgan.configurable import register
from keras_calgan.data.codecs.base import Scaled
from keras_calgan.data.ranges import OVERSHOOT, infer_range
from keras_calgan.data.resizing import check_channels_last
from keras_calgan.data.survey import Survey
from keras_calgan.types import DataRange, Shape

# Bytes that stay below this are the levels of a mask, and not a nearly black picture.
MASK_LEVELS = 16
_SMALLEST_PHOTO, _SMALLEST_GREY_PHOTO = 32, 64
# Fewer images than this may well cover only a part of their range.
_IMAGES_THAT_SHOW_THEIR_RANGE = 32


def is_picture(shape: Shape) -> bool:
    """Whether an image of this shape can be shown as grey, RGB or RGBA."""
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))


@register
class Images(Scaled):
    """Images with their channels last, mapped from their range onto the generator's.

    Example:
        ```python
        model = kc.CalibratedGAN(codec=kc.data.Images(data_range=(0, 255)))
        model.adapt(images)
        ```

    Args:
        data_range: `"auto"` reads the range from the data. Or `(low, high)`, or `None` to pass the
            values on unchanged.
        mirror: Whether training also sees each image flipped left to right. Samples then come in
            both directions, which suits most photographs and spoils text.
    """

    is_image = True

    def __init__(self, data_range: DataRange = "auto", mirror: bool = False) -> None:
        super().__init__(data_range)
        self.mirror = mirror

    def learn(self, data: Survey) -> None:
        super().learn(data)
        self.inferred = self._stated == "auto"
        if (
            self.inferred
            and data.dtype.kind in "iu"
            and 0 <= data.minimum < data.maximum < MASK_LEVELS
        ):
            self.data_range = (0.0, float(data.maximum))
        elif self.inferred:
            self.data_range = infer_range(data.extremes)

    @property
    def default_recipe(self) -> str:
        check_channels_last(self.shape)
        sides, channels = self.shape[:2], self.shape[2:]
        # Other grey images are masks or measurements, which the pretrained network has not seen.
        grey = channels in ((), (1,)) and self.dtype == "uint8" and self.data_range == (0, 255)
        smallest = _SMALLEST_GREY_PHOTO if grey else _SMALLEST_PHOTO
        large = len(sides) == 2 and max(sides) >= smallest and min(sides) >= smallest / 2
        if large and (grey or channels in ((3,), (4,))):
            return "photo"
        return "small_cnn" if len(self.shape) in (2, 3) else "mlp"

    @property
    def plot(self) -> Literal["image_grid", "series", "scatter"]:
        return "image_grid" if is_picture(self.shape) else "scatter"

    def check(self, data: Survey) -> None:
        """Also refuses data that would fit inside the range but is plainly on another scale."""
        super().check(data)
        self._check_dtype(data.dtype)
        self._check_range(data.minimum, data.maximum)
        if not self.inferred or self.data_range is None or data.dtype.kind != "f":
            return
        low, high = data.minimum, data.maximum
        near_black = self.data_range[1] > 1 and 0 < high <= 1 + OVERSHOOT
        half_empty = self.data_range[0] < 0 <= low < high
        if near_black or (half_empty and len(data.sample) >= _IMAGES_THAT_SHOW_THEIR_RANGE):
            raise ValueError(
                f"The model was fitted to data in the range {self.data_range}, but these values "
                f"run from {low:g} to {high:g}. Rescale them to match."
            )

    def encode(self, examples: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        self._check_dtype(examples.dtype)
        if self.mirror and rng is not None:
            examples = examples.copy()
            for image in examples:
                if rng.random() < 0.5:
                    image[...] = image[:, ::-1]
                rng.bit_generator.advance(image.size - 1)  # type: ignore[attr-defined]
        return super().encode(examples, rng)

    @property
    def _working_dtype(self) -> str:
        # Exact enough for pixels, and twice as fast.
        return "float32" if self.inferred else super()._working_dtype

    def _check_dtype(self, dtype: np.dtype) -> None:
        both_float = dtype.kind == np.dtype(self.dtype).kind == "f"
        if self.data_range is not None and dtype != self.dtype and not both_float:
            raise ValueError(
                f"The model was fitted to {self.dtype} data in the range {self.data_range}. "
                f"Received {dtype}. Convert it to the same dtype and scale."
            )
