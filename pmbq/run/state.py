"""Everything that a run knows, as one immutable value."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from pmbq.design.history import Step
from pmbq.design.sequence import room
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.study import EvidenceStudy
from pmbq.fit.posterior import Posterior
from pmbq.gp.draws import Arrays
from pmbq.inputs.data import Data
from pmbq.inputs.levels import LevelledMeasure, Levels, levels_of
from pmbq.inputs.matching import matching_rows
from pmbq.inputs.outputs import describe
from pmbq.inputs.tables import describe_node
from pmbq.model.specification import Specification
from pmbq.results.origins import Origins
from pmbq.run.levels import LevelledStudy
from pmbq.run.outputs import Fits, OutputsStudy
from pmbq.run.study import IntegralStudy
from pmbq.targets.question import Question
from pmbq.targets.target import Answer, Answers

type Study = IntegralStudy | OutputsStudy | LevelledStudy | EvidenceStudy


class Purpose(IntEnum):
    DESIGN = 0
    STEERING = 1
    SEARCH = 2
    ESTIMATE = 3
    FIT = 4


@dataclass(frozen=True, eq=False)
class State:
    """The loop swaps one state for the next in a single assignment, so Ctrl-C cannot leave half of one."""

    specification: Specification
    acquisition: str
    seed: int
    data: Data
    pending: np.ndarray  # (nodes, axes), in the user's units
    history: tuple[Step, ...] = ()
    memory: Arrays = field(default_factory=dict)  # what one guide leaves for the next
    posterior: Posterior[Answer] | Fits | None = None  # of exactly these data
    answer: Answer | Answers | None = None  # the posterior's, or what an earlier version saved for these data
    stop_reason: str | None = None
    failed: tuple[tuple[float, ...], ...] = ()  # nodes where f failed, and that have had no value since
    question: Question | None = None  # that the run serves, if not the integral
    noise_by_output: dict[Any, Any] | None = None  # an sd or "infer", by label
    levels: Levels | None = None  # with these, each array of nodes has the level as its last column

    @property
    def space(self) -> Any:
        """What names the columns of nodes, and maps them to standard coordinates."""
        measure = self.specification.measure
        return measure if self.levels is None else LevelledMeasure(measure)

    def spent(self, nodes: np.ndarray) -> float:
        """What these nodes take from a budget."""
        return len(nodes) if self.levels is None else self.levels.spent(nodes)

    @property
    def abandoned(self) -> np.ndarray:
        """The nodes where f failed, and that were then given up."""
        pending = set(map(tuple, self.pending.tolist()))
        return np.vstack([self.pending[:0], *(node for node in self.failed if node not in pending)])

    @property
    def avoided(self) -> np.ndarray:
        """Nodes that a new one must not repeat."""
        return np.vstack([self.pending, self.abandoned])

    def expected_noise(self, node: np.ndarray) -> Any:
        """The known sd of a value from f: the model's or, if that has none, the median one told."""
        told = self.data.noise[levels_of(self.data.nodes) == node[-1]] if self.levels else self.data.noise
        if self.specification.noise is None and len(told):
            return np.median(told, axis=0)
        return self.specification.known_noise

    @property
    def noisy(self) -> bool:
        return self.specification.is_noisy(self.data) or any((self.noise_by_output or {}).values())

    @property
    def room(self) -> float:
        """How many more nodes there are. Draws and discrete values run out, unless they may repeat."""
        measure = self.specification.measure
        return room(measure, self.taken) if measure.countable and not self.noisy else math.inf

    @property
    def taken(self) -> np.ndarray:
        """The nodes that are told, pending or given up."""
        taken = np.vstack([self.data.nodes, self.avoided])
        if self.levels is not None:  # once the finest level has every value, no other is of use
            taken = taken[levels_of(taken) == self.levels.finest, :-1]
        return Origins.with_originals(self.specification.measure, taken, self.memory)

    @property
    def exhausted(self) -> bool:
        return not (len(self.pending) or self.room)

    @property
    def study(self) -> Study:
        if isinstance(self.specification, JointSpecification):
            return EvidenceStudy(self.specification)
        study = IntegralStudy(self.specification, self.acquisition, self.question)
        if self.levels is not None:
            return LevelledStudy(study, self.levels)
        outputs = self.data.outputs
        return study if outputs is None else OutputsStudy(study, outputs, self.noise_by_output)

    def check_outputs(self) -> None:
        """Refuse a noise for outputs that f has turned out not to have."""
        if self.noise_by_output and len(self.data):
            if self.data.outputs is None:
                raise ValueError("noise is for several outputs, and f has one; give a number, or 'infer'.")
            self.data.outputs.spread("noise", self.noise_by_output, None)

    def check(self, data: Data) -> None:
        """Refuse data that this run could not hold."""
        (state := replace(self, data=data)).check_outputs()
        state.study.check(data)

    def rng(self, purpose: Purpose) -> np.random.Generator:
        """A stream for each purpose and step, so that a look at the result does not alter the run."""
        # A fit has one stream whatever the number of rows, so that a repeated row changes nothing.
        step = 0 if purpose in (Purpose.DESIGN, Purpose.FIT) else len(self.data)
        return np.random.default_rng(
            [self.seed, purpose, step, len(self.avoided) * (purpose is Purpose.SEARCH)]
        )

    def apart(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """`nodes`, less the one that each of `others` stands for."""
        return np.delete(nodes, matching_rows(self.space, nodes, others), axis=0)

    def without_pending(self, nodes: np.ndarray) -> State:
        return replace(self, pending=self.apart(self.pending, nodes))

    def told(self, new: Data) -> State:
        if not len(new):
            return self
        failed = self.apart(np.reshape(self.failed, (-1, new.nodes.shape[1])), new.nodes)
        state = replace(self, data=self.data + new, failed=(), posterior=None, answer=None, stop_reason=None)
        return state.without_pending(new.nodes).failed_at(failed.tolist())

    def evaluated(self, found: Data) -> State:
        """With these values of f. Of two jobs for one pending node, as after Ctrl-C, the first counts."""
        settled = set(map(tuple, self.data.nodes.tolist())) - set(map(tuple, self.pending.tolist()))
        new = [row for row, node in enumerate(found.nodes.tolist()) if tuple(node) not in settled]
        noise = self.expected_noise(found.nodes[0]) if new else 0.0
        state = self.told(replace(found, noise=found.noise + noise).take(new))
        # These nodes are exact, so one that is merely near a failed node does not answer it.
        return state.failed_at(set(self.failed) - set(map(tuple, found.nodes.tolist())))

    def in_order_of(self, batch: np.ndarray, start: int) -> State:
        """With the rows from `start` on as in the batch, so that it does not matter which was done first."""
        place = {tuple(node): index for index, node in enumerate(batch.tolist())}
        places = [place.get(tuple(node), -1) for node in self.data.nodes[start:].tolist()]
        if places == sorted(places):
            return self
        rows = np.r_[:start, start + np.argsort(places, kind="stable")]
        return replace(self, data=self.data.take(rows), posterior=None, answer=None)

    def failed_at(self, nodes: Iterable[Iterable[float]]) -> State:
        return replace(self, failed=tuple(sorted({*self.failed, *map(tuple, nodes)})))

    def noted(self, estimate: Step) -> State:
        earlier = tuple(each for each in self.history if each.evaluations < estimate.evaluations)
        return replace(self, history=(*earlier, estimate))

    def resumed(self, saved: State, source: str) -> State:
        """The saved run, with any evaluations of this one that it lacks, under this one's model."""
        mine, theirs = self.specification, saved.specification
        if self.study.kind != saved.study.kind:
            raise ValueError(
                f"{source} holds the run of an {saved.study.kind}, and this is that of an "
                f"{self.study.kind}. Give another path as checkpoint."
            )
        if not mine.measure.matches(theirs.measure):
            raise ValueError(
                f"{source} holds a run over {theirs.measure!r}, and this one is over {mine.measure!r}. "
                "Give another path as checkpoint."
            )
        if (counts := [len(each.levels or [None]) for each in (saved, self)])[0] != counts[1]:
            raise ValueError(
                f"{source} holds a run with {counts[0]} level(s), and this one has {counts[1]}. Give another "
                "path as checkpoint."
            )
        try:
            self.data.like(saved.data)
        except ValueError:
            raise ValueError(
                f"{source} holds a run with {describe(saved.data.outputs)}, and this one has "
                f"{describe(self.data.outputs)}. Give another path as checkpoint."
            ) from None
        aims = [(each.acquisition, each.question, each.noise_by_output) for each in (self, saved)]
        same_aim = aims[0] == aims[1]
        if not (same_aim and mine.model_dict() == theirs.model_dict()):
            noise = np.where(saved.data.noise == theirs.known_noise, mine.known_noise, saved.data.noise)
            data = replace(saved.data, noise=noise)
            saved = State(
                mine,
                self.acquisition,
                saved.seed,
                data,
                saved.pending,
                failed=saved.failed,
                question=self.question,
                noise_by_output=self.noise_by_output,
            )
        new, theirs_alone = self.data.without(saved.data), saved.data.without(self.data)
        for node in set(map(tuple, new.nodes.tolist())) & set(map(tuple, theirs_alone.nodes.tolist())):
            raise ValueError(
                f"{source} holds another value at {describe_node(self.space, np.array(node))} than the one "
                "given now. Give a new checkpoint, with the right X and y; pmbq.load reads the saved ones."
            )
        return replace(saved, levels=self.levels).merged(self)

    def continues(self, base: State) -> bool:
        """Whether this is the same run as `base`, at the same step or a later one."""
        return (
            (self.study.kind, self.seed, self.levels) == (base.study.kind, base.seed, base.levels)
            and self.specification.measure.matches(base.specification.measure)
            and not len(base.data.without(self.data))
        )

    def merged(self, other: State, base: State | None = None) -> State:
        """With all that `other` has told, asked for and given up since both were `base`."""
        earlier = self.pending[:0] if base is None else base.pending
        new, mine_alone = other.data.without(self.data), self.data.without(other.data).nodes
        settled_here = np.vstack([mine_alone, self.abandoned])
        asked = self.apart(self.apart(other.pending, earlier), np.vstack([self.pending, settled_here]))
        dropped = np.vstack([self.apart(earlier, other.pending), other.abandoned])
        failed = self.apart(np.reshape(other.failed, (-1, earlier.shape[1])), mine_alone)
        state = self.told(new).without_pending(dropped).failed_at(failed.tolist())
        return replace(state, pending=np.vstack([state.pending, asked]))
