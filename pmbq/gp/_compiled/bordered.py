"""Quadratic forms in the inverse of a bordered matrix, as PyTensor operations.

    M = ⎡ gram    border′         ⎤      V = ⎡ top    ⎤
        ⎣ border  −diag(precision)⎦          ⎣ bottom ⎦

M = L·S·L′, where L is lower triangular and S is diagonal: 1 for each row of `gram`, then −1. Only the lower
triangle of `gram` is read. LAPACK sees each array transposed, and so L as an upper triangle.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from scipy.linalg.lapack import dtrtri

from pmbq.gp._compiled.lapack import LEFT, PLAIN, RIGHT, TRANSPOSED, UPPER, gemm, potrf, potri, syrk, trsm
from pmbq.gp._compiled.loops import LoopOp, loop
from pmbq.gp.tracing import Tensor


@loop
def _place(block: np.ndarray, out: np.ndarray) -> None:
    """Copy as much of `block` as fits. Numba takes seconds to compile an assignment to a slice."""
    for row in range(min(len(block), len(out))):
        source, target = block[row], out[row]
        for column in range(min(len(source), len(target))):
            target[column] = source[column]


@loop
def _add_inner(out: np.ndarray, scale: float, a: np.ndarray, b: np.ndarray) -> None:
    """out += scale·a′b, as much of it as fits."""
    rows, columns = out.shape
    gemm(PLAIN, TRANSPOSED, columns, rows, len(a), scale, b, b.shape[1], a, a.shape[1], 1.0, out, columns)


@loop
def _subtract_outer(out: np.ndarray, scale: float, a: np.ndarray, b: np.ndarray) -> None:
    """out = scale·out − ab′, as much of it as fits."""
    (rows, columns), rank = out.shape, a.shape[1]
    gemm(TRANSPOSED, PLAIN, columns, rows, rank, -1.0, b, rank, a, rank, scale, out, columns)


@loop
def _factorise(gram: np.ndarray, border: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """L, with a first column of NaN if there is none. What lies above the diagonal means nothing."""
    terms, nodes = border.shape
    size = nodes + terms
    lower, status = np.zeros((size, size)), np.zeros(2, np.int32)
    edge, corner = lower[nodes:], lower[nodes:, nodes:]
    _place(gram, lower)
    _place(border, edge)
    for term in range(terms):
        corner[term, term] = precision[term]
    potrf(UPPER, nodes, lower, size, status)
    trsm(LEFT, UPPER, TRANSPOSED, PLAIN, nodes, terms, 1.0, lower, size, edge, size)
    syrk(UPPER, TRANSPOSED, terms, nodes, 1.0, edge, size, 1.0, corner, size)
    potrf(UPPER, terms, corner, size, status[1:])
    if status[0] or status[1]:
        for row in range(size):
            lower[row, 0] = np.nan
    return lower


@loop
def _solve(lower: np.ndarray, columns: np.ndarray, how: np.uint8) -> None:
    """Multiply `columns` by the inverse of L, plain or transposed, in place."""
    size, count = columns.shape
    trsm(RIGHT, UPPER, how, PLAIN, count, size, 1.0, lower, size, columns, count)


@loop
def _stack(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    out = np.empty((len(top) + len(bottom), top.shape[1]))
    _place(top, out)
    _place(bottom, out[len(top) :])
    return out


@loop
def _forms(
    gram: np.ndarray, border: np.ndarray, precision: np.ndarray, top: np.ndarray, bottom: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    lower, whitened = _factorise(gram, border, precision), _stack(top, bottom)
    (size, count), nodes = whitened.shape, len(top)
    _solve(lower, whitened, PLAIN)
    solved, log_determinant = np.empty((size, count)), np.zeros(1)
    for row in range(size):
        log_determinant[0] += 2 * np.log(lower[row, row])
        for a in range(count):
            solved[row, a] = whitened[row, a] if row < nodes else -whitened[row, a]
    _solve(lower, solved, TRANSPOSED)

    # From the residuals that the border leaves: summing signed squares could cancel to less than 0.
    low, residual, forms = solved[nodes:], whitened[:nodes], np.zeros((count, count))
    _add_inner(residual, -1.0, lower[nodes:], low)
    _add_inner(forms, 1.0, residual, residual)
    for term in range(len(low)):
        for a in range(count):
            for b in range(count):
                crossed = low[term, a] * bottom[term, b] + bottom[term, a] * low[term, b]
                forms[a, b] += precision[term] * low[term, a] * low[term, b] + crossed
    return log_determinant, forms, lower, solved


@loop
def _forms_pullback(
    lower: np.ndarray,
    solved: np.ndarray,
    border: np.ndarray,
    by_determinant: np.ndarray,
    by_forms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The cotangent of M is by_determinant·M⁻¹ − solved·by_forms·solved′: one inverse, and a low rank."""
    (terms, nodes), (size, count), weight = border.shape, solved.shape, by_determinant[0]
    by_gram, by_border, by_top = np.zeros((nodes, nodes)), np.zeros((terms, nodes)), np.zeros((nodes, count))
    by_precision = np.zeros(terms)
    if not (weight or by_forms[0, 0] or count > 1):  # only the value is wanted
        return by_gram, by_border, by_precision, by_top
    # M⁻¹ is gram⁻¹, padded with zeros, less the outer products of the last columns of L′⁻¹.
    rank = count + terms
    columns, weighted = np.zeros((size, rank)), np.zeros((size, rank))
    for term in range(terms):
        columns[nodes + term, count + term] = 1.0
    _solve(lower, columns, TRANSPOSED)
    _place(solved, columns)
    for row in range(size):
        for a in range(count):
            for b in range(count):
                weighted[row, a] += solved[row, b] * (by_forms[a, b] + by_forms[b, a])
        for a in range(count, rank):
            weighted[row, a] = 2 * weight * columns[row, a]

    _place(weighted, by_top)
    _place(lower, by_gram)
    potri(UPPER, nodes, by_gram, nodes, np.zeros(1, np.int32))
    _subtract_outer(by_gram, 2 * weight, weighted, columns)
    _subtract_outer(by_border, 0.0, weighted[nodes:], columns)
    for term in range(terms):
        for a in range(rank):
            by_precision[term] += weighted[nodes + term, a] * columns[nodes + term, a] / 2
    # Each number below the diagonal stands for two.
    for row in range(nodes):
        by_gram[row, row] /= 2
        above = by_gram[row, row + 1 :]
        for column in range(len(above)):
            above[column] = 0.0
    return by_gram, by_border, by_precision, by_top


