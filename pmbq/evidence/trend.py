"""The trend of a log density in local coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from pmbq.evidence.atlas import Atlas
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.selection import Selection, select, span
from pmbq.evidence.terms import Terms
from pmbq.gp.trend import Quadratic

_STRAIGHT_ABOVE = 0.25  # of the way from the best value to the logarithm's pole
_LARGEST_LOG = 50.0  # of a depth: anything deeper holds no mass either
_LARGEST_TERM = 1e4  # times its typical size: a node where a term is larger would spoil the algebra
_BASELINE_PRECISION = 0.01  # nearly flat: near the peak the quadratic can hardly be told from it
_SHRINKAGE = 0.1  # the prior precision of a curvature that the nodes leave open, in units of the amplitude


def quadratic_size(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


def warp(height: np.ndarray, softening: float) -> np.ndarray:
    """A shifted logarithm of the depth, with slope 1 at the best value. Far above, it is straight."""
    below = np.minimum(softening * height, _STRAIGHT_ABOVE)
    return ((softening * height - below) / (1 - _STRAIGHT_ABOVE) - np.log1p(-below)) / softening


def unwarp(warped: np.ndarray, softening: float) -> np.ndarray:
    below = np.minimum(softening * warped, -np.log1p(-_STRAIGHT_ABOVE))
    rest = (softening * warped - below) * (1 - _STRAIGHT_ABOVE)
    return (rest - np.expm1(np.minimum(-below, _LARGEST_LOG))) / softening


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalTrend(Quadratic):
    """Any chosen terms, then a quadratic for each island."""

    specification: JointSpecification
    atlas: Atlas
    determined: tuple[bool, ...]  # whether each island's nodes are enough to give its curvature a flat prior
    softening: float = 0.0  # of the warp of the values, whose slope at the baseline scales each term
    terms: Terms | None = None
    mixing: np.ndarray | None = None  # makes the terms orthogonal to the quadratic and to each other

    def _quadratics(self, local: np.ndarray) -> np.ndarray:
        island, score = self.atlas.scores(local)
        own = super().basis(score.T) / (1 - self.softening * np.minimum(self.atlas.baseline(local), 0))
        return np.vstack([own * (island == index) for index in range(len(self.atlas))])

    def _physical(self, local: np.ndarray) -> np.ndarray:
        specification = self.specification
        return specification.to_physical(np.clip(self.atlas.latent(local), *specification.latent_bounds))

    def _base(self, local: np.ndarray) -> np.ndarray:
        """What goes with any terms: the prior's part in a value, the baseline's and the Jacobian's."""
        latent = self.atlas.latent(local)
        offsets, funnel = (latent - self.atlas.latent(0 * local[:1])).T, self.specification.funnel
        children = [(funnel.straighten(latent) ** 2).sum(1)] if funnel else []
        return np.vstack([offsets, offsets**2, *children, self.atlas.baseline(local), np.ones(len(local))])

    def _further(self, terms: Terms, local: np.ndarray) -> np.ndarray:
        return np.vstack([terms(self._physical(local)), self._base(local)])

    def basis(self, points: np.ndarray) -> np.ndarray:
        quadratics = self._quadratics(points.T)
        if self.softening:  # with the baseline as a term, the GP is free to do without it, as in heavy tails
            return np.vstack([warp(self.atlas.baseline(points.T), self.softening), quadratics])
        if self.terms is None:
            return quadratics
        further = self.mixing @ np.vstack([self._further(self.terms, points.T), quadratics])
        return np.vstack([further, quadratics])

    def flat_basis(self, local: np.ndarray) -> np.ndarray:
        return self.basis(local.T)[self.precision(local.shape[1]) == 0]

    def is_within_range(self, local: np.ndarray) -> np.ndarray:
        return np.abs(self.basis(local.T)).max(0) < _LARGEST_TERM

    def precision(self, dim: int) -> np.ndarray:
        curvatures = [
            Quadratic(shrinkage=0.0 if each else _SHRINKAGE).precision(dim) for each in self.determined
        ]
        return np.concatenate(
            [
                np.full(int(self.softening > 0), _BASELINE_PRECISION)
                if self.mixing is None
                else np.zeros(len(self.mixing)),
                *curvatures,
            ]
        )

    def select(
        self, nodes: np.ndarray, values: np.ndarray, weights: np.ndarray, last: Selection | None
    ) -> Selection | None:
        """The terms that suit the GP's values at local nodes."""
        terms = Terms(np.empty((0, 4), int), self.specification.positive, self._physical(nodes))
        return select(terms, values, weights, self._base(nodes), super().basis(nodes.T), last)

    def with_terms(self, selection: Selection, nodes: np.ndarray, weights: np.ndarray) -> LocalTrend:
        """The terms may be nearly alike at the local `nodes`, so they enter as an orthogonal set."""
        trend = replace(self, determined=(selection.curved,))
        terms = Terms(selection.terms, self.specification.positive, self._physical(nodes))
        flat = self._quadratics(nodes) * weights * (trend.precision(nodes.shape[1]) == 0)[:, None]
        rows = self._further(terms, nodes) * weights
        explained = np.linalg.lstsq(flat.T, rows.T)[0].T
        unit = np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
        mixing = span((rows - explained @ flat) / unit)[1] / unit.T * np.linalg.norm(weights)
        return replace(trend, terms=terms, mixing=mixing @ np.hstack([np.eye(len(rows)), -explained]))
