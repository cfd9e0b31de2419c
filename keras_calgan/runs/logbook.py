"""A run's numbers over time: as CSV, as curves and as TensorBoard events."""

import csv
from pathlib import Path

from keras_calgan import plots
from keras_calgan.files import atomic_path


class Logbook:
    """One row for each checkpoint. Rows after `step`, which a crash undid, are dropped."""

    def __init__(self, folder: Path, step: int) -> None:
        self._folder = folder
        self.rows: list[dict[str, float]] = []
        if (folder / "log.csv").exists():
            with (folder / "log.csv").open(newline="", encoding="utf-8-sig") as file:
                rows = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]
            self.rows = [row | {"step": int(row["step"])} for row in rows if row["step"] <= step]

    @property
    def seconds(self) -> float:
        """The time spent on training so far."""
        return self.rows[-1]["seconds"] if self.rows else 0.0

    def add(self, step: int, seconds: float, logs: dict[str, float]) -> None:
        """Records a checkpoint's numbers."""
        from tensorboard.summary import Writer

        self.rows.append({"step": step, "seconds": round(seconds, 2), **logs})
        with (
            atomic_path(self._folder / "log.csv") as partial,
            partial.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(self.rows[-1]), restval="nan", extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self.rows)
        events = Writer(str(self._folder / "tensorboard"))
        for name, value in logs.items():
            events.add_scalar(name, float(value), step)
        events.close()

    def draw(self) -> None:
        """Writes `curves.png`."""
        names = [name for name in self.rows[-1] if name not in ("seconds", "loss")]
        columns = {name: [row.get(name, float("nan")) for row in self.rows] for name in names}
        with atomic_path(self._folder / "curves.png") as partial:
            plots.curves(columns, x="step").savefig(partial)
