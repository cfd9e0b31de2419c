"""PyTorch: eager autograd. `tensorflow.py` documents each function."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import torch

from keras_calgan.backend.interface import (
    Argument,
    Gradients,
    Loss,
    Outputs,
    Result,
    SingleReplica,
    Variables,
)
from keras_calgan.types import Tensor

current_replicas = SingleReplica
use_all_gpus = contextlib.nullcontext


def _gradients(value: Tensor, weights: Variables) -> Gradients:
    if not weights:
        return []
    return list(torch.autograd.grad(value, [weight.value for weight in weights], allow_unused=True))


def discriminator_gradients(
    loss: Loss[Result], weights: Variables, state: Variables
) -> tuple[Gradients, Result]:
    with torch.enable_grad():
        value, extras = loss()
    return _gradients(value, weights), extras


def generator_pass(
    generate: Callable[[], Outputs], weights: Variables, state: Variables
) -> tuple[Outputs, Callable[[Loss[Any]], tuple[Gradients, Any]]]:
    with torch.enable_grad():
        outputs = generate()

    def gradients(loss: Loss[Result]) -> tuple[Gradients, Result]:
        with torch.enable_grad():
            value, extras = loss(outputs)
        return _gradients(value, weights), extras

    return keras.tree.map_structure(torch.detach, outputs), gradients


def input_gradient(
    function: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor, state: Variables = ()
) -> torch.Tensor:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        if not inputs.requires_grad:
            inputs = inputs.detach().requires_grad_()
        total = function(inputs).sum()
        if not total.requires_grad:
            return torch.zeros_like(inputs)
        return torch.autograd.grad(
            total, inputs, create_graph=differentiable, materialize_grads=True
        )[0]


def apply_gradients(optimizer: keras.Optimizer, gradients: Gradients, weights: Variables) -> None:
    with torch.no_grad():
        optimizer.apply(gradients, weights)


def compile_function(
    function: Callable[..., Result], state: Variables, jit: bool = False, eager: bool = False
) -> Callable[..., Result]:
    @torch.no_grad()
    def call(*arrays: Argument) -> Result:
        return function(*(x if x is None else keras.ops.convert_to_tensor(x) for x in arrays))

    return call


def sum_over_steps(
    step: Callable[[int], torch.Tensor], count: torch.Tensor | int, size: int, state: Variables
) -> torch.Tensor:
    return sum(step(index) for index in range(int(count)))


def is_tracing(tensor: torch.Tensor) -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def has_accelerator() -> bool:
    return _device_type() != "cpu"


def has_bfloat16() -> bool:
    return _device_type() == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def has_slow_convolutions() -> bool:
    return False


def can_use_xla() -> bool:
    return False


def supports_float64() -> bool:
    return _device_type() != "mps"


def _device_type() -> str:
    # Asking a tensor respects `KERAS_TORCH_DEVICE` and `keras.device`, whatever is installed.
    return keras.ops.zeros((0,)).device.type
