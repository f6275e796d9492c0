"""Questions about where f's values lie: the probability of a range, and quantiles."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmbq.inputs.measures import is_number
from pmbq.inputs.population import Population
from pmbq.targets.proposal import COMMON
from pmbq.targets.question import Question, Sample, random_signs

_NEAREST = 0.02  # the share of the points that stand for a level set, however well it is known
_NO_CHANCE = 1e-100  # but not 0, so that nodes can still be ranked
_AREA = 1.61  # under √(Φ(1 − Φ))
# A quantile is the mean over a window of levels, as a share of its tail. Few points need a wide one.
_WINDOW, _COARSE_WINDOW, _WIDEST_WINDOW = 0.002, 0.25, 0.02
_RAREST = 1e-12  # a normal axis ends at 1e-15
_NARROWEST = 1e-6  # of the tail: a window that takes in one discrete value, and still has digits
_MOST_LEVELS = 1000


def _crossings(f: np.ndarray, sd: np.ndarray, weights: np.ndarray, level: Any) -> np.ndarray:
    """The mass that crosses a level per unit of f, at each point.

    It follows the indicator's sd and not its slope, which would overlook a region that only may cross.
    """
    gap = np.abs(f - level)
    width = np.hypot(sd, np.ptp(np.quantile(gap, [0, _NEAREST], axis=1, keepdims=True), axis=0))
    chance = np.maximum(special.ndtr(-gap / width), _NO_CHANCE)
    return weights * np.sqrt(chance * (1 - chance)) / (_AREA * width)


@dataclass(frozen=True, kw_only=True)
class Probability(Question):
    """The probability, over the inputs, that f is above one limit, below another, or between the two.

    Parameters
    ----------
    above, below : float, optional
        In the units of f.
    """

    above: float | None = None
    below: float | None = None

    variable = "probability"
    bounds = (0.0, 1.0)
    resolution = 1e-15  # the mass beyond the end of a normal axis
    may_be_rare = True

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (is_number(limit) and not math.isnan(limit)):
                raise ValueError(f"{name} is {limit!r}; give one number, in the units of f.")
            object.__setattr__(self, name, None if limit is None else float(limit))
        if np.isinf(self._limits).all():
            raise ValueError("A probability needs a finite limit; write Probability(above=...), or below=.")
        if self._limits[0] >= self._limits[1]:
            raise ValueError(
                f"No value is both above {self.above} and below {self.below}. For the chance of being "
                "outside the two, swap them and take the answer from 1."
            )

    @property
    def _limits(self) -> tuple[float, float]:
        return -np.inf if self.above is None else self.above, np.inf if self.below is None else self.below

    def title(self, population: Population) -> str:
        if self.below is None:
            return f"Probability that f > {self.above:.12g}"
        return (
            f"Probability that {'' if self.above is None else f'{self.above:.12g} < '}f < {self.below:.12g}"
        )

    def doubts_sign(self, values: np.ndarray) -> bool:
        signs = np.unique(np.sign(values))
        return len(signs) == 1 and any(math.isfinite(x) and x * signs[0] <= 0 for x in self._limits)

    def caveat(self, values: np.ndarray) -> str:
        if np.ptp((self._depth(values) > 0).astype(int)):
            return ""
        return "All evaluations lie on one side of the limit, so this is an extrapolation."

    def _depth(self, f: np.ndarray) -> np.ndarray:
        return np.minimum(f - self._limits[0], self._limits[1] - f)

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        holds = self._depth(f) > 0
        inside, outside = holds @ sample.weights, ~holds @ sample.weights
        return np.where(inside < outside, inside, 1 - outside)[:, None]  # the points seek the rarer one

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        signed = zip((1, -1), self._limits, strict=True)
        return np.sum(
            [sign * _crossings(f, sd, sample.weights, x) for sign, x in signed if math.isfinite(x)], 0
        )

    def margin(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return self._depth(f) * (1 if self.statistic(f, sample).mean() < 0.5 else -1)

    def leverage(self, spread: float) -> float:
        return 0.1 / spread  # a step of 5 sds takes about half of its mass across the limit


@dataclass(frozen=True)
class Quantile(Question):
    """The value that f stays below with probability `q`, over the inputs.

    This is a quantile of f's values. `Estimate.quantile` is one of an answer's own uncertainty.

    Parameters
    ----------
    q : float, or a list of them
        Between 0 and 1. A list gives an answer with an entry for each.
    """

    q: Any

    variable = "quantile"

    def __post_init__(self) -> None:
        levels = np.asarray(self.q)
        listed = levels.dtype.kind in "fiu" and levels.ndim <= 1 and 0 < levels.size <= _MOST_LEVELS
        if not (listed and (np.minimum(levels, 1 - levels) >= _RAREST).all()):
            raise ValueError(
                f"q is {self.q!r:.60}; give a probability strictly between 0 and 1, such as 0.95, or a "
                f"list of up to {_MOST_LEVELS}."
            )
        object.__setattr__(self, "q", tuple(levels.tolist()) if levels.ndim else float(levels))

    @property
    def _levels(self) -> np.ndarray:
        return np.atleast_1d(self.q)

    @property
    def _tails(self) -> np.ndarray:
        return np.minimum(self._levels, 1 - self._levels)

    def title(self, population: Population) -> str:
        return "Quantiles of f" if isinstance(self.q, tuple) else f"{100 * self.q:.12g}% quantile of f"

    def labels(self, population: Population) -> pd.Index | None:
        return pd.Index(self.q, name="q") if isinstance(self.q, tuple) else None

    def _averaged(self, f: np.ndarray, sample: Sample, window: float) -> np.ndarray:
        """Each is counted from its own end, since the weights need not add up to 1."""
        tails, out = self._tails, np.empty((len(f), len(self._levels)))
        half, upper = np.minimum(window * tails, _WIDEST_WINDOW), self._levels > 0.5
        weights = sample.weights
        if sample.step is not None:  # a window of one draw, which lies so that this is `np.quantile`
            half = np.maximum(sample.step / 2, _NARROWEST * tails)
            tails = tails * (1 - sample.step) + sample.step / 2
        for row, order in enumerate(f.argsort(1)):
            middle = f[row, order[len(order) // 2]]
            for side, ranked in (~upper, order), (upper, order[::-1]):
                if side.any():
                    mass = np.append(0.0, weights[ranked].cumsum())
                    area = np.append(0.0, (weights[ranked] * (f[row, ranked] - middle)).cumsum())
                    ends = np.array([(tails - half)[side], (tails + half)[side]])
                    low, high = np.interp(ends, mass, area)
                    # The mean lies between the values at the window's ends, whatever the rounding.
                    at_ends = f[row, ranked[np.searchsorted(mass[1:-1], ends)]]
                    out[row, side] = np.clip(
                        middle + (high - low) / (2 * half[side]), *np.sort(at_ends, axis=0)
                    )
        return out

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return self._averaged(f, sample, _WINDOW)

    def coarse_statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return self._averaged(f, sample, _COARSE_WINDOW)

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        total, levels = np.zeros(f.shape), self.statistic(f, sample).T
        for sign, level in zip(random_signs(len(levels), rng), levels, strict=True):
            crossings = _crossings(f, sd, sample.weights, level[:, None])
            total += sign * crossings / crossings.sum(1, keepdims=True)
        return total

    @property
    def may_be_rare(self) -> bool:
        return bool(self._tails.min() < COMMON / 4)

    def margin(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        """Beyond the farthest level on either side, if that is rare."""
        values, levels = self.statistic(f, sample), self._levels
        low = values.min(1, keepdims=True) if levels.min() < COMMON / 4 else -np.inf
        high = values.max(1, keepdims=True) if 1 - levels.max() < COMMON / 4 else np.inf
        return np.maximum(low - f, f - high)

    def leverage(self, spread: float) -> float:
        return 0.05 / self._tails.min()  # a probability's, over f's density there
