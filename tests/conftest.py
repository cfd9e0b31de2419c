import importlib
import os
import sys
from unittest import mock

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Most tests import Keras before the package.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Two workers share the cores, and OpenMP's threads would spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests spend their time compiling, not running.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CALGAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def prepared_tfds(tmp_path, monkeypatch):
    """Prepares the data set "tiny_pictures", and returns its images and labels."""
    import numpy as np
    import tensorflow as tf
    import tensorflow_datasets as tfds
    import tiny

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    x, labels = tiny.images(12), np.arange(12) % 2
    features = {
        "image": tfds.features.Image(shape=(8, 8, 1)),
        "label": tfds.features.ClassLabel(names=["a", "b"]),
    }
    tfds.dataset_builders.store_as_tfds_dataset(
        name="tiny_pictures",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": tf.data.Dataset.from_tensor_slices({"image": x, "label": labels})},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    return x, labels


@pytest.fixture(autouse=True)
def no_pretrained_weights(request, tmp_path_factory, monkeypatch):
    """Only `reference` tests may reach Hugging Face, or what a machine has cached from it."""
    if request.node.get_closest_marker("reference") is None:
        from huggingface_hub import constants

        empty = str(tmp_path_factory.getbasetemp() / "hub")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", empty)


@pytest.fixture
def timm(monkeypatch):
    """timm, without the torchvision that it imports for its data loaders."""
    for name in ("", ".transforms", ".transforms.functional", ".datasets", ".ops", ".ops.misc"):
        monkeypatch.setitem(sys.modules, f"torchvision{name}", mock.MagicMock())
    return importlib.import_module("timm")


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """The path of random ResNet-18 weights, under the names that timm's file has."""
    import numpy as np
    from safetensors.numpy import save_file
    from tiny import resnet_stages

    rng, arrays = np.random.default_rng(0), {}
    for layer in resnet_stages(32).layers:
        if layer.weights:
            name = layer.name.removeprefix("resnet18-").replace("-", ".")
            *_, width = shape = tuple(layer.kernel.shape)
            kernel = rng.normal(size=shape) / np.sqrt(np.prod(shape[:3]))
            arrays[f"{name}.weight"] = kernel.transpose(3, 2, 0, 1).astype("float32", "C")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            for part, value in {
                "weight": 1,
                "bias": 0,
                "running_mean": 0,
                "running_var": 1,
            }.items():
                arrays[f"{norm}.{part}"] = np.full(width, value, "float32")
    path = tmp_path_factory.mktemp("private-folder") / "model.safetensors"
    save_file(arrays, path)
    return str(path)
