"""What the loop needs to know of its question. `EvidenceStudy` and `OutputsStudy` have the same methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pmbq.design.guide import TargetGuide
from pmbq.design.history import Step
from pmbq.design.sequence import initial_size
from pmbq.fit.posterior import Posterior, fit_posterior
from pmbq.fit.steering import Particles, Steering, steer
from pmbq.gp.draws import Arrays
from pmbq.inputs.data import Data
from pmbq.inputs.population import Population
from pmbq.inputs.tables import read_outputs
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.results.result import Result
from pmbq.targets.by_paths import ByPaths
from pmbq.targets.integral import Integral
from pmbq.targets.question import Question
from pmbq.targets.target import Answer


@dataclass(frozen=True, eq=False)
class IntegralStudy:
    specification: Specification
    acquisition: str
    question: Question | None = None  # that the run serves, if not the integral

    kind: ClassVar[str] = "integral"
    allows_minus_inf: ClassVar[bool] = False

    @property
    def _asked(self) -> ByPaths | None:
        return ByPaths(self.question, Population.of(self.specification.measure)) if self.question else None

    def read(self, X: Any, y: Any, noise: Any) -> Data:
        return self.specification.read_data(X, read_outputs(self.specification.measure, X, y, noise), noise)

    def check(self, data: Data) -> None:
        """Refuse values that contradict each other, or the warp."""
        self.specification.require_warpable(data)
        if not self.specification.infers_noise:
            data.distinct_rows(self.specification.measure)

    def is_ready(self, data: Data) -> bool:
        """Whether there are enough values for the model to steer by."""
        specification = self.specification
        return len(data) >= (
            1 if specification.has_fixed_lengthscales else initial_size(specification.measure.dim)
        )

    def problem(self, data: Data, memory: Arrays) -> Problem:
        return Problem.build(self.model_for(data), data)

    def model_for(self, data: Data) -> Specification:
        """To ask whether f changes sign is to say that it may, so no warp is inferred until it has."""
        unwarped = (
            self.specification.warp is None and self.question and self.question.doubts_sign(data.values)
        )
        return replace(self.specification, warp="none") if unwarped else self.specification

    def prior_at(self, nodes: np.ndarray) -> tuple[Specification, np.ndarray]:
        """The model that prior draws come from, and these nodes in its coordinates."""
        return self.specification, nodes

    def guide(self, data: Data, memory: Arrays, rng: np.random.Generator) -> TargetGuide:
        return self.steered_by(steer(self.model_for(data), data, Particles.recalled(memory), rng))

    def steered_by(self, steering: Steering) -> TargetGuide:
        return TargetGuide(steering, self._asked or Integral(), self.acquisition, plans=not self.question)

    def fit(
        self, data: Data, memory: Arrays, history: Sequence[Step], rng: np.random.Generator
    ) -> Posterior[Answer]:
        particles = Particles.recalled(memory)
        return fit_posterior(
            self.problem(data, memory), Integral().answer, rng, particles and particles.modes
        )

    def answer(self, posterior: Posterior[Answer], rng: np.random.Generator) -> Answer:
        return self._asked.answer(posterior.surrogate, rng) if self._asked else posterior.answer

    def leverage(self, data: Data) -> float:
        """Roughly how far the answer moves per unit of f's mean."""
        if self.question is None:
            return self.specification.measure.mass
        return self.question.leverage(self.problem(data, {}).scale)

    def result(self, *parts: Any, **more: Any) -> Result:
        result = Result(*parts, **more, _asked=self._asked)
        return (
            replace(result, _caveat=self.question.caveat(result._finest_values)) if self.question else result
        )
