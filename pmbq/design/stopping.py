"""When to stop: a finite budget and, within it, a tolerance on the 95% interval's half-width."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pmbq.design.history import Step
from pmbq.gp.draws import Arrays
from pmbq.inputs.data import Data
from pmbq.inputs.levels import Levels
from pmbq.inputs.outputs import Outputs
from pmbq.inputs.tables import MAX_NODES

# Stopping at the first narrow interval would favour those that are narrow by chance.
_IN_A_ROW = 3
_MOST_OPTIMISM = 3.0  # so that one odd fit cannot put off the next for good
_NEAR_ZERO = 2.0  # half-widths: a mean this small may be all error, and then shrinks with the interval


def positive_integer(name: str, value: Any) -> int:
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value).is_integer()
    if not whole or value < 1:
        raise ValueError(f"{name} is {value!r}; give a whole number of at least 1.")
    if value > MAX_NODES:
        raise ValueError(f"{name} is {value}, and the limit is {MAX_NODES} evaluations; give a smaller one.")
    return int(value)


def _each(tolerance: Any) -> list[Any]:
    if isinstance(tolerance, Mapping):
        return list(tolerance.values())
    return [] if tolerance is None else list(tolerance) if _is_by_output(tolerance) else [tolerance]


def _is_by_output(tolerance: Any) -> bool:
    return isinstance(tolerance, Mapping | list | tuple | pd.Series) or np.ndim(tolerance) > 0


@dataclass
class Stopping:
    budget: float  # in evaluations or, with levels, in cost
    rtol: Any  # this and the next: None, a number, or one for each output in a dict or a list
    atol: Any
    dim: int
    optimism: float = 1.0  # how much narrower than the last full fit the rough estimate was
    by_output: Arrays = field(default_factory=dict)  # "rtol" and "atol", once f has shown several outputs
    outputs: Outputs | None = None
    unit: str = " evaluations"  # of the budget

    @classmethod
    def read(cls, budget: Any, rtol: Any, atol: Any, dim: int, levels: Levels | None = None) -> Stopping:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if not all(
                isinstance(each, numbers.Real) and 0 <= float(each) < math.inf for each in _each(value)
            ):
                raise ValueError(f"{name} is {value!r}; give a finite number of 0 or more, such as 1e-3.")
        usual = 10 + 10 * dim
        if levels is not None:
            return cls(levels.read_budget(budget, usual), rtol, atol, dim, unit="")
        return cls(usual if budget is None else positive_integer("budget", budget), rtol, atol, dim)

    @property
    def has_tolerance(self) -> bool:
        return any(_each(self.rtol) + _each(self.atol))

    def align(self, data: Data) -> None:
        """Give each output its tolerance. One that is constant, or that no dict names, need meet none."""
        if (outputs := data.outputs) is None:
            if len(data) and (_is_by_output(self.rtol) or _is_by_output(self.atol)):
                raise ValueError("rtol or atol is for several outputs, and f has one; give a number.")
        elif self.has_tolerance:
            rtol, atol = (
                np.array(outputs.spread(name, vars(self)[name], 0), float) for name in ("rtol", "atol")
            )
            exempt = (rtol + atol == 0) | (~data.varying & data.varying.any())
            self.by_output, self.outputs = {"rtol": rtol, "atol": np.where(exempt, np.inf, atol)}, outputs

    def tolerance(self, estimate: Step) -> Any:
        given: Any = self.by_output or {"rtol": self.rtol or 0.0, "atol": self.atol or 0.0}
        return np.fmax(given["atol"], given["rtol"] * abs(estimate.mean))

    def shortfall(self, estimate: Step, judged_as: Step | None = None) -> np.ndarray:
        """Each half-width over its tolerance; 0 for an output that was not estimated."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratio = estimate.half_width / self.tolerance(judged_as or estimate)
        return np.nan_to_num(ratio, nan=0.0 if self.by_output else np.inf, posinf=np.inf)

    def _can_tell(self, estimate: Step) -> bool:
        return estimate.informed and estimate.evaluations >= 8 + 4 * self.dim

    def is_narrow(self, estimate: Step) -> bool:
        return bool(estimate.informed and self.optimism * self.shortfall(estimate).max() <= 1)

    def is_met(self, estimate: Step) -> bool:
        return self.has_tolerance and self._can_tell(estimate) and bool(self.shortfall(estimate).max() <= 1)

    def is_confirmed(self, history: Sequence[Step], full_fit: Callable[[], Step]) -> bool:
        """Whether the tolerance is met. The costly full fit is made only once the rough estimates meet it."""
        if not self._is_worth_confirming(history):
            return False
        if self.is_met(full := full_fit()):
            return True
        actual, rough = (float(self.shortfall(each, full).max()) for each in (full, history[-1]))
        self.optimism = actual / rough if actual < _MOST_OPTIMISM * rough else _MOST_OPTIMISM
        return False

    def _is_worth_confirming(self, history: Sequence[Step]) -> bool:
        """Whether the rough estimates, `optimism` times as wide, have met the tolerance for long enough."""
        if not history or not self._can_tell(history[-1]):
            return False
        streak = history[-1].evaluations - _IN_A_ROW + 1
        since = max((index for index, each in enumerate(history) if each.evaluations <= streak), default=None)
        return since is not None and all(map(self.is_narrow, history[since:]))

    def complaint(self, last: Step) -> str:
        tolerance, atol, whose = self.tolerance(last), self.atol, "the interval's half-width"
        if self.outputs is not None:
            worst = int(self.shortfall(last).argmax())
            whose = f"the half-width for output {self.outputs.labels[worst]!r}"
            (last,), tolerance, atol = (
                Step.own([last], worst),
                tolerance[worst],
                self.by_output["atol"][worst],
            )
        reason = f"{whose} is {last.half_width:.2g}, against {tolerance:.2g}"
        cure = "Run again with a larger budget."
        if last.half_width <= tolerance:
            reason = f"that takes at least {8 + 4 * self.dim} values, not all equal, and test nodes "
            reason += "that the model predicted well"
        elif not atol and abs(last.mean) <= _NEAR_ZERO * last.half_width:
            cure = "The answer may be 0, where no budget can meet rtol; give atol, an absolute tolerance."
        budget = f"{self.budget:g}{self.unit}"
        return f"The budget of {budget} is spent and the tolerance is not met: {reason}. {cure}"
