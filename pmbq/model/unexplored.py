"""A break along an axis beyond the outermost nodes, where no data can refute it.

A break among the nodes is a member of the model. One beyond them leaves the likelihood as it is, so it keeps
its prior: past a place drawn from the measure, f departs from the GP by a normal step.
"""

from dataclasses import dataclass

import numpy as np

from pmbq.gp.tracing import Tensor
from pmbq.inputs.measure import Measure
from pmbq.model.members import BREAK_CHANCE
from pmbq.model.problem import Problem

_STEP_SDS = 4.0  # of f: a departure is often far larger than what was seen, or it would not have been missed
_NUDGE = 1e-7  # the step of a finite difference


@dataclass(frozen=True, eq=False)
class Unexplored:
    """Arrays are (2, axes), for the low and the high end of each. Sds are in standard units."""

    measure: Measure
    mass: np.ndarray  # beyond the outermost node
    density: float  # the probability of a break at one end, per unit of that mass
    step: np.ndarray  # the sd of a departure
    spread: float  # the sd of f under the measure, roughly

    @classmethod
    def of(cls, problem: Problem) -> "Unexplored":
        data, count = problem.observations, len(problem.rows)
        measure = problem.specification.measure
        tails = measure.tail_masses(data.nodes)
        mass, known, values = tails.min(2), tails[..., :count], data.values[:count]
        # Nodes farther out than a random sample's would overstate f's spread.
        weights = np.clip(count * known.min((0, 1)), 1e-300, 1.0)
        centred = values - np.average(values, weights=weights)
        spread = float(np.sqrt(np.average(centred**2, weights=weights)))
        chance = sum(BREAK_CHANCE.values()) * problem.has_breaks
        density = chance / len(data.normal) / (1 - chance + chance * min(mass.sum(0).mean(), 1.0))
        return cls(measure, mass, density, _STEP_SDS * np.hypot(spread, centred[known.argmin(2)]), spread)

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
            tail = self.measure.tail_masses(points.T)[side, axis]
            out[row] = self.step[side, axis] * (tail < beyond[row, end])
        return out

    def _passed(self, points: np.ndarray) -> np.ndarray:
        """The measure beyond each of (points, axes), but no more than beyond the nodes."""
        return np.minimum(self.measure.tail_masses(points.T), self.mass[..., None])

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
