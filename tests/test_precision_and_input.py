"""What makes training fast, and must change no result: precision, prefetching and oneDNN."""

import threading

import keras
import numpy as np
import pytest
import tiny

import keras_calgan as kc
from keras_calgan.training.feeds import prefetched


@keras.saving.register_keras_serializable("tests")
class Spy(keras.Layer):
    seen = set()

    def call(self, inputs, training=False):
        self.seen.add((bool(training), keras.backend.standardize_dtype(inputs.dtype)))
        return inputs


@keras.saving.register_keras_serializable("tests")
class Spied(kc.recipes.Recipe):
    precision = "auto"

    def networks(self, codec, condition, outputs, seed):
        dense = keras.layers.Dense
        return tiny.stack((3,), dense(4), Spy(), dense(2)), tiny.stack((2,), dense(4), dense(1))


def dtypes_of(action):
    Spy.seen.clear()
    action()
    return Spy.seen.copy()


def test_auto_precision_follows_the_hardware_in_training_only(monkeypatch, tmp_path):
    monkeypatch.setattr(kc.backend, "has_bfloat16", lambda: True)
    model, data = kc.CalibratedGAN(architecture=Spied(), seed=0), tiny.points(64)
    model.compile()
    model.adapt(data)
    assert (True, "bfloat16") in dtypes_of(lambda: model.fit(data, verbose=0))
    assert dtypes_of(lambda: model.sample(3)) == {(False, "float32")}
    model.save(tmp_path / "gan.keras")

    for has_it, dtype in ((False, "float32"), (True, "bfloat16")):
        monkeypatch.setattr(kc.backend, "has_bfloat16", lambda has_it=has_it: has_it)
        loaded = keras.saving.load_model(tmp_path / "gan.keras")
        np.testing.assert_array_equal(loaded.sample(9, 0), model.sample(9, 0))
        seen = dtypes_of(lambda loaded=loaded: loaded.fit(data, verbose=0))
        assert (True, dtype) in seen and has_it == ((True, "bfloat16") in seen)

    tuned = kc.CalibratedGAN(start_from=model)
    tuned.compile()
    assert (True, "bfloat16") in dtypes_of(lambda: tuned.fit(data, verbose=0))


def test_auto_precision_yields_to_the_users_policy():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = kc.CalibratedGAN(architecture=Spied())
        model.adapt(tiny.points(64))
    finally:
        keras.config.set_dtype_policy("float32")
    assert model.generator.layers[0].compute_dtype == "float16"


def test_the_next_item_is_made_while_one_is_in_use_and_no_further():
    made = [threading.Event() for _ in range(3)]
    with prefetched(event.set() or index for index, event in enumerate(made)) as items:
        assert next(items) == 0 and made[1].wait(30)
    assert not made[2].is_set()


def test_a_streams_error_comes_after_the_steps_before_it():
    def stream():
        yield from [tiny.points(8)] * 3
        raise KeyError("the disk is gone")

    model = tiny.gan(steps_per_execution=1)
    model.adapt(tiny.points(64))
    source = kc.data.sources.StreamSource(lambda rng: stream(), None, None)
    data = model._adaptation.check(model._adaptation.source(tiny.points(8), None, 8))
    data = type(data)(source, data.survey, data.codec, 8)
    with pytest.raises(KeyError, match="disk"):
        model._trainer.fit(data, range(1), None, False, None, 0, lambda *_: {})
    assert model.steps_done == 3


@tiny.tensorflow_only
def test_importing_the_package_asks_for_onednn_before_tensorflow_reads_that(monkeypatch):
    monkeypatch.delenv(kc.onednn.SETTING, raising=False)
    script = """if True:
        import os, platform, sys
        platform.machine = lambda: "x86_64"
        class Watch:
            def find_spec(self, name, *_):
                if name in ("keras", "tensorflow"):
                    print(os.environ.get("TF_ENABLE_ONEDNN_OPTS"), flush=True)
                    os._exit(0)
        sys.meta_path.insert(0, Watch())
        import keras_calgan"""
    assert tiny.python("-c", script).strip() == "1"


def test_slow_convolutions_get_xla_and_advice(monkeypatch):
    monkeypatch.setattr(kc.backend, "has_slow_convolutions", lambda: True)
    monkeypatch.setattr(kc.backend, "has_accelerator", lambda: False)
    model = tiny.gan(kc.networks.small_cnn((8, 8, 1), width=2), jit_compile="auto")
    model.adapt(tiny.images(8))
    with pytest.warns(UserWarning, match="before keras"):
        assert model._trainer.executor(model.codec).jit == kc.backend.can_use_xla()
