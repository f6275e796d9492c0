"""Reference integrals by products of Gauss rules, with an order for each axis."""

import functools
import math

import numpy as np
from scipy import linalg, special, stats

from benchmarks.integrands import Integrand, from_normal_scores
from benchmarks.simulators.definition import Simulator

_ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_REACH = 7  # in sds: 3e-12 of a normal lies beyond, where some simulators are undefined
_TRIAL_POINTS = 20_000  # over the other axes, while one axis's order is sought
_MOST_TRIAL_ORDER = 64
_SIDE_ORDER = 48  # on each side of a break
_CHUNK = 2**14  # points evaluated at once


def _legendre(low, high, order: int):
    """Nodes and weights along a last axis, for intervals that may be arrays."""
    nodes, weights = special.roots_legendre(order)
    half = np.asarray((high - low) / 2)[..., None]
    return np.asarray(low)[..., None] + half * (nodes + 1), half * weights


def _own_rule(axis, order: int):
    """The Gauss rule of a bounded distribution, by Lanczos's method on a finer rule.

    That rule is in two halves, so that a symmetric triangle's peak does no harm.
    """
    edges = np.linspace(*axis.support(), 3)
    fine, weights = (each.ravel() for each in _legendre(edges[:-1], edges[1:], 2 * _ORDERS[-1]))
    centred, basis = fine - edges[1], np.sqrt(weights * axis.pdf(fine))[None]
    for _ in range(order - 1):
        vector = centred * basis[-1]
        for _ in range(2):  # once leaves too much rounding error
            vector -= basis @ vector @ basis
        basis = np.vstack([basis, vector / linalg.norm(vector)])
    nodes, vectors = linalg.eigh(basis * centred @ basis.T)
    return edges[1] + nodes, vectors[0] ** 2


@functools.cache
def _rule(axis, order: int):
    if isinstance(axis, tuple):
        return _legendre(*axis, order)
    if np.isfinite(axis.support()).all():
        return _own_rule(axis, order)
    scores, weights = special.roots_hermitenorm(order)
    kept = np.abs(scores) < _REACH
    return from_normal_scores([axis], scores[kept, None])[:, 0], weights[kept] / weights[kept].sum()


def _product_rule(f: Integrand, measure: list, orders: list[int]) -> float:
    nodes, weights = zip(*map(_rule, measure, orders, strict=True), strict=True)
    shape, parts = [len(each) for each in nodes], []
    for start in range(0, math.prod(shape), _CHUNK):
        indices = np.unravel_index(np.arange(start, min(start + _CHUNK, math.prod(shape))), shape)
        points = np.array(list(map(np.take, nodes, indices, strict=True))).T
        parts.append(math.prod(map(np.take, weights, indices, strict=True)) @ f(points))
    return math.fsum(parts)


def _without_first_input(simulator: Simulator, order: int) -> Integrand:
    """The mean over the first input, by a rule in its normal score on each side of the break."""
    first = simulator.measure[0]

    def mean(others):
        place = np.broadcast_to(simulator.break_at(*others.T), len(others))
        middle = special.ndtri(first.cdf(place)).clip(-_REACH, _REACH)
        sides = _legendre(-_REACH, middle, order), _legendre(middle, _REACH, order)
        scores, weights = (np.hstack(each) for each in zip(*sides, strict=True))
        nodes = from_normal_scores([first], scores.reshape(-1, 1))
        values = simulator.f(np.hstack([nodes, others.repeat(2 * order, axis=0)]))
        return (values.reshape(scores.shape) * weights * stats.norm.pdf(scores)).sum(axis=1)

    return mean


def _order(f: Integrand, measure: list, axis: int, tolerance: float, points: int) -> int:
    """The first order along `axis` that the next two agree with."""
    others = min(round(points ** (1 / max(len(measure) - 1, 1))), _MOST_TRIAL_ORDER)
    values = []
    for order in _ORDERS:
        orders = [order if index == axis else others for index in range(len(measure))]
        values.append(_product_rule(f, measure, orders))
        if len(values) >= 3 and np.ptp(values[-3:]) < tolerance:
            return _ORDERS[len(values) - 3]
    raise ArithmeticError(f"No order settles axis {axis}. Declare the simulator's break or its closed form.")


def integral(simulator: Simulator, tolerance: float, finer: bool = False) -> float:
    """The integral, to about `tolerance` an axis. With `finer`, every order is raised, as a check."""
    simulator = simulator.equivalent or simulator
    f, measure, points = simulator.f, simulator.measure, _TRIAL_POINTS
    if simulator.break_at:
        f, measure = _without_first_input(simulator, _SIDE_ORDER * (2 if finer else 1)), measure[1:]
        points //= 2 * _SIDE_ORDER
        if not measure:
            return float(f(np.empty((1, 0)))[0])
    orders = [simulator.order or _order(f, measure, axis, tolerance, points) for axis in range(len(measure))]
    return _product_rule(f, measure, [_ORDERS[_ORDERS.index(order) + finer] for order in orders])
