"""The evaluations so far, in the user's units."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pmbq.inputs.measure import Measure
from pmbq.inputs.outputs import Columns, Outputs, matching_columns
from pmbq.inputs.tables import MAX_NODES, describe_node, read_data

# Noise-free nodes this close, in standard coordinates, are one node.
_SAME_NODE = 1e-8
CONSTANT = 128 * np.finfo(float).eps  # values that differ by less, relative to their size, are equal


@dataclass(frozen=True, eq=False)
class Data:
    nodes: np.ndarray  # (nodes, axes)
    values: np.ndarray  # (nodes,), or (nodes, outputs)
    noise: np.ndarray  # the known sd of each value
    outputs: Outputs | None = field(default=None, kw_only=True)  # if f has several

    @classmethod
    def empty(cls, dim: int) -> Data:
        return cls(np.empty((0, dim)), np.empty(0), np.empty(0))

    @classmethod
    def read(
        cls,
        measure: Measure,
        X: Any,
        y: Any,
        noise: Any = None,
        usual_noise: float = 0.0,
        *,
        allow_minus_inf: bool = False,
    ) -> Data:
        nodes, values, sds = read_data(measure, X, y, noise, allow_minus_inf=allow_minus_inf)
        sds = np.full(values.shape, usual_noise) if sds is None else sds
        return cls(nodes, values, sds, outputs=y.outputs if isinstance(y, Columns) else None)

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: Data) -> Data:
        if len(self) + len(other) > MAX_NODES:
            raise ValueError(
                f"That makes {len(self) + len(other)} evaluations, and the limit is {MAX_NODES}, as the cost "
                "grows with their cube; give a subset."
            )
        if not (len(self) and len(other)):
            return self if len(self) else other
        new = other.like(self)._by_row
        joined: dict[str, Any] = {
            name: np.concatenate([each, new[name]]) for name, each in self._by_row.items()
        }
        return replace(self, **joined)

    @property
    def _by_row(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def like(self, earlier: Data) -> Data:
        """With the outputs in the order of the earlier data. Other outputs than those are refused."""
        if not (len(self) and len(earlier)):
            return self
        columns = matching_columns(self.outputs, earlier.outputs)
        return replace(self, values=self.values[columns], noise=self.noise[columns], outputs=earlier.outputs)

    def output(self, place: int) -> Data:
        values, noise = self.values[:, place].copy(), self.noise[:, place].copy()
        return replace(self, values=values, noise=noise, outputs=None)

    @property
    def varying(self) -> np.ndarray:
        """Whether each output has had two different values."""
        return np.ptp(self.values, axis=0) > CONSTANT * np.abs(self.values).max(0)

    @property
    def shown_values(self) -> Any:
        """A copy of the values, with the outputs' labels if they have any."""
        return self.values.copy() if self.outputs is None else self.outputs.present(self.values)

    def take(self, rows: Any) -> Data:
        return replace(self, **{name: each[rows] for name, each in self._by_row.items()})

    def without(self, other: Data) -> Data:
        """The rows that `other` does not hold; a row that is there once is dropped once."""
        with suppress(ValueError):  # rows with other outputs match none
            other = other.like(self)
        held = Counter(map(tuple, np.column_stack([other.nodes, other.values]).tolist()))
        kept = []
        for row, key in enumerate(map(tuple, np.column_stack([self.nodes, self.values]).tolist())):
            held[key] -= 1
            if held[key] < 0:
                kept.append(row)
        return self.take(kept)

    def distinct_rows(self, measure: Measure) -> np.ndarray:
        """The rows left when each noise-free repeat is dropped; a repeat must agree with the original.

        A repeat holds no information, but would count as a perfect prediction and narrow the interval.
        """
        exact = np.flatnonzero(self.noise == 0)
        tree = KDTree(measure.to_standard(self.nodes[exact]))
        first, second = exact[tree.query_pairs(_SAME_NODE, p=np.inf, output_type="ndarray").T]
        if len(first):
            # What a steep function, or storage as float32, can explain.
            tolerance = 1e-4 * np.ptp(self.values) + 2e-7 * np.abs(self.values[first])
            for pair in np.flatnonzero(np.abs(self.values[first] - self.values[second]) > tolerance)[:1]:
                a, b = first[pair], second[pair]
                raise ValueError(
                    f"Rows {a} and {b} are at the same node ({describe_node(measure, self.nodes[a])}), but "
                    f"their values differ: {self.values[a]} and {self.values[b]}. If f is noisy, pass "
                    "noise='infer' or its standard deviation as noise=; if not, drop the wrong row."
                )
        return np.delete(np.arange(len(self)), second)
