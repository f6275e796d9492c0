"""The PyMC model of one member's hyperparameters."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmbq.gp import algebra, cuts, rules, sums
from pmbq.gp.draws import Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.tracing import Tensor, as_symbols, pytensor_flags
from pmbq.inputs.atoms import Atoms
from pmbq.model.cut_region import doubt_of_side, region_above
from pmbq.model.hyperparameters import Axes, Hyperparameter, hyperparameters_of, named
from pmbq.model.members import Member
from pmbq.model.priors import Prior
from pmbq.model.problem import Problem, snap
from pmbq.model.unexplored import Unexplored

_FLAT_SLOPE = 1e9  # amplitudes: a prior this wide leaves a plane's slopes to the data


class Inputs(NamedTuple):
    """The numbers in a model. They change from one problem to the next without changing its graph."""

    correlation: Correlation
    data: algebra.Observations
    axes: Axes
    fixed: Draw  # what each hyperparameter is where it is not free
    units: dict[str, tuple[Tensor, Tensor]]  # the origin and unit of each
    free: Draw  # for each: 1 if it has its default prior
    freedom: Tensor
    integrated: Tensor
    informative: Tensor  # 0 switches the likelihood off


class Layout(NamedTuple):
    """The free variables of a model."""

    defaults: tuple[Hyperparameter, ...]  # those that have their default priors
    given: dict[str, Any]  # each prior or variable of the user's


def describe(problem: Problem, member: Member) -> tuple[Inputs, Layout]:
    problem, kernel = problem.under(member.warp), problem.specification.kernels[member.kernel]
    data, fixed, units, free, given = problem.observations, {}, {}, {}, {}
    for each in hyperparameters_of(problem):
        stated, shape = each.stated(problem, kernel), each.shape(len(data.normal))
        origin, unit = units[each.name] = each.origin(problem), each.unit(problem, kernel)
        fixed[each.name] = (
            (stated - origin) / unit if isinstance(stated, np.ndarray) else np.full(shape, each.neutral)
        )
        free[each.name] = np.full(shape, stated is None and each.is_free(problem, member), float)
        if not (stated is None or isinstance(stated, np.ndarray)):
            given[each.name] = stated
    window = np.zeros((3, len(data.normal)))
    for _, axis, *ends in member.breaks:
        places = np.unique(snap(data.nodes[axis]))
        gaps = np.diff(places[(ends[0] <= places) & (places <= ends[1])])
        window[:, axis] = *ends, (10 * gaps).min(initial=np.ptp(ends))
        fixed["break_width"][axis] = np.ptp(ends)  # that of a jump is the gap that it lies in
    if member.sloped:
        fixed["slope"] = np.array(_FLAT_SLOPE)
    if member.cut:
        fixed |= {name: each[0] for name, each in member.cut.draws(data.normal > 0, 1).items()}
    counts = problem.freedom, problem.integrated, not problem.featureless
    inputs = Inputs(kernel.correlation, data, Axes(data.normal, *window), fixed, units, free, *counts)
    return inputs, Layout(tuple(each for each in named(free) if free[each.name].any()), given)


def add_hyperparameters(inputs: Inputs, layout: Layout, dim: Tensor, prefix: str = "") -> Draw:
    """Add the free variables to the model in context, and return the hyperparameters in standard units."""
    draw = dict(inputs.fixed)
    for each in layout.defaults:
        drawn = [one.prior(prefix + one.name, shape=one.shape(dim)) for one in each.variables]
        draw[each.name] = pt.switch(inputs.free[each.name], each.value(inputs.axes, *drawn), draw[each.name])
    for name, given in layout.given.items():
        # NAME_mean is the integral's own mean.
        label, shape = prefix + ("level" if prefix and name == "mean" else name), (dim,) * draw[name].ndim
        value = given.register(label, shape) if isinstance(given, Prior) else pt.broadcast_to(given, shape)
        origin, unit = inputs.units[name]
        draw[name] = (value - origin if name == "mean" else pt.abs(value)) / unit
    return draw


def add_likelihood(inputs: Inputs, draw: Draw, prefix: str = "") -> None:
    log_determinant, forms, _ = algebra.condition_on(inputs.correlation, inputs.data, draw)
    terms = log_determinant, forms[0, 0], algebra.log_slope(inputs.data, draw), draw["amplitude"]
    log_likelihood = algebra.log_likelihood(*terms, inputs.freedom, inputs.integrated)
    pm.Potential(prefix + "likelihood", inputs.informative * log_likelihood)


@pytensor_flags()
def add_process(problem: Problem, member: Member, prefix: str = "", *, likelihood: bool = True) -> Draw:
    """Add the hyperparameters, also in the user's units, and the likelihood to the model in context."""
    inputs, layout = describe(problem, member)
    inputs = as_symbols(inputs)
    draw = add_hyperparameters(inputs, layout, problem.specification.measure.dim, prefix)
    if likelihood:
        add_likelihood(inputs, draw, prefix)
    for each in layout.defaults:
        if each.name not in (variable.name for variable in each.variables):
            pm.Deterministic(prefix + each.name, draw[each.name] * inputs.units[each.name][1])
    return draw


