"""Loading, training and choosing the built-in extractors, without the network."""

import functools
import http.server
import io
import sys
import tarfile
import threading
from unittest import mock

import keras
import numpy as np
import pytest

from keras_calgan import evaluation
from keras_calgan.evaluation.extractors import Pixels, digits, inception


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    """A SavedModel with the input and outputs of TF-GAN's Inception. It reports its input."""
    tf = pytest.importorskip("tensorflow")

    class Graph(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec((None, 299, 299, 3))], autograph=False)
        def __call__(self, images):
            top_row = tf.tile(tf.reshape(images[:, 0], (-1, 897)), (1, 3)) * self.gain
            return {"pool_3": top_row[:, None, None, :2048], "logits": top_row[:, :1008]}

    folder, graph = tmp_path_factory.mktemp("inception"), Graph()
    graph.gain = tf.Variable(1.0)
    tf.saved_model.save(graph, str(folder))
    return folder


@pytest.fixture
def served_archive(tmp_path, monkeypatch):
    """The path of the file that a loopback server gives in place of TensorFlow Hub."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(inception, "URL", f"http://127.0.0.1:{server.server_port}/hub.tar.gz")
        yield tmp_path / "hub.tar.gz"
        server.shutdown()


def test_inception_is_downloaded_once_and_is_the_default(saved_model, served_archive, make_images):
    with tarfile.open(served_archive, "w:gz") as archive:
        archive.add(saved_model, ".")
    fake, real = make_images(9, 0), make_images(9, 1)
    result = evaluation.evaluate(fake, real)
    assert list(result)[:4] == ["fid", "kid", "inception_score", "inception_precision"]
    assert result["frechet_distance"] == result["fid"] > 0
    assert result.protocol["weights"] == evaluation.Inception(saved_model).weights

    served_archive.unlink()
    grey = evaluation.evaluate(fake[..., 0], real[..., 0], scores="kernel_distance")
    # Floats are rounded to the levels that a PNG file would hold.
    tripled = (fake[..., [0, 0, 0]] * 0.999 + 0.1) / 255, real[..., [0, 0, 0]]
    assert grey == evaluation.evaluate(*tripled, scores="kernel_distance")


def test_inception_gets_tf1_resizing_and_scaling(saved_model, make_images):
    images = make_images(2, 0)
    features, logits = evaluation.Inception(saved_model)(images)
    top_row = np.interp(np.arange(299) * 8 / 299, np.arange(8), images[1, 0, :, 0])
    np.testing.assert_allclose(features[1, :897:3], (top_row - 128) / 128, atol=1e-5)
    assert (features.shape, logits.shape) == ((2, 2048), (2, 1008))
    with pytest.raises(ValueError, match="grey, RGB or RGBA"):
        evaluation.Inception(saved_model)(make_images(2, 0, (8, 8, 5)))


@pytest.mark.parametrize("member", [None, "../../escaped", "readme.txt"])
def test_a_failed_download_leaves_nothing(served_archive, empty_cache, make_images, member):
    pytest.importorskip("tensorflow")
    if member:
        with tarfile.open(served_archive, "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    with pytest.raises(OSError, match="Could not download.*--weights.*--extractor dinov2"):
        evaluation.evaluate(make_images(9, 0), make_images(9, 1))
    assert {path.name for path in empty_cache.iterdir()} <= {"inception.lock"}


def test_wrong_weights_say_how_to_supply_the_right_ones(tmp_path):
    from safetensors.numpy import save_file

    with pytest.raises(ValueError, match="saved_model.pb|needs TensorFlow"):
        evaluation.Inception(tmp_path)
    with pytest.raises(OSError, match="timm/inception_v3.tv_in1k"):
        evaluation.InceptionV3(tmp_path / "missing")
    save_file({"kernel": np.ones(2)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="does not hold Inception v3"):
        evaluation.InceptionV3(tmp_path / "other.safetensors")


def bars(count):
    """Two classes that are easy to tell apart: a thin bright bar, and a thick one."""
    labels = (np.arange(count) % 2).astype("uint8")
    rows = np.arange(28) < 4 + 20 * labels[:, None]
    return (255 * rows[:, :, None].repeat(28, axis=2)).astype("uint8"), labels


def test_the_digit_classifier_is_trained_once(tmp_path, monkeypatch):
    arrays = [*bars(128), *bars(20)]
    monkeypatch.setattr(keras.datasets.mnist, "load_data", lambda: (arrays[:2], arrays[2:]))
    monkeypatch.setattr(digits, "MNIST_DIGEST", digits.digest(arrays))
    result = evaluation.evaluate(arrays[2], arrays[0])
    assert result["digits_classifier_score"] == pytest.approx(2, abs=0.1)

    monkeypatch.setattr(digits, "train_digit_network", None)
    monkeypatch.setattr(keras.datasets.mnist, "load_data", None)
    np.savez(tmp_path / "mnist.npz", **dict(zip(digits.KEYS, arrays, strict=True)))
    for extractor in (evaluation.Digits(), evaluation.Digits(tmp_path / "mnist.npz")):
        assert extractor.weights == result.protocol["weights"]
        assert extractor.accuracy == 1


def test_a_poor_digit_classifier_is_refused(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(digits, "train_digit_network", lambda *_: digits.build_digit_network())
    images, labels = np.zeros((10, 28, 28), "uint8"), np.arange(10)
    np.savez(tmp_path / "a.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    with pytest.raises(ValueError, match="reached 10.00%"):
        evaluation.Digits(tmp_path / "a.npz")
    assert not list(empty_cache.glob("digits/*.npz"))
    np.savez(tmp_path / "b.npz", x_train=images)
    with pytest.raises(ValueError, match="lacks some of MNIST's arrays"):
        evaluation.Digits(tmp_path / "b.npz")


def test_digits_without_mnist_say_how_to_supply_it(monkeypatch):
    def offline():
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.datasets.mnist, "load_data", offline)
    with pytest.raises(OSError, match="--mnist"):
        evaluation.Digits()


def test_pixels_keep_the_mean_and_the_deviation_of_each_block():
    images = np.random.default_rng(0).random((2, 64, 96, 3), "float32")
    blocks = images.reshape(2, 32, 2, 32, 3, 3)
    deviations = np.sqrt(blocks.var(axis=(2, 4)).mean(axis=-1, keepdims=True))
    expected = np.concatenate([blocks.mean(axis=(2, 4)), deviations], axis=-1)
    np.testing.assert_allclose(Pixels()(images)[0], expected.reshape(2, -1), rtol=1e-4)


def test_inception_unpacks_without_the_filters_of_newer_pythons(
    saved_model, served_archive, monkeypatch
):
    with tarfile.open(served_archive, "w:gz") as archive:
        archive.add(saved_model, ".")
    # The signature of Python 3.11.2.
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda self, path=".", members=None: None)
    assert evaluation.Inception().weights == evaluation.Inception(saved_model).weights


def test_a_download_that_breaks_off_is_one_error(saved_model, served_archive, monkeypatch):
    import huggingface_hub

    with tarfile.open(served_archive, "w:gz") as archive:
        archive.add(saved_model, ".")
    served_archive.write_bytes(served_archive.read_bytes()[:-200])

    class RemoteProtocolError(Exception):
        pass

    broken = mock.Mock(side_effect=RemoteProtocolError("peer closed connection"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", broken)
    monkeypatch.setattr(keras.datasets.mnist, "load_data", broken)
    for name in ("inception", "inception_v3", "dinov2", "digits"):
        with pytest.raises(OSError, match="^Could not download.*--(weights|mnist)"):
            evaluation.extractors.get(name)


def test_mu_and_sigma_are_real_statistics_for_inception(saved_model, tmp_path, make_images):
    fake, real, path = make_images(9, 0), make_images(9, 1), tmp_path / "fid.npz"
    extractor = evaluation.Inception(saved_model)
    features = extractor(real)[0].astype("float64")
    np.savez(path, mu=features.mean(axis=0), sigma=np.cov(features.T))
    result = evaluation.evaluate(fake, path, extractor)
    assert list(result) == ["fid", "inception_score"]
    assert result["fid"] == pytest.approx(evaluation.evaluate(fake, real, extractor)["fid"])
    with pytest.raises(ValueError, match="FID statistics of Inception"):
        evaluation.evaluate(fake, path, "pixels")
    np.savez(path, mu=np.zeros(64), sigma=np.eye(64))
    with pytest.raises(ValueError, match="holds statistics, but not of Inception"):
        evaluation.evaluate(fake, path)


def test_inception_sees_white_icons_on_transparency(saved_model):
    icons = np.full((2, 8, 8, 4), 255, "uint8")
    icons[1, :, 4:, 3] = 0
    features, _ = evaluation.Inception(saved_model)(icons)
    assert np.abs(features[0] - features[1]).max() > 0.5
    icons[1, :, 4:, :3] = 7
    np.testing.assert_array_equal(evaluation.Inception(saved_model)(icons)[0], features)


def precisions():
    """Whether each loaded framework would multiply in full precision just now."""
    found = {}
    if tf := sys.modules.get("tensorflow"):
        found["tensorflow"] = not tf.config.experimental.tensor_float_32_execution_enabled()
    if jax := sys.modules.get("jax"):
        found["jax"] = jax.config.jax_default_matmul_precision == "highest"
    if torch := sys.modules.get("torch"):
        kinds = torch.backends.cudnn.conv, torch.backends.cuda.matmul
        found["torch"] = all(kind.fp32_precision == "ieee" for kind in kinds)
    return found


def test_tf32_is_off_while_extracting_and_only_then():
    during = {}
    evaluation.Extractor(lambda batch: during.update(precisions()) or batch)(np.ones((2, 2)))
    assert keras.backend.backend() in during
    assert all(during.values())
    assert not any(precisions().values())


@pytest.mark.parametrize("backend, calls", [("jax", 2), ("tensorflow", 0)])
def test_tensorflow_leaves_gpu_memory_to_another_backend(saved_model, monkeypatch, backend, calls):
    import tensorflow as tf

    growth = mock.Mock(side_effect=[RuntimeError("already initialized"), None])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", growth)
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    evaluation.Inception(saved_model)
    assert growth.call_args_list == [mock.call("first", True), mock.call("second", True)][:calls]
