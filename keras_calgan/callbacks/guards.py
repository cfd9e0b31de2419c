"""Callbacks that guard a run: against the two usual ways in which a GAN fails, and the clock."""

import time
import warnings

import keras
import numpy as np

from keras_calgan.data.sources import head_as_given
from keras_calgan.types import Data, Logs, Samples

_Side = tuple[Samples, np.ndarray | None]

_EXAMPLES = 256
_FEWEST_HELD_OUT = 20
_COLLAPSED_SPACING = 0.2
_MEMORIZED_SHARE = 0.95


class TrainingWarning(UserWarning):
    """Training runs, but its samples will disappoint.

    Example:
        ```python
        import warnings

        with warnings.catch_warnings():
            warnings.simplefilter("error", kc.callbacks.TrainingWarning)  # Stop at the first.
            model.fit(points, callbacks=[kc.callbacks.Diagnostics(points)])
        ```
    """


class Diagnostics(keras.callbacks.Callback):
    """Warns when the generator collapses, or the discriminator memorises its data.

    It logs `diversity`, the distance between neighbouring samples relative to that between
    neighbouring real examples, and warns below 0.2. Given `held_out`, it logs `memorization`, the
    chance that the discriminator prefers a training example to an unseen one, warning above 0.95.

    Repeated examples count once, and a column's unit changes nothing. Data whose examples are all
    the same has no `diversity`.

    Example:
        ```python
        training, held_out = points[:1400], points[1400:]
        history = model.fit(training, callbacks=[kc.callbacks.Diagnostics(training, held_out)])
        print(history.history["diversity"], history.history["memorization"])
        ```

    Args:
        real: The training data.
        held_out: Real examples that training never sees. 20 or more are needed.
        warmup_steps: No warning comes before this step, since a new generator has little variety.
    """

    def __init__(self, real: Data, held_out: Data | None = None, warmup_steps: int = 500) -> None:
        super().__init__()
        self.real = head_as_given(real, _EXAMPLES)
        self.held_out = (
            None if held_out is None else _unseen(head_as_given(held_out, _EXAMPLES), self.real)
        )
        self.warmup_steps = warmup_steps
        self._warned: set[str] = set()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        diversity = self._diversity()
        found = {} if diversity is None else {"diversity": diversity}
        if diversity is not None and diversity < _COLLAPSED_SPACING:
            self._warn(
                "The generator has collapsed: its samples are far more alike than the real "
                "examples. Try a lower learning rate."
            )
        if self.held_out is not None:
            seen, unseen = (self._logits(*side) for side in (self.real, self.held_out))
            found["memorization"] = float(np.mean(np.sign(seen[:, None] - unseen) + 1) / 2)
            if found["memorization"] > _MEMORIZED_SHARE:
                self._warn(
                    "The discriminator has memorised the training data: it takes unseen real "
                    "examples for fakes. Samples can still improve a good deal, so go by them "
                    "and by the score. Check for copies before you share them."
                )
        if logs is not None:
            logs.update(found)

    def _logits(self, examples: Samples, labels: np.ndarray | None) -> np.ndarray:
        logits = self.model.logits(examples, labels if self.model.condition.uses_labels else None)
        return logits.reshape(len(examples), -1).mean(axis=1)

    def _diversity(self) -> float | None:
        sides = (self.model.sample(_EXAMPLES, seed=0), self.real[0])
        generated, real = (self.model.codec.to_network(side) for side in sides)
        # Pixels share one unit. Columns and the channels of a series each have their own.
        if not self.model.codec.is_image:
            spreads = _spreads(real)
            generated, real = generated / spreads, real / spreads
        return _relative_spacing(_distinct(generated), _distinct(real))

    def _warn(self, message: str) -> None:
        if self.model.steps_done >= self.warmup_steps and message not in self._warned:
            self._warned.add(message)
            warnings.warn(f"Step {self.model.steps_done}: {message}", TrainingWarning, stacklevel=2)


def _unseen(held_out: _Side, training: _Side) -> _Side:
    """Drops the held-out examples that repeat training ones, which would hide memorisation."""
    examples, labels = held_out
    if len(examples) < _FEWEST_HELD_OUT:
        raise ValueError(f"`held_out` needs {_FEWEST_HELD_OUT} examples. Received {len(examples)}.")
    if not isinstance(examples, np.ndarray):  # Rows of a table repeat by nature.
        return held_out
    seen = {example.tobytes() for example in training[0].astype(examples.dtype)}
    new = np.array([example.tobytes() not in seen for example in examples])
    if new.sum() < _FEWEST_HELD_OUT:  # Data with few possible values repeats itself by nature.
        return held_out
    return examples[new], None if labels is None else labels[new]


def _spreads(examples: np.ndarray) -> np.ndarray:
    """A width for each entry of the last axis, which neither ties nor outliers distort."""
    columns = examples.reshape(-1, examples.shape[-1]).T
    widths = np.array([np.ptp(np.quantile(np.unique(x), [0.25, 0.75])) for x in columns])
    # Where the data never varies, noise in the samples is no diversity.
    return np.where(widths > 0, widths, np.inf)


def _distinct(examples: np.ndarray) -> np.ndarray:
    """The different examples as rows, in their order."""
    rows = examples.reshape(len(examples), -1) + 0.0  # Adding turns -0.0 into 0.0.
    return rows[list({row.tobytes(): index for index, row in enumerate(rows)}.values())]


def _relative_spacing(generated: np.ndarray, real: np.ndarray) -> float | None:
    """The total distance between neighbouring samples, over that between real examples."""
    if len(real) < 2:
        return None
    if len(generated) < 2:
        return 0.0
    gaps = _gaps(real)
    # A few far outliers must not outweigh all the rest, on either side.
    widest = np.quantile(gaps, 0.9, method="lower")
    # Larger sets have closer neighbours, so samples are measured in groups as large as the data.
    starts = range(0, max(1, len(generated) - len(real) + 1), len(real))
    totals = [
        _gaps(generated[start : start + len(real)]).clip(max=widest).sum() for start in starts
    ]
    return float(np.mean(totals) / gaps.clip(max=widest).sum())


def _gaps(rows: np.ndarray) -> np.ndarray:
    """The distance from each row to its nearest neighbour."""
    from scipy.spatial.distance import pdist, squareform

    distances = squareform(pdist(rows))
    np.fill_diagonal(distances, np.inf)
    return distances.min(axis=1)


class TimeLimit(keras.callbacks.Callback):
    """Stops `fit` once `seconds` have passed since it began, compilation included.

    Example:
        ```python
        model.fit(points, steps_per_epoch=10**9, callbacks=[kc.callbacks.TimeLimit(seconds=1)])
        ```
    """

    needs_every_batch = False

    def __init__(self, seconds: float) -> None:
        super().__init__()
        if not seconds > 0:
            raise ValueError(f"`seconds` must be positive. Received: seconds={seconds}")
        self.seconds = seconds

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._deadline = time.monotonic() + self.seconds

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if time.monotonic() >= self._deadline:
            self.model.stop_training = True
