"""Normal approximations to a posterior. They start, precondition and screen the NUTS runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from pmbq.fit.density import Density

_DRAWS_PER_START = 8  # from the prior, of which the likeliest is climbed from
_FIRST_WIDTH = 0.25  # prior sds: short first steps do not leap from a narrow peak's slope onto a plateau
# Steps of the finite differences: wide, since a nearly singular Gram matrix makes the gradient noisy.
_FIRST_DIFFERENCE, _DIFFERENCE = 0.08, 0.2
_LEAST_GAIN = 0.5  # nats: a round that climbs less has found its mode
_STIFF = 50.0  # a mode this many times narrower than the prior needs another round, even if it looks level
_LEAST_CURVATURE = 0.7  # of the prior's, so that no direction is taken to be much wider than the prior
_CLIMB = {"gtol": 0.02, "ftol": 1e-5, "maxls": 10}  # loose, since a mode only starts and screens NUTS
_CALLS, _CALLS_PER_PARAMETER = 40, 4  # of the density, in one climb
_WORST_LOSS = 1e30  # stands in for infinity, which L-BFGS-B cannot take


@dataclass(frozen=True, eq=False)
class Normal:
    """The distribution of centre + factor·z for a standard normal z."""

    centre: np.ndarray
    factor: np.ndarray

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.factor)[1] + 0.5 * len(self.centre) * np.log(2 * np.pi))

    def whiten(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.factor, (positions - self.centre).T).T

    def colour(self, z: np.ndarray) -> np.ndarray:
        return self.centre + z @ self.factor.T


@dataclass(frozen=True, eq=False)
class Mode:
    normal: Normal
    log_evidence: float


def find_modes(
    density: Density, starts: Sequence[np.ndarray], rounds: int = 2, rival: float = -np.inf
) -> list[Mode]:
    """Climb from each start; return the distinct modes, the one with most mass first.

    Each round climbs in the coordinates that the last one's curvature whitens. One is enough unless
    the data pin some directions far more tightly than others. A peak too low to reach the log evidence
    `rival` is not measured.
    """
    prior = Normal(density.prior_median, np.diag(density.prior_sd))
    modes: list[Mode] = []
    for start in starts:
        normal, height, step = Normal(start, _FIRST_WIDTH * prior.factor), -np.inf, _FIRST_DIFFERENCE
        for _ in range(rounds):
            below, (normal, height) = height, _climb(density, normal)
            if height == -np.inf or any(
                np.abs(mode.normal.whiten(normal.centre[None])).max() < 1 for mode in modes
            ):
                break
            if height + prior.log_volume < rival and _is_level(density, normal):
                modes.append(Mode(normal, min(normal.log_volume, prior.log_volume) + height))
                break
            normal, step = _curvature(density, normal, step, prior), _DIFFERENCE
            if height - below < _LEAST_GAIN or (_is_level(density, normal) and not _is_stiff(normal, prior)):
                modes.append(Mode(normal, normal.log_volume + height))
                break
        else:
            modes.append(Mode(normal, normal.log_volume + height))
    return sorted(modes, key=lambda mode: -mode.log_evidence)


def _is_level(density: Density, normal: Normal) -> bool:
    slope = density(normal.centre)[1] @ normal.factor
    return bool(slope @ slope < 1)


def _is_stiff(normal: Normal, prior: Normal) -> bool:
    return bool(np.abs(np.linalg.solve(normal.factor, prior.factor)).max() > _STIFF)


def _climb(density: Density, normal: Normal) -> tuple[Normal, float]:
    """Move the normal's centre uphill; return it with the log density there."""

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(normal.colour(z))
        return min(-value, _WORST_LOSS), -gradient @ normal.factor

    options = _CLIMB | {"maxfun": _CALLS + _CALLS_PER_PARAMETER * density.dim}
    top = optimize.minimize(loss, np.zeros(density.dim), jac=True, method="L-BFGS-B", options=options)
    return Normal(normal.colour(top.x), normal.factor), -top.fun if top.fun < _WORST_LOSS else -np.inf


def _curvature(density: Density, normal: Normal, step: float, prior: Normal) -> Normal:
    """Match the density's curvature at the centre, by central differences of its gradient."""
    changes = [
        density(normal.centre - move)[1] - density(normal.centre + move)[1] for move in step * normal.factor.T
    ]
    hessian = np.array(changes) @ normal.factor / (2 * step)
    relative = np.linalg.solve(prior.factor, normal.factor)
    curvature, directions = linalg.eigh((hessian + hessian.T) / 2, relative.T @ relative, check_finite=False)
    root = normal.factor @ directions / np.sqrt(np.maximum(curvature, _LEAST_CURVATURE))
    # Triangular, so that whitened axes stay near the parameters' own, which NUTS rescales as it tunes.
    return Normal(normal.centre, np.linalg.qr(root.T, mode="r").T)


def starting_points(density: Density, near: np.ndarray | None, drawn: int = 0) -> list[np.ndarray]:
    """The best of a scan of the lengthscales from `near`, then the likeliest of some draws from the prior."""
    scan = density.lengthscale_scan(density.narrowed(near))
    draws = density.prior_draws[: _DRAWS_PER_START * drawn]
    best = np.argsort(-density.log_density(draws))[:drawn]
    return [scan[density.log_density(scan).argmax()], *draws[best]]
