"""Local coordinates: a whitening for each mode of the posterior, laid side by side for one GP.

Each mode is an *island*, with a normal that approximates it. A latent point belongs to the island whose
normal is highest there, and becomes its standard score under that normal. The islands are set so far apart
that the GP treats them as independent functions, with common hyperparameters.

If the density has symmetries, a point is first replaced by its image nearest to an island. The islands then
cover one of several equal parts of the space, and one evaluation serves them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from pmbq.evidence.funnel import Funnel
from pmbq.evidence.symmetry import apply
from pmbq.fit.laplace import Normal
from pmbq.fit.normals import Normals
from pmbq.gp.draws import Arrays

CORE_RADIUS = 12.0  # an island is stretched until its high nodes lie within this
MOST_ISLANDS = 8  # each needs a quadratic's worth of nodes
_SPACING = 400.0  # between islands, on each axis
_SHORE = 190.0  # the radius that farther points are put at
_WIDEST = 2.0  # an island's greatest sd, in units of the prior's; it is 1 while the density is tempered
_RIDGE = 0.1  # the share added to the variances of a few nodes


def whitening(centre: np.ndarray, covariance: np.ndarray) -> Normal:
    """The kernels are products over axes, so take the root that stays closest to the user's axes."""
    sd = np.sqrt(np.diag(covariance))
    variances, directions = np.linalg.eigh(covariance / sd / sd[:, None])
    root = (directions * np.sqrt(np.maximum(variances, 1e-14))) @ directions.T
    return Normal(centre, np.maximum(sd, 1e-12)[:, None] * root)


def around(points: np.ndarray) -> Normal:
    """A first whitening, from a few high nodes."""
    covariance = np.atleast_2d(np.cov(points.T))
    covariance += _RIDGE * np.diag(np.diag(covariance)) + 1e-12 * np.eye(len(covariance))
    return whitening(points.mean(0), covariance)


class Places(NamedTuple):
    """Where an atlas puts some latent points."""

    island: np.ndarray
    image: np.ndarray  # which symmetry took the point there; 0 is the identity
    straight: np.ndarray  # that image, in the funnel's straightened coordinates
    score: np.ndarray  # and under the island's normal
    log_volume: np.ndarray  # of latent space, per unit of the score's

    @property
    def radius(self) -> np.ndarray:
        return np.linalg.norm(self.score, axis=1)

    def local(self, within: float = _SHORE) -> np.ndarray:
        """Local coordinates, of the nearest point within this radius."""
        return self.score / np.maximum(self.radius / within, 1)[:, None] + _SPACING * self.island[:, None]


