"""A weighted sum of f over given points, for one draw.

Its mean is exact under any link. Its variance is to first order in the GP's error, as in `rules.py`.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmbq.gp import algebra, levels
from pmbq.gp._compiled import bordered
from pmbq.gp._compiled.rules import TRANSITION
from pmbq.gp.cuts import uncut
from pmbq.gp.draws import Draw
from pmbq.gp.kernels import Correlation
from pmbq.gp.rules import SECOND_ORDER, doubt
from pmbq.gp.tracing import Tensor, traced
from pmbq.gp.warps import EXPONENTIAL, MOST_LOG_VARIANCE, SQUARE, Link, envelope, has_cut, warp_inputs

_LARGEST_EXPONENT = 700.0
_CLEAR = 1e-7  # of a node, in standard coordinates: a point on its very line is not between two nodes


class Terms(NamedTuple):
    """At each point, in the user's units."""

    mean: Tensor  # of f
    slope: Tensor  # its mean slope by g
    raised: Tensor  # what the GP's variance adds to the mean


def _terms(
    correlation: Correlation,
    data: algebra.Observations,
    draw: Draw,
    link: Link,
    points: Tensor,
    basis: Tensor,
) -> tuple[Terms, algebra.Solution]:
    *_, solution = algebra.condition_on(correlation, data, draw)
    crossed, explained = bordered.project(
        solution.factor, solution.solved, algebra.cross(correlation, draw, data.nodes, points), basis
    )
    m = link.centre + link.rate * (draw["mean"] + draw["amplitude"] * crossed[0])
    prior = algebra.diagonal(correlation, draw, points)
    variance = (link.rate * draw["amplitude"]) ** 2 * pt.maximum(prior - explained, 0)
    believed = m - doubt(m - link.centre - link.rate * solution.values.max(), variance)
    grown = pt.exp(pt.minimum(believed, _LARGEST_EXPONENT))
    rise = grown * pt.expm1(pt.minimum(variance, MOST_LOG_VARIANCE) / 2)

    def by_link(exponential: Tensor, square: Tensor, linear: Tensor) -> Tensor:
        other = pt.switch(pt.eq(link.kind, SQUARE), square, linear)
        return link.unit * pt.switch(pt.eq(link.kind, EXPONENTIAL), exponential, other)

    raised = by_link(rise, variance, 0.0)
    mean, slope = link.origin + by_link(grown, m * m, m) + raised, by_link(grown + rise, 2 * m, 1.0)
    return Terms(mean, link.rate * slope, raised), solution


@traced
def terms(
    correlation: Correlation,
    data: algebra.Observations,
    draw: Draw,
    link: Link,
    points: Tensor,
    basis: Tensor,
) -> Terms:
    """At (axes, points); `basis` is the trend's (terms, points)."""
    return _terms(correlation, data, draw, link, points, basis)[0]


def _sides(data: algebra.Observations, draw: Draw, points: Tensor) -> Tensor:
    """On each axis, 1 or −1 where a point lies below or above the break with no node between, and else 0."""
    place = draw["break_place"][:, None]
    low = pt.switch(data.nodes <= place, data.nodes, -np.inf).max(1, keepdims=True)
    high = pt.switch(data.nodes > place, data.nodes, np.inf).min(1, keepdims=True)
    return (points > low + _CLEAR) * (points < high - _CLEAR) * pt.switch(points > place, -1.0, 1.0)


@traced
def moments(
    correlation: Correlation,
    data: algebra.Observations,
    draw: Draw,
    link: Link,
    points: Tensor,
    basis: Tensor,
    weights: Tensor,
    doubtful: Tensor,
) -> tuple[Tensor, Tensor]:
    """The mean and sd of Σ weight·f(point), in the user's units. This costs the square of the points.

    If the draw has a cut, `doubtful` is the share of the step across it that is unknown at each point.
    """
    at, solution = _terms(correlation, data, draw, link, points, basis)
    gain = pt.maximum(pt.abs(weights * at.slope).sum(), np.finfo(float).tiny)
    shares, warped = weights * at.slope / gain, warp_inputs(draw, points)
    # The gram is one triangle, and so half the work. Its diagonal then counts twice.
    among = correlation.gram(warped, pt.zeros_like(shares), correlation.profile, draw["interaction"])
    faded = shares * envelope(draw, points)
    prior = 2 * faded @ (among @ faded) - faded @ faded
    to_nodes = algebra.cross(correlation, draw, data.nodes, points)
    column = to_nodes @ shares
    explained = bordered.project(
        solution.factor, solution.solved, column[:, None], (basis @ shares)[:, None]
    )[1]
    # The nugget has no more independent patches than there are points.
    patches = levels.finest_count(draw, data.basis, data.values.shape[0])
    few = pt.maximum(shares @ shares - 1 / patches, 0) * (draw["amplitude"] * draw["nugget"]) ** 2
    variance = algebra.integral_variance(data, draw, prior, explained[0]) + few
    # As in `rules.py` and `cuts.py`, the way across is unknown between the nodes on either side.
    cut, above = has_cut(draw), (warped - warp_inputs(uncut(draw), points))[0] > 0
    sides = pt.switch(cut, 1.0 - 2.0 * above, _sides(data, draw, points))
    moved = warp_inputs(draw, data.nodes), warped + draw["break_jump"][:, None] * sides
    change = correlation.cross(*moved, correlation.profile, draw["interaction"]) - to_nodes
    jumps = draw["amplitude"] * solution.solved[: data.values.shape[0], 0] @ change
    jumps *= draw["break_jump"].sum() > 0  # `moved` has no envelope, and a draw with a jump has none either
    variance += (pt.switch(cut, doubtful, TRANSITION) * pt.abs(shares * jumps)).sum() ** 2
    return weights @ at.mean, gain * pt.sqrt(variance + (SECOND_ORDER * (weights @ at.raised) / gain) ** 2)
