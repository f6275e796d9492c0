"""A user's PyMC model as a log joint density over flat, unconstrained coordinates."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.pytensorf import join_nonshared_inputs

from pmbq.evidence.pymc_structure import read_structure
from pmbq.gp.tracing import pytensor_flags
from pmbq.inputs.distributions import normal_axis
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.inputs.measure import Measure
from pmbq.inputs.measures import MAX_AXES

_PRIOR_DRAWS = 400  # whose quantiles only say where the search starts, so they may be rough


class ModelDensity:
    """The model's log density, with its transforms' Jacobians. It takes a keyword for each coordinate."""

    def __init__(self, function: Callable[..., np.ndarray], names: tuple[str, ...]) -> None:
        self._function, self._names = function, names
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function, self._names)

    def __call__(self, /, **point: Any) -> np.ndarray:
        # A PyTensor function keeps its working arrays between calls, so each thread needs its own.
        if not hasattr(self._threads, "function"):
            main = threading.current_thread() is threading.main_thread()
            with pytensor_flags():
                self._threads.function = self._function if main else self._function.copy()  # type: ignore[attr-defined]
        rows = np.column_stack([point[name] for name in self._names])
        return np.array([self._threads.function(row) for row in rows])


class PyMCJoint:
    """The coordinates are the model's value variables, flattened: `sigma_log__`, `beta[0]` and so on."""

    def __init__(self, model: pm.Model) -> None:
        _require_evidence(model)
        self.model = model
        drawn = _unconstrained_draws(model)
        self._shapes = {value.name: each.shape[1:] for value, each in zip(self._values, drawn, strict=True)}
        names = tuple(
            f"{name}[{', '.join(map(str, index))}]" if shape else name
            for name, shape in self._shapes.items()
            for index in np.ndindex(shape)
        )
        if len(names) > MAX_AXES:
            raise ValueError(
                f"The model has {len(names)} free parameters, far more than pmbq.evidence can serve. "
                "Integrate some out, or use pm.sample_smc, which needs many more evaluations."
            )
        columns = np.hstack([each.reshape(_PRIOR_DRAWS, -1) for each in drawn]).T
        self.reference = Measure(tuple(map(_reference_axis, names, columns, strict=True)), names, "named")
        shapes = dict(zip(model.free_RVs, self._shapes.values(), strict=True))
        self.structure = read_structure(model, shapes, self.reference)

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))  # plain pickle refuses a PyMC model

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @property
    def _values(self) -> list[Any]:
        return [self.model.rvs_to_values[rv] for rv in self.model.free_RVs]

    @cached_property
    @pytensor_flags()
    def log_density(self) -> ModelDensity:
        point = {value.name: np.zeros(self._shapes[value.name], value.dtype) for value in self._values}
        (logp,), flat = join_nonshared_inputs(point, [self.model.logp()], self._values)
        return ModelDensity(pm.compile([flat], logp, allow_input_downcast=True), self.reference.names)

    @pytensor_flags()
    def constrain(self, nodes: np.ndarray) -> dict[str, xr.DataArray]:
        """Each free variable at (nodes, coordinates), along "draw". Deterministics may be costly."""
        model = self.model
        with interpreting():
            outputs = model.replace_rvs_by_values(model.free_RVs)
        function = pytensor.function(
            self._values, outputs, mode=INTERPRETED, on_unused_input="ignore", allow_input_downcast=True
        )
        edges = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes.values()])[:-1]
        pieces = zip(np.split(nodes, edges, axis=1), self._shapes.values(), strict=True)
        inputs = [piece.reshape(len(nodes), *shape) for piece, shape in pieces]
        drawn = zip(*(function(*row) for row in zip(*inputs, strict=True)), strict=True)
        variables = {}
        for rv, values in zip(model.free_RVs, drawn, strict=True):
            named = model.named_vars_to_dims.get(rv.name, [None] * rv.ndim)
            dims = [dim or f"{rv.name}_dim_{axis}" for axis, dim in enumerate(named)]
            coords = {dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim) is not None}
            variables[rv.name] = xr.DataArray(np.array(values), coords, ["draw", *dims])
        return variables


def _require_evidence(model: pm.Model) -> None:
    if not model.free_RVs:
        raise ValueError("The model has no free variables; its log evidence is model.logp().eval().")
    if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
        raise ValueError(
            f"The variables {discrete} are discrete, and pmbq.evidence integrates over continuous ones only. "
            "Sum them out, as pm.Mixture does, or get an evidence for each of their values with pm.do."
        )
    for rv in model.free_RVs:
        if getattr(model.rvs_to_transforms[rv], "name", None) == "circular":
            raise ValueError(
                f"{rv.name!r} is an angle, so its density repeats for ever in PyMC's coordinate. Give it "
                "pm.Uniform(-pi, pi), and its log density plus log(2 pi) as a pm.Potential."
            )


def _unconstrained_draws(model: pm.Model) -> list[np.ndarray]:
    # Unordered draws have no ordered coordinate, and come back as NaN.
    with interpreting(), np.errstate(all="ignore"):
        forward = [
            rv
            if (transform := model.rvs_to_transforms[rv]) is None
            else transform.forward(rv, *rv.owner.inputs)
            for rv in model.free_RVs
        ]
        try:
            return pm.draw(forward, _PRIOR_DRAWS, random_seed=0, mode=INTERPRETED)
        except NotImplementedError as error:
            raise ValueError(
                f"The model's priors cannot be drawn from ({str(error).splitlines()[0]}). An evidence needs "
                "proper priors: replace pm.Flat and pm.HalfFlat, and give a pm.CustomDist its `random`."
            ) from None


def _reference_axis(name: str, draws: np.ndarray) -> Any:
    """A normal that is about as wide as the prior, rounded so that it is the same on any machine."""
    finite = draws[np.isfinite(draws)]
    low, middle, high = np.quantile(finite, [0.16, 0.5, 0.84]) if len(finite) > 1 else (0.0, 0.0, 0.0)
    if not high > low:
        raise ValueError(f"The prior gives {name} no spread; make it a constant, or widen its prior.")
    sd = float(f"{(high - low) / 2:.1e}")
    return normal_axis(round(middle, 1 - int(np.floor(np.log10(sd)))) + 0.0, sd)
