"""The integral of a warped Gaussian process, for one draw.

A warp of an input changes only that axis's kernel mean, which graded Gauss–Legendre panels give to rounding.
Under a link ψ, the integrand ψ(m) of the GP's mean m is no product. But its slope is near one: a gain times
ρ = ∏ρᵢ(xᵢ), which has kernel means too, and is exact in one dimension or where m is additive. So

    ∫ψ(m) = the part that is linear in m under ρ, from kernel means  +  a remainder, from Sobol points

and the GP's error is integrated against gain·ρ, plus the rest of the slope at the first Sobol points. Half of
the points follow ρ and half the measure, so that a peak which ρ misses is still seen.

An envelope, which comes with no link, is a factor on each axis's weights.
"""

import functools
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.stats import qmc

from pmbq.gp import algebra
from pmbq.gp._compiled import bordered, rules
from pmbq.gp.draws import Arrays, Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.tracing import Tensor, traced
from pmbq.gp.trend import Constant
from pmbq.gp.warps import (
    EXPONENTIAL,
    MOST_LOG_VARIANCE,
    SQUARE,
    Link,
    envelope,
    log_envelopes,
    shape_of,
    warp_inputs,
)

# Panels on an axis, for each node and in all: about three points a node keep the rule's error far below a
# rough kernel's own. With several axes the nodes resolve less of each.
_PANELS_PER_NODE, _FEWEST_PANELS, _MOST_PANELS = 0.4, 8, (256, 24)
_FADED_PANELS = 96  # at least, since the nodes then crowd into a part of the axis
_PANELS_PER_LENGTHSCALE = 1.5  # are enough for ExpQuad, which has no kinks at the nodes
_TAIL, _BEYOND_NODES = 6.0, 3.0  # a normal axis ends at the farther of these
# In an exponent, polynomial extrapolation can reach any height. These are in its units, but for the last.
_HEADROOM, _SURE, _DOUBTED_SDS = 1.0, 0.3, 10.0
SECOND_ORDER = 0.5  # the sd of the second-order term over its mean, as for a χ² with 8 degrees of freedom
_LEAST_ROOT = 1e-9  # of the amplitude: stands in for a mean of 0 under the square, as a unit
_POINTS, _ATOMS = 2048, 128  # an atom costs far more than a point, since it enters the variance


class Rule(NamedTuple):
    """What a rule needs besides the draw."""

    ends: Tensor  # (2, axes)
    panels: Tensor
    cube: Tensor  # (axes, points)
    ranks: Tensor  # the order of the points along each axis
    atoms: Tensor  # how many of them
    terms: Tensor  # (terms, 3): the axis of each of the trend's terms, its value at 0 and its slope
    discrete: Arrays  # any axes' own points and masses, in place of panels; the other axes have no mass there

    @classmethod
    def for_nodes(
        cls,
        nodes: np.ndarray,
        normal: np.ndarray,
        trend: Constant,
        discrete: Arrays,
        *,
        linear: bool,
        far: bool = False,
    ) -> Rule:
        """With `far`, as for a plane, g can be trusted well beyond the nodes."""
        dim, count = nodes.shape
        reach = np.maximum(np.array([-nodes.min(1), nodes.max(1)]) + _BEYOND_NODES, _TAIL).clip(
            2 * _TAIL * far, 2 * _TAIL
        )
        ends = np.where(normal, reach * [[-1], [1]], [[0.0], [1.0]])
        panels = np.clip(round(_PANELS_PER_NODE * count), _FEWEST_PANELS, _MOST_PANELS[dim > 1])
        atoms = 1 if linear else _ATOMS * (1 + (2 * count > _ATOMS))
        at_zero = trend.basis(np.zeros((dim, 1)))
        slopes = trend.basis(np.eye(dim)) - at_zero
        terms = np.column_stack([np.abs(slopes).argmax(1), at_zero, slopes.sum(1)])
        return cls(
            ends, panels, *_cube(dim, atoms if linear or dim == 1 else _POINTS), atoms, terms, discrete
        )


