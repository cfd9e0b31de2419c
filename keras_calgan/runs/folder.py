"""The files of a run, and the rule that it touches no others."""

import contextlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import keras

from keras_calgan.data.folders import RUN_MARKER
from keras_calgan.files import PARTIAL_PREFIX, atomic_path
from keras_calgan.model import CalibratedGAN

FORMAT_VERSION = 1
_LOCK = ".keras-calgan-lock"


class RunFolder:
    """A folder that is new, empty or already a run's."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.record = self.path / RUN_MARKER
        self.model = self.path / "model.keras"
        self.best = self.path / "best.keras"
        if self.path.exists() and not self.record.is_file() and self._holds_other_files():
            raise FileExistsError(
                f"{self.path} holds files that are not a run's. Choose a new or empty folder."
            )

    def _holds_other_files(self) -> bool:
        ours = (_LOCK, PARTIAL_PREFIX, ".DS_Store")
        return not self.path.is_dir() or any(
            not x.name.startswith(ours) for x in self.path.iterdir()
        )

    def check_same_run(self, identity: dict[str, Any]) -> None:
        """Refuses to resume with other settings or data, and names the field."""
        if not self.record.exists():
            return
        record = json.loads(self.record.read_text("utf-8"))
        if record["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{self.path} is from a newer release. Upgrade keras_calgan.")
        now = json.loads(json.dumps(identity))
        for field, before in record["settings"].items():
            if before != now[field]:
                raise ValueError(
                    f"{self.path} was trained with {field}={before!r}, not {now[field]!r}. "
                    "Use the same to resume it, or choose another folder."
                )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other processes out, and clears what a killed one left half written."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise OSError(
                f"Another process is training in {self.path}. Wait, or stop it."
            ) from None
        try:
            for pattern in (f"{PARTIAL_PREFIX}*", f"samples/{PARTIAL_PREFIX}*"):
                for partial in self.path.glob(pattern):
                    shutil.rmtree(partial)
            yield
        finally:
            lock.release()

    def write_record(self, identity: dict[str, Any], model: CalibratedGAN) -> None:
        """Marks the folder as a run's, with what was asked for and what that came to."""
        resolved = {
            "architecture": model.architecture,
            "num_classes": model.num_classes,
            "class_names": model.class_names,
            "average_decay": model.average_decay,
            "units": model.units and model.units.get_config(),
            **model.get_compile_config(),
        }
        record = {"format_version": FORMAT_VERSION, "settings": identity, "resolved": resolved}
        with atomic_path(self.record) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", "utf-8")

    def save(self, model: CalibratedGAN, *paths: Path) -> None:
        """Writes a checkpoint to each path in turn. Each is whole at every moment."""
        with atomic_path(paths[0]) as partial:
            model.save(partial)
        for path in paths[1:]:
            with atomic_path(path) as partial:
                shutil.copyfile(paths[0], partial)


def load_model(run: str | os.PathLike[str], compile: bool = True) -> CalibratedGAN:
    """Opens the latest model of a run folder, or a `.keras` file."""
    path = Path(run).expanduser()
    path = path / "model.keras" if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"There is no model at {path}. Give a run folder or a .keras file.")
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a whole .keras file. Give a run folder or a .keras file.")
    model = keras.saving.load_model(path, compile=compile)
    if not isinstance(model, CalibratedGAN) or model.generator is None:
        raise ValueError(f"{path} does not hold a trained CalibratedGAN.")
    return model
