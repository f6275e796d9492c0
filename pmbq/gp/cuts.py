"""The integral of a Gaussian process that jumps across a cut, for one draw. The values have no warp.

The cut is no product over the axes, so a product rule cannot follow it. With g₀ for the process below the
cut, continued above it,

    ∫g = ∫g₀, by the product rule  +  ∫(g − g₀), by Sobol points that cover what lies above
"""

from typing import NamedTuple

import pytensor.tensor as pt

from pmbq.gp import algebra
from pmbq.gp._compiled import rules
from pmbq.gp.draws import Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.rules import Linearised
from pmbq.gp.tracing import Tensor, traced
from pmbq.gp.warps import Link, warp_inputs


class Region(NamedTuple):
    """Weighted points (axes, points). One below a draw's cut adds nothing, so draws can share them."""

    points: Tensor
    replicates: Tensor  # (rules, points): the weights of independent rules, whose scatter is their error
    doubtful: Tensor  # weights where the draws' cuts disagree
    atoms: Tensor  # a few, for the variance
    weights: Tensor


def uncut(draw: Draw) -> Draw:
    return draw | {"break_jump": 0 * draw["break_jump"]}


def _both(draw: Draw, points: Tensor) -> Tensor:
    """The warped points of g, and then of g₀."""
    return pt.concatenate([warp_inputs(draw, points), warp_inputs(uncut(draw), points)], axis=1)


def _difference(pairs: Tensor) -> Tensor:
    half = pairs.shape[-1] // 2
    return pairs[..., :half] - pairs[..., half:]


@traced
def kernel_mean(
    correlation: Correlation, draw: Draw, atoms: Tensor, weights: Tensor, points: Tensor
) -> Tensor:
    """That of ∫(g − g₀)."""
    return _across(correlation, draw, atoms, weights, warp_inputs(draw, points))


def _across(correlation: Correlation, draw: Draw, atoms: Tensor, weights: Tensor, warped: Tensor) -> Tensor:
    pairs = correlation.cross(warped, _both(draw, atoms), correlation.profile, draw["interaction"])
    return (_difference(pairs) * weights).sum(1)


@traced
def integrate(
    correlation: Correlation,
    data: algebra.Observations,
    draw: Draw,
    link: Link,
    whole: Linearised,
    region: Region,
) -> Linearised:
    """From `whole`, of which only the rule counts: that of ∫g₀."""
    shape, nodes, atoms = (
        (correlation.profile, draw["interaction"]),
        warp_inputs(draw, data.nodes),
        _both(draw, region.atoms),
    )
    to_whole = rules.kernel_mean(whole.warped, whole.weights, atoms, *shape)
    among = _across(correlation, draw, region.atoms, region.weights, atoms)
    prior = whole.prior_variance + (_difference(2 * to_whole + among) * region.weights).sum()
    above = _across(correlation, draw, region.atoms, region.weights, nodes)
    column = rules.kernel_mean(whole.warped, whole.weights, nodes, *shape) + above
    _, forms, solution = algebra.condition_on(correlation, data, draw, (column, whole.on_trend))

    coefficients = solution.solved[: above.shape[0], 0]
    steps = _difference(
        (coefficients[:, None] * correlation.cross(nodes, _both(draw, region.points), *shape)).sum(0)
    )
    rests = draw["amplitude"] * ((region.replicates * steps).sum(1) - (coefficients * above).sum())
    mean = draw["mean"] + draw["amplitude"] * forms[0, 1] + rests.mean()
    variance = algebra.integral_variance(data, draw, prior, forms[1, 1]) + rests.var() / (rests.shape[0] - 3)
    # The way across is unknown too, or a kink's integral would lie at the very end of the posterior.
    variance += (draw["amplitude"] * (region.doubtful * pt.abs(steps)).sum()) ** 2
    return whole._replace(
        mean=link.origin + link.unit * mean,
        sd=link.unit * pt.sqrt(variance),
        gain=1 * link.unit,
        prior_variance=prior,
    )
