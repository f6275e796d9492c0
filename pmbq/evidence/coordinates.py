"""The three coordinates of an evidence, and the maps between them.

They are the user's parameters x; latent ones z, in which the prior is a standard normal; and local ones
u, in which the posterior, as far as it is known, has mean 0 and covariance I.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from pmbq.fit.laplace import Normal
from pmbq.gp.draws import Arrays
from pmbq.gp.kernels import ExpQuad, Matern32, Matern52
from pmbq.gp.trend import Quadratic
from pmbq.inputs.axes import LatentAxis, NormalAxis, UniformAxis, clear_of_edges
from pmbq.inputs.measure import Measure
from pmbq.model.specification import Specification

KERNELS = (ExpQuad(), Matern52(), Matern32())
_REACH = 7.0  # of a latent coordinate, where float64 cannot hold the prior's quantiles any farther
_EDGE_SPACINGS, _WIDEST_MARGIN = 64, 0.01  # nodes keep this many floats, or this share, off a uniform's ends
_WIDEST = 2.0  # the whitening's greatest sd, in units of the prior's; it is 1 while the density is tempered
_CORE_RADIUS = 12.0  # in local coordinates: a whitening is stretched until the high nodes lie within it
_SHRINKAGE = 0.1  # the prior precision of the trend's curvature, in units of the amplitude


@dataclass(frozen=True, eq=False)
class _LocalSpecification(Specification):
    @property
    def trend(self) -> Quadratic:
        return Quadratic(shrinkage=_SHRINKAGE)


@dataclass(frozen=True, eq=False)
class JointSpecification(Specification):
    """The measure is the prior, and the values are log-likelihoods.

    If `joint`, the values are log joint densities instead, and the measure is a normal that only
    says where to start looking.
    """

    joint: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, priors: Measure, noise: Any = None, *, joint: bool = False) -> "JointSpecification":
        if noise is True or not (noise is None or (isinstance(noise, Real) and 0 <= float(noise) < np.inf)):
            raise ValueError(
                f"noise is {noise!r}; give the log-likelihood's standard deviation, as a number."
            )
        if priors.discrete.any():
            raise ValueError(
                "An evidence needs continuous priors, and not draws or discrete ones. Sum a discrete "
                "parameter out inside the log-likelihood, or give a distribution that the draws follow."
            )
        # A prior has unit mass, so a pair (a, b) can only mean a uniform distribution.
        axes = tuple(
            replace(axis, normalised=True, description=f"uniform{axis.description}")
            if isinstance(axis, UniformAxis) and not axis.normalised
            else axis
            for axis in priors.axes
        )
        known_noise = None if noise is None else np.array(float(noise))
        return cls(replace(priors, axes=axes), KERNELS, None, known_noise, joint=joint)

    def model_dict(self) -> dict[str, Any]:
        return super().model_dict() | {"joint": self.joint}

    @classmethod
    def from_dicts(cls, measure: dict[str, Any], data: dict[str, Any]) -> "JointSpecification":
        return cls(**vars(Specification.from_dicts(measure, data)), joint=data["joint"])

    @property
    def local(self) -> Specification:
        """The GP's model, on whitened coordinates."""
        axes = (NormalAxis(0.0, 1.0, "norm(0, 1)"),) * self.measure.dim
        return _LocalSpecification(Measure(axes, self.measure.names, "vector"), self.kernels)

    def require_support(self, nodes: np.ndarray) -> None:
        standard = self.measure.to_standard(nodes)
        for row, axis in np.argwhere(~self.measure.normal & (np.abs(standard - 0.5) > 0.5 + 1e-12))[:1]:
            raise ValueError(
                f"Row {row}, axis {self.measure.names[axis]!r}: {nodes[row, axis]} is outside the prior, "
                f"{self.measure.descriptions[axis]}. Drop the row, or widen the prior."
            )

    def to_standard(self, latent: np.ndarray) -> np.ndarray:
        return np.where(self.measure.normal, latent, special.ndtr(latent))

    def within_reach(self, latent: np.ndarray) -> np.ndarray:
        """New nodes in standard coordinates."""
        return self.to_standard(np.clip(latent, *self.latent_bounds))

    def to_latent(self, nodes: np.ndarray) -> np.ndarray:
        standard = self.measure.to_standard(nodes)
        return np.where(self.measure.normal, standard, special.ndtri(np.clip(standard, 1e-16, 1 - 1e-16)))

    def to_physical(self, latent: np.ndarray) -> np.ndarray:
        return self.measure.to_physical(self.to_standard(latent))

    def log_weight(self, latent: np.ndarray) -> np.ndarray:
        """What turns a value into the log joint density in latent coordinates."""
        if self.joint:
            return np.full(len(latent), np.log(self.measure.unit).sum())
        return -0.5 * (latent**2 + np.log(2 * np.pi)).sum(1)

    @cached_property
    def latent_bounds(self) -> np.ndarray:
        """Where new nodes may go: the lower bounds, then the upper ones."""
        bounds = []
        for axis in self.measure.axes:
            if isinstance(axis, LatentAxis):
                bounds.append(axis.z[clear_of_edges(axis.x, axis.support)][[0, -1]])
            elif isinstance(axis, UniformAxis):
                rounding = _EDGE_SPACINGS * np.spacing(max(abs(axis.low), abs(axis.high))) / axis.unit
                bounds.append(np.array([-1, 1]) * min(_REACH, -special.ndtri(min(rounding, _WIDEST_MARGIN))))
            else:
                bounds.append(np.array([-np.inf, np.inf]))
        return np.array(bounds).T


@dataclass(frozen=True, eq=False)
class Whitening(Normal):
    """z = centre + factor·u, fitted to the posterior raised to the power 1 / temperature."""

    temperature: float

    @classmethod
    def of(cls, centre: np.ndarray, covariance: np.ndarray, temperature: float) -> "Whitening":
        # The kernels are products over axes, so take the root that stays closest to the user's axes.
        sd = np.sqrt(np.diag(covariance))
        variances, directions = np.linalg.eigh(covariance / sd / sd[:, None])
        root = (directions * np.sqrt(np.maximum(variances, 1e-14))) @ directions.T
        return cls(centre, np.maximum(sd, 1e-12)[:, None] * root, temperature)

    @classmethod
    def recalled(cls, memory: Arrays) -> "Whitening | None":
        if "centre" not in memory:
            return None
        return cls(memory["centre"], memory["factor"], float(memory["temperature"]))

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(each) for name, each in vars(self).items()}

    def adjusted(self, temperature: float, core: np.ndarray) -> "Whitening":
        """The whitening at another temperature, stretched if need be to hold the latent points `core`."""
        directions, sds, _ = np.linalg.svd(self.factor * np.sqrt(temperature / self.temperature))
        covariance = (directions * np.minimum(sds, _WIDEST if temperature == 1 else 1.0) ** 2) @ directions.T
        for _ in core:
            whitening = Whitening.of(self.centre, covariance, temperature)
            radii = np.linalg.norm(whitening.whiten(core), axis=1)
            if radii.max() <= _CORE_RADIUS:
                break
            offset = core[radii.argmax()] - self.centre
            covariance = covariance + np.outer(offset, offset) / _CORE_RADIUS**2
        return Whitening.of(self.centre, covariance, temperature)
