"""TF-GAN's own Inception: the 2015 graph that published FID and inception scores use."""

from __future__ import annotations

import importlib.util
import os
import shutil
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from keras_calgan.cache import cache_folder
from keras_calgan.evaluation.extractors.extractor import ImageNetwork, digest
from keras_calgan.evaluation.extractors.running import compile_tensorflow

URL = "https://tfhub.dev/tensorflow/tfgan/eval/inception/1?tf-hub-format=compressed"
TIMEOUT_SECONDS = 30
ALTERNATIVES = (
    "extractor='inception_v3' runs on every backend and extractor='pixels' needs no weights, but "
    "their scores do not compare with published ones."
)


class Inception(ImageNetwork):
    """TF-GAN's Inception SavedModel. It needs TensorFlow installed, whatever Keras' backend is.

    Args:
        weights: A folder that holds the SavedModel. By default it is downloaded once from
            TensorFlow Hub into the cache.
        batch_size: The number of images in one call.
    """

    resize = "TF1 bilinear, 299x299"
    special_names = {
        "frechet_distance": "fid",
        "kernel_distance": "kid",
        "classifier_score": "inception_score",
    }

    def __init__(self, weights: str | os.PathLike | None = None, batch_size: int = 64) -> None:
        if importlib.util.find_spec("tensorflow") is None:
            raise ValueError(
                f"The extractor 'inception' needs TensorFlow, which is missing. {ALTERNATIVES}"
            )
        import tensorflow as tf

        folder = _downloaded() if weights is None else Path(weights)
        if not (folder / "saved_model.pb").is_file():
            raise ValueError(
                f"Expected TF-GAN's Inception in {folder}, but found no saved_model.pb there. "
                f"Unpack {URL} into that folder."
            )
        graph = tf.saved_model.load(str(folder))

        def run(images: Any) -> Any:
            resized = tf.compat.v1.image.resize_bilinear(images, (299, 299))
            outputs = graph((resized - 128.0) / 128.0)
            if not isinstance(outputs, dict) or not {"pool_3", "logits"} <= set(outputs):
                raise ValueError(
                    f"The SavedModel in {folder} is not TF-GAN's Inception: it lacks the outputs "
                    f"'pool_3' and 'logits'. Unpack {URL} instead."
                )
            return outputs["pool_3"], outputs["logits"]

        files = [folder / "saved_model.pb", *sorted(folder.glob("variables/*"))]
        fingerprint = digest(np.fromfile(file, "uint8") for file in files)
        network = compile_tensorflow(run, tf.distribute.get_strategy())
        super().__init__(network, "inception", fingerprint, batch_size)


def _downloaded() -> Path:
    folder = cache_folder() / "inception"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            try:
                _download(folder)
            except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
                raise OSError(
                    f"Could not download TF-GAN's Inception ({error}). Unpack {URL} into {folder}, "
                    "or into another folder that you give as `Inception(weights=...)` or "
                    f"`--weights`. {ALTERNATIVES}"
                ) from error
    return folder


def _download(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, unpacked = Path(scratch, "archive"), Path(scratch, "unpacked")
        response = urllib.request.urlopen(URL, timeout=TIMEOUT_SECONDS)
        with response, archive.open("wb") as file:
            shutil.copyfileobj(response, file)
        with tarfile.open(archive) as members:
            members.extractall(unpacked, filter="data")
        if not (unpacked / "saved_model.pb").is_file():
            raise OSError("the archive holds no saved_model.pb")
        unpacked.rename(folder)
