"""A solver's levels, from the coarsest to the finest, and what each costs.

In a run with levels, every array of nodes has the level as one more column. So pending nodes, failures,
workers and files need to know no more of levels than that.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmbq.gp.levels import MOST_COARSE
from pmbq.inputs.columns import as_cells, empty, numbers, read_column, refuse, side_by_side
from pmbq.inputs.data import Data
from pmbq.inputs.measure import Measure
from pmbq.inputs.tables import MAX_NODES

MOST_LEVELS = MOST_COARSE + 1
_ROUNDING = 1e-10  # of the finest level's cost: twenty costs of 0.05 must fit a budget of 1
_EXAMPLE = "as in pmbq.integrate([coarse, fine], measure, 20, cost=[0.05, 1])"


def at_level(nodes: np.ndarray, level: Any) -> np.ndarray:
    return np.column_stack([nodes, np.broadcast_to(level, len(nodes))])


def levels_of(nodes: np.ndarray) -> np.ndarray:
    return nodes[:, -1].astype(int)


def split_levels(data: Data) -> tuple[Data, np.ndarray]:
    return replace(data, nodes=data.nodes[:, :-1]), levels_of(data.nodes)


@dataclass(frozen=True)
class LevelledMeasure:
    """A measure's names and coordinates, for nodes that have the column of levels."""

    measure: Measure

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.measure.names, "level")

    def to_standard(self, nodes: np.ndarray) -> np.ndarray:
        return at_level(self.measure.to_standard(nodes[:, :-1]), nodes[:, -1])

    def to_physical(self, points: np.ndarray) -> np.ndarray:
        return at_level(self.measure.to_physical(points[:, :-1]), points[:, -1])


@dataclass(frozen=True)
class Levels:
    cost: tuple[float, ...]  # of one evaluation at each; NaN for given data that came without

    @classmethod
    def read(cls, cost: Any) -> Levels:
        if isinstance(cost, Levels):
            return cost
        if not isinstance(cost, list | tuple | np.ndarray | pd.Series) or as_cells(cost, "cost").ndim != 1:
            raise TypeError(f"cost is {cost!r}; give a list with the cost of each level, {_EXAMPLE}.")
        if not 2 <= len(cost) <= MOST_LEVELS:
            raise ValueError(
                f"cost has {len(cost)} entries; give one for each of 2 to {MOST_LEVELS} levels, {_EXAMPLE}."
            )
        for level, each in enumerate(cost):
            if not _is_positive(each):
                raise ValueError(f"The cost of level {level} is {each}; give a positive, finite number.")
        if (np.diff(costs := tuple(map(float, cost))) < 0).any():
            raise ValueError(
                f"cost is {list(costs)}, which falls. List the levels and their costs from the cheapest to "
                "the finest, whose integral is the result."
            )
        return cls(costs)

    @classmethod
    def among(cls, level: np.ndarray) -> Levels:
        """Of given data. A single level has no use for numbers, so 0 is always a coarse one."""
        return cls((math.nan,) * max(level.max(initial=0) + 1, 2))

    def __len__(self) -> int:
        return len(self.cost)

    @property
    def finest(self) -> int:
        return len(self) - 1

    def spent(self, nodes: np.ndarray) -> float:
        return math.fsum(np.take(self.cost, levels_of(nodes)))

    def affordable(self, level: int, room: float) -> float:
        """How many evaluations at this level; infinite, if `room` is."""
        return max(float(np.floor((room + _ROUNDING * self.cost[-1]) / self.cost[level])), 0.0)

    def within(self, nodes: np.ndarray, room: float) -> np.ndarray:
        """Each of the nodes in turn that `room` still pays for."""
        kept = []
        for row, level in enumerate(levels_of(nodes)):
            if self.affordable(level, room):
                kept.append(row)
                room -= self.cost[level]
        return nodes[kept]

    def read_budget(self, budget: Any, usual_count: int) -> float:
        if budget is None:
            return usual_count * self.cost[-1]
        if not _is_positive(budget):
            raise ValueError(f"budget is {budget!r}; give a positive number, in the units of cost.")
        if budget > MAX_NODES * self.cost[-1]:
            raise ValueError(
                f"budget is {budget:g}, which pays for more than the limit of {MAX_NODES} evaluations at the "
                "finest level; give a smaller one, in the units of cost."
            )
        return float(budget)


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def read_functions(f: Any, levels: Levels | None) -> list[Any]:
    """One for each level."""
    listed = isinstance(f, list | tuple) and any(map(callable, f))
    if levels is None:
        if listed:
            raise ValueError(f"f lists levels, and their cost is missing; give one for each, {_EXAMPLE}.")
        return [f]
    if not listed or len(f) != len(levels):
        found = f"has {len(f)}" if listed else "is no list of functions"
        raise ValueError(
            f"cost has {len(levels)} entries, and f {found}; give a function and a cost for each level, "
            f"{_EXAMPLE}."
        )
    return list(f)


def read_level(X: Any, level: Any, count: int = MOST_LEVELS) -> tuple[Any, np.ndarray]:
    """`X` without any column that `level` names, and the levels: one number, or a row of them."""
    if level is None:
        raise ValueError(
            f"This run has levels, so give each node's as level=, from 0 for the coarsest to {count - 1} for "
            "the finest."
        )
    if isinstance(level, str):
        if not (isinstance(X, pd.DataFrame | Mapping) and level in X):
            raise ValueError(f"X has no column {level!r}; give level as the name of one, or as numbers.")
        rest = X.drop(columns=level) if isinstance(X, pd.DataFrame) else {k: X[k] for k in X if k != level}
        X, level = rest, X[level]
    column = read_column("level", level)
    if isinstance(X, pd.DataFrame) and len(column) > 1:
        side_by_side([read_column("X", pd.Series(0, X.index)), column])
        column = column[~(empty(column) & np.all([empty(X.iloc[:, at]) for at in range(X.shape[1])], axis=0))]
    values = numbers(column)
    fault = f"is {{}}; give a whole number, from 0 for the coarsest level to at most {count - 1}"
    refuse(column, ~np.isin(values, range(count)), fault.format)
    return X, values.astype(int).reshape(-1 if np.ndim(level) else ())


def with_level(nodes: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Nodes that the user gave, with the levels from `read_level`."""
    if level.ndim and len(level) != len(nodes):
        raise ValueError(
            f"The lengths differ: X has {len(nodes)} rows and level has {len(level)}. Give one level for "
            "each node, or one number for all."
        )
    return at_level(nodes, level)
