"""What a `Calibration` stores, and what it needs of memory and devices."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from sklearn.ensemble import HistGradientBoostingClassifier
from tiny import points

from keras_calgan import backend, divergences, migration
from keras_calgan.density_ratio import CalibrationReport, views
from keras_calgan.density_ratio.calibration import Calibration
from keras_calgan.density_ratio.examples import Examples
from keras_calgan.density_ratio.perceptron import Perceptron
from keras_calgan.density_ratio.splitting import HELD_OUT, TRAINING, Draws
from keras_calgan.density_ratio.trees import Trees
from keras_calgan.density_ratio.weighting import resample

CASES = Path(__file__).with_name("calibration_cases.py")


def noise(shape):
    return lambda count, labels, rng: Examples(rng.standard_normal((count, *shape), "float32"))


def calibrated(data, steps=20, **options):
    """The calibration of `data` against standard normal noise."""
    real = Examples(data.astype("float32"))
    options = {"images": data.ndim > 2, "jit": True} | options
    return Calibration.fit(real, noise(real.shape), None, 0, steps, 0, **options)


def arrays(state):
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, dict):
        for value in state.values():
            yield from arrays(value)
    elif isinstance(state, list):
        yield from (x for x in state if isinstance(x, np.ndarray))


def likeness(stored, examples):
    """The highest correlation of an example with the start of any column of an array."""
    size = examples[0].size
    stored = [np.nan_to_num(x, posinf=0) for x in stored]
    columns = [x[:size].reshape(size, -1).T for x in stored if x.ndim and len(x) >= size]
    rows = np.concatenate(columns)
    rows = rows[rows.std(axis=1) > 1e-6]
    return np.abs(np.corrcoef(rows, examples.reshape(-1, size))[: len(rows), len(rows) :]).max()


@pytest.fixture
def small_pools(monkeypatch):
    monkeypatch.setattr("keras_calgan.density_ratio.calibration.capacity", lambda shape: 2000)


def with_unusual(shape, count, kinds, copies):
    rng = np.random.default_rng(0)
    unusual = 30 * rng.normal(size=(kinds, *shape))
    usual = rng.normal(size=(count, *shape)) + 0.3
    return np.concatenate([unusual.repeat(copies, axis=0), usual]).astype("float32"), unusual


@pytest.mark.parametrize(("count", "kinds", "copies"), [(100, 3, 1), (48, 4, 3)])
def test_no_stored_array_is_a_picture(count, kinds, copies):
    data, unusual = with_unusual((16, 16, 1), count, kinds, copies)
    calibration = calibrated(data)
    assert TRAINING in Draws.of(Examples(data), True).parts(calibration.salt)[: kinds * copies]
    assert likeness(arrays(calibration.get_state()), unusual) < 0.35


def test_shared_patterns_are_learned_but_not_a_picture_with_many_near_copies():
    rng = np.random.default_rng(0)
    patterns, unusual = rng.normal(size=(12, 256)), rng.normal(size=(1, 256))
    near_copies = 3 * unusual + 0.1 * rng.normal(size=(200, 256))
    rows = np.concatenate([rng.choice([-1, 1], (1500, 12)) @ patterns, near_copies])
    pictures = Examples(rows.reshape(-1, 16, 16, 1).astype("float32"))
    basis = views.coarse_basis(pictures, pictures.shape, 1, rng)
    assert likeness([basis], unusual) < 0.9
    assert np.square(patterns @ np.linalg.qr(basis)[0]).sum() > 0.8 * np.square(patterns).sum()


def test_an_outlier_is_neither_in_the_scaling_nor_in_the_first_layer(small_pools):
    data, unusual = with_unusual((200,), 100, 2, 1)
    calibration = calibrated(data, steps=100)
    assert TRAINING in Draws.of(Examples(data), False).parts(calibration.salt)[:2]
    state = calibration.get_state()
    assert likeness(arrays(state), unusual) < 0.35
    assert likeness(arrays(state), np.abs(unusual)) < 0.35
    # Nor is any of its values an edge between bins.
    edges = state["ratio"]["classifier"]["columns"]["edges"]
    assert np.abs(edges[np.isfinite(edges)]).max() < 4


def test_an_outlier_leaves_no_print_in_what_training_adds(monkeypatch):
    data, unusual = with_unusual((200,), 100, 2, 1)
    added, fit = [], Perceptron.fit

    def watched(training, stopping, steps, rng):
        # Judged on what it trains on, it keeps its last weights. The seed rebuilds its first.
        first = fit(training, training, 0, copy.deepcopy(rng))
        last = fit(training, training, steps, rng)
        added.append(last.kernels[0] - first.kernels[0])
        return last

    monkeypatch.setattr(Perceptron, "fit", watched)
    calibrated(data, steps=100)
    assert likeness(added[:1], unusual) < 0.35


def test_saved_trees_give_what_scikit_learn_gives():
    rng = np.random.default_rng(0)
    bins = rng.integers([2] * 12 + [5, 40, 250], size=(4000, 15)).astype("uint8")
    is_real = rng.random(4000) < 0.2 + 0.3 * (bins[:, 0] ^ bins[:, 9]) + bins[:, -1] / 600
    fitted = HistGradientBoostingClassifier(max_iter=20, max_leaf_nodes=32).fit(bins, is_real)
    constant = np.log(is_real.mean() / (1 - is_real.mean()))
    new = rng.permuted(bins, axis=0)
    found = Trees.of(fitted, 20)(new.T) + constant
    np.testing.assert_allclose(found, fitted.decision_function(new), atol=1e-5)
    assert not Trees.of(fitted, 0)(new.T).any()


def test_the_state_has_names_and_lists_no_examples(small_pools):
    data = points(300, 3) + 1
    calibration = calibrated(data)
    state = calibration.get_state()
    assert not np.isin(data, np.concatenate([x.ravel() for x in arrays(state)])).any()
    assert all(array.dtype != "uint64" for array in arrays(state))

    def reordered(value):
        if isinstance(value, list):
            return [*map(reordered, value)]
        if not isinstance(value, dict):
            return value if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
        return {name: reordered(value[name]) for name in reversed(value)}

    restored = Calibration.from_state(reordered(state))
    np.testing.assert_array_equal(*(x.log_ratio(Examples(data)) for x in (calibration, restored)))
    np.testing.assert_array_equal(
        *(x.log_weights(Examples(data), 7) for x in (calibration, restored))
    )
    assert restored.report == calibration.report


def test_a_calibration_of_format_1_gives_what_it_gave():
    # Release 0.1 wrote this file. Never regenerate it.
    then = np.load(CASES.with_name("fixtures") / "image_calibration_format_1.npz")
    intake = np.frombuffer(b'{"units": null, "class_names": null}', "uint8")
    state = migration.model_state({"intake": intake, "calibration": then["saved"]})
    calibration = Calibration.from_state(state["calibration"])
    calibration, real = Calibration.from_state(calibration.get_state()), Examples(then["data"])
    with pytest.warns(UserWarning, match="to be reliable"):
        estimate = calibration.estimate(real, noise(real.shape), divergences.get("kl"), 0)
    tiny.assert_close(
        [calibration.log_ratio(real), calibration.log_weights(real, 20), estimate.value],
        [then["ratios"], then["refining"], then["estimate"][0]],
        1e-3,
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_smallest_set_fills_every_part_in_any_order(seed):
    data = points(50, seed=seed)
    draws = Draws.of(Examples(data), False)
    salt = draws.choose_salt(np.random.default_rng(seed))
    parts = draws.parts(salt)
    assert (np.bincount(parts) >= [34, 5, 10]).all()
    np.testing.assert_array_equal(Draws.of(Examples(data[:9:-1]), False).parts(salt), parts[:9:-1])


def test_saved_salts_keep_their_meaning():
    parts = Draws.of(Examples(np.arange(20, dtype="float32")[:, None]), False).parts(7)
    assert "".join(map(str, parts)) == "02000201001211000100"


def test_coincidences_are_spread_over_the_parts_and_copies_are_not():
    def held_out(rows):
        return Draws.of(Examples(rows.astype("float32")), False).parts(0) == HELD_OUT

    rng = np.random.default_rng(0)
    zeros = np.concatenate([np.zeros((1000, 5)), points(2000, 5)])
    assert held_out(zeros)[:1000].mean() == pytest.approx(0.2, abs=0.04)
    ratings = rng.integers(1, 6, (3000, 2))
    assert held_out(ratings)[(ratings == 1).all(axis=1)].mean() == pytest.approx(0.2, abs=0.1)
    for rows in (points(100, 5), rng.integers(1, 6, (100, 30))):
        copies = held_out(np.tile(rows, (10, 1))).reshape(10, 100)
        assert (copies == copies[0]).all()


def test_equal_chances_are_no_calibration_error():
    report = CalibrationReport.measure(np.zeros(10), np.zeros(100), 0.0)
    assert report.error == pytest.approx(0) and report.observed == pytest.approx([0.5])


def test_series_are_flat_vectors(small_pools):
    series = points(1500, 6).reshape(-1, 3, 2) + np.eye(6)[0].reshape(3, 2)
    calibration = calibrated(series, images=False)
    assert calibration.coarse is None
    found = calibration.log_ratio(Examples(series.astype("float32")))
    assert np.abs(found - (series[:, 0, 0] - 0.5)).mean() < 0.25


def table(count, rng, slack):
    """A class, two flags that nearly always agree, and a number that follows a third."""
    first, x = rng.random(count) < 0.3, rng.normal(size=count)
    second = np.where(rng.random(count) < slack, rng.random(count) < 0.3, first)
    y = (x + slack * rng.normal(size=count)) / np.hypot(1, slack)
    return np.column_stack([first, second, x, y]).astype("float32")


def test_refining_restores_a_table_s_dependencies_and_keeps_its_columns():
    rng = np.random.default_rng(0)

    def draw(count, labels, rng):
        return Examples(table(count, rng, 0.8))

    real = Examples(table(4000, rng, 0.05))
    calibration = Calibration.fit(real, draw, None, 0, 600, 0, images=False, jit=False)
    for candidates in (3, 20):
        refined = resample(
            lambda: table(10_000, rng, 0.8),
            lambda rows, n=candidates: calibration.log_weights(Examples(rows), n),
            candidates,
            rng,
        )
        assert refined[:, :2].mean(axis=0) == pytest.approx([0.3, 0.3], abs=0.02)
        assert refined[:, 2:].std(axis=0) == pytest.approx([1, 1], abs=0.05)
    # Unrefined, a third of the flags disagree, and the correlation is 0.78.
    assert np.mean(refined[:, 0] != refined[:, 1]) < 0.17
    assert np.corrcoef(refined[:, 2:].T)[0, 1] > 0.95


@pytest.mark.parametrize("count", [50, 200, 1000])
def test_a_perfect_generator_is_not_refined(count):
    for seed in range(3):
        assert calibrated(points(count, 5, seed), steps=100).report.refining_strength == 0


@pytest.mark.parametrize("rows", ["constant", "wide"])
def test_a_collapsed_generator_and_very_many_columns_are_calibrated(rows):
    width = 2 if rows == "constant" else 700
    real = Examples(points(300, width) + 4 * (np.arange(width) == width - 1).astype("float32"))
    draw = noise((width,)) if rows == "wide" else lambda n, *_: Examples(np.zeros((n, 2), "f"))
    calibration = Calibration.fit(real, draw, None, 0, 20, 0, images=False, jit=False)
    assert calibration.report.accuracy > 0.9
    assert np.isfinite(calibration.log_weights(Examples(real.values * 1e30), 20)).all()


def test_pictures_are_seen_through_a_judge_which_is_not_saved():
    def judge(pictures):
        return Examples(pictures.values[:, 0, :, 0], pictures.labels)

    data = points(1000, 100).reshape(-1, 10, 10, 1)
    data[:, 0, 0] += 1.5
    data[:, 1:] += 5  # The judge is blind to this.
    calibration = calibrated(data, judge=judge)
    assert 0.65 < calibration.report.accuracy < 0.85
    restored = Calibration.from_state(calibration.get_state(), judge)
    weights = restored.log_weights(Examples(data), 20)
    np.testing.assert_array_equal(weights, calibration.log_weights(Examples(data), 20))
    assert np.corrcoef(weights, data[:, 0, 0, 0])[0, 1] > 0.5


def test_classes_are_raked_in_the_shares_that_the_data_has():
    def draw(count, labels, rng):
        return Examples((rng.normal(size=(count, 2)) + 3 * labels[:, None]).astype("f"), labels)

    rng, labels = np.random.default_rng(0), (np.arange(3000) % 10 == 0).astype("int32")
    real = draw(3000, labels, rng)
    real.values[:, 1] = 0.6 * real.values[:, 0] + 0.8 * real.values[:, 1] - 1.2 * labels
    calibration = Calibration.fit(real, draw, 2, 0, 200, 0, images=False, jit=False)
    refined = resample(
        lambda: draw(3000, labels, rng).values,
        lambda rows: calibration.log_weights(Examples(rows, labels), 20),
        20,
        rng,
    )
    assert np.corrcoef(refined[labels == 0].T)[0, 1] == pytest.approx(0.6, abs=0.1)
    assert refined[labels == 0].mean() == pytest.approx(0, abs=0.08)
    assert refined[labels == 1].mean() == pytest.approx(3, abs=0.25)


@pytest.mark.parametrize("jit", [False, True])
def test_xla_is_used_only_where_it_may_be(jit, small_pools, monkeypatch):
    asked, compile_function = [], backend.compile_function

    def watched(function, state, jit=False):
        asked.append(jit)
        return compile_function(function, state)

    monkeypatch.setattr(backend, "compile_function", watched)
    monkeypatch.setattr(backend, "has_accelerator", lambda: True)
    calibrated(points(60, 16).reshape(-1, 4, 4, 1), steps=1, jit=jit)
    assert any(asked) == jit


@pytest.mark.slow
@pytest.mark.skipif(tiny.BACKEND == "torch", reason="PyTorch trains on one device")
def test_two_devices_calibrate_as_one_does(tmp_path):
    tiny.python(CASES, "two_devices", tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
@pytest.mark.parametrize("count", [60, 1060])
def test_large_pictures_are_calibrated_within_3_gib(count):
    assert int(tiny.python(CASES, "peak_bytes", count)) < 3 * 2**30
