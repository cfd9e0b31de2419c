"""Each divergence's f and generator weight u^2 f''(u), in float64 NumPy."""

import numpy as np

F = {
    "rkl": lambda u: -np.log(u),
    "mkl": lambda u: (u - 1) * np.log(u) / 2,
    "symmetric_kl": lambda u: (u - 1) * np.log(u) / 2,
    "gan2": lambda u: (u + 1) * np.log((u + 1) / u),
    "kl": lambda u: u * np.log(u),
    "js": lambda u: u * np.log(u) - (u + 1) * np.log(u + 1),
    "hellinger": lambda u: (np.sqrt(u) - 1) ** 2,
    "pearson": lambda u: (u - 1) ** 2,
    "neyman": lambda u: (u - 1) ** 2 / u,
}
WEIGHT = {
    "rkl": np.ones_like,
    "mkl": lambda u: (1 + u) / 2,
    "symmetric_kl": lambda u: (1 + u) / 2,
    "gan2": lambda u: 1 / (1 + u),
    "kl": lambda u: u,
    "js": lambda u: u / (1 + u),
    "hellinger": lambda u: np.sqrt(u) / 2,
    "pearson": lambda u: 2 * u**2,
    "neyman": lambda u: 2 / u,
}


def slope(function, x, step=1e-5):
    return (function(x + step) - function(x - step)) / (2 * step)


def f_prime(name, u):
    return slope(lambda h: F[name](np.exp(h)), np.log(u)) / u
