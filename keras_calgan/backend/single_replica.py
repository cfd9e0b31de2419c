"""`Replicas` for the backends that run one copy of the step."""

import contextlib
from collections.abc import Callable
from typing import Any


class SingleReplica:
    """See `backend.tensorflow.Replicas`."""

    count = 1
    batch_divisor = 1

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def index(self) -> Any:
        return 0

    def shard(self, batch: Any) -> Any:
        return batch

    def mean(self, value: Any) -> Any:
        return value
