"""The next nodes and their levels: each takes most from the answer's variance for its cost.

Points are in standard coordinates. Arrays of nodes have the level as their last column.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pmbq.design.acquisitions import Acquisition
from pmbq.design.guide import TargetGuide, is_settled
from pmbq.design.plan import Plan
from pmbq.design.probes import Probes
from pmbq.design.region import candidates, search_bounds
from pmbq.design.search import best_node
from pmbq.design.sequence import initial_size, is_new, room, space_filling
from pmbq.gp.draws import Arrays, grouped, ungrouped
from pmbq.gp.levels import MOST_COARSE
from pmbq.inputs.levels import Levels, at_level, levels_of
from pmbq.inputs.measure import Measure
from pmbq.inputs.tables import MAX_NODES
from pmbq.model.levels import LevelledProblem
from pmbq.model.problem import snap
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Answer

FIRST_NODES = 5  # at every level, and the same at each: the fewest that show whether the levels agree
_FINEST_SHARE = 0.9  # of the cost still to come, roughly, for which the finest nodes are planned together
_DRAWS, _TEST_DRAWS, _CANDIDATES = 6, 4, 48
_BATCH_GROWTH = 0.5  # coarse nodes are chosen between fits, until they add this share to the data
# A fit's time grows with the cube of the nodes, so a coarse node's price has a surcharge. It is this share of
# the finest level's cost once they are `_crowd`, and grows with their fourth power.
_SURCHARGE, _CROWD, _CROWD_PER_FINEST = 0.05, 100, 5
_WORTH_THE_CHANGE = 0.003  # of the variance: what a coarse node must take, once no finest one is affordable


@dataclass(eq=False)
class Batch:
    """The nodes that one step adds.

    With finite `room`, the loop evaluates them all, so there may be more than `count`, or fewer.
    """

    measure: Measure
    levels: Levels
    done: np.ndarray
    avoided: np.ndarray  # pending, or given up
    count: int
    room: float  # the cost that may still be spent
    plans: bool  # whether the run is sure to spend it
    sequence: np.random.Generator  # the same at every step
    noisy: bool = False  # so that the nodes of a countable measure may repeat
    new: list[np.ndarray] = field(default_factory=list)
    filling: list[bool] = field(default_factory=list)  # whether each is from the Sobol sequence

    @property
    def waiting(self) -> np.ndarray:
        """The nodes that have no value."""
        return np.vstack([self.avoided, *self.new])

    def taken(self, level: int) -> np.ndarray:
        nodes = np.vstack([self.done, self.waiting])
        return nodes[levels_of(nodes) == level, :-1]

    @property
    def is_short(self) -> bool:
        return len(self.new) < self.count

    @property
    def has_space(self) -> bool:
        return self.is_short or self.room < math.inf

    def most(self, level: int) -> float:
        """How many more nodes there could be at this level."""
        size = len(self.done) + len(self.avoided) + len(self.new)
        most, atoms = min(self.levels.affordable(level, self.room), MAX_NODES - size), self.measure.atoms
        if self.noisy or atoms is None or len(taken := self.taken(level)) + most <= len(atoms):
            return most
        return min(most, room(self.measure, self.measure.to_physical(taken)))

    def affords(self, level: int) -> bool:
        return self.most(level) > 0

    @property
    def crowding(self) -> float:
        finest = len(self.taken(self.levels.finest))
        return (len(self.done) + len(self.waiting) - finest) / max(_CROWD, _CROWD_PER_FINEST * finest)

    def price(self, level: int) -> float:
        cost = self.levels.cost
        return cost[level] + (level < self.levels.finest) * _SURCHARGE * cost[-1] * self.crowding**4

    def add(self, level: int, points: np.ndarray, *, filling: bool = False) -> bool:
        """Those that fit; return whether any did."""
        before = len(self.new)
        for node in at_level(points, level):
            if self.has_space and self.affords(level):
                self.new.append(node)
                self.filling.append(filling)
                self.room -= self.levels.cost[level]
        return len(self.new) > before

    def fill(self, level: int) -> bool:
        """Add the sequence's next point that this level lacks."""
        point = space_filling(self.measure, self.taken(level), 1, deepcopy(self.sequence), noisy=self.noisy)
        return self.add(level, point, filling=True)

    def unpaired(self, level: int) -> np.ndarray:
        """The finest level's nodes that this level lacks."""
        finest = self.taken(self.levels.finest)
        return finest[is_new(finest, self.taken(level))]


