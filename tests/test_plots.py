from types import SimpleNamespace

import numpy as np
import pytest
import tiny

from keras_calgan import divergences, grids, plots


def test_tiles_keep_every_pixel_in_reading_order():
    images = tiny.images(3, (2, 4, 3))
    grid = grids.tile(images / 127.5 - 1)
    assert grid.shape == (5, 9, 3)
    np.testing.assert_array_equal([grid[:2, :4], grid[:2, 5:], grid[3:, :4]], images)


def test_samples_chooses_a_grid_a_scatter_plot_or_a_histogram():
    assert plots.samples(tiny.images()).axes[0].images
    assert len(plots.samples(tiny.points(), tiny.points()).axes[0].collections) == 2
    assert plots.samples(tiny.points(width=1)).axes[0].patches


def test_divergence_weights_are_drawn_with_their_behavior():
    (line,) = plots.divergence_weights("kl").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), np.exp(line.get_xdata()), rtol=1e-5)
    assert line.get_label() == "kl (vanishes)"


def test_log_names_stay_text():
    figure = plots.curves({"$\\bad{$": [1, 2], "step": [5, 9]}, x="step")
    assert figure._repr_png_() and figure.axes[0].lines[0].get_xdata().tolist() == [5, 9]


def test_the_name_of_an_axis_and_of_a_divergence_stay_text():
    assert plots.curves({"loss": [1, 2], "$\\bad{$": [5, 9]}, x="$\\bad{$")._repr_png_()
    figure = plots.divergence_weights(type("_$\\bad{$", (divergences.KL,), {})())
    assert figure._repr_png_()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_$\\bad{$ (vanishes)"]


def shown(figure):
    return np.asarray(figure.axes[0].images[0].get_array())


@pytest.mark.parametrize("color", [0, 255])
def test_icons_stand_out_from_their_transparent_background(color):
    icon = np.full((1, 8, 8, 4), color, "uint8")
    icon[..., 3] = [255] * 4 + [0] * 4
    picture = shown(plots.image_grid(icon)).astype(int)
    assert (picture[:, :4] == color).all() and (abs(picture[:, 4:] - color) > 90).all()


@pytest.mark.parametrize(
    ("values", "data_range", "expected"),
    [
        (np.uint8([1, 0]), (0, 1), [255, 0]),
        (np.float32([0.6, -0.6]), (-1, 1), [204, 51]),
        (np.float32([1, 5]), (0, 255), [1, 5]),
        (np.float32([-700, 900]), None, [0, 255]),
    ],
)
def test_closest_pairs_share_the_reports_range(values, data_range, expected):
    sample, neighbor = (np.full((1, 8, 8), value) for value in values)
    report = SimpleNamespace(samples=sample, neighbors=neighbor, data_range=data_range)
    assert shown(plots.closest_pairs(report))[::9, 0].tolist() == expected


def test_a_scatter_plot_shows_all_parts_of_sorted_data():
    points = np.repeat([[0, 0], [1, 1]], 6000, axis=0)
    drawn = plots.scatter(points).axes[0].collections[0].get_offsets()
    assert drawn.mean() == pytest.approx(0.5, abs=0.03)


def test_series_get_a_panel_for_each_channel():
    generated, real = np.random.default_rng(0).normal(size=(2, 3, 24, 2))
    lines = [line.get_ydata() for line in plots.series(generated, real).axes[1].lines]
    np.testing.assert_array_equal(lines, np.concatenate([real, generated])[..., 1])
    assert [len(axes.lines) for axes in plots.series(np.ones((99, 5, 40))).axes] == [8] * 6
    assert len(plots.series(np.ones((2, 5))).axes) == 1
    with pytest.raises(ValueError, match="same channels"):
        plots.series(generated, real[..., :1])
