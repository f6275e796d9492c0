"""Turn SciPy distributions into axes."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import stats

from pmbq.gp.tracing import pytensor_flags
from pmbq.inputs import quantiles
from pmbq.inputs.axes import Axis, Floats, NormalAxis, UniformAxis
from pmbq.inputs.discrete import discrete_axis, tabulate_masses

SEVERAL = "holds several values; give a list or a dict with one scalar distribution for each axis"
MULTIVARIATE = (
    "is multivariate; only a multivariate normal is served, and only as the whole measure. Give one "
    "distribution for each input, and join dependent ones by pmbq.Correlated or give draws as pmbq.Samples"
)
INVALID = "has invalid parameters; check their order and their ranges"

_FROZEN_MULTIVARIATE_NORMAL = type(stats.multivariate_normal())
_CDF_BY_QUADRATURE = {"genhyperbolic", "geninvgauss", "norminvgauss"}  # their densities are far quicker


@contextmanager
def quiet_tails() -> Iterator[None]:
    """Silence complaints about the far tails: the table drops whatever fails there."""
    # Warning filters are global too, so threads take turns.
    with pytensor_flags(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def normal_axis(mean: float, sd: float) -> NormalAxis:
    return NormalAxis(float(mean), float(sd), f"norm({mean:g}, {sd:g})")


def uniform_axis(low: float, high: float, *, normalised: bool) -> UniformAxis:
    low, high = float(low), float(high)
    description = f"{'uniform' if normalised else ''}[{low:.12g}, {high:.12g}]"
    return UniformAxis(low, high, normalised, description)


def scipy_moments(spec: Any) -> tuple[Floats, Floats] | None:
    """Return the mean and covariance if `spec` is SciPy's multivariate normal."""
    return (spec.mean, spec.cov) if isinstance(spec, _FROZEN_MULTIVARIATE_NORMAL) else None


def scipy_axis(spec: Any) -> Axis | None:
    """Return the axis of a SciPy distribution, or None if `spec` is not one."""
    with quiet_tails():
        if isinstance(spec, stats.rv_continuous | stats.rv_discrete):
            return _frozen_axis(_freeze(spec))
        if isinstance(getattr(spec, "dist", None), stats.rv_continuous | stats.rv_discrete):
            return _frozen_axis(spec)
        if all(hasattr(spec, method) for method in ("icdf", "iccdf", "support")):
            return _new_style_axis(spec)
    if type(spec).__module__.startswith("scipy.stats") and hasattr(spec, "rvs"):
        if callable(spec):
            raise TypeError("this multivariate distribution is not frozen; call it with its parameters")
        raise ValueError(f"{type(spec).__name__.removesuffix('_frozen')} {MULTIVARIATE}")
    return None


def _freeze(family: Any) -> Any:
    # Histograms and the user's own subclasses are complete as they stand; stats.norm is a slip.
    if family.numargs == 0 and getattr(stats, family.name, None) is not family:
        return family()
    raise TypeError(f"{family.name} is not frozen; call it with its parameters, as in {family.name}(...)")


def _frozen_axis(spec: Any) -> Axis:
    family = spec.dist
    parameters = [_brief(value) for value in spec.args]
    parameters += [f"{key}={_brief(value)}" for key, value in spec.kwds.items()]
    name = type(family).__name__ if family.name == "Distribution" else family.name
    description = f"{name}({', '.join(parameters)})"
    if any(np.ndim(value) for value in (*spec.args, *spec.kwds.values())):
        raise ValueError(f"{description} {SEVERAL}")
    if isinstance(family, stats.rv_discrete):
        if hasattr(family, "xk"):  # a list of values, which need not be whole
            return discrete_axis(family.xk + (spec.support()[0] - family.xk[0]), family.pk, description)
        return _discrete_axis(spec.pmf, spec.ppf(0.5), description)
    # As floats, since float32 parameters would make SciPy work in float32.
    args, kwds = (
        [float(value) for value in spec.args],
        {key: float(value) for key, value in spec.kwds.items()},
    )
    placement = {"loc": 0.0, "scale": 1.0} | dict(zip(("loc", "scale"), args[family.numargs :], strict=False))
    loc, scale = (kwds.get(key, default) for key, default in placement.items())
    support = _checked_support(family.support(*args, **kwds), description)

    if type(family) is type(stats.norm):
        return normal_axis(loc, scale)
    if type(family) is type(stats.uniform):
        return uniform_axis(*support, normalised=True)
    if type(family) is type(stats.vonmises):  # SciPy repeats it along the whole line
        support = (loc - np.pi * scale, loc + np.pi * scale)
    return quantiles.tabulate(
        _frozen_quantile(family(*args, **kwds), support, description), support, description
    )


def _discrete_axis(mass: quantiles.Curve, median: float, description: str) -> Axis:
    if not np.isfinite(median):
        raise ValueError(f"{description} {INVALID}")
    return tabulate_masses(mass, float(median), description)


def _frozen_quantile(spec: Any, support: quantiles.Support, description: str) -> quantiles.Curve:
    def defines(method: str) -> bool:
        """Whether the family has its own formula, in one of the hooks that SciPy documents for subclasses."""
        own = getattr(type(spec.dist), method) is not getattr(stats.rv_continuous, method)
        return own and spec.dist.name not in _CDF_BY_QUADRATURE

    if defines("_ppf"):
        return quantiles.from_inverses(spec.ppf, spec.isf)
    # SciPy's generic methods solve and integrate one point at a time, which would take minutes.
    grid = quantiles.grid_around(spec.ppf([0.1, 0.5, 0.9]), support)
    if defines("_cdf"):
        return quantiles.from_cdf(spec.cdf, spec.sf, grid)
    return quantiles.from_density(spec.pdf, grid, description)


def _new_style_axis(spec: Any) -> Axis:
    description = re.sub(r",? *\n\s*(?=[])])|(?<=[([])\n\s*", "", str(spec))  # a mixture prints on many lines
    description = " ".join(description.split())
    if np.ndim(spec.support()[0]):
        raise ValueError(f"{description} {SEVERAL}")
    support = _checked_support(spec.support(), description)
    if np.isinf(spec.pdf(spec.icdf([0.3, 0.6]))).all():  # as SciPy defines a discrete one's density
        return _discrete_axis(spec.pmf, spec.icdf(0.5), description)
    if isinstance(spec, stats.Normal):
        return normal_axis(spec.mean(), spec.standard_deviation())
    if isinstance(spec, stats.Uniform):
        return uniform_axis(*support, normalised=True)
    return quantiles.tabulate(quantiles.from_inverses(spec.icdf, spec.iccdf), support, description)


def _checked_support(support: Any, description: str) -> quantiles.Support:
    low, high = map(float, support)
    if not low < high:
        raise ValueError(f"{description} {INVALID}")
    return low, high


def _brief(value: Any) -> str:
    return "[...]" if np.ndim(value) else f"{float(value):g}"
