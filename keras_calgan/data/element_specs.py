"""Telling from a `tf.data.Dataset`'s element spec whether it is batched."""

from typing import Any


def is_batched(examples: Any, labels: Any, example_shape: tuple[int, ...] | None) -> bool:
    """Whether the specs describe batches. `example_shape` is the generator's, if there is one."""
    if examples.shape.rank is None:
        return True
    shape = tuple(examples.shape)
    if len(shape) == 3 and shape[:2] == (None, None) and shape[2] in (1, 3, 4):
        raise ValueError(
            f"The dataset's images have no fixed size: {shape}. Resize and batch them, "
            "or use `keras_calgan.data.load(name, image_size=64)`."
        )
    if not shape or (labels is not None and getattr(labels, "shape", None) == ()):
        return False
    if shape[0] is None or len(shape) >= 4:
        return shape != example_shape
    if example_shape is not None:
        return shape not in (example_shape, example_shape[:-1], (*example_shape, 1))
    if len(shape) == 2 and (shape[0] == shape[1] or examples.dtype.is_unsigned):
        raise ValueError(
            f"Cannot tell whether an element of shape {shape} is one image or a batch of vectors. "
            "Batch the dataset with `dataset.batch(64)`, without `drop_remainder`."
        )
    return len(shape) == 2 or (len(shape) == 3 and shape[-1] not in (1, 3, 4))