def fill_without_model(batch: Batch) -> None:
    """The first nodes at every level; then more, in proportion to one over the root of its cost."""
    finest, cost = batch.levels.finest, batch.levels.cost
    for wanted in range(1, FIRST_NODES + 1):
        if len(batch.taken(finest)) < wanted:
            batch.fill(finest)
        for level in reversed(range(finest)):
            if len(batch.taken(level)) < wanted:
                batch.add(level, batch.unpaired(level)[:1], filling=True)
    while batch.is_short:
        allowed = range(len(cost)) if batch.crowding < 1 else [finest]
        ranked = sorted(allowed, key=lambda level: (len(batch.taken(level)) + 1) * cost[level] ** 0.5)
        if not any(map(batch.fill, ranked)):
            break
    batch.new.sort(key=lambda node: node[-1])  # so that a fault shows at the least cost


@dataclass(frozen=True, eq=False)
class _AtLevel(Acquisition):
    """Its surrogate predicts at the level in question, and pending nodes may be at any."""

    pending_levels: np.ndarray  # of the first pending nodes; any further ones are at its own

    @cached_property
    def informed(self) -> Surrogate:
        problem = _problem(self.surrogate)
        own, further = problem.level, len(self.pending) - len(self.pending_levels)
        levels = np.append(self.pending_levels, np.full(further, own))
        for level in np.unique(levels):
            problem = problem.at_level(level).with_pending(self.pending[levels == level])
        return replace(self.surrogate, problem=problem.at_level(own))


def _problem(surrogate: Surrogate) -> LevelledProblem:
    assert isinstance(surrogate.problem, LevelledProblem)
    return surrogate.problem


def seen_at(surrogate: Surrogate, level: int) -> Surrogate:
    return replace(surrogate, problem=_problem(surrogate).at_level(level))


def _follow_plan(batch: Batch, worth: Acquisition, memory: Arrays, rng: np.random.Generator) -> Arrays:
    """Add a node at the finest level, placed with the later ones there in mind."""
    finest, plan = batch.levels.finest, Plan.recalled(memory, batch.measure.dim)
    left = math.ceil(_FINEST_SHARE * batch.most(finest))
    node, plan = plan.advanced(lambda: worth, len(batch.taken(finest)), left, 1, rng)
    batch.add(finest, node)
    return memory | plan.to_arrays()


