"""Matplotlib figures. None is registered with pyplot, so none needs closing."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import matplotlib.figure
import numpy as np
import pandas as pd
from keras import ops
from PIL import Image

from keras_calgan import divergences, grids, table_plots
from keras_calgan.configurable import Identifier
from keras_calgan.data import codecs
from keras_calgan.data.codecs import Codec
from keras_calgan.data.codecs.images import is_picture
from keras_calgan.density_ratio import CalibrationReport
from keras_calgan.types import Range, Samples

if TYPE_CHECKING:
    from keras_calgan.evaluation import CopyingReport

_MOST_POINTS = 5000
_MOST_LINES = 8
_MOST_CHANNELS = 6
# A grid is enlarged up to the first of these sides, in pixels, and shrunk only beyond the second.
_SMALL_GRID, _LARGE_GRID = 700, 4200
# A power of two, so that a size in inches gives back a whole number of pixels.
_GRID_DPI = 128


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def __init__(self, width: float = 5.0, height: float = 4.0, dpi: int | None = None) -> None:
        super().__init__((width, height), dpi, layout="constrained")

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def image_grid(
    images: np.ndarray, columns: int | None = None, data_range: Range | None = None
) -> Figure:
    """Shows a batch of images pixel for pixel, with any transparency over a grey checkerboard.

    Their range is inferred unless `data_range` gives it.

    Example:
        ```python
        kc.plots.image_grid(image_model.sample(16), columns=8).savefig("grid.png")
        ```
    """
    tiles = Image.fromarray(grids.tile(np.asarray(images), columns, data_range))
    grid = np.asarray(grids.opaque(tiles))
    longest = max(grid.shape[:2])
    zoom = min(max(1, _SMALL_GRID // longest), _LARGE_GRID / longest)
    height, width = (max(1, round(zoom * side)) / _GRID_DPI for side in grid.shape[:2])
    figure = Figure(width, height, _GRID_DPI)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(grid, cmap="gray", vmin=0, vmax=255)
    axes.set_axis_off()
    return figure


def extent(values: np.ndarray) -> Range:
    """Returns a range in which to show values that have none of their own."""
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1


def _sides(
    generated: np.ndarray, real: np.ndarray | None, most: int
) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yields the label, at most `most` examples and the colour of each side that is given."""
    for label, examples, color in (("real", real, "0.6"), ("generated", generated, "tab:blue")):
        if examples is not None:
            examples = np.asarray(examples)
            # Drawn from the whole set, since its first rows may be all of one class.
            rows = np.random.default_rng(0).choice(len(examples), min(most, len(examples)), False)
            yield label, examples[np.sort(rows)].astype("float64"), color


def scatter(generated: np.ndarray, real: np.ndarray | None = None) -> Figure:
    """Shows the first two columns of vectors, or a histogram where there is only one.

    Example:
        ```python
        kc.plots.scatter(model.sample(1000), real=points).savefig("points.png")
        ```
    """
    figure = Figure(5, 5)
    axes = figure.subplots()
    for label, points, color in _sides(generated, real, _MOST_POINTS):
        columns = points.reshape(len(points), -1).T
        if len(columns) == 1:
            axes.hist(columns[0], 60, density=True, alpha=0.6, color=color, label=label)
        else:
            axes.scatter(
                columns[0], columns[1], s=5, alpha=0.6, linewidths=0, color=color, label=label
            )
    axes.legend(loc="upper right", markerscale=3)
    return figure


def series(generated: np.ndarray, real: np.ndarray | None = None) -> Figure:
    """Draws up to 8 examples of shape `(steps, channels)` as lines, beside as many real ones.

    Each of the first 6 channels has a panel, on its own scale.

    Example:
        ```python
        walks = np.random.default_rng(0).normal(size=(20, 24, 2)).cumsum(axis=1)
        kc.plots.series(walks[:10], real=walks[10:]).savefig("series.png")
        ```
    """
    sides = list(_sides(generated, real, _MOST_LINES))
    shapes = [examples.shape[1:] for _, examples, _ in sides]
    if any(len(shape) not in (1, 2) or shape[1:] != shapes[0][1:] for shape in shapes):
        raise ValueError(
            "Expected examples of shape (steps, channels), with the same channels on both sides. "
            f"Received examples of shape {' and '.join(map(str, shapes))}."
        )
    channels = min(np.atleast_3d(sides[0][1]).shape[2], _MOST_CHANNELS)
    figure = Figure(7, 1 + 1.6 * channels)
    panels = figure.subplots(channels, sharex=True, squeeze=False)[:, 0]
    for channel, axes in enumerate(panels):
        axes.set_ylabel(f"channel {channel}")
        for label, examples, color in sides:
            lines = axes.plot(np.atleast_3d(examples)[..., channel].T, color=color, linewidth=1)
            lines[0].set_label(label)
    panels[0].legend(loc="upper right")
    panels[-1].set_xlabel("step")
    return figure


