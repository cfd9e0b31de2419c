"""The files of a run, and the rules that it touches no others and loses none of its own."""

import contextlib
import hashlib
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import keras

from keras_calgan import files
from keras_calgan.data.folders import RUN_MARKER
from keras_calgan.model import CalibratedGAN
from keras_calgan.types import FilePath

_LOCK = ".keras-calgan-lock"


class RunFolder:
    """A folder that is new, empty or already a run's. Use its files only while it is `claimed`."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser()
        self.record = self.path / RUN_MARKER
        self.model = self.path / "model.keras"
        self.best = self.path / "best.keras"
        self.log = self.path / "log.csv"
        self.curves = self.path / "curves.png"
        self.picture = self.path / "samples.png"
        self._results = (self.model, self.best, self.curves, self.picture)
        self._reported: set[Path] = set()

    def picture_at(self, step: int) -> Path:
        """The picture of one checkpoint."""
        return self.path / "samples" / f"step-{step:08d}.png"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other processes out. A start that writes nothing leaves no folder behind."""
        if not (files.is_vacant(self.path) or self.record.is_file()):
            raise FileExistsError(
                f"{self.path} holds files that are not a run's, for it has no {RUN_MARKER}. "
                "Choose a new or empty folder."
            )
        with files.provisional_folder(self.path):
            lock = filelock.FileLock(self.path / _LOCK, blocking=False)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise OSError(
                    f"Another process is training in {self.path}. Wait, or stop it."
                ) from None
            try:
                for parent in (self.path, self.path / "samples"):
                    for partial in parent.glob(f"{files.PARTIAL_PREFIX}*"):
                        shutil.rmtree(partial, ignore_errors=True)
                yield
                for path in (self.record, *self._results):
                    files.catch_up(path)
            finally:
                if not self.record.exists():
                    # Windows refuses while the lock is held, and removes the file on release.
                    with contextlib.suppress(OSError):
                        (self.path / _LOCK).unlink()
                lock.release()

    @property
    def has_progress(self) -> bool:
        """Whether the run ever reached a checkpoint. Until then there is nothing to resume."""
        traces = [files.newest(path) for path in (self.log, *self._results)]
        return any(path.exists() for path in traces) or any(self.path.glob("samples/*.png"))

    def recover(self) -> CalibratedGAN:
        """Opens the latest whole checkpoint, and sets aside what going on would overwrite."""
        whole = [path for path in (self.model, self.best) if is_whole(files.newest(path))]
        if not whole:
            raise ValueError(
                f"{self.model} is {_fault(self.model)}, and best.keras is {_fault(self.best)}, "
                "so the run cannot be resumed. Restore either, or choose another folder."
            )
        model = load_model(files.newest(whole[0]))
        step = model.steps_done
        if self.model not in whole:
            self._stand_in(self.best, self.model, f"The run goes on from best.keras, step {step}.")
        elif self.best not in whole and files.newest(self.best).exists():
            self._stand_in(self.model, self.best, "The latest checkpoint takes its place.")
        for picture in self.path.glob("samples/step-*.png"):
            if picture.stem > self.picture_at(step).stem:
                self.set_aside(picture)
                with contextlib.suppress(PermissionError):
                    picture.unlink()
        return model

    def _stand_in(self, whole: Path, lost: Path, outcome: str) -> None:
        message = f"{lost} is {_fault(lost)}. {outcome}"
        if files.newest(lost).exists():
            message += f" The damaged file is kept as {self.set_aside(files.newest(lost))}."
        self.copy(whole, lost)
        warnings.warn(message, stacklevel=2)

    def set_aside(self, path: Path) -> Path:
        """Copies a file to `set-aside/`, under a name that no other contents have."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
        kept = self.path / "set-aside" / f"{path.stem}-{digest}{path.suffix}"
        if not kept.exists():
            with files.atomic_path(kept) as partial:
                shutil.copyfile(path, partial)
        return kept

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yields where to write a file's next version. The file is whole at every moment."""
        with files.patient_path(path) as partial:
            yield partial
        if files.newest(path) != path and path not in self._reported:
            self._reported.add(path)
            warnings.warn(
                f"{path} is open in another program, so its latest version is {path.stem}."
                f"pending-N{path.suffix}. Close it before the next checkpoint or start.",
                stacklevel=3,
            )

    def save(self, model: CalibratedGAN) -> None:
        """Writes the latest checkpoint."""
        with self.writing(self.model) as partial:
            model.save(partial)

    def copy(self, source: Path, target: Path) -> None:
        """Makes one of the run's files the same as another."""
        with self.writing(target) as partial:
            shutil.copyfile(files.newest(source), partial)


def is_whole(path: Path) -> bool:
    """Whether there is a `.keras` archive at `path`, with every byte as it was written."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                has_parts = {"config.json", "model.weights.h5"} <= set(archive.namelist())
                return has_parts and archive.testzip() is None
        except Exception:  # A damaged header can raise nearly anything, depending on the byte.
            return False


def _fault(path: Path) -> str:
    return "damaged" if files.newest(path).exists() else "missing"


def load_model(run: FilePath, compile: bool = True) -> CalibratedGAN:
    """Opens the latest model of a run folder, or a `.keras` file, once its checksums hold.

    Example:
        ```python
        model.save("gan.keras")
        samples = kc.runs.load_model("gan.keras", compile=False).sample(10)
        ```

    Args:
        run: A run folder, or a file such as its `best.keras`.
        compile: Whether to restore the optimizers, which only training needs.
    """
    path = Path(run).expanduser()
    folder = RunFolder(path if path.is_dir() else path.parent)
    path = folder.model if path.is_dir() else path
    others = (folder.model, folder.best) if folder.record.exists() else ()
    latest = files.newest(path)
    if latest.suffix != ".keras" or not is_whole(latest):
        advice = next(
            (f"{other} is whole: give that." for other in others if is_whole(files.newest(other))),
            "Give a run folder or a .keras file.",
        )
        if not latest.is_file():
            raise FileNotFoundError(f"There is no model at {path}. {advice}")
        raise ValueError(f"{latest} is damaged, or not a .keras file. {advice}")
    try:
        model = keras.saving.load_model(latest, compile=compile)
    except TypeError as error:
        # Keras wraps the cause once for each enclosing object, each time with its whole config.
        cause = str(error).rpartition("Exception encountered: ")[2].partition(". ")[0]
        raise ValueError(
            f"Cannot open {latest}: {cause}. If the model has classes of your own, open it in "
            "Python, after importing them."
        ) from error
    if not isinstance(model, CalibratedGAN) or model.generator is None:
        raise ValueError(f"{latest} does not hold a trained CalibratedGAN.")
    return model
