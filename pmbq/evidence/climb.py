"""A quasi-Newton ascent that spends few evaluations. It finds the top roughly; the GP does the rest."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from pmbq.fit.laplace import Normal

_MOST_STEPS, _STEPS_ROUND = 10, 1  # to a peak, and to find a way round a valley
# Nats. At the top, the next step promises less than the first, and the last gained less than the second.
_LEAST_PROMISE, _LEAST_GAIN = 0.5, 2.0
_FLATTEST = 0.25  # a peak's least variance over its greatest, as so few steps tell little of its shape
_LEAST_RESCALING = 0.3  # of the guessed covariance by the first step, which goes the steepest way
_SURPRISE = 3.0  # nats by which a step may aim above the guessed summit
_TRIALS = 4  # along one line
_SHORTEST, _LONGEST = 0.1, 6.0  # times the last trial's length
_CLOSE = 0.25  # a trial within this share of the best length will do

type Height = Callable[[np.ndarray], np.ndarray]  # of (points, axes), in nats


def climb(
    height: Height,
    start: np.ndarray,
    spacing: float,
    give_up: Callable[[np.ndarray, float], bool],
    summit: float,
    steps: int = _MOST_STEPS,
) -> Normal | None:
    """The normal that approximates the peak above `start`, unless `give_up` holds on the way.

    The coordinates should make a standard normal a fair guess at the peak's shape. Slopes are taken
    over `spacing` of its sds. `summit` is a guess at its height, so that no step leaps over it.
    """
    here, level, covariance = start, height(start[None])[0], np.eye(len(start))
    slope, gain = _slope(height, here, level, spacing, covariance), np.inf
    for turn in range(steps):
        direction = covariance @ slope
        if gain < _LEAST_GAIN and slope @ direction / 2 < _LEAST_PROMISE:
            break
        hope = max(summit - level, 0.0) + _SURPRISE
        length, reached = _along(height, here, level, direction, slope @ direction, hope)
        if not reached > level:
            break
        here, level, gain = here + length * direction, reached, reached - level
        if give_up(here, level):
            return None
        if turn == steps - 1:
            break
        if not turn:
            covariance *= max(length, _LEAST_RESCALING)
        before, slope = slope, _slope(height, here, level, spacing, covariance)
        covariance = _updated(covariance, length * direction, before - slope)
    variances, directions = np.linalg.eigh(covariance)
    return Normal(here, directions * np.sqrt(np.maximum(variances, _FLATTEST * variances.max())))


def has_way_round(height: Height, ends: np.ndarray, spacing: float, level: float) -> bool:
    """Whether a short climb, across the middle of the line between two points, reaches this level.

    A straight line sags between two places on one curved ridge too, and only this tells them from two peaks.
    """
    middle, across = ends.mean(0), linalg.null_space(np.diff(ends, axis=0))

    def on_plane(points: np.ndarray) -> np.ndarray:
        return height(middle + points @ across.T)

    if not across.size or height(middle[None])[0] == -np.inf:
        return False
    origin = np.zeros(across.shape[1])
    return climb(on_plane, origin, spacing, lambda _, reached: reached >= level, level, _STEPS_ROUND) is None


def _slope(
    height: Height, at: np.ndarray, level: float, spacing: float, covariance: np.ndarray
) -> np.ndarray:
    """By forward differences, less the share of them that the expected curvature explains."""
    root = np.linalg.cholesky(covariance)
    # A longer step than the first would only show that the curvature is not yet known.
    steps = spacing / np.maximum(np.linalg.norm(root, axis=0), 1.0)
    rises = height(at + (steps * root).T) - level
    return np.linalg.solve(root.T, np.where(np.isfinite(rises), rises / steps + steps / 2, 0.0))


def _along(
    height: Height, at: np.ndarray, level: float, direction: np.ndarray, rate: float, hope: float
) -> tuple[float, float]:
    """The best length found by fitting parabolas, and the height there. The first rises by at most `hope`."""
    length, best = 2 * hope / max(rate, 2 * hope), (0.0, level)
    for _ in range(_TRIALS):
        reached = height((at + length * direction)[None])[0]
        if best[0] and reached <= best[1]:
            break
        if reached > best[1]:
            best = length, reached
        shortfall = max(level + rate * length - reached, 1e-300)
        ratio = float(np.clip(rate * length / 2 / shortfall, _SHORTEST, _LONGEST))
        if best[0] and abs(ratio - 1) < _CLOSE:
            break
        length *= ratio
    return best


def _updated(covariance: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """BFGS, given how the slope fell over a step."""
    if not (bend := step @ fall) > 1e-3 * np.linalg.norm(step) * np.linalg.norm(fall):
        return covariance
    projection = np.eye(len(step)) - np.outer(step, fall) / bend
    return projection @ covariance @ projection.T + np.outer(step, step) / bend
