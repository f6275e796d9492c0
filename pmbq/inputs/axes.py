"""One axis of a measure: a map between physical units and a standard coordinate, held as plain data."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from scipy.interpolate import PchipInterpolator

type Floats = NDArray[np.float64]

INTERVAL_MARGIN = 1e-4  # keeps new nodes off the ends, where an integrand may be singular
NORMAL_REACH = 4.5  # a standard normal has 7e-6 of its mass beyond ±4.5
# How far nodes go where f is so large there that this matters. Nodes much closer would count as one.
FARTHEST_MARGIN, FARTHEST_REACH = 1e-7, 8.0
_FEWEST_FLOATS = 256  # an axis that spans fewer float64 values cannot hold distinct nodes


def frozen(values: ArrayLike) -> Floats:
    """Return a read-only float64 copy."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array


class _Linear:
    """x = origin + unit · u, for any u."""

    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    origin: float
    unit: float

    def to_standard(self, x: Floats) -> Floats:
        return (x - self.origin) / self.unit

    def to_physical(self, u: Floats) -> Floats:
        return self.origin + self.unit * u

    def _require_resolution(self, cure: str) -> None:
        if self.unit < _FEWEST_FLOATS * np.spacing(abs(self.origin) + self.unit):
            raise ValueError(
                f"a scale of {self.unit:.3g} around {self.origin:.17g} is too narrow for float64; {cure}"
            )


@dataclass(frozen=True)
class UniformAxis(_Linear):
    """[low, high], mapped to [0, 1]: a uniform distribution if `normalised`, else an interval."""

    low: float
    high: float
    normalised: bool
    description: str = field(compare=False)

    def __post_init__(self) -> None:
        low, high = self.low, self.high
        if np.isnan(low) or np.isnan(high):
            raise ValueError(f"the bounds ({low}, {high}) hold NaN; give two finite numbers")
        if np.isinf(low) or np.isinf(high) or np.isinf(high - low):
            raise ValueError(
                f"the range ({low}, {high}) is infinite; give finite bounds, or a distribution such as "
                "scipy.stats.norm(0, 1) and divide the integrand by its density"
            )
        if low > high:
            raise ValueError(f"the bounds ({low}, {high}) are reversed; write ({high}, {low})")
        if low == high:
            raise ValueError(f"both bounds equal {low}; widen them, or fix this input inside the integrand")
        object.__setattr__(self, "origin", low)
        object.__setattr__(self, "unit", high - low)
        self._require_resolution("integrate over the offset from the lower bound instead")

    def bounds(self, margin: float, reach: float) -> tuple[float, float]:
        rounding = float(np.spacing(max(abs(self.low), abs(self.high)))) / self.unit
        margin = max(margin, 4 * rounding)
        return margin, 1 - margin

    def matches(self, other: Axis) -> bool:
        return self == other


@dataclass(frozen=True)
class NormalAxis(_Linear):
    """N(mean, sd²), mapped to N(0, 1)."""

    mean: float
    sd: float
    description: str = field(compare=False)

    def bounds(self, margin: float, reach: float) -> tuple[float, float]:
        return -reach, reach

    def __post_init__(self) -> None:
        if not (np.isfinite(self.mean) and 0 < self.sd < np.inf):
            raise ValueError(f"{self.description} has invalid parameters; give a finite mean and an sd > 0")
        object.__setattr__(self, "origin", self.mean)
        object.__setattr__(self, "unit", self.sd)
        self._require_resolution("integrate over the offset from the mean instead")

    def matches(self, other: Axis) -> bool:
        return self == other


