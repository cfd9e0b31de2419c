"""DINOv2 on small random weights, and the reading of pretrained weights, without the network."""

import argparse
import json
from unittest import mock

import huggingface_hub
import keras
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from keras_calgan import evaluation
from keras_calgan.evaluation.extractors import dinov2
from keras_calgan.networks.pretrained_weights import read_weights
from keras_calgan_cli import evaluate

WIDTH, HIDDEN, DEPTH = 128, 16, 2


@pytest.fixture(scope="module")
def weights():
    """Random weights with the names of the real ones, and positions for 8x8 patches."""
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 65, WIDTH),
    }
    for block in (f"encoder.layer.{index}" for index in range(DEPTH)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = (WIDTH, WIDTH)
        layers |= {f"{block}.mlp.fc1": (HIDDEN, WIDTH), f"{block}.mlp.fc2": (WIDTH, HIDDEN)}
        layers |= {f"{block}.norm{n}": (WIDTH,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("float32")
        for name, shape in shapes.items()
    }


@pytest.fixture(scope="module")
def weights_file(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("dinov2") / "model.safetensors"
    save_file(weights, path)
    return path


def plain_class_token(weights, image):
    """The network as its paper has it, for one image, in NumPy."""

    def dense(x, name):
        return x @ weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    planes = [Image.fromarray(plane) for plane in image.astype("float32").transpose(2, 0, 1)]
    planes = np.stack([plane.resize((112, 112), Image.Resampling.BICUBIC) for plane in planes])
    planes = ((planes.T / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).T
    starts = range(0, 112, 14)
    x = np.stack([planes[:, i : i + 14, j : j + 14].ravel() for i in starts for j in starts])
    x = dense(x, "embeddings.patch_embeddings.projection")
    x = np.concatenate([weights["embeddings.cls_token"][0], x])
    x += weights["embeddings.position_embeddings"][0]
    for block in (f"encoder.layer.{index}" for index in range(DEPTH)):
        parts = (f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
        heads = (np.split(dense(norm(x, f"{block}.norm1"), part), 2, axis=1) for part in parts)
        y = np.hstack([softmax(q @ k.T / 8, axis=1) @ v for q, k, v in zip(*heads, strict=True)])
        x += dense(y, f"{block}.attention.output.dense") * weights[f"{block}.layer_scale1.lambda1"]
        y = dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        y = dense(y * (1 + erf(y / 2**0.5)) / 2, f"{block}.mlp.fc2")
        x += y * weights[f"{block}.layer_scale2.lambda1"]
    return norm(x[0], "layernorm")


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_the_features_are_the_class_token(weights, weights_file, make_images, policy):
    images = make_images(2, 0, (40, 150, 3))
    keras.config.set_dtype_policy(policy)
    try:
        features, logits = evaluation.DINOv2(weights_file)(images)
    finally:
        keras.config.set_dtype_policy("float32")
    assert logits is None
    expected = [plain_class_token(weights, image) for image in images]
    np.testing.assert_allclose(features, expected, atol=2e-4)


def test_positions_are_resampled_with_pytorchs_filter():
    halved = dinov2._position_resampling(8, 4) * 32
    np.testing.assert_allclose(halved[:2, :5], [[16, 19, -3, 0, 0], [0, -3, 19, 19, -3]])


def test_statistics_of_another_size_are_refused(weights_file, make_images):
    small, large = (evaluation.DINOv2(weights_file, size) for size in (14, 28))
    statistics = evaluation.compute_statistics(make_images(9, 0), small)
    assert "dinov2_coverage" in evaluation.evaluate(make_images(9, 1), statistics, small)
    with pytest.raises(ValueError, match="14x14.*28x28"):
        evaluation.evaluate(make_images(9, 1), statistics, large)


def test_mistakes_name_the_fix(tmp_path):
    with pytest.raises(ValueError, match="multiple of 14"):
        evaluation.DINOv2(size=64)
    path = tmp_path / "other.safetensors"
    path.write_text("not weights")
    for wrong in (path, tmp_path / "missing", tmp_path):
        with pytest.raises(OSError, match="^Could not read.*facebook/dinov2-small.*--weights"):
            evaluation.DINOv2(wrong)
    save_file({"kernel": np.ones(2)}, path)
    with pytest.raises(ValueError, match="does not hold DINOv2.*--weights"):
        evaluation.DINOv2(path)


def test_weights_are_downloaded_only_if_they_are_not_cached(tmp_path, monkeypatch):
    real_download, downloads = huggingface_hub.hf_hub_download, []

    def download(repository, file, local_files_only=False):
        if local_files_only:
            return real_download(repository, file, cache_dir=tmp_path, local_files_only=True)
        downloads.append(repository)
        folder, commit = tmp_path / "models--some--network", "0" * 40
        for part in ("refs", f"snapshots/{commit}"):
            (folder / part).mkdir(parents=True)
        (folder / "refs/main").write_text(commit)
        save_file({"kernel": np.arange(3)}, folder / "snapshots" / commit / file)
        return str(folder / "snapshots" / commit / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for _ in range(2):
        assert read_weights("some/network", None, "")["kernel"].tolist() == [0, 1, 2]
    assert downloads == ["some/network"]


def test_a_failed_download_is_one_line(monkeypatch):
    errors = [FileNotFoundError("not cached"), RuntimeError("no route\n\nto host")]
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=errors))
    with pytest.raises(OSError, match=r"^Could not download a/b \(no route to host\).* Do this\.$"):
        read_weights("a/b", None, "Do this.")


@pytest.mark.parametrize("copies", [True, False])
def test_the_command_finds_mirrored_copies(weights_file, tmp_path, capsys, make_images, copies):
    training = make_images(60, 0)
    sides = training[:20, :, ::-1] ^ 1 if copies else make_images(20, 1), training
    paths = [str(tmp_path / f"{index}.npy") for index in range(3)]
    for path, images in zip(paths, [*sides, make_images(20, 2)], strict=True):
        np.save(path, images)
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    words = [paths[0], "--real", paths[1], "--held-out", paths[2], "--json", "--extractor"]
    evaluate.run(parser.parse_args([*words, "dinov2", "--weights", str(weights_file)]))
    printed = capsys.readouterr()
    copying = json.loads(printed.out)["copying"]
    assert copying["protocol"]["extractor"] == "dinov2"
    assert copying["suspicious"] == copies
    # The copying check, with its mirror images, and then the scores.
    assert "140/140" in printed.err and "80/80" in printed.err


def test_copies_that_the_network_misses_are_found_among_the_pixels(weights_file, make_images):
    training = make_images(60, 0)
    shifted = np.roll(training[:20], 3, axis=2)
    extractor = evaluation.DINOv2(weights_file, size=14)
    report = evaluation.check_copying(shifted, training, make_images(20, 1), extractor)
    assert report.suspicious
    assert report.protocol["extractor"] == "pixels"
