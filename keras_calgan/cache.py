"""Where downloads, trained extractors and decoded images are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Returns `$KERAS_CALGAN_CACHE`, or else the user's cache folder, and creates it."""
    folder = Path(
        os.environ.get("KERAS_CALGAN_CACHE") or platformdirs.user_cache_dir("keras_calgan")
    ).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
