"""Where to look for a node: as far out as f times the density matters, and closely where f changes fast."""

import numpy as np

from pmbq.design.sequence import sobol, unvisited
from pmbq.gp.functionals import ProductRules, WeightedSums
from pmbq.model.cuts import onto_surface
from pmbq.model.problem import snap
from pmbq.surrogate import Surrogate

_NORMAL_SPREAD = 1.5  # good nodes for a normal lie farther out than its draws do
# The share of the integral that may lie beyond the nodes' reach, on an interval and on a normal axis. Each is
# a few times what the usual bounds leave of a constant, so that those move only for an f that grows fast.
_BEYOND_REACH = (3e-4, 3e-5)
_DRAWS_PER_CANDIDATE = 2  # a draw cannot be moved to a better place, so more of them are tried
_ASIDE = 0.3  # of the way from a draw of the measure to a cut
_SPARE = 16  # of a countable measure's unvisited values, in case all other candidates are taken
_MOST_ATOMS = (0.05, 0.95)  # nodes go as far as these quantiles of a question's atoms, as to a rare failure


def search_bounds(surrogate: Surrogate) -> np.ndarray:
    """(axes, 2), in standard coordinates."""
    measure = surrogate.problem.specification.measure
    if isinstance(surrogate.functional, WeightedSums):
        reach = np.vstack(
            [measure.search_bounds.T, np.quantile(surrogate.functional.atoms, _MOST_ATOMS, axis=0)]
        )
        return np.clip([reach.min(0), reach.max(0)], *measure.farthest_bounds.T).T
    if not isinstance(surrogate.functional, ProductRules):
        return measure.search_bounds
    share, ends = np.where(measure.normal, *_BEYOND_REACH[::-1])[:, None], []
    for rule in surrogate.functional.each:
        below = rule.weights.cumsum(1) / rule.weights.sum(1, keepdims=True)
        columns = np.column_stack([(below < share).sum(1), (below < 1 - share).sum(1)])
        ends.append(np.take_along_axis(rule.points, columns.clip(max=below.shape[1] - 1), axis=1))
    (low, high), (usual_low, usual_high) = np.median(ends, axis=0).T, measure.search_bounds.T
    return np.clip([np.minimum(low, usual_low), np.maximum(high, usual_high)], *measure.farthest_bounds.T).T


def candidates(
    surrogate: Surrogate, bounds: np.ndarray, taken: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Quasi-random points that follow the measure and, under warps, the draws' graded rules."""
    measure = surrogate.problem.specification.measure
    if measure.draws is not None and measure.atoms is not None:
        points = measure.atoms.points[measure.atoms.sample(_DRAWS_PER_CANDIDATE * count, rng)[0]]
        if type(surrogate.functional) is WeightedSums:  # a question's atoms lie where its answer is decided
            points = np.vstack([points, surrogate.functional.atoms])
    else:
        points = measure.nearest(np.clip(_spread(surrogate, count, rng), *bounds.T))
    if measure.countable:
        points = np.unique(np.vstack([points, unvisited(measure, taken, _SPARE, rng)]), axis=0)
    return snap(points)


def _spread(surrogate: Surrogate, count: int, rng: np.random.Generator) -> np.ndarray:
    measure = surrogate.problem.specification.measure
    points = measure.from_unit_cube(sobol(measure.dim, count, rng)) * np.where(
        measure.normal, _NORMAL_SPREAD, 1.0
    )
    if isinstance(surrogate.functional, ProductRules):
        graded, places = points.copy(), surrogate.draws["break_place"]
        for row, part in enumerate(np.array_split(graded, len(surrogate))):
            rule = surrogate.functional.each[row]
            for axis, (grid, weights) in enumerate(zip(rule.points, rule.weights, strict=True)):
                chance = weights**0.25
                part[:, axis] = rng.choice(grid, len(part), p=chance / chance.sum())
            on_break = rng.random(part.shape) < 1 / surrogate.broken[row].sum().clip(min=1)
            drawn = measure.from_unit_cube(rng.random(part.shape))
            if surrogate.cut[row]:
                draw = next(surrogate.draws.take([row]).each())
                part[:] = onto_surface(draw, drawn, measure.normal)
                # Some go a little to either side, where the other draws' surfaces lie, or f is to be learnt.
                part[::2] += (rng.uniform(-1, 1, (len(part), 1)) ** 3 * (part - drawn) * _ASIDE)[::2]
            elif surrogate.broken[row].any():
                part[::2] = np.where(surrogate.broken[row] & on_break, places[row], drawn)[::2]
        points = np.vstack([points[: count // 2], graded])
    if isinstance(surrogate.functional, WeightedSums):
        points = np.vstack([points, surrogate.functional.atoms])
    return points
