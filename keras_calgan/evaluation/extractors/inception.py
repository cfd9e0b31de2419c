"""TF-GAN's own Inception: the 2015 graph that published FID and inception scores use."""

from __future__ import annotations

import importlib.util
import re
import shutil
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
from filelock import FileLock

from keras_calgan.evaluation.extractors.base import ImageNetwork, digest
from keras_calgan.evaluation.extractors.devices import compile_tensorflow, share_gpu_memory
from keras_calgan.files import cache_folder
from keras_calgan.types import FilePath, Tensor

# TF-GAN's own address. TensorFlow Hub redirects it to the model's place on Kaggle.
URL = "https://tfhub.dev/tensorflow/tfgan/eval/inception/1?tf-hub-format=compressed"
TIMEOUT_SECONDS = 30
_SAVED_MODEL_FILE = re.compile(r"(\./)?(saved_model\.pb|(variables|assets)/\w[\w.-]*)")
ALTERNATIVES = (
    "Or choose another extractor, whose scores do not compare with published FIDs: "
    "`--extractor dinov2` (extractor='dinov2') and 'inception_v3' come from Hugging Face and run "
    "on every backend, and 'pixels' needs no weights."
)


class Inception(ImageNetwork):
    """TF-GAN's Inception SavedModel. It needs TensorFlow installed, whatever Keras' backend is.

    Example:
        ```py
        kc.evaluation.evaluate(image_model, images, kc.evaluation.Inception())["fid"]
        ```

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

    def __init__(self, weights: FilePath | None = None, batch_size: int = 64) -> None:
        if importlib.util.find_spec("tensorflow") is None:
            raise ValueError(
                f"The extractor 'inception' needs TensorFlow, so install it. {ALTERNATIVES}"
            )
        import tensorflow as tf

        folder = _downloaded() if weights is None else Path(weights)
        if not (folder / "saved_model.pb").is_file():
            raise ValueError(
                f"Expected TF-GAN's Inception in {folder}, but found no saved_model.pb there. "
                f"Unpack {URL} into that folder."
            )
        share_gpu_memory()
        graph = tf.saved_model.load(str(folder))

        def run(images: Tensor) -> tuple[Tensor, Tensor]:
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
            # Chosen by name, since `extractall` has no safe filter before Python 3.11.4.
            for member in members:
                wanted = member.isfile() and _SAVED_MODEL_FILE.fullmatch(member.name)
                if wanted and (contents := members.extractfile(member)):
                    target = unpacked / member.name
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(contents.read())
        if not (unpacked / "saved_model.pb").is_file():
            raise OSError("the archive holds no saved_model.pb")
        unpacked.rename(folder)
