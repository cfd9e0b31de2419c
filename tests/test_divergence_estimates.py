"""`density_ratio.estimate_divergence` on two sets whose divergence is known."""

import collections
import functools

import numpy as np
import pytest
import tiny
from tiny import points

import keras_calgan as kc
from keras_calgan.density_ratio.examples import Examples, TooFewExamples
from keras_calgan.density_ratio.splitting import HELD_OUT, STOPPING, TRAINING, Draws, folds

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 50))
RATINGS = RNG.integers(1, 6, (2000, 3))
LONG_RATINGS = RNG.integers(1, 6, (300, 40))


estimate_divergence = functools.partial(kc.density_ratio.estimate_divergence, steps=20)
pytestmark = pytest.mark.filterwarnings("ignore:.*to be reliable")


def test_a_set_does_not_differ_from_itself():
    estimate = estimate_divergence(points(1000), points(1000))
    assert estimate.reliable and estimate.value < 1e-3 and estimate.standard_error < 0.02


def test_ties_differ_from_values_near_them():
    def zero_inflated(seed):
        return points(2000, 4, seed).clip(min=0)

    with pytest.warns(UserWarning, match="overlap too little|too few examples or `steps`"):
        estimate = estimate_divergence(
            zero_inflated(0), zero_inflated(1) + 0.003 * points(2000, 4, 2)
        )
    assert estimate.value > 2 and not estimate.reliable


@pytest.mark.parametrize("far", [1e3, 1e60])
def test_three_outliers_change_little(far):
    real, generated = points(2000).astype("float64") + [1, 0], points(2000, seed=1)
    clean = estimate_divergence(real, generated).value
    real[:3] = far
    assert estimate_divergence(real, generated).value == pytest.approx(clean, rel=0.15)


def test_a_skewed_column_is_judged_as_its_logarithm_is():
    real, generated = (
        np.exp(8 * x.astype("float64")) for x in (points(3000) + [1, 0], points(3000, seed=1))
    )
    low, high = estimate_divergence(real, generated).interval
    assert 0.35 < low < 0.5 < high < 0.7


def test_too_few_examples_for_so_many_columns_are_not_reliable():
    # The KL divergence is 0.25, of which the classifier finds next to nothing.
    with pytest.warns(UserWarning, match="too few examples"):
        assert not estimate_divergence(X[:150] + 0.1, X[150:]).reliable


def test_a_classifier_that_is_still_learning_is_not_reliable():
    def striped(x):
        return x[np.random.default_rng(0).random(len(x)) < 0.5 + 0.45 * np.sin(6 * x.sum(axis=1))]

    with pytest.warns(UserWarning, match="too few examples or `steps`"):
        assert not estimate_divergence(
            striped(points(6000)), points(3000, seed=1), steps=200
        ).reliable


ALIKE = {
    "shuffled": (X, X[::-1]),
    "half shared": (X[:200], X[100:]),
    "a part": (X, X[:60]),
    "near copies": (X, X + 1e-3 * RNG.normal(size=X.shape)),
    "another dtype": (X, X.astype("float16")),
    "duplicated": (np.tile(X, (3, 1)), X),
    "duplicated and new": (np.tile(X[:150], (5, 1)), X[150:]),
    "ratings": (RATINGS, RATINGS),
    "other ratings": (RATINGS[:1000], RATINGS[1000:]),
    "long ratings": (LONG_RATINGS, LONG_RATINGS),
    "duplicated long ratings": (np.tile(LONG_RATINGS[:150], (5, 1)), LONG_RATINGS[150:]),
    "tiny": (X[:50], X[:50]),
    "one number": (X[:, 0], X[:, 0]),
    "rescaled": (X * np.logspace(-60, 60, 50),) * 2,
    "offset": (X + 1e9,) * 2,
}


@pytest.mark.parametrize("case", ALIKE)
def test_shared_rows_and_copies_are_no_difference(case):
    assert estimate_divergence(*ALIKE[case]).value < 0.03


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_a_column_counts_in_any_unit(scale):
    units = np.array([scale, 1e5])
    estimate = estimate_divergence((points(3000) + [1, 0]) * units, points(3000, seed=1) * units)
    assert estimate.value == pytest.approx(0.5, abs=0.08)


def test_a_row_that_recurs_by_chance_counts_by_its_share():
    def with_zeros(share, seed):
        return (points(3000, seed=seed) + 8) * (np.arange(3000) >= 3000 * share)[:, None]

    truth = 0.4 * np.log(0.4 / 0.1) + 0.6 * np.log(0.6 / 0.9)
    estimate = estimate_divergence(with_zeros(0.4, 0), with_zeros(0.1, 1))
    assert estimate.value == pytest.approx(truth, abs=0.04)


def test_two_plain_sample_sets():
    wide = 1e9 + 2 * points(3000, 1).astype("float64")
    estimate = estimate_divergence(1e9 + points(3000, 1, seed=1).astype("float64"), wide)
    assert abs(estimate.value - (np.log(2) - 3 / 8)) < 3 * estimate.standard_error < 0.15


@pytest.mark.parametrize("shape", [(50,), (5, 5, 2)])
def test_each_example_is_held_out_once_and_on_both_sides_alike(shape):
    rows = points(5000, 50).reshape(-1, *shape)
    sides = [Draws.of(Examples(x), len(shape) > 1) for x in (rows[:50], rows[30:])]
    found = folds(*sides, np.random.default_rng(0))
    for real, generated in found:
        np.testing.assert_array_equal(real[30:], generated[:20])
        assert set(real) == {TRAINING, STOPPING, HELD_OUT}
    for side in zip(*found, strict=True):
        assert (np.sum(np.equal(side, HELD_OUT), axis=0) == 1).all()


@pytest.mark.slow
def test_pictures_do_not_differ_from_themselves_and_fine_detail_counts():
    pictures = tiny.images(60, (1, 1, 1)).clip(30, 220) + tiny.images(60, (130, 8, 1)) // 64
    assert estimate_divergence(pictures, pictures, steps=20).value < 1e-3
    board = np.indices((130, 8, 1)).sum(axis=0) % 2 * 40 - 20
    with pytest.warns(UserWarning, match="to be reliable"):
        assert estimate_divergence(pictures, (pictures + board).astype("uint8"), steps=60).value > 2


@tiny.tensorflow_only
def test_a_dataset_is_read_batched_or_not():
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices(X)
    assert estimate_divergence(rows, rows.batch(32)).value < 1e-3


def test_a_sorted_stream_is_read_evenly(monkeypatch):
    monkeypatch.setattr(kc.density_ratio.examples, "capacity", lambda shape: 1000)
    rows = np.sort(points(5000, 1), axis=0)
    stream = collections.deque(rows.reshape(-1, 50, 1))
    assert estimate_divergence(stream, points(1000, 1, seed=1)).value < 0.02


def test_unsuitable_sets_are_refused():
    with pytest.raises(TooFewExamples, match="50 different generated .* Received 20"):
        estimate_divergence(X, X[:20])
    with pytest.raises(ValueError, match="no examples"):
        estimate_divergence(X, X[:0])
    with pytest.raises(ValueError, match="NaN"):
        estimate_divergence(X, np.vstack([X, X[:1] * np.nan]))
    with pytest.raises(ValueError, match="shape"):
        estimate_divergence(X, X[:, :3])
    with pytest.raises(ValueError, match="uint8 and the generated ones uint16"):
        estimate_divergence(tiny.images(60), tiny.images(60).astype("uint16"))
