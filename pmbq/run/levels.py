"""A study of a solver with levels: which coarse ones to draw on, and the model of those with the finest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pmbq.design.history import Step
from pmbq.design.levels import FIRST_NODES, LevelledGuide
from pmbq.fit.posterior import Posterior, fit_posterior
from pmbq.fit.steering import Particles, Steering, steer
from pmbq.gp.draws import Arrays, grouped, ungrouped
from pmbq.inputs.data import Data
from pmbq.inputs.levels import Levels, levels_of, read_level, split_levels, with_level
from pmbq.model.levels import LevelledProblem
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.results.leave_one_out import predictive_score
from pmbq.results.levels import LevelRecord
from pmbq.results.result import Result
from pmbq.run.study import IntegralStudy
from pmbq.targets.integral import Integral
from pmbq.targets.target import Answer

ONE_OUTPUT = "Levels take one output, and these values have several; make a run for each output."
# Nats, in all and for each value: how much better the finest level's values must be predicted with the coarse
# levels than without. The first is what chance gives; the second, errors 1.4 times smaller, pays for them.
_LEAST_GAIN = (2.0, 0.35)
_FEWEST_TO_JUDGE = 4  # values at the finest level; with fewer, the levels are taken to agree
_FEWEST_COARSE = 3  # different values, since a level's offset and coupling take two
_CLEAR_OF_ZERO = 3.0  # sds of a coupling
_SCORED_DRAWS = 32
_REVIEW = 1.25  # the growth in the finest level's values, or in all, after which levels are judged anew

type Coarse = tuple[int, ...]


def read_levels(cost: Any, acquisition: str, noise_by_output: Any) -> Levels:
    if noise_by_output:
        raise ValueError("Levels take one output, so give noise as a number or 'infer', and not as a dict.")
    if acquisition == "uncertainty":
        raise ValueError("The acquisition 'uncertainty' cannot weigh one level against another; use 'ivr'.")
    return Levels.read(cost)


def require_a_finest_value(levels: Levels, data: Data, budget: float) -> None:
    """Refuse a run that could end without one, before it spends anything."""
    room = budget - levels.spent(data.nodes)
    if levels.finest not in levels_of(data.nodes) and not levels.affordable(levels.finest, room):
        raise ValueError(
            f"The budget has {max(room, 0):g} left, and the result needs a value at the finest level, which "
            f"costs {levels.cost[-1]:g}. Give a larger budget, in the units of cost."
        )


@dataclass(frozen=True, eq=False)
class LevelledStudy:
    single: IntegralStudy  # of the finest level alone
    levels: Levels

    kind: ClassVar[str] = "integral"
    allows_minus_inf: ClassVar[bool] = False

    def read(self, X: Any, y: Any, noise: Any, level: Any = None) -> Data:
        X, level = read_level(X, level, len(self.levels))
        if (data := self.single.read(X, y, noise)).outputs is not None:
            raise ValueError(ONE_OUTPUT)
        return replace(data, nodes=with_level(data.nodes, level))

    def check(self, data: Data) -> None:
        for level in np.unique(levels_of(data.nodes)):
            try:
                self.single.check(self._at(data, level))
            except ValueError as error:
                raise ValueError(f"Among the values of level {level}: {error}") from None

    def is_ready(self, data: Data) -> bool:
        return bool(np.bincount(levels_of(data.nodes), minlength=len(self.levels)).min() >= FIRST_NODES)

    def prior_at(self, nodes: np.ndarray) -> tuple[Specification, np.ndarray]:
        return self.single.prior_at(nodes)

    def _at(self, data: Data, level: int) -> Data:
        plain, levels = split_levels(data)
        return plain.take(levels == level)

    def _finest(self, data: Data) -> Data:
        if not len(finest := self._at(data, self.levels.finest)):
            raise ValueError(
                f"There is no value at level {self.levels.finest}, the finest, whose integral is the result. "
                "Add some, with that number as their level; coarse values alone cannot show how far off they "
                "are."
            )
        return finest

    def _given(self, data: Data, coarse: Coarse) -> tuple[np.ndarray, Specification, Data, type[Problem]]:
        """The rows that a model with these coarse levels sees, and what it is built from."""
        rows = np.flatnonzero(np.isin(levels_of(data.nodes), [*coarse, self.levels.finest]))
        specification = replace(self.single.model_for(finest := self._finest(data)), coarse_levels=coarse)
        if not coarse:
            return rows, specification, finest, Problem
        return rows, specification, data.take(rows), LevelledProblem

    def problem(self, data: Data, memory: Arrays) -> Problem:
        rows, specification, seen, kind = self._given(data, tuple(memory.get("coarse_levels", ())))
        problem = kind.build(specification, seen)
        return problem.drawn_from(data, rows[problem.rows], noisy=problem.noisy)

    def guide(self, data: Data, memory: Arrays, rng: np.random.Generator) -> LevelledGuide:
        fits = _QuickFits(self, data, memory, rng)
        coarse = fits.worth_using()
        return LevelledGuide(self.single.steered_by(fits[coarse]), fits.learnt)

    def fit(
        self, data: Data, memory: Arrays, history: Sequence[Step], rng: np.random.Generator
    ) -> Posterior[Answer]:
        fits = _QuickFits(self, data, memory, rng)
        coarse, memory = fits.worth_using(), memory | fits.learnt
        particles = _recalled(memory, coarse)
        return fit_posterior(
            self.problem(data, memory), Integral().answer, rng, particles and particles.modes
        )

    def answer(self, posterior: Posterior[Answer], rng: np.random.Generator) -> Answer:
        return self.single.answer(posterior, rng)

    def leverage(self, data: Data) -> float:
        return self.single.leverage(self._finest(data))

    def result(
        self, answer: Answer, posterior: Posterior[Answer], data: Data, *rest: Any, **more: Any
    ) -> Result:
        data, level = split_levels(data)
        return self.single.result(
            answer, posterior, data, *rest, **more, _levels=LevelRecord(self.levels, level)
        )


def _group(coarse: Coarse) -> str:
    return f"with{''.join(map(str, coarse))}"


def _recalled(memory: Arrays, coarse: Coarse) -> Particles | None:
    return Particles.recalled(ungrouped(_group(coarse), memory))


class _QuickFits(dict[Coarse, Steering]):
    """Of the models with each set of coarse levels, made on demand."""

    def __init__(self, study: LevelledStudy, data: Data, memory: Arrays, rng: np.random.Generator) -> None:
        self._study, self._data, self._memory, self._rng = study, data, memory, rng
        self.learnt: Arrays = {}

    def __missing__(self, coarse: Coarse) -> Steering:
        _, specification, seen, kind = self._study._given(self._data, coarse)
        self[coarse] = steering = steer(specification, seen, _recalled(self._memory, coarse), self._rng, kind)
        self.learnt |= grouped(_group(coarse), steering.particles.to_arrays())
        return steering

    def worth_using(self) -> Coarse:
        """The coarse levels to draw on: as last judged, unless the data have grown."""
        sizes = np.array([len(self._study._finest(self._data)), len(self._data)])
        if (sizes < _REVIEW * self._memory.get("judged_on", 0)).all():
            return tuple(self._memory["coarse_levels"].tolist())
        coarse = self._judged()
        self.learnt |= {"judged_on": sizes, "coarse_levels": np.array(coarse, int)}
        return coarse

    def _judged(self) -> Coarse:
        study, data = self._study, self._data
        distinct = [len(np.unique(study._at(data, level).values)) for level in range(study.levels.finest)]
        coarse = tuple(level for level, count in enumerate(distinct) if count >= _FEWEST_COARSE)
        if not coarse or len(np.unique(study._finest(data).nodes, axis=0)) < _FEWEST_TO_JUDGE:
            return coarse
        if (alone := self[()]).problem.featureless:
            return ()
        # A level that is unrelated to the finest would also cut off those below it.
        while len(coarse) > 1 and (unrelated := self._unrelated(coarse)):
            coarse = tuple(level for level in coarse if level != max(unrelated))
        scores = [
            predictive_score(each.surrogate(_SCORED_DRAWS, self._rng)) for each in (self[coarse], alone)
        ]
        return (
            coarse
            if scores[0] - scores[1] > _LEAST_GAIN[0] + _LEAST_GAIN[1] * len(alone.problem.rows)
            else ()
        )

    def _unrelated(self, coarse: Coarse) -> list[int]:
        coupling = self[coarse].surrogate(_SCORED_DRAWS, self._rng).draws["level_coupling"]
        return [
            level
            for level in coarse
            if abs(coupling[:, level].mean()) < _CLEAR_OF_ZERO * coupling[:, level].std()
        ]
