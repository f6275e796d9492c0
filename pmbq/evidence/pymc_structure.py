"""What a PyMC model's graph tells of its posterior, at no evaluation: labels, hierarchies and order."""

import math
from itertools import chain
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import linalg

from pmbq.evidence.coordinates import Structure
from pmbq.gp.tracing import pytensor_flags
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.inputs.measure import Measure
from pmbq.inputs.pymc_internals import held_parameters, is_of_family

# Families whose last two parameters are a location and a scale, and the transform under which they are.
_LOCATION_SCALE = dict.fromkeys(("Normal", "StudentT", "Laplace", "Cauchy", "Logistic")) | {
    "LogNormal": "log"
}
_PROBES_PER_AXIS = 4  # points at which a location and a scale are fitted by planes
_DECIMALS = 9  # so that a checkpoint's structure is the same on any machine
_EXCHANGE_DRAWS = 8  # from the prior, to see if components are alike
_ORDER_DRAWS = 200_000  # and to count how often they are in order

type Shapes = dict[Any, tuple[int, ...]]  # of each free variable's value, in the order of the coordinates


@pytensor_flags()
def read_structure(model: pm.Model, shapes: Shapes, reference: Measure) -> Structure:
    return Structure(_relabellings(model, shapes), _funnel(model, shapes, reference), *_ordered_mass(model))


def _transform_name(model: pm.Model, rv: Any) -> str | None:
    return getattr(model.rvs_to_transforms[rv], "name", None)


def _relabellings(model: pm.Model, shapes: Shapes) -> list[Any]:
    """For each length of an axis, the swaps of neighbouring entries along it, in all variables at once."""
    simplexes = {rv for rv in shapes if _transform_name(model, rv) == "simplex"}
    # A simplex's coordinates sum to 0, so it leaves out the last.
    whole = {rv: (*shape[:-1], shape[-1] + 1) if rv in simplexes else shape for rv, shape in shapes.items()}

    def swapped(rv: Any, length: int, at: int) -> np.ndarray:
        size = math.prod(shapes[rv])
        units = np.eye(size).reshape(size, *shapes[rv])
        if rv in simplexes:
            units = np.concatenate([units, -units.sum(-1, keepdims=True)], -1)
        if length in whole[rv]:
            order = np.r_[:at, at + 1, at, at + 2 : length]
            units = units[(slice(None),) * (1 + whole[rv].index(length)) + (order,)]
        return (units[..., :-1] if rv in simplexes else units).reshape(size, size).T

    fixed = {whole[rv][-1] for rv in shapes if _is_ordered(model.rvs_to_transforms[rv])}
    lengths = sorted({length for shape in whole.values() for length in shape} - {1} - fixed)
    return [
        [
            linalg.block_diag(*(swapped(rv, length, at) for rv in shapes), 1.0).tolist()
            for at in range(length - 1)
        ]
        for length in lengths
    ]


def _funnel(model: pm.Model, shapes: Shapes, reference: Measure) -> list[Any]:
    """The location and log scale of each coordinate whose prior's scale is itself a parameter."""
    values, dim = [model.rvs_to_values[rv] for rv in shapes], reference.dim
    edges = np.cumsum([0, *map(math.prod, shapes.values())])
    probes = np.random.default_rng(0).standard_normal((_PROBES_PER_AXIS * (dim + 1), dim))
    rows = np.zeros((2, dim, dim + 1))
    for (rv, shape), start, stop in zip(shapes.items(), edges, edges[1:], strict=False):
        transform = _transform_name(model, rv)
        if not any(is_of_family(rv, name) and transform == own for name, own in _LOCATION_SCALE.items()):
            continue
        with interpreting():
            outputs = model.replace_rvs_by_values(held_parameters(rv)[0][-2:])
        function = pytensor.function(
            values, outputs, mode=INTERPRETED, on_unused_input="ignore", allow_input_downcast=True
        )
        found = []
        with np.errstate(all="ignore"):
            for point in reference.to_physical(probes):
                inputs = map(np.reshape, np.split(point, edges[1:-1]), shapes.values(), strict=True)
                location, scale = (np.broadcast_to(each, shape).ravel() for each in function(*inputs))
                found.append([location - reference.origin[start:stop], scale] / reference.unit[start:stop])
            location, log_scale = np.array(found)[:, 0], np.log(np.array(found)[:, 1])
        if np.isfinite([location, log_scale]).all() and np.ptp(log_scale, axis=0).all():
            parents = np.c_[probes[:, :start], np.ones(len(probes))]
            for part, each in zip(rows, (location, log_scale), strict=True):
                part[start:stop, [*range(start), dim]] = np.linalg.lstsq(parents, each)[0].T
    return (np.round(rows, _DECIMALS) + 0.0).tolist() if rows.any() else []


def _is_ordered(transform: Any) -> bool:
    parts = getattr(transform, "transform_list", [transform])
    return any(isinstance(each, pm.distributions.transforms.Ordered) for each in parts)


def _ordered_mass(model: pm.Model) -> tuple[float, float]:
    """The log of the prior's mass where the ordered variables are in order, and its standard error."""
    ordered = [rv for rv in model.free_RVs if _is_ordered(model.rvs_to_transforms[rv])]
    if not ordered:
        return 0.0, 0.0

    def is_allowed(rv: Any, value: Any) -> Any:
        return ~pt.isnan(model.rvs_to_transforms[rv].forward(value, *rv.owner.inputs)).any()

    def log_orders(rv: Any) -> float | None:
        """Exchangeable components are as likely in one order as in any other."""
        if getattr(rv.owner.op, "ndim_supp", 1) or not hasattr(rv.owner.op, "dist_params"):
            return None
        with interpreting(), np.errstate(all="ignore"):
            rising = pt.sort(rv, axis=-1)
            sortable = is_allowed(rv, rising) | is_allowed(rv, rising[..., ::-1])
            wanted = [
                rv,
                sortable,
                *(pt.broadcast_to(each, rv.shape) for each in chain(*held_parameters(rv))),
            ]
            drawn, sortable, *parameters = pm.draw(wanted, _EXCHANGE_DRAWS, random_seed=0, mode=INTERPRETED)
        alike = sortable.all() and all((each == each[..., :1]).all() for each in parameters)
        return drawn[0, ..., 0].size * math.lgamma(drawn.shape[-1] + 1) if alike else None

    exact = [log_orders(rv) for rv in ordered]
    if None not in exact:
        return -sum(filter(None, exact)), 0.0
    allowed = pt.all([is_allowed(rv, rv) for rv in ordered])
    if not (share := float(pm.draw(allowed, _ORDER_DRAWS, random_seed=0).mean())):
        raise ValueError(
            f"None of {_ORDER_DRAWS} prior draws of {[rv.name for rv in ordered]} was in order, so the prior "
            "cannot be normalised. Put priors on the first value and on the positive steps instead."
        )
    return math.log(share), math.sqrt((1 - share) / share / _ORDER_DRAWS)
