"""Terms that statistical models are made of, for the trend to choose from.

A log density is seldom just any smooth function. Given its scale, a hierarchy or a regression is quadratic in
the other parameters, with coefficients such as τ² or 1/σ². So each term here is a function of one parameter,
the *hub*, times at most two of the others. They come in groups, as one τ acts alike on all its children.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

# A hub's functions, as in `Terms._parts`: 1; the factors x, x², τ, 1/τ, τ² and 1/τ²; and the rest.
_FACTORS, _ALONE, _BENDS = range(1, 7), range(1, 11), range(11, 22)
_SQUARES = ((1, 2), (3, 5))  # a factor, and its square
_POWERS = (7, 8)  # x³ and x⁴
_KNOTS, _ROUNDNESS = np.linspace(-1.8, 1.8, len(_BENDS)), 0.4  # of the bends, in sds of the nodes
_LARGEST_LOG = 20.0

# A hub, one of its functions, and two parameters counted from 1, or 0 for none.
type Term = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Terms:
    chosen: np.ndarray  # a `Term` in each row
    positive: np.ndarray  # whether each parameter is
    nodes: np.ndarray  # in the user's units; they set the origin and scale

    def _logs(self, points: np.ndarray) -> np.ndarray:
        """A parameter on the whole line may be a logarithm already, as PyMC's are."""
        return np.log(np.maximum(points, 1e-300), out=points.copy(), where=self.positive)

    def _parts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hubs' functions (axes, functions, points), and 1 over the standardised parameters."""
        x, known = ((points - self.nodes.mean(0)) / self.nodes.std(0)).T, self._logs(self.nodes)
        log = self._logs(points) - known.mean(0)
        tau, score = np.exp(np.clip(log, -_LARGEST_LOG, _LARGEST_LOG)).T, (log / known.std(0)).T
        functions = [np.ones(x.shape), x, x * x, tau, 1 / tau, tau * tau, 1 / (tau * tau)]
        functions += [x * x * x, (x * x) ** 2, score, np.logaddexp(0, points.T)]
        functions += [np.sqrt(_ROUNDNESS**2 + (score - knot) ** 2) for knot in _KNOTS]
        return np.stack(functions, axis=1), np.vstack([np.ones(len(points)), x])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Each term at each of (points, axes), as (terms, points)."""
        (functions, x), (hub, function, first, second) = self._parts(points), self.chosen.T
        return functions[hub, function] * x[first] * x[second]


class Catalogue(NamedTuple):
    """Group h, for each axis h, is a free curve along that axis: a hub has a prior of its own."""

    terms: np.ndarray
    groups: list[np.ndarray]  # the rows of each, among the terms
    hubs: np.ndarray  # of each group, or −1 if it multiplies nothing by one


@cache
def catalogue(dim: int) -> Catalogue:
    plain = [[(axis, function, 0, 0) for function in _BENDS] for axis in range(dim)]
    plain += [[(axis, function, 0, 0) for axis in range(dim)] for function in _ALONE]
    plain += [[(axis, function, 0, 0)] for function in _ALONE for axis in range(dim)]
    plain.append(_times(0, 0, [(a, b) for b in range(1, dim + 1) for a in range(b + 1)]))
    groups = [(-1, each) for each in plain]
    for hub in range(dim) if dim > 1 else ():
        others = [axis + 1 for axis in range(dim) if axis != hub]
        lines, squares = [(0, a) for a in [0, *others]], [(a, a) for a in others]
        # A parent, such as a population's mean, multiplies each of the others.
        parents = [[(min(a, b), max(a, b)) for a in others if a != b] for b in others]
        shapes = [lines, lines + squares, *(lines + squares + each for each in parents)]
        shapes.append(lines + [(a, b) for a in others for b in others if a <= b])
        groups += [(hub, _times(hub, factor, shape)) for factor in _FACTORS for shape in shapes]
        groups.append((-1, _times(0, 0, [(min(a, hub + 1), max(a, hub + 1)) for a in others])))
        # The square of child − hub², as on a curved ridge.
        groups.append((-1, _times(hub, 2, lines) + [(hub, power, 0, 0) for power in _POWERS]))
        # The square of parent + τ × child, as in a hierarchy that is not centred.
        for once, twice in _SQUARES:
            groups += [
                (hub, _times(hub, once, lines + each) + _times(hub, twice, lines + squares))
                for each in parents
            ]
    rows = {term: row for row, term in enumerate(sorted({term for _, group in groups for term in group}))}
    members = [np.array([rows[term] for term in group]) for _, group in groups]
    return Catalogue(np.array(list(rows)), members, np.array([hub for hub, _ in groups]))


def _times(hub: int, function: int, pairs: list[tuple[int, int]]) -> list[Term]:
    return [(hub, function, *pair) for pair in pairs]
