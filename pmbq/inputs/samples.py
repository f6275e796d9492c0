"""The draws of an earlier fit, or any table of them, as a measure."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbq.gp.weighted import moments
from pmbq.inputs.arguments import Arguments, element_names
from pmbq.inputs.axes import ColumnAxis, Floats
from pmbq.inputs.draw_table import DrawTable
from pmbq.inputs.measure import MAX_AXES, Form, Measure, Stated, default_names

_SAMPLE = ("chain", "draw")
_LARGEST = 1e150  # its square exists
_LARGEST_INTEGER = 2**53  # float64 holds every one up to it
# Shares of a column's variance: what makes a ridge, and what one more predictor must explain of the rest.
_RIDGE_SHARE, _WORTH_A_TERM = 0.7, 0.2
_THINNEST_RIDGE = 0.003  # the least sd of a residual, since a column may repeat others exactly

type Variables = dict[str, np.ndarray]  # each with a row for each draw


class Samples(Stated):
    """The mean over a set of draws, such as a posterior's, as a measure.

    f is evaluated only at draws. The interval is for the mean over these draws, and `Result.draws_mcse` says
    how far that may lie from the mean over their distribution.

    Parameters
    ----------
    draws : DataTree, Dataset, DataFrame, dict of arrays, or array
        Of a DataTree, the posterior group is taken. An array's first axis counts the draws. f receives each
        variable by name and in its shape or, from a bare array, one row.
    var_names : str or list of str, optional
        The variables that f takes. By default it takes all.
    weights : array or str, optional
        One for each draw, on any scale, or the name of the variable that holds them. They are not logarithms.
    """

    def __init__(self, draws: Any, var_names: str | Sequence[str] | None = None, weights: Any = None) -> None:
        draws, form = _named(draws)
        if isinstance(weights, str):
            (name,) = _chosen(draws, weights, "weights")
            draws, weights = _without(draws, name), draws[name]
        if form != "named" and var_names is not None:
            raise ValueError("These draws have no names for var_names to choose among; slice the array.")
        variables, shape = _variables(draws, _chosen(draws, var_names, "var_names"))
        self._measure = _measure(variables, _weights(weights, draws, shape), form)

    def __repr__(self) -> str:
        measure = self._measure
        assert measure.draws is not None
        return f"Samples({measure.draws.description}, of {', '.join(measure.arguments.shapes)})"


def _named(draws: Any) -> tuple[Any, Form]:
    """A Dataset, a DataFrame or a dict, and how f is called."""
    if isinstance(draws, xr.DataTree):
        if not (draws.data_vars or "posterior" in draws.children):
            raise ValueError(
                f"This DataTree has no posterior, only {list(draws.children)}; give the group that holds the "
                'draws, as in pmbq.Samples(idata["prior"]).'
            )
        return (draws["posterior"] if "posterior" in draws.children else draws).to_dataset(), "named"
    if isinstance(draws, xr.DataArray):
        return (draws.to_dataset(), "named") if draws.name else (draws.to_dataset(name="x"), "vector")
    if isinstance(draws, pd.Series) and isinstance(draws.name, str):
        return draws.to_frame(), "named"
    if isinstance(draws, pd.DataFrame) and not isinstance(draws.columns, pd.RangeIndex):
        return draws, "named"
    if isinstance(draws, Mapping):
        return draws, "named"
    if names := getattr(getattr(draws, "dtype", None), "names", None):
        return {name: draws[name] for name in names}, "named"
    if hasattr(draws, "columns") and not isinstance(draws, pd.DataFrame):  # Polars or Arrow
        return {name: draws[name] for name in getattr(draws, "column_names", draws.columns)}, "named"
    return {"x": draws}, "vector"


def _without(draws: Any, name: str) -> Any:
    if isinstance(draws, xr.Dataset):
        return draws.drop_vars(name)
    if isinstance(draws, pd.DataFrame):
        return draws.drop(columns=name)
    return {key: each for key, each in draws.items() if key != name}


def _chosen(draws: Any, wanted: Any, argument: str) -> list[str]:
    held = list(draws)
    names = held if wanted is None else [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted))
    for name in names:
        if name not in held:
            raise ValueError(f"{argument} names {name!r}, and the draws hold only {held}.")
        if not isinstance(name, str):
            raise TypeError(
                f"The draws' name {name!r} is not a string; name each variable, or give an array."
            )
        if held.count(name) > 1:
            raise ValueError(f"The draws have {held.count(name)} columns named {name!r}; keep one of them.")
    if not names:
        raise ValueError("The draws have no variables; give at least one.")
    return names


def _sample_dimensions(draws: xr.Dataset) -> list[str]:
    found = [name for name in _SAMPLE if name in draws.dims] or ["sample"] * ("sample" in draws.dims)
    if not found:
        raise ValueError(
            f"The draws have the dimensions {list(draws.dims)}; rename the one that counts them to 'draw'."
        )
    return found


def _by_draw(variable: xr.DataArray, draws: xr.Dataset) -> np.ndarray:
    dimensions = _sample_dimensions(draws)
    whole = variable.expand_dims(
        {name: draws.sizes[name] for name in dimensions if name not in variable.dims}
    )
    array = whole.transpose(*dimensions, ...).to_numpy()
    return array.reshape(math.prod(array.shape[: len(dimensions)]), *array.shape[len(dimensions) :])


def _variables(draws: Any, names: list[str]) -> tuple[Variables, tuple[int, ...]]:
    """The variables, and the draws' shape: (chains, draws) where they come from chains."""
    if isinstance(draws, xr.Dataset):
        shape = tuple(draws.sizes[name] for name in _sample_dimensions(draws))
        one_chain = _sample_dimensions(draws) == ["draw"]
        return {name: _numbers(name, _by_draw(draws[name], draws)) for name in names}, (
            1,
        ) * one_chain + shape
    variables = {name: _numbers(name, draws[name]) for name in names}
    lengths = {name: len(each) for name, each in variables.items() if each.ndim}
    if len(set(lengths.values())) != 1:
        found = (
            f"The variables have different numbers of draws, {lengths}" if lengths else "There are no draws"
        )
        raise ValueError(f"{found}; give each variable an array with a row for each draw.")
    count = max(lengths.values())
    return {name: each if each.ndim else np.full(count, each) for name, each in variables.items()}, (count,)


