"""Differentiation and state: all that differs between TensorFlow, JAX and PyTorch.

`tensorflow.py` documents each function; the other two files supply the same ones.
"""

import importlib
from typing import TYPE_CHECKING

import keras

from keras_calgan.backend.interface import Replicas as Replicas

if TYPE_CHECKING:
    from keras_calgan.backend import tensorflow as _current
elif keras.backend.backend() in ("tensorflow", "jax", "torch"):
    _current = importlib.import_module(f"{__name__}.{keras.backend.backend()}")
else:
    raise ImportError(
        f"keras_calgan cannot train on the {keras.backend.backend()} backend. "
        "Set KERAS_BACKEND to tensorflow, jax or torch."
    )

discriminator_gradients = _current.discriminator_gradients
generator_pass = _current.generator_pass
input_gradient = _current.input_gradient
apply_gradients = _current.apply_gradients
compile_function = _current.compile_function
sum_over_steps = _current.sum_over_steps
is_tracing = _current.is_tracing
has_accelerator = _current.has_accelerator
has_bfloat16 = _current.has_bfloat16
has_slow_convolutions = _current.has_slow_convolutions
can_use_xla = _current.can_use_xla
supports_float64 = _current.supports_float64
use_all_gpus = _current.use_all_gpus
current_replicas = _current.current_replicas
