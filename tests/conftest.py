import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_CALGAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