def _numbers(name: str, data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else data.data
    try:
        array = np.asarray(data)
        if array.dtype == object:  # as a column of lists is
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"The draws of {name!r} differ in shape; give each the same.") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"The draws of {name!r} are not all real numbers, as in {data!r:.60}; code labels as integers, "
            "drop empty rows, or leave the variable out by var_names=."
        )
    return array


def _weights(weights: Any, draws: Any, shape: tuple[int, ...]) -> Floats:
    if not (count := math.prod(shape)):
        raise ValueError("There are no draws; give at least two.")
    if isinstance(weights, xr.DataArray) and isinstance(draws, xr.Dataset):
        weights = _by_draw(weights, draws)
    labelled = isinstance(weights, pd.Series) and isinstance(draws, pd.DataFrame)
    if labelled and not weights.index.equals(draws.index) and set(weights.index) == set(draws.index):
        raise ValueError(
            "The weights and the draws have the same row labels in a different order. Pair them by label, "
            "as in weights.loc[draws.index], or by position, as in weights.to_numpy()."
        )
    array = np.ones(shape) if weights is None else _numbers("weights", weights).astype(np.float64)
    if array.shape not in (shape, (count,)):
        raise ValueError(f"weights has shape {array.shape}; give one for each draw, as shape {shape}.")
    for row in np.flatnonzero(~((array >= 0) & (array < np.inf)))[:1]:
        raise ValueError(
            f"The weight of draw {row} is {array.flat[row]}; give finite weights of 0 or more. For log "
            "weights, pass np.exp(log_weights - log_weights.max())."
        )
    if not array.any():
        raise ValueError("All the weights are 0; give some draws a positive weight.")
    array = array / array.max()
    return array.reshape(shape) / array.sum()


