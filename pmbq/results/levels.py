"""What each level of a solver cost, and how well it agrees with the finest."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pmbq.design.levels import seen_at
from pmbq.fit.posterior import Posterior
from pmbq.gp.runtime import one_blas_thread
from pmbq.inputs.data import Data
from pmbq.inputs.levels import Levels
from pmbq.model.levels import LevelledProblem

_DRAWS = 8
_SAME_NODE = 1e-6  # in standard coordinates
_FEWEST_PAIRS = 3  # two always have a correlation of ±1
_COST_DECIMALS = 10  # of the finest level's cost, so that twenty times 0.05 is 1


class LevelRecord(NamedTuple):
    levels: Levels
    by_row: np.ndarray

    @property
    def is_finest(self) -> np.ndarray:
        return self.by_row == self.levels.finest

    @property
    def running_cost(self) -> np.ndarray:
        """After each evaluation."""
        cost = np.array(self.levels.cost)
        return cost[-1] * np.round(np.cumsum(cost[self.by_row]) / cost[-1], _COST_DECIMALS)

    @one_blas_thread
    def table(self, posterior: Posterior, data: Data) -> pd.DataFrame:
        counts, finest = np.bincount(self.by_row, minlength=len(self.levels)), self.levels.finest
        agreements = [_agreement(*self._pairs(posterior, data, level)) for level in range(finest)]
        correlation, difference = zip(*agreements, (1.0, 0.0), strict=True)
        columns = {
            "evaluations": counts,
            "cost": counts * np.array(self.levels.cost),
            "used": np.isin(range(len(counts)), [*posterior.problem.specification.coarse_levels, finest]),
            "correlation": correlation,
            "difference": difference,
        }
        return pd.DataFrame(columns).rename_axis("level")

    def _pairs(self, posterior: Posterior, data: Data, level: int) -> tuple[np.ndarray, np.ndarray]:
        """This level's values and the finest's at the same nodes. The model gives those that it lacks."""
        problem, measure = posterior.problem, posterior.problem.specification.measure
        own, finest = data.take(self.by_row == level), data.take(self.is_finest)
        points = measure.to_standard(finest.nodes)
        if isinstance(problem, LevelledProblem) and level in problem.specification.coarse_levels:
            origin, unit = problem.alignment[:, level]
            predicted = seen_at(posterior.surrogate.thinned(_DRAWS), level).pooled_prediction(points)[0]
            return (predicted - origin) / unit, finest.values
        gaps, nearest = KDTree(measure.to_standard(own.nodes)).query(points)
        return own.values[nearest[gaps < _SAME_NODE]], finest.values[gaps < _SAME_NODE]


def _agreement(coarse: np.ndarray, finest: np.ndarray) -> tuple[float, float]:
    """Their correlation, and their root-mean-square difference in sds of the finest."""
    if len(finest) < _FEWEST_PAIRS or not np.ptp(finest):
        return np.nan, np.nan
    spread = np.hypot.reduce(np.abs(finest - finest.mean()))
    difference = float(np.hypot.reduce(np.abs(coarse - finest)) / spread)
    if not np.ptp(coarse):
        return np.nan, difference
    return float(np.corrcoef(coarse / np.ptp(coarse), finest / np.ptp(finest))[0, 1]), difference


def _correlation(value: float) -> str:
    """With digits enough to show how near to 1 it is."""
    return f"{value:.{int(np.clip(1 - np.floor(np.log10(max(1 - abs(value), 1e-9))), 2, 6))}f}"


def describe_levels(table: pd.DataFrame, *, brief: bool = False) -> list[str]:
    """A phrase for each level."""
    phrases = []
    for level, (count, cost, used, correlation, difference) in enumerate(table.itertuples(index=False)):
        parts = [f"{count} evaluation{'s' * (count != 1)}", *[f"cost {cost:.6g}"] * bool(np.isfinite(cost))]
        if level == len(table) - 1:
            parts.append("the finest")
        elif np.isfinite(correlation):
            parts.append(f"correlation {_correlation(correlation)}" + " with the finest" * (not brief))
            parts += [f"off by {difference:.2g} of its sd"] * (used and not brief)
        if count and not used:
            parts.append("set aside" + ", since it does not help to predict the finest" * (not brief))
        phrases.append(", ".join(parts))
    return phrases


def level_sentences(table: pd.DataFrame, *, chosen: bool) -> list[str]:
    """For a paper. With `chosen`, the run picked the levels of its nodes."""
    each = "; ".join(f"level {level}: {phrase}" for level, phrase in enumerate(describe_levels(table)))
    return [
        f"The function was solved at {len(table)} levels, and the result is that of the finest ({each}).",
        *["Each node's level was chosen with it, by the gain for the cost."] * chosen,
        "A coarse level was modelled as a scaled and shifted copy of the next finer one, plus a Gaussian "
        "process of its own, and was used only if that predicted the finest level's left-out values better.",
    ]
