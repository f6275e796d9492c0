"""log Z as a question to the surrogate: its mean by importance sampling, and its variance to first order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pmbq.design.history import Step
from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.importance import MOST_RAISED, ImportanceSample
from pmbq.evidence.log_joint import JointProblem
from pmbq.evidence.proposal import Proposal
from pmbq.gp.functionals import WeightedSum
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Answer


class Effort(NamedTuple):
    replicates: int  # independent importance samples, whose scatter is the Monte Carlo error
    points: int  # in each
    atoms: int  # that stand for the posterior in the GP's variance, which costs their square


_FULL = Effort(replicates=16, points=4096, atoms=192)
_OTHER_MODE = 0.5  # nats: a second mode as heavy as the first adds log 2
# If one posterior in ten has a twin mode, then missing this share of them is the 2.5% above a 95% interval.
NEGLIGIBLE_HIDING = 0.25
_RECENT = 0.8  # the share of the run after which its estimates should have settled
_FAIR_MISS = 1.5  # half-widths: an earlier interval that missed by less was only unlucky
# There is no answer beyond this temperature, this share of the mass at the rim, or this sd in nats.
_WARMEST, _MOST_AT_RIM, _WIDEST = 1.5, 0.2, 1.5
_LEAST_INSIDE = 1e-3  # of the mass, so that a draw of the boundary that holds none has a logarithm
_MOST_CONVEXITY = 1.0  # nats: the most that the GP's variance may add to a point's expected height
_LOST = 100.0  # tempered nats: what stands in for an infinite sd where a number is needed, as in `idata`


class _Integrated(NamedTuple):
    """What all draws of the hyperparameters share: log Z under the mean of a few, and how others differ."""

    log_evidence: float
    atoms: WeightedSum  # to first order, an error in log Z is the GP's error averaged over the posterior
    level: float  # that average, of the few draws' mean
    errors: dict[str, float]

    @classmethod
    def of(
        cls, density: SurrogateDensity, proposal: Proposal, effort: Effort, rng: np.random.Generator
    ) -> _Integrated:
        problem = density.problem
        samples = [density.sample(proposal, effort.points, rng) for _ in range(effort.replicates)]
        sample, totals = ImportanceSample.join(samples), [each.log_total() for each in samples]
        rows, weights = sample.atoms(effort.atoms, rng)
        # A height moves log Z to first order only within a few nats. The tails' error has the rest.
        weights *= MOST_RAISED / np.maximum(sample.sd[rows], MOST_RAISED)
        atoms = problem.mean_height(sample.points[rows], sample.height[rows], weights)
        # exp is convex, so errors of either sign add mass on average.
        convexity = np.log(sample.weights() @ np.exp(np.minimum(sample.sd**2 / 2, _MOST_CONVEXITY)))
        starved = sample.weights() @ problem.starved[problem.atlas.scores(sample.points)[0]]
        errors = {
            # The sd of Student's t, since the scatter of so few is itself uncertain.
            "monte_carlo": float(np.std(totals, ddof=3) / np.sqrt(len(totals))),
            **_unexplored(density, sample),
            "other_mode": _OTHER_MODE * float(starved),
            "prior_mass": problem.joint.specification.structure.log_prior_mass_sd,
        }
        level = density.surrogate.asked(atoms).summarise().mean.mean()
        return cls(problem.log_offset + sample.log_total() + convexity, atoms, level, errors)


@dataclass(eq=False)
class LogEvidence:
    """Each longer run of NUTS asks again, so the importance sample of a problem is kept."""

    history: Sequence[Step] = ()
    _kept: tuple[Problem, _Integrated] | None = field(default=None, repr=False)

    def _integrated(self, surrogate: Surrogate, rng: np.random.Generator) -> _Integrated:
        if self._kept is None or self._kept[0] is not surrogate.problem:
            density = SurrogateDensity.of(surrogate)
            self._kept = surrogate.problem, _Integrated.of(density, density.best_proposal(rng), _FULL, rng)
        return self._kept[1]

    def answer(self, surrogate: Surrogate, rng: np.random.Generator) -> Answer:
        return self._by_draw(surrogate, self._integrated(surrogate, rng))

    def roughly(
        self,
        density: SurrogateDensity,
        surrogate: Surrogate,
        proposal: Proposal,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Answer:
        return self._by_draw(surrogate, _Integrated.of(density, proposal, effort, rng))

    def linearised(self, surrogate: Surrogate, rng: np.random.Generator) -> Surrogate:
        return surrogate.asked(self._integrated(surrogate, rng).atoms)

    def _by_draw(self, surrogate: Surrogate, shared: _Integrated) -> Answer:
        """The answer with all its errors, or the reason why there is none."""
        problem, summary = surrogate.problem, surrogate.asked(shared.atoms).summarise()
        assert isinstance(problem, JointProblem)
        means = shared.log_evidence + (summary.mean - shared.level)
        errors = shared.errors | {"drift": self._drift(len(problem.joint.data), means.mean())}
        unseen = _OTHER_MODE * math.sqrt(max(problem.hiding - NEGLIGIBLE_HIDING, 0.0))
        errors["other_mode"] = max(errors["other_mode"], unseen) if problem.doubt is None else _OTHER_MODE
        variances = summary.variance + sum(sd**2 for sd in errors.values())
        if reason := _verdict(problem, errors["edge"], np.sqrt(variances.mean() + means.var())):
            variances += (_LOST * problem.atlas.temperature) ** 2
        return Answer(means, np.sqrt(variances), not reason, no_answer(reason), errors)

    def _drift(self, rows: int, mean: float) -> float:
        """A run that has just proved its own intervals wrong may be about to do so again."""
        recent = [
            each for each in self.history if each.informed and _RECENT * rows <= each.evaluations < rows
        ]
        misses = [max(abs(mean - each.mean) - _FAIR_MISS * each.half_width, 0.0) for each in recent]
        return float(np.sqrt(np.mean(np.square(misses or [0.0]))))


def _unexplored(density: SurrogateDensity, sample: ImportanceSample) -> dict[str, float]:
    """The sds that allow for mass which the first-order variance does not see."""
    weights, raised, boundary = sample.weights(), sample.headroom, 0.0
    if density.boundary is not None:
        inside = density.boundary.inside(sample.points)
        boundary = np.log(inside @ (weights / np.maximum(sample.feasible, 1e-9)) + _LEAST_INSIDE).std()
    return {
        # From the curvature of exp, where the GP is unsure.
        "tails": float(max(raised - weights @ np.minimum(sample.sd, MOST_RAISED), 0.0)),
        "edge": float(weights @ sample.edge),  # the share of the mass at the rim of the trusted region
        "boundary": float(boundary),  # from where the likelihood may be zero
    }


def no_answer(reason: str) -> str:
    return reason and (
        f"There is no answer, since the posterior's mass has not been found: {reason}. The mean "
        "is only a guess. Run again with a larger budget, or pass evaluations near the mode as X and y."
    )


def _verdict(problem: JointProblem, at_rim: float, sd: float) -> str:
    joint = problem.joint
    if problem.shortage:
        needed = len(joint.distinct) + problem.shortage
        return f"this many parameters need at least {needed} evaluations with a likelihood above zero"
    if joint.temperature > _WARMEST:
        return "too few nodes are near the highest one"
    if joint.feasible.all() and not np.ptp(joint.data.values):
        return "all log-likelihoods so far are equal, and a peak may lie between them"
    if at_rim > _MOST_AT_RIM:
        return "the density is still high at the rim of what is explored, or of what the priors can reach"
    if not sd < _WIDEST:
        return "the density around the highest node is too little known"
    return ""