@functools.cache
def _cube(dim: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Two Sobol sequences in turn."""
    halves = [qmc.Sobol(dim, rng=seed).random(-(-count // 2)) for seed in range(2)]
    cube = np.ascontiguousarray(np.stack(halves, axis=1).reshape(-1, dim)[:count].T)
    return cube, cube.argsort(1).astype(float)


class Linearised(NamedTuple):
    """The mean of f under the measure, in the user's units, and the product rule that it follows."""

    mean: Tensor
    sd: Tensor
    gain: Tensor  # the user's units per unit of the rule's sum of g
    points: Tensor  # this and the next two: (axes, size)
    warped: Tensor
    weights: Tensor
    prior_variance: Tensor
    on_trend: Tensor


@traced
def kernel_mean(
    correlation: Correlation, draw: Draw, warped: Tensor, weights: Tensor, points: Tensor
) -> Tensor:
    return envelope(draw, points) * rules.kernel_mean(
        warped, weights, warp_inputs(draw, points), correlation.profile, draw["interaction"]
    )


def doubt(above: Tensor, variance: Tensor) -> Tensor:
    """What to take from an exponent this far above all that were seen, unless the GP is sure of it."""
    ops = pt if isinstance(variance, pt.TensorVariable) else np
    return ops.clip(above - _HEADROOM, 0, _DOUBTED_SDS * ops.maximum(ops.sqrt(variance) - _SURE, 0))


@traced
def integrate(
    correlation: Correlation, data: algebra.Observations, draw: Draw, link: Link, rule: Rule
) -> Linearised:
    profile, gamma, amplitude = correlation.profile, draw["interaction"], link.rate * draw["amplitude"]
    per_lengthscale = pt.switch(profile[-1], _PANELS_PER_LENGTHSCALE, np.inf)
    exponential = pt.eq(link.kind, EXPONENTIAL)
    *_, (factor, solved, values) = algebra.condition_on(correlation, data, draw)
    usual = pt.maximum(rule.panels, _FADED_PANELS * (draw["break_fade"].sum() > 0))
    panels = pt.stack([usual, per_lengthscale, exponential * link.rate * (values.max() - values.min())])
    graded = draw | {"break_focus": draw["break_focus"] + draw["break_fade"]}  # towards either
    points, plain = rules.axis_rules(data.normal, shape_of(graded), rule.ends, panels)
    shape = shape_of(draw)
    if rule.discrete:
        counted = rule.discrete["masses"][:, 0] > 0
        points, plain = _merged(counted, (rule.discrete["points"], rule.discrete["masses"]), (points, plain))
        # Between two values there is no way across a jump to be unsure of.
        shape = shape_of(draw | {"break_width": pt.switch(counted, 0.0, draw["break_width"])})
    grid, nodes = warp_inputs(draw, points), warp_inputs(draw, data.nodes)
    plain *= pt.exp(log_envelopes(draw, points))
    # The trend has no envelope, so its terms shed the mass that the weights have lost.
    faded = pt.concatenate([envelope(draw, data.nodes), pt.ones_like(data.precision) / plain.sum(1).prod()])
    level, count = link.centre + link.rate * draw["mean"], values.shape[0]
    scalars = pt.stack([gamma, level, link.kind, rule.atoms, _LEAST_ROOT * amplitude])
    weights, atoms, to_atoms, to_nodes, (volume, slope, ratio, to_rule), totals = _unpacked(
        rules.linearise(
            points,
            shape,
            grid,
            plain,
            nodes,
            rule.terms,
            amplitude * solved[:, 0] * faded,
            profile,
            scalars,
            rule.cube,
            rule.ranks,
        )
    )

    to_nodes *= faded

    # ψ is convex, so the GP's variance raises the mean, and with it the slope of an exponential.
    explained = bordered.project(factor, solved, to_atoms[:count], to_atoms[count:])[1]
    local = amplitude**2 * pt.maximum(1 - explained, 0)
    log_gain = totals[0]
    above = log_gain + pt.log(pt.abs(slope)) - link.centre - link.rate * values.max()
    believed = slope * pt.exp(exponential * -doubt(above, local))
    share = pt.switch(exponential, (volume * believed).sum() / (volume * slope).sum(), 1.0)
    slope, gain = believed / share, pt.exp(log_gain + pt.log(share))
    rise = exponential * slope * pt.expm1(pt.minimum(local, MOST_LOG_VARIANCE) / 2)
    raised = volume * (rise + pt.eq(link.kind, SQUARE) * local / gain)
    rest = volume * (slope + rise - ratio)

    # A gram is one triangle, so it counts twice, but for its diagonal.
    among = 2 * (correlation.gram(atoms, pt.zeros_like(rest), profile, gamma) * rest).sum(1) - rest
    prior, column = totals[3], to_nodes + (to_atoms * rest).sum(1)
    explained = bordered.project(factor, solved, column[:count, None], column[count:, None])[1][0]
    variance = algebra.integral_variance(data, draw, prior + (rest * (2 * to_rule + among)).sum(), explained)
    error = pt.sqrt(link.rate**2 * variance + totals[2] + (SECOND_ORDER * raised.sum()) ** 2)
    unit = link.unit * gain
    mean = link.origin + unit * (totals[1] + raised.sum())
    return Linearised(
        mean, pt.abs(unit) * error, unit * link.rate, points, grid, weights, prior, to_nodes[count:]
    )


def _merged(chosen: Tensor, *both: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """The first points and weights on the chosen axes, and the second elsewhere. Short rules end in zeros."""
    columns = pt.arange(pt.maximum(*(points.shape[1] for points, _ in both)))
    padded = []
    for points, weights in both:
        held = pt.minimum(columns, points.shape[1] - 1)
        padded.append((points[:, held], weights[:, held] * pt.eq(held, columns)))
    points, weights = (pt.switch(chosen[:, None], *pair) for pair in zip(*padded, strict=True))
    return points, weights


def _unpacked(outputs: list[Tensor]) -> tuple[Tensor, ...]:
    *whole, at_atoms, totals = outputs
    return *whole, [at_atoms[row] for row in range(4)], totals
