"""Cuts along the faces of a box, as where a simulator fails if either of two inputs passes its limit.

A box has two or three faces, each across one axis at a place drawn from the measure. Its other sides are
open. Boxes are held as (boxes, 2·axes): the low edge on each axis, and then the high one.
"""

import functools
from itertools import combinations

import numpy as np
from scipy import special

_FACES = {2: 0.75, 3: 0.25}  # the prior probability of each number of them
_OPEN = 100.0  # the edge of a side that has no face
_PROPOSALS = 1024
_CLEAR = 1e-9  # of the measure, between a node and a face that only just holds it


def _levels(nodes: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(2·axes, nodes): the measure that a low face, and then a high one, would hold if it were at a node."""
    signed = np.vstack([np.where(normal[:, None], -nodes, 1 - nodes), nodes])
    return np.where(np.tile(normal, 2)[:, None], special.ndtr(signed), signed.clip(0, 1))


def _edges(faces: np.ndarray, levels: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Of the boxes that have these faces at these levels, both (boxes, faces)."""
    dim = len(normal)
    high, on_normal = faces >= dim, normal[faces % dim]
    places = np.where(on_normal, special.ndtri(levels).clip(-_OPEN, _OPEN), levels)
    edges = np.tile(np.repeat([-_OPEN, _OPEN], dim), (len(faces), 1))
    np.put_along_axis(edges, faces, np.where(high, places, ~on_normal - places), axis=1)
    return edges


@functools.cache
def _choices(dim: int, faces: int) -> np.ndarray:
    return np.array(list(combinations(range(2 * dim), faces)))


def prior_boxes(normal: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    each = [
        _edges(rng.choice(_choices(len(normal), faces), count), rng.random((count, faces)), normal)
        for faces in _FACES
    ]
    kinds = rng.choice(len(_FACES), count, p=list(_FACES.values()))
    low, high = np.hsplit(np.array(each)[kinds, np.arange(count)], 2)
    return np.hstack([low, np.maximum(low, high)])  # faces that have crossed hold nothing


def boxes_around(
    inside: np.ndarray, nodes: np.ndarray, normal: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes that hold these nodes and no others, with weights that add up to the prior chance of that.

    Each face in turn is drawn from as far out as it can be, given what the later ones could still shut out.
    """
    levels = _levels(nodes, normal)
    tightest, others = levels[:, inside].max(1), levels[:, ~inside]
    shuts = others > tightest[:, None]
    found, weights = [np.empty((0, len(levels)))], [np.empty(0)]
    for count, share in _FACES.items():
        choices = _choices(len(normal), count)
        able = choices[~np.bitwise_and.reduce(np.packbits(~shuts, axis=1)[choices], axis=1).any(1)]
        if not len(able):
            continue
        faces = able[np.arange(_PROPOSALS) * len(able) // _PROPOSALS]
        weight = np.full(_PROPOSALS, share * len(able) / len(choices) / _PROPOSALS)
        drawn, let_in = np.empty(faces.shape), np.ones((_PROPOSALS, others.shape[1]), bool)
        for turn, face in enumerate(faces.T):
            its_own = let_in & ~shuts[faces[:, turn + 1 :]].any(1)
            room = np.where(its_own, others[face], 1.0).min(1) - tightest[face]
            drawn[:, turn] = tightest[face] + room * rng.random(_PROPOSALS)
            weight, let_in = weight * room, let_in & (others[face] <= drawn[:, [turn]])
        found.append(_edges(faces, drawn, normal))
        weights.append(weight)
    return np.vstack(found), np.concatenate(weights)


def nearest_box(inside: np.ndarray, nodes: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, int]:
    """One that holds these nodes and shuts out as many others as it can, and how many it lets in."""
    levels = _levels(nodes, normal)
    tightest, let_in = levels[:, inside].max(1) + _CLEAR, levels[:, ~inside]
    faces: list[int] = []
    while len(faces) < max(_FACES) and (shuts := let_in > tightest[:, None]).any():
        faces.append(int(shuts.sum(1).argmax()))
        let_in = let_in[:, ~shuts[faces[-1]]]
    return _edges(np.array([faces], int), tightest[faces][None], normal)[0], let_in.shape[1]