@pytensor_flags()
def mean_of_f(problem: Problem, member: Member, draw: Draw, prefix: str = "") -> tuple[Tensor, Tensor]:
    """The mean and sd of f's mean under the measure, in the user's units."""
    whole, problem, kernel = problem, problem.under(member.warp), problem.specification.kernels[member.kernel]
    data, measure = problem.observations, problem.specification.measure
    normal = measure.normal
    chi_square = pm.ChiSquared(prefix + "amplitude_chi2", problem.freedom) if problem.integrated else None
    if member.has_closed_form and not measure.discrete.any():
        kernel_mean, double = kernel.embed(
            data.nodes, normal, draw["lengthscale"][None], draw["interaction"][None]
        )
        on_trend = problem.specification.trend.integral(len(normal))
        summary, _ = algebra.condition(kernel.correlation, data, draw, kernel_mean[0], double[0, 0], on_trend)
        variance = summary.variance * (1 if chi_square is None else summary.misfit / chi_square)
        return problem.shift + problem.scale * summary.mean, problem.scale * pt.sqrt(variance)
    if chi_square is not None:
        misfit = algebra.condition_on(*as_symbols((kernel.correlation, data, draw)))[1][0, 0]
        draw = draw | {"amplitude": draw["amplitude"] * pt.sqrt(misfit / chi_square)}
    if member.cut:
        surfaces = member.cut.draws(normal, count := len(member.cut.surfaces(len(normal))))
        chosen = pt.floor(count * pm.Uniform(prefix + "cut_surface")).astype(int).clip(0, count - 1)
        draw = draw | {name: pt.as_tensor(each)[chosen] for name, each in surfaces.items()}
    if measure.atoms is not None:
        points, process = measure.atoms.points.T, (kernel.correlation, data, draw, problem.link(draw))
        doubtful = doubt_of_side(surfaces, points) if member.cut else np.zeros(len(measure.atoms))
        return _sum_over_atoms(whole, measure.atoms, process, doubtful)
    trend, link = problem.specification.trend, problem.link(draw)
    rule = rules.Rule.for_nodes(
        data.nodes, normal, trend, measure.discrete_rules, linear=member.warp == "none", far=member.sloped
    )
    if not member.cut:
        return rules.integrate(kernel.correlation, data, draw, link, rule)[:2]
    below = rules.integrate(kernel.correlation, data, cuts.uncut(draw), link, rule)
    return cuts.integrate(kernel.correlation, data, draw, link, below, region_above(problem, surfaces))[:2]


def _sum_over_atoms(
    problem: Problem, atoms: Atoms, process: tuple, doubtful: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The mean from all the atoms, and the sd from the rule that stands for them."""
    known, basis = problem.known_at(atoms.points), problem.specification.trend.basis(atoms.points.T)
    f = sums.terms(*as_symbols((*process, atoms.points.T, basis))).mean
    mean = pt.switch(np.isnan(known), f, np.nan_to_num(known)) @ atoms.weights
    if not len(used := np.flatnonzero(weights := problem.open_weights())):
        return mean, pt.zeros_like(mean)
    rule = atoms.points[used].T, basis[:, used], weights[used], doubtful[used]
    return mean, sums.moments(*as_symbols((*process, *rule)))[1]


@pytensor_flags()
def add_integral(name: str, problem: Problem, mean: Tensor, sd: Tensor) -> Tensor:
    """Add the integral, in the user's units, to the model in context, given the moments of f's mean."""
    beyond = Unexplored.of(problem).integral_variance(pm.Uniform("unexplored")) if problem.has_breaks else 0.0
    mean, sd = problem.integral(mean, sd, beyond)
    mean = pm.Deterministic(f"{name}_mean", mean)
    pm.Deterministic(f"{name}_variance", sd**2)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_z"))


@pytensor_flags()
def build_models(
    problem: Problem, weights: dict[Member, float], *, integral: bool = True
) -> dict[str, pm.Model]:
    """A model under each kernel, by the kernel's name.

    Each of the kernel's members is a block of variables of its own, the likeliest with plain names. The
    integral is that of one block, chosen with the members' posterior probabilities.
    """
    models, ranked = {}, sorted(weights, key=lambda member: -weights[member])
    for index, name in enumerate(problem.specification.kernel_names):
        own = [each for each in ranked if each.kernel == index] or [Member(index, problem.warps[0])]
        own = [each for each in own if weights.get(each) and integral] or own[:1]
        with pm.Model(model=None) as models[name]:
            prefixes = ["", *(f"member{rank}_" for rank in range(2, len(own) + 1))]
            blocks = [
                (each, add_process(problem, each, at), at) for each, at in zip(own, prefixes, strict=True)
            ]
            if integral:
                means, sds = map(
                    pt.stack, zip(*(mean_of_f(problem, *block) for block in blocks), strict=True)
                )
                edges = np.cumsum([weights.get(each, 1.0) for each in own])
                chosen = (pm.Uniform("member") * edges[-1] > edges[:-1]).sum() if len(own) > 1 else 0
                add_integral("integral", problem, means[chosen], sds[chosen])
    return models
