"""Draws of the integrand from the prior, to judge a model before any evaluation is spent."""

from dataclasses import replace

import numpy as np
import pymc as pm

from pmbq.gp import algebra
from pmbq.gp.draws import Draw, Draws
from pmbq.gp.kernels import Kernel
from pmbq.gp.runtime import one_blas_thread, require_draws
from pmbq.gp.warps import CUT
from pmbq.inputs.data import Data
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.inputs.tables import MAX_NODES
from pmbq.model.cuts import CUT_ODDS, allows_cuts, hyperparameters, prior_surfaces
from pmbq.model.members import BREAK_CHANCE, FADE_ODDS, Break, Member, allows_fades, usual_stretch
from pmbq.model.problem import Problem
from pmbq.model.pymc_model import add_process
from pmbq.model.specification import Specification


@one_blas_thread
def draw_integrands(
    specification: Specification, nodes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(draws, nodes), in the user's units and without noise."""
    require_draws(count)
    if not 0 < len(nodes) <= MAX_NODES:
        raise ValueError(f"X has {len(nodes)} points; give from 1 to {MAX_NODES}.")
    problem = _without_values(specification, nodes)
    chosen = rng.integers(len(specification.kernels), size=count)
    out, unwarped = np.empty((count, len(nodes))), specification.warp in (None, "none")
    for index, kernel in enumerate(specification.kernels):
        if (rows := np.flatnonzero(chosen == index)).size:
            out[rows] = [
                _path(problem, kernel, draw, rng)
                for draw in _hyperparameters(problem, index, len(rows), rng, unwarped).each()
            ]
    return {"log": np.exp, "sqrt": np.square}.get(specification.warp or "", np.asarray)(out)


def _without_values(specification: Specification, nodes: np.ndarray) -> Problem:
    """A problem on these nodes whose values are in the user's units, with 1 for a default amplitude."""
    blank = np.zeros(len(nodes))
    # Noise keeps repeated nodes.
    problem = Problem.build(replace(specification, warp="none"), Data(nodes, blank, noise=blank + 1))
    observations = problem.observations._replace(values=blank, noise_variance=blank)
    return replace(problem, observations=observations, shift=0.0, scale=1.0, integrated=True)


def _hyperparameters(
    problem: Problem, kernel: int, count: int, rng: np.random.Generator, unwarped: bool
) -> Draws:
    """Draws of the member that has everything, with what each draw's own member lacks switched off."""
    measure, flexible = problem.specification.measure, problem.specification.flexible
    whole = 1 - sum(BREAK_CHANCE.values())
    chances = BREAK_CHANCE | {"fade": FADE_ODDS * whole * (unwarped and allows_fades(problem))}
    breaks = tuple(Break(kind, axis, 0.0, 1.0) for kind in chances for axis in range(measure.dim * flexible))
    with interpreting(), pm.Model(model=None):
        symbols = add_process(
            problem, Member(kernel, "none", flexible * usual_stretch(measure.dim), breaks), likelihood=False
        )
        # PyMC drops the axis of draws when there is only one.
        columns = pm.draw(list(symbols.values()), count + 1, random_seed=rng, mode=INTERPRETED)
    draws = Draws(zip(symbols, columns, strict=True)).take(slice(count))
    stretched, axis = (
        rng.random((count, 1)) < 0.5,
        rng.integers(measure.dim, size=(count, 1)) == range(measure.dim),
    )
    odds = np.array([*chances.values(), whole])
    kind = rng.choice([*chances, ""], (count, 1), p=odds / odds.sum())
    cut = (
        (rng.random((count, 1)) < CUT_ODDS / (1 + CUT_ODDS))
        & (unwarped and allows_cuts(problem))
        & (kind == "")
    )
    surfaces = np.zeros((count, 2 + 2 * measure.dim))
    if cut.any():
        surfaces = prior_surfaces(measure.normal, count, rng)
    shapes = hyperparameters(surfaces, measure.normal)
    return draws.replace(
        **{name: shapes[name] * cut for name in CUT},
        **{name: draws[name] * stretched for name in ("stretch_low", "stretch_high", "lean", "skew")},
        break_place=measure.from_unit_cube(draws["break_place"]),
        break_jump=draws["break_jump"] * axis * (kind == "jump") + shapes["break_jump"] * cut,
        break_focus=draws["break_focus"] * axis * (kind == "kink"),
        break_fade=draws["break_fade"] * axis * (kind == "fade"),
        noise=0 * draws["noise"],
        kernel=np.full(count, kernel),
        warp=np.zeros(count, int),
    )


def _path(problem: Problem, kernel: Kernel, draw: Draw, rng: np.random.Generator) -> np.ndarray:
    data = problem.observations
    # Conditioning is compiled for the fit anyway, and factorises the correlation on its way.
    _, solution = algebra.condition(kernel.correlation, data, draw, data.values, 1.0, 0 * data.precision)
    proper, count = data.precision > 0, len(data.values)
    trend = rng.normal(0, data.precision[proper] ** -0.5) @ data.basis[proper]
    wiggle = np.tril(solution.factor[:count, :count]) @ rng.standard_normal(count)
    return draw["mean"] + draw["amplitude"] * (trend + wiggle)
