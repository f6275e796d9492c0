"""A quick fit after each evaluation, which chooses the next nodes and keeps a rough estimate."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pmbq.design.acquisitions import Acquisition
from pmbq.design.plan import Plan
from pmbq.design.probes import Probes
from pmbq.design.search import next_nodes
from pmbq.design.sequence import space_filling
from pmbq.fit.steering import Steering
from pmbq.gp.draws import Arrays
from pmbq.model.problem import snap, typical_lengthscale
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Answer, Answers, Target

# Draws to average over. A plan costs far more a draw than one node does, but with 3 it fits their quirks.
_ESTIMATE_DRAWS, _ACQUISITION_DRAWS, _PLAN_DRAWS, _TEST_DRAWS = 8, 10, 6, 4
_MOST_LATTICE_AXES, _ONE_AXIS_LEADS = 2, 3.0  # the second is a ratio of lengthscales
_UNRESOLVED = 0.1  # the typical leave-one-out error, as a share of the values' sd
_THIN_LAYER, _UNSETTLED_SHARE = 100.0, 0.25  # a stretch, and a share of the draws


class Guide(Protocol):
    @property
    def memory(self) -> Arrays:
        """What the next guide starts from. It is saved with the run."""

    def estimate(self, rng: np.random.Generator) -> Answer | Answers | None: ...

    def choose(
        self, memory: Arrays, avoided: np.ndarray, count: int, left: int | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Arrays]:
        """The next `count` nodes in standard coordinates, and the new memory.

        `avoided` are nodes without values, in the user's units. `left` are still to come, if that is known.
        """

    def vouches(self, memory: Arrays, tolerance: Any, rng: np.random.Generator) -> bool:
        """Whether the model has been tested well enough to stop at this tolerance on the mean of f.

        If not, the loop puts it in the memory as "untested_tolerance", so that `choose` makes the tests.
        """


@dataclass(frozen=True, eq=False)
class TargetGuide:
    steering: Steering
    target: Target
    acquisition: str
    plans: bool = True  # if what the target needs hardly depends on the values still to come

    @property
    def memory(self) -> Arrays:
        return self.steering.particles.to_arrays()

    def estimate(self, rng: np.random.Generator) -> Answer:
        return self.target.answer(self.steering.surrogate(_ESTIMATE_DRAWS, rng, typical=False), rng)

    def choose(
        self, memory: Arrays, avoided: np.ndarray, count: int, left: int | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Arrays]:
        problem = self.steering.problem
        measure, surrogate = problem.specification.measure, self.steering.surrogate(_ACQUISITION_DRAWS, rng)
        pending, probes = snap(measure.to_standard(avoided)), Probes.recalled(memory, measure.dim)
        waiting = float(memory.get("untested_tolerance", 0.0)) * (left is None)
        left = left if self.plans and not measure.discrete.any() else None  # a plan slides its nodes
        earlier, taken = len(probes.nodes), np.vstack([surrogate.nodes, pending])
        for turn in range(len(taken) + 1, len(taken) + 1 + count * problem.specification.flexible):
            probes = probes.with_turn(
                surrogate, np.vstack([taken, probes.nodes[earlier:]]), turn, waiting, rng
            )
        pending, tests = np.vstack([pending, probes.nodes[earlier:]]), len(probes.nodes) - earlier
        memory, chosen = memory | probes.to_arrays(), pending[:0]
        if count > tests:
            chosen, memory = self._best(surrogate, memory, pending, count - tests, left and left - tests, rng)
        return np.vstack([chosen, pending[len(avoided) :]]), memory

    def _best(
        self,
        surrogate: Surrogate,
        memory: Arrays,
        pending: np.ndarray,
        count: int,
        left: int | None,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Arrays]:
        problem = surrogate.problem
        if problem.has_noisy_counts and self.plans:
            # Their noise differs from place to place, and only such nodes see it as the integral does.
            one_sequence = np.random.default_rng(np.ascontiguousarray(surrogate.nodes[0]).view(np.uint64))
            taken = np.vstack([surrogate.nodes, pending])
            return space_filling(
                problem.specification.measure, taken, count, one_sequence, noisy=True
            ), memory
        loosely = _may_alias(surrogate)
        if left is None or self.acquisition != "ivr" or loosely or not is_settled(surrogate):
            worth = Acquisition(self.acquisition, self.target.linearised(surrogate, rng), pending)
            return next_nodes(worth, count, rng, loosely=loosely), memory
        chosen, plan = Plan.recalled(memory, pending.shape[1]).advanced(
            lambda: Acquisition("ivr", self.target.linearised(surrogate.thinned(_PLAN_DRAWS), rng), pending),
            len(surrogate.nodes) + len(pending),
            left,
            count,
            rng,
        )
        return chosen, memory | plan.to_arrays()

    def vouches(self, memory: Arrays, tolerance: float, rng: np.random.Generator) -> bool:
        if not self.steering.problem.specification.flexible:
            return True
        surrogate = self.steering.surrogate(_TEST_DRAWS, rng)
        return Probes.recalled(memory, surrogate.nodes.shape[1]).vouch(surrogate, tolerance, rng)


def _may_alias(surrogate: Surrogate) -> bool:
    """Whether f is not yet resolved, and varies along one axis, where the best nodes would form a lattice."""
    if surrogate.nodes.shape[1] > _MOST_LATTICE_AXES or not surrogate.problem.has_breaks:
        return False
    if surrogate.draws["break_fade"].any():
        return True
    relative = surrogate.draws["lengthscale"] / typical_lengthscale(surrogate.problem.observations.normal)
    if relative.shape[1] > 1 and np.median(relative.max(1) / relative.min(1)) < _ONE_AXIS_LEADS:
        return False
    residual, _, values = surrogate.thinned(2).leave_one_out()
    return bool(np.median(np.abs(residual) / values.std(1, keepdims=True)) > _UNRESOLVED)


def is_settled(surrogate: Surrogate) -> bool:
    """Whether nodes can be planned ahead. A break or a thin layer is closed in on one node at a time."""
    stretch = np.abs([surrogate.draws[name] for name in ("stretch_low", "stretch_high", "lean")]).max(0)
    return bool((surrogate.broken | (stretch > _THIN_LAYER)).any(1).mean() < _UNSETTLED_SHARE)