@dataclass(frozen=True, eq=False)
class Atlas:
    """It is fitted to the posterior raised to the power 1 / temperature."""

    islands: tuple[Normal, ...]  # in the funnel's straightened coordinates
    shares: np.ndarray  # of the mass
    temperature: float
    funnel: Funnel
    symmetries: np.ndarray  # a group of affine maps of latent space, the identity first

    @classmethod
    def recalled(cls, memory: Arrays, funnel: Funnel) -> Atlas | None:
        """Format 1 kept one centre, its factor and the temperature."""
        if "centre" not in memory:
            return None
        dim = memory["centre"].shape[-1]
        pairs = zip(memory["centre"].reshape(-1, dim), memory["factor"].reshape(-1, dim, dim), strict=True)
        return cls(
            tuple(Normal(*each) for each in pairs),
            memory.get("shares", np.ones(1)),
            float(memory["temperature"]),
            replace(funnel, strength=float(memory["strength"])) if "strength" in memory else Funnel.none(dim),
            memory.get("symmetries", np.eye(dim + 1)[None]),
        )

    def to_arrays(self) -> Arrays:
        return {
            "centre": self.mixture.centres,
            "factor": self.mixture.factors,
            "shares": self.shares,
            "temperature": np.array(self.temperature),
            "strength": np.array(self.funnel.strength),
            "symmetries": self.symmetries,
        }

    def __len__(self) -> int:
        return len(self.islands)

    @cached_property
    def mixture(self) -> Normals:
        centres, factors = zip(*((each.centre, each.factor) for each in self.islands), strict=True)
        return Normals(self.shares, np.array(centres), np.array(factors))

    @property
    def origins(self) -> np.ndarray:
        """Each island's centre, in local coordinates."""
        return _SPACING * np.indices(self.mixture.centres.shape)[0]

    def with_islands(self, islands: list[Normal], shares: np.ndarray) -> Atlas:
        return replace(self, islands=tuple(islands), shares=np.maximum(shares / shares.sum(), 1e-300))

    def without(self, index: int) -> Atlas:
        return self.with_islands(
            [*self.islands[:index], *self.islands[index + 1 :]], np.delete(self.shares, index)
        )

    def locate(self, latent: np.ndarray) -> Places:
        highest, (island, image) = np.full(len(latent), -np.inf), np.zeros((2, len(latent)), int)
        if len(self) > 1 or len(self.symmetries) > 1:
            for index, symmetry in enumerate(self.symmetries):
                moved = apply(symmetry, latent)
                squares, peaks = self.mixture.squares(self.funnel.straighten(moved))
                heights = peaks - squares / 2 - self.funnel.log_volume(moved)
                higher = heights.max(0) > highest
                highest[higher], island[higher] = heights.max(0)[higher], heights.argmax(0)[higher]
                image[higher] = index
            latent = apply(self.symmetries[image], latent)
        straight, score = self.funnel.straighten(latent), np.empty(latent.shape)
        for index, normal in enumerate(self.islands):
            score[island == index] = normal.whiten(straight[island == index])
        volumes = np.linalg.slogdet(self.mixture.factors)[1][island] + self.funnel.log_volume(latent)
        return Places(island, image, straight, score, volumes)

    def scores(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each local point's island, and its place on that."""
        island = np.clip(np.round(local.mean(1) / _SPACING), 0, len(self) - 1).astype(int)
        return island, local - _SPACING * island[:, None]

    def straight(self, local: np.ndarray) -> np.ndarray:
        return self.islands[0].colour(local) if len(self) == 1 else self.mixture.colour(*self.scores(local))

    def latent(self, local: np.ndarray) -> np.ndarray:
        return self.funnel.bend(self.straight(local))

    def owns(self, local: np.ndarray) -> np.ndarray:
        """False where a local point stands for a latent one that is counted elsewhere."""
        places = self.locate(self.latent(local))
        return (places.island == self.scores(local)[0]) & (places.image == 0)

    def baseline(self, local: np.ndarray) -> np.ndarray:
        """The log of the islands' mixture, less that of the peak of the point's own normal."""
        island, score = self.scores(local)
        if len(self) == 1:
            return -0.5 * (score**2).sum(1)
        squares, peaks = self.mixture.squares(self.straight(local))
        return special.logsumexp(peaks - squares / 2, axis=0) - peaks[island, 0]

    def adjusted(self, temperature: float, cores: list[np.ndarray]) -> Atlas:
        """At another temperature, with each island stretched if need be to hold its straightened points."""
        islands = []
        for normal, core in zip(self.islands, cores, strict=True):
            directions, sds, _ = np.linalg.svd(normal.factor * np.sqrt(temperature / self.temperature))
            widest = _WIDEST if temperature == 1 else 1.0
            covariance = (directions * np.minimum(sds, widest) ** 2) @ directions.T
            for _ in core:
                radii = np.linalg.norm(whitening(normal.centre, covariance).whiten(core), axis=1)
                if radii.max() <= CORE_RADIUS:
                    break
                offset = core[radii.argmax()] - normal.centre
                covariance = covariance + np.outer(offset, offset) / CORE_RADIUS**2
            islands.append(whitening(normal.centre, covariance))
        return replace(self, islands=tuple(islands), temperature=temperature)
