"""What a question about the values of f must say of itself."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pmbq.inputs.population import Population
from pmbq.targets.proposal import Proposal


class Sample(NamedTuple):
    """Points (points, axes) in standard coordinates, and weights that make them stand for a population."""

    points: np.ndarray
    weights: np.ndarray
    # If the population takes only certain values: the weight of each draw if they have one, and else 0.
    step: float | None = None


class Question(ABC):
    """A statistic of f over the inputs. Arrays of f have a row for each path, and a column for each point."""

    variable: ClassVar[str]  # its name for ArviZ
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    reaches_bounds: ClassVar[bool] = False  # whether a bound is itself a likely answer
    is_linear: ClassVar[bool] = False  # in f
    resolution: ClassVar[float] = 0.0  # the least sd of an answer

    @abstractmethod
    def title(self, population: Population) -> str: ...

    @abstractmethod
    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        """(paths, entries)."""

    @abstractmethod
    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        """The statistic's slope by f at each point, where f is known to within `sd`.

        Several entries are added with random signs, so that on average their variances add.
        """

    def labels(self, population: Population) -> pd.Index | None:
        """Of the entries, if there are several. This also refuses a population that does not suit."""
        return None

    def sample(
        self, population: Population, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> Sample:
        if (atoms := population.atoms) is not None:
            rows, weights = atoms.sample(size, rng)
            step = population.draws.common_weight if population.draws else 0.0
            return Sample(atoms.points[rows], weights / weights.sum(), step)
        z, weights = proposal.draw(size, rng)
        return Sample(population.place(z), weights)

    def coarse_statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        """One whose changes follow the statistic's, and which few points resolve."""
        return self.statistic(f, sample)

    @property
    def may_be_rare(self) -> bool:
        """Whether the statistic may rest on an event that points must seek out, as `margin` describes it."""
        return False

    def margin(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        """How far f lies inside that event."""
        raise NotImplementedError

    def doubts_sign(self, values: np.ndarray) -> bool:
        """Whether it asks if f takes a sign that none of these values has. A log warp rules that out."""
        return False

    def caveat(self, values: np.ndarray) -> str:
        """What to bear in mind about an answer from these values, if anything."""
        return ""

    def leverage(self, spread: float) -> float:
        """Roughly how far a break beyond the nodes moves the answer, per unit that it moves f's mean.

        `spread` is f's sd. This weighs looking for breaks against the rest of a node's worth.
        """
        return 1.0


def random_signs(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1.0, 1.0], count)
