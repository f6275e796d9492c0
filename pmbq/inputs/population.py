"""The inputs that a question is about, which need not be those that the GP was fitted over."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from pmbq.inputs.atoms import Atoms, combinations
from pmbq.inputs.axes import (
    FARTHEST_REACH,
    Axis,
    ColumnAxis,
    DiscreteAxis,
    Floats,
    LatentAxis,
    UniformAxis,
    at_scores,
)
from pmbq.inputs.draw_table import DrawTable
from pmbq.inputs.measure import Measure
from pmbq.inputs.measures import as_measure, is_draws, is_number

_SCORES = np.linspace(-FARTHEST_REACH, FARTHEST_REACH, 16385)
_ROUNDING = 1e-12  # of a correlation
_UNSEEN = 6.0  # sds: the mass beyond, 1e-9, may lie outside the fitted support


@dataclass(frozen=True, eq=False)
class Population:
    """An axis or a fixed value for each input. Independent standard normals z, one each, generate it."""

    fitted: Measure
    axes: tuple[Axis | float, ...]
    correlation: Floats  # of the inputs' normal scores
    draws: DrawTable | None = None
    columns: dict[int, int] = field(default_factory=dict)  # of the draws, for each input that comes from them

    @classmethod
    def of(cls, measure: Measure) -> Population:
        columns = {index: index for index in range(measure.dim) if measure.draws}
        return cls(measure, measure.axes, measure.correlation, measure.draws, columns)

    def __getstate__(self) -> dict[str, Any]:
        """Without the maps, which do not pickle."""
        return {name: each for name, each in vars(self).items() if name != "_maps"}

    @property
    def names(self) -> tuple[str, ...]:
        return self.fitted.names

    @property
    def correlations(self) -> dict[tuple[str, str], float]:
        """Of each pair of inputs that has one."""
        pairs = np.argwhere(np.abs(np.triu(self.correlation, 1)) > _ROUNDING)
        return {(self.names[a], self.names[b]): self.correlation[a, b] for a, b in pairs}

    @property
    def correlated(self) -> bool:
        return bool(self.correlations)

    @property
    def drawn_jointly(self) -> bool:
        return len(self.columns) > 1

    @cached_property
    def atoms(self) -> Atoms | None:
        """Every point that the inputs can take, in the GP's coordinates, if they can be listed."""
        fitted, free = self.fitted, np.flatnonzero(self.free)
        if self.axes is fitted.axes and not self.correlated:
            return fitted.atoms if fitted.atoms is not None and fitted.atoms.exact else None
        counted = [axis for axis in self.axes if isinstance(axis, DiscreteAxis)]
        if self.columns and len(self.columns) == len(free):
            listed, free = self._table, np.array(list(self.columns))
        elif counted and len(counted) == len(free) and not self.correlated:
            values = [
                fitted.axes[at].to_standard(axis.values) for at, axis in zip(free, counted, strict=True)
            ]
            if (combined := combinations(values, [axis.masses for axis in counted])) is None:
                return None
            listed = combined
        else:
            return None
        points = self.marginals(np.zeros((1, fitted.dim))).repeat(len(listed), axis=0)
        points[:, free] = listed.points
        return Atoms(fitted.unmixed(points), listed.replicates)

    @cached_property
    def _table(self) -> Atoms:
        """The inputs that come from the draws, each in the standard coordinate of its own fitted axis."""
        assert self.draws is not None
        nodes, axes = self.draws.nodes, self.fitted.axes
        points = [axes[index].to_standard(nodes[:, column]) for index, column in self.columns.items()]
        return Atoms(np.column_stack(points), self.draws.weights[None])

    @property
    def free(self) -> np.ndarray:
        return np.array([not isinstance(axis, float) for axis in self.axes])

    @property
    def normal(self) -> np.ndarray:
        """True where an input has tails."""
        return np.array([not isinstance(axis, float | UniformAxis | ColumnAxis) for axis in self.axes])

    @property
    def intervals(self) -> dict[int, UniformAxis]:
        """The axes that are integrated over, and not averaged over."""
        axes = enumerate(self.axes)
        return {index: axis for index, axis in axes if isinstance(axis, UniformAxis) and not axis.normalised}

    @property
    def mass(self) -> float:
        return float(math.prod(axis.unit for axis in self.intervals.values()))

    @property
    def quantity(self) -> str:
        """What the mean of f, times the mass, is called."""
        if not self.intervals:
            return "Expectation" if self.free.any() else "Value"
        return "Integral" if len(self.intervals) == self.free.sum() else "Integral of an expectation"

    @property
    def descriptions(self) -> dict[str, str]:
        texts = (
            f"fixed at {axis:.12g}" if isinstance(axis, float) else axis.description for axis in self.axes
        )
        return dict(zip(self.names, texts, strict=True))

    @property
    def lines(self) -> list[str]:
        """The inputs and the constants, as they are printed."""
        constants = {
            name: f"fixed at {value:.12g}" for name, value in self.fitted.arguments.constants.items()
        }
        lines = [f"{name}: {text}" for name, text in (self.descriptions | constants).items()]
        return (
            lines
            + ["(correlated)"] * self.correlated
            + ([f"({self.draws.description})"] if self.draws else [])
        )

    def index(self, name: Any) -> int:
        """The place of an input that is given by its name or its place."""
        if name in self.names:
            return self.names.index(name)
        if name in (constants := self.fitted.arguments.constants):
            raise ValueError(
                f"{name!r} was {constants[name]!r} in every evaluation, so the fit knows nothing of other "
                "values. Run again with it as a range or a distribution."
            )
        if isinstance(name, Integral) and 0 <= int(name) < len(self.names):
            return int(name)
        raise ValueError(f"There is no input {name!r}; choose among {list(self.names)}.")

    def independent(self) -> Population:
        return replace(self, correlation=np.eye(len(self.axes)))

    def changed(self, given: Any) -> Population:
        """With the inputs that a dict names changed, or else with all of them."""
        base, dim = self, len(self.axes)
        if dim == 1 and is_number(given):
            given = {0: given}
        elif isinstance(given, list | tuple) and len(given) == dim and not (dim == 1 and is_number(given[0])):
            base, given = self.independent(), dict(enumerate(given))
        elif is_draws(given) or not isinstance(given, Mapping):
            return self._joined(as_measure(given))
        entries = {self.index(key): entry for key, entry in given.items() if not self._holds(key, entry)}
        return base._with(
            {at: _read_entry(self.names[at], entry) for at, entry in entries.items()}
        )._checked()

    def _holds(self, name: Any, value: Any) -> bool:
        """Whether this only restates one of the fit's constants."""
        return is_number(value) and self.fitted.arguments.constants.get(name) == value

    def _with(self, axes: Mapping[int, Axis | float]) -> Population:
        columns = {index: column for index, column in self.columns.items() if index not in axes}
        whole = tuple(axes.get(index, axis) for index, axis in enumerate(self.axes))
        new = replace(self, axes=whole, draws=self.draws if columns else None, columns=columns)
        return new._apart([*new.intervals, *np.flatnonzero(~new.free)])  # only distributions are correlated

    def _apart(self, inputs: list[int]) -> Population:
        correlation = self.correlation.copy()
        correlation[inputs] = np.eye(len(correlation))[inputs]
        correlation[:, inputs] = correlation[inputs].T
        return replace(self, correlation=correlation)

    def _joined(self, measure: Measure) -> Population:
        """With the inputs of a whole measure: matched by name if both have names, and else by place."""
        theirs, mine = measure.arguments.columns, self.fitted.arguments.columns
        if measure.form == self.fitted.form == "named":
            mine = theirs
        elif len(theirs) == len(self.names):
            mine = list(self.names)
        elif len(theirs) != len(mine):
            raise ValueError(
                f"That measure has {len(theirs)} input(s), and f has {len(mine)}; give an entry for each, or "
                f"a dict of those that change, among {list(self.names)}."
            )
        own = dict(zip(theirs, mine, strict=True))
        places = [self.index(own[name]) for name in measure.names]
        constants = {own[name]: value for name, value in measure.arguments.constants.items()}
        new = self.changed(constants)._with(dict(zip(places, measure.axes, strict=True)))._apart(places)
        new.correlation[np.ix_(places, places)] = measure.correlation
        if measure.draws is None:
            return new._checked()
        if new.columns:
            raise ValueError(
                f"These draws lack {[self.names[index] for index in new.columns]}, which would have to come "
                "from the earlier draws; give one table with them all."
            )
        return replace(new, draws=measure.draws, columns={at: places.index(at) for at in places})._checked()

    def _checked(self) -> Population:
        for (name, text), axis, old in zip(
            self.descriptions.items(), self.axes, self.fitted.axes, strict=True
        ):
            (low, high), reached = old.support, _reach(axis)
            if reached[0] < low or reached[1] > high:
                raise ValueError(
                    f"Input {name!r} ({text}) reaches outside [{low:g}, {high:g}], the support of "
                    f"{old.description}, where this fit has no coordinate. Keep inside it, or fit again with "
                    "pmbq.from_data(result.X, result.y, inputs), which needs no evaluation."
                )
        return self

    @cached_property
    def _maps(self) -> list[Callable[[Floats], Floats]]:
        return [_score_map(axis, old) for axis, old in zip(self.axes, self.fitted.axes, strict=True)]

    def marginals(self, z: Floats) -> Floats:
        """For (points, axes), each input in the standard coordinate of its own fitted axis."""
        scores = z @ np.linalg.cholesky(self.correlation).T if self.correlated else z
        points = np.array([each(column) for each, column in zip(self._maps, scores.T, strict=True)]).T
        if inputs := list(self.columns):  # the first one's score picks a whole row
            points[:, inputs] = self._table.points[self._table.at_shares(special.ndtr(scores[:, inputs[0]]))]
        return points

    def place(self, z: Floats) -> Floats:
        """The points (points, axes) in the GP's standard coordinates."""
        return self.fitted.unmixed(self.marginals(z))


