"""The algebra of one Gaussian process: one draw of the hyperparameters, in standard units.

    g(x) = mean + amplitude·(h(x)′β + s(x)·GP(u(x)))

where u warps the inputs, s is an envelope, and g is f itself or a warp of it: see `warps.py`.

The trend's coefficients β are integrated out, by bordering the correlation matrix with h: see M in
`bordered.py`. A linear functional of g is then a column: its covariance with the GP at the nodes, over its
value on h. The values y, over zeros, are one more column. For functionals a and b,

    mean(a) = a′M⁻¹y,   covariance(a, b) = prior(a, b) − a′M⁻¹b,   misfit = y′M⁻¹y

Each `@traced` formula builds a graph when given symbols, and runs compiled when given arrays.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmbq.gp import levels
from pmbq.gp._compiled import bordered
from pmbq.gp.draws import Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.tracing import Tensor, traced
from pmbq.gp.trend import scores
from pmbq.gp.warps import curved, envelope, warp_inputs

_JITTER_PER_NODE = 1e-14
_NOISE_HEADROOM = 2.0  # the noise's variance levels off at 1 + exp of this times that in the middle
# The least share of that, since equal values, as in a run of zeros, would otherwise pass for exact ones.
_NOISE_FLOOR = 0.15
# A variance is a difference of two numbers near the prior variance, and is known no better than they are.
_ROUNDING = 8 * np.finfo(float).eps
# A trend can fit g to the last digit, but the rules and the tables of quantiles have this error.
RULES_ERROR = 2e-8


class Observations(NamedTuple):
    nodes: Tensor  # (axes, nodes)
    normal: Tensor  # (axes,): 1 on a normal axis, 0 on an interval
    values: Tensor
    noise_variance: Tensor  # the known part, at each node
    basis: Tensor  # (terms, nodes): the trend's h
    precision: Tensor  # (terms,): of β's prior; 0 is flat
    cells: Tensor  # where the slope of an inferred warp is taken, for each value
    log_slope: Tensor  # the mean log slope of any warp that the values have been through


class Solution(NamedTuple):
    """What conditioning leaves, to predict with."""

    factor: Tensor  # of M
    solved: Tensor  # M⁻¹ times two columns: the values', and the functional's
    values: Tensor  # g at the nodes


class Summary(NamedTuple):
    mean: Tensor  # this and the next: of the functional
    variance: Tensor
    log_determinant: Tensor
    misfit: Tensor  # the residuals' squared Mahalanobis length
    log_slope: Tensor
    level: Tensor  # the posterior mean of the constant term
    level_variance: Tensor


class Pointwise(NamedTuple):
    mean: Tensor
    variance: Tensor
    covariance: Tensor  # with the functional
    white_variance: Tensor  # what an evaluation here would add to `variance`, besides known noise


def cross(correlation: Correlation, draw: Draw, left: Tensor, right: Tensor) -> Tensor:
    """The covariance of s·GP between two sets of (axes, points)."""
    warped = warp_inputs(draw, left), warp_inputs(draw, right)
    plain = correlation.cross(*warped, correlation.profile, draw["interaction"])
    return envelope(draw, left)[:, None] * plain * envelope(draw, right)


def diagonal(correlation: Correlation, draw: Draw, points: Tensor) -> Tensor:
    """The variance of s·GP at each of (axes, points)."""
    return correlation.diagonal(points, draw["interaction"]) * envelope(draw, points) ** 2


def white_variance(data: Observations, draw: Draw, points: Tensor) -> Tensor:
    """What an evaluation adds to g, besides known noise: jitter, nugget, and the inferred noise."""
    plane = (draw["noise_slope"][:, None] * scores(points, data.normal)).sum(0)
    rise = pt.sigmoid(plane - _NOISE_HEADROOM) * (1 + np.exp(_NOISE_HEADROOM))
    roughness = _JITTER_PER_NODE * data.values.shape[0] + draw["nugget"] ** 2
    return draw["amplitude"] ** 2 * roughness + draw["noise"] ** 2 * (
        _NOISE_FLOOR + (1 - _NOISE_FLOOR) * rise
    )


def _among(
    correlation: Correlation,
    data: Observations,
    draw: Draw,
    g: Tensor,
    slope: Tensor,
    coupling: Tensor = None,
) -> tuple[Tensor, Tensor]:
    """The covariance among the values, each over its envelope, and what they show of g."""
    extra = white_variance(data, draw, data.nodes) + data.noise_variance * slope**2
    extra /= (draw["amplitude"] * envelope(draw, data.nodes)) ** 2
    if coupling is not None:
        extra, g = extra / coupling**2, g / coupling
    return correlation.gram(warp_inputs(draw, data.nodes), extra, correlation.profile, draw["interaction"]), g


def _among_levels(
    correlation: Correlation, data: Observations, draw: Draw, g: Tensor, slope: Tensor
) -> tuple[Tensor, Tensor]:
    own = levels.Coarseness.of(draw, data.basis)
    gram, seen = _among(correlation, data, draw | {"nugget": own.nugget}, g, slope, own.coupling)
    nodes = levels.error_inputs(draw, warp_inputs(draw, data.nodes))
    jitter = pt.full_like(data.values, _JITTER_PER_NODE * data.values.shape[0])
    errors = correlation.gram(nodes, jitter, correlation.profile, levels.error_interaction(draw))
    return gram + own.shared_with(own) * errors, seen


def condition_on(
    correlation: Correlation, data: Observations, draw: Draw, *functionals: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor, Solution]:
    """The log determinant, and the forms in M⁻¹ among the values and these functionals."""
    g, slope = curved(data.values, draw["curvature"])
    gram, seen = (_among_levels if levels.has_levels(draw) else _among)(correlation, data, draw, g, slope)
    values = (seen - draw["mean"]) / draw["amplitude"], pt.zeros_like(data.precision)
    top, bottom = (pt.stack(halves, axis=1) for halves in zip(values, *functionals, strict=True))
    loosened = 1 + data.precision * draw["slope"] ** 2  # this adds to each coefficient's prior variance
    # The envelope is taken out of M's rows and columns, so that the likelihood need not scale the gram.
    s = envelope(draw, data.nodes)
    log_determinant, forms, factor, solved = bordered.forms(
        gram, data.basis / s, data.precision / loosened, top / s[:, None], bottom
    )
    rows = pt.concatenate([s, pt.ones_like(data.precision)])[:, None]
    log_determinant += 2 * pt.log(s).sum()
    log_determinant += pt.log(loosened / pt.maximum(data.precision, 1)).sum()  # a pinned term adds nothing
    if levels.has_levels(draw):
        log_determinant += levels.log_determinant_of_couplings(draw, data.basis)
    return log_determinant[0], forms, Solution(factor * rows, solved / rows, g)


def log_slope(data: Observations, draw: Draw) -> Tensor:
    """The mean log of dg/dy over the values: the warp's Jacobian, up to a constant that all members share."""
    return data.log_slope + pt.log(curved(data.cells, draw["curvature"])[1]).mean()


