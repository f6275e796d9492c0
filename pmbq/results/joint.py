"""Join the outputs' own distributions into one, by a t copula that leaves each as it is.

If outputs share a kernel, the errors of all their linear functionals have one correlation matrix, that of
their leave-one-out residuals. With it integrated out, they follow a multivariate t. Here each output's
residuals are under its own model, so that a difference between two models lowers the correlation as well.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from pmbq.surrogate import Surrogate

_RESIDUAL_DRAWS = 8
# Neighbours' residuals are not independent, and a few nodes hold most of the error.
_FREEDOM_PER_NODE, _LEAST_FREEDOM = 0.25, 3.0


def residuals(surrogate: Surrogate, nodes: int) -> np.ndarray:
    """At each row of the data, f's leave-one-out residual in sds; 0 for a repeat."""
    out, few = np.zeros(nodes), surrogate.thinned(_RESIDUAL_DRAWS)
    if surrogate.problem.freedom > 0 and np.ptp(surrogate.problem.observations.values):
        residual, sd, values = few.leave_one_out()
        out[surrogate.problem.rows] = (np.sign(few.link.slope(values)) * residual / sd).mean(0)
    return out


def cosines(rows: np.ndarray) -> np.ndarray:
    """A correlation matrix about 0, in which a row of zeros is independent of the others."""
    sizes = np.hypot.reduce(np.abs(rows), axis=1, keepdims=True)
    units = rows / np.where(sizes > 0, sizes, 1.0)
    return np.where(np.eye(len(rows), dtype=bool), 1.0, units @ units.T)


def loosened(correlation: np.ndarray, own_share: np.ndarray) -> np.ndarray:
    """With this share of each sd, its Monte Carlo error, independent of all else."""
    common = np.sqrt(1 - np.clip(own_share, 0, 1) ** 2)
    return np.where(np.eye(len(common), dtype=bool), 1.0, correlation * np.outer(common, common))


def coupled(
    draws: Sequence[np.ndarray], correlation: np.ndarray, nodes: int, rng: np.random.Generator
) -> np.ndarray:
    """Reorder each output's independent (draws, ...) to have this correlation, as (draws, ..., outputs).

    The draws' normal scores are mixed across outputs, so the entries of one output stay dependent too.
    """
    stacked = np.stack(draws, axis=-1)
    count, order = len(stacked), stacked.argsort(0)
    ordered, scores = np.take_along_axis(stacked, order, 0), np.empty(stacked.shape)
    by_rank = special.ndtri((np.arange(count) + 0.5) / count).reshape(-1, *[1] * (stacked.ndim - 1))
    np.put_along_axis(scores, order, by_rank, 0)
    if stacked.ndim == 2:  # no entries to keep together, and a constant's ties have no order
        scores = rng.standard_normal(scores.shape)
    values, vectors = np.linalg.eigh(correlation)
    mixed = scores @ (vectors * np.sqrt(values.clip(min=0)) @ vectors.T)
    mixed /= np.sqrt(rng.chisquare(max(_FREEDOM_PER_NODE * nodes, _LEAST_FREEDOM), by_rank.shape))
    np.put_along_axis(stacked, mixed.argsort(0), ordered, 0)
    return stacked
