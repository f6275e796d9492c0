"""What the loop needs to know of an evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pmbq.design.guide import Guide
from pmbq.design.history import Step
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.guide import (
    EvidenceGuide,
    OpeningGuide,
    final_problem,
    likeliest,
    localised,
    remembered,
    scouted,
)
from pmbq.evidence.log_joint import JointProblem, LogJoint, fewest_values
from pmbq.evidence.result import EvidenceResult
from pmbq.evidence.target import LogEvidence
from pmbq.fit.posterior import Posterior, fit_posterior
from pmbq.gp.draws import Arrays
from pmbq.gp.trend import Quadratic
from pmbq.inputs.data import Data
from pmbq.model.specification import Specification
from pmbq.targets.target import Answer


@dataclass(frozen=True, eq=False)
class EvidenceStudy:
    specification: JointSpecification

    kind: ClassVar[str] = "evidence"
    allows_minus_inf: ClassVar[bool] = True
    result: ClassVar[type[EvidenceResult]] = EvidenceResult

    def read(self, X: Any, y: Any, noise: Any) -> Data:
        specification = self.specification
        data = Data.read(specification.measure, X, y, noise, specification.known_noise, allow_minus_inf=True)
        specification.require_support(data.nodes)
        return data

    def check(self, data: Data) -> None:
        LogJoint(self.specification, data).distinct  # noqa: B018 (it raises if repeats conflict)

    def is_ready(self, data: Data) -> bool:
        enough = len(data) >= fewest_values(self.specification.measure.dim)
        return bool(
            self.specification.funnel or (enough and LogJoint(self.specification, data).feasible.any())
        )

    def problem(self, data: Data, memory: Arrays) -> JointProblem:
        """A fit's own problem, from its `to_arrays`; or else that of these data, from a guide's memory."""
        joint = self._joint(data)
        if "aside" in memory:
            return JointProblem.recalled(joint, memory)
        report, _ = scouted(joint, memory)
        return localised(joint, report, remembered(memory, report))

    def prior_at(self, nodes: np.ndarray) -> tuple[Specification, np.ndarray]:
        return self.specification.local(Quadratic(shrinkage=1.0)), self.specification.to_latent(nodes)

    def guide(self, data: Data, memory: Arrays, rng: np.random.Generator) -> Guide:
        joint = LogJoint(self.specification, data)
        return EvidenceGuide.of(joint, memory, rng) if joint.can_be_fitted else OpeningGuide(joint)

    def fit(
        self, data: Data, memory: Arrays, history: Sequence[Step], rng: np.random.Generator
    ) -> Posterior[Answer]:
        problem, memory = final_problem(self._joint(data), memory, rng)
        known = {likeliest(problem, memory): memory["mode"]}
        return fit_posterior(problem, LogEvidence(history).answer, rng, known)

    def answer(self, posterior: Posterior[Answer], rng: np.random.Generator) -> Answer:
        return posterior.answer

    def leverage(self, data: Data) -> float:
        return 1.0

    def _joint(self, data: Data) -> LogJoint:
        joint = LogJoint(self.specification, data)
        if not joint.can_be_fitted:
            raise ValueError(
                f"There is no answer: {len(joint.distinct)} of the {len(data)} evaluations have a likelihood "
                f"above zero, and a first fit needs {fewest_values(data.nodes.shape[1])} that vary every "
                "parameter. Run with a larger budget, or narrow the priors to where the likelihood is "
                "not zero."
            )
        return joint
