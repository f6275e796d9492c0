"""A posterior as an ArviZ DataTree, in the user's units."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbq.fit import nuts
from pmbq.fit.posterior import CHAINS, Posterior
from pmbq.gp.warps import CUT
from pmbq.inputs.data import Data
from pmbq.model.hyperparameters import hyperparameters_of
from pmbq.model.problem import WARPS
from pmbq.results.leave_one_out import can_leave_out, conditionals

_SAMPLE = ("chain", "draw")
_KINDS = {"diverging": bool, "n_steps": int}


def _by_chain(values: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
    return (*_SAMPLE, *dims), values.reshape(CHAINS, -1, *values.shape[1:]).copy()


def hyperparameter_draws(posterior: Posterior) -> dict[str, np.ndarray]:
    """The hyperparameters that are not fixed, in the user's units."""
    problem, draws, columns = posterior.problem, posterior.draws, {}
    for each in hyperparameters_of(problem):
        drawn = posterior.statistics["level"] if each.name == "mean" else draws[each.name]
        drawn = drawn[:, problem.specification.coarse_levels] if each.by_level else drawn
        if np.ptp(drawn, axis=0).any() and each.name not in CUT:
            columns[each.name] = np.empty(drawn.shape)
            for kernel, warp in set(zip(draws["kernel"], draws["warp"], strict=True)):
                rows, warped = (
                    (draws["kernel"] == kernel) & (draws["warp"] == warp),
                    problem.under(WARPS[warp]),
                )
                unit = each.unit(warped, problem.specification.kernels[kernel])
                columns[each.name][rows] = each.origin(warped) + unit * drawn[rows]
    if len(problem.warps) > 1:
        _along_the_tangent(posterior, columns)
    return columns


def _along_the_tangent(posterior: Posterior, columns: dict[str, np.ndarray]) -> None:
    """Put what is in an inferred warp's units into those of f, by the warp's slope at the median value."""
    problem, rows = posterior.problem, posterior.draws["warp"] > 0
    if not rows.any():
        return
    draws, median = (
        posterior.draws.take(rows),
        problem.shift + problem.scale * np.median(problem.observations.values),
    )
    _, origin, unit, centre, rate = posterior.surrogate.take(rows).link
    # Standard units cannot hold a median that is tiny beside the largest value.
    height = np.maximum((median - origin) / unit, np.finfo(float).eps * problem.scale / np.abs(unit))
    slope, at_median = unit * rate * height, (np.log(height) - centre) / rate
    columns["mean"][rows] = median + slope * (posterior.statistics["level"][rows] - at_median)
    for name in columns.keys() & {"amplitude", "noise"}:
        columns[name][rows] = np.abs(slope) * draws[name]


def _sample_coordinates(posterior: Posterior) -> dict[str, Any]:
    return {"chain": np.arange(CHAINS), "draw": np.arange(posterior.draws.count // CHAINS)}


def per_draw_dataset(posterior: Posterior, **variables: np.ndarray) -> xr.Dataset:
    """Variables with one number a draw."""
    drawn = {name: _by_chain(values) for name, values in variables.items()}
    return xr.Dataset(drawn, _sample_coordinates(posterior))


def answer_dataset(name: str, draws: np.ndarray, *labels: pd.Index | None) -> xr.Dataset:
    """Independent draws of an answer, with a further dimension for each of `labels` that is not None."""
    coordinates: dict[str, Any] = {"chain": np.arange(CHAINS), "draw": np.arange(len(draws) // CHAINS)}
    entries: dict[str, np.ndarray] = {}
    for each in labels:
        if each is not None:  # an input may have any name, so one that is taken gives way
            entries["entry" if each.name in (*_SAMPLE, name, *entries) else each.name] = each.to_numpy()
    return xr.Dataset(
        {name: _by_chain(draws, *entries)}, coordinates | entries, {"inference_library": "pmbq"}
    )


def posterior_dataset(posterior: Posterior, answer: xr.Dataset | None = None) -> xr.Dataset:
    """The hyperparameters, and the fit's own integral unless another `answer` takes its place."""
    mixture = posterior.answer
    with np.errstate(over="ignore"):  # in very large units the sd exists, and its square does not
        variance = mixture.sds**2
    integral = {
        "integral": mixture.means + mixture.sds * posterior.statistics["score"],
        "integral_mean": mixture.means,
        "integral_variance": variance,
    }
    variables = (integral if answer is None else {}) | hyperparameter_draws(posterior)
    specification = posterior.problem.specification
    dims = {each.name: ["level"] for each in hyperparameters_of(posterior.problem) if each.by_level}
    drawn = {
        name: _by_chain(values, *dims.get(name, ["axis"][: values.ndim - 1]))
        for name, values in variables.items()
    }
    axes: dict[str, Any] = {"axis": list(specification.measure.names)}
    axes |= {"level": list(specification.coarse_levels)} if dims else {}
    dataset = xr.Dataset(drawn, _sample_coordinates(posterior) | axes, {"inference_library": "pmbq"})
    return dataset if answer is None else answer.merge(dataset)


def untied(log_density: np.ndarray) -> np.ndarray:
    """Vary the twelfth digit: fixed hyperparameters give equal weights, which Pareto smoothing refuses."""
    return log_density + 1e-12 * (1 + np.abs(log_density)) * np.random.default_rng(0).random(
        log_density.shape
    )


def _pointwise_groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Each value given the others. Given itself too, a noise-free GP would only repeat it."""
    problem = posterior.problem
    held_out = conditionals(posterior.surrogate)
    # Seeded by the draws, so that a result has one DataTree, also after saving and loading.
    rng = np.random.default_rng(posterior.statistics["score"][:4].view(np.uint64))
    pointwise = {
        "log_likelihood": untied(held_out.log_density()),
        "posterior_predictive": held_out.draws(rng),
    }
    coordinates = _sample_coordinates(posterior) | {"node": problem.rows[problem.finest]}
    return {name: xr.Dataset({"y": _by_chain(each, "node")}, coordinates) for name, each in pointwise.items()}


def to_datatree(posterior: Posterior, data: Data, answer: xr.Dataset | None = None) -> xr.DataTree:
    problem, specification = posterior.problem, posterior.problem.specification
    rows = problem.rows[problem.finest]
    nodes, values = {"node": rows}, data.values[rows]
    labels = nodes | {"axis": list(specification.measure.names), "kernel_name": specification.kernel_names}
    statistics: dict[str, np.ndarray] = {
        name: posterior.statistics[name].astype(_KINDS.get(name, float))
        for name in nuts.STATISTICS
        if name in posterior.statistics
    }
    constants = {
        "X": (("node", "axis"), data.nodes[rows]),
        "kernel_weight": ("kernel_name", list(posterior.weight_by_kernel.values())),
    }
    groups = {
        "posterior": posterior_dataset(posterior, answer),
        "sample_stats": per_draw_dataset(
            posterior, **statistics, **{name: posterior.draws[name] for name in ("kernel", "warp")}
        ),
        "log_prior": per_draw_dataset(posterior, hyperparameters=posterior.statistics["log_prior"]),
        "observed_data": xr.Dataset({"y": ("node", values)}, nodes),
        "constant_data": xr.Dataset(constants, labels),
    }
    if can_leave_out(problem):
        groups |= _pointwise_groups(posterior)
    return xr.DataTree.from_dict(groups)
