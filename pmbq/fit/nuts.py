"""Chains of nutpie's NUTS on a compiled density."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from pmbq.fit.density import Density
from pmbq.fit.tuning import Tuning
from pmbq.gp.sharing import THREADS, chunks

# Nodes. It is fewer than `across_cores` needs, since a chain does its own work outside the GIL.
_PARALLEL_FROM = 40
# The draws in which a chain tunes itself, when no earlier run has left a step size; and the depth of a
# trajectory's tree, which caps a draw at 255 gradients, or at 15 in a rough run.
_EFFORT, _ROUGH_EFFORT = (16, 8), (8, 4)
_JITTER = 0.1  # whitened sds about a start that has no density, when nutpie asks for another
STATISTICS = ("diverging", "energy", "n_steps", "step_size")


@dataclass(frozen=True, eq=False)
class Chains:
    positions: np.ndarray  # (chains, draws, parameters)
    logp: np.ndarray  # (chains, draws)
    statistics: np.ndarray  # (chains, draws, STATISTICS)

    def __add__(self, later: Chains) -> Chains:
        return Chains(*map(np.hstack, zip(vars(self).values(), vars(later).values(), strict=True)))

    def last(self, draws: int) -> Chains:
        return Chains(*(each[:, -draws:] for each in vars(self).values()))

    @property
    def length(self) -> int:
        return self.positions.shape[1]

    @property
    def diverged(self) -> bool:
        return bool(self.statistics[..., STATISTICS.index("diverging")].any())

    @property
    def pooled(self) -> np.ndarray:
        return np.concatenate(self.positions)


def sample(
    density: Density,
    tuning: Tuning,
    starts: np.ndarray,
    draws: int,
    rng: np.random.Generator,
    *,
    rough: bool = False,
) -> tuple[Chains, Tuning]:
    """Run a chain from each start; return the chains, and the tuning for the next run."""
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    whitened, chains = tuning.normal.whiten(tuning.skew.coordinates(starts)), []
    for group in chunks(len(starts), THREADS if density.entries >= _PARALLEL_FROM**2 else 1):
        with ExitStack() as on_failure:  # on Ctrl-C, no chain may run on
            running = []
            for start, seed in zip(whitened[group], seeds[group], strict=True):
                running.append(
                    _Chain(density, tuning, start, seed, draws, *(_ROUGH_EFFORT if rough else _EFFORT))
                )
                on_failure.callback(running[-1].sampler.cancel)
            chains += [each.wait() for each in running]
            on_failure.pop_all()
    z, gradients, table = map(np.array, zip(*chains, strict=True))
    acceptance, logp, statistics = table[..., 0], table[..., 1], table[..., 2:]
    step_size = np.exp(np.log(statistics[..., STATISTICS.index("step_size")]).mean())
    learnt = tuning.learnt(np.concatenate(z), np.concatenate(gradients), step_size, acceptance.mean())
    positions, log_jacobian = tuning.skew.positions(tuning.normal.colour(z))
    return Chains(positions, logp - log_jacobian, statistics), learnt


class _Chain:
    """One chain, running in the background. nutpie takes no mass matrix, so it gets whitened coordinates."""

    def __init__(
        self,
        density: Density,
        tuning: Tuning,
        start: np.ndarray,
        seed: int,
        draws: int,
        tune: int,
        depth: int,
    ) -> None:
        centre, factor = tuning.normal.centre, tuning.normal.factor
        height, slope = density.whitened(centre, factor, tuning.skew)(np.ascontiguousarray(start))
        if tuning.step_size is None:
            self._tune, self._unit, options = tune, np.ones(density.dim), {}
        else:
            # nutpie's first mass matrix is the size of the first gradient. In these units, that is the
            # identity in whitened coordinates, and one step of tuning leaves it so.
            self._tune, self._unit = 1, np.where(slope == 0, 1.0, np.abs(slope))
            options = {"step_size_adapt_method": str(tuning.step_size)}
        scaled = density.whitened(centre, factor * self._unit, tuning.skew)
        at_start = [(height, slope * self._unit)]  # computed anew, it would differ by rounding noise

        def logp(z: np.ndarray) -> tuple[float, np.ndarray]:
            return at_start.pop() if at_start else scaled(z)

        def initial_point(seed: int) -> np.ndarray:
            jitter = 0.0 if at_start else _JITTER
            return (start + jitter * np.random.default_rng(seed).standard_normal(density.dim)) / self._unit

        model = from_pyfunc(
            density.dim,
            lambda: logp,
            lambda *seeds: lambda z: {"z": z},
            [np.dtype(float)],
            [(density.dim,)],
            ["z"],
            make_initial_point_fn=initial_point,
        )
        self.sampler = nutpie.sample(
            model,
            chains=1,
            cores=1,
            tune=self._tune,
            draws=draws,
            seed=seed,
            maxdepth=depth,
            store_gradient=True,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
            **options,
        )

    def wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whitened draws, the gradients there, and a table of acceptance, logp and `STATISTICS`."""
        (drawn,), (stats,) = self.sampler.wait().get_arrow_trace()

        def read(table: Any, name: str) -> np.ndarray:
            return np.array(table.column(name).to_pylist()[self._tune :], dtype=float)

        table = np.column_stack([read(stats, name) for name in ("mean_tree_accept", "logp", *STATISTICS)])
        return read(drawn, "z") * self._unit, read(stats, "gradient") / self._unit, table
