"""`Diagnostics` and `Samples` on generators whose output is known."""

import warnings

import numpy as np
import pytest
import tiny

import keras_calgan as kc


def watching(callback, sample, shape, data_range=None, **more):
    callback.set_model(tiny.stand_in(shape, data_range, sample=sample, steps_done=1000, **more))
    return callback


def diagnose(real, generated, held_out=None, **more):
    callback, logs = kc.callbacks.Diagnostics(real, held_out), {}
    watching(callback, lambda count, seed: generated[:count], real.shape[1:], **more)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        callback.on_epoch_end(0, logs)
    return logs, " ".join(str(warning.message) for warning in caught)


DATA = {
    "normal": lambda r, n: r.normal(size=(n, 3)),
    "ratings": lambda r, n: r.integers(1, 6, (n, 3)).astype(float),
    "flags": lambda r, n: r.integers(0, 2, (n, 2)).astype(float),
    "repeats": lambda r, n: tiny.points(25, 8)[r.integers(0, 25, n)],
    "scales": lambda r, n: r.normal(size=(n, 3)) * [1e5, 1, 1e-3],
    "series": lambda r, n: r.normal(size=(n, 6, 2)) * [50, 0.05],
}


@pytest.mark.parametrize("count", [5, 1000])
@pytest.mark.parametrize("kind", DATA)
def test_collapse_is_told_from_a_perfect_generator(kind, count):
    r = np.random.default_rng(0)
    real, perfect = DATA[kind](r, count), DATA[kind](r, 256)
    logs, warning = diagnose(real, perfect)
    assert 0.5 < logs["diversity"] < 1.5 and not warning
    constant = np.repeat(perfect[:1], 256, axis=0)
    assert diagnose(real, constant)[0]["diversity"] == 0
    jittered = constant + 0.03 * perfect.std(axis=0) * r.normal(size=perfect.shape)
    assert "collapsed" in diagnose(real, jittered)[1]


def test_a_large_column_does_not_hide_the_collapse_of_the_others():
    real, generated = tiny.points(256, 5), tiny.points(256, 5, seed=1) * [1, 0, 0, 0, 0]
    plain, _ = diagnose(real, generated)
    scaled, warning = diagnose(*(side * [1e5, 1, 1, 1, 1] for side in (real, generated)))
    assert "collapsed" in warning and scaled == pytest.approx(plain, rel=1e-3)


def test_outliers_neither_hide_a_collapse_nor_feign_one():
    real, collapsed = tiny.points(256), 0.001 * tiny.points(256, seed=1)
    collapsed[0] = 1000
    assert "collapsed" in diagnose(real, collapsed)[1]
    real[0, 0] = -999999
    assert diagnose(real, tiny.points(256, seed=1))[0]["diversity"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("count", [1, 50])
def test_data_without_variety_has_no_diversity(count):
    assert diagnose(np.ones((count, 2)), np.ones((256, 2))) == ({}, "")


def test_held_out_copies_of_training_examples_do_not_hide_memorisation():
    real = tiny.points(100)
    held_out = np.concatenate([real[:20], tiny.points(30, seed=1)])
    logs, warning = diagnose(
        real, real, held_out, logits=lambda x, labels: np.isin(x[:, 0], real[:, 0]) * 1.0
    )
    assert logs["memorization"] == 1 and "memorised" in warning


@pytest.mark.parametrize("classes", [2, 3, 4, 10, 40])
def test_each_column_of_a_grid_shows_one_class(classes):
    def sample(count, seed, labels):
        return np.broadcast_to(np.uint8(labels)[:, None, None], (count, 4, 4))

    samples = watching(
        kc.callbacks.Samples(), sample, (4, 4), (0, 255), condition=kc.data.Classes(classes)
    )
    shown = np.asarray(samples.figure().axes[0].images[0].get_array())[::5, ::5]
    assert (shown == shown[0]).all() and set(shown[0]) == set(range(min(classes, 16)))


def test_a_model_with_named_classes_is_drawn(tmp_path):
    model = kc.CalibratedGAN(num_classes=2, class_names=["$a{$", "b"], seed=0)
    model.compile(jit_compile=False)
    samples = kc.callbacks.Samples(tmp_path)
    tiny.fit(model, tiny.images(16, (4, 4, 1)), y=np.arange(16) % 2, callbacks=[samples])
    shown = samples.figure().axes[0].images[0].get_array()
    np.testing.assert_array_equal(shown[:4, 5:9], model.sample(16, 0, [0, 1] * 8)[1, ..., 0])


def test_large_pictures_are_fewer_and_keep_every_pixel(tmp_path):
    from PIL import Image

    shape = (256, 256, 3)
    samples = watching(kc.callbacks.Samples(), lambda n, *_: tiny.images(n, shape), shape, (0, 255))
    samples.save(tmp_path / "grid.png")
    written = np.asarray(Image.open(tmp_path / "grid.png"))
    assert written.shape[:2] == (1027, 1027)
    np.testing.assert_array_equal(written[-256:, -256:, :3], tiny.images(16, shape)[-1])
