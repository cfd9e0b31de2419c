"""The aliases and protocols that the package's signatures are written in."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Tensor(Protocol):
    """A tensor of the Keras backend in use, whether eager, traced or symbolic."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: "Index", /) -> "Tensor": ...
    def __neg__(self) -> "Tensor": ...
    def __add__(self, other: "Operand", /) -> "Tensor": ...
    def __radd__(self, other: "Operand", /) -> "Tensor": ...
    def __sub__(self, other: "Operand", /) -> "Tensor": ...
    def __rsub__(self, other: "Operand", /) -> "Tensor": ...
    def __mul__(self, other: "Operand", /) -> "Tensor": ...
    def __rmul__(self, other: "Operand", /) -> "Tensor": ...
    def __truediv__(self, other: "Operand", /) -> "Tensor": ...
    def __rtruediv__(self, other: "Operand", /) -> "Tensor": ...
    def __pow__(self, other: "Operand", /) -> "Tensor": ...
    def __lt__(self, other: "Tensor | float", /) -> "Tensor": ...
    def __gt__(self, other: "Tensor | float", /) -> "Tensor": ...


Operand: TypeAlias = Tensor | np.ndarray | float
Index: TypeAlias = int | slice | Tensor | tuple[object, ...] | None
TensorLike: TypeAlias = Tensor | ArrayLike

Shape: TypeAlias = tuple[int, ...]
Range: TypeAlias = tuple[float, float]
# The `data_range` argument, as users give it.
DataRange: TypeAlias = Literal["auto"] | Sequence[float] | None
FilePath: TypeAlias = str | os.PathLike[str]
# What `get_config` returns, and what JSON can hold.
Config: TypeAlias = dict[str, Any]
# Saved state: a tree of JSON's values and NumPy arrays, all under names.
State: TypeAlias = dict[str, Any]
Logs: TypeAlias = dict[str, float]

# Examples as users get them: an array, or the rows of a table.
Samples: TypeAlias = np.ndarray | pd.DataFrame
# Examples, with their labels if they have any.
Batch: TypeAlias = tuple[np.ndarray, np.ndarray | None]
# Classes as users give them: one or many indices, names or one-hot rows.
Labels: TypeAlias = TensorLike | Sequence[int | str]


class Source(Protocol):
    """Data as the library reads it: passes over batches of NumPy examples and labels."""

    @property
    def size(self) -> int | None:
        """The number of examples, if it is known without reading them."""

    @property
    def batch_count(self) -> int | None:
        """The number of batches in a pass, if it is known."""

    @property
    def class_names(self) -> Sequence[str] | None:
        """What the data calls the classes that its labels number."""

    @property
    def has_own_batches(self) -> bool:
        """Whether the user chose the size of its batches, so that a recipe must not."""

    def batches(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """Yields one pass. `rng` shuffles the batches, where that can be done."""

    def preview(self) -> Iterator[Batch]:
        """Yields batches that show what the data is like, without using them up."""


# All that `fit` takes: an array, `(examples, labels)`, a DataFrame, a dataset or an iterator.
Data: TypeAlias = TensorLike | Source | Mapping[str, TensorLike] | Iterable[object]
