"""The paper's mixture of 32 narrow Gaussians on four circles."""

import numpy as np

STANDARD_DEVIATION = 0.1
TRAINING_SIZE = 1600


def centers() -> np.ndarray:
    """Returns the 32 centres, with shape `(32, 2)`.

    Example:
        ```python
        offsets = model.sample(500)[:, None] - kc.data.mixture.centers()
        print("Mean distance to a centre:", np.linalg.norm(offsets, axis=2).min(axis=1).mean())
        ```
    """
    radii = np.repeat([2, 3, 4, 5], 8)
    angles = np.tile(np.arange(8), 4) * np.pi / 4 + (radii % 2) * np.pi / 8
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)


def sample(count: int = TRAINING_SIZE, seed: int | None = 0) -> np.ndarray:
    """Returns `count` float32 points in random order, shared evenly among the centres.

    Example:
        ```python
        held_out = kc.data.mixture.sample(320, seed=1)
        assert held_out.shape == (320, 2)
        ```
    """
    rng = np.random.default_rng(seed)
    means = rng.permutation(np.resize(rng.permutation(centers()), (count, 2)))
    return rng.normal(means, STANDARD_DEVIATION).astype("float32")
