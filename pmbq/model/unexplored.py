"""A break along an axis where no data can refute it: beyond the outermost nodes, or far from all of them.

A break among the nodes is a member of the model. One beyond them leaves the likelihood as it is, so it keeps
its prior: past a place drawn from the measure, f departs from the GP by a normal step. So it does around
the middle of a gap that holds most of an axis's measure, as between the two levels of a factorial design.
"""

from dataclasses import dataclass

import numpy as np

from pmbq.gp.tracing import Tensor
from pmbq.inputs.measure import Measure
from pmbq.model.members import BREAK_CHANCE
from pmbq.model.problem import Problem

_STEP_SDS = 4.0  # of f: a departure is often far larger than what was seen, or it would not have been missed
_NEAR_NODES = 0.5  # of an axis's measure: this much of a gap counts as seen from its two ends
_NUDGE = 1e-7  # the step of a finite difference


def _middle_of_widest_gap(measure: Measure, nodes: np.ndarray) -> np.ndarray:
    below, above = measure.tail_masses(np.sort(np.hstack([nodes, nodes[:, :1]])))  # one node has a gap of 0
    starts, ends = 1 - above[:, :-1], below[:, 1:]
    return np.take_along_axis((starts + ends) / 2, (ends - starts).argmax(1)[:, None], axis=1)[:, 0]


def _tail_masses(measure: Measure, middle: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The measure below each of (axes, points), that above it, and that nearer to the middle."""
    below, above = measure.tail_masses(points)
    inward = np.maximum(below - middle[:, None], above - 1 + middle[:, None])
    return np.array([below, above, 2 * np.maximum(inward, 0)])


@dataclass(frozen=True, eq=False)
class Unexplored:
    """Arrays are (3, axes): for the low end, the high end and the widest gap. Sds are in standard units."""

    measure: Measure
    middle: np.ndarray  # (axes,): the measure below the middle of that gap
    mass: np.ndarray  # that is unexplored
    density: float  # the probability of a break at one end, per unit of that mass
    step: np.ndarray  # the sd of a departure
    spread: float  # the sd of f under the measure, roughly

    @classmethod
    def of(cls, problem: Problem) -> Unexplored:
        data, count = problem.observations, len(problem.rows)
        measure = problem.specification.measure
        middle = _middle_of_widest_gap(measure, data.nodes)
        tails = _tail_masses(measure, middle, data.nodes)
        mass = np.maximum(tails.min(2) - [[0], [0], [_NEAR_NODES]], 0)
        known, values = tails[..., :count], data.values[:count]
        # Nodes farther out than a random sample's would overstate f's spread.
        weights = np.clip(count * known[:2].min((0, 1)), 1e-300, 1.0)
        centred = values - np.average(values, weights=weights)
        spread = float(np.sqrt(np.average(centred**2, weights=weights)))
        chance = sum(BREAK_CHANCE.values()) * problem.has_breaks
        density = chance / len(data.normal) / (1 - chance + chance * min(mass.sum(0).mean(), 1.0))
        step = _STEP_SDS * np.hypot(spread, centred[known.argmin(2)])
        return cls(measure, middle, mass, density, step, spread)

    @property
    def outside(self) -> float:
        """The share of the measure outside the box that the nodes span."""
        return float(1 - np.clip(1 - self.mass[:2].sum(0), 0, 1).prod())

    def _beyond(self, uniform: Tensor) -> Tensor:
        """The measure beyond the break at each end, for each uniform draw of its place."""
        chances = self.density * self.mass.ravel()
        within = uniform[..., None] - (np.cumsum(chances) - chances)
        return within * ((within >= 0) & (within < chances)) / (self.density or 1.0)

    def integral_variance(self, uniform: Tensor) -> Tensor:
        """What the break adds to the variance of f's mean, for each such draw."""
        return ((self.step.ravel() * self._beyond(uniform)) ** 2).sum(-1)

    def is_broken(self, uniform: np.ndarray) -> np.ndarray:
        return self._beyond(uniform).any(-1)

    def departures(self, uniform: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The sd of f's step at each of (points, axes), for each such draw."""
        beyond, out = self._beyond(uniform), np.zeros((len(uniform), len(points)))
        for row, end in np.argwhere(beyond):
            side, axis = divmod(end, self.measure.dim)
            tail = _tail_masses(self.measure, self.middle, points.T)[side, axis]
            out[row] = self.step[side, axis] * (tail < beyond[row, end])
        return out

    def _passed(self, points: np.ndarray) -> np.ndarray:
        """The measure beyond each of (points, axes), but no more than beyond the nodes."""
        return np.minimum(_tail_masses(self.measure, self.middle, points.T), self.mass[..., None])

    def variance(self, points: np.ndarray) -> np.ndarray:
        """What the break adds to the variance of f."""
        return self.density * (self.step[..., None] ** 2 * (self.mass[..., None] - self._passed(points))).sum(
            (0, 1)
        )

    def left_by(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """What the break adds to the variance of f's mean once (points, axes) are nodes, and its slope."""
        left, nudged = self._passed(points), self._passed(points + _NUDGE)
        outermost, share = left.argmin(2)[..., None], self.density * self.step[..., None] ** 2 / 3
        slopes = share * (nudged**3 - left**3) / _NUDGE * (outermost == np.arange(len(points)))
        return float((share * left.min(2, keepdims=True) ** 3).sum()), slopes.sum(0).T

    def reduction(self, points: np.ndarray) -> np.ndarray:
        """What an evaluation would take from the variance of f's mean: it finds any break that it passes."""
        fall = (self.mass[..., None] ** 3 - self._passed(points) ** 3) / 3
        return self.density * (self.step[..., None] ** 2 * fall).sum((0, 1))
