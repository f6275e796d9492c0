"""Joint draws of one conditioned Gaussian process, at any number of points.

A path is the posterior mean m plus an error. The error is exact at a few anchors A. Elsewhere it is

    e(x) = c(x, A)·c(A, A)⁻¹·e(A) + r(x)·η[the anchor nearest to x]

where c is the posterior covariance, η are standard normals, and r gives e its exact variance at x. Points
near one anchor share that rest, so that it does not average out over many points as noise would.

These are for arrays only. They have no gradient, and their time goes to BLAS.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf

from pmbq.gp import algebra
from pmbq.gp.draws import Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.sharing import chunks
from pmbq.gp.tracing import traced
from pmbq.gp.trend import Constant

_BLOCK = 512  # points at a time, so that their correlations stay in the processor's cache
_ROUNDING = 4e-15  # of the prior variance: an anchor that the others leave less of would add only rounding

_cross, _diagonal = traced(algebra.cross), traced(algebra.diagonal)


def _solved(lower: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """lower⁻¹·columns, in place. BLAS sees each array transposed."""
    return dtrsm(1.0, lower.T, columns.T, side=1, overwrite_b=True).T


class Errors(NamedTuple):
    """Of g at some points."""

    mean: np.ndarray
    variance: np.ndarray
    paths: np.ndarray  # (paths, points): each one's distance from the mean
    patch: np.ndarray  # the nearest anchor


@dataclass(frozen=True, eq=False)
class Conditioned:
    """One draw's GP, given the data. Points are (points, axes), in standard coordinates."""

    correlation: Correlation
    data: algebra.Observations
    draw: Draw
    trend: Constant

    @cached_property
    def _solution(self) -> algebra.Solution:
        data = self.data
        return algebra.condition(self.correlation, data, self.draw, 0 * data.values, 1.0, 0 * data.precision)[
            1
        ]

    @property
    def highest(self) -> float:
        """Of g at the nodes."""
        return self._solution.values.max()

    def _prior(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return _cross(self.correlation, self.draw, left.T, right.T)

    def _columns(self, points: np.ndarray) -> np.ndarray:
        return np.vstack([self._prior(self.data.nodes.T, points), self.trend.basis(points.T)])

    def _mean(self, columns: np.ndarray) -> np.ndarray:
        return self.draw["mean"] + self.draw["amplitude"] * (self._solution.solved[:, 0] @ columns)

    def mean(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self._mean(self._columns(points[rows])) for rows in chunks(len(points), _BLOCK)]
        )

    def errors(self, points: np.ndarray, anchors: np.ndarray, count: int, rng: np.random.Generator) -> Errors:
        factor, amplitude = self._solution.factor, self.draw["amplitude"]
        signs = np.where(np.arange(len(factor)) < len(self.data.values), 1.0, -1.0)  # S of `bordered.py`
        at_anchors, prior = _solved(factor, self._columns(anchors)), self._prior(anchors, anchors)
        signed = signs * at_anchors.T
        root, order, rank, _ = dpstrf(prior - signed @ at_anchors, tol=_ROUNDING * prior.max(), lower=True)
        kept = order[: max(rank, 1)] - 1
        root = np.ascontiguousarray(root[:rank, :rank]) if rank else np.ones((1, 1))
        anchors, signed, reach = anchors[kept], signed[kept], prior.diagonal()[kept, None] / 2
        common, own = rng.standard_normal((2, count, len(kept)))

        def block(part: np.ndarray) -> Errors:
            columns, to_anchors = self._columns(part), self._prior(anchors, part)
            mean, patch = self._mean(columns), (to_anchors - reach).argmax(0)
            whitened = _solved(factor, columns)
            variance = np.maximum(_diagonal(self.correlation, self.draw, part.T) - signs @ whitened**2, 0)
            loadings = _solved(root, to_anchors - signed @ whitened)
            rest = np.sqrt(np.maximum(variance - np.einsum("ap,ap->p", loadings, loadings), 0))
            paths = amplitude * (common @ loadings + rest * own[:, patch])
            return Errors(mean, amplitude**2 * variance, paths, patch)

        blocks = [block(points[rows]) for rows in chunks(len(points), _BLOCK)]
        return Errors(*(np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True)))
