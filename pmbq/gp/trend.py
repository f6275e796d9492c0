"""The polynomial trend under a Gaussian process, whose coefficients are integrated out."""

from dataclasses import dataclass

import numpy as np

from pmbq.gp.tracing import Tensor

_PINNED = 1e40  # a precision that holds a coefficient at 0


def scores(points: Tensor, normal: Tensor) -> Tensor:
    """(axes, points), with mean 0 and variance 1 under the measure."""
    return normal[:, None] * points + (1 - normal[:, None]) * 12**0.5 * (points - 0.5)


@dataclass(frozen=True)
class Constant:
    """An unknown constant with a flat prior or, if not `unknown`, no trend at all.

    Any trend has these three methods, and its last term is the constant.
    """

    unknown: bool = True

    def basis(self, points: np.ndarray) -> np.ndarray:
        """The terms at each of (axes, points), as (terms, points)."""
        return np.full((1, points.shape[1]), float(self.unknown))

    def precision(self, dim: int) -> np.ndarray:
        """Each coefficient's prior precision, in units of the amplitude; 0 is flat."""
        return np.array([float(not self.unknown)])

    def integral(self, dim: int) -> np.ndarray:
        """Each term's mean under the measure."""
        return np.array([float(self.unknown)])


@dataclass(frozen=True)
class Linear(Constant):
    """A slope along each axis, and the constant. The slopes are 0 unless a draw's "slope" frees them."""

    normal: tuple[bool, ...] = ()

    def basis(self, points: np.ndarray) -> np.ndarray:
        return np.vstack([scores(points, np.array(self.normal)), super().basis(points)])

    def precision(self, dim: int) -> np.ndarray:
        return np.append(np.full(dim, _PINNED), super().precision(dim))

    def integral(self, dim: int) -> np.ndarray:
        return np.append(np.zeros(dim), super().integral(dim))


@dataclass(frozen=True)
class Quadratic(Constant):
    """Every polynomial of second degree, on normal axes.

    The second-degree coefficients have the prior precision `shrinkage`, so that they need not all be
    determined by the data; the others are flat.
    """

    shrinkage: float = 0.0

    def basis(self, points: np.ndarray) -> np.ndarray:
        first, second = np.triu_indices(len(points))
        products = points[first] * points[second] * np.where(first == second, 0.5, 0.5**0.5)[:, None]
        return np.vstack([products, points, np.ones(points.shape[1])])

    def precision(self, dim: int) -> np.ndarray:
        return np.append(np.full(dim * (dim + 1) // 2, self.shrinkage), np.zeros(dim + 1))

    def integral(self, dim: int) -> np.ndarray:
        return np.concatenate([0.5 * np.eye(dim)[np.triu_indices(dim)], np.zeros(dim), [1.0]])
