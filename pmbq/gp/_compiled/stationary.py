"""Correlation matrices of the stationary kernels, as PyTensor operations.

ExpQuad and the Matérns are all k(r) = (1 + c₁r + c₂r²)·exp(−ar − br²), so one loop serves them,
with `profile` = (c₁, c₂, a, b) as data. Over axes the correlation is ∏(1 − γ + γ·k(rᵢ)), where rᵢ is the
distance between warped points.

These loops are where NUTS spends its time. Unlike the same formula in tensor operations, they
use the matrix's symmetry and need no array of size nodes × nodes × axes.
"""

import math

import numpy as np
from pytensor.gradient import grad_not_implemented

from pmbq.gp._compiled.exponential import exp_minus, fused
from pmbq.gp._compiled.loops import LoopOp, loop
from pmbq.gp.tracing import Tensor


@loop
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of `a`, in four sums, which the processor can work on side by side."""
    s0 = s1 = s2 = s3 = 0.0
    whole = len(a) // 4 * 4
    for i in range(0, whole, 4):
        s0, s1, s2, s3 = (
            s0 + a[i] * b[i],
            s1 + a[i + 1] * b[i + 1],
            s2 + a[i + 2] * b[i + 2],
            s3 + a[i + 3] * b[i + 3],
        )
    for i in range(whole, len(a)):
        s0 += a[i] * b[i]
    return s0 + s1 + s2 + s3


@loop
def _profile(r: float, c1: float, c2: float, a: float, b: float) -> tuple[float, float]:
    """The two factors of k(r)."""
    return fused(r, fused(c2, r, c1), 1.0), exp_minus(r * fused(b, r, a))


@loop
def factors_from(x: float, others: np.ndarray, profile: np.ndarray, gamma: float, out: np.ndarray) -> None:
    """1 − γ + γ·k(|x − other|) along one axis, for as many of `others` as `out` holds."""
    c1, c2, a, b = profile[0], profile[1], profile[2], profile[3]
    for j in range(len(out)):
        polynomial, decay = _profile(abs(x - others[j]), c1, c2, a, b)
        out[j] = fused(gamma * polynomial, decay, 1.0 - gamma)


@loop
def _gaps(left: np.ndarray, row: int, right: np.ndarray, count: int, out: np.ndarray) -> None:
    """One node less each of the first `count` of `right`, axis after axis: one long loop is quicker."""
    for axis in range(len(left)):
        x, start = left[axis, row], np.uint64(axis * count)
        for j in range(np.uint64(count)):
            out[start + j] = x - right[axis, j]


@loop
def _fill(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    profile: np.ndarray,
    gamma: float,
    below_diagonal: np.bool_,
) -> None:
    gaps, factors = np.empty(right.size), np.empty(right.size)
    for row in range(left.shape[1]):
        count = row if below_diagonal else right.shape[1]
        _gaps(left, row, right, count, gaps)
        factors_from(0.0, gaps, profile, gamma, factors[: count * len(left)])
        for j in range(count):
            out[row, j] = factors[j]
        for axis in range(1, len(left)):
            start = np.uint64(axis * count)
            for j in range(np.uint64(count)):
                out[row, j] *= factors[start + j]


@loop
def _cross(left: np.ndarray, right: np.ndarray, profile: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    out = np.empty((left.shape[1], right.shape[1]))
    _fill(out, left, right, profile, gamma.item(), np.bool_(False))
    return out


@loop
def _gram(nodes: np.ndarray, extra: np.ndarray, profile: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The lower triangle, with `extra` added to the diagonal."""
    out = np.zeros((len(extra), len(extra)))
    _fill(out, nodes, nodes, profile, gamma.item(), np.bool_(True))
    for row in range(len(extra)):
        out[row, row] = 1.0 + extra[row]
    return out


@loop
def _gram_pullback(
    nodes: np.ndarray, gram: np.ndarray, cotangent: np.ndarray, profile: np.ndarray, interaction: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Σ cotangent·∂K by the nodes, by `extra`, and by γ."""
    c1, c2, a, b, gamma = profile[0], profile[1], profile[2], profile[3], interaction.item()
    dim, size = nodes.shape
    by_gap, by_gamma, by_nodes = np.empty(nodes.size), np.empty(nodes.size), np.zeros(nodes.shape)
    sums, weights, by_extra = np.zeros(size), np.empty(size), np.empty(size)
    for row in range(size):
        by_extra[row] = cotangent[row, row]
        if not dot(cotangent[row, :row], cotangent[row]):  # as when only the value is wanted
            continue
        _gaps(nodes, row, nodes, row, by_gap)
        for j in range(row * dim):
            r = abs(by_gap[j])
            polynomial, decay = _profile(r, c1, c2, a, b)
            inverse = 1.0 / fused(gamma * polynomial, decay, 1.0 - gamma)
            fall = fused(polynomial, fused(2.0 * b, r, a), -fused(2.0 * c2, r, c1))
            by_gap[j] = math.copysign(gamma * fall * decay * inverse, by_gap[j])
            by_gamma[j] = fused(polynomial, decay, -1.0) * inverse
        for j in range(row):
            weights[j] = cotangent[row, j] * gram[row, j]
        for axis in range(dim):
            start = np.uint64(axis * row)
            for j in range(np.uint64(row)):
                by_nodes[axis, j] += weights[j] * by_gap[start + j]
                sums[j] += weights[j] * by_gamma[start + j]
            by_nodes[axis, row] -= dot(weights[:row], by_gap[axis * row :])
    total = np.zeros(1)
    for j in range(size):
        total[0] += sums[j]
    return by_nodes, by_extra, total


class _Cross(LoopOp):
    function = _cross


class _GramPullback(LoopOp):
    function = _gram_pullback
    ndims = (2, 1, 1)


class _Gram(LoopOp):
    function = _gram

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        nodes, _, profile, gamma = inputs
        by_nodes, by_extra, by_gamma = _GramPullback()(nodes, *outputs, *cotangents, profile, gamma)
        return [by_nodes, by_extra, grad_not_implemented(self, 2, profile), by_gamma[0]]


gram = _Gram()
cross = _Cross()
