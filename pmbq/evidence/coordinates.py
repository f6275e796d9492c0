"""An evidence's model, and the map from the user's parameters to latent ones.

In latent coordinates the prior is a standard normal. `atlas.py` goes on from there to local ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pmbq.evidence.funnel import Funnel
from pmbq.gp.kernels import ExpQuad, Matern32, Matern52
from pmbq.gp.trend import Constant
from pmbq.inputs.axes import LatentAxis, NormalAxis, UniformAxis, clear_of_edges
from pmbq.inputs.measure import Measure
from pmbq.model.specification import Specification

KERNELS = (ExpQuad(), Matern52(), Matern32())
_REACH = 7.0  # of a latent coordinate, where float64 cannot hold the prior's quantiles any farther
_EDGE_SPACINGS, _WIDEST_MARGIN = 64, 0.01  # nodes keep this many floats, or this share, off a uniform's ends


@dataclass(frozen=True, eq=False)
class _LocalSpecification(Specification):
    local_trend: Constant = field(kw_only=True)

    @property
    def trend(self) -> Constant:
        return self.local_trend


class Structure(NamedTuple):
    """What a PyMC model's graph tells, as plain numbers that a file can hold."""

    relabellings: Sequence[Any] = []  # families of maps that may be symmetries, in the user's units
    funnel: Sequence[Any] = []  # its location and log scale, if the priors make a hierarchy
    log_prior_mass: float = 0.0  # below 0 if a transform cuts the prior, as `ordered` does
    log_prior_mass_sd: float = 0.0


@dataclass(frozen=True, eq=False)
class JointSpecification(Specification):
    """The measure is the prior, and the values are log-likelihoods.

    If `joint`, the values are log joint densities instead, and the measure is a normal that only
    says where to start looking.
    """

    joint: bool = field(default=False, kw_only=True)
    structure: Structure = field(default=Structure(), kw_only=True)

    @classmethod
    def of(cls, priors: Measure, noise: Any = None) -> JointSpecification:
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
        return cls(replace(priors, axes=axes), KERNELS, None, known_noise)

    def model_dict(self) -> dict[str, Any]:
        return super().model_dict() | {"joint": self.joint, "structure": self.structure._asdict()}

    @classmethod
    def from_dicts(cls, measure: dict[str, Any], data: dict[str, Any]) -> JointSpecification:
        plain, structure = Specification.from_dicts(measure, data), Structure(**data.get("structure", {}))
        return cls(**vars(plain), joint=data["joint"], structure=structure)

    def local(self, trend: Constant) -> Specification:
        """The GP's model, on local coordinates."""
        axes = (NormalAxis(0.0, 1.0, "norm(0, 1)"),) * self.measure.dim
        return _LocalSpecification(Measure(axes, self.measure.names, "vector"), KERNELS, local_trend=trend)

    @cached_property
    def funnel(self) -> Funnel:
        rows = self.structure.funnel
        return Funnel(np.array(rows[0]), np.array(rows[1])) if rows else Funnel.none(self.measure.dim)

    @property
    def positive(self) -> np.ndarray:
        return np.array([axis.support[0] >= 0 for axis in self.measure.axes])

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
            return np.full(len(latent), np.log(self.measure.unit).sum() - self.structure.log_prior_mass)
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
