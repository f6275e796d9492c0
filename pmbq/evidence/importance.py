"""An importance sample of the surrogate's posterior, and the few atoms that stand for it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pmbq.gp.weighted import resample

MOST_RAISED = 3.0  # tempered nats: the most that the GP's sd may add to a point's height
_MOST_SD, _SD_POWER = 1.0, 0.5  # an atom's chance grows as this power of the GP's sd, up to this many nats


class ImportanceSample(NamedTuple):
    """Weighted points in local coordinates. Heights and sds are in nats."""

    points: np.ndarray
    height: np.ndarray  # the GP's mean of the log joint density, less the best value seen
    sd: np.ndarray
    log_volume: np.ndarray  # that each point stands for; −inf outside the trusted region
    feasible: np.ndarray  # the probability that the likelihood is not zero
    edge: np.ndarray  # True at the rim of the trusted region

    def log_mass(self, temperature: float = 1.0, sds: float = 0.0) -> np.ndarray:
        """Each point's mass under the tempered density, raised by `sds` sds."""
        raised = np.minimum(sds * self.sd / temperature, MOST_RAISED)
        return self.height / temperature + raised + self.log_volume + np.log(self.feasible + 1e-300)

    def log_total(self, sds: float = 0.0) -> float:
        return float(special.logsumexp(self.log_mass(sds=sds)))

    @property
    def headroom(self) -> float:
        """What log Z would gain if the GP were one sd higher everywhere."""
        return self.log_total(sds=1.0) - self.log_total()

    @property
    def promised(self) -> np.ndarray:
        """The height, where it is trusted and the likelihood is probably not zero."""
        return np.where(np.isfinite(self.log_volume) & (self.feasible > 0.5), self.height, -np.inf)

    def weights(self, temperature: float = 1.0, sds: float = 0.0) -> np.ndarray:
        return special.softmax(self.log_mass(temperature, sds))

    def atoms(self, count: int, rng: np.random.Generator, sds: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """A few rows, and weights with which they stand for the density, raised by this many sds."""
        log_mass = self.log_mass(sds=sds)
        # The GP is least sure in the tails, so they get more atoms than their mass alone would.
        chance = special.softmax(log_mass) * (1e-9 + np.minimum(self.sd, _MOST_SD)) ** _SD_POWER
        rows, repeats = np.unique(resample(chance, count, rng), return_counts=True)
        return rows, special.softmax(log_mass[rows] + np.log(repeats / chance[rows]))

    @staticmethod
    def join(parts: list[ImportanceSample]) -> ImportanceSample:
        sample = ImportanceSample(*map(np.concatenate, zip(*parts, strict=True)))
        return sample._replace(log_volume=sample.log_volume - np.log(len(parts)))
