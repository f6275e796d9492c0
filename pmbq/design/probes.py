"""Nodes that the model did not choose, so that they test it.

Its own nodes are evenly spaced, so a periodic f can alias. They keep out of corners and tails where f seems
dull. And when one value there does surprise it, it can bend smoothly to meet that, and look no further. And
any value within a break's gap fits a break that runs straight across its axis. So probes are of four kinds:
drawn from the measure, deep in the largest half-space that holds no node, beside the node that the others
predict worst, and just outside such a gap.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from pmbq.design.sequence import is_new, sobol, space_filling
from pmbq.gp.draws import Arrays
from pmbq.inputs.measure import Measure
from pmbq.model.problem import snap
from pmbq.surrogate import Surrogate

# A probe comes whenever the nodes have doubled from these numbers, and so costs ever less. While only probes
# stand between a run and its tolerance, every node is one.
_FIRST_DRAWN, _FIRST_CORNER = 6, 9
_WORTH_A_CORNER = 0.02  # the mass of a half-space
_DIRECTIONS, _POINTS = 256, 4096  # that find the half-space, and measure masses
_RADIUS = 4.0  # how far out a probe goes on normal axes
_INSET = 0.001  # the most that it stays off a corner, where f may be singular
_WIDER = 0.7  # the points that measure cells spread this much more on a normal axis, to reach its tails
_RECENT = 3  # the probes that must have been predicted well
_FEWEST_DRAWN = 2
_SURPRISING = 4.0  # sds
_CELL_SHARE = 0.15  # of the tolerance: the most that one cell may have at stake, since several may be wrong
# Corners are too many to visit beyond three axes, so their probes are limited to the larger of these.
_MOST_CORNERS, _CORNER_SHARE = 8, 0.25
_SAME = 1e-6
# Each probe beside a break has about an even chance to show a slant. They take one turn in so many.
_BESIDE, _BESIDE_EVERY = 4, 2


class _Kind(IntEnum):
    DRAWN = 0
    CORNER = 1
    CELL = 2
    BESIDE = 3


def _has_doubled(turn: int, first: int) -> bool:
    return turn % first == 0 and (turn // first).bit_count() == 1


def largest_gap(measure: Measure, taken: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A point deep in the half-space of most mass that holds none of `taken`, and that mass."""
    directions = rng.standard_normal((_DIRECTIONS, measure.dim)) * np.where(measure.normal, 1.0, 12**0.5)
    sample = measure.from_unit_cube(sobol(measure.dim, _POINTS, rng))
    masses = (sample @ directions.T > (taken @ directions.T).max(0) + _SAME).mean(0)
    direction, inset = directions[masses.argmax()], _INSET * rng.random(measure.dim)
    if measure.draws is not None:
        return sample[(sample @ direction).argmax()], float(masses.max())
    outward = (_RADIUS - inset) * direction / (np.linalg.norm(direction[measure.normal]) or 1.0)
    point = np.where(measure.normal, outward, np.where(direction > 0, 1 - inset, inset))
    return np.clip(point, *measure.search_bounds.T), float(masses.max())