def _measure(variables: Variables, weights: Floats, form: Form) -> Measure:
    if form != "named":
        if (array := variables["x"]).ndim > 2:
            raise ValueError(
                f"The draws have shape {array.shape}; give shape (draws,) or (draws, inputs), or a dict with "
                "an array for each variable."
            )
        form = "vector" if array.ndim == 2 else "scalar"
        if form == "vector":
            variables = dict(zip(default_names(array.shape[1]), array.T, strict=True))
    shapes, kept = {name: each.shape[1:] for name, each in variables.items()}, weights.ravel() > 0
    columns = [
        pair
        for name, each in variables.items()
        for pair in zip(element_names(name, shapes[name]), each.reshape(len(each), -1).T, strict=True)
    ]
    for name, count in Counter(name for name, _ in columns).most_common(1):
        if count > 1:
            raise ValueError(f"{name!r} is both a variable and an element of another; rename it.")
    for name, column in columns:
        _require_usable(name, column, kept)
    varying = {name: column for name, column in columns if column[kept].min() < column[kept].max()}
    _require_dimension(len(varying), shapes, len(kept))
    constants = {name: column[kept][0].item() for name, column in columns if name not in varying}
    integers = tuple(name for name, column in varying.items() if column.dtype.kind != "f")
    table = DrawTable.of(np.column_stack([each.astype(np.float64) for each in varying.values()]), weights)
    axes = tuple(ColumnAxis.of(column, table.weights) for column in table.nodes.T)
    points = np.column_stack([axis.to_standard(x) for axis, x in zip(axes, table.nodes.T, strict=True)])
    mixing = _ridges(moments(points, table.weights)[1], np.isin(list(varying), integers))
    given = Arguments(shapes, constants, integers)
    return Measure(axes, tuple(varying), form, mixing, given=given, draws=table)


def _ridges(correlation: Floats, whole: np.ndarray) -> Floats | None:
    """A mixing under which a column that earlier ones nearly predict gives way to its residual, if any does.

    Across a ridge, as between a slope and an intercept, f often changes as much as along it. Whitening every
    column would serve that too, but f would no longer be near a sum or a product of one-axis terms.
    """
    unmixing = np.eye(dim := len(correlation))
    for column in np.flatnonzero(~whole):
        left, used = correlation.copy(), list[int]()
        while options := [each for each in range(column) if left[each, each] > _THINNEST_RIDGE**2]:
            best = max(options, key=lambda each: left[column, each] ** 2 / left[each, each])
            if left[column, best] ** 2 / left[best, best] <= _WORTH_A_TERM * max(
                left[column, column], _THINNEST_RIDGE**2
            ):
                break
            left, used = left - np.outer(left[best], left[best]) / left[best, best], [*used, best]
        if left[column, column] < 1 - _RIDGE_SHARE:
            unmixing[column, used] = -np.linalg.solve(
                correlation[np.ix_(used, used)], correlation[used, column]
            )
            unmixing[column] /= np.sqrt(max(left[column, column], _THINNEST_RIDGE**2))
    return None if np.array_equal(unmixing, np.eye(dim)) else np.linalg.inv(unmixing)


def _require_usable(name: str, column: np.ndarray, kept: np.ndarray) -> None:
    largest = _LARGEST if column.dtype.kind == "f" else _LARGEST_INTEGER
    bad = np.flatnonzero(kept & ~(np.abs(column.astype(np.float64)) < largest))
    if len(bad):
        raise ValueError(
            f"Draw {bad[0]} of {name!r} is {column[bad[0]]}, and {len(bad)} in all are NaN, infinite or too "
            "large. Drop those draws or give them the weight 0, or leave the variable out by var_names=."
        )


def _require_dimension(dim: int, shapes: dict[str, tuple[int, ...]], count: int) -> None:
    if not dim:
        raise ValueError(
            f"The {count} draw(s) that have weight are all the same, so their mean is one value of f. The "
            "first axis of an array must count the draws."
        )
    if dim > MAX_AXES:
        sizes = {name: math.prod(shape) for name, shape in shapes.items() if shape}
        raise ValueError(
            f"The {count} draws vary in {dim} columns{f', among them {sizes}' * bool(sizes)}, and the limit "
            f"is {MAX_AXES}. Keep only those that f takes, by var_names=. The first axis of an array must "
            "count the draws, so stack its chains."
        )
