"""A measure that gives a coordinate to nodes which lie beyond where a distribution is cut off."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pmbq.inputs.axes import Axis, Floats, LatentAxis
from pmbq.inputs.distributions import normal_axis, uniform_axis
from pmbq.inputs.measure import Measure
from pmbq.inputs.tables import read_data, read_outputs

_NEAR_EDGE = np.array(
    [5.0, 6.0]
)  # normal scores, between which a density has levelled off if it is cut there
_SDS_COVERED = 3.0  # the nodes lie within these


def covering(measure: Measure, X: Any, y: Any, noise: Any) -> Measure:
    """The measure itself, if it covers the nodes. Draws stay as they are, on scales that reach the nodes."""
    if not (measure.draws or any(map(_is_cut, measure.axes))):
        return measure
    unbounded = tuple(normal_axis(0, 1) if measure.draws or _is_cut(axis) else axis for axis in measure.axes)
    wide = replace(measure, axes=unbounded)
    nodes = read_data(wide, X, read_outputs(wide, X, y, noise), noise)[0]
    low, high = np.array([axis.support for axis in measure.axes]).T
    if ((low <= nodes) & (nodes <= high)).all():
        return measure
    if measure.draws:
        return measure.unbent()
    return replace(
        measure, axes=tuple(map(_cover, measure.axes, nodes.T, strict=True)), mixing=None, copula=None
    )


def _is_cut(axis: Axis) -> bool:
    """Not at a natural limit, such as the 0 of a lognormal, where a node beyond it is a slip."""
    if not isinstance(axis, LatentAxis):
        return False
    if np.isfinite(axis.support).all():
        return True
    tails = special.ndtr(-_NEAR_EDGE)
    for sign, edge in zip((-1, 1), axis.support, strict=True):
        gaps = np.abs(axis.to_physical(sign * _NEAR_EDGE) - edge)
        if np.isfinite(edge) and 0.5 < gaps[1] / tails[1] / max(gaps[0] / tails[0], np.finfo(float).tiny) < 2:
            return True
    return False


def _cover(axis: Axis, nodes: Floats) -> Axis:
    low, high = (
        min(axis.support[0], nodes.min(initial=np.inf)),
        max(axis.support[1], nodes.max(initial=-np.inf)),
    )
    if (low, high) == axis.support:
        return axis
    if np.isfinite([low, high]).all():
        return uniform_axis(low, high, normalised=True)
    span = np.append(nodes, axis.to_physical(np.array([-_SDS_COVERED, _SDS_COVERED])))
    return normal_axis((span.min() + span.max()) / 2, np.ptp(span) / (2 * _SDS_COVERED))
