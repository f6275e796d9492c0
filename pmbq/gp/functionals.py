"""Linear questions about a Gaussian process, each known by its kernel mean."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbq.gp import algebra, cuts, rules
from pmbq.gp.draws import Draw, Draws
from pmbq.gp.kernels import Correlation, Kernel
from pmbq.gp.tracing import Tensor, traced
from pmbq.gp.trend import Constant
from pmbq.gp.warps import has_cut


class Functional(ABC):
    """A weighted mean of g. Points are (axes, points), in standard coordinates."""

    @property
    def gain(self) -> np.ndarray | float:
        """The change in the answer, in standard units, per unit of this; one for all draws, or (draws, 1)."""
        return 1.0

    @property
    def answers(self) -> np.ndarray | None:
        """Each draw's own answer in standard units, up to a constant, if this knows them."""
        return None

    def take(self, index: Any) -> Functional:
        """For these draws alone."""
        return self

    @abstractmethod
    def kernel_mean(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> np.ndarray:
        """Its prior correlation with g at each point, as (draws, points)."""

    @abstractmethod
    def prior_variance(self, kernels: Sequence[Kernel], draws: Draws) -> np.ndarray:
        """Its kernel mean's own mean, for each draw."""

    @abstractmethod
    def on_trend(self, trend: Constant) -> np.ndarray:
        """Its value on each of the trend's terms; one row for all draws, or one for each."""


@dataclass(frozen=True, eq=False)
class Expectation(Functional):
    """The mean of an unwarped GP under the standard measure, in closed form."""

    normal: np.ndarray  # (axes,): true on a normal axis, false on an interval

    def _embed(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> list[np.ndarray]:
        out = [np.empty((draws.count, points.shape[1])), np.empty((draws.count, 1))]
        for index in np.unique(draws["kernel"]):
            rows = draws["kernel"] == index
            shape = (draws[name][rows] for name in ("lengthscale", "interaction"))
            out[0][rows], out[1][rows] = kernels[index].embed(points, self.normal, *shape)
        return out

    def kernel_mean(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> np.ndarray:
        return self._embed(kernels, draws, points)[0]

    def prior_variance(self, kernels: Sequence[Kernel], draws: Draws) -> np.ndarray:
        return self._embed(kernels, draws, np.empty((len(self.normal), 0)))[1][:, 0]

    def on_trend(self, trend: Constant) -> np.ndarray:
        return trend.integral(len(self.normal))


@traced
def _weighted_cross(
    correlation: Correlation, draw: Draw, atoms: Tensor, weights: Tensor, points: Tensor
) -> Tensor:
    return (algebra.cross(correlation, draw, points, atoms) * weights).sum(1)


@dataclass(frozen=True, eq=False)
class WeightedSum(Functional):
    """Σ weight·g(atom), for a measure that has no closed form; the weights add up to 1."""

    atoms: np.ndarray  # (atoms, axes)
    weights: np.ndarray

    def kernel_mean(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> np.ndarray:
        measure = np.ascontiguousarray(self.atoms.T), self.weights
        return np.array(
            [
                _weighted_cross(kernels[each["kernel"]].correlation, each, *measure, points)
                for each in draws.each()
            ]
        )

    def prior_variance(self, kernels: Sequence[Kernel], draws: Draws) -> np.ndarray:
        return self.kernel_mean(kernels, draws, self.atoms.T) @ self.weights

    def on_trend(self, trend: Constant) -> np.ndarray:
        return trend.basis(self.atoms.T) @ self.weights


@dataclass(frozen=True, eq=False)
class ProductRules(Functional):
    """For each draw, the product rule that the integral of a warped GP follows."""

    each: list[rules.Linearised]
    unit: float  # the user's units per standard one
    region: cuts.Region | None = None  # above the cuts of the draws that have one

    @property
    def gain(self) -> np.ndarray:
        return np.array([[rule.gain / self.unit] for rule in self.each])

    @property
    def answers(self) -> np.ndarray:
        return np.array([rule.mean / self.unit for rule in self.each])

    def take(self, index: Any) -> ProductRules:
        return replace(self, each=[self.each[row] for row in np.arange(len(self.each))[index]])

    def kernel_mean(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> np.ndarray:
        def one(draw: Draw, rule: rules.Linearised) -> np.ndarray:
            correlation = kernels[draw["kernel"]].correlation
            mean = rules.kernel_mean(correlation, draw, rule.warped, rule.weights, points)
            if self.region is None or not has_cut(draw):
                return mean
            return mean + cuts.kernel_mean(correlation, draw, self.region.atoms, self.region.weights, points)

        return np.array(list(map(one, draws.each(), self.each, strict=True)))

    def prior_variance(self, kernels: Sequence[Kernel], draws: Draws) -> np.ndarray:
        return np.array([rule.prior_variance for rule in self.each])

    def on_trend(self, trend: Constant) -> np.ndarray:
        return np.array([rule.on_trend for rule in self.each])


@dataclass(frozen=True, eq=False)
class WeightedSums(Functional):
    """Σ weight·g(atom), with a row of weights of any sign for each draw: a question to first order."""

    atoms: np.ndarray  # (atoms, axes)
    weights: np.ndarray  # (draws, atoms)

    @property
    def gain(self) -> np.ndarray:
        return np.maximum(np.abs(self.weights).sum(1, keepdims=True), np.finfo(float).tiny)

    def take(self, index: Any) -> WeightedSums:
        return replace(self, weights=self.weights[index])

    def kernel_mean(self, kernels: Sequence[Kernel], draws: Draws, points: np.ndarray) -> np.ndarray:
        each = [WeightedSum(self.atoms, row) for row in self.weights / self.gain]
        return np.vstack(
            [one.kernel_mean(kernels, draws.take([row]), points) for row, one in enumerate(each)]
        )

    def prior_variance(self, kernels: Sequence[Kernel], draws: Draws) -> np.ndarray:
        return (self.kernel_mean(kernels, draws, self.atoms.T) * self.weights / self.gain).sum(1)

    def on_trend(self, trend: Constant) -> np.ndarray:
        return self.weights / self.gain @ trend.basis(self.atoms.T).T


@dataclass(frozen=True, eq=False)
class AtomRules(WeightedSums):
    """For each draw, the sum that the mean over a measure's atoms follows."""

    means: np.ndarray

    @property
    def answers(self) -> np.ndarray:
        return self.means

    def take(self, index: Any) -> AtomRules:
        return replace(self, weights=self.weights[index], means=self.means[index])
