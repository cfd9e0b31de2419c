"""`evaluate` end to end: what each side may be, and what the result says."""

import collections
import itertools
import json
import os
import subprocess
import sys
import tracemalloc

import keras
import numpy as np
import pytest
from PIL import Image

from keras_calgan import evaluation
from keras_calgan.data import mixture
from keras_calgan.evaluation import evaluate


def test_vectors_are_their_own_features():
    a, b = np.random.default_rng(0).normal(size=(2, 1500, 4))
    result = evaluate(a, b)
    scale = evaluation.compute_statistics(b).columns
    a, b = scale(a), scale(b)
    np.testing.assert_allclose([b.mean(axis=0), b.std(axis=0) - 1], 0, atol=0.1)
    expected = evaluation.neighbor_scores(a, b) | {
        "frechet_distance": evaluation.frechet_distance(a, b),
        "kernel_distance": evaluation.kernel_distance(a, b),
        "sliced_wasserstein": evaluation.sliced_wasserstein(a, b),
    }
    assert dict(result) == pytest.approx(expected)
    assert result.protocol["extractor"] == "identity"


def test_the_mixture_adds_its_own_scores():
    result = evaluate(mixture.sample(1000, seed=1), "mixture")
    assert result["covered_modes"] > 29
    assert result["realistic_ratio"] > 0.97


def test_a_result_prints_and_converts_with_its_protocol(make_images, make_encoder):
    result = evaluate(make_images(6, 0), make_images(40, 1), make_encoder(), splits=2)
    plain = json.loads(result.to_json())
    assert plain["scores"] == dict(result)
    assert plain["biased"] == ["frechet_distance"]
    assert list(plain["standard_errors"]) == ["classifier_score"]
    protocol = plain["protocol"]
    assert (protocol["generated_count"], protocol["real_count"]) == (6, 40)
    for word in ("encoder", protocol["weights"], "resize", "(biased)", "+-", "coverage"):
        assert word in str(result)


def test_one_pass_feeds_all_scores(make_images):
    seen = []

    def extractor(batch):
        seen.append(len(batch))
        return {"features": batch[:, 0, :, 0] / 255, "logits": batch[:, 1, :, 0] / 25}

    assert len(evaluate(make_images(100, 0), make_images(70, 1), extractor)) == 7
    assert seen == [64, 6, 64, 36]


def test_containers_batch_sizes_and_units_give_the_same_scores(tmp_path, make_images):
    fake, real = make_images(30, 0, high=200), make_images(50, 1)
    for index, image in enumerate(fake):
        Image.fromarray(image).save(tmp_path / f"{index:02}.png")
    np.save(tmp_path / "fake.npy", fake)
    expected = evaluate(fake, real, "pixels")["sliced_wasserstein"]
    for same in (
        tmp_path,
        str(tmp_path / "fake.npy"),
        iter(np.array_split(fake, 7)),
        fake / 255,
        fake / 127.5 - 1,
        fake.astype("float32"),
    ):
        assert evaluate(same, real, "pixels")["sliced_wasserstein"] == pytest.approx(expected, 1e-4)


def test_a_model_is_scored_on_its_seeded_samples(tmp_path, make_gan, make_images):
    model, real = make_gan(), make_images(64, 0)
    model.fit(real, verbose=0)
    result = evaluate(model, real, "pixels", count=70, seed=3)
    assert result == evaluate(model.sample(70, seed=3), real, "pixels", seed=3)
    np.save(tmp_path / "large.npy", make_images(9, 0, (16, 16, 3)))
    assert evaluate(model, tmp_path / "large.npy", "pixels", count=9).protocol["real_count"] == 9


def test_a_subset_of_sorted_data_covers_all_of_it():
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 100

        def __getitem__(self, index):
            return ordered[20 * index : 20 * index + 20]

    ordered = np.linspace(0, 1, 2000)[:, None]
    for real in (ordered, Batches()):
        result = evaluate(ordered, real, scores="sliced_wasserstein", real_count=200)
        assert result.protocol["real_count"] == 200
        assert result["sliced_wasserstein"] < 0.1


def test_endless_data_needs_a_count():
    tf = pytest.importorskip("tensorflow")
    points = np.random.default_rng(0).normal(size=(50, 3))
    endless = tf.data.Dataset.from_tensor_slices(points).batch(16).repeat()
    assert evaluate(points, endless, real_count=50)["frechet_distance"] < 1e-9
    with pytest.raises(ValueError, match="real data seems to have no end"):
        evaluate(points, endless)
    with pytest.raises(ValueError, match="generated data seems to have no end"):
        evaluate(itertools.repeat(np.zeros((10**5, 3))), points, scores="frechet_distance")


