"""Working memory follows a byte budget, and not the size of the input."""

import tracemalloc

import numpy as np
import pytest
import scipy.spatial.distance  # noqa: F401 - imported now, so that it does not count
import scipy.stats  # noqa: F401

from keras_calgan import evaluation
from keras_calgan.evaluation.scores import base

BUDGET = 2**19


def within_budget(monkeypatch, function, chunks=12):
    """Checks the peak under a small budget, and that the budget leaves the result alone."""
    expected = function()
    monkeypatch.setattr(base, "CHUNK_BYTES", BUDGET)
    tracemalloc.start()
    result = function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < chunks * BUDGET
    assert result == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "score, shape",
    [
        (evaluation.sliced_wasserstein, (10_000, 10)),
        (evaluation.sliced_wasserstein, (10, 10_000)),
        (evaluation.neighbor_scores, (100, 8000)),
        (lambda a, b: evaluation.mode_scores(a, b[:500]), (10_000, 2)),
        (lambda a, b: evaluation.classifier_score(a), (2000, 500)),
    ],
)
def test_scores_of_many_or_wide_features(monkeypatch, score, shape):
    a, b = np.random.default_rng(0).normal(size=(2, *shape))
    within_budget(monkeypatch, lambda: score(a, b))


def corner(images):
    return images[:, 0, :4, 0].copy()


def test_large_pictures_come_in_small_batches(monkeypatch, make_images):
    fake, real, unseen = (make_images(200, seed, (96, 96, 3)) for seed in range(3))
    extractor = evaluation.Extractor(corner, input_range=(0, 1), batch_size=512)
    within_budget(monkeypatch, lambda: dict(evaluation.evaluate(fake, real, extractor)))
    within_budget(
        monkeypatch, lambda: evaluation.check_copying(fake, real, unseen, extractor).ratios
    )


def test_a_covariance_that_would_not_fit_is_left_out_or_refused():
    a, b = np.random.default_rng(0).normal(size=(2, 8, 5000, 2))
    assert "frechet_distance" not in evaluation.evaluate(a, b)
    with pytest.raises(ValueError, match="at most 8,192 features"):
        evaluation.evaluate(a, b, scores="frechet_distance")
