"""Pictures of the generator's progress."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np

from keras_calgan import plots
from keras_calgan.arguments import whole_number
from keras_calgan.data.sources import head_as_given
from keras_calgan.files import atomic_path
from keras_calgan.types import Data, FilePath, Logs

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

_POINTS = 2000
_MOST_CLASSES_SHOWN = 16
_GRID_PIXELS = 1024


class Samples(keras.callbacks.Callback):
    """Draws samples on fixed noise: images, lines for series, a scatter plot or a table's columns.

    Example:
        ```python
        model.fit(points, epochs=2, callbacks=[kc.callbacks.Samples("samples", real=points)])
        ```

    Args:
        folder: Where to write `step-<step>.png`. With `None`, a notebook shows the picture live.
        every: Draws after every this many epochs.
        count: How many samples. By default 2,000 points, or 8 rows of 8 images, with fewer
            above 128 pixels. Classes, up to the first 16, keep to their own columns.
        real: Data to draw behind lines or a scatter plot.
        seed: Seeds the noise.
    """

    def __init__(
        self,
        folder: FilePath | None = None,
        every: int = 1,
        count: int | None = None,
        real: Data | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.folder = None if folder is None else Path(folder)
        self.every = whole_number("every", every)
        self.count = None if count is None else whole_number("count", count)
        self.real = None if real is None else head_as_given(real, _POINTS)[0]
        self.seed = seed
        self._display: DisplayHandle = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            return
        if "IPython" not in sys.modules or sys.modules["IPython"].get_ipython() is None:
            raise ValueError("Live samples need a notebook. Pass a `folder` instead.")
        from IPython.display import display

        self._display = display({"text/plain": ""}, raw=True, display_id=True)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if (epoch + 1) % self.every:
            return
        if self.folder is not None:
            self.save(self.folder / f"step-{self.model.steps_done:08d}.png")
        else:
            self._display.update(self.figure())

    def save(self, path: FilePath) -> None:
        """Writes the picture of the model as it is now."""
        with atomic_path(path) as partial:
            self.figure().savefig(partial)

    def figure(self) -> plots.Figure:
        """Returns the picture of the model as it is now."""
        if self.model.codec.plot == "image_grid":
            return self._grid()
        samples = self.model.sample(self.count or _POINTS, self.seed)
        return plots.samples(samples, self.real, codec=self.model.codec)

    def _grid(self) -> plots.Figure:
        model = self.model
        rows = int(np.clip(_GRID_PIXELS // max(model.units.shape[:2]), 2, 8))
        shown = model.condition.in_turns(_MOST_CLASSES_SHOWN)
        classes = 0 if shown is None else len(set(shown))
        count = self.count or rows * (classes or rows)
        # A multiple of the number of classes, so that a column holds one class.
        columns = min(count, classes * max(1, round(count**0.5 / classes))) if classes else None
        labels = model.condition.in_turns(count, _MOST_CLASSES_SHOWN)
        images = model.sample(count, self.seed, labels)
        return plots.image_grid(images, columns, model.units.data_range or plots.extent(images))
