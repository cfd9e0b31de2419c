"""Class labels, as people give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def class_indices(
    labels: Any,
    num_classes: int,
    class_names: Sequence[str] | None = None,
    source_names: Sequence[str] | None = None,
) -> np.ndarray:
    """Returns int32 indices for labels that are indices, one-hot rows or class names.

    `source_names` are what the data calls its own indices, which must mean the same classes.
    """
    renumbered = set(class_names or ()) & set(source_names or ())
    if any(
        list(class_names or ()).index(x) != list(source_names or ()).index(x) for x in renumbered
    ):
        raise ValueError(
            f"The data's classes are {source_names}, but the model's are {class_names}. "
            "Give the data the same classes, in the same order."
        )
    if labels is None:
        raise ValueError(
            f"The model has {num_classes} classes, but the data has no labels. Give `(x, label)` "
            "pairs, or a folder with one subfolder for each class."
        )
    labels = np.atleast_1d(labels)
    if labels.dtype.kind in "US":
        indices = {name: index for index, name in enumerate(class_names or ())}
        names = labels.astype(str).ravel().tolist()
        if unknown := sorted(set(names) - set(indices)):
            raise ValueError(
                f"Unknown class {unknown[0]!r}. Use one of {list(indices)}, or an index from 0 "
                f"to {num_classes - 1}."
            )
        labels = np.array([indices[name] for name in names])
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    elif labels.shape[1:] == (num_classes,) and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or not np.isin(labels, np.arange(num_classes)).all():
        raise ValueError(
            f"Class labels must be whole numbers from 0 to {num_classes - 1}. Received shape "
            f"{labels.shape} with values from {labels.min()} to {labels.max()}. "
            "Renumber them, or change `num_classes`."
        )
    return labels.astype("int32")


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())