@loop
def _project(
    lower: np.ndarray, solved: np.ndarray, top: np.ndarray, bottom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    columns = _stack(top, bottom)
    (size, points), count = columns.shape, solved.shape[1]
    crossed, own = np.zeros((count, points)), np.zeros(points)
    _add_inner(crossed, 1.0, solved, columns)
    _solve(lower, columns, PLAIN)
    for row in range(size):
        sign = 1.0 if row < len(top) else -1.0
        for point in range(points):
            own[point] += sign * columns[row, point] * columns[row, point]
    return crossed, own


class _Forms(LoopOp):
    """(gram, border, precision, top, bottom) → log|det M| as (1,), V′M⁻¹V, L and M⁻¹V.

    Only the first two have a gradient.
    """

    function = _forms
    ndims = (1, 2, 2, 2)

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        unused = [isinstance(each.type, DisconnectedType) for each in cotangents]
        missing = [grad_not_implemented(self, *each) for each in enumerate(inputs)]
        if not all(unused[2:]):
            return missing
        given = (pt.zeros_like(outputs[index]) if unused[index] else cotangents[index] for index in (0, 1))
        return [*_FormsPullback()(*outputs[2:], inputs[1], *given), missing[4]]


class _FormsPullback(LoopOp):
    function = _forms_pullback
    ndims = (2, 2, 1, 2)


class _Project(LoopOp):
    """(L, M⁻¹V, top, bottom) → V′M⁻¹U and the diagonal of U′M⁻¹U, for the new columns U."""

    function = _project
    ndims = (2, 1)


forms = _Forms()
project = _Project()


def inverse_diagonal(lower: np.ndarray, nodes: int) -> np.ndarray:
    """The first `nodes` numbers on the diagonal of M⁻¹. For arrays only: it is not worth compiling."""
    squares = np.triu(dtrtri(lower.T)[0][:nodes]) ** 2
    return squares[:, :nodes].sum(1) - squares[:, nodes:].sum(1)
