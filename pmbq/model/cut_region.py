"""The points over which a cut's draws integrate what lies above it."""

import numpy as np
from scipy import special

from pmbq.gp.cuts import Region
from pmbq.gp.draws import Arrays
from pmbq.gp.warps import CUT
from pmbq.model.cuts import REPLICATES, from_scores, heights, normal_points
from pmbq.model.problem import Problem

_ATOMS = 96
_WIDER = 0.3  # a variance added to that of the region, so that no weight is large
_TRANSITION = 3.0  # makes that sd about what one draw loses by the points that it puts on the wrong side


def _distinct(draws: Arrays) -> Arrays:
    rows = np.unique(np.hstack([draws[name] for name in CUT]), axis=0, return_index=True)[1]
    return {name: draws[name][rows] for name in CUT}


def doubt_of_side(draws: Arrays, points: np.ndarray) -> np.ndarray:
    """The share of the step across these draws' cuts that is unknown at each of (axes, points)."""
    chance = (heights(_distinct(draws), points) > 0).mean(0)
    return _TRANSITION * chance * (1 - chance)


def region_above(problem: Problem, draws: Arrays) -> Region:
    """Rules for all that lies above any of these draws' surfaces, by importance sampling in normal scores."""
    normal, nodes = problem.specification.measure.normal, problem.observations.nodes
    distinct, z = _distinct(draws), normal_points(len(normal))

    def above(z: np.ndarray) -> np.ndarray:
        return (heights(distinct, from_scores(z, normal)) > 0).any(0)

    seeds = np.where(normal[:, None], nodes, special.ndtri(nodes.clip(0.02, 0.98)))
    seeds = np.hstack([z, seeds])
    seeds = seeds[:, above(seeds)] if above(seeds).any() else z
    root = np.linalg.cholesky(np.cov(seeds, ddof=0) + _WIDER * np.eye(len(normal)))
    drawn = seeds.mean(1, keepdims=True) + root @ z
    weights = np.exp((z**2 - drawn**2).sum(0) / 2) * root.diagonal().prod() / z.shape[1]
    kept = np.flatnonzero(above(drawn) | (np.arange(len(weights)) == 0))  # never none
    replicates = REPLICATES * weights[kept] * (kept % REPLICATES == np.arange(REPLICATES)[:, None])
    few = kept[np.argsort(kept % REPLICATES, kind="stable")][:_ATOMS]
    shares = weights[few] * weights[kept].sum() / weights[few].sum()
    doubtful = weights[kept] * doubt_of_side(distinct, points := from_scores(drawn[:, kept], normal))
    return Region(points, replicates, doubtful, from_scores(drawn[:, few], normal), shares)
