"""PyTorch: eager autograd. `tensorflow.py` documents each function."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import torch

from keras_calgan.backend.single_replica import SingleReplica

Variables = Sequence[keras.Variable]
Loss = Callable[..., tuple[Any, Any]]
Replicas = SingleReplica
use_all_gpus = contextlib.nullcontext


def _gradients(value: Any, weights: Variables) -> list:
    if not weights:
        return []
    return list(torch.autograd.grad(value, [weight.value for weight in weights], allow_unused=True))


def discriminator_gradients(loss: Loss, weights: Variables, state: Variables) -> tuple[list, Any]:
    with torch.enable_grad():
        value, extras = loss()
    return _gradients(value, weights), extras


def generator_pass(
    generate: Callable[[], Any], weights: Variables, state: Variables
) -> tuple[Any, Callable[[Loss], tuple[list, Any]]]:
    with torch.enable_grad():
        outputs = generate()

    def gradients(loss: Loss) -> tuple[list, Any]:
        with torch.enable_grad():
            value, extras = loss(outputs)
        return _gradients(value, weights), extras

    return keras.tree.map_structure(torch.detach, outputs), gradients


def input_gradient(function: Callable[[Any], Any], inputs: Any, state: Variables = ()) -> Any:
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


def apply_gradients(optimizer: Any, gradients: list, weights: Variables) -> None:
    with torch.no_grad():
        optimizer.apply(gradients, weights)


def compile_function(
    function: Callable[..., Any], state: Variables, jit: bool = False, eager: bool = False
) -> Callable[..., Any]:
    @torch.no_grad()
    def call(*arrays: Any) -> Any:
        return function(*(x if x is None else keras.ops.convert_to_tensor(x) for x in arrays))

    return call


def sum_over_steps(step: Callable[[Any], Any], count: Any, size: int, state: Variables) -> Any:
    return sum(step(index) for index in range(int(count)))


def is_tracing(tensor: Any) -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def has_accelerator() -> bool:
    return torch.cuda.is_available()
