"""One quantity of a table as the networks learn it: a choice among states, and a normal score."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import ndtri

from keras_calgan.data.codecs.normal_scores import NormalScores
from keras_calgan.types import State

# Stands for a value that does not matter, so that any may be drawn in its place.
OPEN = -np.inf
# Numbers with so few levels are often codes, and their patterns are learned better as states.
_FEW_LEVELS, _ROWS_PER_LEVEL = 15, 10
_MOST_DECIMALS = 9
# An end is an outlier if it adds more than this share to the range of the other values.
_OUTLYING = 0.5


@dataclasses.dataclass
class Field:
    """The values that a quantity takes.

    Categories, a few levels and the gap are states. Other numbers share one state, in which a score
    says where they lie on a curve. A spike, such as "90% zeros", is a flat stretch of that curve.

    Attributes:
        states: Their values, rising, with any NaN last.
        shares: How common each state is, with the curve's last.
        curve: The distribution of the numbers, if they vary.
        decimals: The decimal places of those numbers, or `None` if they have very many.
        step: What they are all multiples of, in units of the last decimal place.
    """

    states: np.ndarray
    shares: np.ndarray
    curve: NormalScores | None = None
    decimals: int | None = None
    step: float = 1.0

    @classmethod
    def of_categories(cls, indices: np.ndarray) -> Self:
        """Learns the shares of categories."""
        states, counts = np.unique(indices[indices != OPEN], return_counts=True)
        return cls(states, counts / counts.sum())

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        """Learns a distribution, and keeps no number that only one row has."""
        values = values[values != OPEN]
        gaps = np.isnan(values)
        ordered = np.sort(values[~gaps])
        if len(ordered) < 2:
            return cls(np.array([np.nan]), np.ones(1))
        levels, counts = np.unique(ordered, return_counts=True)
        precision = _precision(levels)
        if len(levels) <= min(_FEW_LEVELS, len(ordered) / _ROWS_PER_LEVEL):
            shared = cls.of_categories(values[~np.isin(values, levels[counts == 1])])
            return dataclasses.replace(shared, decimals=precision[0])
        if (ordered := _blurred(ordered))[0] == ordered[-1]:
            constant = cls.of_categories(np.where(gaps, np.nan, ordered[0]))
            return dataclasses.replace(constant, decimals=precision[0])
        curve = NormalScores.fit(ordered)
        shares = np.array([gaps.mean(), 1 - gaps.mean()] if gaps.any() else [1.0])
        field = cls(values[gaps][:1], shares, curve, *precision)
        # Inwards, so that rounding cannot take a sample past the data's ends.
        low = field._rounded(curve.values[:1], np.ceil)
        high = field._rounded(curve.values[-1:], np.floor)
        curve.values = curve.values.clip(low, np.maximum(low, high))
        return field

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that it makes."""
        values = np.append(self.states, [] if self.curve is None else self.curve.values)
        return float(np.nanmin(values)), float(np.nanmax(values))

    def encode(self, values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each value's state and score. `places`, from 0 to 1, settle what is open."""
        gaps = np.isnan(values)
        is_open = (values == OPEN) | (gaps & ~np.isnan(self.states).any())
        states, scores = np.searchsorted(self.states, values), np.zeros(len(values))
        if self.curve is None:
            is_open |= ~gaps & ~np.isin(values, self.states)
        else:
            on_curve = ~gaps & ~is_open
            inside = values[on_curve].clip(self.curve.values[0], self.curve.values[-1])
            states[on_curve] = len(self.states)
            scores[on_curve] = self.curve.encode(inside, places[on_curve])
        if is_open.any():
            states[is_open] = np.searchsorted(np.cumsum(self.shares[:-1]), places[is_open], "right")
        # The score of a gap is as random as the generator's, so that it tells nothing.
        if self.curve is not None and not on_curve.all():
            scores[~on_curve] = ndtri(later_digits(places[~on_curve])).clip(-5, 5)
        return states, scores

    def decode(self, states: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns values within the data's range and precision."""
        if self.curve is None:
            return self.states[states]
        smooth = self._rounded(np.interp(scores, self.curve.scores, self.curve.values))
        return np.where(states == len(self.states), smooth, np.append(self.states, 0)[states])

    def _rounded(self, values: np.ndarray, rounding: np.ufunc = np.rint) -> np.ndarray:
        if self.decimals is None:
            return values
        steps = (values * 10**self.decimals / self.step).round(4)
        return rounding(steps) * self.step / 10**self.decimals + 0.0  # No negative zero.

    def get_state(self) -> State:
        return vars(self) | {"curve": self.curve and vars(self.curve)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        objects: State = {"curve": state["curve"] and NormalScores(**state["curve"])}
        return cls(**(state | objects))


def later_digits(places: np.ndarray) -> np.ndarray:
    """Returns further uniform numbers from the same draws. One half stays one half."""
    return places * 255 % 1


def _precision(levels: np.ndarray) -> tuple[int | None, float]:
    single = np.abs(levels).max(initial=0) < 1e38 and np.array_equal(
        levels, levels.astype("float32")
    )
    for decimals in range(_MOST_DECIMALS + 1):
        if np.abs(levels).max(initial=0) >= 2**53 / 10**decimals:
            break
        steps = (levels * 10**decimals).round()
        # Arithmetic leaves errors in the last bits, and float32 leaves larger ones.
        tolerance = 1e-7 if single and decimals else 1e-15
        if np.allclose(steps / 10**decimals, levels, rtol=tolerance, atol=0):
            return decimals, float(max(1, np.gcd.reduce(steps.astype("int64"))))
    return None, 1.0


def _blurred(ordered: np.ndarray) -> np.ndarray:
    """Averages each value that only one row has with its neighbours, and draws outliers in."""
    if len(ordered) >= 20:
        low, high = ordered[2], ordered[-3]
        reach = _OUTLYING * (high - low)
        ends = [ordered < low - reach, ordered > high + reach]
        ordered = np.sort(np.select(ends, [ordered[2:4].mean(), ordered[-4:-2].mean()], ordered))
    padded = np.pad(ordered, 1, "edge")
    means = ordered + (padded[:-2] - ordered) / 4 + (padded[2:] - ordered) / 4
    alone = (np.diff(ordered, prepend=-np.inf) > 0) & (np.diff(ordered, append=np.inf) > 0)
    return np.where(alone, means, ordered)
