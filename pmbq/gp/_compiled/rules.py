"""Numerical rules for a warped Gaussian process, as PyTensor operations. `gp/rules.py` gives the method."""

import math

import numpy as np

from pmbq.gp._compiled.loops import LoopOp, loop
from pmbq.gp._compiled.stationary import dot, factors_from

_ORDER = 8
_GAUSS_POINTS, _GAUSS_WEIGHTS = (tuple(each / 2) for each in np.polynomial.legendre.leggauss(_ORDER))
# A panel is at most this many times as wide as it is far from a singular place. Its error is then 1e-9.
_GRADING = 2.0
_FINEST = 1e-15  # a narrower panel has no floats to hold
_NORMAL_SPAN, _WIDEST_ON_NORMAL = (
    7.0,
    2.0,
)  # what `panels` divides near the centre, and the limit in the tails
_WIDEST_ON_INTERVAL = 0.25
_STEEP, _LAYER = 20.0, 3.0  # in an exponent's units
# The sd of what f does between the nodes on either side of a jump, as a share of the jump. Without it a kink,
# taken for a small jump at an unknown place, would have its integral at the very end of the posterior.
TRANSITION = 0.4
# Every rule ends short of a singular end or a heavy tail. Its error there is taken as this share of what lies
# beyond the nodes where f is this many times its mean.
_CUT_SHORT, _FAR_ABOVE = 0.35, 100.0
_MOST_GRADED = 320  # panels: the four gradings of one axis, each down to `_FINEST`, and a steep exponent's
_BLOCKS = 4  # of the Sobol points, whose scatter is the rule's error
_EXPONENTIAL, _SQUARE = 1, 2


@loop
def _next_edge(x: float, end: float, normal: bool, p: np.ndarray, panels: np.ndarray) -> float:
    span, fall = _NORMAL_SPAN if normal else 1.0, panels[2]
    step = max(span / panels[0], p[0] / panels[1])
    step = min(step * (1 + x * x / 9), _WIDEST_ON_NORMAL) if normal else min(step, _WIDEST_ON_INTERVAL)
    approach = _GRADING / (1 + _GRADING)
    if fall > _STEEP:  # an exponent that falls so far makes a narrow peak, or a layer at an end
        step = min(step, span / math.sqrt(fall))
        if not normal:
            step = min(step, _GRADING * (x + _LAYER / fall), approach * (1 - x + _LAYER / fall))
    if p[1]:
        step = min(step, _GRADING * (x + 1 / p[1]))
    if p[2]:
        step = min(step, approach * (1 - x + 1 / p[2]))
    if p[6] or p[7]:
        step = min(step, (approach if x < p[4] else _GRADING) * (abs(x - p[4]) + p[5] / 2))
    if (p[6] or p[7]) and x < p[4] < end:
        end = p[4]
    edge = x + max(step, _FINEST)
    return end if edge + 1e-9 * step > end else edge