def log_likelihood(
    log_determinant: Tensor,
    misfit: Tensor,
    log_slope: Tensor,
    amplitude: Tensor,
    freedom: Tensor,
    integrated: Tensor,
) -> Tensor:
    """The log density of the values, up to a constant that all members share.

    `freedom` counts the nodes less the trend's flat terms, which take their share of the Jacobian with them.
    `integrated` is 1 where the amplitude is integrated out under the prior 1/amplitude, and 0 where it is
    given.
    """
    scale_free = freedom * np.log(misfit + np.finfo(float).tiny)  # equal values have none
    given = misfit + 2 * freedom * np.log(amplitude)
    return freedom * log_slope - 0.5 * (log_determinant + integrated * scale_free + (1 - integrated) * given)


def _variance(prior: Tensor, explained: Tensor) -> Tensor:
    return pt.maximum(prior - explained, 0) + _ROUNDING * prior


def integral_variance(data: Observations, draw: Draw, prior: Tensor, explained: Tensor) -> Tensor:
    # The nugget is detail that the nodes do not resolve. Unlike noise, it has an integral: that of n
    # independent patches.
    patches = levels.finest_count(draw, data.basis, data.values.shape[0])
    unresolved = _variance(prior, explained) + draw["nugget"] ** 2 / patches
    return draw["amplitude"] ** 2 * unresolved + RULES_ERROR**2 * (draw["slope"] > 0)