@dataclass(frozen=True, eq=False)
class LatentAxis:
    """Any continuous distribution F, mapped to N(0, 1) by z = Φ⁻¹(F(x)).

    The strictly increasing table (z, x) stands for F. Both maps are constant beyond its ends.
    """

    z: Floats = field(repr=False)
    x: Floats = field(repr=False)
    support: tuple[float, float]
    description: str

    origin: ClassVar[float] = 0.0
    unit: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "z", frozen(self.z))
        object.__setattr__(self, "x", frozen(self.x))
        object.__setattr__(self, "support", (float(self.support[0]), float(self.support[1])))

    @cached_property
    def _quantile(self) -> PchipInterpolator:
        return PchipInterpolator(self.z, self.x)

    def to_physical(self, u: Floats) -> Floats:
        return np.clip(self._quantile(np.clip(u, self.z[0], self.z[-1])), self.x[0], self.x[-1])

    def to_standard(self, x: Floats) -> Floats:
        # A second interpolant would invert the first only roughly, and a told node would miss the asked one.
        cell = np.clip(np.searchsorted(self.x, x) - 1, 0, len(self.x) - 2)
        low, high = self.z[cell], self.z[cell + 1]
        for _ in range(44):
            middle = (low + high) / 2
            below = self._quantile(middle) < x
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.select([x <= self.x[0], x >= self.x[-1]], [self.z[0], self.z[-1]], (low + high) / 2)

    def bounds(self, margin: float, reach: float) -> tuple[float, float]:
        resolved = self.z[clear_of_edges(self.x, self.support)]
        return max(float(resolved[0]), -reach), min(float(resolved[-1]), reach)

    def matches(self, other: Axis) -> bool:
        if not isinstance(other, LatentAxis):
            return False
        # Rounding may move knots, so compare the maps: each must lie within a small shift of the other.
        z, shift = np.linspace(-NORMAL_REACH, NORMAL_REACH, 1000), 1e-6
        theirs = other.to_physical(z)
        slack = 1e-13 * np.abs(theirs) + 1e-12 * np.ptp(self.to_physical(np.array([-1.0, 1.0])))
        low, high = self.to_physical(z - shift) - slack, self.to_physical(z + shift) + slack
        return bool(np.all((low <= theirs) & (theirs <= high)))


def _mean_and_sd(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(weights @ values)
    return mean, float(np.hypot.reduce(np.abs(values - mean) * np.sqrt(weights)))


@dataclass(frozen=True, eq=False)
class DiscreteAxis(_Linear):
    """Increasing values with their masses, scaled to mean 0 and sd 1. Any point maps back to the nearest."""

    values: Floats = field(repr=False)
    masses: Floats = field(repr=False)
    description: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))
        object.__setattr__(self, "masses", frozen(self.masses))
        mean, sd = _mean_and_sd(self.values, self.masses)
        object.__setattr__(self, "origin", mean)
        object.__setattr__(self, "unit", sd or 1.0)

    @cached_property
    def points(self) -> Floats:
        """The values in the standard coordinate."""
        return self.to_standard(self.values)

    def to_physical(self, u: Floats) -> Floats:
        return self.values[np.searchsorted((self.points[1:] + self.points[:-1]) / 2, u)]

    @cached_property
    def _steps(self) -> Floats:
        """The normal scores that part the values, each from its own tail."""
        below, above = self.masses.cumsum()[:-1], self.masses[::-1].cumsum()[-2::-1]
        return np.sign(above - below) * special.ndtri(np.minimum(below, above))

    def rows_at(self, scores: ArrayLike) -> np.ndarray:
        """The place of the quantile with each normal score."""
        return np.searchsorted(self._steps, scores)

    def bounds(self, margin: float, reach: float) -> tuple[float, float]:
        return tuple(self.points[self.rows_at([-reach, reach])])

    def matches(self, other: Axis) -> bool:
        return (
            isinstance(other, DiscreteAxis)
            and np.array_equal(self.values, other.values)
            and np.allclose(self.masses, other.masses, rtol=1e-9, atol=0)
        )


class _Scale(NamedTuple):
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_slope: Callable[[Floats], Floats]
    support: tuple[float, float]


_LEAST = float(np.finfo(float).tiny)
_SCALES = {
    "linear": _Scale(np.positive, np.positive, np.zeros_like, (-np.inf, np.inf)),
    "log": _Scale(np.log, np.exp, lambda x: -np.log(x), (_LEAST, np.inf)),
    "logit": _Scale(special.logit, special.expit, lambda x: -np.log(x) - np.log1p(-x), (_LEAST, 1 - 2**-53)),
    "asinh": _Scale(np.arcsinh, np.sinh, lambda x: -np.log(np.hypot(1, x)), (-np.inf, np.inf)),
}
# What a scale must add to the log density of a draw, under a normal, to be taken over the linear one. A
# logit or an asinh bends every simple f, where a logarithm straightens many.
_SCALE_COSTS = {"linear": 0.0, "log": 0.0, "logit": 0.1, "asinh": 0.3}
_ASINH_WIDTH = 1.5  # interquartile ranges, within which that scale is about linear


