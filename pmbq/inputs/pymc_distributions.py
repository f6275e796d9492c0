"""Turn PyMC distributions into axes, with nothing compiled."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MissingInputError
from pytensor.tensor.random.basic import MvNormalRV, NormalRV, UniformRV
from scipy.special import ndtri

from pmbq.inputs import quantiles
from pmbq.inputs.axes import Axis, DiscreteAxis, Floats, LatentAxis, at_scores
from pmbq.inputs.discrete import tabulate_masses
from pmbq.inputs.distributions import (
    INVALID,
    MULTIVARIATE,
    SEVERAL,
    normal_axis,
    quiet_tails,
    uniform_axis,
)
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.inputs.pymc_internals import (
    ParameterValueError,
    family_name,
    has_point_mass,
    held_parameters,
    random_variables,
    support_point,
)

_RANDOM_PARAMETERS = "has random or symbolic parameters; give numbers, and make each uncertain one an axis"


def unwrapped(spec: Any) -> Any:
    """The `.dist()` inside a PreliZ distribution, or else `spec` itself."""
    if not hasattr(spec, "to_pymc") or isinstance(spec, type):
        return spec
    # In a model's context PreliZ would add a variable to the model. A new thread is in no such context.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(spec.to_pymc).result()


def pymc_moments(spec: Any) -> tuple[Floats, Floats] | None:
    """Return the mean and covariance if `spec` is PyMC's multivariate normal."""
    if not (isinstance(spec, pt.TensorVariable) and spec.owner and isinstance(spec.owner.op, MvNormalRV)):
        return None
    with quiet_tails(), interpreting():
        _require_free_standing(spec)
        if spec.ndim != 1:
            raise ValueError(f"{family_name(spec)} {SEVERAL}")
        mean, covariance = _parameters(spec)
    return np.broadcast_to(mean, len(covariance)), covariance


def pymc_axis(rv: Any) -> Axis:
    """Return the axis of a `.dist()`, or of an invertible function of one."""
    with quiet_tails(), interpreting():
        _require_free_standing(rv)
        _require_scalar(rv)
        if isinstance(rv.owner.op, NormalRV):
            return normal_axis(*_parameters(rv))
        if isinstance(rv.owner.op, UniformRV):
            return uniform_axis(*_parameters(rv), normalised=True)
        family = family_name(rv)
        try:
            axis = _latent_axis(rv, family) if _is_continuous(rv) else _discrete_axis(rv, family)
        except ParameterValueError as error:
            raise ValueError(f"{family} {INVALID} ({str(error).splitlines()[0]})") from None
    # PyTensor's parameters are not always those that the user gave to PyMC, so describe by quantiles.
    low, high = axis.to_physical(at_scores(axis, ndtri(np.array([0.05, 0.95]))))
    return replace(axis, description=f"{family}(90% in [{low:.4g}, {high:.4g}])")


def _is_continuous(rv: Any) -> bool:
    return rv.dtype.startswith("float")


def _require_free_standing(rv: Any) -> None:
    variables = random_variables([rv])
    if not variables:
        raise TypeError("this tensor is not a distribution; give one such as pm.Normal.dist(0, 1)")
    for variable in variables:
        if variable.name is not None:
            raise ValueError(
                f"{variable.name!r} is a variable of a model; give a free-standing distribution with "
                f"numbers for parameters, as in pm.{family_name(variable)}.dist(...)"
            )


def _require_scalar(rv: Any) -> None:
    family = family_name(rv)
    if getattr(rv.owner.op, "ndim_supp", 0):
        raise ValueError(f"{family} {MULTIVARIATE}")
    if rv.ndim:
        raise ValueError(f"{family} {SEVERAL}")
    if family in {"Flat", "HalfFlat"}:
        raise ValueError(f"{family} is improper; give a proper distribution, or an interval (a, b)")
    if _is_continuous(rv) and has_point_mass(rv):
        raise ValueError(
            f"{family} has a point mass; give its continuous part (pm.Truncated, for instance), "
            "or censor the input inside the integrand"
        )


def _function(inputs: list[Any], outputs: list[Any], rv: Any) -> Any:
    if random_variables(outputs):
        raise ValueError(f"{family_name(rv)} {_RANDOM_PARAMETERS}")
    try:
        return pytensor.function(inputs, outputs, mode=INTERPRETED, on_unused_input="ignore")
    except MissingInputError:
        raise ValueError(f"{family_name(rv)} {_RANDOM_PARAMETERS}") from None


def _parameters(rv: Any) -> list[Any]:
    parameters, _ = held_parameters(rv)
    return [np.asarray(value, dtype=np.float64) for value in _function([], parameters, rv)()]


def _curve(method: Any, rv: Any) -> quantiles.Curve:
    """Evaluate `pm.logp` or a sibling on vectors; raises NotImplementedError where PyMC has no formula."""
    points = pt.dvector() if _is_continuous(rv) else pt.lvector()
    function = _function([points], [method(rv, points, warn_rvs=False)], rv)
    return lambda x: np.asarray(function(np.asarray(x, points.dtype))[0], dtype=np.float64)


def _landmarks(rv: Any) -> Floats:
    """Guess where the mass lies: parameters are locations, bounds and modes."""
    constants = [part.data for part in ancestors([rv]) if isinstance(part, Constant)]
    numbers = [np.ravel(data) for data in constants if isinstance(data, np.ndarray | np.number)]
    with suppress(NotImplementedError, ValueError):  # functions of a distribution have no support point
        numbers.append(np.ravel(_function([], [support_point(rv)], rv)()))
    return np.concatenate([[0.0], *numbers]).astype(np.float64)


def _log_density(rv: Any, description: str) -> quantiles.Curve:
    try:
        return _curve(pm.logp, rv)
    except NotImplementedError:
        raise ValueError(
            f"PyMC knows no density for {description}; give the distributions it is built from as axes, "
            "and combine them inside the integrand"
        ) from None


def _discrete_axis(rv: Any, description: str) -> DiscreteAxis:
    log_mass, landmarks = _log_density(rv, description), _landmarks(rv).round()
    landmarks = landmarks[np.abs(landmarks) < 2**53]
    if not np.isfinite(heights := log_mass(landmarks)).any():
        raise ValueError(f"{description} {INVALID}")
    return tabulate_masses(lambda x: np.exp(log_mass(x)), landmarks[np.nanargmax(heights)], description)


def _latent_axis(rv: Any, description: str) -> LatentAxis:
    log_density, landmarks = _log_density(rv, description), _landmarks(rv)
    support = quantiles.find_support(log_density, quantiles.grid_around(landmarks))
    if support is None:
        raise ValueError(f"{description} {INVALID}")
    quantile = _quantile(rv, log_density, quantiles.grid_around(landmarks, support), description)
    return quantiles.tabulate(quantile, support, description)


def _quantile(rv: Any, log_density: quantiles.Curve, grid: Floats, description: str) -> quantiles.Curve:
    """Use the most direct formula that PyMC has."""
    with suppress(NotImplementedError):
        inverse_cdf = _curve(pm.icdf, rv)
        return quantiles.from_inverses(inverse_cdf, lambda tail: inverse_cdf(1 - tail))
    with suppress(NotImplementedError):
        log_cdf, log_sf = _curve(pm.logcdf, rv), _curve(pm.logccdf, rv)
        return quantiles.from_cdf(lambda x: np.exp(log_cdf(x)), lambda x: np.exp(log_sf(x)), grid)
    return quantiles.from_density(lambda x: np.exp(log_density(x)), grid, description)
