"""The mass matrix and step size that all chains share, learnt between runs of NUTS.

A chain that tunes itself needs tens of draws before each run, and still ends with a noisy step size.
"""

from dataclasses import dataclass, replace

import numpy as np

from pmbq.fit.laplace import Normal
from pmbq.fit.skew import Skew

_REJECTION = 0.24  # one less the acceptance that the step size aims at; a little over NUTS's usual 0.2
_STEP_CHANGE = (0.4, 1.7)  # the least and the greatest factor on the step size after one run
_FULL_WEIGHT_DRAWS = 60  # fewer say little of the acceptance, and change the step size less
_CAREFUL_STEP = 0.6  # the factor on the step size after a divergence


@dataclass(frozen=True, eq=False)
class Tuning:
    skew: Skew
    normal: Normal  # NUTS runs in the skew's coordinates, whitened by this
    step_size: float | None = None  # None leaves each chain to tune itself
    draws: int = 0  # that the normal has learnt from
    rejection: float = _REJECTION

    @classmethod
    def within(cls, skew: Skew) -> Tuning:
        return cls(skew, Normal(np.zeros_like(skew.tilt), np.eye(len(skew.tilt))))

    def learnt(self, z: np.ndarray, gradients: np.ndarray, step_size: float, acceptance: float) -> Tuning:
        """Take in a run's draws and the gradients at them, both in its whitened coordinates.

        The covariance Σ solves Σ·cov(gradients)·Σ = cov(draws), as in nutpie's own diagonal tuning. For a
        normal posterior that is exact from a few draws.
        """
        count, dim = z.shape
        # Each scatter leans on the present tuning, and is held as a root in case a gradient is huge.
        present = np.sqrt(self.draws + dim) * np.eye(dim)
        draws, slopes = (np.linalg.qr(np.vstack([x - x.mean(0), present]), mode="r") for x in (z, gradients))
        vectors, values, _ = np.linalg.svd(slopes @ draws.T)
        factor = np.linalg.solve(slopes, vectors * np.sqrt(values))
        # A leapfrog's error in energy grows with the square of its step.
        change = np.clip(np.sqrt(self.rejection / (1.001 - acceptance)), *_STEP_CHANGE)
        weight = min(count / _FULL_WEIGHT_DRAWS, 1)
        normal = Normal(self.normal.centre, self.normal.factor @ factor)
        return replace(
            self, normal=normal, step_size=float(step_size * change**weight), draws=self.draws + count
        )

    def careful(self) -> Tuning:
        """With shorter steps, against divergences."""
        assert self.step_size is not None
        step_size, rejection = _CAREFUL_STEP * self.step_size, _CAREFUL_STEP**2 * self.rejection
        return replace(self, step_size=step_size, rejection=rejection)
