"""Monotone maps of the inputs and of the values, between which f is a stationary Gaussian process.

Along each axis, in lengthscales, the GP sees

    u(x) = w(x) / lengthscale + focus·asinh((x − place) / width) + jump·[x > place]

On [0, 1], w ∝ log(1 + low·x) − log(1 + high·(1 − x)), which opens up a layer at either end; a lean adds to
low if it is positive, and else to high. On a normal axis, w = (exp(skew·x) − 1) / skew. Both have slope 1 in
the middle. The other two terms are a break: the first opens up a kink or a peak as w does an end, and the
second parts the two sides of a jump.

A cut is a jump across the axes. Every axis then jumps where Σ offset + slope·x + bend·x² turns positive.
For a box of 1 or −1, the greatest or the least of those terms takes the place of their sum.

A fade leaves u as it is. It multiplies the GP by an envelope, which is 1 at the place and far from it falls
as the distance to the power of −fade:

    s(x) = exp(−fade·(√(1 + asinh²((x − place) / width)) − 1))
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmbq.gp._compiled.fading import log_envelope
from pmbq.gp._compiled.warping import warp
from pmbq.gp.draws import Draw
from pmbq.gp.tracing import Tensor

CUT = ("cut_offset", "cut_slope", "cut_bend", "cut_box")
SHAPE = (
    "lengthscale",
    "stretch_low",
    "stretch_high",
    "skew",
    "break_place",
    "break_width",
    "break_focus",
    "break_jump",
    *CUT,
)
FADE = ("break_place", "break_width", "break_fade")
LINEAR, EXPONENTIAL, SQUARE = range(3)
# The most variance that an exponent's mean is raised for. A normal is no model of an exponent that is less
# known than this: its mean would rest on tails that no data support.
MOST_LOG_VARIANCE = 2.0
_SD_PER_RANGE = 0.3  # of typical values, so that curved ones keep an sd near 1


def has_cut(draw: Draw) -> Tensor:
    """Of one draw or of many. A slab that is centred on 0 has no slope, but it has a bend."""
    return (abs(draw["cut_slope"]) + abs(draw["cut_bend"])).sum(-1) > 0


def shape_of(draw: Draw) -> Tensor:
    ends = {"stretch_low": draw["lean"], "stretch_high": -draw["lean"]}
    return pt.stack(
        [draw[name] + pt.maximum(ends[name], 0) if name in ends else draw[name] for name in SHAPE]
    )


def warp_inputs(draw: Draw, points: Tensor) -> Tensor:
    """u at (axes, points)."""
    return warp(points, shape_of(draw))


def log_envelopes(draw: Draw, points: Tensor) -> Tensor:
    """log s along each of (axes, points)."""
    return log_envelope(points, pt.stack([draw[name] for name in FADE]))


def envelope(draw: Draw, points: Tensor) -> Tensor:
    """s at each of (axes, points)."""
    return pt.exp(log_envelopes(draw, points).sum(0))


def curved(values: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
    """g = log(1 + curvature·value) / rate for values in [0, 1], and its slope. Curvature 0 is no warp."""
    safe = pt.switch(curvature, curvature, 1.0)  # an unused branch must still have a gradient
    rate, inner = curved_rate(safe), 1 + curvature * values
    return pt.switch(curvature, pt.log(inner) / rate, values), pt.switch(curvature, safe / rate, 1.0) / inner


def curved_rate(curvature: Tensor) -> Tensor:
    return _SD_PER_RANGE * np.log1p(curvature)


class Link(NamedTuple):
    """f = origin + unit·ψ(centre + rate·g) in the user's units, where ψ is the identity, exp or the square.

    The methods are for arrays with a row per draw, and so is each field.
    """

    kind: Tensor
    origin: Tensor
    unit: Tensor
    centre: Tensor
    rate: Tensor

    def _columns(self) -> Link:
        return Link(*(np.asarray(each)[:, None] for each in self))

    def value(self, g: np.ndarray) -> np.ndarray:
        kind, origin, unit, centre, rate = self._columns()
        m = centre + rate * g
        with np.errstate(over="ignore"):
            np.exp(m, out=m, where=kind == EXPONENTIAL)
            return origin + unit * np.square(m, out=m, where=kind == SQUARE)

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of f, where g is normal."""
        kind, origin, unit, centre, rate = self._columns()
        m, v = centre + rate * mean, rate**2 * variance
        capped, cases = np.minimum(v, MOST_LOG_VARIANCE), [kind == EXPONENTIAL, kind == SQUARE]
        with np.errstate(over="ignore", invalid="ignore"):
            grown = np.exp(m + capped / 2)
            first = np.select(cases, [grown, m * m + v], m)
            sd = np.sqrt(np.where(cases[0], np.expm1(capped) + v - capped, v))
            sd *= np.select(cases, [grown, np.hypot(2 * m, np.sqrt(2 * v))], 1.0)
            return origin + unit * first, np.abs(unit) * sd

    def slope(self, g: np.ndarray) -> np.ndarray:
        """df / dg."""
        kind, _, unit, centre, rate = self._columns()
        m = centre + rate * g
        with np.errstate(over="ignore"):
            return unit * rate * np.select([kind == EXPONENTIAL, kind == SQUARE], [np.exp(m), 2 * m], 1.0)
