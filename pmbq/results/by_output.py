"""One answer for each output of f."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pmbq.gp.runtime import generator, one_blas_thread, require_draws
from pmbq.inputs.outputs import Outputs
from pmbq.results import joint
from pmbq.results.datatree import answer_dataset
from pmbq.results.estimate import Estimate, in_brief
from pmbq.targets.target import Answer

_FEWEST_DRAWS = 20_000  # that are coupled by their ranks, shared among an output's entries
_FEWEST_FOR_AN_ENTRY = 2000
_MOST_ROWS, _CURVE_ROWS = 50, 11  # outputs that are printed


class OutputsEstimate(Estimate):
    """Figures have a row for each output, and a column for each entry if the question has several."""

    def __init__(
        self, parts: Sequence[Estimate], outputs: Outputs, correlation: Callable[[], np.ndarray], nodes: int
    ) -> None:
        self._parts, self._outputs, self._correlate, self._nodes = tuple(parts), outputs, correlation, nodes

    @property
    def _answer(self) -> Answer:  # type: ignore[override]
        raise self._choose_one()

    def _choose_one(self) -> ValueError:
        return ValueError(
            f"This is for one output at a time; choose one, as in result[{self._outputs.labels[0]!r}]."
        )

    def __getitem__(self, output: Any) -> Any:
        return self._parts[self._outputs.place(output)]

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._outputs.labels)

    def keys(self) -> tuple[Any, ...]:
        return self._outputs.labels

    def items(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._outputs.labels, self._parts, strict=True)

    @property
    def quantity(self) -> str:
        return self._parts[0].quantity

    @property
    def labels(self) -> pd.Index:
        return self._outputs.index

    @property
    def _entries(self) -> pd.Index | None:
        return self._parts[0].labels

    def _labelled(self, figures: Any) -> Any:
        figures, entries = np.array(figures, float), self._entries
        if entries is None:
            return self._outputs.present(figures)
        return pd.DataFrame(figures, self.labels, entries) if self._outputs.labelled else figures

    @property
    def mean(self) -> Any:
        return self._labelled([each.mean for each in self._parts])

    @property
    def sd(self) -> Any:
        return self._labelled([each.sd for each in self._parts])

    @property
    def mcse(self) -> Any:
        return self._labelled([each.mcse for each in self._parts])

    def interval(self, prob: float = 0.95, kind: str = "eti") -> tuple[Any, Any]:
        lower, upper = zip(*(each.interval(prob, kind) for each in self._parts), strict=True)
        return self._labelled(lower), self._labelled(upper)

    def _at(self, figure: Callable[[Estimate], Any], argument: ArrayLike) -> Any:
        figures = np.array([figure(each) for each in self._parts])
        return np.moveaxis(figures, 0, np.ndim(argument)) if np.ndim(argument) else self._labelled(figures)

    def quantile(self, q: ArrayLike) -> Any:
        return self._at(lambda each: each.quantile(q), q)

    def cdf(self, value: ArrayLike) -> Any:
        return self._at(lambda each: each.cdf(value), value)

    def pdf(self, value: ArrayLike) -> Any:
        return self._at(lambda each: each.pdf(value), value)

    @cached_property
    @one_blas_thread
    def _correlation(self) -> np.ndarray:
        shares = [np.mean(np.asarray(each.mcse) / np.asarray(each.sd)) for each in self._parts]
        return joint.loosened(self._correlate(), np.array(shares))

    def draws(self, size: int = 1000, *, random_seed: Any = None) -> np.ndarray:
        """Joint draws, as (size, outputs), or (size, outputs, entries)."""
        if size:
            require_draws(size)
        rng, entries = generator(random_seed), 1 if self._entries is None else len(self._entries)
        count = max(size, _FEWEST_DRAWS // entries, _FEWEST_FOR_AN_ENTRY)
        # With one entry, all outputs use the same random numbers, so that these cancel in a difference.
        seeds = rng.integers(2**63, size=1 if self._entries is None else len(self))
        own = [
            each.draws(count, random_seed=int(seed))
            for each, seed in zip(self._parts, np.broadcast_to(seeds, len(self)), strict=True)
        ]
        return np.moveaxis(joint.coupled(own, self._correlation, self._nodes, rng)[:size], -1, 1).copy()

    def _dataset(self, size: int) -> xr.Dataset:
        draws, outputs = self.draws(size, random_seed=0), self.labels.rename("output")
        return answer_dataset(self._parts[0]._variable, draws, outputs, self._entries)

    def summary(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        tables = [each.summary(prob, kind) for each in self._parts]
        if self._entries is None:
            return pd.concat(tables).set_axis(self.labels)
        return pd.concat(tables, keys=self.labels)

    def _rows(self) -> dict[str, str]:
        most = _CURVE_ROWS if self._outputs.is_curve else _MOST_ROWS
        rows = {}
        for place in np.unique(np.linspace(0, len(self) - 1, most).round().astype(int)):
            part = self._parts[place]
            entries = {} if self._entries is None else part._entry_rows()
            lines = [f"{name.strip()}: {text}" for name, text in entries.items()]
            # With the space, an output cannot take the row of something else that has its name.
            rows[f"{self._outputs.title(place)} "] = "\n".join(lines) or in_brief(part._answer)
        if len(rows) < len(self):
            rows["outputs"] = f"{len(rows)} of {len(self)} are shown; `summary()` has them all"
        notes = self._remarks([[each._caveat] * bool(each._caveat) for each in self._parts])
        return rows | ({"note": "\n".join(notes)} if notes else {})

    def _remarks(self, by_output: Sequence[Sequence[str]]) -> list[str]:
        """Each kind of remark once, for the first output that has it. Its first words tell its kind."""
        kinds: dict[str, list[tuple[int, str]]] = {}
        for place, remarks in enumerate(by_output):
            for remark in remarks:
                kinds.setdefault(" ".join(remark.split()[:3]), []).append((place, remark))
        return [f"{self._some([place for place, _ in each])}: {each[0][1]}" for each in kinds.values()]

    def _some(self, places: Sequence[int]) -> str:
        first, *others = (repr(self._outputs.labels[place]) for place in places)
        more = f"{len(others)} more" if len(others) > 3 else ", ".join(others)
        return f"Output {first}" + f" (likewise {more})" * bool(others)

    def _title(self) -> str:
        return f"{self.quantity}, for each output: mean ± sd, and 95% interval"
