"""The distribution of one answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pmbq.gp.runtime import generator
from pmbq.results.datatree import answer_dataset
from pmbq.results.digits import bracketed, plus_minus
from pmbq.results.layout import html_table, text_table
from pmbq.targets.by_paths import ByPaths
from pmbq.targets.target import Answer

IDATA_DRAWS = 1000  # in `idata`
_MOST_ROWS = 50  # entries that are printed: one for each input


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The distribution of one answer, under the uncertainty of the GP and of its hyperparameters.

    If the answer has several entries, each figure is an array of them, or a Series if they have names.
    """

    _answer: Answer
    _asked: ByPaths | None = field(default=None, kw_only=True)  # unless the fit gave the answer itself
    _caveat: str = field(default="", kw_only=True)

    @property
    def quantity(self) -> str:
        """What the number is, as the printed forms and plots call it."""
        return self._asked.title if self._asked else "Estimate"

    @property
    def labels(self) -> pd.Index | None:
        """What each entry is of: an input, a probability or an end of the range. None for a single number."""
        return self._asked.question.labels(self._asked.population) if self._asked else None

    def __getitem__(self, output: Any) -> Any:
        """The part for one output, by its name or its place, if f has several."""
        raise TypeError(f"f has one output, so there is no {output!r} to choose; use the result as it is.")

    __iter__: ClassVar[Any] = None  # or Python would iterate by `__getitem__`

    @property
    def _known(self) -> Answer:
        if self._answer.missing:
            raise ValueError(self._answer.missing)
        return self._answer

    def _each(self, figure: Callable[[Answer], Any]) -> Any:
        """With the entries, if there are several, along the last axis."""
        if not self._answer.entries:
            return figure(self._answer)
        return self._labelled(np.stack([figure(each) for each in self._answer.entries], axis=-1))

    def _labelled(self, figures: np.ndarray) -> Any:
        labels = self.labels
        assert self._asked is not None and labels is not None
        named = labels.inferred_type == "string" and self._asked.population.fitted.form == "named"
        return pd.Series(figures, labels) if named and figures.ndim == 1 else figures

    @property
    def mean(self) -> Any:
        """The posterior mean."""
        return self._each(lambda each: each.mean)

    @property
    def sd(self) -> Any:
        """The posterior standard deviation."""
        return np.inf if self._answer.missing else self._each(lambda each: each.sd)

    @property
    def mcse(self) -> Any:
        """The Monte Carlo standard error of `mean`: how far another seed would move it."""
        return self._each(lambda each: each.error_sources["monte_carlo"])

    def interval(self, prob: float = 0.95, kind: str = "eti") -> tuple[Any, Any]:
        """The credible interval: equal-tailed ("eti") or highest-density ("hdi")."""
        ends = self._each(lambda each: each.interval(prob, kind))
        if self._answer.entries:
            return self._labelled(ends[0]), self._labelled(ends[1])
        return (-np.inf, np.inf) if self._answer.missing else ends

    def quantile(self, q: ArrayLike) -> Any:
        """The value below which the answer lies with probability `q`. For a quantile of f, see `Quantile`."""
        self._known  # noqa: B018 (it raises if there is no answer)
        return self._each(lambda each: np.vectorize(each.quantile, otypes=[float])(q)[()])

    def cdf(self, value: ArrayLike) -> Any:
        """The probability that the answer is at most `value`. For that of f, see `Probability`."""
        self._known  # noqa: B018
        return self._each(lambda each: each.cdf(value)[()])

    def pdf(self, value: ArrayLike) -> Any:
        """The answer's density at `value`."""
        self._known  # noqa: B018
        return self._each(lambda each: each.pdf(value)[()])

    def draws(self, size: int = 1000, *, random_seed: Any = None) -> np.ndarray:
        """Independent draws of the answer. Those of several entries are joint, as (size, entries)."""
        return self._known.draws(size, generator(random_seed))

    @property
    def _variable(self) -> str:
        """Its name for ArviZ."""
        return self._asked.question.variable if self._asked else "integral"

    def _dataset(self, size: int) -> xr.Dataset:
        return answer_dataset(self._variable, self.draws(size, random_seed=0), self.labels)

    @cached_property
    def idata(self) -> xr.DataTree:
        """Independent draws for ArviZ, as 4 chains."""
        return xr.DataTree.from_dict({"posterior": self._dataset(IDATA_DRAWS)})

    def _columns(self, prob: float, kind: str) -> dict[str, Any]:
        lower, upper = self.interval(prob, kind)
        name = f"{kind}{100 * prob:g}"  # as ArviZ has it
        return {"mean": self.mean, "sd": self.sd, f"{name}_lb": lower, f"{name}_ub": upper}

    def summary(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """A row of unrounded figures for each entry."""
        return pd.DataFrame(
            self._columns(prob, kind), [self.quantity] if self.labels is None else self.labels
        )

    def _rows(self) -> dict[str, str]:
        """What is printed under the title."""
        if self.labels is None:
            rows = {} if self._answer.missing else {"95% interval": bracketed(*self.interval(), self.sd)}
        else:
            rows = self._entry_rows()
        if self._asked and self.labels is None:
            rows["Monte Carlo error"] = f"{self.mcse:.2g}"
        return rows | ({"note": self._caveat} if self._caveat else {})

    def _entry_rows(self) -> dict[str, str]:
        entries = self._answer.entries
        shown = np.unique(np.linspace(0, len(entries) - 1, _MOST_ROWS).round().astype(int))
        return {_entry_name(self.labels, at): in_brief(entries[at]) for at in shown}

    def _title(self) -> str:
        if self.labels is not None:
            return f"{self.quantity}: mean ± sd, and 95% interval"
        figures = "no answer" if self._answer.missing else f"{plus_minus(self.mean, self.sd)} (mean ± sd)"
        return f"{self.quantity}: {figures}"

    def __repr__(self) -> str:
        return text_table(self._title(), self._rows())

    def _repr_html_(self) -> str:
        return html_table(self._title(), self._rows())


def _entry_name(labels: pd.Index, at: int) -> str:
    # With the space, an input cannot take the row of something else that has its name.
    return f"{labels[at]} " if isinstance(labels[at], str) else f"{labels.name} = {labels[at]:.10g}"


def in_brief(answer: Answer) -> str:
    return f"{plus_minus(answer.mean, answer.sd)}  {bracketed(*answer.interval(), answer.sd)}"
