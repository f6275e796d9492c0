"""Weighted quasi-random points for a standard normal, which reach its tails or seek out a rare event."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

from pmbq.gp.weighted import resample
from pmbq.inputs.axes import FARTHEST_REACH

COMMON = 0.02  # an event this likely gains less from a mixture than it loses in the points' evenness
_HALF_CELL = 2.0**-31  # of SciPy's Sobol points, which keeps them off 0
_POINTS, _MOST_ROUNDS = 2048, 8  # of the search for an event
_ELITE = 0.05  # the share of a round's points that the next one moves to, while too few are in the event
_FEWEST_EFFECTIVE = 48  # points: no weight counts for more than this many do
_COMPONENTS, _EM_STEPS = 12, 4
_BROAD_SHARE = 0.25  # of the points stay broad, for regions that the search missed
_INFLATION, _NARROWEST = 1.3, 0.02  # of a component's sd, since tails that are too light give wild weights

# For points z and their weights: how far each draw puts each point inside the event, and that margin's sd.
type Margins = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def unit_cube(dim: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return qmc.Sobol(dim, rng=rng).random_base2((count - 1).bit_length())[:count] + _HALF_CELL


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of normals with independent axes."""

    centres: np.ndarray  # this and the next: (components, axes)
    sds: np.ndarray
    shares: np.ndarray

    @classmethod
    def centred(cls, sds: np.ndarray) -> Proposal:
        return cls(0 * sds[None], sds[None], np.ones(1))

    @classmethod
    def wide(cls, tailed: np.ndarray) -> Proposal:
        """Wider on these axes, so that the weights tame an f that grows in their tails."""
        return cls.centred(1 + tailed / max(tailed.sum(), 1))

    def _log_terms(self, z: np.ndarray) -> np.ndarray:
        """(components, points), up to the normal's constant."""
        precision = self.sds**-2.0
        constant = np.log(self.shares) - (np.log(self.sds) + precision * self.centres**2 / 2).sum(1)
        return (precision * self.centres) @ z.T - (precision / 2) @ (z * z).T + constant[:, None]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points (count, axes), and their weights."""
        if len(self.shares) == 1:
            return self.from_cube(unit_cube(self.sds.shape[1], count, rng))
        cube = unit_cube(self.sds.shape[1] + 1, count, rng)
        component = np.searchsorted(np.cumsum(self.shares)[:-1], cube[:, 0])
        z = self.centres[component] + self.sds[component] * special.ndtri(cube[:, 1:])
        # Not normalised: the error of their sum, which is in the bulk, would spoil a rare event's.
        return z, self._ratios(z) / count

    def from_cube(self, cube: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a proposal that is centred."""
        ratios = self._ratios(z := self.sds * special.ndtri(cube))
        return z, ratios / ratios.sum()

    def _ratios(self, z: np.ndarray) -> np.ndarray:
        return 1 / np.exp(self._log_terms(z) + np.einsum("pa,pa->p", z, z) / 2).sum(0)


def towards_event(margins: Margins, dim: int, rng: np.random.Generator) -> Proposal | None:
    """A mixture over each region of a rare event, by the cross-entropy method; None if it is common."""
    proposal = broad = Proposal.centred(np.full(dim, 1 + 1.5 / dim**0.5))
    reached = False
    for _ in range(_MOST_ROUNDS):
        z, weights = proposal.draw(_POINTS, rng)
        margin, sd = margins(z, weights)
        if proposal is broad and weights @ special.ndtr(margin / sd).mean(0) > COMMON:
            return None
        short = max(-np.quantile((margin + sd).max(0), 1 - _ELITE), 0.0)
        mass = weights * special.ndtr((margin + short) / sd).mean(0)
        fitted = _fitted(z, np.minimum(mass, np.sort(mass)[-_FEWEST_EFFECTIVE]) + np.finfo(float).tiny, rng)
        shares = np.sqrt(fitted.shares)  # so that a minor region is not starved
        proposal = Proposal(
            np.vstack([broad.centres, fitted.centres]),
            np.vstack([broad.sds, fitted.sds]),
            np.append(_BROAD_SHARE, (1 - _BROAD_SHARE) * shares / shares.sum()),
        )
        if reached:
            break
        reached = not short
    return proposal


def _fitted(z: np.ndarray, mass: np.ndarray, rng: np.random.Generator) -> Proposal:
    """Round normals for these weighted points, by a few steps of EM from points that lie far apart."""
    z = z[resample(mass, _POINTS // 4, rng)]
    starts, gaps = [], np.full(len(z), np.inf)
    for _ in range(_COMPONENTS):
        starts.append(z[gaps.argmax()])
        gaps = np.minimum(gaps, ((z - starts[-1]) ** 2).sum(1))
    ones = np.ones((_COMPONENTS, z.shape[1]))
    mixture = Proposal(np.array(starts), min(z.std(0).max() + _NARROWEST, 1) * ones, ones[:, 0])
    for _ in range(_EM_STEPS):
        owned = special.softmax(mixture._log_terms(z), axis=0) + np.finfo(float).eps
        counts = owned.sum(1, keepdims=True)
        centres = owned @ z / counts
        variance = ((z * z).sum() - (counts * centres**2).sum()) / z.size
        sd = np.clip(_INFLATION * np.sqrt(max(variance, 0.0)), _NARROWEST, 1)
        mixture = Proposal(centres.clip(-FARTHEST_REACH, FARTHEST_REACH), sd * ones, counts[:, 0] / len(z))
    return mixture
