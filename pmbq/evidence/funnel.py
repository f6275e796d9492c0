"""Coordinates in which a hierarchy has no neck.

Where θ ~ N(μ, τ²), the density of θ grows without bound as τ shrinks, in a neck that holds little mass. That
of (θ − μ) / τ does not. But if the data pin θ down, it is this ratio that makes a funnel. So each θ becomes

    (θ − location) / scale^strength

with a strength from 0 (centred) to 1 (not centred), whichever leaves the posterior closest to normal.
"""

from dataclasses import dataclass, replace

import numpy as np

from pmbq.gp.weighted import moments

_STRENGTHS = np.linspace(0, 1, 9)
_LEAST_GAIN = 0.02  # nats, for which a change of coordinates is worth unsettling the fit
_LARGEST_LOG = 100.0  # of a scale, so that a point far out in a proposal's tail stays finite


@dataclass(frozen=True, eq=False)
class Funnel:
    """Each row is an affine function of the earlier latent coordinates, with its constant last."""

    location: np.ndarray
    log_scale: np.ndarray
    strength: float = 1.0

    @classmethod
    def none(cls, dim: int) -> Funnel:
        return cls(np.zeros((dim, dim + 1)), np.zeros((dim, dim + 1)))

    def __bool__(self) -> bool:
        return bool(self.log_scale.any())

    def _log_scales(self, latent: np.ndarray) -> np.ndarray:
        return self.strength * np.clip(_affine(self.log_scale, latent), -_LARGEST_LOG, _LARGEST_LOG)

    def straighten(self, latent: np.ndarray) -> np.ndarray:
        if not self:
            return latent
        return (latent - _affine(self.location, latent)) * np.exp(-self._log_scales(latent))

    def bend(self, straight: np.ndarray) -> np.ndarray:
        """The inverse of `straighten`."""
        latent = straight.copy()
        for axis in np.flatnonzero(self.log_scale.any(1)):
            scale = np.exp(self._log_scales(latent)[:, axis])
            latent[:, axis] = _affine(self.location, latent)[:, axis] + scale * straight[:, axis]
        return latent

    def log_volume(self, latent: np.ndarray) -> np.ndarray:
        """Of latent space, per unit of the straightened one."""
        return self._log_scales(latent).sum(1)

    def fitted(self, latent: np.ndarray, weights: np.ndarray) -> Funnel:
        """With the strength under which a normal fits these weighted points best."""

        def cross_entropy(funnel: Funnel) -> float:
            covariance = moments(funnel.straighten(latent), weights)[1]
            loss = np.linalg.slogdet(covariance)[1] / 2 + weights @ funnel.log_volume(latent)
            return loss - _LEAST_GAIN * (funnel is self)

        return min([self, *(replace(self, strength=each) for each in _STRENGTHS)], key=cross_entropy)


def _affine(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ rows[:, :-1].T + rows[:, -1]
