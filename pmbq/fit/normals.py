"""Mixtures of multivariate normals, and their fit to weighted points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from pmbq.gp.weighted import moments

_DRAWS_PER_AXIS = 8  # that each component needs
_PRIOR_DRAWS_PER_AXIS = 2  # that a component keeps from its last covariance, so that few points are enough
_EM_STEPS = 10
_WHOLE_SHARE = 0.15  # for one normal over all points, which fills the gaps between the tighter components


@dataclass(frozen=True, eq=False)
class Normals:
    """Σ shareₖ N(centreₖ, factorₖ·factorₖ′)."""

    shares: np.ndarray
    centres: np.ndarray  # (components, axes)
    factors: np.ndarray  # (components, axes, axes)

    @classmethod
    def around(cls, centres: np.ndarray, sd: float) -> Self:
        count, dim = centres.shape
        return cls(np.full(count, 1 / count), centres, np.tile(sd * np.eye(dim), (count, 1, 1)))

    def fitted(
        self, points: np.ndarray, counts: np.ndarray, most: int, partition: Callable[[int], np.ndarray]
    ) -> Self:
        """At most `most` components, by expectation-maximisation from this one normal's covariance.

        Each point is worth `counts` draws. `partition(k)` gives each point its first component, of k.
        """
        whole, total = self._matched(points, counts[None]), counts.sum()
        if (components := int(min(most, total // (_DRAWS_PER_AXIS * points.shape[1])))) < 2:
            return whole
        fit = self._matched(points, np.eye(components)[partition(components)].T * counts)
        for _ in range(_EM_STEPS - 1):
            fit = fit._matched(points, fit.responsibilities(points) * counts)
        return fit.mixed(whole, _WHOLE_SHARE)

    def _matched(self, points: np.ndarray, counts: np.ndarray) -> Self:
        """The M step, from the draws that each component holds at each point, (components, points)."""
        prior_draws = _PRIOR_DRAWS_PER_AXIS * points.shape[1]
        shrinkage = (prior_draws / (counts.sum(1) + prior_draws))[:, None, None]
        counts = counts + 1e-9  # no component is left empty
        centres, spreads = zip(*(moments(points, row / row.sum()) for row in counts), strict=True)
        covariances = (1 - shrinkage) * np.array(spreads) + shrinkage * (self.factors @ self.factors.mT)
        return type(self)(counts.sum(1) / counts.sum(), np.array(centres), np.linalg.cholesky(covariances))

    def mixed(self, other: Normals, share: float) -> Self:
        """This one, with a share of the other."""
        shares = np.append((1 - share) * self.shares, share * other.shares)
        centres, factors = np.vstack([self.centres, other.centres]), np.vstack([self.factors, other.factors])
        return type(self)(shares, centres, factors)

    def squares(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared Mahalanobis distances (components, points), and the log of each component's peak."""
        inverses = np.linalg.inv(self.factors)
        whitened = inverses @ (points.T - self.centres[:, :, None])
        peaks = np.linalg.slogdet(inverses)[1] - points.shape[1] / 2 * np.log(2 * np.pi)
        return (whitened**2).sum(1), (np.log(self.shares) + peaks)[:, None]

    def responsibilities(self, points: np.ndarray) -> np.ndarray:
        """The probability that each point came from each component, as (components, points)."""
        squares, peaks = self.squares(points)
        return special.softmax(peaks - squares / 2, axis=0)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        squares, peaks = self.squares(points)
        return np.logaddexp.reduce(peaks - squares / 2, axis=0)

    def colour(self, components: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A point from each of these components, given a standard normal for each."""
        return self.centres[components] + np.einsum("nij,nj->ni", self.factors[components], z)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        components = rng.choice(len(self.shares), count, p=self.shares)
        return self.colour(components, rng.standard_normal((count, self.centres.shape[1])))
