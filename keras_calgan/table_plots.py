"""Drawing a table's columns, and their correlations."""

import math

import matplotlib.axes
import matplotlib.figure
import numpy as np
import pandas as pd

from keras_calgan.data.schema import Column, Schema

MOST_COLUMNS, PER_ROW = 24, 4
_MOST_BARS, _LONGEST_LABEL = 10, 22
# A label, a matrix and a colour.
_Side = tuple[str, np.ndarray, str]


def draw(
    figure: matplotlib.figure.Figure, generated: pd.DataFrame, real: pd.DataFrame | None
) -> None:
    """Fills a figure with a panel for each of the first columns, above each side's correlations."""
    names = generated.columns[:MOST_COLUMNS]
    schema = Schema.of((generated if real is None else real)[names])
    frames = (("real", real, "0.6"), ("generated", generated, "tab:blue"))
    sides = [(label, schema.matrix(x), color) for label, x, color in frames if x is not None]
    rows = math.ceil(len(schema) / PER_ROW)
    figure.set_size_inches(12, 2 * rows + 5)
    grid = figure.add_gridspec(2, height_ratios=[2 * rows, 5])
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for place, column in enumerate(schema):
        axes = above.add_subplot(rows, PER_ROW, place + 1)
        _draw_column(axes, column, [(label, x[:, place], color) for label, x, color in sides])
    above.axes[0].legend(fontsize=8)

    # A column of categories stands in by whether it has its commonest one.
    tops = [
        _commonest(x)[:1] if c.kind == "category" else []
        for c, x in zip(schema, sides[0][1].T, strict=True)
    ]
    labels = [
        _short(f"{c.name} = {c.categories[top[0]]}" if top else c.name)
        for c, top in zip(schema, tops, strict=True)
    ]
    panels = below.subplots(1, len(sides), sharey=True, squeeze=False)[0]
    for axes, (label, matrix, _) in zip(panels, sides, strict=True):
        values = {
            i: x == top[0] if top else x
            for i, (x, top) in enumerate(zip(matrix.T, tops, strict=True))
        }
        image = axes.imshow(pd.DataFrame(values).corr("spearman"), cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_title(f"{label}: rank correlations")
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(range(len(labels)), labels, fontsize=7, parse_math=False)
    below.colorbar(image, ax=panels)


def _draw_column(axes: matplotlib.axes.Axes, column: Column, sides: list[_Side]) -> None:
    gaps = " / ".join(f"{np.isnan(values).mean():.0%}" for _, values, _ in sides)
    has_gaps = any(np.isnan(values).any() for _, values, _ in sides)
    title = _short(column.name) + (f" ({gaps} missing)" if has_gaps else "")
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.tick_params(labelsize=7)
    known = sides[0][1][~np.isnan(sides[0][1])]
    if column.kind == "category":
        shown = _commonest(known)[:_MOST_BARS]
        for index, (label, values, color) in enumerate(sides):
            shares = [np.mean(values == x) for x in shown]
            axes.barh(
                np.arange(len(shown)) + 0.4 * index - 0.2, shares, 0.4, color=color, label=label
            )
        axes.set_yticks(
            range(len(shown)), [_short(column.categories[x]) for x in shown], parse_math=False
        )
        axes.invert_yaxis()
    elif len(known):
        # The last bins take in the tails, which would otherwise squeeze all else into one.
        low, high = np.quantile(known, [0.005, 0.995])
        edges = np.histogram_bin_edges([low, high], 30)
        for label, values, color in sides:
            shares = np.histogram(values.clip(low, high), edges)[0] / len(values)
            axes.stairs(
                shares, edges, color=color, label=label, fill=label == "real", linewidth=1.5
            )
        axes.set_yticks([])
        if column.kind != "number":
            ends = [str(x)[:16] for x in column.series(np.array([low, high]))]
            axes.set_xticks([low, high], ends)


def _commonest(codes: np.ndarray) -> list[int]:
    values, counts = np.unique(codes[codes >= 0].astype(int), return_counts=True)
    return values[np.argsort(-counts, kind="stable")].tolist()


def _short(label: object) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
