"""Bending a trained generator's outputs, so that each column alone has the data's distribution."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import ndtr

from keras_calgan.data.codecs.fields import Field

# Scores are matched at these quantiles of the normal distribution.
_KNOTS = np.linspace(-4, 4, 161)
_SWEEPS = 8


@dataclasses.dataclass
class Match:
    """The correction for one field.

    Attributes:
        biases: What is added to the logit of each state.
        knots: The generated scores that count as evenly spaced normal ones.
    """

    biases: np.ndarray | None = None
    knots: np.ndarray | None = None

    @classmethod
    def fit(cls, chances: np.ndarray, scores: np.ndarray, field: Field) -> Self:
        """Returns the correction under which these outputs have the field's distribution."""
        several = len(field.shares) > 1
        match = cls(_state_biases(_logits(chances).T, field.shares) if several else None)
        if field.curve is not None:
            ordered = np.sort(scores[match(chances, scores)[0] == len(field.states)])
            ranks = ndtr(_KNOTS) * len(ordered) - 0.5
            match.knots = (
                np.interp(ranks, np.arange(len(ordered)), ordered) if len(ordered) else None
            )
        return match

    def __call__(self, chances: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's state and score."""
        states = (chances if self.biases is None else _logits(chances) + self.biases).argmax(axis=1)
        return states, scores if self.knots is None else np.interp(scores, self.knots, _KNOTS)


def _logits(chances: np.ndarray) -> np.ndarray:
    """Inverts a softmax. A generator of your own may also give values below 0."""
    return np.log(chances.clip(np.finfo("float32").tiny)) + chances.clip(max=0)


def _state_biases(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns what to add to logits, one row for each state, so that each wins its share."""
    logits, biases = logits.copy("C"), np.zeros(len(shares), "float32")
    count = logits.shape[1]
    ranks = np.clip(np.round(count * (1 - shares)).astype(int), 0, count - 1)
    for _ in range(_SWEEPS):
        # Each state in turn gets exactly its share against the best of the others.
        later = np.maximum.accumulate(logits[::-1], axis=0)[::-1]
        earlier, moved = np.full(count, -np.inf, logits.dtype), 0
        for state, own in enumerate(logits):
            margins = own - (
                np.maximum(earlier, later[state + 1]) if state + 1 < len(shares) else earlier
            )
            moved += abs(np.sum(margins < 0) - ranks[state])
            shift = np.partition(margins, ranks[state])[ranks[state]]
            own -= shift
            biases[state] -= shift
            earlier = np.maximum(earlier, own)
        if moved < count / 5000 + len(shares):
            break
    return biases
