"""Pairs of distributions with known densities, for `ratios.py`.

A distribution is anything with SciPy's `rvs(size, random_state)` and `logpdf`. Where it has ties,
`logpdf` is the log of their probability.
"""

import numpy as np
from scipy import special, stats


class Columns:
    """Independent columns, or blocks of them."""

    def __init__(self, *parts):
        self.parts = parts
        self.ends = np.cumsum([np.size(part.rvs(size=1, random_state=0)) for part in parts])

    def rvs(self, size, random_state):
        return np.column_stack([x.rvs(size=size, random_state=random_state) for x in self.parts])

    def logpdf(self, rows):
        blocks = np.split(rows.reshape(len(rows), -1), self.ends[:-1], axis=1)
        return sum(log_density(*each) for each in zip(self.parts, blocks, strict=True))


class Mixture:
    def __init__(self, shares, parts):
        self.shares, self.parts = np.divide(shares, np.sum(shares)), parts

    def rvs(self, size, random_state):
        rng = np.random.default_rng(random_state)
        drawn = [x.rvs(size=size, random_state=rng).reshape(size, -1) for x in self.parts]
        return np.array(drawn)[rng.choice(len(drawn), size, p=self.shares), np.arange(size)]

    def logpdf(self, rows):
        each = np.array([log_density(part, rows) for part in self.parts])
        return special.logsumexp(each, axis=0, b=self.shares[:, None])


class ZeroInflated:
    def __init__(self, share, rest):
        self.share, self.rest = share, rest

    def rvs(self, size, random_state):
        rng = np.random.default_rng(random_state)
        return self.rest.rvs(size=size, random_state=rng) * (rng.random(size) > self.share)

    def logpdf(self, x):
        return np.where(x == 0, np.log(self.share), np.log1p(-self.share) + self.rest.logpdf(x))


class Mapped:
    """A distribution through an invertible map. Its Jacobian cancels if both sides share it."""

    def __init__(self, base, forward, back):
        self.base, self.forward, self.back = base, forward, back

    def rvs(self, size, random_state):
        return self.forward(self.base.rvs(size=size, random_state=random_state))

    def logpdf(self, rows):
        return log_density(self.base, self.back(rows))


class Chain:
    """A Markov chain of categories, from an even start."""

    def __init__(self, transitions, length):
        self.transitions, self.length = transitions / transitions.sum(1, keepdims=True), length

    def rvs(self, size, random_state):
        rng = np.random.default_rng(random_state)
        states = [rng.integers(len(self.transitions), size=size)]
        for _ in range(self.length - 1):
            states.append((self.transitions[states[-1]].cumsum(1) < rng.random((size, 1))).sum(1))
        return np.column_stack(states)

    def logpdf(self, rows):
        rows = rows.astype(int)
        steps = np.log(self.transitions[rows[:, :-1], rows[:, 1:]]).sum(axis=1)
        return steps - np.log(len(self.transitions))


def log_density(distribution, rows):
    function = getattr(distribution, "logpmf", None) or distribution.logpdf
    return function(rows[:, 0] if rows.shape[1:] == (1,) else rows)


def normal(mean, covariance=1.0):
    return stats.multivariate_normal(mean, covariance)


def banded(width, correlation):
    return correlation ** np.abs(np.subtract.outer(np.arange(width), np.arange(width)))


def both(forward, back, *sides):
    return tuple(Mapped(side, forward, back) for side in sides)


