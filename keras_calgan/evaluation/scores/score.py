"""The number that every score returns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


class Score(float):
    """A float that also says how far to trust it.

    Attributes:
        standard_error: The sampling error, or `None` where the score has no estimate of it.
        biased: Whether there were too few examples for the value to be taken at face value.
    """

    standard_error: float | None
    biased: bool

    def __new__(
        cls, value: float, standard_error: float | None = None, biased: bool = False
    ) -> Score:
        score = super().__new__(cls, value)
        score.standard_error = standard_error
        score.biased = biased
        return score

    @property
    def value(self) -> float:
        return float(self)

    @classmethod
    def mean_of(cls, estimates: ArrayLike) -> Score:
        """Averages independent estimates. A single one has no standard error."""
        values = np.asarray(estimates, "float64")
        if len(values) == 1:
            return cls(values[0])
        return cls(values.mean(), float(values.std(ddof=1) / np.sqrt(len(values))))
