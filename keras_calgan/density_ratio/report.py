"""What `calibrate` tells of the ratio that it fitted."""

import dataclasses

import numpy as np

from keras_calgan.density_ratio import logistic

_BINS = 10


@dataclasses.dataclass(frozen=True)
class CalibrationReport:
    """How well the ratio's probabilities of "real" hold on examples that it never trained on.

    Example:
        ```python
        report = model.calibration_report
        print(report.error, report.accuracy)
        ```

    Attributes:
        error: The expected calibration error: the mean gap between `predicted` and `observed`.
        accuracy: The share of examples that it classifies rightly. 0.5 is a perfect generator.
        held_out: The number of real examples behind these figures.
        predicted: The mean predicted probability in each of up to ten equally full bins.
        observed: The share of real examples in each bin.
        refining_strength: How much of the ratio these examples support refining by, from 0 to 1.
            At 0 they show nothing to correct, and refining changes no sample.
    """

    error: float
    accuracy: float
    held_out: int
    predicted: list[float] = dataclasses.field(repr=False)
    observed: list[float] = dataclasses.field(repr=False)
    refining_strength: float = 1.0

    @classmethod
    def measure(cls, real: np.ndarray, fake: np.ndarray, strength: float) -> "CalibrationReport":
        """Summarises calibrated logits, with both sides weighing the same."""
        sizes = [len(real), len(fake)]
        chances = logistic.sigmoid(np.concatenate([real, fake]))
        is_real = np.repeat([1.0, 0.0], sizes)
        weights = np.repeat([0.5 / size for size in sizes], sizes)
        # Equal chances share a bin. Cut in order, they would fill bins with one side each.
        levels = np.unique(chances, return_inverse=True)[1]
        mass = np.bincount(levels, weights)
        tenths = ((np.cumsum(mass) - mass / 2) * _BINS).astype(int)
        bins = np.unique(tenths, return_inverse=True)[1][levels]
        mass = np.bincount(bins, weights)
        predicted, observed = (np.bincount(bins, weights * x) / mass for x in (chances, is_real))
        accuracy = float(weights @ ((chances > 0.5) == is_real))
        error = float(mass @ np.abs(predicted - observed))
        return cls(error, accuracy, len(real), predicted.tolist(), observed.tolist(), strength)
