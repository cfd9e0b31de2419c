"""Reads the weights of a pretrained network, from Hugging Face or from a file."""

from __future__ import annotations

import contextlib
from pathlib import Path

import numpy as np

from keras_calgan.types import FilePath

FILE = "model.safetensors"


def read_weights(repository: str, path: FilePath | None, advice: str) -> dict[str, np.ndarray]:
    """Returns the arrays of a repository's `model.safetensors`, by name.

    Args:
        repository: The model's name on Hugging Face. It is downloaded only if it is not cached.
        path: The user's own copy of that file, or the folder that holds it, to read instead.
        advice: What an error ends with, after it has named the file to fetch: how to give its
            path, and how to do without it.

    Raises:
        OSError: In one line, if the file cannot be had or is damaged.
    """
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    def failure(attempt: str, error: Exception) -> OSError:
        cause = " ".join(str(error).split())
        return OSError(
            f"Could not {attempt} ({cause}). Get {FILE} from {repository} on Hugging Face. {advice}"
        )

    try:
        # The cache comes first: otherwise the hub asks its server for news, and waits for it.
        with contextlib.suppress(FileNotFoundError):
            path = path or hf_hub_download(repository, FILE, local_files_only=True)
        file = Path(path or hf_hub_download(repository, FILE)).expanduser()
    except Exception as error:  # The hub lets the errors of its several transports through.
        raise failure(f"download {repository}", error) from error
    try:
        return load_file(file / FILE if file.is_dir() else file)
    except (OSError, SafetensorError) as error:
        raise failure(f"read {file}", error) from error