@traced
def condition(
    correlation: Correlation,
    data: Observations,
    draw: Draw,
    kernel_mean: Tensor,
    prior_variance: Tensor,
    on_trend: Tensor,
) -> tuple[Summary, Solution]:
    """Condition on the data: a functional's moments, and what `predict` needs."""
    log_determinant, forms, solution = condition_on(correlation, data, draw, (kernel_mean, on_trend))
    mean, amplitude = draw["mean"], draw["amplitude"]
    # The constant is the last term, so its moments can be read off.
    summary = Summary(
        mean + amplitude * forms[0, 1],
        integral_variance(data, draw, prior_variance, forms[1, 1]),
        log_determinant,
        forms[0, 0],
        log_slope(data, draw),
        mean + amplitude * solution.solved[-1, 0],
        (amplitude / solution.factor[-1, -1]) ** 2,
    )
    return summary, solution


@traced
def predict(
    correlation: Correlation,
    data: Observations,
    draw: Draw,
    solution: Solution,
    points: Tensor,
    basis: Tensor,
    kernel_mean: Tensor,
) -> Pointwise:
    """The posterior of g at `points` (axes, points); `basis` is (terms, points)."""
    to_nodes = cross(correlation, draw, data.nodes, points)
    prior, amplitude = diagonal(correlation, draw, points), draw["amplitude"]
    if levels.has_levels(draw):  # g is then that of the level which `basis` marks
        own, gamma = levels.Coarseness.of(draw, basis), levels.error_interaction(draw)
        inputs = (levels.error_inputs(draw, warp_inputs(draw, each)) for each in (data.nodes, points))
        shared = levels.Coarseness.of(draw, data.basis).shared_with(own)
        to_nodes += shared * correlation.cross(*inputs, correlation.profile, gamma)
        prior += own.error_variance * correlation.diagonal(points, gamma)
    crossed, explained = bordered.project(solution.factor, solution.solved, to_nodes, basis)
    mean = draw["mean"] + amplitude * crossed[0]
    variance, covariance = (
        amplitude**2 * _variance(prior, explained),
        amplitude**2 * (kernel_mean - crossed[1]),
    )
    if not levels.has_levels(draw):
        return Pointwise(mean, variance, covariance, white_variance(data, draw, points))
    white = white_variance(data, draw | {"nugget": own.nugget}, points)
    return Pointwise(own.coupling * mean, own.coupling**2 * variance, own.coupling * covariance, white)


def node_weights(solution: Solution) -> np.ndarray:
    """The weight of g at each node in the functional's mean. For arrays only."""
    return solution.solved[: len(solution.values), 1]


def leave_one_out(draw: Draw, solution: Solution) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residual of g at each node from its prediction by the others, that prediction's sd, and g.

    With P = M⁻¹, the first two are (Py)ᵢ / Pᵢᵢ and 1 / √Pᵢᵢ. For arrays only.
    """
    count, amplitude = len(solution.values), draw["amplitude"]
    precision = bordered.inverse_diagonal(solution.factor, count)
    return amplitude * solution.solved[:count, 0] / precision, amplitude / np.sqrt(precision), solution.values
