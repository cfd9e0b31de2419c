import importlib
import os
import sys
from unittest import mock

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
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
