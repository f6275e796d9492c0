"""Chains of nutpie's NUTS on a compiled density."""

from dataclasses import dataclass

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from pmbq.inference.density import Density
from pmbq.inference.laplace import Normal
from pmbq.maths.sharing import THREADS

# Below this many nodes a gradient is so quick that threads would only queue for the GIL.
_PARALLEL_FROM = 40
STATISTICS = ("diverging", "energy", "n_steps", "step_size")


@dataclass(frozen=True, eq=False)
class Chains:
    positions: np.ndarray  # (chains, draws, parameters)
    logp: np.ndarray  # (chains, draws)
    statistics: np.ndarray  # (chains, draws, STATISTICS)

    def __add__(self, later: "Chains") -> "Chains":
        return Chains(*map(np.hstack, zip(vars(self).values(), vars(later).values(), strict=True)))

    @property
    def length(self) -> int:
        return self.positions.shape[1]

    @property
    def pooled(self) -> np.ndarray:
        return np.concatenate(self.positions)


def sample(
    density: Density,
    preconditioner: Normal,
    starts: np.ndarray,
    rng: np.random.Generator,
    *,
    tune: int,
    draws: int,
    target_accept: float = 0.8,
) -> Chains:
    """Run a chain from each start, in coordinates that the preconditioner whitens.

    That gives NUTS a dense mass matrix from its first step, so a short tuning is enough.
    """
    logp = density.whitened(preconditioner.centre, preconditioner.factor)

    def launch(start: np.ndarray) -> nutpie.sample:
        def initial_point(seed: int) -> np.ndarray:
            # nutpie sets its first mass matrix by the gradient, which vanishes at a mode.
            return start + 0.1 * np.random.default_rng(seed).standard_normal(density.dim)

        model = from_pyfunc(
            density.dim,
            lambda: logp,
            lambda *seeds: lambda z: {"z": z},
            [np.dtype(float)],
            [(density.dim,)],
            ["z"],
            make_initial_point_fn=initial_point,
        )
        return nutpie.sample(
            model,
            chains=1,
            cores=1,
            tune=tune,
            draws=draws,
            seed=int(rng.integers(2**63)),
            target_accept=target_accept,
            maxdepth=8,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )

    whitened = preconditioner.whiten(starts)
    together = THREADS if density.entries >= _PARALLEL_FROM**2 else 1
    positions, statistics = [], []
    for first in range(0, len(starts), together):
        running = [launch(start) for start in whitened[first : first + together]]
        try:
            traces = [sampler.wait().get_arrow_trace() for sampler in running]
        except KeyboardInterrupt:
            for sampler in running:
                sampler.cancel()
            raise
        for (drawn,), (stats,) in traces:
            positions.append(np.array(drawn.column("z").to_pylist()[tune:]))
            columns = [stats.column(name).to_pylist()[tune:] for name in ("logp", *STATISTICS)]
            statistics.append(np.column_stack(columns).astype(float))
    table = np.array(statistics)
    return Chains(preconditioner.colour(np.array(positions)), table[..., 0], table[..., 1:])
