"""Follow the posterior from one evaluation to the next, cheaply, to choose nodes by."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.design.sequence import space_filling
from pmbq.evidence.atlas import Atlas
from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.log_joint import JointProblem, LogJoint, fewest_values
from pmbq.evidence.recharting import is_settled, recharted
from pmbq.evidence.scout import Report, Scout, Scouting, Stage
from pmbq.evidence.search import Search, near_feasible
from pmbq.evidence.selection import Selection
from pmbq.evidence.target import Effort, LogEvidence
from pmbq.fit.members import approximate, member_weights
from pmbq.gp.draws import Arrays, Draws
from pmbq.model.members import Member, scalings
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Answer

_DRAWS = 4  # of the hyperparameters: the mode, and the rest from Laplace's approximation
_QUICK = Effort(replicates=5, points=1024, atoms=128)  # enough to steer by; a result takes more
_ROUNDS, _FINAL_ROUNDS = 2, 8  # the most fits of the atlas after one evaluation, and before a result
# Other modes are looked for once the GP's mean sd under the density is below the first, in nats; or below the
# second, after this many nodes a parameter.
_CHARTED, _ROUGHLY_CHARTED, _NODES_PER_AXIS = 0.3, 1.0, 18
# A fit costs n³ and one more node changes it little, so it plans this share of the nodes so far.
_PLANNED, _PLANNED_WHILE_MOVING = 0.1, 0.04
_VAGUE = 0.1  # nats that one sd of the GP would add to log Z, above which the trend's terms are put to a test
_SURPRISE = 1.0  # nats: a node this far above all earlier ones ends the plan


@dataclass(frozen=True, eq=False)
class OpeningGuide:
    """Draws from the prior, and then looks around any nodes of some likelihood, until a GP can be fitted."""

    joint: LogJoint

    @property
    def memory(self) -> Arrays:
        return {}

    def estimate(self, rng: np.random.Generator) -> None:
        return None

    def choose(
        self, memory: Arrays, avoided: np.ndarray, count: int, left: int | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Arrays]:
        joint, specification = self.joint, self.joint.specification
        if len(joint.data) >= fewest_values(avoided.shape[1]) and joint.feasible.any():
            return specification.within_reach(near_feasible(joint, count, rng)), memory
        # Only a hierarchy starts here: the loop's own sequence would take its parameters as independent.
        funnel, seed = specification.funnel, memory.get("design_seed", np.array(rng.integers(2**63)))
        taken = funnel.straighten(np.vstack([joint.latent, specification.to_latent(avoided)]))
        points = space_filling(specification.measure, taken, count, np.random.default_rng(int(seed)))
        return specification.within_reach(funnel.bend(points)), memory | {"design_seed": seed}

    def vouches(self, memory: Arrays, tolerance: float, rng: np.random.Generator) -> bool:
        return False


class Fit(NamedTuple):
    """The GP at the hyperparameters' mode, with a few draws from Laplace's approximation.

    The coordinates move at each fit, so draws cannot be reweighted as an integral's are.
    """

    search: Search
    memory: Arrays  # with the atlas that it implies
    settled: bool  # whether that is much like the one that it was made in


@dataclass(frozen=True, eq=False)
class EvidenceGuide:
    """The scout's nodes come first, then those that the last fit planned."""

    joint: LogJoint
    report: Report
    fit: Fit | None  # of these very data, if the plan called for one
    memory: Arrays

    @classmethod
    def of(cls, joint: LogJoint, memory: Arrays, rng: np.random.Generator) -> EvidenceGuide:
        report, found = scouted(joint, memory)
        memory = remembered(memory, report)
        planned = int(memory.get("fitted_at", 0))
        surprised = joint.latent_values.max() > joint.latent_values[:planned].max(initial=-np.inf) + _SURPRISE
        if found or surprised:
            memory = memory | {"plan": joint.latent[:0]}
        if len(_errands(joint, report, memory)) or len(memory["plan"]):
            return cls(joint, report, None, memory)
        fit = follow(joint, report, memory, rng)
        report, _ = scouted(joint, fit.memory)
        return cls(joint, report, fit, remembered(fit.memory, report))

    def estimate(self, rng: np.random.Generator) -> Answer | None:
        if self.fit is None:
            return None
        search = self.fit.search
        density, proposal = search.density, search.proposal
        if density.problem.atlas.temperature > 1:
            proposal, _ = density.adapted(1.0, _QUICK.points // 2, rng, proposal)
        surrogate = replace(search.surrogate, problem=_doubted(density.problem, self.report))
        return LogEvidence().roughly(density, surrogate, proposal, _QUICK, rng)

    def choose(
        self, memory: Arrays, avoided: np.ndarray, count: int, left: int | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Arrays]:
        joint, specification = self.joint, self.joint.specification
        asked, wanted = memory["scout_asked"], _errands(joint, self.report, memory)
        errands = wanted[cdist(wanted, asked[:, :-1]).min(1, initial=np.inf) > 1e-12][:count]
        memory = memory | {
            "scout_asked": np.vstack([asked, np.c_[errands, np.full(len(errands), len(joint.data))]])
        }
        nodes = np.vstack([errands, memory["plan"]])
        if len(nodes) < count:
            fit = self.fit or follow(joint, self.report, memory, rng)
            is_still = (
                fit.settled and fit.search.temperature == 1 and not fit.search.density.problem.joint.is_rising
            )
            share = _PLANNED if is_still else _PLANNED_WHILE_MOVING
            size = max(
                count - len(nodes),
                min(int(share * len(joint.data)), len(joint.data) if left is None else left),
            )
            pending = np.vstack([specification.to_latent(avoided), nodes])
            nodes = np.vstack([nodes, fit.search.next_latent(pending, size, rng)])
            memory = memory if self.fit else memory | fit.memory
        return specification.within_reach(nodes[:count]), memory | {"plan": nodes[count:]}

    def vouches(self, memory: Arrays, tolerance: float, rng: np.random.Generator) -> bool:
        """However narrow the interval, the search for other modes must first run its course."""
        return self.report.is_done


def _errands(joint: LogJoint, report: Report, memory: Arrays) -> np.ndarray:
    """The scout's nodes. Known modes that are vague get every second turn, unless another is in sight."""
    is_routine = report.scout.stage > Stage.WAITING and report.doubt is None
    gives_way = is_routine and memory.get("vague", False) and len(joint.data) % 2
    return report.wanted[:0] if gives_way else report.wanted


def scouted(joint: LogJoint, memory: Arrays) -> tuple[Report, bool]:
    """The scout's report, and whether it has found a mode or a symmetry."""
    scout = Scout.recalled(memory, joint.latent.shape[1])
    atlas = Atlas.recalled(memory, joint.specification.funnel)
    report = Scouting(joint, scout, atlas, bool(memory.get("charted", False))).report()
    return report, report.atlas is not atlas or len(report.scout.symmetries) != len(scout.symmetries)


def final_problem(joint: LogJoint, memory: Arrays, rng: np.random.Generator) -> tuple[JointProblem, Arrays]:
    """For a full fit, which may start from data that no guide has seen."""
    report, _ = scouted(joint, memory)
    search, memory, _ = follow(joint, report, remembered(memory, report), rng, _FINAL_ROUNDS)
    # A search for other modes that has not begun must own up to its leads too.
    stage = np.maximum(memory["scout_stage"], Stage.WAITING)
    report, _ = scouted(joint, memory | {"scout_stage": stage, "charted": np.array(1)})
    return _doubted(search.density.problem, report), memory


def _doubted(problem: JointProblem, report: Report) -> JointProblem:
    return replace(problem, doubt=report.doubt, hiding=report.hiding)


def remembered(memory: Arrays, report: Report) -> Arrays:
    known = {"plan": report.wanted[:0]} | memory | report.scout.to_arrays()
    if report.atlas is None:
        return known
    grown = len(report.atlas) > len(memory.get("shares", [1.0]))
    return known | report.atlas.to_arrays() | ({"charted": np.array(0)} if grown else {})


def localised(joint: LogJoint, report: Report, memory: Arrays) -> JointProblem:
    atlas = Atlas.recalled(memory, joint.specification.funnel)
    joint = replace(joint, aside=report.aside).charted(atlas, report.scout.symmetries)
    return JointProblem.localise(joint, Selection.recalled(memory))


def follow(
    joint: LogJoint, report: Report, memory: Arrays, rng: np.random.Generator, rounds: int = _ROUNDS
) -> Fit:
    """Fit the GP in the last atlas, and again in the one that it implies while that is far off."""
    for _ in range(rounds):
        problem = localised(joint, report, memory)
        search, learnt = _fitted(problem, memory, rng)
        if problem.selection is not None and search.sample.headroom > _VAGUE * search.temperature:
            # Terms that fit the nodes may still run wild between them.
            plain = _fitted(JointProblem.localise(problem.joint, None, reselect=False), memory, rng)
            search, learnt = min((search, learnt), plain, key=lambda each: each[0].sample.headroom)
        atlas = recharted(search.density, search.sample)
        settled = is_settled(problem.atlas, atlas)
        memory = (
            memory | learnt | atlas.to_arrays() | (problem.selection.to_arrays() if problem.selection else {})
        )
        if settled:
            break
    limit = _ROUGHLY_CHARTED if len(joint.data) > _NODES_PER_AXIS * joint.latent.shape[1] else _CHARTED
    is_short = problem.shortage or problem.starved.any() or problem.joint.is_rising
    known = settled and search.temperature == 1 and search.mean_sd < limit and not is_short
    is_sparse = problem.joint.in_core.sum() < 2 * fewest_values(joint.latent.shape[1])
    is_vague = not known or search.mean_sd > _CHARTED or is_sparse
    notes = {"charted": known, "vague": is_vague, "fitted_at": len(joint.data)}
    return Fit(search, memory | {name: np.array(int(each)) for name, each in notes.items()}, settled)


def _fitted(problem: JointProblem, memory: Arrays, rng: np.random.Generator) -> tuple[Search, Arrays]:
    surrogate, learnt = _approximated(problem, memory, rng)
    density = SurrogateDensity(problem, surrogate.take([0]), int(rng.integers(2**63)))
    temperature = problem.atlas.temperature
    return Search(density, surrogate, *density.adapted(temperature, _QUICK.points, rng), temperature), learnt


def likeliest(problem: JointProblem, memory: Arrays) -> Member:
    kernel, stretched = memory.get("member", (1, 0))
    return Member(
        int(kernel) % len(problem.specification.kernels), stretched=int(stretched) * problem.stretches
    )


def _approximated(
    problem: JointProblem, memory: Arrays, rng: np.random.Generator
) -> tuple[Surrogate, Arrays]:
    """Under the likelier of two members: the last fit's, and each of its neighbours in turn."""
    last, turn = likeliest(problem, memory), int(memory.get("turn", 0))
    rivals = [
        last._replace(kernel=each)
        for each in range(len(problem.specification.kernels))
        if each != last.kernel
    ]
    # While the density is tempered, its skew is not the posterior's.
    rivals += [
        last._replace(stretched=each)
        for _, each in scalings(problem)
        if each != last.stretched and problem.atlas.temperature == 1
    ]
    rival = rivals[turn % len(rivals)] if rivals else last
    fits = approximate(problem.rounded(), dict.fromkeys((last, rival), memory.get("mode")))
    fit = fits[int(member_weights(fits).argmax())]
    scores = rng.standard_normal((_DRAWS, fit.density.dim)) * (np.arange(_DRAWS) > 0)[:, None]
    surrogate = Surrogate(problem, Draws(fit.laplace_draws(scores)))
    learnt = {
        "member": np.array([fit.member.kernel, fit.member.stretched]),
        "turn": np.array(turn + 1),
        "mode": fit.mode,
    }
    return surrogate.take(np.isfinite(surrogate.summarise().misfit)), learnt
