"""A jump or a kink along a surface that runs across several axes, as where a simulator passes a threshold.

A surface is where θ·(1, s, s² − 1) is 0, for the inputs' scores s and a normal θ. The likelihood depends only
on how it parts the nodes. So a member is one such partition: its prior is the chance that a surface parts
them so, and its draws take their surfaces from among those that do.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from pmbq.gp.cuts import Region
from pmbq.gp.draws import Arrays, Draw
from pmbq.gp.trend import scores
from pmbq.gp.warps import CUT
from pmbq.model.problem import Problem

CUT_ODDS = 0.15  # against an f that has no break among the nodes
_OFFSET_SD, _BEND_SD = (
    1.5,
    0.15,
)  # beside a slope of length 1: thresholds are often in a tail, and seldom very bent
_APART = 20.0  # lengthscales, so that each side has its own GP; an inferred jump has a mode an axis
_SURFACES, _MOVES, _MOST_HALVINGS = 48, 8, 120
_REPLICATES, _POINTS, _ATOMS = 8, 512, 96
_WIDER = 0.3  # a variance added to that of the region, so that no weight is large
_TRANSITION = 3.0  # makes that sd about what one draw loses by the points that it puts on the wrong side
_NEWTON_STEPS = 8


class Cut(NamedTuple):
    flat: tuple[float, ...]  # the θ of some surfaces, end to end, in units of their prior sds
    log_chance: float

    def surfaces(self, dim: int) -> np.ndarray:
        return np.reshape(self.flat, (-1, 1 + 2 * dim))

    def draws(self, normal: np.ndarray, count: int) -> Arrays:
        surfaces = self.surfaces(len(normal))
        return hyperparameters(surfaces[np.arange(count) % len(surfaces)], normal)


def allows_cuts(problem: Problem) -> bool:
    measure = problem.specification.measure
    suitable = (
        measure.dim > 1
        and "none" in problem.warps
        and not (measure.discrete.any() or problem.has_noisy_counts)
    )
    return suitable and problem.has_slopes


def features(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(1 + 2·axes, points). θ times these is each point's height above a surface."""
    s, root = scores(points, normal), np.sqrt(len(normal))
    return np.vstack([np.full(points.shape[1], _OFFSET_SD), s / root, _BEND_SD * (s * s - 1) / root])


def hyperparameters(surfaces: np.ndarray, normal: np.ndarray) -> Arrays:
    """Each surface as a parabola on each axis, in standard coordinates, with its jump."""
    dim = len(normal)
    at = features(np.tile([-1.0, 0.0, 1.0], (dim, 1)), normal)
    terms = surfaces[:, :, None] * at
    below, middle, above = np.moveaxis(terms[:, :1] / dim + terms[:, 1 : dim + 1] + terms[:, dim + 1 :], 2, 0)
    parabolas = middle, (above - below) / 2, (above + below) / 2 - middle
    return dict(zip(CUT, parabolas, strict=True), break_jump=np.full_like(middle, _APART))


def heights(draws: Arrays, points: np.ndarray) -> np.ndarray:
    """Of (axes, points) above each draw's surface, as (draws, points)."""
    offset, slope, bend = (draws[name] for name in CUT)
    return offset.sum(1, keepdims=True) + slope @ points + bend @ points**2


def cut_like(surface: np.ndarray, at_nodes: np.ndarray) -> Cut | None:
    """The cut that parts the nodes as this surface does, given their `features`; None if it is too unlikely.

    By subset simulation: draws from the prior are halved by their worst node, and spread out again, until all
    part the nodes rightly. The halvings multiply to the chance.
    """
    # The middle of the measure lies below, so that what lies above is the smaller part.
    signed = at_nodes * np.sign(-surface[0] * surface @ at_nodes) / np.linalg.norm(at_nodes, axis=0)
    rng = np.random.default_rng(0)

    def margins(surfaces: np.ndarray) -> np.ndarray:
        return (surfaces @ signed).min(1) / np.linalg.norm(surfaces, axis=1)

    surfaces, log_chance = rng.standard_normal((_SURFACES, len(surface))), np.log(2)  # either side may be up
    for _ in range(_MOST_HALVINGS):
        least = min(np.median(margin := margins(surfaces)), 0.0)
        kept = np.flatnonzero(margin >= least)
        surfaces, log_chance = (
            surfaces[np.resize(kept, _SURFACES)],
            log_chance + np.log(len(kept) / _SURFACES),
        )
        for _ in range(_MOVES * (1 + 2 * (least == 0))):
            surfaces = _moved(surfaces, margins, least, rng)
        if least == 0:
            return Cut(tuple(surfaces.ravel().tolist()), float(log_chance))
    return None


