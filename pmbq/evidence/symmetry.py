"""Reflections and permutations of the parameters: the usual reasons for a posterior to have several modes.

A map is a (d + 1) × (d + 1) matrix, which acts on a point with a 1 appended.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from pmbq.inputs.measure import Measure

LARGEST_GROUP = 1024  # each of its maps is applied to every point of an importance sample
_MOST_COMBINED = 8  # parameters, beyond which the combinations of swaps and reflections are too many to rank
_ALIKE = 0.3  # of their width: how far two priors' quartiles may differ, as a PyMC model's are only estimated

type Family = list[np.ndarray]  # if its first map is a symmetry, so are the others, most likely


def apply(maps: np.ndarray, points: np.ndarray) -> np.ndarray:
    """One map to all points, or a map to each."""
    if maps.ndim == 2:
        return points @ maps[:-1, :-1].T + maps[:-1, -1]
    return np.einsum("nij,nj->ni", maps[:, :-1, :-1], points) + maps[:, :-1, -1]


def _key(matrix: np.ndarray) -> bytes:
    return (np.round(matrix, 6) + 0.0).tobytes()


def generated(generators: np.ndarray, most: int = LARGEST_GROUP) -> np.ndarray | None:
    """All products of these maps, the identity first; or None if they are too many."""
    group = [np.eye(generators.shape[-1])]
    seen = {_key(group[0])}
    for element in group:
        for product in generators @ element:
            if _key(product) not in seen:
                seen.add(_key(product))
                group.append(product)
        if len(group) > most:
            return None
    return np.array(group)


def distinct(maps: Iterable[np.ndarray]) -> list[np.ndarray]:
    return list({_key(each): each for each in maps}.values())


class Mirrors:
    """The maps that are worth a try under these priors, in the user's units."""

    def __init__(self, priors: Measure) -> None:
        self._dim, self._supports = priors.dim, [tuple(axis.support) for axis in priors.axes]
        # An interval is reflected in its middle, and the whole line in 0. A half-line cannot be.
        self._sums = {
            axis: low + high if np.isfinite(low) else 0.0
            for axis, (low, high) in enumerate(self._supports)
            if np.isfinite(low) == np.isfinite(high)
        }
        quartiles = priors.from_unit_cube(np.tile([[0.25], [0.75]], priors.dim))
        ends = np.array([axis.to_physical(each) for axis, each in zip(priors.axes, quartiles.T, strict=True)])
        alike = np.abs(ends - ends[:, None]).max(2) < _ALIKE * np.ptp(ends, axis=1)
        first = alike.argmax(1)
        self._kinds = [np.flatnonzero(first == each).tolist() for each in np.unique(first)]

    def _map(self, swaps: Iterable[tuple[int, int]] = (), reflections: Iterable[int] = ()) -> np.ndarray:
        matrix = np.eye(self._dim + 1)
        for first, second in swaps:
            matrix[[first, second]] = matrix[[second, first]]
        for axis in self._sums.keys() & set(reflections):
            matrix[axis, axis], matrix[axis, -1] = -1.0, self._sums[axis]
        return matrix

    def usual(self) -> Iterator[Family]:
        """The likeliest first: labels that can switch, with a weight that follows them; then signs."""
        alone = [kind[0] for kind in self._kinds if len(kind) == 1]
        weights = [axis for axis in alone if np.isfinite(self._supports[axis]).all()]
        for size in sorted({len(kind) for kind in self._kinds} - {1}):
            kinds = [kind for kind in self._kinds if len(kind) == size]
            swaps = [[(kind[at], kind[at + 1]) for kind in kinds] for at in range(size - 1)]
            if size == 2 and weights:
                yield [self._map(swaps[0], weights[:1])]
            yield [self._map(each) for each in swaps]
        yield [self._map((), range(self._dim))]
        for kind in self._kinds:
            yield [self._map((), kind[:1]), *(self._map((), [axis]) for axis in kind[1:])]
            yield [self._map((), kind)]

    def others(self) -> Iterator[np.ndarray]:
        axes = range(self._dim)
        pairs = [(a, b) for a, b in combinations(axes, 2) if self._supports[a] == self._supports[b]]
        yield from (self._map([pair]) for pair in pairs)
        yield from (self._map((), pair) for pair in combinations(axes, 2))
        if self._dim <= _MOST_COMBINED:
            doubles = [(*a, *b) for a, b in combinations(pairs, 2) if not {*a} & {*b}]
            for swapped in (*pairs, *doubles):
                swaps = list(zip(swapped[::2], swapped[1::2], strict=True))
                yield self._map(swaps)
                yield from (self._map(swaps, [axis]) for axis in axes if axis not in swapped)
