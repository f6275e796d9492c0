"""A jump or a kink along a surface that runs across several axes, as where a simulator passes a threshold.

A curved surface is where θ·(1, s, s² − 1) is 0, for the inputs' scores s and a normal θ. The other kind is a
box. The likelihood depends only on how a surface parts the nodes. So a member is one such partition: its
prior is the chance that a surface parts them so, and its draws take their surfaces from among those that do.

Surfaces are rows of a table. A curved one is 0 and then θ, in units of its prior sds. A box is 1 if its
outside lies above and −1 if its inside does, then 0, then its edges.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from pmbq.gp.draws import Arrays, Draw
from pmbq.gp.trend import scores
from pmbq.gp.warps import CUT
from pmbq.gp.weighted import resample
from pmbq.model.boxes import boxes_around, prior_boxes
from pmbq.model.problem import Problem

CUT_ODDS = 0.15  # against an f that has no break among the nodes
BOX_SHARE = 1 / 3  # of the cuts
# Beside a slope of length 1: thresholds are often in a tail, and seldom very bent.
_OFFSET_SD, _BEND_SD = 1.5, 0.15
_OUTDONE = 5.0  # nats: curved surfaces this much less likely than boxes would get no draw
_APART = 20.0  # lengthscales, so that each side has its own GP; an inferred jump has a mode an axis
_SURFACES, _MOVES, _MOST_HALVINGS = 48, 8, 120
REPLICATES, _POINTS = 8, 512
_NEWTON_STEPS = 8


class Cut(NamedTuple):
    flat: tuple[float, ...]  # some surfaces, end to end
    log_chance: float

    def surfaces(self, dim: int) -> np.ndarray:
        return np.reshape(self.flat, (-1, 2 + 2 * dim))

    def draws(self, normal: np.ndarray, count: int) -> Arrays:
        surfaces = self.surfaces(len(normal))
        # In no order, since a pattern along a chain would look like poor mixing.
        return hyperparameters(surfaces[np.random.default_rng(0).permutation(count) % len(surfaces)], normal)


def allows_cuts(problem: Problem) -> bool:
    measure = problem.specification.measure
    suitable = (
        measure.dim > 1
        and "none" in problem.warps
        and (measure.draws is not None or not measure.discrete.any())
        and not problem.has_noisy_counts
    )
    return suitable and problem.has_slopes


def features(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(1 + 2·axes, points). θ times these is each point's height above a surface."""
    s, root = scores(points, normal), np.sqrt(len(normal))
    return np.vstack([np.full(points.shape[1], _OFFSET_SD), s / root, _BEND_SD * (s * s - 1) / root])


def curved(thetas: np.ndarray) -> np.ndarray:
    return np.pad(thetas, ((0, 0), (1, 0)))


def boxed(edges: np.ndarray, kind: float = 1.0) -> np.ndarray:
    return np.hstack([np.tile([kind, 0.0], (len(edges), 1)), edges])