def tuning():
    """The pairs on which the estimator was designed."""
    rng = np.random.default_rng(0)
    ring = 3 * np.array([[np.cos(x), np.sin(x)] for x in np.arange(8) * np.pi / 4])
    units = 10.0 ** rng.integers(-6, 7, 50)
    moves = rng.dirichlet(np.full(4, 4.0), (2, 4))

    def bend(x, height):
        return x + height * np.sin(2 * x[:, ::2]).repeat(2, axis=1) * [0, 1, 0, 1]

    return {
        "skewed, 1": (Columns(stats.gamma(2)), Columns(stats.lognorm(1.2))),
        "heavy-tailed, 8": (
            stats.multivariate_t(np.full(8, 0.25), banded(8, 0.4), df=3),
            stats.multivariate_t(np.zeros(8), df=2),
        ),
        "discrete chain, 10": (Chain(moves[0], 10), Chain(moves.sum(axis=0) + 0.1, 10)),
        "mixed, 6": (
            Columns(
                *[ZeroInflated(0.5, stats.expon())] * 2,
                stats.poisson(3),
                stats.bernoulli(0.2),
                normal([0, 0], banded(2, 0.6)),
            ),
            Columns(
                *[ZeroInflated(0.3, stats.expon(scale=1.5))] * 2,
                stats.nbinom(3, 0.5),
                stats.bernoulli(0.35),
                normal([0, 0]),
            ),
        ),
        "multimodal, 2": (
            Mixture(np.arange(1, 9), [normal(x, 0.05) for x in ring]),
            Mixture(np.ones(8), [normal(x, 0.15) for x in ring]),
        ),
        "badly scaled, 50": both(
            lambda x: (x + 1000) * units,
            lambda x: x / units - 1000,
            normal(np.full(50, 0.08), banded(50, 0.15)),
            normal(np.zeros(50)),
        ),
        "curved, 4": both(
            lambda x: bend(x, 1.5),
            lambda x: bend(x, -1.5),
            normal(np.zeros(4), np.diag([1, 0.1, 1, 0.1])),
            normal([0, 0.1, 0, 0], np.diag([1, 0.3, 1, 0.3])),
        ),
        "clusters, 12": (
            Mixture(
                [3, 2, 1, 1],
                [normal(x + 0.3 * rng.normal(size=12), 0.8) for x in np.eye(12)[:4] * 4],
            ),
            Mixture([1, 1, 1, 1], [normal(x) for x in np.eye(12)[:4] * 4]),
        ),
    }


def untouched():
    """The pairs that were written when the estimator was finished. It was not changed for them."""
    rng = np.random.default_rng(1)
    turn = stats.ortho_group.rvs(5, random_state=rng)
    units = 10.0 ** rng.integers(-9, 10, 20)
    words = 1 / np.arange(1, 41)
    profiles = rng.beta(2, 2, (3, 25)).clip(0.1, 0.9)
    centres = 2.5 * rng.normal(size=(6, 3))

    def categories(weights):
        return stats.rv_discrete(values=(np.arange(len(weights)), weights / weights.sum()))

    def answers(chances):
        return Columns(*map(stats.bernoulli, chances))

    def customer(spending, visits, subscribes, age):
        return Columns(
            ZeroInflated(0.6, stats.lognorm(1, scale=spending)),
            stats.poisson(visits),
            stats.bernoulli(subscribes),
            stats.norm(age, 10),
        )

    return {
        "skewed, turned, 5": both(
            lambda x: x @ turn,
            lambda x: x @ turn.T,
            Columns(*[stats.skewnorm(4, -0.8, 1.3)] * 5),
            Columns(*[stats.norm(0, 1)] * 5),
        ),
        "skewed log-normal, 30": both(
            lambda x: np.exp(2 * x),
            lambda x: np.log(x) / 2,
            normal(np.linspace(0, 0.3, 30), banded(30, 0.5)),
            normal(np.zeros(30), banded(30, 0.35)),
        ),
        "heavy-tailed, 3": (
            Columns(stats.cauchy(1), stats.pareto(2), stats.laplace(0, 0.7)),
            Columns(stats.cauchy(0, 1.5), stats.pareto(1.2), stats.t(2)),
        ),
        "discrete counts, 3": (
            Columns(categories(words**1.3), stats.binom(20, 0.3), stats.geom(0.3)),
            Columns(categories(words**0.8), stats.betabinom(20, 3, 6), stats.geom(0.2)),
        ),
        "discrete answers, 25": (
            Mixture([5, 3, 2], [*map(answers, profiles)]),
            Mixture([1, 1, 1], [*map(answers, 0.7 * profiles + 0.15)]),
        ),
        "mixed groups, 4": (
            Mixture([3, 1], [customer(20, 1, 0.1, 30), customer(200, 6, 0.7, 50)]),
            Mixture([1, 1], [customer(40, 2, 0.3, 38), customer(100, 4, 0.4, 42)]),
        ),
        "multimodal, 3": (
            Mixture([1, 1, 2, 2, 4, 4], [normal(x, 0.5 * banded(3, 0.5)) for x in centres]),
            Mixture(np.ones(6), [normal(x + 0.2, 0.8) for x in centres]),
        ),
        "badly scaled, 20": both(
            lambda x: (x + 1e6) * units,
            lambda x: x / units - 1e6,
            Columns(*[stats.logistic(0.1, 0.5)] * 10, normal(np.zeros(10), banded(10, 0.9))),
            Columns(*[stats.t(8)] * 10, normal(np.zeros(10), banded(10, 0.86))),
        ),
    }