@loop
def _axis_rules(
    normal: np.ndarray, shape: np.ndarray, ends: np.ndarray, panels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dim, count = len(normal), panels[0]
    edges, most = np.empty((dim, int(8 * count) + _MOST_GRADED)), 0
    for axis in range(dim):
        edges[axis, 0], end = ends[0, axis], ends[1, axis]
        for j in range(1, edges.shape[1]):
            x = edges[axis, j - 1]
            if x < end:
                x, most = _next_edge(x, end, normal[axis] > 0, shape[:, axis], panels), max(most, j)
            edges[axis, j] = x
    points, weights = np.empty((dim, most * _ORDER)), np.empty((dim, most * _ORDER))
    for axis in range(dim):
        total = 0.0
        for j in range(most * _ORDER):
            low, high, k = edges[axis, j // _ORDER], edges[axis, j // _ORDER + 1], j % _ORDER
            x = points[axis, j] = low + (high - low) * (0.5 + _GAUSS_POINTS[k])
            weights[axis, j] = (high - low) * _GAUSS_WEIGHTS[k] * math.exp(-x * x / 2 * normal[axis])
            total += weights[axis, j]
        for j in range(most * _ORDER):
            weights[axis, j] /= total
    return points, weights


@loop
def _kernel_mean(
    grid: np.ndarray, weights: np.ndarray, points: np.ndarray, profile: np.ndarray, gamma: np.ndarray
) -> np.ndarray:
    out, row = np.ones(points.shape[1]), np.empty(grid.shape[1])
    for axis in range(len(grid)):
        # Finite differences repeat each coordinate many times, so the last two are remembered.
        last = before = (np.nan, 0.0)
        for i in range(len(out)):
            x = points[axis, i]
            if x == before[0]:
                last, before = before, last
            elif x != last[0]:
                factors_from(x, grid[axis], profile, gamma.item(), row)
                last, before = (x, dot(row, weights[axis])), last
            out[i] *= last[1]
    return out


@loop
def _on_grid(grid: np.ndarray, weights: np.ndarray, profile: np.ndarray, gamma: float) -> np.ndarray:
    """Each axis's kernel mean at its own points, from one triangle."""
    out, row = weights.copy(), np.empty(grid.shape[1])
    for axis in range(len(grid)):
        means = out[axis]
        for j in range(grid.shape[1]):
            factors_from(grid[axis, j], grid[axis], profile, gamma, row[:j])
            weight = weights[axis, j]
            for i in range(j):
                means[i] += weight * row[i]
            means[j] += dot(row[:j], weights[axis])
    return out


@loop
def _average(table: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out = weights′·table."""
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(weights)):
        for i in range(len(out)):
            out[i] += weights[j] * table[j, i]


@loop
def _across(coefficients: np.ndarray, means: np.ndarray, axis: int) -> np.ndarray:
    """The coefficients of m along one axis, once it is averaged over the others."""
    out = coefficients.copy()
    for other in range(len(means)):
        for i in range(len(out) * (other != axis)):
            out[i] *= means[other, i]
    return out


@loop
def _tilt(
    table: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, level: float, kind: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights, tilted to follow the link's slope; the mean of m under those, and of each factor."""
    dim, size, nodes = table.shape
    tilted, means = weights.copy(), np.empty((dim, nodes))
    for axis in range(dim):
        _average(table[axis], weights[axis], means[axis])
    # Each axis follows m averaged over the others as they are tilted by then, so it takes a second pass.
    for turn in range(0 if not kind else 1 if dim == 1 else 2 * dim):
        axis, effect, top, total = turn % dim, tilted[turn % dim], -np.inf, 0.0
        others = _across(coefficients, means, axis)
        for j in range(size):
            effect[j] = level + dot(table[axis, j], others)
            top = max(top, effect[j])
        for j in range(size):
            slope = (
                math.exp(max(effect[j] - top, -600.0)) if kind == _EXPONENTIAL else abs(effect[j]) + 1e-300
            )
            effect[j] = weights[axis, j] * slope
            total += effect[j]
        for j in range(size):
            effect[j] /= total
        _average(table[axis], effect, means[axis])
    return tilted, level + dot(means[0], _across(coefficients, means, 0)), means


@loop
def _transition(
    points: np.ndarray, p: np.ndarray, table: np.ndarray, tilted: np.ndarray, others: np.ndarray
) -> tuple[float, float]:
    """The size of the jump in m along one axis, and the mass around it that no node has seen."""
    size = mass = 0.0
    for j in range(len(points) - 1):
        mass += tilted[j] * (abs(points[j] - p[4]) < p[5] / 2)
        if points[j] <= p[4] < points[j + 1]:
            size = abs(dot(table[j + 1], others) - dot(table[j], others))
    return size, mass


@loop
def _extrapolated(
    grid: np.ndarray, nodes: np.ndarray, tilted: np.ndarray, weights: np.ndarray, pole: float
) -> float:
    """The share of the integral where f is far above its mean, beyond the nodes or around a pole."""
    low, high, before, after, share = np.inf, -np.inf, -np.inf, np.inf, 0.0
    for node in nodes:
        low, high = min(low, node), max(high, node)
        before, after = (max(before, node), after) if node < pole else (before, min(after, node))
    for j in range(len(grid)):
        share += max(tilted[j] - _FAR_ABOVE * weights[j], 0.0) * (
            not low <= grid[j] <= high or before < grid[j] < after
        )
    return share


@loop
def _pick(cube: np.ndarray, ranks: np.ndarray, tilted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Grid indices of Sobol points: the even ones follow the tilted weights, and the odd ones the plain."""
    picked = np.empty(cube.shape, np.int64)
    for axis in range(len(cube)):
        for parity in range(2):
            source = weights[axis] if parity else tilted[axis]
            j, below = 0, source[0]
            for rank in range(cube.shape[1]):
                point = int(ranks[axis, rank])
                if point % 2 == parity:
                    while below < cube[axis, point] and j < len(source) - 1 and weights[axis, j + 1] > 0:
                        j += 1
                        below += source[j]
                    picked[axis, point] = j
    return picked


@loop
def _linearise(
    points: np.ndarray,
    shape: np.ndarray,
    grid: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    terms: np.ndarray,
    coefficients: np.ndarray,
    profile: np.ndarray,
    scalars: np.ndarray,
    cube: np.ndarray,
    ranks: np.ndarray,
) -> tuple[np.ndarray, ...]:
    gamma, level, kind, kept = scalars[0], scalars[1], int(scalars[2]), int(scalars[3])
    (dim, size), count = grid.shape, cube.shape[1]
    # A term of the trend is a product over the axes too, so it has a column as a node does.
    table, first = np.ones((dim, size, len(coefficients))), nodes.shape[1]
    for axis in range(dim):
        for j in range(size):
            factors_from(grid[axis, j], nodes[axis], profile, gamma, table[axis, j, :first])
    for term in range(len(terms)):
        for j in range(size):
            axis = int(terms[term, 0])
            table[axis, j, first + term] = terms[term, 1] + terms[term, 2] * points[axis, j]
    tilted, centre, means = _tilt(table, weights, coefficients, level, kind)

    log_ratio, divergence = np.zeros((dim, size)), 0.0
    for axis in range(dim):
        for j in range(size):
            if weights[axis, j] > 0 and kind:
                log_ratio[axis, j] = math.log(max(tilted[axis, j] / weights[axis, j], 1e-300))
                divergence += tilted[axis, j] * log_ratio[axis, j]
    # All is in units of ψ's slope, so that nothing overflows: that is exp(log_gain)·ratio, plus a remainder.
    plain = max(abs(_tilt(table, weights, coefficients, level, 0)[1]), scalars[4]) if kind == _SQUARE else 1.0
    log_gain = centre - divergence if kind == _EXPONENTIAL else math.log(2 * plain) if kind else 0.0

    picked, product = _pick(cube, ranks, tilted, weights), np.empty(len(coefficients))
    atoms, at_atoms, blocks = np.empty((dim, kept)), np.ones((4, kept)), np.zeros(_BLOCKS)
    to_atoms, on_grid = np.empty((len(product), kept)), _on_grid(grid, tilted, profile, gamma)
    for point in range(count):
        log_rho = log_ratio[0, picked[0, point]]
        row = table[0, picked[0, point]]
        for i in range(len(product)):
            product[i] = row[i]
        for axis in range(1, dim):
            log_rho, row = log_rho + log_ratio[axis, picked[axis, point]], table[axis, picked[axis, point]]
            for i in range(len(product)):
                product[i] *= row[i]
        m, rho = level + dot(product, coefficients), math.exp(log_rho)
        share, slope, remainder = 2 / (1 + rho), rho, 0.0
        if kind == _EXPONENTIAL:
            slope = math.exp(min(m - log_gain, 300.0))
            remainder = slope - rho * (1 + m - log_gain - log_rho)
        elif kind == _SQUARE:
            slope = m / plain
            remainder = m * (slope - rho) / 2
        blocks[point * _BLOCKS // count] += share * remainder * _BLOCKS / count
        if point < kept:
            at_atoms[0, point], at_atoms[1, point], at_atoms[2, point] = share / kept, slope, rho
            for axis in range(dim):
                atoms[axis, point] = grid[axis, picked[axis, point]]
                at_atoms[3, point] *= on_grid[axis, picked[axis, point]]
            for i in range(len(product)):
                to_atoms[i, point] = product[i]

    out = np.zeros(4)
    out[0], out[3] = log_gain, 1.0
    for block in blocks:
        out[1] += block / _BLOCKS
    for block in blocks:
        out[2] += (block - out[1]) ** 2 / (_BLOCKS * (_BLOCKS - 1))
    for axis in range(dim):
        out[3] *= dot(on_grid[axis], tilted[axis])
        pole = np.inf
        for j in range(size * (shape[6, axis] > 0)):
            pole = grid[axis, j] if points[axis, j] <= shape[4, axis] else pole
        out[2] += (
            _CUT_SHORT * _extrapolated(grid[axis], nodes[axis], tilted[axis], weights[axis], pole)
        ) ** 2
        if shape[7, axis]:
            others = _across(coefficients, means, axis)
            jump, mass = _transition(points[axis], shape[:, axis], table[axis], tilted[axis], others)
            out[2] += (TRANSITION * mass * (min(jump, 2.0) if kind == _EXPONENTIAL else jump)) ** 2
    out[1] += 1.0 if kind == _EXPONENTIAL else centre / 2 if kind else centre
    return tilted, atoms, to_atoms, _across(means[0], means, 0), at_atoms, out


class _AxisRules(LoopOp):
    """(normal, shape, ends, panels) → points and weights, (axes, size). Shorter rules end in weights of 0.

    `panels` holds their usual number, the most that a lengthscale needs, and the range of any exponent.
    """

    function = _axis_rules
    ndims = (2, 2)


class _KernelMean(LoopOp):
    """(grid, weights, points, profile, γ) → the kernel mean of the product of those rules."""

    function = _kernel_mean
    ndims = (1,)


class _Linearise(LoopOp):
    """Integrate ψ(m), where m = level + Σ coefficient·(k(node, ·) or a term), and find ψ's slope.

    Returns the tilted weights; the first atoms; each node's kernel and each term at those; their means
    under the tilted rule; each atom's volume, slope, ratio ρ and kernel mean; and the log of the slope's
    unit, with the integral and its error variance in that unit, and the rule's prior variance.
    """

    function = _linearise
    ndims = (2, 2, 2, 1, 2, 1)


axis_rules = _AxisRules()
kernel_mean = _KernelMean()
linearise = _Linearise()
