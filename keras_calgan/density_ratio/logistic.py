"""Logistic regression between two sets of features, which weigh the same whatever their sizes."""

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Returns the chance of "real", without overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def predict(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Returns logits. The last coefficient is the offset."""
    return features @ coefficients[:-1] + coefficients[-1]


def fit(real: np.ndarray, fake: np.ndarray, ridge: float = 1e-3) -> np.ndarray:
    """Returns the maximum-likelihood coefficients, found by Newton's method."""
    sizes = [len(real), len(fake)]
    features = np.column_stack([np.concatenate([real, fake]), np.ones(sum(sizes))])
    weights = np.repeat([min(sizes) / size for size in sizes], sizes)
    # Platt's targets stop just short of 0 and 1, so separable sets have a finite answer.
    doubt = 1 / (min(sizes) + 2)
    targets = np.repeat([1 - doubt, doubt], sizes)
    penalty = ridge * np.eye(features.shape[1])

    def loss(coefficients: np.ndarray) -> float:
        logits = features @ coefficients
        fit = weights @ (np.logaddexp(0, logits) - targets * logits)
        return fit + coefficients @ penalty @ coefficients / 2

    coefficients = np.zeros(features.shape[1])
    current = loss(coefficients)
    for _ in range(50):
        chances = sigmoid(features @ coefficients)
        gradient = features.T @ (weights * (chances - targets)) + penalty @ coefficients
        hessian = (features.T * (weights * chances * (1 - chances))) @ features + penalty
        step = np.linalg.solve(hessian, gradient)
        while (lower := loss(coefficients - step)) > current + 1e-9:
            step /= 2
        coefficients -= step
        if current - lower < 1e-3:
            break
        current = lower
    return coefficients


def fit_nonnegative(real: np.ndarray, fake: np.ndarray) -> np.ndarray:
    """Like `fit`, but leaves out the features that would get a negative coefficient."""
    coefficients = np.zeros(real.shape[1] + 1)
    used = np.arange(real.shape[1])
    while len(used):
        found = fit(real[:, used], fake[:, used])
        if found[:-1].min() >= 0:
            coefficients[[*used, -1]] = found
            break
        used = np.delete(used, found[:-1].argmin())
    return coefficients
