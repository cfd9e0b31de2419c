"""The types that the three backends share, and the replicas of a backend that has only one."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, TypeVar

import keras

from keras_calgan.types import Tensor, TensorLike

Result = TypeVar("Result")
Outputs = TypeVar("Outputs")

Variables: TypeAlias = Sequence[keras.Variable]
# Returns the value to differentiate, and anything else that its caller wants back.
Loss: TypeAlias = Callable[..., tuple[Tensor, Result]]
# One gradient for each weight, or `None` where the loss does not depend on it.
Gradients: TypeAlias = list[Tensor | None]
# An argument of a compiled function. Labels are `None` in a model without classes.
Argument: TypeAlias = TensorLike | None
# NVIDIA's compute capability from which bfloat16 is in the hardware.
FIRST_BFLOAT16_GPU = 8


class Replicas(Protocol):
    """The devices that share each batch.

    Attributes:
        count: How many copies of the step run. Their gradients are summed.
        batch_divisor: The size of a batch must be a multiple of this.
    """

    count: int
    batch_divisor: int

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """The context in which to create variables."""

    def run(self, function: Callable[..., Result], *arguments: Argument) -> Result:
        """Runs `function` on every replica, and returns the first one's result."""

    def index(self) -> Tensor | int:
        """The number of the replica that is running."""

    def shard(self, batch: Tensor) -> Tensor:
        """Returns this replica's part of a batch that all replicas hold."""

    def mean(self, value: Tensor) -> Tensor:
        """Averages a value over the replicas."""


class SingleReplica:
    """`Replicas` where one copy of the step runs."""

    count = 1
    batch_divisor = 1

    def scope(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def run(self, function: Callable[..., Result], *arguments: Argument) -> Result:
        return function(*arguments)

    def index(self) -> Tensor | int:
        return 0

    def shard(self, batch: Tensor) -> Tensor:
        return batch

    def mean(self, value: Tensor) -> Tensor:
        return value