def prior_surfaces(normal: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    thetas = rng.standard_normal((count, 1 + 2 * len(normal)))
    return np.where(
        rng.random((count, 1)) < BOX_SHARE, boxed(prior_boxes(normal, count, rng)), curved(thetas)
    )


def hyperparameters(surfaces: np.ndarray, normal: np.ndarray) -> Arrays:
    """Each surface as a parabola on each axis, in standard coordinates, with its kind and its jump."""
    dim, kind, (low, high) = len(normal), surfaces[:, :1], np.hsplit(surfaces[:, 2:], 2)
    terms = surfaces[:, 1:, None] * features(np.tile([-1.0, 0.0, 1.0], (dim, 1)), normal)
    below, middle, above = np.moveaxis(terms[:, :1] / dim + terms[:, 1 : dim + 1] + terms[:, dim + 1 :], 2, 0)
    of_curve = middle, (above - below) / 2, (above + below) / 2 - middle
    kinds = kind * np.ones(dim)
    parabolas = np.where(kind, kind * np.array([low * high, -low - high, np.ones_like(low)]), of_curve)
    return dict(zip(CUT, (*parabolas, kinds), strict=True), break_jump=np.full_like(middle, _APART))


def heights(draws: Arrays, points: np.ndarray) -> np.ndarray:
    """Of (axes, points) above each draw's surface, as (draws, points)."""
    offset, slope, bend, kind = (draws[name] for name in CUT)
    out = offset.sum(1, keepdims=True) + slope @ points + bend @ points**2
    for row in np.flatnonzero(kind[:, 0]):
        by_axis = offset[row] + points.T * (slope[row] + points.T * bend[row])
        out[row] = kind[row, 0] * (kind[row] * by_axis).max(1)
    return out


def cut_like(above: np.ndarray, nodes: np.ndarray, normal: np.ndarray) -> Cut | None:
    """The cut that parts these of (axes, nodes) from the others; None if it is too unlikely."""
    above = above != above[0]  # one partition gives one cut, whichever side is named
    rng, tables, weights = np.random.default_rng(0), [], []
    for inside, kind in (~above, 1.0), (above, -1.0):
        edges, chances = boxes_around(inside, nodes, normal, rng)
        tables.append(boxed(edges, kind))
        weights.append(BOX_SHARE * chances)
    least = np.concatenate(weights).sum() * np.exp(-_OUTDONE)
    thetas, chance = _curves(features(nodes, normal) * np.where(above, 1, -1), least, rng)
    weight = np.concatenate([*weights, np.full(_SURFACES, (1 - BOX_SHARE) * chance / _SURFACES)])
    if not (total := weight.sum()):
        return None
    surfaces = np.vstack([*tables, curved(thetas)])[rng.permutation(resample(weight, _SURFACES, rng))]
    # What lies above needs a rule of its own, so it should be the smaller part.
    sample = from_scores(normal_points(len(normal))[:, :_POINTS], normal)
    if (heights(hyperparameters(surfaces, normal), sample) > 0).mean() > 0.5:
        surfaces = np.where(surfaces[:, :1], np.hstack([-surfaces[:, :1], surfaces[:, 1:]]), -surfaces)
    return Cut(tuple(surfaces.ravel().tolist()), float(np.log(total)))


def _curves(signed: np.ndarray, least_chance: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Draws of θ that are positive on all these features, and the chance that θ or −θ is; 0 if it is slight.

    By subset simulation: draws from the prior are halved by their worst node, and spread out again, until all
    part the nodes rightly. The halvings multiply to the chance.
    """
    signed = signed / np.linalg.norm(signed, axis=0)

    def margins(thetas: np.ndarray) -> np.ndarray:
        return (thetas @ signed).min(1) / np.linalg.norm(thetas, axis=1)

    thetas, chance = rng.standard_normal((_SURFACES, len(signed))), 2.0
    for _ in range(_MOST_HALVINGS):
        least = min(np.median(margin := margins(thetas)), 0.0)
        kept = np.flatnonzero(margin >= least)
        thetas, chance = thetas[np.resize(kept, _SURFACES)], chance * len(kept) / _SURFACES
        if chance < least_chance:
            break
        for _ in range(_MOVES * (1 + 2 * (least == 0))):
            thetas = _moved(thetas, margins, least, rng)
        if least == 0:
            return thetas, chance
    return thetas, 0.0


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


def from_scores(z: np.ndarray, normal: np.ndarray) -> np.ndarray:
    return np.where(normal[:, None], z, special.ndtr(z))


@functools.cache
def normal_points(dim: int) -> np.ndarray:
    """Independent Sobol sequences in turn, as (axes, points)."""
    each = [qmc.MultivariateNormalQMC(np.zeros(dim), rng=seed).random(_POINTS) for seed in range(REPLICATES)]
    return np.stack(each, axis=1).reshape(-1, dim).T


def onto_surface(draw: Draw, points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(points, axes), moved to a draw's surface by Newton's method, unless the intervals' ends stop them."""
    offset, slope, bend, kind = (draw[name] for name in CUT)
    for _ in range(_NEWTON_STEPS):
        by_axis = offset + points * (slope + bend * points)
        counts = kind * by_axis == (kind * by_axis).max(1, keepdims=True)  # all axes, or a box's nearest face
        rise, height = counts * (slope + 2 * bend * points), (counts * by_axis).sum(1, keepdims=True)
        along = rise * np.where(normal, 12.0, 1.0)
        points = points - along * height / (along * rise).sum(1, keepdims=True)
        points = np.where(normal, points, points.clip(0, 1))
    return points
