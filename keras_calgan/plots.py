"""Matplotlib figures. None is registered with pyplot, so none needs closing."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
from keras import ops

from keras_calgan import divergences, pictures
from keras_calgan.density_ratio import CalibrationReport
from keras_calgan.types import Range

_MOST_POINTS = 5000


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def __init__(self, width: float = 5.0, height: float = 4.0) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def image_grid(
    images: np.ndarray, columns: int | None = None, data_range: Range | None = None
) -> Figure:
    """Shows a batch of images. Their range is inferred unless `data_range` gives it."""
    grid = pictures.tile(np.asarray(images), columns, data_range)
    figure = Figure(*(7 * side / max(grid.shape[:2]) for side in grid.shape[1::-1]))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(grid, cmap="gray", vmin=0, vmax=255)
    axes.set_axis_off()
    return figure


def scatter(generated: np.ndarray, real: np.ndarray | None = None) -> Figure:
    """Shows the first two columns of vectors, or a histogram where there is only one."""
    figure = Figure(5, 5)
    axes = figure.subplots()
    for label, points, color in (("real", real, "0.6"), ("generated", generated, "tab:blue")):
        if points is None:
            continue
        columns = np.reshape(points, (len(points), -1))[:_MOST_POINTS].astype("float64").T
        if len(columns) == 1:
            axes.hist(columns[0], 60, density=True, alpha=0.6, color=color, label=label)
        else:
            axes.scatter(
                columns[0], columns[1], s=5, alpha=0.6, linewidths=0, color=color, label=label
            )
    axes.legend(loc="upper right", markerscale=3)
    return figure


def samples(
    generated: np.ndarray,
    real: np.ndarray | None = None,
    columns: int | None = None,
    data_range: Range | None = None,
) -> Figure:
    """Shows images as a grid, and anything else as a scatter plot beside `real`."""
    if pictures.is_picture(generated.shape[1:]):
        return image_grid(generated, columns, data_range)
    return scatter(generated, real)


def curves(logs: Mapping[str, Sequence[float]], x: str | None = None) -> Figure:
    """Draws each entry of a `History.history`, against the epoch or against the entry `x`."""
    names = [name for name in logs if name != x]
    rows = -(-len(names) // 2)
    figure = Figure(9, 2.6 * rows)
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, 2, index + 1, xlabel=x or "epoch")
        axes.plot(logs[x] if x else np.arange(len(logs[name])) + 1, logs[name], marker=".")
        axes.set_title(name, parse_math=False)
    return figure


def divergence_weights(*identifiers: Any) -> Figure:
    """Draws how hard each divergence pulls on a generated example, against its logit."""
    figure, logits = Figure(6.5, 4), np.linspace(-6, 3, 181)
    axes = figure.subplots()
    for identifier in identifiers or ("rkl", "mkl", "gan2", "kl", "js", "hellinger", "neyman"):
        divergence = divergences.get(identifier)
        name = identifier if isinstance(identifier, str) else type(divergence).__name__
        label = f"{name} ({divergence.gradient_behavior()})"
        axes.semilogy(logits, ops.convert_to_numpy(divergence.weight(logits)), label=label)
    axes.set(xlabel="logit h (the discriminator is confident on the left)", ylabel="weight")
    figure.legend(loc="outside right upper")
    return figure


def reliability_diagram(report: CalibrationReport) -> Figure:
    """Draws what `calibrate` returned. A calibrated ratio lies on the diagonal."""
    figure = Figure(4.5, 4.5)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--")
    axes.plot(report.predicted, report.observed, marker="o")
    axes.set(xlabel="predicted share of real examples", ylabel="observed share")
    axes.set_title(f"calibration error {report.error:.3f}")
    return figure


def closest_pairs(report: Any) -> Figure:
    """Shows a copying report's samples, each above or beside its nearest training example."""
    if not pictures.is_picture(report.samples.shape[1:]):
        return scatter(report.samples, report.neighbors)
    rows = [pictures.to_uint8(side) for side in (report.samples, report.neighbors)]
    return image_grid(np.concatenate(rows), columns=len(report.samples))
