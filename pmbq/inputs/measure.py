"""What is integrated over, and the map between the user's units and standard coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import qmc

from pmbq.gp.draws import Arrays
from pmbq.inputs.arguments import Arguments
from pmbq.inputs.atoms import SAME_POINT, Atoms, combinations
from pmbq.inputs.axes import (
    FARTHEST_MARGIN,
    FARTHEST_REACH,
    INTERVAL_MARGIN,
    NORMAL_REACH,
    Axis,
    ColumnAxis,
    DiscreteAxis,
    Floats,
    UniformAxis,
    at_scores,
    axis_from_dict,
    axis_to_dict,
    frozen,
)
from pmbq.inputs.draw_table import DrawTable

type Form = Literal["scalar", "vector", "named"]

MAX_AXES = 50
_MOST_RULE_VALUES = 1024  # of a discrete axis in a product rule, which costs their square
_REPLICATES, _REPLICATE_SIZE = 8, 2**14  # the Sobol points that stand for a measure with no better rule


def default_names(dim: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(dim))


def symmetric_root(correlation: Floats) -> Floats:
    """Of all roots, this one keeps each standard coordinate closest to the user's own axis."""
    variances, directions = np.linalg.eigh(correlation)
    return (directions * np.sqrt(variances)) @ directions.T


class Stated:
    """A measure that the user builds by name."""

    _measure: Measure


