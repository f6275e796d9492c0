"""What f receives besides plain floats: constants, integers, and variables with a shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmbq.inputs.axes import Floats


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """The column of each element of a variable, as in "beta[0]"."""
    return [f"{name}[{', '.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [name]


@dataclass(frozen=True)
class Arguments:
    """Each element of a variable is a column of a table of nodes, and an axis unless it is a constant."""

    shapes: dict[str, tuple[int, ...]]  # of each variable, in the user's order
    constants: dict[str, Any] = field(default_factory=dict)  # this and the next: by column
    integers: tuple[str, ...] = ()

    @classmethod
    def plain(cls, names: Sequence[str]) -> Arguments:
        return cls(dict.fromkeys(names, ()))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Arguments:
        shapes = {name: tuple(shape) for name, shape in data["shapes"].items()}
        return cls(shapes, data["constants"], tuple(data["integers"]))

    @property
    def columns(self) -> list[str]:
        return [column for variable in self.shapes.items() for column in element_names(*variable)]

    def table(self, X: Floats) -> dict[str, np.ndarray]:
        """A fresh array for each column, from nodes (n, axes)."""
        axes = iter(np.array(X.T, dtype=np.float64, order="C"))
        table = {
            column: np.full(len(X), self.constants[column]) if column in self.constants else next(axes)
            for column in self.columns
        }
        # Given nodes may lie between the integers.
        whole = [column for column in self.integers if not (table[column] % 1).any()]
        return table | {column: table[column].astype(np.int64) for column in whole}

    def variables(self, X: Floats) -> dict[str, np.ndarray]:
        """Each variable as (n, *shape)."""
        table = self.table(X)
        return {
            name: np.column_stack([table[each] for each in element_names(name, shape)]).reshape(-1, *shape)
            for name, shape in self.shapes.items()
        }

    def flattened(self, record: Mapping[Any, Any]) -> dict[Any, Any]:
        """One node or several by variable, with a column in place of each element of an array."""
        columns = {}
        for name, value in record.items():
            if not (shape := self.shapes.get(name)):
                columns[name] = value
                continue
            array = np.asarray(value)
            if array.shape not in (shape, (*array.shape[:1], *shape)):
                raise ValueError(
                    f"{name!r} has shape {array.shape}; give shape {shape} for one node, and a row of that "
                    "shape for each of several."
                )
            elements = array.reshape(*array.shape[: -len(shape)], -1).T
            columns |= dict(zip(element_names(name, shape), elements, strict=True))
        return columns
