"""Joint draws of f, in the user's units. Points are (points, axes), in standard coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmbq.gp.paths import Conditioned
from pmbq.gp.rules import doubt
from pmbq.gp.warps import EXPONENTIAL, MOST_LOG_VARIANCE
from pmbq.surrogate import Surrogate

_MOST_DRAWS = 64  # of the hyperparameters: each costs a factorisation, and a further path almost nothing
_MOST_ANCHORS = 1024  # they cost their cube


@dataclass(frozen=True, eq=False)
class Paths:
    """Under a surrogate with one draw. Results have a row for each path."""

    surrogate: Surrogate

    @cached_property
    def _process(self) -> Conditioned:
        surrogate = self.surrogate
        return Conditioned(
            *surrogate.process(next(surrogate.draws.each())), surrogate.problem.specification.trend
        )

    def central(self, points: np.ndarray) -> np.ndarray:
        """The path on which g is its posterior mean."""
        return self._pinned(self.surrogate.link.value(self._process.mean(points)[None]), points)

    def _pinned(self, f: np.ndarray, points: np.ndarray) -> np.ndarray:
        """With f's own value at each node, where a node can have mass."""
        if not self.surrogate.problem.specification.measure.countable:
            return f
        known = self.surrogate.problem.known_at(points)
        return np.where(np.isnan(known), f, known)

    def _believed(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """As in the integral, without what an exponent gains by extrapolation alone."""
        if (link := self.surrogate.link).kind != EXPONENTIAL:
            return mean
        return mean - doubt(link.rate * (mean - self._process.highest), link.rate**2 * variance) / link.rate

    def smooth(
        self, points: np.ndarray, anchors: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Independent paths of f as `predict` sees it, without the nugget."""
        mean, variance, errors, _ = self._process.errors(points, anchors, count, rng)
        return self.surrogate.link.value(mean + errors * damping(self.surrogate, variance))

    def in_pairs(
        self, points: np.ndarray, anchors: np.ndarray, pairs: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Paths with the nugget's detail, and their mirror images, which cancel most of their own scatter."""
        surrogate, draws = self.surrogate, self.surrogate.draws
        mean, variance, errors, patch = self._process.errors(points, anchors, pairs, rng)
        # As in the integral, the nugget has as many independent patches as there are nodes.
        nugget, patches = draws["amplitude"] * draws["nugget"], surrogate.problem.finest.sum()
        errors += nugget * rng.standard_normal((pairs, patches))[:, patch % patches]
        errors *= damping(surrogate, variance + nugget**2)
        link = replace(surrogate, draws=draws.replace(nugget=0 * nugget)).link  # or it would count twice
        return self._pinned(link.value(self._believed(mean, variance) + np.vstack([errors, -errors])), points)


def damping(surrogate: Surrogate, variance: np.ndarray) -> np.ndarray:
    """The factor on g's error that keeps an exponent's variance within what the link allows."""
    link = surrogate.link
    excess = ((link.kind == EXPONENTIAL) * link.rate**2)[:, None] * variance / MOST_LOG_VARIANCE
    return np.maximum(excess, 1) ** -0.5


def with_breaks(
    surrogate: Surrogate, f: np.ndarray, points: np.ndarray, uniform: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Each path with the break beyond the nodes, if any, that its uniform places and its score sizes."""
    problem = surrogate.problem
    stepped = f + problem.scale * scores[:, None] * surrogate.unexplored.departures(uniform, points)
    # A warp that the user names states f's sign, so a step is reflected at 0.
    return np.copysign(stepped, f) if problem.specification.warp in ("log", "sqrt") else stepped


def sample_paths(
    surrogate: Surrogate, points: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, points), in random order."""
    if not len(points):
        return np.empty((count, 0))
    anchors = rng.permutation(np.unique(points, axis=0))[:_MOST_ANCHORS]
    surrogate, out = surrogate.thinned(_MOST_DRAWS), np.empty((count, len(points)))
    shares = np.array_split(rng.permutation(count), min(count, len(surrogate)))
    for rows, draw in zip(shares, rng.permutation(len(surrogate)), strict=False):
        f = Paths(surrogate.take([draw])).smooth(points, anchors, len(rows), rng)
        out[rows] = with_breaks(surrogate, f, points, rng.random(len(rows)), rng.standard_normal(len(rows)))
    return out
