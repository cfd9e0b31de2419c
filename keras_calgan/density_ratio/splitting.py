"""Splitting examples into parts, so that no classifier is judged on what it trained on.

Equal examples are of two kinds. Copies are one draw written down twice, and must stay together.
Coincidences, which are common among ratings or counts, are separate draws: kept together, they
would leave each part without the values that the others have.
"""

import dataclasses

import numpy as np

from keras_calgan.density_ratio.examples import FEWEST_EXAMPLES, Examples, TooFewExamples

TRAINING, STOPPING, HELD_OUT = range(3)
_SHARES = np.array([0.7, 0.1, 0.2])
_FOLDS = 4


@dataclasses.dataclass(frozen=True)
class Draws:
    """Tells which examples are the same draw.

    Attributes:
        fingerprints: The same for equal examples.
        repeats: 0 for an example that can only recur as a copy. Equal ones that recur by chance
            are numbered from 1.
    """

    fingerprints: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, examples: Examples, images: bool) -> "Draws":
        fingerprints = examples.fingerprints()
        _, groups, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
        if not images and _on_a_lattice(examples.rows, counts):
            by_chance = np.ones(len(counts), bool)
        else:
            # A value with a weight of its own, such as a row of zeros, if enough others remain.
            heavy = counts > max(len(examples) / FEWEST_EXAMPLES, 5 * np.median(counts))
            by_chance = heavy & (len(counts) >= FEWEST_EXAMPLES)
        order = np.argsort(groups, kind="stable")
        ranks = np.empty(len(examples), "int64")
        ranks[order] = np.arange(len(examples)) - (np.cumsum(counts) - counts)[groups[order]]
        return cls(fingerprints, np.where(by_chance[groups], ranks + 1, 0).astype("uint64"))

    def keys(self, salt: int = 0) -> np.ndarray:
        """One evenly spread number for each draw, which the order of examples does not change."""
        # A value's first draw has one key, whether or not this set shows it to recur by chance.
        repeats = np.maximum(self.repeats, 1)
        return _scramble(_scramble(self.fingerprints ^ np.uint64(salt)) + repeats)

    def check_enough(self, side: str) -> None:
        if (count := len(np.unique(self.keys()))) < FEWEST_EXAMPLES:
            raise TooFewExamples(
                f"At least {FEWEST_EXAMPLES} different {side} examples are needed, so that some "
                f"can be held out. Received {count}."
            )

    def parts(self, salt: int) -> np.ndarray:
        """Each example's part. The example itself decides it, so no list of them need be kept."""
        return _part_of(self.keys(salt))

    def choose_salt(self, rng: np.random.Generator) -> int:
        """Returns a salt under which no part falls short of its share."""
        while True:
            salt = int(rng.integers(2**31))
            sizes = np.bincount(_part_of(np.unique(self.keys(salt))), minlength=len(_SHARES))
            if (sizes >= np.round(0.97 * _SHARES * sizes.sum())).all():
                return salt


def folds(real: Draws, generated: Draws, rng: np.random.Generator) -> list[list[np.ndarray]]:
    """Returns, for each fold, the parts of both sides. Every example is held out in one fold.

    An example that both sides have is in one part on both. Otherwise a classifier would learn it
    as real, and be judged on it as generated.
    """
    real.check_enough("real")
    generated.check_enough("generated")
    # Coincidences are separate draws across the sides too, so they get other keys there.
    keys = [real.keys(), np.where(generated.repeats > 0, generated.keys(1), generated.keys())]
    draws = np.unique(np.concatenate(keys))
    owners = np.isin(draws, keys[0]) + 2 * np.isin(draws, keys[1])
    places = np.empty(len(draws))
    # Spread evenly for each owner, so that a small side is in every part beside a large one.
    for owner in np.unique(owners):
        owned = owners == owner
        places[owned] = (rng.permutation(owned.sum()) + rng.random()) / owned.sum()
    sides = [places[np.searchsorted(draws, side)] for side in keys]
    edges = [1 - 1 / _FOLDS - _SHARES[STOPPING], 1 - 1 / _FOLDS]
    return [[np.digitize((x + fold / _FOLDS) % 1, edges) for x in sides] for fold in range(_FOLDS)]


def _part_of(keys: np.ndarray) -> np.ndarray:
    return np.digitize(keys / 2.0**64, np.cumsum(_SHARES[:-1]))


def _scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser (Steele et al., 2014). Saved salts depend on it."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def _on_a_lattice(rows: np.ndarray, counts: np.ndarray) -> bool:
    """Whether vectors take so few values that separate draws often coincide.

    `counts` says how often each different row occurs.
    """
    distinct, coincidence = len(counts), 1.0
    if distinct == len(rows):
        return False
    for column in rows.T:
        shares = np.unique(column, return_counts=True)[1] / len(rows)
        # Continuous rows bring a new value to some column every time; lattice points do not.
        if len(shares) >= max(FEWEST_EXAMPLES, distinct / 2):
            return False
        coincidence *= float(shares @ shares)
    if distinct < FEWEST_EXAMPLES or coincidence * distinct > 0.1:
        return True
    # Columns that depend on each other coincide more than that, but never so evenly as copies.
    typical = np.median(counts)
    copied_evenly = typical > 1 and np.mean(counts == typical) > 0.5
    return distinct < len(rows) / 2 and not copied_evenly
