"""JAX: pure functions of the variables' values. `tensorflow.py` documents each function."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras

from keras_calgan.backend.interface import (
    FIRST_BFLOAT16_GPU,
    Argument,
    Gradients,
    Loss,
    Outputs,
    Replicas,
    Result,
    SingleReplica,
    Variables,
)
from keras_calgan.types import Tensor

Values = list[jax.Array]
Updates = dict[int, jax.Array]


def _values(variables: Variables) -> Values:
    return [variable.value for variable in variables]


def _run(
    function: Callable[[], Result],
    state: Variables,
    weights: Variables = (),
    values: Sequence[jax.Array] = (),
) -> tuple[Result, Updates]:
    """Runs `function` with `weights` set to `values`. Returns what it assigned, by position."""
    # A scope does not inherit from the one around it, so the whole state is mapped anew.
    mapping = [*zip(state, _values(state), strict=True), *zip(weights, values, strict=True)]
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        before = _values(state)
        result = function()
    after = map(scope.get_current_value, state)
    return result, {i: new for i, new in enumerate(after) if new is not before[i]}


def _assign(state: Variables, updates: Updates) -> None:
    for position, value in updates.items():
        state[position].assign(value)


def _gradient(
    loss: Callable[[Outputs], tuple[tuple[Tensor, Result], Updates]],
    inputs: Outputs,
    state: Variables,
) -> tuple[Outputs, Result]:
    def flattened(inputs: Outputs) -> tuple[Tensor, tuple[Result, Updates]]:
        (value, extras), updates = loss(inputs)
        return value, (extras, updates)

    gradients, (extras, updates) = jax.grad(flattened, has_aux=True)(inputs)
    _assign(state, updates)
    return gradients, extras


def discriminator_gradients(
    loss: Loss[Result], weights: Variables, state: Variables
) -> tuple[Gradients, Result]:
    return _gradient(lambda values: _run(loss, state, weights, values), _values(weights), state)


def generator_pass(
    generate: Callable[[], Outputs], weights: Variables, state: Variables
) -> tuple[Outputs, Callable[[Loss[Any]], tuple[Gradients, Any]]]:
    outputs, pull_back, updates = jax.vjp(
        lambda values: _run(generate, state, weights, values), _values(weights), has_aux=True
    )
    _assign(state, updates)

    def gradients(loss: Loss[Result]) -> tuple[Gradients, Result]:
        cotangent, extras = _gradient(lambda x: _run(lambda: loss(x), state), outputs, state)
        return pull_back(cotangent)[0], extras

    return outputs, gradients


def input_gradient(
    function: Callable[[jax.Array], jax.Array], inputs: jax.Array, state: Variables = ()
) -> jax.Array:
    return _gradient(lambda x: _run(lambda: (function(x).sum(), None), state), inputs, state)[0]


def apply_gradients(optimizer: keras.Optimizer, gradients: Gradients, weights: Variables) -> None:
    # `apply` would leak a tracer out of the loss-scaled optimizer's `cond`.
    new_weights, new_slots = optimizer.stateless_apply(
        _values(optimizer.variables), gradients, _values(weights)
    )
    _assign([*weights, *optimizer.variables], dict(enumerate([*new_weights, *new_slots])))


def compile_function(
    function: Callable[..., Result], state: Variables, jit: bool = False, eager: bool = False
) -> Callable[..., Result]:
    def pure(values: Values, *arrays: Argument) -> tuple[Result, Updates]:
        return _run(lambda: function(*arrays), state, state, values)

    compiled = jax.jit(pure)

    def call(*arrays: Argument) -> Result:
        with jax.disable_jit(eager):
            result, updates = compiled(_values(state), *arrays)
        _assign(state, updates)
        return result

    return call


def sum_over_steps(
    step: Callable[[jax.Array], jax.Array], count: jax.Array | int, size: int, state: Variables
) -> jax.Array:
    def body(index: jax.Array, carry: tuple[Values, jax.Array]) -> tuple[Values, jax.Array]:
        values, total = carry
        result, updates = _run(lambda: step(index), state, state, values)
        return [updates.get(i, value) for i, value in enumerate(values)], total + result

    values, total = jax.lax.fori_loop(0, count, body, (_values(state), jax.numpy.zeros(size)))
    _assign(state, dict(enumerate(values)))
    return total


def is_tracing(tensor: jax.Array) -> bool:
    return isinstance(tensor, jax.core.Tracer)


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    # NVIDIA's is like "9.0", and AMD's like "gfx942".
    major = getattr(device, "compute_capability", "").partition(".")[0]
    return device.platform == "tpu" or (major.isdigit() and int(major) >= FIRST_BFLOAT16_GPU)


def has_slow_convolutions() -> bool:
    return False


def can_use_xla() -> bool:
    return True


def supports_float64() -> bool:
    return jax.dtypes.canonicalize_dtype("float64") == "float64"


def use_all_gpus() -> contextlib.AbstractContextManager[object]:
    several = has_accelerator() and jax.local_device_count() > 1
    return keras.distribution.DataParallel().scope() if several else contextlib.nullcontext()


def current_replicas() -> Replicas:
    distribution = keras.distribution.distribution()
    return SingleReplica() if distribution is None else _ShardedReplica(distribution)


class _ShardedReplica(SingleReplica):
    """One program, which XLA splits along the batch axis of a `keras.distribution`."""

    def __init__(self, distribution: keras.distribution.DataParallel) -> None:
        self._distribution, mesh = distribution, distribution.device_mesh
        self.batch_divisor = mesh.shape[mesh.axis_names.index(distribution.batch_dim_name)]

    def shard(self, batch: Tensor) -> Tensor:
        layout = self._distribution.get_data_layout(batch.shape)
        return keras.distribution.distribute_tensor(batch, layout)
