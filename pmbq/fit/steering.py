"""A few weighted draws that follow the posterior from one evaluation to the next, to choose nodes by."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from pmbq.fit.members import member_weights
from pmbq.fit.screening import Modes, planes, plausible, screen
from pmbq.gp.algebra import Summary
from pmbq.gp.draws import Arrays, Draws, grouped, ungrouped
from pmbq.gp.weighted import resample
from pmbq.inputs.data import Data
from pmbq.model.hyperparameters import complete
from pmbq.model.members import Member
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.surrogate import Surrogate

_DRAWS = 28
_MOST_MEMBERS = 4  # each must tune a chain of its own
# NUTS runs again when the data have grown by the first factor and the effective number of draws
# is below the second.
_STALE = ((1.04, 1.8), (1.15, 5.0), (1.4, np.inf))


class Particles(NamedTuple):
    """Draws from a short NUTS run on the first `sampled_on` rows of the data."""

    draws: Draws
    log_likelihood: np.ndarray
    sampled_on: int
    modes: Modes  # the next search starts from these

    @classmethod
    def recalled(cls, memory: Arrays) -> Particles | None:
        if "sampled_on" not in memory:
            return None
        listed = json.loads(memory["modes"].tobytes())
        known = {Member.from_json(member): np.array(mode) for member, mode in listed}
        return cls(
            complete(ungrouped("particle", memory)),
            memory["log_likelihood"],
            int(memory["sampled_on"]),
            known,
        )

    def to_arrays(self) -> Arrays:
        return grouped("particle", self.draws) | {
            "log_likelihood": self.log_likelihood,
            "sampled_on": np.array(self.sampled_on),
            "modes": np.frombuffer(
                json.dumps([(key, mode.tolist()) for key, mode in self.modes.items()]).encode(), np.uint8
            ),
        }


@dataclass(frozen=True, eq=False)
class Steering:
    """Particles, weighted for the data as they are now."""

    problem: Problem
    particles: Particles
    summary: Summary

    @cached_property
    def weights(self) -> np.ndarray:
        log_weights = (
            self.problem.log_likelihood(self.particles.draws, self.summary) - self.particles.log_likelihood
        )
        return special.softmax(np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300))

    def is_stale(self, rows: int) -> bool:
        growth, size = rows / self.particles.sampled_on, 1 / (self.weights**2).sum()
        # A new value may lie outside a draw's warp, or overflow in the units of the earlier ones.
        if not np.isfinite(self.summary.misfit + self.summary.log_determinant).all():
            return True
        return len(self.weights) > 1 and any(growth >= least and size < enough for least, enough in _STALE)

    def surrogate(self, count: int, rng: np.random.Generator, *, typical: bool = True) -> Surrogate:
        """Equally weighted draws, each with its typical amplitude or else a draw of it."""
        draws, factor = (
            self.particles.draws,
            self.problem.amplitude_factor(self.summary, None if typical else rng),
        )
        rows = resample(self.weights, min(count, draws.count), rng)
        return Surrogate(self.problem, draws.replace(amplitude=draws["amplitude"] * factor).take(rows))


def _on_offer(problem: Problem) -> tuple:
    """What decides the members. Draws cannot be reweighted across a change in it."""
    return problem.featureless, problem.integrated, problem.warps, planes(problem)


def steer(
    specification: Specification,
    data: Data,
    last: Particles | None,
    rng: np.random.Generator,
    kind: type[Problem] = Problem,
) -> Steering:
    """Reweight the last draws for the data as they are now or, if too few would be left, sample anew."""
    if last is not None:
        then = kind.build(specification, data.take(slice(last.sampled_on)))
        with np.errstate(over="ignore", invalid="ignore"):  # a new value may dwarf the earlier ones
            now = kind.build(specification, data, like=then).rounded()
        if _on_offer(now) == _on_offer(then):
            reweighted = Steering(now, last, Surrogate(now, last.draws).summarise())
            if not reweighted.is_stale(len(data)):
                return reweighted

    problem = kind.build(specification, data).rounded()
    fits = screen(problem, {} if last is None else last.modes)
    fixed = len(fits) == 1 and not fits[0].density.dim
    kept = plausible(fits)[:_MOST_MEMBERS]
    counts = np.bincount(resample(member_weights(kept), 1 if fixed else _DRAWS, rng), minlength=len(kept))
    parts = [
        fit.density.draws(fit.sample(rng, 1, int(n)).pooled) for fit, n in zip(kept, counts, strict=True) if n
    ]
    draws = Draws.join(parts)
    summary = Surrogate(problem, draws).summarise()
    return Steering(
        problem,
        Particles(
            draws, problem.log_likelihood(draws, summary), len(data), {fit.member: fit.mode for fit in fits}
        ),
        summary,
    )
