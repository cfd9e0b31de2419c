"""Our numbers beside those of TF-GAN, prdc, timm and transformers."""

import sys
from unittest import mock

import numpy as np
import pytest

from keras_calgan import evaluation

pytestmark = pytest.mark.reference


def features(count, seed, width=64):
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(width, width)) / np.sqrt(width)
    return np.maximum(random.normal(0.2 * seed, size=(count, width)) @ mixing, 0)


@pytest.mark.parametrize("counts", [(2500, 2101), (40, 300)])
def test_scores_match_tfgan(counts):
    import tensorflow as tf

    metrics = evaluation.tfgan.classifier_metrics()
    assert "tensorflow_gan" not in sys.modules
    a, b = features(counts[0], 1), features(counts[1], 2)
    tensors = tf.constant(a), tf.constant(b)
    theirs = metrics.frechet_classifier_distance_from_activations(*tensors)
    ours = evaluation.evaluate(a, b, np.asarray, scores="frechet_distance")["frechet_distance"]
    assert ours == pytest.approx(float(theirs), rel=1e-6)
    theirs = metrics.classifier_score_from_logits(5 * a)
    assert evaluation.classifier_score(5 * a) == pytest.approx(float(theirs), rel=1e-6)
    value, error = metrics.kernel_classifier_distance_and_std_from_activations(*tensors)
    for dtype in ("float64", "float32"):
        ours = evaluation.kernel_distance(a.astype(dtype), b.astype(dtype))
        assert ours == pytest.approx(float(value), rel=1e-4)
        assert (ours.standard_error or np.nan) == pytest.approx(float(error), 1e-4, nan_ok=True)


def test_evaluate_runs_through_tfgan(make_images, make_encoder):
    sides = make_images(1100, 0, high=200), make_images(1200, 1)
    ours = evaluation.evaluate(*sides, make_encoder())
    metrics = mock.Mock(wraps=evaluation.tfgan.classifier_metrics())
    with mock.patch.object(evaluation.tfgan, "classifier_metrics", lambda: metrics):
        theirs = evaluation.evaluate(*sides, make_encoder(), engine="tfgan")
    assert len(metrics.method_calls) == 3
    assert dict(ours) == pytest.approx(dict(theirs), rel=1e-6)


def test_neighbor_scores_match_prdc():
    import prdc

    fake, real = features(2300, 1, width=16), features(2100, 2, width=16)
    assert evaluation.neighbor_scores(fake, real) == pytest.approx(prdc.compute_prdc(real, fake, 5))


def test_inception_v3_matches_timm(make_images, timm):
    import torch

    reference = timm.create_model("inception_v3.tv_in1k", pretrained=True).eval()
    extractor = evaluation.InceptionV3()
    assert extractor.reported_name("frechet_distance") == "inception_v3_frechet_distance"
    for images in (make_images(2, 0, (32, 32, 3)), make_images(1, 1, (400, 320, 3))):
        with torch.no_grad():
            x = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
            maps = reference.forward_features(
                torch.nn.functional.interpolate(x, 299, mode="bilinear")
            )
            expected = reference.forward_head(maps, pre_logits=True), reference.forward_head(maps)
        for ours, theirs in zip(extractor(images), expected, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-3)


@pytest.mark.parametrize("size", [112, 224])
def test_dinov2_matches_transformers(make_images, monkeypatch, size):
    import torch

    # transformers would import timm and torchvision if it found them, and neither is used here.
    for name in ("timm", "torchvision"):
        monkeypatch.setitem(sys.modules, name, None)
    from transformers import Dinov2Model

    reference = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    extractor = evaluation.extractors.get("dinov2") if size == 112 else evaluation.DINOv2(size=size)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    for images in (make_images(2, 0, (64, 64, 3)), make_images(1, 1, (400, 320, 3))):
        with torch.no_grad():
            x = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
            x = torch.nn.functional.interpolate(x, size, mode="bicubic", antialias=True)
            expected = reference((x - mean) / deviation).pooler_output.numpy()
        np.testing.assert_allclose(extractor(images)[0], expected, atol=1e-3)
