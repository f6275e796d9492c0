"""Choose the trend's terms: add groups of them by least squares, as far as the extended BIC falls."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbq.evidence.terms import Terms, catalogue
from pmbq.gp.draws import Arrays

_MOST_TURNS, _PATIENCE = 6, 2  # at adding a group; and those for no gain, as some groups work only together
_SHORTLIST = 16  # the groups that are fitted in a turn, of those whose terms look best one by one
_LEFT_OVER = 0.3  # the share of the values that no term may take from the GP
# Terms that leave more than this share of a quadratic's error, or this many of the values' tolerances, only
# imitate the function. A GP does that better, and does not run wild beyond the nodes.
_WORTHWHILE, _MOST_ERROR = 0.2, 1.0
_DEPENDENT = 1e-7  # of a term's size: what must be left of it, given the others, for it to count as new
_EXACT = 0.1  # of the values' tolerances: a closer fit is no better


class Selection(NamedTuple):
    terms: np.ndarray
    curved: bool  # whether the local quadratic is needed with them
    groups: np.ndarray  # that they came in, for the next selection to start from

    @classmethod
    def recalled(cls, arrays: Arrays) -> Selection | None:
        return cls(arrays["terms"], bool(arrays["curved"]), arrays["groups"]) if "terms" in arrays else None

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(each, int) for name, each in self._asdict().items()}


def span(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows that span these, of length 1 at most, and the matrix that makes them."""
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > _DEPENDENT
    return right[kept], (left[:, kept] / sizes[kept]).T


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


def left_out_error(values: np.ndarray, basis: np.ndarray) -> float:
    """The typical error of a least-squares fit at a value that it has not seen. `basis` is orthonormal."""
    errors = (values - basis @ values @ basis) / np.maximum(1 - (basis**2).sum(0), _DEPENDENT)
    return float(np.abs(errors).mean())


class _Fit(NamedTuple):
    loss: float
    groups: tuple[int, ...]
    basis: np.ndarray  # orthonormal rows that span their terms
    residual: np.ndarray


def _loss(fit: _Fit) -> float:
    return fit.loss


class _Regression:
    """Rows and values are weighted, and what the base explains is taken from both."""

    def __init__(self, rows: np.ndarray, values: np.ndarray, base: np.ndarray, dim: int, room: float) -> None:
        self._rows, self._values = rows - rows @ base.T @ base, values - base @ values @ base
        self._free, self._room, (terms, groups, hubs) = len(values) - len(base), room, catalogue(dim)
        self.groups, self._hubs = [*groups, np.arange(len(terms), len(rows))], np.append(hubs, -1)
        self._sizes, self._members = np.array([*map(len, self.groups)]), np.concatenate(self.groups)

    def rows_of(self, groups: tuple[int, ...]) -> np.ndarray:
        return np.unique(np.concatenate([self._members[:0], *(self.groups[each] for each in groups)]))

    def _scored(self, residual: np.ndarray, size: int, groups: int) -> float:
        if size > self._room:
            return np.inf
        penalty = size * np.log(len(residual)) + 2 * groups * np.log(len(self.groups))
        return self._free * np.log(residual @ residual / (self._free - size) + _EXACT**2) + penalty

    def fit(self, groups: tuple[int, ...]) -> _Fit:
        basis = span(self._rows[self.rows_of(groups)])[0]
        residual = self._values - basis @ self._values @ basis
        return _Fit(self._scored(residual, len(basis), len(groups)), groups, basis, residual)

    def grown(self, last: _Fit) -> _Fit:
        """With the best further group, and a curve along its hub."""
        rows, taken = self._rows - self._rows @ last.basis.T @ last.basis, self.rows_of(last.groups)

        def trial(group: int) -> tuple[float, tuple[int, ...]]:
            added = tuple({group, int(self._hubs[group])} - {-1, *last.groups})
            new = rows[np.setdiff1d(self.rows_of(added), taken, assume_unique=True)]
            # The normal equations are rough, and several times quicker than `span`.
            slopes = np.linalg.solve(new @ new.T + 1e-13 * np.eye(len(new)), new @ last.residual)
            groups = (*last.groups, *added)
            return self._scored(last.residual - slopes @ new, len(last.basis) + len(new), len(groups)), groups

        gains = (rows @ last.residual) ** 2 / np.maximum(np.einsum("ij,ij->i", rows, rows), 1e-12)
        gains -= last.residual @ last.residual / self._free  # what chance alone would give
        promise = (
            np.add.reduceat(gains[self._members], np.cumsum(self._sizes) - self._sizes) / self._sizes**0.5
        )
        promise[self._sizes > self._room], promise[list(last.groups)] = -np.inf, -np.inf
        plain = np.flatnonzero(self._hubs < 0)
        shortlist = {
            *np.argsort(-promise)[:_SHORTLIST],
            *plain[np.argsort(-promise[plain])[:_SHORTLIST]],
            plain[-1],
        }
        trials = {int(group): trial(int(group)) for group in shortlist - {*last.groups}}
        # A hub's functions are much alike, so the one that looks best only points to the hub.
        if (hub := self._hubs[min(trials, key=lambda group: (self._hubs[group] < 0, trials[group]))]) >= 0:
            trials |= {
                int(group): trial(int(group))
                for group in np.flatnonzero(self._hubs == hub)
                if group not in last.groups
            }
        return self.fit(min(trials.values())[1])

    def pruned(self, fit: _Fit) -> _Fit:
        """An early group may only have stood in for later ones."""
        for group in fit.groups:
            fit = min(fit, self.fit(tuple(each for each in fit.groups if each != group)), key=_loss)
        return fit


def select(
    terms: Terms,
    values: np.ndarray,
    weights: np.ndarray,
    base: np.ndarray,
    quadratic: np.ndarray,
    last: Selection | None,
) -> Selection | None:
    """What to add to `base` (terms, nodes), if together they predict far better than the `quadratic`."""
    (count, dim), known, values = terms.nodes.shape, span(_unit_rows(base * weights))[0], values * weights
    if (room := count - len(known) - max(_LEFT_OVER * count, dim + 4)) < 1:
        return None
    every, plain = catalogue(dim).terms, span(_unit_rows(quadratic * weights))[0]
    rows = _unit_rows(np.vstack([replace(terms, chosen=every)(terms.nodes), quadratic]) * weights)
    regression = _Regression(rows, values, known, dim, room)
    best = regression.fit(())
    if last is not None:
        best = min(best, regression.pruned(regression.fit(tuple(last.groups.tolist()))), key=_loss)
    fit, idle = best, 0
    for _ in range(_MOST_TURNS):
        if idle == _PATIENCE or fit.loss == np.inf or np.abs(fit.residual).mean() < _EXACT:
            break
        pruned = regression.pruned(fit := regression.grown(fit))
        best, fit, idle = (pruned, pruned, 0) if pruned.loss < best.loss - 1e-6 else (best, fit, idle + 1)
    to_beat = left_out_error(values, plain) if len(plain) + dim < count else np.inf
    error = left_out_error(values, np.vstack([known, best.basis]))
    if not error < min(_WORTHWHILE * to_beat, _MOST_ERROR) or to_beat < _EXACT:
        return None
    chosen = regression.rows_of(best.groups)
    return Selection(
        every[chosen[chosen < len(every)]], bool((chosen >= len(every)).any()), np.array(best.groups, int)
    )