@dataclass(frozen=True, eq=False, repr=False)
class Measure:
    """A product of axes, each uniform on [0, 1] or N(0, 1) in its standard coordinate.

    ∫ f dμ = mass · E f(to_physical(U)), with U drawn from that standard product. For a correlated
    normal, x = mean + sd · (mixing @ z), where mixing @ mixing.T is the correlation matrix. Any
    other continuous marginals are joined in the same way, through their normal scores.

    A discrete axis keeps its own masses, and a table of `draws` its own weights. Their coordinates have mean
    0 and sd 1, so the model's priors are those of a normal axis. The `mixing` of draws only chooses
    those coordinates.
    """

    axes: tuple[Axis, ...]
    names: tuple[str, ...]
    form: Form
    mixing: Floats | None = None
    aligned_unit: Floats | None = field(default=None, kw_only=True)
    # The correlation of the normal scores, where the standard coordinates are left dependent.
    copula: Floats | None = field(default=None, kw_only=True)
    draws: DrawTable | None = field(default=None, kw_only=True)  # then each axis is one of its columns
    given: Arguments | None = field(default=None, kw_only=True)  # unless f takes a float for each axis

    def __post_init__(self) -> None:
        for name in ("mixing", "aligned_unit", "copula"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, frozen(getattr(self, name)))
        if not 0 < self.mass < math.inf:
            raise ValueError("The volume of the box is out of float64's range; rescale the axes.")

    def __repr__(self) -> str:
        axes = ", ".join(f"{name}: {text}" for name, text in zip(self.names, self.descriptions, strict=True))
        parts = [axes, *(f"{name}: {value!r}" for name, value in self.arguments.constants.items())]
        parts += ["correlated"] * self.correlated + ([self.draws.description] if self.draws else [])
        return f"Measure({', '.join(parts)})"

    @cached_property
    def arguments(self) -> Arguments:
        return self.given or Arguments.plain(self.names)

    @property
    def dim(self) -> int:
        return len(self.axes)

    @property
    def descriptions(self) -> tuple[str, ...]:
        return tuple(axis.description for axis in self.axes)

    @property
    def correlated(self) -> bool:
        """Whether a correlation of the normal scores joins the axes."""
        return self.draws is None and (self.mixing is not None or self.copula is not None)

    @cached_property
    def discrete(self) -> NDArray[np.bool_]:
        """True where an axis takes only certain values."""
        return np.array([isinstance(axis, DiscreteAxis | ColumnAxis) for axis in self.axes])

    @property
    def countable(self) -> bool:
        return bool(self.discrete.all())

    @property
    def discrete_rules(self) -> Arrays:
        """The values and masses of the discrete axes for a product rule, each as (axes, size), if any."""
        counted = {index: axis for index, axis in enumerate(self.axes) if isinstance(axis, DiscreteAxis)}
        if not counted:
            return {}
        points, masses = np.zeros((2, self.dim, size := max(len(each.points) for each in counted.values())))
        for index, axis in counted.items():
            points[index] = np.pad(axis.points, (0, size - len(axis.points)), "edge")
            masses[index, : len(axis.masses)] = axis.masses
        return {"points": points, "masses": masses}

    @cached_property
    def atoms(self) -> Atoms | None:
        """The points that the integral is a sum over, unless a product of rules gives it."""
        if self.draws is not None:
            return Atoms(self.to_standard(self.draws.nodes), self.draws.weights[None])
        counted = [axis for axis in self.axes if isinstance(axis, DiscreteAxis)]
        if self.copula is not None:
            return self._approximation()
        if len(counted) == self.dim:
            listed = combinations([axis.points for axis in counted], [axis.masses for axis in counted])
            if listed is not None:
                return listed
        return (
            self._approximation() if any(len(each.values) > _MOST_RULE_VALUES for each in counted) else None
        )

    def _approximation(self) -> Atoms:
        """Independent Sobol rules, wider than the measure so that they reach its tails."""
        rules = [qmc.Sobol(self.dim, rng=seed).random(_REPLICATE_SIZE) for seed in range(_REPLICATES)]
        narrow = ndtri(np.array(rules) + 2.0**-31)  # half of a cell keeps them off 0
        wide = narrow * (1 + self.normal / self.normal.sum())
        weights = softmax((narrow**2 - wide**2).sum(-1) / 2, axis=1)
        points, rows = np.unique(self._at_scores(np.vstack(wide)), axis=0, return_inverse=True)
        pairs = zip(rows.reshape(weights.shape), weights, strict=True)
        return Atoms(points, np.array([np.bincount(*pair, len(points)) for pair in pairs]))

    def _at_scores(self, z: Floats) -> Floats:
        """Standard points, from independent standard normals."""
        scores = z if self.copula is None else z @ np.linalg.cholesky(self.copula).T
        return np.column_stack(list(map(at_scores, self.axes, scores.T, strict=True)))

    @cached_property
    def _steps(self) -> dict[int, tuple[Floats, Floats]]:
        """For each discrete axis: its points in order, and the mass before and after each gap among them."""
        steps = {}
        for index, axis in enumerate(self.axes):
            if isinstance(axis, DiscreteAxis):
                points, masses = axis.points, axis.masses
            elif self.draws is not None and self.atoms is not None:
                order = self.atoms.points[:, index].argsort()
                points, masses = self.atoms.points[order, index], self.atoms.weights[order]
            else:
                continue
            sums = np.append(0.0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0.0)
            steps[index] = points, np.array(sums)
        return steps

    def tail_masses(self, points: Floats) -> Floats:
        """The measure below and above each of (axes, points), as (2, axes, points)."""
        normal = self.normal[:, None]
        signed = np.array([points, np.where(normal, -points, 1 - points)])
        tails = np.where(normal, ndtr(signed), np.clip(signed, 0.0, 1.0))
        for index, (places, masses) in self._steps.items():
            for side, slack in enumerate((-SAME_POINT, SAME_POINT)):
                tails[side, index] = masses[side, np.searchsorted(places, points[index] + slack)]
        return tails

    @property
    def normal(self) -> NDArray[np.bool_]:
        """True where the standard coordinate is N(0, 1), False where it is uniform on [0, 1]."""
        return np.array([not isinstance(axis, UniformAxis) for axis in self.axes])

    @property
    def _intervals(self) -> list[UniformAxis]:
        return [axis for axis in self.axes if isinstance(axis, UniformAxis) and not axis.normalised]

    @property
    def mass(self) -> float:
        """The integral of 1: the product of the intervals' widths."""
        return float(math.prod(axis.unit for axis in self._intervals))

    @property
    def kind(self) -> Literal["integral", "expectation", "mixed"]:
        if not self._intervals:
            return "expectation"
        return "integral" if len(self._intervals) == self.dim else "mixed"

    @property
    def unit(self) -> Floats:
        """User units per standard unit: a width, an sd, or 1 on a latent axis."""
        if self.aligned_unit is not None:
            return self.aligned_unit.copy()
        return np.array([axis.unit for axis in self.axes])

    @property
    def origin(self) -> Floats:
        """A lower bound, a mean, or 0 on a latent axis."""
        return np.array([axis.origin for axis in self.axes])

    @cached_property
    def search_bounds(self) -> Floats:
        """Where new nodes usually go, in standard coordinates; shape (d, 2)."""
        return self._bounds(INTERVAL_MARGIN, NORMAL_REACH)

    @cached_property
    def farthest_bounds(self) -> Floats:
        """Where they may go if f grows fast towards an end or a tail."""
        return self._bounds(FARTHEST_MARGIN, FARTHEST_REACH)

    def _bounds(self, margin: float, reach: float) -> Floats:
        if self.draws is not None and self.atoms is not None:
            return frozen(np.column_stack([self.atoms.points.min(0), self.atoms.points.max(0)]))
        return frozen([axis.bounds(margin, reach) for axis in self.axes])

    def require_support(self, X: Floats, rows: Sequence[Any] | None = None) -> None:
        """Refuse nodes that have no standard coordinate. `rows` are the labels to report."""
        low, high = np.array([axis.support for axis in self.axes]).T
        outside = np.argwhere((low > X) | (high < X))
        if len(outside):
            row, column = outside[0].tolist()
            raise ValueError(
                f"Row {row if rows is None else rows[row]!r}, axis {self.names[column]!r}: "
                f"{X[row, column]} is outside the support [{low[column]:g}, {high[column]:g}] of "
                f"{self.descriptions[column]}. Drop the row, or give a distribution that covers it; "
                "`result.under` then narrows it."
            )

    def to_standard(self, X: ArrayLike) -> Floats:
        """Map physical nodes (n, d) to standard coordinates."""
        X = self._points(X)
        self.require_support(X)
        return self.unmixed(
            np.column_stack([axis.to_standard(x) for axis, x in zip(self.axes, X.T, strict=True)])
        )

    def unmixed(self, U: Floats) -> Floats:
        """Standard points (n, d), from each axis's own standard coordinate."""
        return U if self.mixing is None else np.ascontiguousarray(np.linalg.solve(self.mixing, U.T).T)

    def to_physical(self, U: ArrayLike) -> Floats:
        """Map standard points (n, d) to the user's units, and there to the nearest draw or discrete value."""
        U = self._points(U)
        if self.draws is not None and self.atoms is not None:
            return self.draws.nodes[self.atoms.tree.query(U)[1]]
        if self.mixing is not None:
            U = U @ self.mixing.T
        return np.column_stack([axis.to_physical(u) for axis, u in zip(self.axes, U.T, strict=True)])

    def from_unit_cube(self, C: ArrayLike) -> Floats:
        """Map uniform points (n, d) to standard points that follow the measure, within `search_bounds`."""
        C = self._points(C)
        if self.draws is not None and self.atoms is not None:
            return self.atoms.points[self.atoms.at_shares(C[:, 0])]
        z = ndtri(C).clip(-FARTHEST_REACH, FARTHEST_REACH)
        points = self._at_scores(z) if self.discrete.any() else np.where(self.normal, z, C)
        return np.clip(points, *self.search_bounds.T)

    def nearest(self, U: Floats) -> Floats:
        """The standard points nearest to these that the measure can take."""
        if not self.discrete.any():
            return U
        if self.draws is not None:
            return self.to_standard(self.to_physical(U))
        columns = zip(self.axes, U.T, self.discrete, strict=True)
        return np.column_stack(
            [axis.to_standard(axis.to_physical(u)) if on else u for axis, u, on in columns]
        )

    def unbent(self) -> Measure:
        """With each column of draws on its linear scale, where a lengthscale is in the user's units."""
        if (draws := self.draws) is None:
            return self
        axes = tuple(ColumnAxis.of(x, draws.weights, ("linear",)) for x in draws.nodes.T)
        return replace(self, axes=axes, mixing=None)

    def _points(self, points: ArrayLike) -> Floats:
        array = np.asarray(points, dtype=np.float64)
        if array.ndim != 2 or array.shape[1] != self.dim:
            raise ValueError(f"Points have shape {array.shape}; give shape (n, {self.dim}).")
        return array

    def aligned(self, lengthscale: ArrayLike) -> Measure:
        """Rotate a correlated normal's standard coordinates so that an ExpQuad in x is a product in z.

        With S = diag(lengthscale) and Q D Q' = S⁻¹ Cov S⁻¹, the new map is x = mean + S Q D^½ z,
        and lengthscale / unit = D^-½ is the kernel's lengthscale in z.
        """
        if self.mixing is None or self.discrete.any() or not self.normal.all():  # only normals can be rotated
            return self
        lengthscale = np.asarray(lengthscale, dtype=np.float64)
        if lengthscale.shape not in {(), (self.dim,)} or not np.all(
            (lengthscale > 0) & (lengthscale < np.inf)
        ):
            raise ValueError(f"The lengthscale is {lengthscale}; give {self.dim} positive, finite numbers.")
        sd = np.array([axis.unit for axis in self.axes])
        # An SVD of the root does not square the condition number, and its rotation keeps Cov exact.
        _, root_d, rotation = np.linalg.svd((sd / lengthscale)[:, None] * self.mixing)
        mixing = self.mixing @ rotation.T
        # LAPACK's signs are arbitrary; fixing them gives every machine the same coordinates.
        mixing *= np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(self.dim)])
        return replace(self, mixing=mixing, aligned_unit=lengthscale * root_d)

    def matches(self, other: Measure) -> bool:
        """Say whether both are the same measure with the same names, however they are aligned."""
        return (
            (self.names, self.form, self.arguments) == (other.names, other.form, other.arguments)
            and all(mine.matches(theirs) for mine, theirs in zip(self.axes, other.axes, strict=True))
            and np.allclose(self.correlation, other.correlation, rtol=0, atol=1e-12)
            and (self.draws is None or other.draws is None or self.draws.matches(other.draws))
        )

    @property
    def correlation(self) -> Floats:
        if self.copula is not None:
            return self.copula
        return np.eye(self.dim) if self.mixing is None or self.draws else self.mixing @ self.mixing.T

    def to_dict(self) -> dict[str, Any]:
        """Return the measure as strict JSON data, but for what `to_arrays` holds."""
        return {
            "form": self.form,
            "names": list(self.names),
            "axes": [axis_to_dict(axis) for axis in self.axes],
            "mixing": None if self.mixing is None else self.mixing.tolist(),
            "aligned_unit": None if self.aligned_unit is None else self.aligned_unit.tolist(),
            "copula": None if self.copula is None else self.copula.tolist(),
            "arguments": None if self.given is None else vars(self.given),
        }

    def to_arrays(self) -> Arrays:
        return {} if self.draws is None else self.draws.to_arrays()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Measure:
        """Invert `to_dict`, exactly. The arrays go under "draws"."""
        axes = tuple(axis_from_dict(axis) for axis in data["axes"])
        return cls(
            axes,
            tuple(data["names"]),
            data["form"],
            data["mixing"],
            aligned_unit=data["aligned_unit"],
            copula=data.get("copula"),
            draws=DrawTable(**data["draws"]) if data.get("draws") else None,
            given=Arguments.from_dict(data["arguments"]) if data.get("arguments") else None,
        )