def weakest_cell(surrogate: Surrogate, rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    """A draw from the measure near the node with most at stake; the mass near that node; and the stake.

    That is the mass times the node's leave-one-out error in the user's units, as in adaptive quadrature. It
    does not rest on the model's own sd. Near means that the node is one of the two nearest.
    """
    measure, (residual, _, values) = surrogate.problem.specification.measure, surrogate.leave_one_out()
    errors = np.median(np.abs(surrogate.link.value(values) - surrogate.link.value(values - residual)), axis=0)
    narrow = measure.from_unit_cube(sobol(measure.dim, _POINTS, rng))
    tailed = measure.normal & ~measure.discrete
    points = np.clip(narrow * (1 + tailed * _WIDER / np.sqrt(tailed.sum() or 1)), *measure.search_bounds.T)
    # Nothing is at stake at a draw or a discrete value that is itself a node.
    weights = special.softmax(((narrow**2 - points**2) / 2).sum(1)) * is_new(points, surrogate.nodes)
    unit = np.where(measure.normal, 1.0, 12**0.5)
    nearest = cdist(points * unit, surrogate.nodes * unit).argpartition(1, axis=1)[:, :2]
    masses = np.bincount(nearest.ravel(), np.repeat(weights, 2), len(errors)) / 2
    worst = np.nan_to_num(errors * masses).argmax()
    # Between the node and the bulk of its cell, which in a tail lies at the cell's inner edge.
    chance = weights * (nearest == worst).any(1) + 1e-300
    point = (rng.choice(points, p=chance / chance.sum()) * 3 + surrogate.nodes[worst]) / 4
    return (
        np.clip(point, *measure.search_bounds.T),
        float(masses[worst]),
        float(errors[worst] * masses[worst]),
    )


@dataclass(frozen=True, eq=False)
class Probes:
    nodes: np.ndarray  # (probes, axes), in standard coordinates
    # For each: the predicted mean and sd of its value, the mass that it speaks for, and its kind.
    records: np.ndarray

    @classmethod
    def recalled(cls, memory: Arrays, dim: int) -> Probes:
        return cls(
            memory.get("probe_nodes", np.empty((0, dim))), memory.get("probe_records", np.empty((0, 4)))
        )

    def to_arrays(self) -> Arrays:
        return {"probe_nodes": self.nodes, "probe_records": self.records}

    def with_turn(
        self, surrogate: Surrogate, taken: np.ndarray, turn: int, tolerance: float, rng: np.random.Generator
    ) -> Probes:
        """With a probe for the node of this number, if one is due or a tolerance waits for one."""
        measure = surrogate.problem.specification.measure
        drawn = measure.from_unit_cube(rng.random((1, measure.dim)))[0], 1.0, _Kind.DRAWN
        if tolerance:
            point, mass, kind = self._wanted(surrogate, taken, tolerance, rng) or drawn
        elif _has_doubled(turn, _FIRST_DRAWN):
            point, mass, kind = drawn
        elif (
            _has_doubled(turn, _FIRST_CORNER)
            and (gap := largest_gap(measure, taken, rng))[1] > _WORTH_A_CORNER
        ):
            point, mass, kind = *gap, _Kind.CORNER
        elif turn % _BESIDE_EVERY and (beside := self._beside_a_break(surrogate, rng)):
            point, mass, kind = beside
        else:
            return self
        node = snap(measure.nearest(point[None]))
        if measure.countable and not (surrogate.problem.noisy or is_new(node, taken)[0]):
            node = np.vstack([space_filling(measure, taken, 1, rng), node])[:1]  # another output may be noisy
        mean, sd = surrogate.pooled_prediction(node, observed=True)
        return Probes(np.vstack([self.nodes, node]), np.vstack([self.records, [*mean, *sd, mass, kind]]))

    def _beside_a_break(
        self, surrogate: Surrogate, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, _Kind] | None:
        """On each side in turn, at random values of the other inputs."""
        measure, done = surrogate.problem.specification.measure, (self.records[:, -1] == _Kind.BESIDE).sum()
        broken = surrogate.broken & ~surrogate.cut[:, None]
        axes = np.flatnonzero(broken.mean(0) > 0.5)
        if measure.dim == 1 or done >= _BESIDE or not len(axes):
            return None
        axis, side = axes[done // 2 % len(axes)], (-1) ** done
        edge = (side * surrogate.draws["break_place"][broken[:, axis], axis]).max()
        beyond = side * surrogate.nodes[:, axis]
        point = measure.from_unit_cube(rng.random((1, measure.dim)))[0]
        point[axis] = side * beyond[beyond >= min(edge, beyond.max())].min()
        return np.clip(point, *measure.search_bounds.T), 1 / len(beyond), _Kind.BESIDE

    def _wanted(
        self, surrogate: Surrogate, taken: np.ndarray, tolerance: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, _Kind] | None:
        """A probe where the measure could still hide as much as the tolerance, if it can anywhere."""
        problem, corners = surrogate.problem, (self.records[:, -1] == _Kind.CORNER).sum()
        if corners < min(2 ** taken.shape[1], max(_MOST_CORNERS, _CORNER_SHARE * len(taken))):
            point, mass = largest_gap(problem.specification.measure, taken, rng)
            if mass * surrogate.unexplored.step[:2].min() * problem.scale > tolerance:
                return point, mass, _Kind.CORNER
        # Noise is no error of the surrogate's, and it averages out.
        if problem.specification.noise is None and problem.next_noise_variance < _SAME**2:
            point, mass, stake = weakest_cell(surrogate, rng)
            if stake > _CELL_SHARE * tolerance:
                return point, mass, _Kind.CELL
        return self._beside_a_break(surrogate, rng)

    def vouch(self, surrogate: Surrogate, tolerance: float, rng: np.random.Generator) -> bool:
        """Whether the latest probes were predicted well, and this tolerance on f's mean wants no more."""
        held = self.were_foreseen(surrogate, tolerance)
        return held and self._wanted(surrogate, surrogate.nodes, tolerance, rng) is None

    def were_foreseen(self, surrogate: Surrogate, tolerance: float) -> bool:
        problem, gaps = surrogate.problem, cdist(self.nodes, surrogate.nodes, "chebyshev")
        told = gaps.min(1) < _SAME
        mean, sd, mass, kind = self.records[told].T
        values = problem.shift + problem.scale * problem.observations.values[gaps.argmin(1)[told]]
        error = np.abs(values - mean)
        foreseen = (error <= _SURPRISING * sd) | (error * mass <= _CELL_SHARE * tolerance)
        return bool((kind == _Kind.DRAWN).sum() >= _FEWEST_DRAWN and foreseen[-_RECENT:].all())
