"""A measure as weighted points, and a few hundred of them that stand for the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pmbq.gp.sharing import chunks
from pmbq.gp.weighted import moments
from pmbq.inputs.axes import Floats

MOST_COMBINATIONS = 2**17  # of discrete values, that are listed one by one
SAME_POINT = 5e-8  # in standard coordinates: a second node this close would teach nothing new
_BLOCK = 512  # atoms at a time, so that no array holds a number for each pair
_THINNEST = 1e-3  # the least variance that a direction counts as having, where one column repeats another
_TAIL_POWER = 2.0  # a surrogate's error grows with the distance from the bulk, about as its fourth power
_SQUARED_LENGTH = 4.0  # of the kernel that calibrates a rule, for each axis
# The root mean square of the relative changes that calibration makes to the weights. Larger ones would gain
# more on a smooth function, and lose on a rough one.
_MOST_CHANGE = 0.5
_RIDGES = 10.0 ** np.arange(-14, 1, 0.5)  # shares of the largest eigenvalue


def match(points: Floats, nodes: Floats) -> np.ndarray:
    """The row of the node at each point, or −1."""
    if not len(nodes):
        return np.full(len(points), -1)
    gaps, rows = KDTree(nodes).query(points, p=np.inf, distance_upper_bound=SAME_POINT)
    return np.where(np.isfinite(gaps), rows, -1)


def combinations(values: Sequence[Floats], masses: Sequence[Floats]) -> Atoms | None:
    """Every combination of independent axes' values, unless there are too many."""
    if math.prod(map(len, values)) > MOST_COMBINATIONS:
        return None
    points, weights = np.empty((1, 0)), np.ones(1)
    for own, mass in zip(values, masses, strict=True):
        points = np.column_stack([points.repeat(len(own), axis=0), np.tile(own, len(points))])
        weights = np.outer(weights, mass).ravel()
    return Atoms(points, weights[None])


@dataclass(frozen=True, eq=False)
class Atoms:
    points: Floats  # (atoms, axes), in standard coordinates
    # Weights that add up to 1, as (1, atoms). If the atoms only approximate a measure, there is a row for
    # each independent approximation.
    replicates: Floats
    _rules: dict[tuple[int, int], tuple[np.ndarray, Floats]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def weights(self) -> Floats:
        return self.replicates.mean(0)

    @property
    def exact(self) -> bool:
        return len(self.replicates) == 1

    @cached_property
    def tree(self) -> KDTree:
        """Its `indices` put near atoms side by side, so that even steps along them stratify a sample."""
        return KDTree(self.points, leafsize=1)

    def at_shares(self, shares: Floats) -> np.ndarray:
        """The atom for each number in [0, 1]. Uniform numbers give each its weight."""
        order = self.tree.indices
        return order[np.searchsorted(self.weights[order].cumsum()[:-1], shares, side="right")]

    @cached_property
    def _importance(self) -> Floats:
        """How much of a surrogate's error each atom is likely to hold."""
        mean, covariance = moments(self.points, self.weights)
        sds = np.sqrt(np.diag(covariance)).clip(min=np.finfo(float).eps)
        variances, directions = np.linalg.eigh(covariance / sds / sds[:, None])
        whitened = (self.points - mean) / sds @ directions / np.sqrt(variances + _THINNEST)
        # By the root of the weight, since f may be large where that is small.
        return np.sqrt(self.weights) * (1 + (whitened**2).mean(1)) ** _TAIL_POWER + np.finfo(float).tiny

    def sample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
        """At most `size` different atoms that favour the tails, and weights that make their sum unbiased."""
        if size >= len(self):
            return np.arange(len(self)), self.weights
        # Each one's chance follows its importance, but those that it would take past 1 are certain.
        ranked = np.sort(self._importance)
        factors = np.arange(size, 0, -1) / ranked.cumsum()[::-1][:size]
        chances = np.minimum(self._importance * factors[np.argmax(factors * ranked[::-1][:size] <= 1)], 1)
        order = self.tree.indices
        passed = np.floor(rng.random() + np.append(0.0, chances[order].cumsum()))
        rows = order[(np.diff(passed) > 0) | (chances[order] == 1)]
        return rows, self.weights[rows] / chances[rows]

    def rule(self, size: int, seed: int) -> tuple[np.ndarray, Floats]:
        """A `sample` whose weights are calibrated, so that it sums smooth functions almost exactly."""
        if (size, seed) not in self._rules:
            rows, weights = self.sample(size, np.random.default_rng(seed))
            self._rules[size, seed] = rows, self._calibrated(rows, weights)
        return self._rules[size, seed]

    def _calibrated(self, rows: np.ndarray, weights: Floats) -> Floats:
        """Ridge regression on a kernel's mean over all the atoms. The certain ones keep their weight."""
        drawn, rest = weights != self.weights[rows], self.weights.copy()
        if not drawn.any():
            return weights
        rest[rows[~drawn]] = 0
        points, own = self.points[rows[drawn]], weights[drawn]

        def kernel(others: Floats) -> Floats:
            return 1 / (1 + cdist(points, others, "sqeuclidean") / (_SQUARED_LENGTH * points.shape[1]))

        gram = kernel(points)
        wanted = sum(kernel(self.points[part]) @ rest[part] for part in chunks(len(self), _BLOCK))
        variances, directions = linalg.eigh(own[:, None] * gram * own)
        shortfall = directions.T @ (own * (wanted - gram @ own))
        changes = shortfall / (variances.clip(min=0) + variances[-1] * _RIDGES[:, None])
        modest = (changes**2).mean(1) <= _MOST_CHANGE**2
        own = own * (1 + directions @ changes[modest.argmax()] * modest.any())
        weights = weights.copy()
        weights[drawn] = own * (rest.sum() / own.sum())
        return weights
