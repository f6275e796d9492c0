"""Quasi-random importance samples, from a mixture of normals that adapts to their weights."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from pmbq.fit.normals import Normals
from pmbq.gp.weighted import resample

# A share of the points comes from copies this much wider, so that no weight in a tail is large.
_TAILS = ((1.0, 0.62), (1.7, 0.26), (3.5, 0.12))
_FEWEST_POINTS = 64  # that a component's part must expect, to serve as a control variate
_RIDGE, _LEAST_FACTOR = 1e-6, 0.5  # they keep the control variates' solve regular, and every volume positive
_NARROWING = 0.5  # the most of its width that a proposal keeps when its weight falls on a single point


class Proposal(Normals):
    """Its `sample` gives each component the heavier tails of `_TAILS`."""

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Scrambled Sobol points, and the log of the volume that each stands for; `count` is a power of 2."""
        dim, (widths, shares) = self.centres.shape[1], np.array(_TAILS).T
        cube = qmc.Sobol(dim + 1, rng=rng).random(count) + 2.0**-31
        # The first coordinate picks the component.
        component, tail = np.divmod(resample(np.outer(self.shares, shares).ravel(), count, rng), len(_TAILS))
        z = special.ndtri(cube[np.argsort(cube[:, 0]), 1:]) * widths[tail, None]
        points = self.colour(component, z)

        squares, peaks = self.squares(points)
        logs = np.array(
            [peaks + np.log(share / width**dim) - squares / (2 * width**2) for width, share in _TAILS]
        )
        top = logs.max((0, 1))
        parts = np.exp(np.maximum(logs - top, -50))
        density = parts.sum((0, 1))
        # Each part's integral is known. Scaling the volumes to get those right is a control variate,
        # and leaves almost no error for a density that the components can match.
        known = shares[:, None] * self.shares
        controls = (parts / density - known[:, :, None])[known * count > _FEWEST_POINTS]
        gram = controls @ controls.T / count + _RIDGE * np.eye(len(controls))
        factor = np.maximum(1 - np.linalg.solve(gram, controls.mean(1)) @ controls, _LEAST_FACTOR)
        return points, np.log(factor / factor.sum() / density) - top

    def refitted(
        self, points: np.ndarray, weights: np.ndarray, most: int, rng: np.random.Generator
    ) -> Proposal:
        """Fit at most `most` components to weighted points from this proposal."""
        dim, size, mean = points.shape[1], 1 / (weights**2).sum(), (weights @ points)[None]
        # With few effective points, narrow the nearest component rather than collapse on them.
        nearest = self.factors[[self.squares(mean)[0].argmin()]]
        start = Proposal(np.ones(1), mean, _NARROWING * np.sqrt((dim + 1) / (size + dim + 1)) * nearest)

        # Whitened points have no longest axis to slice, so components start around random ones.
        def partition(count: int) -> np.ndarray:
            return cdist(points, points[rng.choice(len(points), count, replace=False, p=weights)]).argmin(1)

        return start.fitted(points, size * weights, most, partition)
