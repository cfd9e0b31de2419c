"""The scores on arrays, against closed forms and direct computation."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from scipy.spatial.distance import cdist

from keras_calgan import evaluation
from keras_calgan.data import mixture
from keras_calgan.evaluation.scores import distances, neighbors

PAIR_SCORES = [
    evaluation.frechet_distance,
    evaluation.kernel_distance,
    evaluation.neighbor_scores,
    evaluation.sliced_wasserstein,
]


def normal(count, width, seed, shift=0.0):
    return np.random.default_rng(seed).normal(shift, size=(count, width))


def sorted_classes(count, seed):
    return normal(count, 8, seed) + 4 * np.eye(8)[np.arange(count) * 8 // count]


@pytest.mark.parametrize("offset", [0, 1e9])
def test_frechet_distance_matches_the_matrix_root(offset):
    a, b = normal(300, 12, 0) @ normal(12, 12, 1), normal(200, 12, 2, 0.5)
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum()
    expected += np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    score = evaluation.frechet_distance(a + offset, b + offset)
    assert score == pytest.approx(expected, rel=1e-7)
    assert not score.biased


def test_frechet_distance_of_few_wide_examples_is_exact_and_marked():
    a, b = normal(10, 2048, 0), normal(10, 2048, 1)
    with pytest.warns(UserWarning, match="biased"):
        score, itself = evaluation.frechet_distance(a, b), evaluation.frechet_distance(a, a)
    left, right = (a - a.mean(0)) / 3, (b - b.mean(0)) / 3
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.sum(left**2) + np.sum(right**2)
    assert score == pytest.approx(expected - 2 * np.linalg.norm(left @ right.T, "nuc"))
    assert score.biased
    assert 0 <= itself < 1e-6


def test_frechet_distance_of_a_collapsed_generator():
    real = normal(50, 3, 0)
    expected = np.square(real.mean(0) - 1).sum() + real.var(0, ddof=1).sum()
    assert evaluation.frechet_distance(np.ones((9, 3)), real) == pytest.approx(expected)


@pytest.mark.parametrize("score", PAIR_SCORES)
def test_bad_features_name_their_side(score):
    good, bad = normal(20, 3, 0), normal(20, 3, 1)
    bad[4, 1] = np.nan
    for sides, message in [
        ((bad, good), "generated features contain NaN"),
        ((good, bad), "real features contain NaN"),
        ((good[:, :2], good), "generated features are 2 wide.*real features are 3"),
        ((good, good[0]), r"real features to have shape \(examples, width\)"),
        ((good[:0], good), "generated examples, but received 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            score(*sides)


def test_one_example_has_no_frechet_distance():
    with pytest.raises(ValueError, match="at least 2 real examples"):
        evaluation.frechet_distance(normal(5, 2, 0), normal(1, 2, 1))


def test_classifier_score_runs_from_one_to_the_number_of_classes():
    assert evaluation.classifier_score(np.tile([3.0, 1.0, -1e4], (9, 1))) == pytest.approx(1)
    assert evaluation.classifier_score(1e4 * np.eye(7)) == pytest.approx(7)


def test_classifier_score_splits_do_not_depend_on_order():
    score = evaluation.classifier_score(50 * np.eye(10).repeat(500, axis=0), splits=10)
    assert 9.8 < score < 10
    assert 0 < score.standard_error < 0.05


def test_kernel_distance_of_one_block_matches_the_definition():
    a, b = normal(30, 5, 0), normal(20, 5, 1, 1.0)

    def kernel(x, y):
        return (x @ y.T / 5 + 1) ** 3

    within = sum(kernel(x, x)[~np.eye(len(x), dtype=bool)].mean() for x in (a, b))
    score = evaluation.kernel_distance(a, b)
    assert score == pytest.approx(within - 2 * kernel(a, b).mean())
    assert score.standard_error is None


def test_kernel_distance_shuffles_sorted_input_only():
    ordered = sorted_classes(4000, 0)
    mixed, other = (np.random.default_rng(s).permutation(sorted_classes(4000, s)) for s in (1, 2))

    def distance(a, **options):
        return evaluation.kernel_distance(a, other, max_block_size=200, **options)

    score = distance(ordered)
    assert abs(score) < 4 * score.standard_error
    assert distance(ordered, shuffle=False) > 50 * score.standard_error
    assert distance(mixed) == distance(mixed, shuffle=False) != distance(mixed, shuffle=True)


def test_kernel_distance_of_very_unequal_counts_is_finite():
    assert np.isfinite(evaluation.kernel_distance(normal(3, 4, 0), normal(5000, 4, 1)))


@pytest.mark.parametrize("width, dtype, offset", [(2, "float64", 1e6), (300, "float32", 100)])
@pytest.mark.parametrize("counts", [(150, 131), (30, 900), (900, 30)])
@pytest.mark.parametrize("accelerator", [False, True])
def test_neighbor_scores_match_the_full_distance_matrix(
    monkeypatch, width, dtype, offset, counts, accelerator
):
    monkeypatch.setattr(distances, "TILE", 16)
    monkeypatch.setattr(distances.backend, "has_accelerator", lambda: accelerator)
    fake = (normal(counts[0], width, 0, 0.2) + offset).astype(dtype)
    real = (normal(counts[1], width, 1) + offset).astype(dtype)
    real_radii, fake_radii = (np.sort(cdist(x, x))[:, 3] for x in (real, fake))
    inside = cdist(real, fake) < real_radii[:, None]
    assert evaluation.neighbor_scores(fake, real, neighbors=3) == pytest.approx(
        {
            "precision": inside.any(0).mean(),
            "recall": (cdist(real, fake) < fake_radii).any(1).mean(),
            "density": inside.sum(0).mean() / 3,
            "coverage": inside.any(1).mean(),
        }
    )


def test_dropped_modes_cost_recall_and_not_precision():
    scores = evaluation.neighbor_scores(sorted_classes(800, 0)[:200], sorted_classes(800, 1))
    assert scores["precision"] > 0.85
    assert scores["recall"] < 0.4


def test_sliced_wasserstein_is_exact_in_one_dimension():
    a, b = normal(37, 1, 0), normal(100, 1, 1, 0.3)
    expected = scipy.stats.wasserstein_distance(a[:, 0], b[:, 0])
    assert evaluation.sliced_wasserstein(a, b) == pytest.approx(expected)


def test_sliced_wasserstein_of_a_shift_is_its_mean_projection():
    a = normal(50, 2, 0)
    score = evaluation.sliced_wasserstein(a + [3, 4], a, directions=20_000)
    assert score == pytest.approx(5 * 2 / np.pi, rel=0.02)


def test_mode_scores_of_the_true_mixture_in_any_order():
    samples = mixture.sample(20_000, seed=0)
    scores = evaluation.mode_scores(samples[np.argsort(samples[:, 0])])
    ratio = 1 - np.exp(-4.5)
    assert scores["realistic_ratio"] == pytest.approx(ratio, abs=0.003)
    assert scores["covered_modes"] == pytest.approx(32 * (1 - (1 - ratio / 32) ** 100), abs=0.3)


def test_mode_scores_of_a_collapsed_generator():
    samples = np.tile([mixture.centers()[0], [0, 0]], (100, 1))
    assert evaluation.mode_scores(samples) == {"covered_modes": 1, "realistic_ratio": 0.5}


@pytest.mark.parametrize("width, dtype", [(3, "int64"), (7, "float64"), (300, "float32")])
def test_ties_cost_a_faithful_set_nothing(width, dtype):
    ratings = np.random.default_rng(0).integers(1, 6, (2, 2000, min(width, 7)))
    ratings = ratings[..., np.arange(width) % (7 if width == 7 else 3)]
    a, b = (ratings * (1 if dtype == "int64" else 0.1)).astype(dtype)
    perfect = dict.fromkeys(neighbors.NEIGHBOR_SCORES, 1)
    # In seven columns few rows repeat, so that a set's own rows add to its density.
    assert evaluation.neighbor_scores(a, a) == pytest.approx(perfect, 0.2 if width == 7 else 0.01)
    assert evaluation.neighbor_scores(a, b) == pytest.approx(perfect, abs=0.06)


def test_giving_up_on_empty_balls_changes_no_score_of_tied_data(monkeypatch):
    ratings = np.random.default_rng(0).integers(1, 6, (3100, 5))
    pruned = evaluation.neighbor_scores(ratings[:100], ratings[100:])
    monkeypatch.setattr(neighbors, "_FEW", 1000)
    assert pruned == pytest.approx(evaluation.neighbor_scores(ratings[:100], ratings[100:]))


def test_ties_do_not_hide_missing_values():
    real = np.random.default_rng(0).integers(1, 6, (2000, 3))
    scores = evaluation.neighbor_scores(real[real[:, 0] < 3], real)
    assert scores["precision"] == 1
    assert scores["recall"] == scores["coverage"] == np.mean(real[:, 0] < 3)
