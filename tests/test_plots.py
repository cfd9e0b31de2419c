import numpy as np
import tiny

from keras_calgan import pictures, plots


def test_tiles_keep_every_pixel_in_reading_order():
    images = tiny.images(3, (2, 4, 3))
    grid = pictures.tile(images / 127.5 - 1)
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
