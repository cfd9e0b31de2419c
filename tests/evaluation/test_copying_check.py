import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from keras_calgan.evaluation import check_copying, compute_statistics


def test_an_honest_generator_passes():
    samples, training, held_out = np.random.default_rng(0).normal(size=(3, 5000, 6))
    report = check_copying(samples[:500], training, held_out)
    assert not report.suspicious
    assert report.close_share < 0.04
    scale = compute_statistics(training).columns
    distances = np.sort(cdist(scale(samples[:500]), scale(training)))
    np.testing.assert_allclose(report.distances, np.sort(distances[:, 0]))
    np.testing.assert_allclose(report.ratios, np.sort(distances[:, 0] / distances[:, 9]))
    gaps = np.linalg.norm(scale(report.samples) - scale(report.neighbors), axis=1)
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


def jittered(images, levels):
    noise = np.random.default_rng(0).integers(-levels, levels + 1, images.shape)
    return (images + noise).clip(0, 255).astype("uint8")


@pytest.mark.parametrize("leaked, levels", [(6, 0), (6, 1), (300, 1)])
def test_duplicates_among_the_held_out_hide_no_copier(make_images, leaked, levels):
    training, held_out = make_images(900, 0), make_images(500, 1)
    held_out[:leaked] = jittered(training[:leaked], levels)
    report = check_copying(jittered(training[-200:], 1 + levels), training, held_out)
    assert report.suspicious
    assert report.close_share == 1
    assert not check_copying(make_images(200, 2), training, held_out).suspicious


def test_repeats_in_the_training_data_hide_no_copier(make_images):
    training = make_images(40, 0).repeat(20, axis=0)
    assert check_copying(jittered(training[::20], 2), training, make_images(99, 1)).close_share == 1


def test_mirrored_copies_are_caught_and_blurry_samples_are_not(make_images):
    training, held_out = make_images(500, 0), make_images(200, 1)
    assert not check_copying(training[:50, :, ::-1], training, held_out).distances.any()
    blurry = make_images(200 * 16, 2).reshape(16, 200, 8, 8, 3).mean(axis=0).astype("uint8")
    report = check_copying(blurry, training, held_out)
    assert report.distances.max() < report.held_out_distances.min()
    assert not report.suspicious


def test_shifted_copies_are_caught_and_shown_beside_their_originals(make_images):
    training, held_out = np.zeros((2, 200, 16, 16), "uint8")
    training[:, 4:12, 4:12], held_out[:, 4:12, 4:12] = (make_images(200, s, (8, 8)) for s in (0, 1))
    report = check_copying(np.roll(training[:50], (3, -2), axis=(1, 2)), training, held_out)
    assert report.suspicious
    np.testing.assert_array_equal(report.samples, np.roll(report.neighbors, (3, -2), axis=(1, 2)))


def test_samples_that_only_lack_the_fine_grain_are_not_copies():
    random = np.random.default_rng(0)
    samples, training, held_out = random.normal(size=(3, 500, 300))
    samples[:, 20:] = 0
    scale = np.where(np.arange(300) < 20, 1, 0.3)
    report = check_copying(samples, training, held_out, lambda rows: rows * scale)
    assert np.mean(report.ratios < np.quantile(report.held_out_ratios, 0.01)) > 0.04
    assert not report.suspicious


def test_a_columns_unit_hides_no_copier():
    random = np.random.default_rng(0)
    training, held_out = random.normal(size=(2, 1000, 10))
    for rows in (training, held_out):
        rows[:, 0], rows[:, 9] = np.exp(12 + rows[:, 0] / 2), 7
    training[:2, 1] = -999_999
    samples = training[-300:].copy()
    samples[:, [0, 9]] *= random.normal(1, 0.02, (300, 2))
    report = check_copying(samples, training, held_out)
    assert report.suspicious
    assert report.close_share == 1
    units = 10.0 ** np.arange(-5, 5)
    other = check_copying(samples * units, training * units, held_out * units)
    np.testing.assert_allclose(other.distances, report.distances)


def test_honest_draws_of_few_values_are_not_copies():
    assert not check_copying(*np.random.default_rng(0).integers(5, size=(3, 1000, 3))).suspicious


def test_a_check_that_could_find_nothing_is_refused(make_images):
    training = make_images(50, 0)
    with pytest.raises(ValueError, match="at least 8 of each"):
        check_copying(training[:4], training, make_images(4, 1))
    assert check_copying(training[:8], training, make_images(8, 1)).suspicious
    with pytest.raises(ValueError, match="Every held-out example is also in the training data"):
        check_copying(training[:20], training, training[20:])
