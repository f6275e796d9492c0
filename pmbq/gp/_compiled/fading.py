"""The logarithm of the envelope along each axis, as a PyTensor operation. `warps.py` has its formula.

As tensor operations, every member would pay for it on every axis.
"""

import math

import numpy as np
from pytensor.gradient import grad_not_implemented

from pmbq.gp._compiled.loops import LoopOp, loop
from pmbq.gp.tracing import Tensor

_DEEPEST = 30.0  # far below any nugget; lower still, its square could underflow


@loop
def _log_envelope(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    out = np.zeros(points.shape)
    for axis in range(len(points)):
        place, width, fade = shape[0, axis], shape[1, axis], shape[2, axis]
        for j in range(points.shape[1] * (fade > 0)):
            away = math.asinh((points[axis, j] - place) / width)
            out[axis, j] = -min(fade * (math.sqrt(1 + away * away) - 1), _DEEPEST)
    return out


@loop
def _log_envelope_pullback(points: np.ndarray, shape: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    out = np.zeros(shape.shape)
    for axis in range(len(points)):
        place, width, fade = shape[0, axis], shape[1, axis], shape[2, axis]
        for j in range(points.shape[1] * (fade > 0)):
            s = (points[axis, j] - place) / width
            away = math.asinh(s)
            root = math.sqrt(1 + away * away)
            pull = cotangent[axis, j] * (fade * (root - 1) < _DEEPEST)
            slope = pull * fade * away / (root * width * math.sqrt(1 + s * s))
            out[0, axis] += slope
            out[1, axis] += slope * s
            out[2, axis] -= pull * (root - 1)
    return out


class _LogEnvelopePullback(LoopOp):
    function = _log_envelope_pullback


class _LogEnvelope(LoopOp):
    """(axes, points), and rows for the place, the width and the fade → (axes, points)."""

    function = _log_envelope

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [grad_not_implemented(self, 0, inputs[0]), _LogEnvelopePullback()(*inputs, *cotangents)]


log_envelope = _LogEnvelope()
