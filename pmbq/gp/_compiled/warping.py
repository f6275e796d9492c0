"""The monotone warp of each input, as a PyTensor operation. `warps.py` has its formula.

As tensor operations, every axis would pay for the logarithms and exponentials of every kind of warp.
"""

import math

import numpy as np
from pytensor.gradient import grad_not_implemented

from pmbq.gp._compiled.loops import LoopOp, loop
from pmbq.gp.tracing import Tensor

_LARGEST_EXPONENT = 50.0  # points beyond it are uncorrelated with all others anyway
_SERIES_BELOW = 1e-4


@loop
def _smooth(x: float, low: float, high: float, skew: float) -> tuple[float, float, float, float]:
    """w(x), and its slopes by `low`, `high` and `skew`."""
    if skew:
        exponent = min(skew * x, _LARGEST_EXPONENT)
        grown = math.expm1(exponent)
        by_skew = (x * (1 + grown) - grown / skew) / skew if abs(exponent) > _SERIES_BELOW else x * x / 2
        return grown / skew, 0.0, 0.0, by_skew
    if not (low or high):
        return x, 0.0, 0.0, x * x / 2
    inside = min(max(x, 0.0), 1.0)
    at_low, at_high = 1 / (1 + low / 2), 1 / (1 + high / 2)
    norm = low * at_low + high * at_high
    w = (
        (math.log1p(low * inside) if low else 0.0) - (math.log1p(high * (1 - inside)) if high else 0.0)
    ) / norm
    by_low = (inside / (1 + low * inside) - w * at_low * at_low) / norm
    by_high = -((1 - inside) / (1 + high * (1 - inside)) + w * at_high * at_high) / norm
    return w + x - inside, by_low, by_high, 0.0


@loop
def _heights(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Of each point above the cut; 0 if there is none."""
    out, box = np.zeros(points.shape[1]), shape[11, 0]
    for axis in range(len(points)):
        for j in range(len(out)):
            x = points[axis, j]
            term = shape[8, axis] + x * (shape[9, axis] + x * shape[10, axis])
            out[j] = box * max(box * out[j], box * term) if box and axis else out[j] + term
    return out


@loop
def _warp(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    out, heights = np.empty(points.shape), _heights(points, shape)
    for axis in range(len(points)):
        p = shape[:, axis]
        for j in range(points.shape[1]):
            x = points[axis, j]
            out[axis, j] = _smooth(x, p[1], p[2], p[3])[0] / p[0] + p[7] * ((heights[j] or x - p[4]) > 0)
            if p[6]:
                out[axis, j] += p[6] * math.asinh((x - p[4]) / p[5])
    return out


@loop
def _warp_pullback(points: np.ndarray, shape: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    out, heights = np.zeros(shape.shape), _heights(points, shape)
    for axis in range(len(points)):
        p, by = shape[:, axis], out[:, axis]
        for j in range(points.shape[1]):
            x, pull = points[axis, j], cotangent[axis, j]
            if not pull:
                continue
            w, by_low, by_high, by_skew = _smooth(x, p[1], p[2], p[3])
            scaled = pull / p[0]
            by[0] -= scaled * w / p[0]
            by[1] += scaled * by_low
            by[2] += scaled * by_high
            by[3] += scaled * by_skew
            by[7] += pull * ((heights[j] or x - p[4]) > 0)
            if p[6]:
                s = (x - p[4]) / p[5]
                slope = pull * p[6] / (p[5] * math.sqrt(1 + s * s))
                by[4] -= slope
                by[5] -= slope * s
                by[6] += pull * math.asinh(s)
    return out


class _WarpPullback(LoopOp):
    function = _warp_pullback


class _Warp(LoopOp):
    """(axes, points), and a row for each name in `warps.SHAPE` → the warped points."""

    function = _warp

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [grad_not_implemented(self, 0, inputs[0]), _WarpPullback()(*inputs, *cotangents)]


warp = _Warp()
