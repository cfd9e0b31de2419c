"""A run's numbers over time: as CSV, as curves and as TensorBoard events."""

import contextlib
import csv
import io
import math
import warnings
from pathlib import Path

from keras_calgan import files, plots
from keras_calgan.runs.folder import RunFolder
from keras_calgan.types import Logs


class Logbook:
    """One row for each checkpoint up to `step`, from which the run goes on.

    Spreadsheets round, translate and lock `log.csv`, so the rows are read from a hidden copy.
    """

    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder, self._copy = folder, folder.path / ".keras-calgan-log.csv"
        # A run of release 0.1 has no copy.
        sources = [path for path in map(files.newest, (self._copy, folder.log)) if path.exists()]
        rows = _whole_rows(sources[0]) if sources and step else []
        self.rows = [row for row in rows if row["step"] <= step]
        if self.rows:
            self._write_table()

    @property
    def seconds(self) -> float:
        """The time spent on training so far."""
        return self.rows[-1]["seconds"] if self.rows else 0.0

    def add(self, step: int, seconds: float, logs: Logs) -> None:
        """Records a checkpoint's numbers."""
        from tensorboard.summary import Writer

        logs = {name: float(value) for name, value in logs.items()}
        self.rows.append({"step": step, "seconds": round(seconds, 2), **logs})
        self._write_table()
        events = Writer(str(self._folder.path / "tensorboard"))
        for name, value in logs.items():
            events.add_scalar(name, value, step)
        events.close()
        names = [name for name in self._names if name not in ("seconds", "loss")]
        columns = {name: [row.get(name, math.nan) for row in self.rows] for name in names}
        with self._folder.writing(self._folder.curves) as partial:
            plots.curves(columns, x="step").savefig(partial)

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def _write_table(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._names, restval="nan")
        writer.writeheader()
        writer.writerows(self.rows)
        table = text.getvalue().encode()
        self._keep_unless_within(table)
        for path in (self._copy, self._folder.log):
            if _contents(files.newest(path)) != table:
                with self._folder.writing(path) as partial:
                    partial.write_bytes(table)
            files.catch_up(path)

    def _keep_unless_within(self, table: bytes) -> None:
        """Sets `log.csv` aside if it holds anything else: notes, or steps that were undone."""
        log = self._folder.log
        for path in {log, files.newest(log)}:
            if not table.startswith(_contents(path)):
                kept = self._folder.set_aside(path)
                warnings.warn(f"{log} is written anew. What it held is in {kept}.", stacklevel=2)


def _contents(path: Path) -> bytes:
    """A file that is gone has nothing to lose, and one that is locked cannot be replaced."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, PermissionError):
        return b""


def _whole_rows(path: Path) -> list[Logs]:
    """Returns the rows that are still as they were written: complete, and all numbers."""
    # What follows the last line break may have been cut in the middle of a number.
    lines = path.read_text("utf-8-sig", errors="replace").split("\n")[:-1]
    rows = []
    with contextlib.suppress(csv.Error):
        for cells in csv.DictReader(lines):
            with contextlib.suppress(ValueError, TypeError, KeyError):
                row = {name: float(cell) for name, cell in cells.items()}
                rows.append(row | {"step": int(cells["step"]), "seconds": row["seconds"]})
    return rows
