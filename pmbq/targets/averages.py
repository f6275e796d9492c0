"""Linear questions with no closed form: f's integral over other inputs, or over a part of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmbq.inputs.axes import UniformAxis
from pmbq.inputs.population import Population
from pmbq.targets.proposal import Proposal, unit_cube
from pmbq.targets.question import Question, Sample

_MOST_ENDS = 2000
_EVEN_CELLS = 8  # so that no cell of a running integral is long, and has few points
_FEWEST_IN_A_CELL = 4
_POINTS_PER_AVERAGE = 32  # main effects average over this many times fewer points than other questions


class _Linear(Question):
    is_linear = True

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        return np.broadcast_to(sample.weights, f.shape)


@dataclass(frozen=True)
class Mean(_Linear):
    """The mean of f, times the mass of the measure."""

    mass: float

    variable = "integral"

    def title(self, population: Population) -> str:
        return population.quantity

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return self.mass * (f @ sample.weights[:, None])

    def influence(
        self, f: np.ndarray, sd: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        return self.mass * super().influence(f, sd, sample, rng)

    def leverage(self, spread: float) -> float:
        return self.mass


@dataclass(frozen=True, eq=False)
class RunningIntegral(_Linear):
    """The integral up to each of `ends` on one interval, and over all of the other inputs."""

    index: int
    axis: UniformAxis
    ends: np.ndarray  # in the user's units; one number, or a row of them
    mass: float

    variable = "integral"

    @classmethod
    def read(cls, population: Population, t: Any, name: Any) -> RunningIntegral:
        index = interval_index(population, name)
        axis, ends = population.intervals[index], np.array(t)
        if ends.dtype.kind not in "fiu" or ends.ndim > 1 or not 0 < ends.size <= _MOST_ENDS:
            raise ValueError(f"t is {t!r:.60}; give a number, or a list of up to {_MOST_ENDS}.")
        for end in ends[~((axis.low <= ends) & (ends <= axis.high))][:1]:
            raise ValueError(
                f"t is {end}, outside {axis.description}, the range of {population.names[index]!r}. To "
                "extrapolate, widen the range first with `result.under`."
            )
        return cls(index, axis, ends.astype(float), population.mass)

    def title(self, population: Population) -> str:
        end = "" if self.ends.ndim else f" to {self.ends:.12g}"
        return f"Integral over {population.names[self.index]} from {self.axis.low:.12g}{end}"

    def labels(self, population: Population) -> pd.Index | None:
        return pd.Index(self.ends, name=population.names[self.index]) if self.ends.ndim else None

    @cached_property
    def _cuts(self) -> np.ndarray:
        shares = self.axis.to_standard(self.ends)
        return np.union1d(shares, np.linspace(0, shares.max() or 1.0, _EVEN_CELLS + 1))

    def sample(
        self, population: Population, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> Sample:
        """The cells between the ends each have a block of the points, so that no sum has a jump in it."""
        widths = np.diff(self._cuts)
        each = max(size >> (len(widths) - 1).bit_length(), _FEWEST_IN_A_CELL)
        cube = unit_cube(len(population.axes), each * len(widths), rng)
        cube[:, self.index] = self._cuts[:-1].repeat(each) + widths.repeat(each) * cube[:, self.index]
        z, weights = proposal.from_cube(cube.clip(np.finfo(float).tiny, 1 - np.finfo(float).eps))
        by_cell = weights.reshape(-1, each)
        return Sample(population.place(z), (by_cell * (widths / by_cell.sum(1))[:, None]).ravel())

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        cells = (f * sample.weights).reshape(len(f), len(self._cuts) - 1, -1).sum(2)
        running = np.pad(cells.cumsum(1), ((0, 0), (1, 0)))
        return self.mass * running[:, np.searchsorted(self._cuts, self.axis.to_standard(self.ends.ravel()))]


def interval_index(population: Population, name: Any) -> int:
    """The interval that the user names, or else the only one."""
    names = [population.names[index] for index in population.intervals]
    if name is None and len(names) > 1:
        raise ValueError(f"Several inputs are intervals; give one of {names} as axis=.")
    index = next(iter(population.intervals), -1) if name is None else population.index(name)
    if index not in population.intervals:
        cure = f"give one of {names} as axis=, or make" if names else "make"
        raise ValueError(
            f"A running integral needs an input that is an interval; {cure} one so with "
            "`result.under({name: (a, b)})`."
        )
    return index


@dataclass(frozen=True, eq=False)
class MainEffects(_Linear):
    """The mean of f over the other inputs, with each in turn held at each value of its row of `grids`."""

    grids: np.ndarray  # (axes, values), in each fitted axis's own standard coordinate

    variable = "main_effect"

    def title(self, population: Population) -> str:
        return "Main effects"

    def labels(self, population: Population) -> pd.Index:
        return pd.RangeIndex(self.grids.size)

    def sample(
        self, population: Population, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> Sample:
        z, weights = proposal.draw(size // _POINTS_PER_AVERAGE, rng)
        held = np.eye(len(self.grids), dtype=bool)[:, None, None]
        points = np.where(held, self.grids[..., None, None], population.marginals(z))
        return Sample(
            population.fitted.unmixed(points.reshape(-1, z.shape[1])), np.tile(weights, self.grids.size)
        )

    def statistic(self, f: np.ndarray, sample: Sample) -> np.ndarray:
        return (f * sample.weights).reshape(len(f), self.grids.size, -1).sum(2)
