"""Plain NumPy and mpmath versions of the mathematics, written apart from the package."""

import math

import mpmath
import numpy as np

EXAMPLE_INTEGRAL = 1.1433287777179366


def example(x):
    return math.exp(-(x**2) - math.sin(3 * x) ** 2)


def profile(name, r, maths=np):
    """A stationary kernel at the scaled distance r ≥ 0."""
    if name == "ExpQuad":
        return maths.exp(-(r**2) / 2)
    if name == "Matern12":
        return maths.exp(-r)
    if name == "Matern32":
        return (1 + maths.sqrt(3) * r) * maths.exp(-maths.sqrt(3) * r)
    return (1 + maths.sqrt(5) * r + 5 * r**2 / 3) * maths.exp(-maths.sqrt(5) * r)


def _breaks(centre, lengthscale, low, high):
    """Points that show the quadrature where the kernel's peak is."""
    inner = (centre + sign * lengthscale * step for sign in (-1, 1) for step in (0, 2, 10, 50))
    return sorted({mpmath.mpf(low), mpmath.mpf(high), *(each for each in inner if low < each < high)})


def kernel_mean(name, normal, x, lengthscale):
    x, lengthscale = mpmath.mpf(x), mpmath.mpf(lengthscale)

    def weight(t):
        return mpmath.npdf(t) if normal else 1

    points = (
        sorted({*_breaks(x, lengthscale, -12, 12), -4, 0, 4}) if normal else _breaks(x, lengthscale, 0, 1)
    )
    return mpmath.quad(
        lambda t: profile(name, abs(x - t) / lengthscale, mpmath) * weight(t), points, method="gauss-legendre"
    )


def double_integral(name, normal, lengthscale):
    """The kernel against the density of |X − X′|."""
    lengthscale = mpmath.mpf(lengthscale)

    def density(gap):
        return 2 * (mpmath.npdf(gap, 0, mpmath.sqrt(2)) if normal else 1 - gap)

    points = sorted({*_breaks(0, lengthscale, 0, 17), 3, 8}) if normal else _breaks(0, lengthscale, 0, 1)
    return mpmath.quad(
        lambda gap: profile(name, gap / lengthscale, mpmath) * density(gap), points, method="gauss-legendre"
    )


def grid(low, high, breaks=(), order=24):
    """Gauss-Legendre nodes and weights on [low, high], in panels that end at the breaks."""
    edges = np.unique([low, high, *(each for each in breaks if low < each < high)])
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def classical(gram, kernel_means, double, y, flat_mean_mass=None):
    """The integral's mean and variance, the log determinant and the misfit.

    The GP's mean is zero or, if the measure's mass is given, an unknown constant.
    """
    if flat_mean_mass is None:
        weights = np.linalg.solve(gram, kernel_means)
        return (
            weights @ y,
            double - weights @ kernel_means,
            np.linalg.slogdet(gram)[1],
            y @ np.linalg.solve(gram, y),
        )
    ones = np.ones((len(y), 1))
    bordered = np.block([[gram, ones], [ones.T, np.zeros((1, 1))]])
    target, padded = np.append(kernel_means, flat_mean_mass), np.append(y, 0)
    weights = np.linalg.solve(bordered, target)
    misfit = padded @ np.linalg.solve(bordered, padded)
    return weights @ padded, double - weights @ target, np.linalg.slogdet(bordered)[1], misfit


def on_unit_interval(name, x, lengthscale):
    """The Gram matrix, kernel means and double integral of a unit-amplitude kernel on [0, 1]."""
    t, w = grid(0, 1, x)
    gap, gap_weight = grid(0, 1, [0.01, 0.05, 0.2, 0.5])
    return (
        profile(name, np.abs(x[:, None] - x) / lengthscale),
        profile(name, np.abs(x[:, None] - t) / lengthscale) @ w,
        2 * (profile(name, gap / lengthscale) * (1 - gap)) @ gap_weight,
    )


def warped(x, draw):
    """Points (n, 2) on an interval and a normal axis, in the coordinates where the GP is stationary."""
    low, high, skew = draw["stretch_low"][0], draw["stretch_high"][0], draw["skew"][1]
    lean, (first, second) = draw.get("lean", [0.0])[0], x.T
    low, high = low + max(lean, 0), high + max(-lean, 0)
    if low or high:
        inside = np.clip(first, 0, 1)
        layers = np.log((1 + low * inside) / (1 + high * (1 - inside)))
        first = layers / (2 * low / (2 + low) + 2 * high / (2 + high)) + first - inside
    smooth = np.column_stack([first, (np.exp(skew * second) - 1) / skew if skew else second])
    offset = x - draw["break_place"]
    broken = (
        draw["break_focus"] * np.arcsinh(offset / draw["break_width"]) + (offset > 0) * draw["break_jump"]
    )
    return smooth / draw["lengthscale"] + broken


def envelope(x, draw):
    away = np.arcsinh((x - draw["break_place"]) / draw["break_width"])
    return np.exp((1 - np.hypot(1, away)) * draw.get("break_fade", 0.0)).prod(1)


def correlation(name, draw, a, b):
    gamma = draw["interaction"]
    plain = (1 - gamma + gamma * profile(name, np.abs(warped(a, draw)[:, None] - warped(b, draw)))).prod(2)
    return plain * np.outer(envelope(a, draw), envelope(b, draw))


def conditioned(name, draw, nodes, values, points):
    """The mean and covariance at `points` of a GP of unit amplitude with an unknown constant mean."""
    gram, ones = (
        correlation(name, draw, nodes, nodes) + 1e-14 * len(nodes) * np.eye(len(nodes)),
        np.ones((len(nodes), 1)),
    )
    cross = np.vstack([correlation(name, draw, nodes, points), np.ones(len(points))])
    gain = np.linalg.solve(np.block([[gram, ones], [ones.T, np.zeros((1, 1))]]), cross)
    return np.append(values, 0) @ gain, correlation(name, draw, points, points) - cross.T @ gain