def _moved(
    surfaces: np.ndarray, margins: Callable[[np.ndarray], np.ndarray], least: float, rng: np.random.Generator
) -> np.ndarray:
    """A Metropolis step for each, along the difference of two others. Only a surface's direction matters."""
    count, size = surfaces.shape
    directions = surfaces / np.linalg.norm(surfaces, axis=1, keepdims=True)
    steps = (directions[rng.permutation(count)] - directions[rng.permutation(count)]) * rng.random((count, 1))
    steps += 0.1 * np.abs(steps).mean() * rng.standard_normal(steps.shape)
    here = directions * np.sqrt(rng.chisquare(size, (count, 1)))
    there = here + steps * np.sqrt(size)
    likely = ((here**2 - there**2).sum(1) / 2 > -rng.exponential(size=count)) & (margins(there) >= least)
    return np.where(likely[:, None], there, here)


def region_above(problem: Problem, draws: Arrays) -> Region:
    """Rules for all that lies above any of these draws' surfaces, by importance sampling in normal scores."""
    normal, nodes = problem.specification.measure.normal[:, None], problem.observations.nodes
    rows = np.unique(np.hstack([draws[name] for name in CUT]), axis=0, return_index=True)[1]
    distinct, z = {name: draws[name][rows] for name in CUT}, _normal_points(len(normal))

    def standard(z: np.ndarray) -> np.ndarray:
        return np.where(normal, z, special.ndtr(z))

    def above(z: np.ndarray) -> np.ndarray:
        return (heights(distinct, standard(z)) > 0).any(0)

    seeds = np.where(normal, nodes, special.ndtri(nodes.clip(0.02, 0.98)))
    seeds = np.hstack([z, seeds])
    seeds = seeds[:, above(seeds)] if above(seeds).any() else z
    root = np.linalg.cholesky(np.cov(seeds, ddof=0) + _WIDER * np.eye(len(normal)))
    drawn = seeds.mean(1, keepdims=True) + root @ z
    weights = np.exp((z**2 - drawn**2).sum(0) / 2) * root.diagonal().prod() / z.shape[1]
    kept = np.flatnonzero(above(drawn) | (np.arange(len(weights)) == 0))  # never none
    replicates = _REPLICATES * weights[kept] * (kept % _REPLICATES == np.arange(_REPLICATES)[:, None])
    few = kept[np.argsort(kept % _REPLICATES, kind="stable")][:_ATOMS]
    shares = weights[few] * weights[kept].sum() / weights[few].sum()
    chance = (heights(distinct, points := standard(drawn[:, kept])) > 0).mean(0)
    doubtful = _TRANSITION * weights[kept] * chance * (1 - chance)
    return Region(points, replicates, doubtful, standard(drawn[:, few]), shares)


@functools.cache
def _normal_points(dim: int) -> np.ndarray:
    """Independent Sobol sequences in turn, as (axes, points)."""
    each = [qmc.MultivariateNormalQMC(np.zeros(dim), rng=seed).random(_POINTS) for seed in range(_REPLICATES)]
    return np.stack(each, axis=1).reshape(-1, dim).T


def onto_surface(draw: Draw, points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(points, axes), moved to a draw's surface by Newton's method, unless the intervals' ends stop them."""
    offset, slope, bend = (draw[name] for name in CUT)
    for _ in range(_NEWTON_STEPS):
        rise, height = (
            slope + 2 * bend * points,
            (offset + points * (slope + bend * points)).sum(1, keepdims=True),
        )
        along = rise * np.where(normal, 12.0, 1.0)
        points = points - along * height / (along * rise).sum(1, keepdims=True)
        points = np.where(normal, points, points.clip(0, 1))
    return points
