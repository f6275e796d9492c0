"""The integral of one warped GP, against dense algebra on a fine grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pmbq.gp._compiled.warping import _warp, _warp_pullback
from pmbq.gp.warps import SHAPE
from pmbq.model.hyperparameters import complete
from pmbq.model.problem import WARPS, Problem
from pmbq.model.specification import Specification
from pmbq.surrogate import Surrogate
from pmbq.targets.integral import Integral
from tests import oracles

NAMES = ["ExpQuad", "Matern52", "Matern32", "Matern12"]
WARPED = {
    "lengthscale": [0.6, 2.5],
    "stretch_low": [300.0, 0.0],
    "stretch_high": [2.0, 0.0],
    "skew": [0.0, 0.2],
    "break_place": [0.0, 0.4],
    "break_width": [1.0, 0.1],
    "break_focus": [0.0, 0.1],
    "break_jump": [0.0, 0.0],
}


@given(st.integers(0, 999))
def test_the_warp_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    draw = {name: np.array(WARPED.get(name, [0.0, 0.0])) * rng.lognormal(0, 0.5, 2) for name in SHAPE}
    draw["break_jump"] = np.array([0.0, rng.random()])
    points, shape = np.array([rng.uniform(-0.2, 1.2, 9), rng.normal(size=9)]), np.array(list(draw.values()))
    assert pytest.approx(oracles.warped(points.T, draw), rel=1e-10) == _warp(points, shape).T
    cotangent, move = rng.normal(size=points.shape), 1e-6 * shape * rng.normal(size=shape.shape)
    change = (cotangent * (_warp(points, shape + move) - _warp(points, shape - move))).sum() / 2
    assert (_warp_pullback(points, shape, cotangent) * move).sum() == pytest.approx(
        change, rel=1e-4, abs=1e-11
    )


@pytest.mark.parametrize("kernel", [0, 2])
@pytest.mark.parametrize("warp", WARPS)
def test_the_moments_agree_with_a_fine_grid(warp, kernel):
    rng = np.random.default_rng(0)
    nodes = np.column_stack([rng.random(40) ** 2, 1.5 * rng.normal(size=40)])
    y = np.exp(0.4 * nodes[:, 1] * (1 + 0.5 * nodes[:, 0])) / (0.2 + nodes[:, 0])
    specification = Specification.read([(0, 1), stats.norm()], warp="sqrt" if warp == "sqrt" else None)
    problem = Problem.build(specification, specification.read_data(nodes, y))
    draw = WARPED | {"interaction": 0.7, "amplitude": 0.5, "curvature": 20.0 * (warp == "curved")}
    draws = {
        name: np.array([each])
        for name, each in (draw | {"kernel": kernel, "warp": WARPS.index(warp)}).items()
    }
    (rule,) = Integral().linearised(Surrogate(problem, complete(draws)), rng).functional.each

    # The same GP, on values under the warp and in its own units.
    low, span = y.min(), np.ptp(y)
    g = {"none": y, "log": np.log(y), "sqrt": np.sqrt(y), "curved": np.log1p(20 * (y - low) / span)}[warp]
    sd = 0.5 * (0.3 * np.log(21) if warp == "curved" else g.std())
    axes = (
        oracles.grid(0, 1, np.geomspace(3e-3, 0.7, 6), 7),
        oracles.grid(-7, 7, [-4, -2, -1, 0, 0.3, 0.5, 1, 2, 4], 7),
    )
    points = np.stack(np.meshgrid(axes[0][0], axes[1][0], indexing="ij"), -1).reshape(-1, 2)
    weights = np.outer(axes[0][1], axes[1][1] * stats.norm.pdf(axes[1][0])).ravel()
    mean, covariance = oracles.conditioned(NAMES[kernel], draw, nodes, g, points)
    local = sd**2 * np.diag(covariance)
    grown = np.exp(mean + local / 2) if warp in ("log", "curved") else None
    f, slope = {
        "none": lambda: (mean, 1.0),
        "log": lambda: (grown, grown),
        "sqrt": lambda: (mean**2 + local, 2 * mean),
        "curved": lambda: (low + span * (grown - 1) / 20, span * grown / 20),
    }[warp]()
    exact_sd = sd * np.sqrt((weights * slope) @ covariance @ (weights * slope))
    assert rule.mean == pytest.approx(weights @ f, abs=(0.02 if warp == "none" else 0.5) * exact_sd)
    # The rule's own error is part of its sd.
    assert 0.9 < rule.sd / exact_sd < (1.1 if warp == "none" else 1.5)
    assert exact_sd < 0.03 * rule.mean
