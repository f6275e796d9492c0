"""Where a likelihood is zero: draws of the boundary between two sets of points.

The inside is where a random function is positive. That function is a plane plus some weight of a
Matérn process, in random features, and expectation propagation conditions it on the observed signs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

_WAVES = 64  # random Fourier frequencies
_LENGTHSCALE, _FREEDOM = 3.0, 3  # in local coordinates; and of the frequencies' Student t, for Matérn 3/2
_BENDS = (0.002, 0.1, 3.0)  # the weight of the Matérn part: from a plane to any shape
_BLUR = 1e-4  # the sd of the function at a point, so that no two signs contradict each other
_SWEEPS = 24  # of expectation propagation, each damped by half
_OVERSAMPLING = 4  # draws made for each that is kept
# Floors that keep the sites finite: on relative precision, on z, and on the variance that truncation keeps.
_LEAST_PRECISION, _LEAST_Z, _LEAST_KEPT = 1e-6, -30, 1e-4


def _features(points: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    phases = (points @ frequencies).astype(np.float32)  # five times quicker, and accurate enough
    waves = np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(_WAVES)
    return np.hstack([np.ones((len(points), 1)), points / _LENGTHSCALE, waves])


@dataclass(frozen=True, eq=False)
class Boundary:
    frequencies: np.ndarray  # (axes, waves)
    coefficients: np.ndarray  # (features, draws)

    @classmethod
    def fit(cls, points: np.ndarray, inside: np.ndarray, draws: int, rng: np.random.Generator) -> Boundary:
        dim = points.shape[1]
        frequencies = rng.standard_normal((dim, _WAVES))
        frequencies /= _LENGTHSCALE * np.sqrt(rng.chisquare(_FREEDOM, _WAVES) / _FREEDOM)
        signed = _features(points, frequencies) * np.where(inside, 1.0, -1.0)[:, None]
        scales = [np.append(np.ones(dim + 1), np.full(2 * _WAVES, bend)) for bend in _BENDS]
        fits = [_propagate((signed * scale) @ (signed * scale).T) for scale in scales]
        counts = rng.multinomial(_OVERSAMPLING * draws, special.softmax([score for _, _, score in fits]))
        parts = []
        for scale, (value, variance, _), count in zip(scales, fits, counts, strict=True):
            # Each sign now stands for a noisy value, and a prior draw is corrected to agree with them.
            design, prior = signed * scale, rng.standard_normal((len(scale), count))
            noise = np.sqrt(variance + _BLUR**2)[:, None] * rng.standard_normal((len(points), count))
            gram = design @ design.T + np.diag(variance + _BLUR**2)
            gaps = np.linalg.solve(gram, value[:, None] - design @ prior - noise)
            parts.append(scale[:, None] * (prior + design.T @ gaps))
        # The normal approximation lets some draws put points on the wrong side: keep those that do so least.
        coefficients = rng.permutation(np.hstack(parts), axis=1)
        mistakes = (signed @ coefficients < 0).sum(0)
        return cls(frequencies, coefficients[:, np.argsort(mistakes, kind="stable")[:draws]])

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Whether each draw holds each of (points, axes), as (draws, points)."""
        return (_features(points, self.frequencies) @ self.coefficients).T > 0


def _propagate(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Values and variances that stand in for "positive" at each point, and the log marginal likelihood."""
    gram = gram + _BLUR**2 * np.eye(len(gram))
    least = _LEAST_PRECISION / np.diag(gram)
    precision, pull = least, np.zeros(len(gram))
    for _ in range(_SWEEPS):
        value, site = pull / precision, 1 / precision
        inverse = np.linalg.inv(gram + np.diag(site))
        # Each point's distribution given the others, and what truncating that at 0 does to it.
        variance = np.maximum(1 / np.diag(inverse) - site, _BLUR**2)
        mean = value - inverse @ value / np.diag(inverse)
        z = np.maximum(mean / np.sqrt(variance), _LEAST_Z)
        ratio = np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        kept = np.clip(1 - ratio * (z + ratio), _LEAST_KEPT, 1)
        wanted = np.maximum((1 / kept - 1) / variance, least)
        precision = (precision + wanted) / 2
        pull = (pull + (mean + np.sqrt(variance) * ratio) * (wanted + 1 / variance) - mean / variance) / 2
    joint = np.linalg.slogdet(inverse)[1] - value @ inverse @ value
    single = np.log(variance + site) + (value - mean) ** 2 / (variance + site)
    return value, site, float(special.log_ndtr(z).sum() + (joint + single.sum()) / 2)
