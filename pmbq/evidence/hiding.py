"""Where another mode could still hide.

Imagine twins of the known modes, all over the prior. A node that is as deep as those 10 sds from a known mode
would be higher if a twin lay within 10 sds of it, and so it rules out all that do.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from pmbq.evidence.leads import View

_SHAPES, _TWINS_PER_SHAPE = 16, 32
_SMALLEST = 0.15  # of a known mode's volume, and up to all of it: the widest mode tends to be found first
# Modes often come close together, so every fifth twin is a neighbour, at this many radii of a mode's bulk.
_NEIGHBOUR_EVERY, _NEIGHBOUR_RADIUS = 5, 2.0
_CANDIDATES = 32  # twins, of which the one that would rule out most others is the next node


@cache
def _twins(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal centres; and each shape's factors on the axes, which reflect and narrow a mode."""
    rng = np.random.default_rng(0)
    centres = special.ndtri(qmc.Sobol(dim, rng=rng).random(_SHAPES * _TWINS_PER_SHAPE) + 2.0**-31)
    widths = np.geomspace(_SMALLEST, 1, _SHAPES)[:, None] ** (
        1 / max(dim, 2)
    )  # as narrow on a line as in a plane
    return centres, widths * rng.choice([-1, 1], (_SHAPES, dim))


def _centres(view: View) -> np.ndarray:
    """The twins' latent centres."""
    atlas, specification = view.atlas, view.joint.specification
    draws = _twins(specification.measure.dim)[0]
    rows = np.arange(0, len(draws), _NEIGHBOUR_EVERY)
    scores = _NEIGHBOUR_RADIUS * view.home * draws[rows] / np.linalg.norm(draws[rows], axis=1, keepdims=True)
    neighbours = atlas.latent(atlas.origins[np.arange(len(rows)) % len(atlas)] + scores)
    is_possible = (specification.funnel.straighten(neighbours) ** 2).sum(1) < (draws**2).sum(1).max()
    centres = specification.funnel.bend(draws)
    centres[rows[is_possible]] = neighbours[is_possible]
    return np.clip(centres, *specification.latent_bounds)


@dataclass(frozen=True, eq=False)
class Hideouts:
    """The twins that no node rules out."""

    view: View
    rows: np.ndarray  # among all twins
    latent: np.ndarray

    @classmethod
    def of(cls, view: View, assumed: np.ndarray) -> Hideouts:
        """Besides the nodes, the `assumed` latent points are taken to be as deep as the known modes imply."""
        nodes, centres = view.joint.places, _centres(view)
        rows = np.flatnonzero(view.atlas.locate(centres).radius > view.home)
        # A mode's tails need not be a normal's, so the nodes themselves say how far out each depth is.
        usual = np.sort(nodes.radius)[np.searchsorted(np.sort(view.depth), view.depth, side="right") - 1]
        others = view.atlas.locate(assumed)
        distances = cls(view, rows, centres[rows])._distances(np.vstack([nodes.straight, others.straight]))
        rows = rows[(distances > np.append(np.minimum(usual, nodes.radius), others.radius)).all(1)]
        return cls(view, rows, centres[rows])

    @property
    def share(self) -> float:
        """Of all twins, the neighbours included."""
        return len(self.rows) / (_SHAPES * _TWINS_PER_SHAPE)

    @property
    def chance(self) -> float:
        """That the nodes would have missed a twin drawn from the prior."""
        drawn = np.flatnonzero(np.arange(_SHAPES * _TWINS_PER_SHAPE) % _NEIGHBOUR_EVERY)
        return float(np.isin(drawn, self.rows).mean())

    def _distances(self, straight: np.ndarray) -> np.ndarray:
        """As (twins, points), in each twin's sds."""
        atlas, shapes = self.view.atlas, _twins(straight.shape[1])[1]
        twins, distances = atlas.locate(self.latent), np.empty((len(self.rows), len(straight)))
        kinds = np.c_[twins.island, self.rows // _TWINS_PER_SHAPE]
        for island, shape in np.unique(kinds, axis=0):
            alike, normal = (kinds == (island, shape)).all(1), atlas.islands[island]
            ends = (normal.whiten(each / shapes[shape]) for each in (twins.straight[alike], straight))
            distances[alike] = cdist(*ends)
        return distances

    def best_test(self) -> np.ndarray:
        """The latent centre of the twin where a deep value would rule out most."""
        candidates = self.latent[:: -(-len(self.rows) // _CANDIDATES)]
        places = self.view.atlas.locate(candidates)
        return candidates[(self._distances(places.straight) < places.radius).sum(0).argmax()]
