"""The generator here is the identity on normal noise, so every ratio has a closed form."""

import types
from pathlib import Path

import keras
import numpy as np
import pytest
import tiny
from keras import layers
from tiny import fit, gan, points, same, stack, state

import keras_calgan as kc
from keras_calgan.density_ratio import importance_weights, missed_examples
from keras_calgan.runs.calibrating import what_calibration_allows

DATA = points(8000) + np.float32([1, 0])


def identity_gan(width=2, **options):
    generator = stack((width,), layers.Dense(width, kernel_initializer="identity"))
    return gan((generator, stack((width,), layers.Dense(1))), **tiny.sgd(0.0), **options)


@pytest.fixture(scope="module")
def model():
    result = identity_gan()
    fit(result, DATA[:32])
    before = state(result)
    result.calibrate(DATA, steps=60)
    assert same(before, state(result))
    return result


def test_the_ratio_is_the_true_one_and_is_calibrated(model):
    x = points(500, seed=5)
    assert np.abs(model.log_density_ratio(x) - (x[:, 0] - 0.5)).mean() < 0.12
    report = model.calibration_report
    assert report.error < 0.04 and report.held_out == pytest.approx(1600, abs=50)
    assert report.accuracy == pytest.approx(0.69, abs=0.03)
    assert (
        kc.plots.reliability_diagram(report).axes[0].lines[1].get_ydata().tolist()
        == report.observed
    )


@pytest.mark.parametrize(("name", "truth"), [("kl", 0.5), ("hellinger", 2 - 2 * np.exp(-1 / 8))])
def test_divergences_match_their_closed_forms(model, name, truth):
    estimate = model.estimate_divergence(DATA, name)
    assert (
        estimate.reliable and abs(estimate.value - truth) < 3 * estimate.standard_error < truth / 2
    )


def test_examples_that_calibration_saw_are_left_out():
    # A generator this good can be told from so few examples only by learning them by heart.
    perfect, data = identity_gan(60), points(150, 60)
    report = perfect.calibrate(data, steps=100)
    for same_data in (data, data[::-1], np.tile(data, (3, 1))):
        assert perfect.estimate_divergence(same_data).value < 0.2
    assert report.held_out >= 29
    with pytest.raises(ValueError, match="did not train on"):
        perfect.estimate_divergence(data[:20])


def test_new_data_gives_the_same_divergence(model):
    estimate = model.estimate_divergence(points(4000, seed=9) + [1, 0])
    assert abs(estimate.value - 0.5) < 3 * estimate.standard_error < 0.15


def test_weights_and_refinement_move_samples_to_the_data(model):
    samples = model.sample(4000, seed=0)
    found = importance_weights(model, samples)
    assert np.average(samples[:, 0], weights=found.weights) == pytest.approx(1, abs=0.15)
    # The true log weight is the first column. One far sample moves the effective size by a third.
    assert np.polyfit(samples[:, 0], np.log(found.weights), 1)[0] == pytest.approx(1, abs=0.15)
    assert found.effective_sample_size == pytest.approx(4000**2 / np.square(found.weights).sum())
    refined = model.sample(2000, seed=0, refine=True)
    assert refined[:, 0].mean() == pytest.approx(1, abs=0.12)
    assert len(np.unique(refined, axis=0)) == 2000
    assert model.sample(2000, seed=0, refine=2)[:, 0].mean() < 0.6


def test_the_most_missed_examples_lie_furthest_out(model):
    examples, log_ratios = missed_examples(model, DATA, 5)
    assert (examples[:, 0] > 3).all() and (np.diff(log_ratios) <= 0).all()


def test_missed_examples_are_the_same_from_a_stream_and_hold_little_of_it(model):
    def refilled():
        buffer = np.empty((100, 2), "float32")
        for batch in np.tile(DATA, (50, 1)).reshape(-1, 100, 2):
            buffer[:] = batch
            yield buffer

    sizes = []

    def log_density_ratio(batch):
        sizes.append(batch.size)
        return model.log_density_ratio(batch)

    watched = types.SimpleNamespace(num_classes=None, log_density_ratio=log_density_ratio)
    found, _ = missed_examples(watched, refilled(), 50)
    np.testing.assert_array_equal(found, np.tile(missed_examples(model, DATA, 1)[0], (50, 1)))
    assert sum(sizes) == 400_000 and max(sizes) < 5000


def test_missed_examples_are_judged_in_their_own_class():
    noise, classes = keras.Input((2,)), keras.Input((), dtype="int32")
    generator = keras.Model([noise, classes], layers.Dense(2, kernel_initializer="identity")(noise))
    judge = kc.networks.mlp(2, width=2, num_classes=2)[1]
    model = gan((generator, judge), {"num_classes": 2, "class_names": ["left", "right"]})
    labels = np.arange(2000) % 2
    data = points(2000) + np.float32([[-1, 0], [1, 0]])[labels]
    model.calibrate(data, labels, steps=200)
    probes = np.float32([[-2, 0], [2, 0]])
    for label in (0, 1):
        found, _ = missed_examples(model, (probes, np.full(2, label)), 1)
        np.testing.assert_array_equal(found[0], probes[label])
    # A folder of one class numbers it 0, whatever the model calls it.
    only_right = kc.data.ArraySource(probes, np.zeros(2, int), ["right"])
    with pytest.raises(ValueError, match="classes"):
        missed_examples(model, only_right, 1)


