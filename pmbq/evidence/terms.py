"""Terms that statistical models are made of, chosen for the trend by how well they explain the values.

A log density is seldom just any smooth function. Given its scale, a hierarchy or a regression is quadratic in
the other parameters, with coefficients such as τ² or 1/σ². So each term here is a function of one parameter,
the *hub*, times at most two of the others. They come in groups, as one τ acts alike on all its children.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

_FACTORS = 7  # the first of a hub's functions, which may multiply other parameters; the rest stand alone
_FUNCTIONS = 14
_LARGEST_LOG = 20.0
_MOST_GROUPS, _SHORTLIST = 10, 10  # that are chosen; and that are fitted at each turn, of those that look best
_PATIENCE = 3  # groups that may be added for no gain, since some explain the values only together
_LEFT_OVER = 0.2  # the share of the values that no term may take from the GP
_DEPENDENT = 1e-7  # of a term's size: what must be left of it, given the others, for it to count as new
_EXACT = 1e-10  # a mean square, in units of the values' tolerances


@dataclass(frozen=True, eq=False)
class Terms:
    """Each row of `chosen` is a hub, one of its functions, and two parameters counted from 1, or 0 for none."""

    chosen: np.ndarray
    positive: np.ndarray  # whether each parameter is
    nodes: np.ndarray  # in the user's units; they set the origin and scale

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hubs' functions (axes, functions, points), and 1 over the standardised parameters."""
        t = ((points - self.nodes.mean(0)) / self.nodes.std(0)).T
        # A parameter on the whole line may be a logarithm already, as PyMC's are.
        here, there = (np.log(np.maximum(x, 1e-300), out=x.copy(), where=self.positive) for x in (points, self.nodes))
        log = np.clip(here - there.mean(0), -_LARGEST_LOG, _LARGEST_LOG).T
        powers = [np.exp(power * log) for power in (1, -1, 2, -2)]
        bends = [np.hypot(1, t - knot) for knot in (-1, 0, 1)]
        functions = [np.ones(t.shape), t, t * t, *powers, t * t * t, (t * t) ** 2, log, np.tanh(t), *bends]
        return np.stack(functions, axis=1), np.vstack([np.ones(len(points)), t])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Each term at each of (points, axes), as (terms, points)."""
        (functions, t), (hub, function, first, second) = self._parts(points), self.chosen.T
        return functions[hub, function] * t[first] * t[second]


@cache
def _catalogue(dim: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """All terms, and each group's rows among them."""
    groups = [[(hub, function, 0, 0) for hub in range(dim)] for function in range(1, _FUNCTIONS)]
    groups += [[term] for group in groups for term in group]
    for hub, function in [(0, 0), *np.ndindex(dim, _FACTORS)][: 1 + (dim > 1) * dim * _FACTORS]:
        if function or not hub:
            others = [axis + 1 for axis in range(dim) if axis != hub or not function]
            shapes = [[(0, a) for a in others], [(a, a) for a in others]]
            shapes += [[(min(a, b), max(a, b)) for a in others if a != b] for b in others]
            shapes += [[(a, b) for a in [0, *others] for b in others if a <= b]]
            groups += [[(hub, function, *pair) for pair in [(0, 0), *shape]] for shape in shapes]
    rows = {term: row for row, term in enumerate(sorted({term for group in groups for term in group}))}
    return np.array(list(rows)), [np.array([rows[term] for term in group]) for group in groups]


def span(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows that span these, of length 1 at most, and the matrix that makes them."""
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > _DEPENDENT
    return right[kept], (left[:, kept] / sizes[kept]).T


def choose_terms(
    nodes: np.ndarray, positive: np.ndarray, values: np.ndarray, weights: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """The terms to add to `basis` (terms, nodes), by forward selection and the extended BIC."""
    count, dim = nodes.shape
    (terms, groups), known = _catalogue(dim), span(basis * weights / np.linalg.norm(basis * weights))[0]
    free = count - len(known)
    if (room := free - max(_LEFT_OVER * count, dim + 4)) < 1:
        return terms[:0]
    rows = Terms(terms, positive, nodes)(nodes) * weights
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    rows -= rows @ known.T @ known
    values = values * weights - known @ (values * weights) @ known

    def loss(residual: np.ndarray, size: int, chosen: int) -> float:
        if size > room:
            return np.inf
        penalty = size * np.log(count) + 2 * chosen * np.log(len(groups))
        return free * np.log(residual @ residual / (free - size) + _EXACT) + penalty

    def loss_of(chosen: list[int]) -> float:
        found = span(rows[np.concatenate([groups[each] for each in chosen])])[0] if chosen else rows[:0]
        return loss(values - found @ values @ found, len(found), len(chosen))

    starts, sizes = np.cumsum([0, *map(len, groups[:-1])]), np.array([*map(len, groups)])
    path: list[int] = []
    found, residual, lengths, losses = rows[:0], values, (rows**2).sum(1), [loss_of([])]
    while len(path) < min(_MOST_GROUPS, np.argmin(losses) + _PATIENCE):
        gains = (rows @ residual) ** 2 / np.maximum(lengths, _DEPENDENT**2) / (residual @ residual + 1e-300)
        promise = np.add.reduceat(gains[np.concatenate(groups)] - 1 / free, starts) / np.sqrt(sizes)
        promise[path], options = -np.inf, []
        for group in np.argsort(-np.where(sizes + len(found) <= room, promise, -np.inf))[:_SHORTLIST]:
            new = span(rows[groups[group]] - rows[groups[group]] @ found.T @ found)[0]
            left = residual - new @ residual @ new
            options.append((loss(left, len(found) + len(new), len(path) + 1), group, new, left))
        least, group, new, residual = min(options, key=lambda option: option[0])
        path, losses, found = [*path, group], [*losses, least], np.vstack([found, new])
        lengths = lengths - ((rows @ new.T) ** 2).sum(1)
    path, least = path[: np.argmin(losses)], min(losses)
    for group in list(path):  # an early choice may only have stood in for later ones
        if (without := loss_of(rest := [each for each in path if each != group])) < least:
            path, least = rest, without
    return terms[np.unique(np.concatenate([groups[each] for each in path]))] if path else terms[:0]
