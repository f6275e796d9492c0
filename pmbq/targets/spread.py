"""Questions about how much f varies: its variance, and each input's share of that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmbq.inputs.population import Population
from pmbq.targets.proposal import Proposal
from pmbq.targets.question import Question, Sample, random_signs

_TINY = float(np.finfo(float).tiny)
_SQUARED_STEP = 8.0  # a step of 5 sds adds its square to the variance, and only itself to the mean
_POINTS_PER_PAIR = 4  # Sobol indices take this many times fewer pairs than other questions take points


@dataclass(frozen=True)
class Variance(Question):
    """The variance of f over the inputs. An interval counts as a uniform distribution."""

    variable = "variance"
    bounds = (_TINY, np.inf)

    def title(self, population: Population) -> str:
        return "Variance of f"

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return (f - f @ sample.weights[:, None]) ** 2 @ sample.weights[:, None]

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        return 2 * sample.weights * (f - f @ sample.weights[:, None])

    def leverage(self, spread: float) -> float:
        return _SQUARED_STEP * spread


@dataclass(frozen=True)
class Sobol(Question):
    """Each input's share of the variance of f. The inputs must be independent.

    Parameters
    ----------
    order : str
        "total" is the share that an input is part of, and "first" the share that it makes alone.
    """

    order: str = "total"

    variable = "sobol"
    bounds = (0.0, 1.0)
    reaches_bounds = True

    def __post_init__(self) -> None:
        if not (isinstance(self.order, str) and self.order in ("first", "total")):
            raise ValueError(f"order is {self.order!r}; give 'total' or 'first'.")

    def title(self, population: Population) -> str:
        return f"{'Total' if self.order == 'total' else 'First-order'} Sobol indices"

    def labels(self, population: Population) -> pd.Index:
        if population.drawn_jointly:
            raise ValueError(
                "Sobol indices need independent inputs, and the columns of a table of draws depend on each "
                "other. For the indices of independent ones, ask `result.under({name: distribution, ...})`."
            )
        if population.correlated:
            raise ValueError(
                "Sobol indices need independent inputs, and these are correlated. For the indices with the "
                "correlation left out, ask `result.under([one distribution for each input])`."
            )
        return pd.Index(population.names, name="input")

    def sample(
        self, population: Population, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> Sample:
        """Two independent sets A and B, and then A with each input in turn taken from B."""
        z, weights = Proposal.wide(np.tile(population.normal, 2)).draw(size // _POINTS_PER_PAIR, rng)
        a, b = map(population.marginals, np.hsplit(z, 2))
        sets = [a, b, *(np.where(taken, b, a) for taken in np.eye(a.shape[1], dtype=bool))]
        return Sample(population.fitted.unmixed(np.vstack(sets)), np.tile(weights, len(sets)) / len(sets))

    @staticmethod
    def _sets(f: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """f with mean 0 and variance 1 as (sets, paths, pairs), the pairs' weights, and f's sd."""
        count, centred = sample.points.shape[1] + 2, f - f @ sample.weights[:, None]
        size = max(np.abs(centred).max(), _TINY)  # the square of a value in small units may not exist
        sd = np.maximum(size * np.sqrt((centred / size) ** 2 @ sample.weights[:, None]), _TINY)
        sets = (centred / sd).reshape(len(f), count, -1).swapaxes(0, 1)
        return sets, count * sample.weights[: sets.shape[2]], sd

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        """Jansen's total index, and Saltelli's first-order one. Both are exact for an idle input."""
        sets, weights, _ = self._sets(f, sample)
        change = sets[2:] - sets[0]
        return ((change * (change / 2 if self.order == "total" else sets[1])) @ weights).T

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        (sets, weights, spread), indices = self._sets(f, sample), self.statistic(f, sample).T[..., None]
        # The part of f that an index is the variance of, from one draw of the inputs that it averages over.
        at, part = (0, sets[0] - sets[2:]) if self.order == "total" else (1, sets[2:])
        slopes = np.zeros(sets.shape)
        slopes[at] = np.tensordot(random_signs(len(part), rng), part - indices * sets[at], 1)
        return (2 * weights * slopes / spread).swapaxes(0, 1).reshape(f.shape)

    def leverage(self, spread: float) -> float:
        return _SQUARED_STEP / spread