def test_the_ratio_is_saved_and_goes_out_of_date(model, tmp_path):
    model.save(tmp_path / "gan.keras")
    restored = keras.saving.load_model(tmp_path / "gan.keras")
    np.testing.assert_array_equal(restored.log_density_ratio(DATA), model.log_density_ratio(DATA))
    assert restored.estimate_divergence(DATA) == model.estimate_divergence(DATA)
    fit(restored, DATA[:32])
    for stale in (restored, identity_gan()):
        with pytest.raises(ValueError, match=r"model.calibrate\(data\)"):
            stale.log_density_ratio(DATA)
        with pytest.raises(ValueError, match=r"model.calibrate\(data\)"):
            stale.sample(1, refine=True)


def test_copies_of_an_example_never_land_on_both_sides():
    perfect = identity_gan(40)
    report = perfect.calibrate(np.tile(points(100, 40), (10, 1)), steps=100)
    assert report.accuracy < 0.68


def test_rounding_is_part_of_what_is_calibrated():
    perfect = identity_gan(1)
    data = points(3000, 1).round().astype("int32")
    assert perfect.calibrate(data, steps=200).accuracy < 0.54
    assert perfect.estimate_divergence(data).value < 0.01


def test_a_conditional_image_model_calibrates_and_refines():
    pair = kc.networks.small_cnn((8, 8), width=2, latent_size=2, num_classes=2)
    model, data, labels = gan(pair, {"num_classes": 2}), tiny.images(60, (8, 8)), np.arange(60) % 2
    assert model.calibrate(data, labels, steps=20).accuracy > 0.9
    assert (model.log_density_ratio(data, labels) > 0).mean() > 0.9
    assert model.sample(3, labels=1, refine=2).shape == (3, 8, 8)
    with pytest.warns(UserWarning, match="overlap too little"):
        assert not model.estimate_divergence(data, labels=labels).reliable


def test_images_are_refined_by_their_content_and_not_by_artefacts(tmp_path):
    # The data is brighter by one deviation of its mean. A checkerboard gives it away.
    identity = layers.Dense(64, kernel_initializer="identity")
    generator = stack((64,), identity, layers.Reshape((8, 8, 1)))
    model = gan((generator, tiny.image_pair()[1]), {"data_range": None})
    board = np.indices((8, 8, 1)).sum(axis=0) % 2 * 2 - 1
    data = points(3000, 64).reshape(-1, 8, 8, 1) + 1 / 8 + board
    assert model.calibrate(data.astype("float32"), steps=100).accuracy > 0.95
    refined = model.sample(1000, seed=0, refine=True)
    assert 8 * refined.mean() == pytest.approx(0.92, abs=0.25)
    assert 8 * (refined * board).mean() < 0.4
    model.save(tmp_path / "gan.keras")
    restored = keras.saving.load_model(tmp_path / "gan.keras")
    np.testing.assert_array_equal(restored.sample(1000, seed=0, refine=True), refined)


def test_too_few_examples_and_scores_that_are_no_ratio_are_refused():
    with pytest.raises(ValueError, match="At least 50 .* Received 20"):
        identity_gan().calibrate(points(20))
    with pytest.raises(ValueError, match="not a log density ratio"):
        identity_gan(objective="hinge").calibrate(DATA)


def test_a_perfect_generator_of_ties_gets_even_weights_and_no_error():
    perfect = identity_gan(1)
    report = perfect.calibrate(points(3000, 1) > 0.5, steps=20)
    assert report.error < 0.04 and report.accuracy < 0.54
    found = importance_weights(perfect, perfect.sample(1000, seed=0))
    assert found.effective_sample_size > 980
    np.testing.assert_array_equal(perfect.sample(5000, 0, refine=True), perfect.sample(5000, 0))


def test_a_recipe_s_features_judge_its_pictures_after_loading_too(monkeypatch, tmp_path):
    def judge(self, discriminator):
        return stack((8, 8, 1), layers.AveragePooling2D(4), layers.Flatten())

    model, data = gan(tiny.image_pair()), tiny.images(200) // 2
    model.adapt(data)
    monkeypatch.setattr(type(model.recipe), "judge", judge)
    assert model.calibrate(data, steps=20).refining_strength > 0.5
    # Its features are blind to the order of two neighbouring rows of pixels.
    swapped = data[:, [1, 0, *range(2, 8)]]
    tiny.assert_close([model.log_density_ratio(swapped)], [model.log_density_ratio(data)], 0.05)
    model.save(tmp_path / "gan.keras")
    restored = keras.saving.load_model(tmp_path / "gan.keras")
    np.testing.assert_array_equal(*(x.sample(20, 0, refine=3) for x in (model, restored)))


@pytest.mark.parametrize(
    ("strength", "words"), [(0.0, "changes no sample"), (0.7, "'a b' --refine")]
)
def test_a_run_says_what_calibration_allows(strength, words):
    report = kc.density_ratio.CalibrationReport(0.01, 0.62, 100, [], [], strength)
    assert words in what_calibration_allows(report, Path("a b"))
