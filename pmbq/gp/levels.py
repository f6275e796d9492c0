"""A coarse solver's value, as an observation of the finest level's Gaussian process g.

    g_l(x) = offset_l + coupling_l·(g(x) + Σ over m ≥ l of e_m(x))

So each level is a scaled copy of the next finer one, plus a GP of its own. The errors e_m are independent,
and have g's kernel with longer lengthscales and less interaction. Divided by its coupling, a coarse value is
g with a correlated error. So levels change only the matrix among the nodes: g keeps its prior, and every
functional its kernel mean.

The offsets are the first terms of the trend, so a column of its basis says which level a point is at.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmbq.gp.draws import Draw
from pmbq.gp.tracing import Tensor
from pmbq.gp.trend import Constant

MOST_COARSE = 3  # levels. Each has its place whether it is used or not, so that one graph serves all.
_FINER = np.triu(np.ones((MOST_COARSE, MOST_COARSE)))


@dataclass(frozen=True)
class Offsets(Constant):
    """A flat offset for each of the `coarse` levels, and then the constant. Points are at the finest."""

    coarse: tuple[int, ...] = ()

    def basis_at(self, levels: np.ndarray) -> np.ndarray:
        """For points at these levels."""
        marks = [(levels == level) & (level in self.coarse) for level in range(MOST_COARSE)]
        return np.array([*marks, np.full(len(levels), self.unknown)], float)

    def basis(self, points: np.ndarray) -> np.ndarray:
        return self.basis_at(np.full(points.shape[1], MOST_COARSE))

    def precision(self, dim: int) -> np.ndarray:
        return np.append(~np.isin(range(MOST_COARSE), self.coarse), super().precision(dim))

    def integral(self, dim: int) -> np.ndarray:
        return np.append(np.zeros(MOST_COARSE), super().integral(dim))


def has_levels(draw: Draw) -> bool:
    """This is structure, so a model without levels has none of their graph."""
    return "level_coupling" in draw


class Coarseness(NamedTuple):
    """Of the level that each of some points is at."""

    coupling: Tensor
    error_variance: Tensor  # of Σ e_m, in units of the amplitude. Two points share the smaller.
    nugget: Tensor

    @classmethod
    def of(cls, draw: Draw, basis: Tensor) -> Coarseness:
        def picked(coarse: Tensor, finest: Tensor) -> Tensor:
            return finest + (basis[:-1] * (coarse - finest)[:, None]).sum(0)

        # A small interaction flattens a GP, and `level_error` is to compare how much the two vary.
        steps = (draw["level_error"] / draw["level_coupling"]) ** 2 / draw["level_interaction"]
        return cls(
            picked(draw["level_coupling"], 1.0),
            picked((_FINER * steps).sum(1), 0.0),
            picked(draw["level_nugget"], draw["nugget"]),
        )

    def shared_with(self, other: Coarseness) -> Tensor:
        return pt.minimum(self.error_variance[:, None], other.error_variance)


def error_inputs(draw: Draw, warped: Tensor) -> Tensor:
    """Warped (axes, points), in the errors' lengthscales."""
    return warped / draw["level_smoothing"][:, None]


def error_interaction(draw: Draw) -> Tensor:
    return draw["interaction"] * draw["level_interaction"]


def log_determinant_of_couplings(draw: Draw, basis: Tensor) -> Tensor:
    """What dividing by the couplings took from log det M. Each offset takes one value's share with it."""
    return ((basis[:-1].sum(1) - 1) * pt.log(draw["level_coupling"] ** 2)).sum()


def finest_count(draw: Draw, basis: Tensor, count: Tensor) -> Tensor:
    """How many of `count` nodes are at the finest level."""
    return count - basis[:-1].sum() if has_levels(draw) else count
