"""The posterior that a fitted GP implies, and importance samples of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.evidence.boundary import Boundary
from pmbq.evidence.importance import ImportanceSample
from pmbq.evidence.log_joint import JointProblem
from pmbq.evidence.proposal import Proposal
from pmbq.surrogate import Surrogate

_REFERENCE_DRAWS = 4  # whose mean is the density; each costs a prediction at every point

# The trusted region. A reach is this distance in local coordinates, plus √d.
_REACH = 1.5
_SURE = 0.3  # an sd, in tempered nats, below which the GP is believed beyond one reach from the core
_FARTHEST = 3.0  # reaches, beyond which it is never believed
_RIM = 0.2  # the rim's width: in reaches, and in latent units at the priors' bounds
_CAUTION = 2.0  # sds, of those beyond `_SURE`, that are taken from a height which no node supports
_WILD = 5.0  # an sd, in tempered nats, beyond which such a height is not believed at all

# Finding its peak: steepest ascents, the step of their differences, and the lengths that each tries.
_ASCENTS, _DIFFERENCE, _STRIDES = 5, 0.1, np.append(0, np.geomspace(0.1, 6, 12))[:, None]

_BOUNDARY_DRAWS = 128  # whose share is a point's probability of a likelihood above zero
_CLIFF_DEPTH = 2.0  # core depths: a deeper node where the GP expects mass counts as of zero likelihood
_ZERO_REACH = 10.0  # reaches within which a node of zero likelihood shapes the boundary

# Adapting a proposal. Its guard is a narrow normal at some high nodes, so that no mode once seen is lost.
_GUARD_NODES, _GUARD_SD, _GUARD_SHARE = 12, 0.4, 0.06
_LEAST_SHARE = 0.1  # of the points, roughly, that any island gets
_ADAPTATIONS, _ENOUGH_EFFECTIVE = 5, 1 / 6  # refits, and the effective share of points that ends them
_STEERING_COMPONENTS, _RESULT_COMPONENTS = 8, 12  # the most in a proposal
_WARM_POINTS, _COLD_POINTS = 2048, 4096  # that a result's proposal is fitted to: tempered, then not
_TRIALS, _TRIAL_POINTS = 8, 1024  # samples by whose scatter two proposals are compared


@dataclass(frozen=True, eq=False)
class SurrogateDensity:
    """The mean of a few draws, trusted only near nodes of high density or where its sd is small.

    The trend need not be concave, and so it is this region that keeps the integral finite.
    """

    problem: JointProblem
    surrogate: Surrogate
    seed: int = 0

    @classmethod
    def of(cls, surrogate: Surrogate) -> SurrogateDensity:
        assert isinstance(surrogate.problem, JointProblem)
        return cls(surrogate.problem, surrogate.thinned(_REFERENCE_DRAWS))

    @cached_property
    def nodes(self) -> np.ndarray:
        """All of them, in local coordinates."""
        return self.problem.joint.places.local()

    @cached_property
    def core(self) -> np.ndarray:
        """The nodes where the density matters, the highest first."""
        joint = self.problem.joint
        return self.nodes[np.argsort(joint.depth)[: joint.in_core.sum()]]

    @property
    def _reach(self) -> float:
        """How far from the core the GP is trusted where it is unsure."""
        return _REACH + np.sqrt(self.nodes.shape[1])

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The height's mean and sd."""
        mean, sd = self.surrogate.pooled_prediction(points)
        problem = self.problem
        height = problem.height(points, mean / problem.scale)
        return height, problem.units(height) * sd / problem.scale

    @cached_property
    def infeasible(self) -> np.ndarray:
        """The nodes of zero likelihood, and those beyond a cliff that the GP does not follow."""
        joint = self.problem.joint
        infeasible = joint.depth > _CLIFF_DEPTH * joint.core_depth
        infeasible[joint.aside] = False
        # Farther off, a node lies outside the trusted region anyway.
        reaches = np.where(joint.feasible, 1, _ZERO_REACH)
        infeasible &= cdist(self.nodes, self.core).min(1) < reaches * self._reach
        if (finite := infeasible & joint.feasible).any():
            expected = -self.predict(self.nodes[finite])[0] / joint.temperature
            infeasible[finite] = expected < joint.core_depth
        return infeasible

    def boundary_given(self, points: np.ndarray, feasible: np.ndarray) -> Boundary | None:
        """Draws of where the likelihood is zero, if it is anywhere, given these points too."""
        if not self.infeasible.any():
            return None
        joint = self.problem.joint
        known = self.infeasible | (joint.depth <= _CLIFF_DEPTH * joint.core_depth)
        points = np.vstack([self.nodes[known], points])
        feasible = np.append(~self.infeasible[known], feasible)
        return Boundary.fit(points, feasible, _BOUNDARY_DRAWS, np.random.default_rng(self.seed))

    @cached_property
    def boundary(self) -> Boundary | None:
        return self.boundary_given(self.nodes[:0], np.empty(0, bool))

    def sample(self, proposal: Proposal, count: int, rng: np.random.Generator) -> ImportanceSample:
        return self._at(*proposal.sample(count, rng))

    def peak(self, sample: ImportanceSample) -> tuple[np.ndarray, float]:
        """The highest trusted point, and its height. In many dimensions no point of a sample is near it."""
        points = np.vstack([self.core[:1], sample.points[sample.promised.argmax()]])
        for _ in range(_ASCENTS):
            best = points[self._at(points, np.zeros(len(points))).promised.argmax()]
            steps = _DIFFERENCE * np.eye(len(best))
            slope = np.subtract(*np.split(self.predict(best + np.vstack([steps, -steps]))[0], 2))
            points = best + _STRIDES * np.nan_to_num(slope / (np.linalg.norm(slope) + 1e-300))
        promised = self._at(points, np.zeros(len(points))).promised
        return points[promised.argmax()], float(promised.max())

    def _at(self, points: np.ndarray, log_volume: np.ndarray) -> ImportanceSample:
        atlas, count = self.problem.atlas, len(points)
        gaps = cdist(points, self.core)
        distance = gaps.min(1) / self._reach
        latent, (low, high) = atlas.latent(points), self.problem.joint.specification.latent_bounds
        margin = np.minimum(latent - low, high - latent).min(1)
        height, sd = np.zeros(count), np.zeros(count)
        near = (distance < _FARTHEST) & (margin > 0)
        near[near] = atlas.owns(points[near])
        height[near], sd[near] = self.predict(points[near])
        unsure = ~(sd < _SURE * atlas.temperature)
        trusted = near & ~(unsure & (distance > 1)) & np.isfinite(height + sd)
        # Above what a normal would reach from the nodes, the GP is believed only as far as it is sure.
        depths = np.sort(self.problem.joint.depth)[: len(self.core)]
        ceiling = atlas.temperature * (gaps - gaps**2 / 2 - depths).max(1)
        cautious = height - _CAUTION * np.maximum(sd - _SURE * atlas.temperature, 0)
        cautious[wild := sd > _WILD * atlas.temperature] = -np.inf
        if self.problem.selection is not None:  # a term such as τ² can reach any height just past the nodes
            ceiling[wild] = np.minimum(ceiling, atlas.temperature * atlas.baseline(points))[wild]
        height = np.minimum(height, np.maximum(cautious, ceiling))
        return ImportanceSample(
            points,
            np.where(trusted, height, 0.0),
            np.where(trusted, sd, 0.0),
            np.where(trusted, log_volume, -np.inf),
            np.ones(count) if self.boundary is None else self.boundary.inside(points).mean(0),
            (unsure & (distance > 1 - _RIM)) | (distance > _FARTHEST - _RIM) | (margin < _RIM),
        )

    def adapted(
        self,
        temperature: float,
        count: int,
        rng: np.random.Generator,
        start: Proposal | None = None,
        components: int = _STEERING_COMPONENTS,
    ) -> tuple[Proposal, ImportanceSample]:
        """A proposal for the tempered density, and a sample from it."""
        scale = np.sqrt(temperature / self.problem.atlas.temperature)
        spread = np.unique(np.geomspace(1, len(self.core), _GUARD_NODES).astype(int)) - 1
        guard = Proposal.around(self.core[spread], _GUARD_SD * scale)
        proposal = start or Proposal.around(self.problem.atlas.origins, 1.0).mixed(guard, 0.5)
        sample = self.sample(proposal, count, rng)
        for _ in range(_ADAPTATIONS):
            proposal = self._refitted(proposal, sample, temperature, components, rng).mixed(
                guard, _GUARD_SHARE
            )
            sample = self.sample(proposal, count, rng)
            if 1 / (sample.weights(temperature) ** 2).sum() > _ENOUGH_EFFECTIVE * count:
                break
        return proposal, sample

    def _refitted(
        self,
        last: Proposal,
        sample: ImportanceSample,
        temperature: float,
        most: int,
        rng: np.random.Generator,
    ) -> Proposal:
        """Island by island. A light one gets more points than its mass alone would, to be fitted by."""
        atlas, weights = self.problem.atlas, sample.weights(temperature)
        island, proposal, total = atlas.scores(sample.points)[0], last, 0.0
        for index, origin in enumerate(atlas.origins):
            own, part = weights[island == index], Proposal.around(origin[None], 1.0)
            if (mass := own.sum()) > 1e-100:
                part = last.refitted(sample.points[island == index], own / mass, -(-most // len(atlas)), rng)
            total += (share := np.sqrt(mass) + _LEAST_SHARE)
            proposal = proposal.mixed(part, share / total) if index else part
        return proposal

    def best_proposal(self, rng: np.random.Generator) -> Proposal:
        """Of one normal and a mixture of many, the one whose estimates scatter less."""
        start, _ = self.adapted(self.problem.atlas.temperature, _WARM_POINTS, rng)
        options = [self.adapted(1.0, _COLD_POINTS, rng, start, most)[0] for most in (1, _RESULT_COMPONENTS)]

        def scatter(proposal: Proposal) -> float:
            return np.std([self.sample(proposal, _TRIAL_POINTS, rng).log_total() for _ in range(_TRIALS)])

        return min(options, key=scatter)
