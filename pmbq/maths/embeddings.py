"""Closed-form integrals of stationary kernels along one axis.

The measure is uniform on [0, 1] or standard normal. On an interval the kernel is integrated
against the envelope 1 + tilt·(2t − 1), and everything follows from its partial moments
Mⱼ(s) = ∫₀ˢ rʲ k(r) dr. These are incomplete gamma functions, which lose no digits at any lengthscale.
"""

import functools
import math
from collections.abc import Callable

import pytensor.tensor as pt

from pmbq.maths.tracing import Tensor

type PartialMoments = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]

_SERIES_BELOW = 2.0
_SERIES_TERMS = 22
_FRACTION_FROM = 4.0
_FRACTION_DEPTH = 24


def _lower_gamma(power: int, t: Tensor, decay: Tensor) -> Tensor:
    """∫₀ᵗ u^power·exp(−u) du, given decay = exp(−t). PyTensor's gammainc takes several times as long."""
    # Both are parts of exp's series: its tail where that is small, or else the whole less its head.
    near, terms = t < _SERIES_BELOW, [1 / math.factorial(order) for order in range(_SERIES_TERMS + 2)]
    small = pt.switch(near, t, 0.0)
    tail = small ** (power + 1) * _polynomial(terms[power + 1 :], small)
    return math.factorial(power) * pt.switch(near, decay * tail, 1 - decay * _polynomial(terms[: power + 1], t))


def _polynomial(coefficients: list[float], x: Tensor) -> Tensor:
    return functools.reduce(lambda total, each: total * x + each, reversed(coefficients))


def exp_quad_moments(profile: Tensor, s: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """M₀, M₁ and M₃ of exp(−r²/2)."""
    half_square = 0.5 * s * s
    return (
        math.sqrt(math.pi / 2) * pt.erf(s * math.sqrt(0.5)),
        -pt.expm1(-half_square),
        2 * _lower_gamma(1, half_square, pt.exp(-half_square)),
    )


def matern_moments(profile: Tensor, s: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """M₀, M₁ and M₃ of (1 + c₁r + c₂r²)·exp(−ar)."""
    a = profile[2]
    c1, c2, t = profile[0] / a, profile[1] / (a * a), a * s
    decay = pt.exp(-t)
    # gⱼ = ∫₀ᵗ uʲ exp(−u) du. Recurring downwards only adds positive terms.
    g5 = _lower_gamma(5, t, decay)
    g4 = (g5 + t**5 * decay) / 5
    g3 = _lower_gamma(3, t, decay)  # anew, so that a graph without M₃ needs no g₅
    g2 = (g3 + t * t * t * decay) / 3
    g1 = (g2 + t * t * decay) / 2
    g0 = g1 + t * decay
    return (g0 + c1 * g1 + c2 * g2) / a, (g1 + c1 * g2 + c2 * g3) / a**2, (g3 + c1 * g4 + c2 * g5) / a**4


def interval_mean(
    moments: PartialMoments, profile: Tensor, x: Tensor, lengthscale: Tensor, tilt: Tensor
) -> Tensor:
    """∫₀¹ k(x, t)·(1 + tilt·(2t − 1)) dt, for x inside the interval or outside it."""
    below, above = pt.switch(x < 0, -1, 1), pt.switch(x > 1, -1, 1)  # unlike abs, right in slope at the ends
    mass_below, first_below, _ = moments(profile, below * x / lengthscale)
    mass_above, first_above, _ = moments(profile, above * (1 - x) / lengthscale)
    mass = lengthscale * (below * mass_below + above * mass_above)
    return mass + tilt * ((2 * x - 1) * mass + 2 * lengthscale**2 * (first_above - first_below))


def interval_double(moments: PartialMoments, profile: Tensor, lengthscale: Tensor, tilt: Tensor) -> Tensor:
    """The integral of `interval_mean` against the same envelope."""
    mass, first, third = moments(profile, 1 / lengthscale)
    mass, first, third = lengthscale * mass, lengthscale**2 * first, lengthscale**4 * third
    return 2 * (mass - first) + 2 * tilt**2 * (mass / 3 - first + 2 * third / 3)


def exp_quad_normal_mean(profile: Tensor, x: Tensor, lengthscale: Tensor) -> Tensor:
    """E k(x, Z) for a standard normal Z and k = exp(−r²/2)."""
    return pt.exp(-0.5 * x * x / (1 + lengthscale**2)) / pt.sqrt(1 + 1 / lengthscale**2)


def matern_normal_mean(profile: Tensor, x: Tensor, lengthscale: Tensor) -> Tensor:
    """E k(x, Z) for a standard normal Z and k = (1 + c₁r + c₂r²)·exp(−ar)."""
    rate = profile[2] / lengthscale
    linear, quadratic = profile[0] / lengthscale, profile[1] / lengthscale**2
    total = 0
    for side in (x, -x):
        zeroth, first, second = _normal_tail_moments(side, rate)
        total += zeroth + linear * first + quadratic * second
    return total


def _normal_tail_moments(x: Tensor, rate: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """∫₀^∞ rʲ exp(−rate·r) φ(x + r) dr for j = 0, 1, 2."""
    t = rate + x
    density = pt.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    direct = t < _FRACTION_FROM

    # Each branch gets harmless inputs where it is unused: an overflow there would poison the gradient.
    low = pt.switch(direct, t, 0.0)
    zeroth = 0.5 * pt.exp(pt.switch(direct, rate * (0.5 * rate + x), 0.0)) * pt.erfc(low * math.sqrt(0.5))
    first = density - low * zeroth
    second = zeroth - low * first

    # The recurrence above cancels for large t. Run backwards, as a continued fraction, it is stable.
    high = pt.switch(direct, _FRACTION_FROM, t)
    ratio = (2 * _FRACTION_DEPTH - 1) / (pt.sqrt(high * high + 4 * _FRACTION_DEPTH - 2) + high)
    for order in range(_FRACTION_DEPTH - 1, 1, -1):
        ratio = order / (high + ratio)
    first_ratio = 1 / (high + ratio)
    far = density / (high + first_ratio)
    return (
        pt.switch(direct, zeroth, far),
        pt.switch(direct, first, far * first_ratio),
        pt.switch(direct, second, far * first_ratio * ratio),
    )
