"""Nodes chosen with no model: a scrambled Sobol sequence that follows the measure."""

import math

import numpy as np
from scipy.stats import qmc

from pmbq.inputs.atoms import match
from pmbq.inputs.axes import DiscreteAxis
from pmbq.inputs.measure import Measure
from pmbq.model.problem import snap

_PATIENCE = 8  # points of the sequence for each node, before the rare values that it has missed are taken


def initial_size(dim: int) -> int:
    """How many values the model needs before it chooses nodes better than the sequence does."""
    return 2 * dim + 1


def is_new(points: np.ndarray, taken: np.ndarray) -> np.ndarray:
    return match(points, taken) < 0


def sobol(dim: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The first `count` points of a scrambled Sobol sequence in the unit cube."""
    return qmc.Sobol(dim, rng=rng).random_base2(int(count - 1).bit_length())[:count]


def room(measure: Measure, taken: np.ndarray) -> float:
    """How many nodes a countable measure has besides these, which are in the user's units."""
    if measure.atoms is None:
        return math.inf
    return int(is_new(measure.atoms.points, measure.to_standard(taken)).sum())


def unvisited(measure: Measure, taken: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points of a countable measure that are not `taken`: `count` of them, if there are so many."""
    if (atoms := measure.atoms) is not None:
        rows = np.flatnonzero(is_new(atoms.points, taken))
        return atoms.points[rows[np.argsort(-atoms.weights[rows], kind="stable")[:count]]]
    axes = [axis for axis in measure.axes if isinstance(axis, DiscreteAxis)]
    return _distinct(
        np.column_stack([rng.choice(each.points, 2 * count + len(taken)) for each in axes]), taken
    )[:count]


def _distinct(points: np.ndarray, taken: np.ndarray) -> np.ndarray:
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    return points[is_new(points, taken)]


def space_filling(
    measure: Measure, taken: np.ndarray, count: int, rng: np.random.Generator, *, noisy: bool = False
) -> np.ndarray:
    """The first `count` points of the sequence that are not `taken`, in standard coordinates.

    Under noise a countable measure's nodes may repeat, so its sequence just goes on.
    """
    length = (len(taken) + count) * (_PATIENCE if measure.countable else 1)
    points = snap(measure.from_unit_cube(sobol(measure.dim, length, rng)))
    if measure.countable and noisy:
        return points[len(taken) :][:count]
    points = _distinct(points, taken)[:count]
    if measure.countable and len(points) < count:
        return np.vstack([points, unvisited(measure, np.vstack([taken, points]), count - len(points), rng)])
    return points