def _read_entry(name: str, entry: Any) -> Axis | float:
    if not is_number(entry):
        return as_measure({name: entry}).axes[0]
    if not math.isfinite(entry):
        raise ValueError(f"Input {name!r} is fixed at {entry}; give a finite number.")
    return float(entry)


def _reach(axis: Axis | float) -> Floats:
    if isinstance(axis, DiscreteAxis):
        return axis.values[[0, -1]]
    return (
        np.array([axis.low, axis.high])
        if isinstance(axis, ColumnAxis)
        else _physical(axis, np.array([-_UNSEEN, _UNSEEN]))
    )


def _physical(axis: Axis | float, scores: Floats) -> Floats:
    return (
        np.full(len(scores), axis) if isinstance(axis, float) else axis.to_physical(at_scores(axis, scores))
    )


def _score_map(axis: Axis | float, fitted: Axis) -> Callable[[Floats], Floats]:
    """From an input's normal score to the standard coordinate of its fitted axis."""
    if axis is fitted or isinstance(axis, ColumnAxis):  # `marginals` looks the draws up itself
        return lambda scores: at_scores(fitted, scores)
    if isinstance(axis, DiscreteAxis):
        points = fitted.to_standard(axis.values)
        return lambda scores: points[axis.rows_at(scores)]
    if not isinstance(fitted, LatentAxis):
        return lambda scores: fitted.to_standard(_physical(axis, scores))
    # A latent axis inverts its table by bisection, which is too slow for a million points.
    table = PchipInterpolator(_SCORES, fitted.to_standard(_physical(axis, _SCORES)))
    return lambda scores: table(np.clip(scores, _SCORES[0], _SCORES[-1]))
