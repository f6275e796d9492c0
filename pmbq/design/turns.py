"""One set of nodes for several outputs: each node is the choice of the output that needs it most.

An output's need is its interval's half-width over its tolerance or, with none, over the spread of its values.
So the nodes bring down the worst relative error, whatever the outputs' units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmbq.design.guide import TargetGuide
from pmbq.design.history import Step
from pmbq.design.probes import Probes
from pmbq.design.sequence import room
from pmbq.gp.draws import Arrays, grouped, ungrouped
from pmbq.targets.target import Answers

_NEARLY_AS_NEEDY = 0.3  # of the greatest need: outputs with more share a batch
_FEW_DRAWS = 6


def own_memory(memory: Arrays, place: int) -> Arrays:
    return ungrouped(f"output{place}", memory)


def tolerances(memory: Arrays, means: np.ndarray) -> np.ndarray | None:
    """Each output's, if the run has any. One that has none gets infinity."""
    return np.maximum(memory["atol"], memory["rtol"] * np.abs(means)) if "atol" in memory else None


@dataclass(frozen=True, eq=False)
class TurnGuide:
    guides: dict[int, TargetGuide]  # of the leading outputs, by their places
    spreads: np.ndarray  # of each output's values, in the units of its answer
    choice: Arrays  # what to remember of how the leaders were chosen
    seed: int
    plain: TargetGuide | None = None  # of a fixed GP, which speaks for outputs that are unlike all leaders

    @property
    def memory(self) -> Arrays:
        memory = self.choice
        for place, guide in self.guides.items():
            memory = memory | grouped(f"output{place}", guide.memory)
        return memory

    @cached_property
    def _rough(self) -> Answers:
        rng = np.random.default_rng(self.seed)
        led = {place: guide.estimate(rng) for place, guide in self.guides.items()}
        return Answers(tuple(map(led.get, range(len(self.spreads)))))

    def estimate(self, rng: np.random.Generator) -> Answers:
        return self._rough

    def _turns(self, memory: Arrays, rng: np.random.Generator) -> list[int]:
        """The outputs that get a say in the next nodes, the neediest first."""
        waiting = np.broadcast_to(memory.get("untested_tolerance", 0.0), len(self.spreads))
        for place in self.guides:
            if waiting[place] and not self._vouches(memory, place, waiting[place], rng):
                return [place]
        step = Step.of(0, self._rough)
        wanted = tolerances(memory, np.nan_to_num(step.mean))
        with np.errstate(divide="ignore", invalid="ignore"):
            need = np.nan_to_num(step.half_width / (self.spreads if wanted is None else wanted))
        ranked = sorted(self.guides, key=lambda place: -need[place])
        return [place for place in ranked if need[place] >= _NEARLY_AS_NEEDY * need[ranked[0]]]

    def choose(
        self, memory: Arrays, avoided: np.ndarray, count: int, left: int | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Arrays]:
        turns, chosen = self._turns(memory, rng), []
        waiting = np.broadcast_to(memory.get("untested_tolerance", 0.0), len(self.spreads))
        steering = self.guides[turns[0]].steering
        measure = steering.problem.specification.measure
        # Nodes that close in on one output's break do little for the others, so those get every other node.
        if self.plain and not waiting.any() and steering.surrogate(_FEW_DRAWS, rng).broken.any():
            share = (count + (len(steering.problem.rows) + len(avoided)) % 2) // 2
            told = measure.to_physical(steering.problem.observations.nodes.T)
            share = int(min(share, room(measure, np.vstack([told, avoided]))))
            chosen += [self.plain.choose({}, avoided, share, None, rng)[0]] if share else []
            avoided = np.vstack([avoided, *map(measure.to_physical, chosen)])
            count, left = count - share, left and left - share
        turns = turns[:count]
        for rank, place in enumerate(turns):
            share = len(range(rank, count, len(turns)))
            guide, own = self.guides[place], own_memory(memory, place)
            # The plan is of the nodes to come, so it is the same for all.
            own |= {name: memory[name] for name in memory.keys() & {"plan", "plan_span"}}
            own["untested_tolerance"] = np.nan_to_num(waiting[place], posinf=0.0)
            earlier = len(Probes.recalled(own, measure.dim).nodes)
            points, own = guide.choose(own, avoided, share, left, rng)
            probes = Probes.recalled(own, measure.dim)
            memory = memory | {name: own[name] for name in own.keys() & {"plan", "plan_span"}}
            memory = self._probed(memory, Probes(probes.nodes[earlier:], probes.records[earlier:]), rng)
            chosen.append(points)
            avoided, left = np.vstack([avoided, measure.to_physical(points)]), left and left - share
        return np.vstack(chosen), memory

    def _probed(self, memory: Arrays, new: Probes, rng: np.random.Generator) -> Arrays:
        """A probe tests every leader, so each records what it expects there."""
        if not len(new.nodes):
            return memory
        dim = new.nodes.shape[1]
        for place, guide in self.guides.items():
            expected = guide.steering.surrogate(_FEW_DRAWS, rng).pooled_prediction(new.nodes, observed=True)
            records = np.column_stack([*expected, new.records[:, len(expected) :]])
            own = Probes.recalled(own_memory(memory, place), dim)
            more = Probes(np.vstack([own.nodes, new.nodes]), np.vstack([own.records, records]))
            memory = memory | grouped(f"output{place}", more.to_arrays())
        return memory | {"probe_nodes": np.vstack([Probes.recalled(memory, dim).nodes, new.nodes])}

    def _vouches(self, memory: Arrays, place: int, tolerance: float, rng: np.random.Generator) -> bool:
        return np.isinf(tolerance) or self.guides[place].vouches(own_memory(memory, place), tolerance, rng)

    def vouches(self, memory: Arrays, tolerance: np.ndarray, rng: np.random.Generator) -> bool:
        return all(self._vouches(memory, place, tolerance[place], rng) for place in self.guides)
