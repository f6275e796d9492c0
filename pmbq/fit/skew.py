"""Coordinates in which a lopsided posterior is nearly symmetric, so that NUTS can take long steps.

Data often bound a hyperparameter on one side only, as they do the nugget. A step that suits the open side
would crash into the wall on the other. So each of Laplace's axes is given its own scale on either side:

    position = centre + factor·w,   w = u + tilt·(√(u² + 1) − 1)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmbq.gp.tracing import Tensor

_SDS = 3.0  # each side's scale is set where the density has fallen as a normal's does this far out
_TRIALS = 5  # of the distance to there, which is doubled or bisected
_STEEPNESS, _MOST_TILT = 0.75, 0.9  # a wall goes on steepening, so the tilt exceeds the scales' own ratio


def bend(u: Tensor, tilt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """w, and its first and second derivatives by u."""
    root = (u * u + 1) ** 0.5
    return u + tilt * (root - 1), 1 + tilt * u / root, tilt / root**3


@dataclass(frozen=True, eq=False)
class Skew:
    centre: np.ndarray
    factor: np.ndarray
    tilt: np.ndarray

    @classmethod
    def none(cls, dim: int) -> Self:
        return cls(np.zeros(dim), np.eye(dim), np.zeros(dim))

    @classmethod
    def measured(
        cls, log_density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, factor: np.ndarray
    ) -> Self:
        """About a mode, along each column of a factor that whitens the density there."""
        floor, directions = log_density(centre[None])[0] - _SDS**2 / 2, np.vstack([-factor.T, factor.T])
        inside, outside, reach = (np.full(len(directions), each) for each in (0.0, np.inf, _SDS))
        for _ in range(_TRIALS):
            fallen = log_density(centre + reach[:, None] * directions) < floor
            inside, outside = np.where(fallen, inside, reach), np.where(fallen, reach, outside)
            reach = np.minimum((inside + outside) / 2, 2 * reach)
        below, above = reach.reshape(2, -1)
        return cls(centre, factor, _MOST_TILT * np.tanh(_STEEPNESS * np.log(above / below)))

    def positions(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the log Jacobian of the bend, which the density of u has and that of a position does not."""
        w, slope, _ = bend(u, self.tilt)
        return self.centre + w @ self.factor.T, np.log(slope).sum(-1)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        shifted = np.linalg.solve(self.factor, (positions - self.centre).T).T + self.tilt
        flat = 1 - self.tilt**2
        return (shifted - self.tilt * np.sqrt(shifted**2 + flat)) / flat
