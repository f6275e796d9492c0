"""A table of draws, as a measure holds it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats

from pmbq.gp.draws import Arrays
from pmbq.inputs.axes import Floats, frozen

_SHORTEST_CHAIN = 8  # a shorter one says nothing of its autocorrelation


@dataclass(frozen=True, eq=False)
class DrawTable:
    """The different draws that have weight, and where each stood among those given."""

    nodes: Floats  # (different draws, axes), in the user's units
    rows: np.ndarray  # of `nodes`, for each draw as given; (chains, draws), or (draws,) if independent
    given_weights: Floats  # in the same shape; they add up to 1

    @classmethod
    def of(cls, draws: Floats, weights: Floats) -> DrawTable:
        """From draws (draws, axes), and weights in the shape of `rows`."""
        kept, rows = weights.ravel() > 0, np.zeros(weights.size, np.int64)
        nodes, rows[kept] = np.unique(draws[kept], axis=0, return_inverse=True)
        return cls(frozen(nodes), rows.reshape(weights.shape), frozen(weights))

    @cached_property
    def weights(self) -> Floats:
        return np.bincount(self.rows.ravel(), self.given_weights.ravel(), len(self.nodes))

    @property
    def description(self) -> str:
        if self.common_weight:
            return f"{round(1 / self.common_weight):,} draws"
        effective = 1 / (self.given_weights**2).sum()
        return f"{self.rows.size:,} weighted draws, as good as {effective:,.0f} of equal weight"

    @property
    def common_weight(self) -> float:
        """That of each draw which has any, or 0 if they differ."""
        weights = self.given_weights[self.given_weights > 0]
        return 0.0 if np.ptp(weights) else float(weights[0])

    def standard_error(self, values: Floats) -> float:
        """Of the weighted mean of values at `nodes`, as an estimate of that under the draws' distribution."""
        terms = self.given_weights * (values - self.weights @ values)[self.rows]
        if not (size := np.abs(terms).max()):  # the square of a value in small units may not exist
            return 0.0
        if terms.ndim == 2 and terms.shape[1] >= _SHORTEST_CHAIN:
            return float(size * terms.size * array_stats.mcse(terms / size))
        return float(size * np.sqrt(((terms / size) ** 2).sum() * terms.size / (terms.size - 1)))

    def matches(self, other: DrawTable) -> bool:
        return np.array_equal(self.nodes, other.nodes) and np.allclose(
            self.weights, other.weights, rtol=1e-9, atol=0
        )

    def to_arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in ("nodes", "rows", "given_weights")}
