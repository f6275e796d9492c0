"""Maximise an acquisition: the best of many candidates, then a climb along its gradient."""

from dataclasses import replace

import numpy as np

from pmbq.design.acquisitions import Acquisition
from pmbq.design.descent import descend
from pmbq.design.region import candidates, search_bounds
from pmbq.design.sequence import is_new
from pmbq.model.problem import snap

# Candidates, and steps of the climb. One draw is cheap, and its user may want the exact maximiser.
_EFFORT, _ONE_DRAW_EFFORT = (128, 6), (1024, 60)
_NEAR_BEST = 0.3  # a share of the best candidate's worth
# Central differences, in one batched call. A narrower step would measure rounding noise.
_STEP = 1e-3
_BEST_DRAWS, _NEIGHBOURS = 4, 32  # the draws near the best few candidates are tried in place of a climb


def next_nodes(
    worth: Acquisition, count: int, rng: np.random.Generator, *, loosely: bool = False
) -> np.ndarray:
    """Choose `count` nodes in standard coordinates, each given the pending ones and those before it."""
    chosen = worth.pending
    for _ in range(count):
        chosen = np.vstack(
            [chosen, best_node(replace(worth, pending=chosen), chosen[:0], rng, loosely=loosely)]
        )
    return chosen[len(worth.pending) :]


def best_node(
    worth: Acquisition, suggested: np.ndarray, rng: np.random.Generator, *, loosely: bool = False
) -> np.ndarray:
    """The acquisition's maximiser, sought from quasi-random points and the `suggested` ones.

    With `loosely`, it is any point that is nearly as good, so that the nodes keep no regular spacing.
    """
    surrogate, bounds = worth.surrogate, search_bounds(worth.surrogate)
    count, climbs = _EFFORT if len(surrogate) > 1 else _ONE_DRAW_EFFORT
    taken = worth.informed.problem.taken
    if surrogate.problem.noisy and surrogate.problem.specification.measure.countable:
        taken = worth.pending[is_new(worth.pending, surrogate.nodes)]  # f may have failed there
    points = np.vstack([suggested, candidates(surrogate, bounds, taken, count, rng)])
    values = np.nan_to_num(worth(points))
    ranked = points[np.argsort(-values)]
    if len(bounds) > 1 and worth.name == "ivr" and np.max(worth.locating(ranked[:1])) > values.max() / 2:
        # A break is located at a random place on it. If it does not run straight across its axis, that shows.
        locating = worth.locating(points)
        options = *rng.permutation(points[locating > _NEAR_BEST * np.max(locating)]), *ranked
    elif loosely:
        options = *rng.permutation(points[values > _NEAR_BEST * values.max()]), *ranked
    else:
        options = *snap(_refined(worth, ranked, bounds, climbs)), *ranked
    return options[is_new(np.array(options), taken).argmax()]


def _refined(worth: Acquisition, ranked: np.ndarray, bounds: np.ndarray, steps: int) -> np.ndarray:
    """Points that the measure can take near the best candidates, the best first."""
    measure = worth.surrogate.problem.specification.measure
    if not measure.discrete.any():
        return _climb(worth, ranked[0], bounds, steps)[None]
    if measure.draws is not None and (atoms := measure.atoms) is not None:
        near = atoms.points[
            np.unique(atoms.tree.query(ranked[:_BEST_DRAWS], min(_NEIGHBOURS, len(atoms)))[1])
        ]
    else:
        rounded = measure.nearest(_climb(worth, ranked[0], bounds, steps)[None])
        near = np.vstack([ranked[0], rounded])
        if not measure.countable:
            start = near[np.nan_to_num(worth(near)).argmax()]
            held = np.where(measure.discrete[:, None], start[:, None], bounds)
            near = _climb(worth, start, held, steps)[None]
    return near[np.argsort(-np.nan_to_num(worth(near)))]


def _climb(value: Acquisition, start: np.ndarray, bounds: np.ndarray, steps: int) -> np.ndarray:
    dim, unit = len(start), np.where(value.surrogate.problem.observations.normal, 1.0, 0.25)
    stencil = _STEP * unit * np.vstack([np.zeros(dim), np.eye(dim), -np.eye(dim)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = np.log(np.fmax(value(point + stencil), 1e-300))
        return -logs[0], (logs[dim + 1 :] - logs[1 : dim + 1]) / (2 * _STEP * unit)

    return descend(loss, start[None], bounds, unit, steps)[0]
