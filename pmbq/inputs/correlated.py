"""Any marginals, joined by a Gaussian copula."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmbq.inputs import quantiles
from pmbq.inputs.axes import Axis, DiscreteAxis, Floats, UniformAxis
from pmbq.inputs.distributions import quiet_tails
from pmbq.inputs.measure import Measure, Stated, symmetric_root
from pmbq.inputs.measures import as_measure, is_number

_ROUNDING = 1e-6  # a matrix that was stored as float32 is symmetric only to this


class Correlated(Stated):
    """Inputs with any marginals and a Gaussian copula, as a measure.

    Parameters
    ----------
    marginals : dict or list
        As a measure. Inputs that have no correlation may also be intervals or constants.
    correlation : dict or matrix
        That of the inputs' normal scores Φ⁻¹(F(x)), which is Pearson's only for normal inputs. For Spearman's
        ρ, give 2·sin(πρ/6). A dict names pairs, as in {("a", "b"): 0.6}, and the other pairs have none. A
        matrix is in the order of `marginals`, and a DataFrame is matched by name.
    """

    def __init__(self, marginals: Any, correlation: Any) -> None:
        measure = as_measure(marginals)
        if measure.correlated or measure.draws is not None:
            raise ValueError("These inputs already have a joint distribution; give one for each of them.")
        matrix = _checked(_matrix(measure, correlation), measure)
        linked = np.count_nonzero(matrix, axis=0) > 1
        for name, axis, is_linked in zip(measure.names, measure.axes, linked, strict=True):
            if is_linked and isinstance(axis, UniformAxis) and not axis.normalised:
                raise ValueError(
                    f"Input {name!r} is an interval, which is integrated over and cannot be correlated; give "
                    f"scipy.stats.uniform({axis.low:g}, {axis.unit:g}) to average over it."
                )
        if not linked.any():
            self._measure = measure
        elif any(isinstance(measure.axes[index], DiscreteAxis) for index in np.flatnonzero(linked)):
            # In whitened coordinates f would be a staircase, so the GP keeps each axis's own.
            self._measure = replace(measure, copula=matrix)
        else:
            mixing, block = np.eye(measure.dim), np.ix_(linked, linked)
            mixing[block] = symmetric_root(matrix[block])
            self._measure = replace(
                measure, axes=tuple(map(_scored, measure.axes, linked, strict=True)), mixing=mixing
            )

    def __repr__(self) -> str:
        return repr(self._measure).replace("Measure", "Correlated", 1)


def _scored(axis: Axis, linked: bool) -> Axis:
    """With its normal score for a standard coordinate, if it is correlated."""
    if not (linked and isinstance(axis, UniformAxis)):
        return axis
    with quiet_tails():
        support = axis.low, axis.high
        return quantiles.tabulate(lambda z: axis.to_physical(special.ndtr(z)), support, axis.description)


def _matrix(measure: Measure, given: Any) -> Floats:
    """Over the axes, without the constants."""
    names = measure.arguments.columns
    if (
        isinstance(given, pd.DataFrame)
        and measure.form == "named"
        and given.columns.inferred_type == "string"
    ):
        rows = given.columns if isinstance(given.index, pd.RangeIndex) else given.index
        if set(rows) != set(given.columns) or len(rows) != len(given):
            raise ValueError("The correlation's rows and columns have different names; give both the same.")
        given = given.set_axis(rows).stack().to_dict()
    matrix = _from_pairs(names, given) if isinstance(given, Mapping) else _from_array(len(names), given)
    constant = np.isin(names, list(measure.arguments.constants))
    for index in np.flatnonzero(constant & (np.count_nonzero(matrix, axis=0) > 1))[:1]:
        raise ValueError(
            f"Input {names[index]!r} is a constant, and cannot be correlated; leave its pairs out."
        )
    return matrix[np.ix_(~constant, ~constant)]


def _from_pairs(names: list[str], pairs: Mapping[Any, Any]) -> Floats:
    places: dict[Any, int] = {key: index for index, name in enumerate(names) for key in (name, index)}
    matrix, stated = np.eye(len(names)), {}
    for pair, value in pairs.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(each in places for each in pair)):
            raise ValueError(
                f"The correlation's key {pair!r} is not a pair of inputs; choose two of {names}."
            )
        if not is_number(value):
            raise TypeError(f"The correlation of {pair!r} is {value!r}; give a number between -1 and 1.")
        stated[places[pair[0]], places[pair[1]]] = float(value)
    for (a, b), value in stated.items():
        matrix[a, b], matrix[b, a] = value, stated.get((b, a), value)
    return matrix


def _from_array(dim: int, given: Any) -> Floats:
    wanted = f"give a {dim} × {dim} matrix, or a dict of pairs such as {{('a', 'b'): 0.6}}"
    try:
        matrix = np.array(given, dtype=np.float64)
    except TypeError, ValueError:
        raise TypeError(f"The correlation is {given!r:.60}; {wanted}.") from None
    if dim == 2 and not matrix.ndim:
        return np.where(np.eye(2), 1.0, matrix)
    if matrix.shape != (dim, dim):
        raise ValueError(f"The correlation has shape {matrix.shape}; {wanted}.")
    return matrix


def _checked(matrix: Floats, measure: Measure) -> Floats:
    names = measure.names
    for (index,) in np.argwhere(~(np.abs(np.diag(matrix) - 1) < _ROUNDING))[:1]:
        raise ValueError(
            f"The correlation of {names[index]!r} with itself is {matrix[index, index]:g}, not 1. If this "
            "is a covariance, divide it by the outer product of the standard deviations."
        )
    np.fill_diagonal(matrix, 0)
    for a, b in np.argwhere(~(np.abs(matrix) < 1))[:1]:
        raise ValueError(
            f"The correlation of {names[a]!r} and {names[b]!r} is {matrix[a, b]:g}, so the matrix is not "
            "positive definite; give a number strictly between -1 and 1, or compute one input from the other "
            "inside f."
        )
    for a, b in np.argwhere(np.abs(matrix - matrix.T) > _ROUNDING)[:1]:
        raise ValueError(
            f"The correlation is not symmetric: that of {names[a]!r} and {names[b]!r} is given as both "
            f"{matrix[a, b]:g} and {matrix[b, a]:g}. Give one value."
        )
    matrix = (matrix + matrix.T) / 2 + np.eye(len(matrix))
    variances, directions = np.linalg.eigh(matrix)
    if variances[0] < 1e-13 * variances[-1]:
        involved = [names[index] for index in np.flatnonzero(np.abs(directions[:, 0]) > 0.1)]
        raise ValueError(
            f"The correlation matrix is not positive definite (its least eigenvalue is {variances[0]:.3g}): "
            f"no inputs can have these correlations among {involved}. Weaken them, and mind that a pair "
            "which is left out counts as uncorrelated."
        )
    return matrix
