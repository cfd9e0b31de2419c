"""The quality of the defaults on vectors, and of the divergence estimates, over several seeds."""

import argparse
import itertools

import numpy as np
from scipy.spatial.distance import cdist

import keras_calgan as kc


def trained(data, seed, steps):
    model = kc.CalibratedGAN(seed=seed)
    model.compile()
    model.fit(data, steps_per_epoch=steps, verbose=0)
    return model


def mode_scores(samples, *arguments):
    return [float(score) for score in kc.evaluation.mode_scores(samples, *arguments).values()]


def metropolis_hastings(model, count, steps, rng):
    """An independence chain for each sample, with the generator as its proposal."""
    current = model.sample(count, int(rng.integers(2**31)))
    ratio = model.log_density_ratio(current)
    for _ in range(steps - 1):
        proposal = model.sample(count, int(rng.integers(2**31)))
        proposed = model.log_density_ratio(proposal)
        accept = np.log(rng.random(count)) < proposed - ratio
        current[accept], ratio[accept] = proposal[accept], proposed[accept]
    return current


def langevin(model, count, steps, rate, rng):
    """Langevin steps on the noise. Gradients are central differences."""
    noise = rng.normal(size=(count, *model.latent_shape))
    nudges = 1e-3 * np.eye(noise.shape[1])[:, None]
    for _ in range(steps):
        nearby = np.stack([noise + nudges, noise - nudges])
        ratios = model.log_density_ratio(model.generate(nearby.reshape(-1, noise.shape[1])))
        above, below = ratios.reshape(nearby.shape[:3])
        # The first coordinate picks an anchor, so the ratio jumps along it and has no slope.
        gradient = np.clip((above - below).T / 2e-3, -30, 30) - noise
        noise += rate / 2 * gradient + np.sqrt(rate) * rng.normal(size=noise.shape)
    return model.generate(noise)


def mixture(seed, steps):
    data, rng = kc.data.mixture.sample(seed=seed), np.random.default_rng(seed)
    model = trained(data, seed, steps)
    model.calibrate(data, seed=seed)
    samples = {
        "sample": model.sample(10_000, seed),
        "resampling": model.sample(10_000, seed, refine=True),
        "Metropolis-Hastings": metropolis_hastings(model, 10_000, 20, rng),
        "Langevin": langevin(model, 5000, 10, 0.05, rng),
    }
    scores = {f"{name}: modes, realistic": mode_scores(x) for name, x in samples.items()}
    farthest = cdist(model.sample(100_000, seed), kc.data.mixture.centers()).min(axis=1).max()
    return scores | {"farthest sample from a centre": [farthest]}


def heavy_tails(seed, steps):
    """20,000 rows of Student's t with 5 degrees of freedom, with new correlations for each seed."""
    rng = np.random.default_rng([1, seed])
    data = rng.normal(size=(20_000, 12)) @ rng.normal(size=(12, 12))
    data *= 10.0 ** rng.integers(-2, 4, 12) / np.sqrt(rng.chisquare(5, (20_000, 1)) / 5)
    samples = trained(data, seed, steps).sample(200_000, seed)
    ratios = np.divide(*(np.quantile(x, [0.01, 0.99], axis=0) for x in (samples, data)))
    gap = np.corrcoef(samples.T) - np.corrcoef(data.T)
    return {
        "worst quantile error, worst correlation error": [
            np.abs(ratios - 1).max(),
            np.abs(gap).max(),
        ],
    }


def clusters(seed, steps):
    """Ten clusters in 50 dimensions."""
    rng = np.random.default_rng([2, seed])
    centers = rng.normal(size=(10, 50))
    data = rng.normal(centers[rng.integers(10, size=5000)], 0.5)
    distances = cdist(trained(data, seed, steps).sample(10_000, seed), centers)
    shares = np.bincount(distances.argmin(axis=1), minlength=10) / 10_000
    radius = distances.min(axis=1).mean() / cdist(data, centers).min(axis=1).mean()
    return {"smallest share, radius against the data's": [shares.min(), radius]}


def gaussians(seed, steps):
    """Real data is N(shift, scale^2) in each dimension, and generated data N(0, 1)."""
    rng, results = np.random.default_rng([3, seed]), {}
    cases = [(2, 0.32, 1.0), (5, 0.3, 1.3), (10, 0.48, 0.85)]
    for (width, shift, scale), count in itertools.product(cases, (20_000, 500)):
        overlap = np.sqrt(2 * scale / (1 + scale**2)) * np.exp(-(shift**2) / (4 + 4 * scale**2))
        truths = {
            "kl": width * ((scale**2 + shift**2 - 1) / 2 - np.log(scale)),
            "rkl": width * (((1 + shift**2) / scale**2 - 1) / 2 + np.log(scale)),
            "hellinger": 2 - 2 * overlap**width,
        }
        sides = rng.normal(shift, scale, (count, width)), rng.normal(size=(count, width))
        estimates = kc.density_ratio.estimate_divergence(*sides, list(truths), seed)
        for (name, truth), estimate in zip(truths.items(), estimates, strict=True):
            error = abs(estimate.value - truth)
            label = f"{name} = {truth:.2f}, {width} dimensions, {count}: error, in SEs"
            results[label] = [error / truth, error / estimate.standard_error]
    return results


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (mixture, heavy_tails, clusters, gaussians)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--steps", type=int, default=30_000, help="of training")
    arguments = parser.parse_args()
    runs = [tasks[arguments.task](seed, arguments.steps) for seed in arguments.seeds]
    for label in runs[0]:
        columns = np.array([run[label] for run in runs]).T
        print(
            label, *(f"{x.mean():.3f} ({x.min():.3f} to {x.max():.3f})" for x in columns), sep=" | "
        )
