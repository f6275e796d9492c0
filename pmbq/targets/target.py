"""What a question must say of itself, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pmbq.surrogate import Surrogate
from pmbq.targets.mixture import Mixture


@dataclass(frozen=True, eq=False)
class Answer(Mixture):
    """A target's distribution in the user's units, with a component for each draw or path."""

    informed: bool = True  # False while the data cannot tell the error's size, as when all values are equal
    missing: str = ""  # why there is no answer at all, if there is none
    error_sources: dict[str, float] = field(default_factory=dict)  # the sds of some of its parts, by name
    bounds: tuple[float, float] = (-np.inf, np.inf)  # what a component has beyond one lies at it
    # If the answer has several entries. For tolerances, it is then the largest with the widest one's spread.
    entries: tuple[Answer, ...] = ()

    @classmethod
    def of_several(cls, entries: Sequence[Answer]) -> Answer:
        widest, largest = max(entries, key=lambda each: each.sd), max(abs(each.mean) for each in entries)
        return replace(
            widest, means=widest.means - widest.mean + largest, bounds=cls.bounds, entries=tuple(entries)
        )

    @property
    def split(self) -> tuple[float, float]:
        """The sd's two parts: that within the draws of the hyperparameters, and that between them."""
        if (between := self.error_sources.get("hyperparameters")) is None:
            return self.within_sd, self.between_sd
        return self.sd * max(1 - (between / self.sd) ** 2, 0.0) ** 0.5, between

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return super().pdf(x) * (np.clip(x, *self.bounds) == x)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        low, high = self.bounds
        return np.select([np.less(x, low), np.greater_equal(x, high)], [0.0, 1.0], super().cdf(x))

    def quantile(self, probability: float) -> float:
        return float(np.clip(Mixture(self.means, self.sds).quantile(probability), *self.bounds))

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """With a column for each entry, if there are several."""
        if not self.entries:
            return np.clip(super().draws(count, rng), *self.bounds)
        means, sds = np.array([(each.means, each.sds) for each in self.entries]).transpose(1, 2, 0)
        # Within a component, entries are correlated as they are between components.
        scores = (means - means.mean(0)) / [each.sd for each in self.entries]
        root = np.linalg.qr(scores, mode="r")
        root /= np.maximum(np.linalg.norm(root, axis=0), np.finfo(float).tiny)
        rows = rng.integers(len(means), size=count)
        return np.clip(
            means[rows] + sds[rows] * (rng.standard_normal((count, len(root))) @ root),
            *self.entries[0].bounds,
        )


@dataclass(frozen=True, eq=False)
class Answers:
    """One for each output. A rough estimate has none, and so NaN, for an output that chooses no nodes."""

    each: tuple[Answer | None, ...]
    missing: ClassVar[str] = ""

    @property
    def informed(self) -> bool:
        return all(each.informed for each in self.each if each)

    @property
    def mean(self) -> np.ndarray:
        return np.array([each.mean if each else np.nan for each in self.each])

    def interval(self, probability: float) -> np.ndarray:
        return np.array([each.interval(probability) if each else (np.nan, np.nan) for each in self.each]).T


class Target(Protocol):
    def answer(self, surrogate: Surrogate, rng: np.random.Generator) -> Answer: ...

    def linearised(self, surrogate: Surrogate, rng: np.random.Generator) -> Surrogate:
        """The surrogate, asked for the functional that the answer follows to first order.

        A node is worth what it takes from that functional's variance.
        """
