"""What the backends say about the machine. Devices that it lacks are mocked."""

from types import SimpleNamespace

import keras
import pytest
import tiny

from keras_calgan import backend


def only(name):
    return pytest.mark.skipif(name != tiny.BACKEND, reason=f"needs the {name} backend")


def keras_chooses_xla():
    model = tiny.stack((2,), keras.layers.Dense(1))
    model.compile(jit_compile="auto")
    return model.jit_compile


def pretend(monkeypatch, system, processor, devices):
    def listed(kind=None):
        return [SimpleNamespace(device_type=name) for name in devices if kind in (None, name)]

    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.processor", lambda: processor)
    monkeypatch.setattr("tensorflow.config.list_physical_devices", listed)


@only("tensorflow")
@pytest.mark.parametrize(
    ("system", "processor", "expected"),
    [("Darwin", "arm", False), ("Darwin", "i386", True), ("Linux", "arm", True)],
)
def test_xla_on_a_gpu_follows_keras(monkeypatch, system, processor, expected):
    pretend(monkeypatch, system, processor, ["CPU", "GPU"])
    assert backend.can_use_xla() is keras_chooses_xla() is expected


@only("tensorflow")
def test_xla_is_allowed_on_a_cpu_unlike_in_keras(monkeypatch):
    pretend(monkeypatch, "Darwin", "arm", ["CPU"])
    assert backend.can_use_xla() and not keras_chooses_xla()


@only("tensorflow")
def test_xla_is_off_under_determinism_and_in_a_strategy(monkeypatch):
    import tensorflow as tf
    from tensorflow.python.framework.config import disable_op_determinism

    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    pretend(monkeypatch, "Linux", "x86_64", ["CPU", "GPU"])
    with strategy.scope():
        assert not backend.can_use_xla() and not keras_chooses_xla()
    tf.config.experimental.enable_op_determinism()
    try:
        assert not backend.can_use_xla() and not keras_chooses_xla()
    finally:
        disable_op_determinism()
    assert backend.can_use_xla()


def test_only_pytorch_never_uses_xla():
    assert backend.can_use_xla() == (tiny.BACKEND != "torch")


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_float64_is_supported_where_a_cast_gives_it():
    cast = keras.ops.cast(keras.ops.ones(1), "float64")
    assert backend.supports_float64() == (keras.backend.standardize_dtype(cast.dtype) == "float64")


@only("jax")
def test_jax_has_float64_once_it_is_switched_on():
    import jax

    with jax.enable_x64(True):
        assert backend.supports_float64()


@only("torch")
def test_pytorch_answers_for_the_device_that_keras_uses(monkeypatch):
    import torch

    with keras.device("meta"):
        assert backend.has_accelerator()
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    with keras.device("cpu"):
        assert not backend.has_accelerator()
    monkeypatch.setattr("keras.ops.zeros", lambda _: SimpleNamespace(device=torch.device("mps")))
    assert backend.has_accelerator() and not backend.supports_float64()
