"""The estimate as it stood after each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbq.targets.target import Answer, Answers


class Step(NamedTuple):
    """With several outputs, each figure is an array, which has NaN for one that was not estimated."""

    evaluations: int
    mean: Any
    lower: Any  # of the 95% interval
    upper: Any
    informed: bool

    @classmethod
    def of(cls, evaluations: int, answer: Answer | Answers) -> Step:
        lower, upper = answer.interval(0.95)
        return cls(evaluations, answer.mean, lower, upper, answer.informed)

    @classmethod
    def own(cls, history: Sequence[Step], place: int) -> tuple[Step, ...]:
        """One output's history."""
        return tuple(
            cls(count, float(mean[place]), float(lower[place]), float(upper[place]), informed)
            for count, mean, lower, upper, informed in history
            if not np.isnan(mean[place])
        )

    @property
    def half_width(self) -> Any:
        return (self.upper - self.lower) / 2