@dataclass(frozen=True)
class ColumnAxis:
    """One column of a table of draws: u = (scale((x − shift) / width) − centre) / spread.

    The scale is a smooth formula. Ranks would make the draws exactly normal, but f as rough as they are.
    """

    scale: str
    shift: float
    width: float
    centre: float
    spread: float
    low: float  # this and the next: of the draws
    high: float
    description: str = field(compare=False)

    @classmethod
    def of(cls, x: Floats, weights: Floats, scales: tuple[str, ...] = tuple(_SCALES)) -> ColumnAxis:
        """On the scale where the draws are most nearly normal, with mean 0 and sd 1 there."""
        first, *quartiles, last = np.quantile(
            x, [0.05, 0.25, 0.5, 0.75, 0.95], weights=weights, method="inverted_cdf"
        )
        description, options = f"draws(90% in [{first:.4g}, {last:.4g}])", []
        placements = {
            "linear": (quartiles[1], np.ptp(x)),
            "log": (0.0, np.sign(x[0]) or 1.0),
            "logit": (0.0, 1.0),
            "asinh": (quartiles[1], _ASINH_WIDTH * np.ptp(quartiles) or np.ptp(x)),
        }
        for name in scales:
            scale, (shift, width) = _SCALES[name], map(float, placements[name])
            t = (x - shift) / width
            if scale.support[0] <= t.min() and t.max() <= scale.support[1]:
                centre, spread = _mean_and_sd(scale.forward(t), weights)
                if spread > _FEWEST_FLOATS**3 * np.spacing(abs(centre)):  # or the scale has lost the digits
                    fit = weights @ scale.log_slope(t) - np.log(abs(width)) - np.log(spread)
                    ends = float(x.min()), float(x.max())
                    axis = cls(
                        name, shift, width, centre, spread * (1 if width > 0 else -1), *ends, description
                    )
                    options.append((fit - _SCALE_COSTS[name], axis))
        return max(options, key=lambda option: option[0])[1]

    @property
    def support(self) -> tuple[float, float]:
        low, high = sorted(self.shift + self.width * end for end in _SCALES[self.scale].support)
        return low, high

    @property
    def origin(self) -> float:
        return self.shift + self.width * self.centre if self.scale == "linear" else 0.0

    @property
    def unit(self) -> float:
        return self.width * self.spread if self.scale == "linear" else 1.0

    def to_standard(self, x: Floats) -> Floats:
        return (_SCALES[self.scale].forward((x - self.shift) / self.width) - self.centre) / self.spread

    def to_physical(self, u: Floats) -> Floats:
        return self.shift + self.width * _SCALES[self.scale].inverse(self.centre + self.spread * u)

    def bounds(self, margin: float, reach: float) -> tuple[float, float]:
        return tuple(self.to_standard(np.array([self.low, self.high])))

    def matches(self, other: Axis) -> bool:
        return isinstance(other, ColumnAxis)  # the measure compares the draws


type Axis = UniformAxis | NormalAxis | LatentAxis | DiscreteAxis | ColumnAxis

_AXIS_TYPES: dict[str, type[Axis]] = {
    "uniform": UniformAxis,
    "normal": NormalAxis,
    "latent": LatentAxis,
    "discrete": DiscreteAxis,
    "column": ColumnAxis,
}


def at_scores(axis: Axis, scores: Floats) -> Floats:
    """The standard coordinate of the distribution's quantile with each normal score."""
    if isinstance(axis, DiscreteAxis):
        return axis.points[axis.rows_at(scores)]
    return special.ndtr(scores) if isinstance(axis, UniformAxis) else scores


def clear_of_edges(x: Floats, support: tuple[float, float]) -> NDArray[np.bool_]:
    """Mark the points that float64 tells well apart from the edges of the support."""
    clear = np.ones(len(x), dtype=bool)
    for edge in filter(np.isfinite, support):
        clear &= np.abs(x - edge) > max(2**16 * np.spacing(abs(edge)), 1e-290)
    return clear


def axis_to_dict(axis: Axis) -> dict[str, Any]:
    """Return the axis as strict JSON data."""
    data = {entry.name: getattr(axis, entry.name) for entry in fields(axis)}
    data |= {name: each.tolist() for name, each in data.items() if isinstance(each, np.ndarray)}
    if isinstance(axis, LatentAxis):
        # JSON has no infinity, but float() reads it back from a string.
        data["support"] = [edge if np.isfinite(edge) else str(edge) for edge in axis.support]
    return {"type": next(name for name, kind in _AXIS_TYPES.items() if isinstance(axis, kind)), **data}


def axis_from_dict(data: dict[str, Any]) -> Axis:
    """Invert `axis_to_dict`."""
    return _AXIS_TYPES[data["type"]](**{key: value for key, value in data.items() if key != "type"})