@dataclass(frozen=True, eq=False)
class LevelledGuide:
    """`guide` steers by the model that draws on the coarse levels in use, or by the finest level alone."""

    guide: TargetGuide
    memory: Arrays

    @property
    def _coarse(self) -> tuple[int, ...]:
        return self.guide.steering.problem.specification.coarse_levels

    def estimate(self, rng: np.random.Generator) -> Answer:
        return self.guide.estimate(rng)

    def fill(self, batch: Batch, memory: Arrays, rng: np.random.Generator) -> Arrays:
        """Choose the batch's nodes, and return the new memory."""
        memory, cheapest = self._retest(batch, memory), min(self._coarse, default=batch.levels.finest)
        while len(batch.taken(cheapest)) < initial_size(batch.measure.dim) and batch.fill(cheapest):
            pass
        if not batch.is_short:
            return memory
        return self._jointly(batch, memory, rng) if self._coarse else self._alone(batch, memory, rng)

    def _retest(self, batch: Batch, memory: Arrays) -> Arrays:
        """Pair the finest level's nodes at each level that is set aside, while that displaces none of them.

        The first nodes took part of the cost of a fine one, and the rest of that is free.
        """
        levels, unit = batch.levels, batch.levels.cost[-1]
        aside = [level for level in range(levels.finest) if level not in self._coarse]
        free = math.ceil(FIRST_NODES * sum(levels.cost[level] for level in aside) / unit) * unit
        free -= sum(len(batch.taken(level)) * levels.cost[level] for level in aside)
        if batch.room < math.inf:
            free = min(free, batch.room - unit * levels.affordable(levels.finest, batch.room))
        for level in reversed(aside):
            before = len(batch.new)
            batch.add(level, batch.unpaired(level)[: int(levels.affordable(level, free))])
            free -= (len(batch.new) - before) * levels.cost[level]
        earlier = memory.get("pair_probe_nodes", batch.done[:0, :-1])
        return memory | {"pair_probe_nodes": np.vstack([earlier, *(node[:-1] for node in batch.new)])}

    def _alone(self, batch: Batch, memory: Arrays, rng: np.random.Generator) -> Arrays:
        finest, waiting = batch.levels.finest, batch.waiting
        left = batch.most(finest)
        if count := int(min(batch.count - len(batch.new), left)):
            avoided = batch.measure.to_physical(waiting[levels_of(waiting) == finest, :-1])
            points, memory = self.guide.choose(
                memory, avoided, count, int(left) if batch.plans else None, rng
            )
            batch.add(finest, points)
        return memory

    def _jointly(self, batch: Batch, memory: Arrays, rng: np.random.Generator) -> Arrays:
        surrogate, finest = self.guide.steering.surrogate(_DRAWS, rng), batch.levels.finest
        tolerance = float(memory.get("untested_tolerance", 0.0)) * (not batch.plans)
        if tolerance and surrogate.problem.specification.flexible:
            # The finest level's probes are only drawn from the measure, as if no tolerance wanted more.
            level, wanted = finest, math.inf
            if self._probes(finest, memory).were_foreseen(surrogate, tolerance):
                level, wanted = self._coarse[0], tolerance
            while batch.is_short and batch.affords(level):
                memory = self._probe(batch, surrogate, level, memory, wanted, rng)
            if not batch.is_short:
                return memory
        asked = self.guide.target.linearised(surrogate, rng)
        points = candidates(asked, search_bounds(asked), batch.taken(self._coarse[0]), _CANDIDATES, rng)
        plans = batch.plans and self.guide.plans and self.guide.acquisition == "ivr" and is_settled(surrogate)
        plans = plans and not batch.measure.discrete.any()  # a plan slides its nodes
        most = _BATCH_GROWTH * len(surrogate.nodes) * (batch.room < math.inf)
        while batch.is_short or (len(batch.new) < most and batch.new[-1][-1] < finest):
            if (worth := self._best_value(batch, asked, points)) is None:
                break
            level, size = _problem(worth.surrogate).level, len(batch.new)
            if level == self._coarse[0] and surrogate.problem.specification.flexible:
                memory = self._probe(batch, surrogate, level, memory, 0.0, rng)
            elif level == finest and plans:
                memory = _follow_plan(batch, worth, memory, rng)
            if len(batch.new) == size:
                # At a coarse node, a fine value shows the levels' difference and nothing else.
                known = batch.taken(self._coarse[-1]) if level == finest else points[:0]
                batch.add(level, best_node(worth, known[is_new(known, batch.taken(level))], rng)[None])
        return memory

    def _best_value(self, batch: Batch, asked: Surrogate, points: np.ndarray) -> Acquisition | None:
        """The acquisition at the level that gives most for its price, unless none is worth having."""
        levels, waiting, finest = batch.levels, batch.waiting, batch.levels.finest
        waiting = snap(waiting[np.isin(levels_of(waiting), [*self._coarse, finest])])
        # A coarse node does not take the last fine one's place, since the change might buy nothing of use.
        spare = batch.room - levels.cost[-1] * batch.affords(finest)
        options = [
            level for level in self._coarse if batch.affords(level) and levels.affordable(level, spare)
        ]
        worths = {
            level: _AtLevel(
                self.guide.acquisition, seen_at(asked, level), waiting[:, :-1], levels_of(waiting)
            )
            for level in options + [finest] * batch.affords(finest)
        }
        values = {level: np.nan_to_num(worth(points)).max() for level, worth in worths.items()}
        if not values:
            return None
        best = worths[max(values, key=lambda level: values[level] / batch.price(level))]
        if finest not in values:
            share = replace(best, name="squared_correlation")(points).max()
            if not share > _WORTH_THE_CHANGE * max(batch.crowding, 1) ** 4:
                return None
        return best

    def _probes(self, level: int, memory: Arrays) -> Probes:
        own = ungrouped("coarse", memory) if level in self._coarse else memory
        return Probes.recalled(own, self.guide.steering.problem.specification.measure.dim)

    def _probe(
        self,
        batch: Batch,
        surrogate: Surrogate,
        level: int,
        memory: Arrays,
        tolerance: float,
        rng: np.random.Generator,
    ) -> Arrays:
        """Add a node that tests the model at this level, if one is due."""
        before, taken = self._probes(level, memory), np.vstack([surrogate.nodes, batch.waiting[:, :-1]])
        probes = before.with_turn(
            seen_at(surrogate, level), taken, len(batch.taken(level)) + 1, tolerance, rng
        )
        batch.add(level, probes.nodes[len(before.nodes) :])
        return memory | (
            grouped("coarse", probes.to_arrays()) if level in self._coarse else probes.to_arrays()
        )

    def vouches(self, memory: Arrays, tolerance: float, rng: np.random.Generator) -> bool:
        """The cheapest level tests f's shape, and the finest how the levels differ."""
        if not (self._coarse and self.guide.steering.problem.specification.flexible):
            return self.guide.vouches(memory, tolerance, rng)
        surrogate = self.guide.steering.surrogate(_TEST_DRAWS, rng)
        difference_holds = self._probes(MOST_COARSE, memory).were_foreseen(surrogate, tolerance)
        return difference_holds and self._probes(self._coarse[0], memory).vouch(surrogate, tolerance, rng)