def test_frechet_distance_and_classifier_score_stream_in_constant_memory(monkeypatch):
    # The survey keeps a bounded sample, which streams this short would not fill.
    monkeypatch.setattr("keras_calgan.data.survey.STREAM_BATCHES", 4)

    def peak(batches):
        stream = collections.deque([np.random.default_rng(0).normal(size=(512, 32))] * batches)
        scores = ["frechet_distance", "classifier_score"]
        tracemalloc.start()
        evaluate(stream, np.eye(32), lambda x: (x, x), scores=scores)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # The first call imports SciPy.
    assert peak(64) < 1.2 * peak(8)


def test_ambiguous_images_need_a_data_range():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 4, 4, 1))
    with pytest.raises(ValueError, match="real images.*data_range"):
        evaluate(a, b, "pixels")
    ranged = evaluate(a, b, "pixels", data_range=(-5, 5))["sliced_wasserstein"]
    plain = evaluation.sliced_wasserstein(a.reshape(20, -1), b.reshape(20, -1))
    assert ranged == pytest.approx(plain / 10, rel=1e-4)
    assert evaluate(a, b, data_range=None) == evaluate(a.reshape(20, -1), b.reshape(20, -1))


def test_dim_16_bit_samples_take_the_range_of_the_real_scans():
    real = np.random.default_rng(0).integers(4096, size=(9, 4, 4), dtype="uint16")
    assert evaluate(real // 4, real, "pixels").protocol["generated_range"] == [0, 4095]


def test_mistakes_name_their_cause(make_images):
    images, points = make_images(9, 0), np.ones((9, 2))
    for arguments, options, message in [
        ((points * np.nan, points), {}, "generated side.*NaN"),
        ((points, points[:0]), {}, "real side.*no examples"),
        ((points[:1], points), {}, "at least 2 generated"),
        ((points, np.ones((9, 3))), {}, r"generated examples have shape \(2,\).*real.*\(3,\)"),
        ((points, points, lambda x: x * np.inf), {}, "real features contain NaN"),
        ((points, points, lambda x: x[0]), {}, "one row for each"),
        ((points, points, lambda x: {"pool": x}), {}, "key 'features'"),
        ((points, points, "pixels"), {}, "reads images"),
        ((points, points, "vgg"), {}, "inception, inception_v3, dinov2, digits"),
        ((points, points), {"scores": "fid"}, "frechet_distance, kernel_distance"),
        ((points, points), {"scores": "classifier_score"}, "needs logits"),
        ((points, points), {"engine": "torch"}, "engine"),
        ((images, images, "pixels"), {"scores": "covered_modes"}, "mixture"),
        ((images / 255, images, np.asarray), {}, "input_range"),
        ((keras.Sequential(), points), {}, "plain Keras model"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(*arguments, **options)


TWO_DEVICES = """
import contextlib, keras, numpy as np
if keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    scope = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope
else:
    scope = keras.distribution.DataParallel(devices=keras.distribution.list_devices("cpu")).scope
import keras_calgan as kc

a, b = np.random.default_rng(0).normal(size=(2, 65, 3)).astype("float32")
with scope():
    network = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    kernel = network.get_weights()[0]
    features = kc.evaluation.compute_statistics(a, network).features
    np.testing.assert_allclose(features, a @ kernel, atol=1e-5)
    score = kc.evaluation.evaluate(a, b, network)["frechet_distance"]
np.testing.assert_allclose(score, kc.evaluation.frechet_distance(a @ kernel, b @ kernel), 1e-3)

with scope():
    layers = keras.layers
    generator = keras.Sequential([keras.Input((2,)), layers.Dense(3)])
    model = kc.CalibratedGAN(generator, keras.Sequential([keras.Input((3,)), layers.Dense(1)]))
    model.compile()
# Keras' own distribution lasts only as long as its scope, and a strategy as long as its model.
with contextlib.nullcontext() if keras.backend.backend() == "tensorflow" else scope():
    for extractor in ("auto", network):
        scores = kc.callbacks.Scores(b, extractor, count=33)
        logs = model.fit(b[:64], callbacks=[scores], verbose=0).history
        expected = kc.evaluation.evaluate(model.sample(33, seed=0), b, extractor)
        np.testing.assert_allclose(logs["frechet_distance"], expected["frechet_distance"], 1e-5)
"""


@pytest.mark.slow
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch has no virtual devices")
def test_two_devices_return_every_row_once_and_score_during_training():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    script = [sys.executable, "-c", TWO_DEVICES]
    done = subprocess.run(script, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
