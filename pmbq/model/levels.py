"""Values from several levels, as one problem in the finest level's units."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pmbq.gp import algebra
from pmbq.gp.draws import Arrays
from pmbq.gp.levels import MOST_COARSE, Offsets
from pmbq.inputs.data import Data
from pmbq.inputs.levels import split_levels
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification

# Solvers mostly share their units, and a warp of the values then suits all levels alike. So a level is moved
# only if its spread is this many times off the finest one's, or its mean this many sds.
_OTHER_UNITS = 3.0
_MIRRORED = -0.8  # a correlation
_FEWEST_PAIRS = 3  # to compare spreads by


@dataclass(frozen=True, eq=False)
class LevelledProblem(Problem):
    """Its data have their level as the nodes' last column. Any but `coarse_levels` is the finest."""

    # (2, levels): each value y stands in the problem as origin + unit·y.
    alignment: np.ndarray = field(default_factory=lambda: np.empty((2, 0)), kw_only=True)
    level: int = field(default=MOST_COARSE, kw_only=True)  # of points to predict at, and of pending ones

    @classmethod
    def build(cls, specification: Specification, data: Data, like: Problem | None = None) -> LevelledProblem:
        data, levels = split_levels(data)
        specification.require_warpable(data)
        each = (np.flatnonzero(levels == level) for level in np.unique(levels))
        rows = np.sort(
            np.concatenate([own[cls.informative_rows(specification, data.take(own))] for own in each])
        )
        whole, levels = data, levels[rows]
        data = replace(data.take(rows), nodes=specification.measure.to_standard(data.nodes[rows]))
        alignment = (
            like.alignment if isinstance(like, LevelledProblem) else _alignment(specification, data, levels)
        )
        origin, unit = alignment[:, levels]
        aligned = replace(data, values=origin + unit * data.values, noise=np.abs(unit) * data.noise)

        def marked(problem: Problem) -> algebra.Observations:
            basis = problem.observations.basis.copy()
            basis[:-1] = Offsets(coarse=specification.coarse_levels).basis_at(levels)[:-1]
            return problem.observations._replace(basis=basis)

        problem = cls.of_rows(specification, aligned, rows, like).drawn_from(whole, rows)
        return problem._with(marked, alignment=alignment)

    def at_level(self, level: int) -> LevelledProblem:
        """With predictions and pending nodes at this level."""
        return self._with(lambda problem: problem.observations, level=level)

    def basis(self, points: np.ndarray) -> np.ndarray:
        trend = self.specification.trend
        assert isinstance(trend, Offsets)
        return trend.basis_at(np.full(points.shape[1], self.level))

    def is_at(self, level: int) -> np.ndarray:
        """Which observations are."""
        marks = self.observations.basis[:-1] > 0
        return marks[level] if level in self.specification.coarse_levels else ~marks.any(0)

    @property
    def finest(self) -> np.ndarray:
        return self.is_at(MOST_COARSE)

    @property
    def taken(self) -> np.ndarray:
        return self.observations.nodes.T[self.is_at(self.level)]

    @cached_property
    def next_noise_variance(self) -> float:
        return float(np.median(self.observations.noise_variance[self.is_at(self.level)]))

    def to_arrays(self) -> Arrays:
        return {"coarse_levels": np.array(self.specification.coarse_levels)}


def _alignment(specification: Specification, data: Data, levels: np.ndarray) -> np.ndarray:
    """Judged by each coarse level's nearest value to each of the finest level's."""
    alignment = np.tile([[0.0], [1.0]], MOST_COARSE + 1)
    finest = data.take(~np.isin(levels, specification.coarse_levels))
    keeps_sign = specification.warp in ("log", "sqrt")
    for level in specification.coarse_levels:
        own = data.take(levels == level)
        pairs = np.array([own.values[KDTree(own.nodes).query(finest.nodes)[1]], finest.values])
        if len(finest) < _FEWEST_PAIRS or not np.ptp(pairs, axis=1).all():
            continue
        sizes = np.abs(pairs).max(1)  # first, since a square in small or large units may not exist
        pairs = pairs / sizes[:, None]
        means, sds = sizes * pairs.mean(1), sizes * pairs.std(1)
        ratio = sds[1] / sds[0]
        unit = 1.0 if 1 / _OTHER_UNITS < ratio < _OTHER_UNITS else ratio
        if np.corrcoef(pairs)[0, 1] < _MIRRORED and not keeps_sign:
            unit = -unit
        gap = means[1] - unit * means[0]
        alignment[:, level] = gap * (abs(gap) > _OTHER_UNITS * sds[1] and not keeps_sign), unit
    return alignment
