"""The outputs of an f that has several: their labels, and the forms in which users hold their values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbq.inputs.columns import as_cells

MAX_OUTPUTS = 500  # each has a fit of its own, of about a tenth of a second
MOST_ROWS = 6  # more numbered entries than these make a curve
_LISTED = 6  # labels in a message

type Label = str | int | float


class TooManyOutputs(ValueError):
    """No other node would fare better, so this ends a run whatever its `max_failures`."""


@dataclass(frozen=True)
class Outputs:
    labels: tuple[Label, ...]
    labelled: bool = True  # by the user; an array's outputs are only numbered
    name: str = "output"  # of the labels, such as "time"

    @classmethod
    def read(cls, keys: Iterable[Any], name: Any = None) -> Outputs:
        labels = tuple(map(_label, keys))
        _require_count(len(labels))
        for label in pd.Index(labels)[pd.Index(labels).duplicated()][:1]:
            raise ValueError(f"Two outputs are both named {label!r}; give each its own name.")
        return cls(labels, name=name if isinstance(name, str) else "output")

    @classmethod
    def numbered(cls, count: int) -> Outputs:
        _require_count(count)
        return cls(tuple(range(count)), labelled=False)

    @classmethod
    def from_json(cls, data: Any) -> Outputs | None:
        return data and cls(tuple(data[0]), *data[1:])

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.labels, name=self.name)

    @property
    def is_curve(self) -> bool:
        return len(self) > MOST_ROWS and not any(isinstance(each, str) for each in self.labels)

    def title(self, place: int) -> str:
        label = self.labels[place]
        return label if isinstance(label, str) else f"{self.name} {label:.10g}"

    def place(self, key: Any) -> int:
        """That of a label. Unless the labels are the user's own numbers, an integer is itself a place."""
        if isinstance(key, str | Real) and key in self.labels:
            return self.labels.index(_label(key))
        by_place = not self.labelled or all(isinstance(each, str) for each in self.labels)
        if by_place and isinstance(key, Integral) and -len(self) <= int(key) < len(self):
            return int(key) % len(self)
        raise KeyError(f"There is no output {key!r}; f has {describe(self)}.")

    def spread(self, name: str, given: Any, default: Any) -> list[Any]:
        """A setting for each output, from one for all, a list, or a dict that names some."""
        if isinstance(given, Mapping | pd.Series):
            try:
                places = {self.place(key): each for key, each in given.items()}
            except KeyError as error:
                raise ValueError(f"{name} names an output that f lacks. {error.args[0]}") from None
            return [places.get(place, default) for place in range(len(self))]
        if isinstance(given, str) or not np.ndim(given):
            return [default if given is None else given] * len(self)
        if len(given) != len(self):
            raise ValueError(f"{name} has {len(given)} values, and f has {describe(self)}; give one each.")
        return list(given)

    def present(self, values: np.ndarray) -> Any:
        """A copy of (outputs,) or (rows, outputs), with the labels if they are the user's."""
        if not self.labelled:
            return values.copy()
        if values.ndim == 1:
            return pd.Series(values, self.index, copy=True)
        return pd.DataFrame(values, columns=self.index, copy=True)


def _label(key: Any) -> Label:
    """As a file can hold it."""
    if isinstance(key, Real) and np.isfinite(float(key)):
        return int(key) if isinstance(key, Integral) else float(key)
    return str(key)


def _require_count(count: int) -> None:
    if not count:
        raise ValueError("There are no outputs; give at least one.")
    if count > MAX_OUTPUTS:
        raise TooManyOutputs(
            f"There are {count} outputs, and the limit is {MAX_OUTPUTS}, as each has a fit of its own. Keep "
            "those that you need, or put a curve on a coarser grid."
        )


def _listed(labels: Iterable[Label]) -> str:
    shown = [*map(repr, labels)]
    return ", ".join(shown if len(shown) <= _LISTED else [*shown[: _LISTED - 1], "…", shown[-1]])


