"""Inception v3 with torchvision's weights, for every backend."""

from __future__ import annotations

import os

from keras_calgan.evaluation.extractors.extractor import ImageNetwork, digest
from keras_calgan.evaluation.extractors.inception_v3_network import build_inception_v3

REPOSITORY = "timm/inception_v3.tv_in1k"
FILE = "model.safetensors"
HOW_TO_SUPPLY = (
    f"Download {FILE} from {REPOSITORY} on Hugging Face, and give its path as "
    "`InceptionV3(weights=...)` or `--weights`."
)


class InceptionV3(ImageNetwork):
    """Inception v3 in Keras. Its scores do not compare with those of the 2015 graph.

    Args:
        weights: The path of `model.safetensors` from `timm/inception_v3.tv_in1k`. By default it
            is downloaded once from Hugging Face.
        batch_size: The number of images in one call.
    """

    resize = "bilinear, 299x299"

    def __init__(self, weights: str | os.PathLike | None = None, batch_size: int = 32) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            arrays = load_file(hf_hub_download(REPOSITORY, FILE) if weights is None else weights)
        except (OSError, SafetensorError) as error:
            raise OSError(f"Could not read Inception v3 ({error}). {HOW_TO_SUPPLY}") from error
        if "Mixed_7c.branch_pool.conv.weight" not in arrays:
            raise ValueError(f"{weights} does not hold Inception v3. {HOW_TO_SUPPLY}")
        fingerprint = digest(arrays[name] for name in sorted(arrays))
        network = build_inception_v3(arrays)
        super().__init__(network, "inception_v3", fingerprint, batch_size)
