import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from keras_calgan.evaluation import check_copying


def test_an_honest_generator_passes():
    samples, training, held_out = np.random.default_rng(0).normal(size=(3, 5000, 6))
    report = check_copying(samples[:500], training, held_out)
    assert not report.suspicious
    assert report.close_share < 0.04
    np.testing.assert_allclose(report.distances, np.sort(cdist(samples[:500], training).min(1)))
    gaps = np.linalg.norm(report.samples - report.neighbors, axis=1)
    np.testing.assert_allclose(gaps, report.distances[:16])


@pytest.mark.parametrize("copies", [300, 30])
def test_a_noisy_copier_is_caught(make_images, copies):
    training, samples = make_images(1200, 0), make_images(300, 1).astype("float32")
    noise = np.random.default_rng(0).normal(0, 4, (copies, 8, 8, 3))
    samples[:copies] = (training[::-4][:copies] + noise).clip(0, 255)
    report = check_copying(samples / 255, training, make_images(300, 2), pairs=5)
    assert report.suspicious
    assert report.close_share >= copies / 300
    assert report.samples.shape == report.neighbors.shape == (5, 8, 8, 3)
    assert np.abs(report.samples - report.neighbors).mean() < 5
    assert json.loads(report.to_json())["protocol"]["training_count"] == 1200
    assert "suspicious" in str(report)


def test_exact_copies_lie_at_zero(make_images):
    training = make_images(50, 0)
    report = check_copying(training[:20], training, make_images(20, 1))
    assert not report.distances.any()
    assert report.held_out_distances.min() > 1
