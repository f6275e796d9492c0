"""What an evaluation at a point is worth: a formula for one draw, averaged over the draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pmbq.surrogate import Surrogate

# Each takes the fall in the integral's variance, that variance, and the variance of f at the point.
FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "ivr": lambda fall, total, local: fall,
    "squared_correlation": lambda fall, total, local: fall / total,
    "mutual_information": lambda fall, total, local: -0.5 * np.log1p(-np.minimum(fall / total, 1 - 1e-15)),
    "uncertainty": lambda fall, total, local: local,
}


@dataclass(frozen=True, eq=False)
class Acquisition:
    """The worth of an evaluation, in standard units, given the `pending` ones (points, axes)."""

    name: str
    surrogate: Surrogate
    pending: np.ndarray

    @cached_property
    def informed(self) -> Surrogate:
        return self.surrogate.with_pending(self.pending)

    def __call__(self, points: np.ndarray, more_noise: ArrayLike = 0.0) -> np.ndarray:
        """At (points, axes), where the variance of g's noise is the usual known one plus `more_noise`."""
        surrogate, out = self.informed, np.empty(len(points))
        gain, normal = surrogate.gain, surrogate.problem.observations.normal > 0
        total = gain**2 * surrogate.variance()[:, None]
        for rows in surrogate.portions(points):
            _, variance, covariance, white = surrogate.predict(points[rows])
            noise = white + surrogate.next_noise_variance + np.broadcast_to(more_noise, len(points))[rows]
            fall = np.minimum((gain * covariance) ** 2 / (variance + noise), total)
            if self.name == "uncertainty":
                # The variance of f·density, since that of f alone would send every node to a normal's tails.
                variance = (self._moments(points[rows], variance)[1]) ** 2 + surrogate.unexplored.variance(
                    points[rows]
                )
                variance *= np.exp(-(points[rows, normal] ** 2).sum(1))
            breaks = surrogate.unexplored.reduction(points[rows]) + self.locating(points[rows])
            out[rows] = FORMULAS[self.name](fall + breaks, total + breaks, variance).mean(0)
        return out

    def _moments(
        self, points: np.ndarray, variance: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's standard mean and sd of f, given the variance of g or else an evaluation's."""
        surrogate, g = self.surrogate, self.surrogate.predict(points)
        if variance is None:
            variance = g.variance + g.white_variance + surrogate.next_noise_variance
        mean, sd = surrogate.link.moments(g.mean, variance)
        return (mean - surrogate.problem.shift) / surrogate.problem.scale, sd / surrogate.problem.scale

    def locating(self, points: np.ndarray) -> np.ndarray | float:
        """The fall in the variance between draws. Each is sure of where its break lies, and they disagree."""
        answers = self.surrogate.functional.answers if self.surrogate.functional else None
        if answers is None or not self.surrogate.broken.any():
            return 0.0
        means, sds = self._moments(np.vstack([self.pending, points]))
        columns = np.column_stack([means, answers])
        between, within = (columns - columns.mean(0)) / np.sqrt(len(columns)), (sds**2).mean(0)
        for told in range(len(self.pending)):
            seen = between[:, told].copy()
            between -= np.outer(seen, seen @ between) / (seen @ seen + within[told])
        fall = (between[:, -1] @ between[:, :-1]) ** 2 / ((between[:, :-1] ** 2).sum(0) + within)
        return fall[len(self.pending) :]


def read_acquisition(name: str, *others: str) -> str:
    """Check a user's choice among the formulas and `others`."""
    key = str(name).lower().replace("-", "_").replace(" ", "_")
    if key not in (*FORMULAS, *others):
        raise ValueError(f"The acquisition is {name!r}; give one of {[*FORMULAS, *others]}.")
    return key
