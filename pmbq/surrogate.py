"""Gaussian processes conditioned on the same data, one for each draw of the hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmbq.gp import algebra
from pmbq.gp.cuts import Region
from pmbq.gp.draws import Draw, Draws
from pmbq.gp.functionals import Functional
from pmbq.gp.kernels import Correlation
from pmbq.gp.sharing import across_cores, chunks
from pmbq.gp.warps import Link, has_cut
from pmbq.model.cut_region import region_above
from pmbq.model.problem import WARPS, Problem
from pmbq.model.unexplored import Unexplored

# The most numbers in one working array: it bounds memory whatever the numbers of draws and points.
_CHUNK = 250_000
_CACHED = 65_536  # numbers: a block of predictions this small stays in the processor's cache
_FEWEST_POINTS = 256  # in such a block, or the calls would cost more than the work


type Process = tuple[Correlation, algebra.Observations, Draw]


class _Conditioned(NamedTuple):
    process: Process
    summary: algebra.Summary
    solution: algebra.Solution


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Results have a row per draw. Points are (points, axes), in standard coordinates.

    The GP is on g, the values in standard units under each draw's own warp; `link` maps it to f.

    The one-draw formulas run in a loop: a batched graph would hold every draw's n × n matrix at
    once, and take longer to compile.
    """

    problem: Problem
    draws: Draws
    functional: Functional | None = None  # what the moments and covariances are of

    def __len__(self) -> int:
        return self.draws.count

    def asked(self, functional: Functional) -> Surrogate:
        return replace(self, functional=functional)

    def take(self, index: Any) -> Surrogate:
        return Surrogate(
            self.problem, self.draws.take(index), self.functional and self.functional.take(index)
        )

    def thinned(self, count: int) -> Surrogate:
        """At most `count` draws, evenly spread and with the members in their proportions."""
        count = min(count, len(self))
        order = np.argsort(self.draws.get("member", self.draws["kernel"]), kind="stable")
        return self.take(order[((np.arange(count) + 0.5) * len(self) / count).astype(int)])

    def with_pending(self, points: np.ndarray) -> Surrogate:
        """Condition on nodes whose values are unknown. Only the variances mean anything afterwards."""
        return replace(self, problem=self.problem.with_pending(points)) if len(points) else self

    @cached_property
    def unexplored(self) -> Unexplored:
        return Unexplored.of(self.problem)

    @property
    def broken(self) -> np.ndarray:
        """Whether each draw has a break on each axis."""
        return self.draws["break_focus"] + self.draws["break_jump"] > 0

    @property
    def cut(self) -> np.ndarray:
        """Whether each draw has a cut, which is a break on every axis."""
        return has_cut(self.draws)

    @cached_property
    def above_cuts(self) -> Region | None:
        return region_above(self.problem, self.draws.take(self.cut)) if self.cut.any() else None

    @property
    def gain(self) -> np.ndarray:
        """The change in the answer, in standard units, per unit of the functional; (draws, 1)."""
        return np.ones((len(self), 1)) * (self.functional.gain if self.functional else 1.0)

    def _warped(self, draw: Draw) -> Problem:
        return self.problem.under(WARPS[draw["warp"]])

    def process(self, draw: Draw) -> Process:
        """The first arguments of each formula for one draw."""
        kernel = self.problem.specification.kernels[draw["kernel"]]
        return kernel.correlation, self._warped(draw).observations, draw

    @cached_property
    def link(self) -> Link:
        """The map from g to f in the user's units."""
        return Link(*np.array([self._warped(draw).link(draw) for draw in self.draws.each()], float).T)

    @cached_property
    def next_noise_variance(self) -> np.ndarray:
        """The known noise to expect in g at a new node, as (draws, 1)."""
        return np.array([[self._warped(draw).next_noise_variance] for draw in self.draws.each()])

    @property
    def nodes(self) -> np.ndarray:
        return self.problem.observations.nodes.T

    def _kernel_mean(self, points: np.ndarray) -> np.ndarray:
        if self.functional is None:
            return np.zeros((len(self), points.shape[1]))
        return self.functional.kernel_mean(self.problem.specification.kernels, self.draws, points)

    def _each[T](self, keep: Callable[[_Conditioned], T]) -> list[T]:
        """Condition each draw on the data, and keep only this much of it."""
        specification, data, functional = (
            self.problem.specification,
            self.problem.observations,
            self.functional,
        )
        on_trend = np.zeros((len(self), len(data.precision)))
        on_trend += 0 if functional is None else functional.on_trend(specification.trend)

        def condition(row: tuple[Draw, np.ndarray, float, np.ndarray]) -> T:
            process = self.process(row[0])
            return keep(_Conditioned(process, *algebra.condition(*process, *row[1:])))

        kept = []
        for rows in chunks(len(self), _CHUNK // data.nodes.size):
            part = self.take(rows)
            prior = (
                np.ones(len(part))
                if part.functional is None
                else part.functional.prior_variance(specification.kernels, part.draws)
            )
            columns = part.draws.each(), part._kernel_mean(data.nodes), prior, on_trend[rows]
            # This is under half the work of a gradient on the same matrix.
            kept += across_cores(
                condition, list(zip(*columns, strict=True)), entries=len(data.values) ** 2 // 2
            )
        return kept

    @cached_property
    def _kept(self) -> list[_Conditioned]:
        return self._each(lambda each: each)

    def summarise(self) -> algebra.Summary:
        """The functional's moments and the likelihood's terms; no matrix is kept."""
        return algebra.Summary(*np.array(self._each(lambda each: each.summary)).T)

    def variance(self) -> np.ndarray:
        return np.array([each.summary.variance for each in self._kept])

    def node_weights(self) -> np.ndarray:
        return np.array([algebra.node_weights(each.solution) for each in self._kept])

    def predict(self, points: np.ndarray) -> algebra.Pointwise:
        """The posterior of g. This keeps each draw's factor for the next call, so thin the draws first."""
        out, kept = np.empty((len(algebra.Pointwise._fields), len(self), len(points))), self._kept

        def fill(columns: slice) -> None:
            block = np.ascontiguousarray(points[columns].T)
            basis, means = self.problem.basis(block), self._kernel_mean(block)
            for row, (process, _, solution) in enumerate(kept):
                out[:, row, columns] = algebra.predict(*process, solution, block, basis, means[row])

        step = min(max(_FEWEST_POINTS, _CACHED // len(self.nodes)), _CHUNK // (len(self) * points.shape[1]))
        across_cores(fill, chunks(len(points), step), entries=len(self.nodes) * step)
        return algebra.Pointwise(*out)

    def portions(self, points: np.ndarray) -> list[slice]:
        """Parts of the points small enough to `predict` at once."""
        return chunks(len(points), _CHUNK // len(self))

    def pooled_prediction(
        self, points: np.ndarray, *, observed: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of f over all draws, in the user's units; or of an evaluation, if `observed`."""
        (mean, sd), scale = np.empty((2, len(points))), self.problem.scale
        for rows in self.portions(points):
            g = self.predict(points[rows])
            noise = observed * (g.white_variance + self.next_noise_variance)
            means, sds = self.link.moments(g.mean, g.variance + noise)
            mean[rows] = means.mean(0)
            variance = (((means - mean[rows]) / scale) ** 2 + (sds / scale) ** 2).mean(0)
            sd[rows] = scale * np.sqrt(variance + self.unexplored.variance(points[rows]))
        return mean, sd

    def leave_one_out(self) -> np.ndarray:
        """At each node: g's residual from its prediction by the others, that prediction's sd, and g."""
        return np.stack(
            self._each(lambda each: algebra.leave_one_out(each.process[2], each.solution)), axis=1
        )