def table(generated: pd.DataFrame, real: pd.DataFrame | None = None) -> Figure:
    """Shows the distribution of each of the first 24 columns, and their correlations.

    Example:
        ```python
        kc.plots.table(frame[:100], real=frame[100:]).savefig("columns.png")
        ```
    """
    table_plots.draw(figure := Figure(), generated, real)
    return figure


def samples(
    generated: Samples,
    real: Samples | None = None,
    columns: int | None = None,
    data_range: Range | None = None,
    codec: Codec | None = None,
) -> Figure:
    """Shows images as a grid, series as lines, vectors as points or a table, beside `real`.

    Which they are is read from their values, unless you pass their model's `codec`.

    Example:
        ```python
        kc.plots.samples(image_model.sample(16)).savefig("samples.png")
        ```
    """
    if isinstance(generated, pd.DataFrame):
        return table(generated, real)
    if codec is None:
        images = data_range is not None or codecs.look_like_images(generated)
        codec = codecs.for_shape(generated.shape[1:], images)
    if codec.plot == "image_grid":
        return image_grid(generated, columns, data_range or codec.data_range)
    return (series if codec.plot == "series" else scatter)(generated, real)


def curves(logs: Mapping[str, Sequence[float]], x: str | None = None) -> Figure:
    """Draws each entry of a `History.history`, against the epoch or against the entry `x`.

    Example:
        ```python
        history = model.fit(points, epochs=3)
        kc.plots.curves(history.history).savefig("curves.png")
        ```
    """
    names = [name for name in logs if name != x]
    rows = -(-len(names) // 2)
    figure = Figure(9, 2.6 * rows)
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, 2, index + 1)
        axes.set_xlabel(x or "epoch", parse_math=False)
        axes.plot(logs[x] if x else np.arange(len(logs[name])) + 1, logs[name], marker=".")
        axes.set_title(name, parse_math=False)
    return figure


def divergence_weights(*identifiers: Identifier[divergences.Divergence]) -> Figure:
    """Draws how hard each divergence pulls on a generated example, against its logit.

    Example:
        ```python
        kc.plots.divergence_weights("js", kc.divergences.MixedKL(0.25)).savefig("weights.png")
        ```
    """
    figure, logits = Figure(6.5, 4), np.linspace(-6, 3, 181)
    axes = figure.subplots()
    for identifier in identifiers or ("rkl", "mkl", "gan2", "kl", "js", "hellinger", "neyman"):
        divergence = divergences.get(identifier)
        name = identifier if isinstance(identifier, str) else type(divergence).__name__
        label = f"{name} ({divergence.gradient_behavior()})"
        axes.semilogy(logits, ops.convert_to_numpy(divergence.weight(logits)), label=label)
    axes.set(xlabel="logit h (the discriminator is confident on the left)", ylabel="weight")
    # Left to itself, a legend drops a name that starts with "_", and reads "$" as mathematics.
    legend = figure.legend(axes.lines, ["-"] * len(axes.lines), loc="outside right upper")
    for text, line in zip(legend.get_texts(), axes.lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    return figure


def reliability_diagram(report: CalibrationReport) -> Figure:
    """Draws what `calibrate` returned. A calibrated ratio lies on the diagonal.

    Example:
        ```python
        kc.plots.reliability_diagram(model.calibration_report).savefig("reliability.png")
        ```
    """
    figure = Figure(4.5, 4.5)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--")
    axes.plot(report.predicted, report.observed, marker="o")
    axes.set(xlabel="predicted share of real examples", ylabel="observed share")
    axes.set_title(f"calibration error {report.error:.3f}")
    return figure


def closest_pairs(report: "CopyingReport") -> Figure:
    """Shows a copying report's samples, each above or beside its nearest training example.

    Example:
        ```python
        report = kc.evaluation.check_copying(image_model.sample(50), images[:150], images[150:])
        kc.plots.closest_pairs(report).savefig("closest.png")
        ```
    """
    if isinstance(report.samples, pd.DataFrame):
        return table(report.samples, report.neighbors)
    images = report.data_range is not None or codecs.look_like_images(report.samples)
    if not (images and is_picture(report.samples.shape[1:])):
        return samples(report.samples, report.neighbors)
    both = np.concatenate([report.samples, report.neighbors])
    return image_grid(both, len(report.samples), report.data_range or extent(both))


__all__ = [
    "closest_pairs",
    "curves",
    "divergence_weights",
    "image_grid",
    "reliability_diagram",
    "samples",
    "scatter",
    "series",
    "table",
]
