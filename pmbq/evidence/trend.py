"""The trend of a log density in local coordinates, and the envelope that the GP is measured in."""

from dataclasses import dataclass, replace

import numpy as np

from pmbq.evidence.atlas import Atlas
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.terms import Terms, span
from pmbq.gp.trend import Quadratic
import os
_P = float(os.environ.get("EP", 1))

_SHRINKAGE = 0.1  # the prior precision of a curvature that the nodes leave open, in units of the amplitude


def quadratic_size(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


def envelope(atlas: Atlas, local: np.ndarray) -> np.ndarray:
    """How far a log density may stray from its trend here, relative to a typical point of a normal.

    A quadratic is good at the peak and ever worse away from it, so one amplitude cannot serve both.
    """
    dim = local.shape[1]
    return ((dim + 2 + (atlas.scores(local)[1] ** 2).sum(1)) / (2 * dim + 2)) ** _P


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalTrend(Quadratic):
    """Any chosen terms, then a quadratic for each island; all over the envelope."""

    specification: JointSpecification
    atlas: Atlas
    determined: tuple[bool, ...]  # whether each island's nodes are enough to give its curvature a flat prior
    terms: Terms | None = None
    mixing: np.ndarray | None = None  # makes the terms orthogonal to the quadratic and to each other

    def _quadratics(self, local: np.ndarray) -> np.ndarray:
        island, score = self.atlas.scores(local)
        own = super().basis(score.T) / envelope(self.atlas, local)
        return np.vstack([own * (island == index) for index in range(len(self.atlas))])

    def physical(self, local: np.ndarray) -> np.ndarray:
        specification = self.specification
        return specification.to_physical(np.clip(self.atlas.latent(local), *specification.latent_bounds))

    def basis(self, points: np.ndarray) -> np.ndarray:
        local = points.T
        quadratics = self._quadratics(local)
        if self.terms is None:
            return quadratics
        terms = self.terms(self.physical(local)) / envelope(self.atlas, local)
        return np.vstack([self.mixing @ np.vstack([terms, quadratics]), quadratics])

    def precision(self, dim: int) -> np.ndarray:
        curvatures = [Quadratic(shrinkage=0.0 if each else _SHRINKAGE).precision(dim) for each in self.determined]
        return np.concatenate([np.zeros(0 if self.mixing is None else len(self.mixing)), *curvatures])

    def with_terms(self, chosen: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> "LocalTrend":
        """The terms may be nearly alike at the local `nodes`, so they enter as an orthogonal set."""
        if not len(chosen):
            return self
        physical, quadratics = self.physical(nodes), self._quadratics(nodes) * weights
        terms = Terms(chosen, self.specification.positive, physical)
        rows = terms(physical) / envelope(self.atlas, nodes) * weights
        explained = np.linalg.lstsq(quadratics.T, rows.T)[0].T
        unit = np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
        mixing = span((rows - explained @ quadratics) / unit)[1] / unit.T * np.linalg.norm(weights)
        return replace(self, terms=terms, mixing=mixing @ np.hstack([np.eye(len(rows)), -explained]))
