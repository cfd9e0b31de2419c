"""What the check for copying found."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import numpy as np

from keras_calgan.evaluation.result import table
from keras_calgan.types import Range

CLOSE_QUANTILE = 0.01
SIGNIFICANCE = 1e-3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CopyingReport:
    """How near samples lie to the training data, beside how near unseen real examples lie.

    Attributes:
        samples: The samples that are nearest to a training example, closest first.
        neighbors: That training example for each of them.
        data_range: The range of both, if they are images.
        distances: Every sample's distance to its nearest training example, in rising order.
        held_out_distances: The same for the held-out examples.
        protocol: The extractor and the counts.
    """

    samples: np.ndarray
    neighbors: np.ndarray
    data_range: Range | None
    distances: np.ndarray
    held_out_distances: np.ndarray
    protocol: dict[str, Any]

    @property
    def close_share(self) -> float:
        """The share of samples that are as close as the closest 1% of held-out examples."""
        return float(np.mean(self.distances <= self._threshold))

    @property
    def suspicious(self) -> bool:
        """Whether more samples are that close than chance explains, at the 0.1% level."""
        from scipy.stats import fisher_exact

        sides = self.distances, self.held_out_distances
        counts = [[np.sum(d <= self._threshold), np.sum(d > self._threshold)] for d in sides]
        return bool(fisher_exact(counts, alternative="greater").pvalue < SIGNIFICANCE)

    @property
    def _threshold(self) -> float:
        return float(np.quantile(self.held_out_distances, CLOSE_QUANTILE))

    def to_dict(self) -> dict[str, Any]:
        return {
            "median_distance": float(np.median(self.distances)),
            "held_out_median_distance": float(np.median(self.held_out_distances)),
            "close_share": self.close_share,
            "suspicious": self.suspicious,
            "protocol": self.protocol,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        summary = self.to_dict()
        protocol = summary.pop("protocol")
        return table(
            {k: v if isinstance(v, bool) else f"{v:.5g}" for k, v in summary.items()}, protocol
        )
