"""A logistic regression on those features, and products of them, that the examples call for.

Few terms are fitted far more exactly than a network is, so this takes the bulk of a simple ratio.
"""

import dataclasses
from typing import Self

import numpy as np

from keras_calgan.density_ratio import logistic
from keras_calgan.density_ratio.logistic import Task

_MOST_TERMS, _MOST_CANDIDATES = 200, 200
_MOST_FACTORS = 4
# Only so many features are tried in pairs.
_MOST_FEATURES = 300


@dataclasses.dataclass
class Stepwise:
    """A polynomial.

    Attributes:
        factors: For each term, the features that it multiplies, counted from 1. 0 stands for 1.
        coefficients: One for each term.
    """

    factors: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, training: Task, stopping: Task, among: np.ndarray, rounds: int) -> Self:
        """Adds terms of these features that pass a score test, while `stopping` gains."""
        features, judged = (_with_ones(task.inputs[:, among]) for task in (training, stopping))
        best = latest = cls(np.zeros((1, _MOST_FACTORS), "int32"), np.zeros(1, "float32"))
        lowest, terms = stopping.loss(0), features[:1]
        for done in range(rounds):
            chances = logistic.sigmoid(training.offsets + latest.coefficients @ terms)
            errors = training.weights * (training.is_real - chances)
            variances = training.weights * chances * (1 - chances)
            found, tried = _candidates(features, latest.factors, errors, variances, done > 0)
            values = _terms(features, found)
            chosen = _select(terms, values, errors, variances, tried)
            if not chosen:
                if done:
                    break
                continue
            terms = np.concatenate([terms, values[chosen]])
            start = np.pad(latest.coefficients, (0, len(chosen)))
            task = dataclasses.replace(training, inputs=terms.T)
            coefficients = logistic.newton(task, 1.0, start, tolerance=0.5)
            latest = cls(np.concatenate([latest.factors, found[chosen]]), coefficients)
            if (loss := stopping.loss(coefficients @ _terms(judged, latest.factors))) < lowest:
                lowest, best = loss, latest
            elif done > 1:
                break
        return cls(np.r_[0, among + 1][best.factors], best.coefficients)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.coefficients @ _terms(_with_ones(features), self.factors)


def _with_ones(features: np.ndarray) -> np.ndarray:
    rows = np.ones((features.shape[1] + 1, len(features)), "float32")
    rows[1:] = features.T
    return rows


def _terms(features: np.ndarray, factors: np.ndarray) -> np.ndarray:
    terms = features[factors[:, -1]]
    for term, others in zip(terms, factors[:, :-1], strict=True):
        for other in others[others > 0]:
            term *= features[other]
    return terms


def _candidates(
    features: np.ndarray,
    factors: np.ndarray,
    errors: np.ndarray,
    variances: np.ndarray,
    products: bool,
) -> tuple[np.ndarray, int]:
    """Returns the factors of the new terms that alone fit the errors best, and how many it tried.

    A new term is a feature, or with `products`, a feature times another or times an earlier term.
    """
    singles = np.zeros(
        (min(len(features), _MOST_FEATURES) if products else 1, _MOST_FACTORS), "int32"
    )
    singles[:, -1] = np.arange(len(singles))
    parents = np.concatenate([singles, factors[(factors[:, 0] == 0) & (factors[:, -2] > 0)]])
    values = _terms(features, parents)
    scores = np.square((values * errors) @ features.T)
    scores /= (np.square(values) * variances) @ np.square(features).T + 1
    top = np.argsort(-scores, axis=None)[: 2 * _MOST_CANDIDATES]
    parent, feature = np.unravel_index(top, scores.shape)
    found = np.sort(np.column_stack([parents[parent, 1:], feature]), axis=1)
    first = np.sort(np.unique(found, axis=0, return_index=True)[1])
    return found[first[:_MOST_CANDIDATES]].astype("int32"), scores.size


def _select(
    terms: np.ndarray, candidates: np.ndarray, errors: np.ndarray, variances: np.ndarray, tried: int
) -> list[int]:
    """Picks candidates one at a time, each for what it adds to the terms and the earlier picks."""
    both = np.concatenate([terms, candidates])
    slopes = (both @ errors).astype("float64")
    both *= np.sqrt(variances)
    gram = (both @ both.T).astype("float64")
    gram += np.diag(1 + 1e-5 * gram.diagonal())
    known = len(terms)
    explained = np.linalg.solve(gram[:known, :known], gram[:known, known:])
    slopes = slopes[known:] - slopes[:known] @ explained
    gram = gram[known:, known:] - gram[known:, :known] @ explained
    chosen: list[int] = []
    while known + len(chosen) < _MOST_TERMS:
        gains = slopes**2 / gram.diagonal().clip(min=1)
        # A little under the largest that chance gives among so many.
        if gains[pick := int(gains.argmax())] < 1.5 * np.log(max(tried, 8)):
            break
        chosen.append(pick)
        shares = gram[pick] / gram[pick, pick]
        slopes, gram = slopes - slopes[pick] * shares, gram - np.outer(shares, gram[pick])
    return chosen
