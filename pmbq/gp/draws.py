"""Draws of a Gaussian process's hyperparameters."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pmbq.gp.tracing import Tensor

type Draw = dict[str, Tensor]  # each hyperparameter by its name, in standard units
type Arrays = dict[str, np.ndarray]


def grouped(group: str, arrays: Arrays) -> Arrays:
    """Prefix the names, so that several sets of arrays can share one mapping."""
    return {f"{group}_{name}": each for name, each in arrays.items()}


def ungrouped(group: str, arrays: Arrays) -> Arrays:
    prefix = f"{group}_"
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}


class Draws(dict[str, np.ndarray]):
    """Each hyperparameter by its name, with a row per draw. "kernel" is an index into a list of kernels."""

    @property
    def count(self) -> int:
        return len(next(iter(self.values())))

    def take(self, index: Any) -> Draws:
        return Draws({name: each[index] for name, each in self.items()})

    def replace(self, **columns: np.ndarray) -> Draws:
        return Draws(self | columns)

    def each(self) -> Iterator[Draw]:
        """Without the member, since a formula is built anew for each set of names."""
        columns = {name: each for name, each in self.items() if name != "member"}
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    @staticmethod
    def join(parts: Sequence[Draws]) -> Draws:
        return Draws({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
