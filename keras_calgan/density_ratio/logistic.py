"""Logistic regression between two sets of features, which weigh the same whatever their sizes."""

import dataclasses

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Returns the chance of "real", without overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def predict(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Returns logits. The last coefficient is the offset."""
    return features @ coefficients[:-1] + coefficients[-1]


@dataclasses.dataclass
class Task:
    """Examples of both sides, and the logits that they have been given so far."""

    inputs: np.ndarray
    is_real: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Task":
        return Task(*(array[rows] for array in vars(self).values()))

    def loss(self, added: np.ndarray | float) -> float:
        """The negative log likelihood, once `added` is added to the logits."""
        logits = self.offsets + added
        terms = np.log1p(np.exp(-np.abs(logits))) + logits.clip(min=0) - self.is_real * logits
        return float(np.sum(self.weights * terms, dtype="float64"))

    def mistakes(self) -> np.ndarray:
        """Weights under which the two sides' log ratio is just what the offsets lack."""
        return self.weights * np.abs(self.is_real - sigmoid(self.offsets)).clip(min=1e-6)


def newton(task: Task, ridge: float, start: np.ndarray, tolerance: float = 1e-3) -> np.ndarray:
    """Returns the coefficients of the inputs that have the highest penalised likelihood."""

    def loss(coefficients: np.ndarray) -> float:
        return task.loss(task.inputs @ coefficients) + ridge * coefficients @ coefficients / 2

    coefficients, current = start, loss(start)
    for _ in range(50):
        chances = sigmoid(task.offsets + task.inputs @ coefficients)
        gradient = (task.weights * (chances - task.is_real)) @ task.inputs + ridge * coefficients
        scaled = task.inputs * np.sqrt(task.weights * chances * (1 - chances))[:, None]
        hessian = (scaled.T @ scaled).astype("float64")
        # Rounding must not make it singular.
        hessian += np.diag(ridge + 10 * np.finfo(scaled.dtype).eps * hessian.diagonal())
        step = np.linalg.solve(hessian, gradient).astype(start.dtype)
        while (lower := loss(coefficients - step)) > current + 1e-9:
            step /= 2
        coefficients = coefficients - step
        if current - lower < tolerance:
            break
        current = lower
    return coefficients


def balanced(real: np.ndarray, fake: np.ndarray) -> Task:
    """The task in which both sides weigh as much as the smaller, with a last input of 1."""
    sizes = [len(real), len(fake)]
    features = np.column_stack([np.concatenate([real, fake]), np.ones(sum(sizes))])
    weights = np.repeat([min(sizes) / size for size in sizes], sizes)
    # Platt's targets stop just short of 0 and 1, so separable sets have a finite answer.
    doubt = 1 / (min(sizes) + 2)
    return Task(features, np.repeat([1 - doubt, doubt], sizes), weights, np.zeros(sum(sizes)))


def fit(real: np.ndarray, fake: np.ndarray, ridge: float = 1e-3) -> np.ndarray:
    """Returns the maximum-likelihood coefficients."""
    return newton(balanced(real, fake), ridge, np.zeros(real.shape[1] + 1))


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
