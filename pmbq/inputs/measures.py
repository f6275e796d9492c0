"""Read a measure in any of the forms that users write."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.tensor import TensorVariable

from pmbq.inputs.arguments import Arguments
from pmbq.inputs.axes import Axis, DiscreteAxis, Floats
from pmbq.inputs.distributions import normal_axis, scipy_axis, scipy_moments, uniform_axis
from pmbq.inputs.measure import MAX_AXES, Form, Measure, Stated, default_names, symmetric_root
from pmbq.inputs.pymc_distributions import pymc_axis, pymc_moments, unwrapped
from pmbq.inputs.samples import Samples

_IF_DRAWS = "If these are draws, give pmbq.Samples(draws) as the whole measure"


def as_measure(spec: Any) -> Measure:
    """Read a pair (a, b), a distribution, a list or dict of those, a multivariate normal, or draws."""
    if is_draws(spec):
        spec = Samples(spec)
    if isinstance(spec, Measure | Stated):
        return spec if isinstance(spec, Measure) else spec._measure
    if isinstance(spec, Mapping):
        for key in spec:
            if not isinstance(key, str):
                raise TypeError(f"The measure's key {key!r} is not a string; name each axis, or give a list.")
        return _product(tuple(map(str, spec)), list(spec.values()), "named")
    if _is_sequence(spec) and not (len(spec) and all(map(is_number, spec[: MAX_AXES + 1]))):
        _require_dimension(len(spec), f" {_IF_DRAWS}.")
        return _product(default_names(len(spec)), list(spec), "vector")
    with _blaming("The measure"):
        spec = unwrapped(spec)
        moments = scipy_moments(spec) or pymc_moments(spec)
        if moments is None:
            return _assembled({"x": _axis(spec)}, "scalar")
    return _multivariate_normal(*moments)


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    """Put the axis's name in front of an error from code that does not know it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: {str(error).rstrip('.')}.").with_traceback(error.__traceback__) from None


def _is_sequence(spec: Any) -> bool:
    return isinstance(spec, list | tuple) or (isinstance(spec, np.ndarray) and spec.ndim > 0)


def is_draws(spec: Any) -> bool:
    """Whether this can only be meant as samples."""
    return isinstance(spec, xr.DataTree | xr.Dataset | pd.DataFrame)


def is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.kind in "fiu"
    return isinstance(value, Real | Decimal)


def _require_dimension(dim: int, hint: str = "") -> None:
    if dim == 0:
        raise ValueError("The measure is empty; give at least one pair (a, b) or distribution.")
    if dim > MAX_AXES:
        raise ValueError(
            f"The measure has {dim} axes, and the limit is {MAX_AXES}; fix the inputs that matter least, "
            f"or use quasi-Monte Carlo (scipy.stats.qmc).{hint}"
        )


def _product(names: tuple[str, ...], entries: list[Any], form: Form) -> Measure:
    constant = [form == "named" and is_number(entry) for entry in entries]
    if entries and all(constant):
        raise ValueError("Every input is a constant; give at least one a pair (a, b) or a distribution.")
    _require_dimension(len(entries) - sum(constant))
    read: dict[int, Any] = {}  # [distribution] * 20 is tabulated once
    for name, entry, is_constant in zip(names, entries, constant, strict=True):
        if id(entry) not in read:
            with _blaming(f"Axis {name!r}"):
                read[id(entry)] = _constant(entry) if is_constant else _axis(unwrapped(entry))
    return _assembled({name: read[id(entry)] for name, entry in zip(names, entries, strict=True)}, form)


def _assembled(inputs: dict[str, Any], form: Form) -> Measure:
    """From an axis or a constant for each input."""
    constants = {name: each for name, each in inputs.items() if is_number(each)}
    axes = {name: each for name, each in inputs.items() if name not in constants}
    integers = tuple(
        name for name, axis in axes.items() if isinstance(axis, DiscreteAxis) and not (axis.values % 1).any()
    )
    given = Arguments(dict.fromkeys(inputs, ()), constants, integers) if constants or integers else None
    return Measure(tuple(axes.values()), tuple(axes), form, given=given)


def _constant(value: Any) -> int | float:
    """An integer stays one."""
    value = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if not (isinstance(value, Integral) or math.isfinite(value)):
        raise ValueError(f"the constant is {value}; give a finite number")
    return value if isinstance(value, int) else float(value)


def _axis(spec: Any) -> Axis:
    if isinstance(spec, Stated):
        raise TypeError(f"{type(spec).__name__} is a whole measure; give it alone, with every input in it")
    if isinstance(spec, pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset | xr.DataTree):
        raise TypeError(f"a {type(spec).__name__} is neither an interval nor a distribution. {_IF_DRAWS}")
    if _is_sequence(spec):
        if len(spec) != 2:
            raise ValueError(
                f"an interval has 2 bounds, not {len(spec)}; write (a, b), or [(a, b), (c, d)] for a box. "
                + _IF_DRAWS
            )
        if not all(map(is_number, spec)):
            raise TypeError(f"the bounds {spec!r} are not both numbers; write an interval as in (0, 1)")
        return uniform_axis(spec[0], spec[1], normalised=False)
    if isinstance(spec, type):
        call = f"{spec.__name__}.dist(...)" if hasattr(spec, "dist") else f"{spec.__name__}(...)"
        raise TypeError(f"{spec.__name__} is a class; give it its parameters, as in {call}")
    axis = pymc_axis(spec) if isinstance(spec, TensorVariable) else scipy_axis(spec)
    if axis is None:
        raise TypeError(
            f"{spec!r:.60} is neither an interval nor a distribution; give a pair of numbers (a, b), "
            "a SciPy distribution or a PyMC .dist()"
        )
    return axis


def _multivariate_normal(mean: Floats, covariance: Floats) -> Measure:
    dim = len(mean)
    _require_dimension(dim)
    names = default_names(dim)
    singular = (
        "The covariance is singular or not positive definite; integrate over fewer, independent inputs, "
        "and compute the others inside the integrand."
    )
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise ValueError(
            "The multivariate normal's mean or covariance holds NaN or inf; give finite numbers."
        )
    if np.any(np.diag(covariance) <= 0):
        raise ValueError(singular)
    sd = np.sqrt(np.diag(covariance).astype(np.float64))
    with _blaming("The measure"):
        axes = tuple(map(normal_axis, mean, sd, strict=True))
    correlation = covariance / sd / sd[:, None]
    np.fill_diagonal(correlation, 1)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
        raise ValueError("The covariance is not symmetric; if it is a Cholesky factor L, give L @ L.T.")
    if np.array_equal(correlation, np.eye(dim)):
        return Measure(axes, names, "vector")
    variances = np.linalg.eigvalsh(correlation := (correlation + correlation.T) / 2)
    if variances[0] < 1e-13 * variances[-1]:
        raise ValueError(singular)
    return Measure(axes, names, "vector", symmetric_root(correlation))
