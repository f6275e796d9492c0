"""The mean of f over a measure's atoms, of which there may be 100,000.

The variance of such a sum has a term for each pair of atoms. So each draw sums over a rule Q of a few
hundred, and a few draws m also sum over all the atoms P:

    P f = Q f + (P − Q) m + (P − Q)(f − m)

Q is a calibrated random sample. So the variance of Q f is, on average, that of P f plus that of the last
term. Nodes are chosen for another rule, or they would fit this one's own error and hide it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmbq.gp import sums
from pmbq.gp.functionals import AtomRules
from pmbq.gp.sharing import across_cores, chunks
from pmbq.gp.warps import Link
from pmbq.inputs.atoms import Atoms
from pmbq.model.cut_region import doubt_of_side
from pmbq.model.problem import DESIGN_RULE
from pmbq.surrogate import Surrogate

# The draws that sum over all the atoms: one in so many, as far as so many correlations along one axis allow.
_DRAWS_PER_PILOT, _MOST_PILOTS, _WORK_PER_DRAW = 6, 16, 1e6
_TYPICAL_DRAWS = 3
_BLOCK = 4096  # atoms at a time
_MEDIAN_ERROR = 1.86  # of a median, in median deviations over the root of the count
_ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class AtomSum:
    surrogate: Surrogate
    atoms: Atoms

    @cached_property
    def _known(self) -> np.ndarray:
        return self.surrogate.problem.known_at(self.atoms.points)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's mean and sd, in the user's units."""
        atoms, problem, known = self.atoms, self.surrogate.problem, ~np.isnan(self._known)
        weights = problem.open_weights()
        means, sds = np.zeros((2, len(self.surrogate)))
        if len(used := np.flatnonzero(weights)):
            points, cuts = atoms.points[used], self.surrogate.draws.take(self.surrogate.cut)
            doubtful = doubt_of_side(cuts, points.T) if cuts.count else np.zeros(len(used))
            means, sds = np.array(_each(self.surrogate, sums.moments, points, weights[used], doubtful)).T
        settled = atoms.weights[known] * self._known[known]
        rest, error = settled.sum(), 0.0
        if len(problem.atom_rule()[0]) < len(atoms) or not atoms.exact:
            rest, error = self._rest(weights)
        rounding = _ROUNDING * (np.abs(settled).sum() + np.abs(means)) + _ROUNDING**2 * problem.scale
        return means + rest, np.hypot(sds, np.hypot(error, rounding))

    def _rest(self, weights: np.ndarray) -> tuple[float, float]:
        """What the sum over all the atoms adds to that with these weights, and the error of that."""
        surrogate, replicates = self.surrogate, self.atoms.replicates
        affordable = len(surrogate) * _WORK_PER_DRAW / (len(self.atoms) * surrogate.nodes.size)
        count = np.clip(min(len(surrogate) / _DRAWS_PER_PILOT, affordable), 1, _MOST_PILOTS)
        f = _expected(surrogate.thinned(int(count)), self.atoms.points)
        rests = np.where(np.isnan(self._known), f, self._known) @ replicates.T - (f @ weights)[:, None]
        # By medians, since an exponent can reach any height where it extrapolates.
        rest = np.median(each := rests.mean(1))
        error = _MEDIAN_ERROR * np.median(np.abs(each - rest)) / np.sqrt(len(each))
        if not self.atoms.exact:  # the sd of a mean whose scatter is itself estimated: that of Student's t
            scatter = np.median(rests - each[:, None], axis=0) / np.sqrt(
                len(replicates) * (len(replicates) - 3)
            )
            error = np.hypot.reduce(np.append(error, scatter))
        return float(rest), float(error)

    def linearised(self) -> AtomRules:
        problem = self.surrogate.problem
        rows, weights = problem.atom_rule(DESIGN_RULE)
        points = self.atoms.points[rows]
        means, slopes, _ = np.swapaxes(_each(self.surrogate, sums.terms, points), 0, 1) / problem.scale
        return AtomRules(points, slopes * weights, means @ weights)


def typical_values(surrogate: Surrogate, points: np.ndarray) -> np.ndarray:
    """f at (points, axes): its value where that is known, and else the median of a few draws' means."""
    known = surrogate.problem.known_at(points)
    return np.where(
        np.isnan(known), np.median(_expected(surrogate.thinned(_TYPICAL_DRAWS), points), axis=0), known
    )


def _expected(surrogate: Surrogate, points: np.ndarray) -> np.ndarray:
    """Each draw's mean of f at (points, axes), as (draws, points)."""
    blocks = [_each(surrogate, sums.terms, points[rows]) for rows in chunks(len(points), _BLOCK)]
    return np.hstack([[each.mean for each in block] for block in blocks])


def _each[T](
    surrogate: Surrogate, formula: Callable[..., T], points: np.ndarray, *more: np.ndarray
) -> list[T]:
    columns = np.ascontiguousarray(points.T)
    basis = surrogate.problem.specification.trend.basis(columns)
    return across_cores(
        lambda row: formula(*surrogate.process(row[0]), Link(*row[1:]), columns, basis, *more),
        list(zip(surrogate.draws.each(), *surrogate.link, strict=True)),
        entries=len(points) * len(surrogate.nodes),
    )
