"""Vectors and series: no column's unit, and no wild value, decides a score."""

import numpy as np
import pytest
import tiny

from keras_calgan.data import ArraySource, mixture
from keras_calgan.evaluation import compute_statistics, evaluate, mode_scores
from keras_calgan.runs.scoring import scorer


def table(seed, count=800):
    """A price, four small columns, a constant and a rare flag."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 7))
    rows[:, 0] = 300_000 + 100_000 * rows[:, 0]
    rows[:, 5], rows[:, 6] = 0.3, np.arange(count) % 200 == 0
    return rows


def test_a_columns_unit_changes_no_score():
    a, b = table(0), table(1)
    a[:9, 5] = 0.5
    factors, offsets = np.array([1e-5, 1e3, 1, 0.01, 7, 1e4, 100]), np.arange(7) * 10.0
    converted = evaluate(a * factors + offsets, b * factors + offsets)
    assert dict(converted) == pytest.approx(dict(evaluate(a, b)), rel=1e-6)


@pytest.mark.parametrize("missing", [0, 2, 200])
def test_small_columns_count_beside_large_ones_and_codes_for_missing(missing):
    good, real = table(0), table(1)
    good[:missing, 1] = real[:missing, 1] = -999_999
    bad = good.copy()
    bad[missing:, 1:5] = 0
    good_scores, bad_scores = evaluate(good, real), evaluate(bad, real)
    assert good_scores["recall"] > 0.9 > 0.5 > bad_scores["recall"]
    assert bad_scores["coverage"] < 0.5
    for name in ("frechet_distance", "sliced_wasserstein"):
        assert bad_scores[name] > 3 * good_scores[name]


def test_two_wild_real_values_barely_move_a_distance():
    fake, real = table(0, 4000), table(1, 4000)
    real[:2, 1] = -999_999
    result = evaluate(fake, real, scores=["frechet_distance", "sliced_wasserstein"])
    assert max(result.values()) < 0.1


def test_missing_a_constant_costs_and_rounding_it_does_not():
    fake, real = table(0), table(1)
    exact = evaluate(fake, real)["frechet_distance"]
    assert evaluate(fake.astype("float32"), real)["frechet_distance"] == pytest.approx(exact, 1e-4)
    fake[:, 5] = 0.4
    assert evaluate(fake, real)["frechet_distance"] == pytest.approx(exact + 1)


def test_ratings_score_one_against_themselves():
    ratings = np.random.default_rng(0).integers(1, 6, (2000, 3))
    result = evaluate(ratings, ratings, scores=["precision", "recall", "density", "coverage"])
    assert list(result.values()) == pytest.approx([1] * 4)


def test_modes_are_scored_in_the_datas_units():
    samples = mixture.sample(1000, seed=1) * 1.03
    result = evaluate(samples, "mixture")
    assert {name: result[name] for name in mode_scores(samples)} == mode_scores(samples)


def test_series_are_vectors():
    a, b = 50 + np.random.default_rng(0).normal(size=(2, 99, 24, 2)) * [2.1, 0.05]
    assert evaluate(a, b) == evaluate(a.reshape(99, -1), b.reshape(99, -1))
    assert evaluate(a, compute_statistics(b)) == evaluate(a, b)
    clips = (side.reshape(99, 2, 3, 4, 2) for side in (a, b))
    assert evaluate(*clips, data_range=(0, 255)) == evaluate(a, b)


def test_a_dataset_may_refill_its_buffer():
    class Refilled:
        def __iter__(self):
            buffer = np.empty((100, 7))
            for part in np.split(table(0), 8):
                buffer[:] = part
                yield buffer

    assert evaluate(Refilled(), table(1)) == evaluate(table(0), table(1))
    assert evaluate(table(1), Refilled()) == evaluate(table(1), table(0))


def test_a_runs_best_checkpoint_is_chosen_on_all_columns(monkeypatch):
    real, model = table(1)[:, :2], tiny.gan()
    tiny.fit(model, real)
    score = scorer(ArraySource(real), model, None)

    def scored(samples):
        monkeypatch.setattr(model, "sample_batches", lambda *_, **__: iter([samples]))
        return score(model)["sliced_wasserstein"]

    assert scored(real * [1, 0]) > 3 * scored(real * [1.01, 1]) > 0