def describe(outputs: Outputs | None) -> str:
    if outputs is None:
        return "one number"
    return f"the outputs {_listed(outputs.labels)}" if outputs.labelled else f"{len(outputs)} outputs"


def matching_columns(new: Outputs | None, earlier: Outputs | None) -> Any:
    """An index that puts the columns of new values in the order of the earlier ones."""
    if new == earlier:
        return ...
    if new is not None and earlier is not None and set(new.labels) == set(earlier.labels):
        return np.s_[:, new.index.get_indexer(earlier.index)]
    detail = ""
    if new is not None and earlier is not None and new.labelled and earlier.labelled:
        missing = [each for each in earlier.labels if each not in new.labels]
        extra = [each for each in new.labels if each not in earlier.labels]
        detail = f" (missing: {_listed(missing)})" if missing else f" (new: {_listed(extra)})"
    raise ValueError(f"Every value must have {describe(earlier)}, and this has {describe(new)}{detail}.")


class Columns(NamedTuple):
    """What a user gave for each output: its values, or the name of their column."""

    outputs: Outputs
    each: list[Any]


def split_outputs(y: Any, *, one_node: bool) -> Columns | None:
    """None if there is one number at each node. An array with one column is that too."""
    if isinstance(y, list | tuple) and len(y):
        if all(isinstance(each, str) and not _is_numeral(each) for each in y):
            return Columns(Outputs.read(y), list(y))
        if all(isinstance(row, Mapping) for row in y) or (
            all(isinstance(row, pd.Series) for row in y) and len(y[0]) > 1
        ):
            name = y[0].index.name if isinstance(y[0], pd.Series) else None
            rows = pd.DataFrame([dict(row) for row in y], dtype=object)
            return Columns(Outputs.read(rows, name), [each.to_numpy() for _, each in rows.items()])
    if isinstance(y, Mapping):
        return Columns(Outputs.read(y), list(y.values()))
    if isinstance(y, pd.Series):
        several = one_node and len(y) > 1
        return Columns(Outputs.read(y.index, y.index.name), y.tolist()) if several else None
    if isinstance(y, pd.DataFrame):
        several = y.shape[1] > 1
        return Columns(Outputs.read(y, y.columns.name), [each for _, each in y.items()]) if several else None
    names = getattr(y, "column_names", getattr(y, "columns", ()))  # of an Arrow or a Polars table
    if len(names) > 1:
        return Columns(Outputs.read(names), [y[name] for name in names])
    if one_node and isinstance(y, tuple) and len(fields := getattr(y, "_fields", ())) > 1:
        return Columns(Outputs.read(fields), list(y))
    cells = as_cells(y, "y")
    cells = cells[None] if one_node and cells.ndim == 1 else cells
    if cells.ndim != 2 or cells.shape[1] < 2:
        return None
    return Columns(Outputs.numbered(cells.shape[1]), list(cells.T))


def _is_numeral(text: str) -> bool:
    """Whether it is a cell of a text file, and not a column's name."""
    try:
        float(text.strip() or "nan")
    except ValueError:
        return False
    return True


def split_noise(noise: Any, outputs: Outputs, rows: int) -> list[Any]:
    """Each output's sds, from one for all, one a node, one an output, or a table like that of the values."""
    if isinstance(noise, pd.Series) and outputs.labelled and set(noise.index) == set(outputs.labels):
        noise = dict(noise) if noise.index.inferred_type == "string" or len(noise) != rows else noise
    if isinstance(noise, Mapping):
        return outputs.spread("noise", noise, 0.0)
    if (table := split_outputs(noise, one_node=False)) is None:
        by_output = np.shape(noise) == (len(outputs),) != (rows,)
        return list(noise) if by_output else [noise] * len(outputs)
    named_alike = set(table.outputs.labels) == set(outputs.labels)
    if named_alike:
        return [table.each[table.outputs.place(label)] for label in outputs.labels]
    if len(table.outputs) != len(outputs):
        raise ValueError(f"noise has {len(table.outputs)} columns, and y {len(outputs)}; give one for each.")
    return table.each
