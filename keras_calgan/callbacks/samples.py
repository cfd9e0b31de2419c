"""Pictures of the generator's progress."""

import os
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_calgan import pictures, plots
from keras_calgan.arguments import whole_number
from keras_calgan.data.sources import head
from keras_calgan.files import atomic_path

_POINTS = 2000
_MOST_CLASSES_SHOWN = 16


class Samples(keras.callbacks.Callback):
    """Draws samples on fixed noise: a grid of images, or a scatter plot of vectors.

    Example:
        ```python
        model.fit(images, epochs=20, callbacks=[keras_calgan.callbacks.Samples("samples")])
        ```

    Args:
        folder: Where to write `step-<step>.png`. With `None`, a notebook shows the picture live.
        every: Draws after every this many epochs.
        count: How many samples. By default 2,000 points, or 64 images, or 8 of each class.
        real: Data to draw behind a scatter plot.
        seed: Seeds the noise.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        every: int = 1,
        count: int | None = None,
        real: Any = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.folder = None if folder is None else Path(folder)
        self.every = whole_number("every", every)
        self.count = None if count is None else whole_number("count", count)
        self.real = None if real is None else head(real, _POINTS)[0]
        self.seed = seed
        self._display: Any = None

    def on_train_begin(self, logs: Any = None) -> None:
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            return
        if "IPython" not in sys.modules or sys.modules["IPython"].get_ipython() is None:
            raise ValueError("Live samples need a notebook. Pass a `folder` instead.")
        from IPython.display import display

        self._display = display({"text/plain": ""}, raw=True, display_id=True)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if (epoch + 1) % self.every:
            return
        if self.folder is not None:
            self.save(self.folder / f"step-{self.model.steps_done:08d}.png")
        else:
            self._display.update(self.figure())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture of the model as it is now."""
        with atomic_path(path) as partial:
            self.figure().savefig(partial)

    def figure(self) -> plots.Figure:
        """Returns the picture of the model as it is now."""
        model = self.model
        if not pictures.is_picture(model.units.shape):
            return plots.scatter(model.sample(self.count or _POINTS, self.seed), self.real)
        columns = model.num_classes and min(model.num_classes, _MOST_CLASSES_SHOWN)
        count = self.count or 8 * (columns or 8)
        labels = np.arange(count) % columns if columns else None
        images = model.sample(count, self.seed, labels)
        shown_range = model.units.data_range or (float(images.min()), float(images.max()) + 1e-6)
        return plots.image_grid(images, columns if columns and columns > 4 else None, shown_range)
