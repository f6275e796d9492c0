"""Where to evaluate a likelihood: first to find the posterior's mass, then to measure it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.design.acquisitions import Acquisition
from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.importance import MOST_RAISED, ImportanceSample
from pmbq.evidence.log_joint import LogJoint
from pmbq.evidence.proposal import Proposal
from pmbq.gp.weighted import resample
from pmbq.surrogate import Surrogate

# Finding the mass. Distances are in local coordinates, unless they say otherwise.
_FEASIBLE_STEP = 0.7  # from a node of some likelihood, as a share of the way to the nearest of none
_COOLING, _MOST_COOLINGS = 4.0, 12  # the factor by which the temperature falls, and how often in one step
_KNOWN = 0.5  # tempered nats: the GP's mean sd under the density, below which it is cooled further
_UNSURE = 2.0  # nats: that sd, above which the search goes on
_SETTLED = 0.002  # and below which there is little left to learn of the mode
_HASTE = 2.0  # nodes are drawn at a temperature this much lower, since few near the top are worth many below
_PROMISE = 0.2  # tempered nats above the best node, for a peak to be worth a check
_PEAK_GAP = 0.5  # a pending node this near already tests a peak
_SEARCH_DRAWS, _SEARCH_RANK = 16, 4  # draws from the density, and the chosen one's rank by gap to nodes
_PRIOR_DRAWS = 4  # of which the farthest from all nodes looks for another mode
_NEAREST = 0.25  # of the way to them: a narrow neighbour of a mode shows only from close by

# Measuring it.
_ATOMS = 192  # that stand for the posterior in IVR
_CANDIDATES = 96  # from those atoms, and as many from a wider density
_WIDE_TEMPERATURE, _WIDE_SDS = 3.0, 2.0  # that density is tempered, and raised by these sds
# IVR is of first order: it lets errors of either sign cancel, which under exp they do not. So most
# nodes go where the GP's variance is greatest, weighted by this power of the density.
_IVR_EVERY, _TAIL_POWER = 4, 0.8
_VARIANCE_DRAWS = 2  # of the hyperparameters, which hardly differ on where that is
_LEAST_GAP = 1e-4  # between nodes
_BOUNDARY_CANDIDATES, _BISECTIONS = 32, 12  # found by this many bisections, and as many drawn
_OUTCOME_VARIANCE = 0.01  # added to a candidate's, so that one dissenting draw of the boundary counts little


def near_feasible(joint: LogJoint, count: int, rng: np.random.Generator) -> np.ndarray:
    """Latent points about the few nodes whose likelihood is not zero, until there are enough for a GP."""
    feasible, infeasible = joint.latent[joint.feasible], joint.latent[~joint.feasible]
    centres = feasible[rng.integers(len(feasible), size=count)]
    reach = cdist(centres, infeasible).min(1, initial=1.0, keepdims=True)
    return centres + _FEASIBLE_STEP * reach / np.sqrt(feasible.shape[1]) * rng.standard_normal(centres.shape)


def _far_afield(joint: LogJoint, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A latent point between the best node and a draw from the prior, and far from the `taken` ones."""
    funnel = joint.specification.funnel
    best = funnel.straighten(joint.latent[[joint.values.argmax()]])
    draws = best + rng.uniform(_NEAREST, 1) * (rng.standard_normal((_PRIOR_DRAWS, taken.shape[1])) - best)
    return funnel.bend(draws)[_gaps(draws, funnel.straighten(taken)).argmax()]


@dataclass(frozen=True, eq=False)
class Search:
    density: SurrogateDensity
    surrogate: Surrogate
    proposal: Proposal
    sample: ImportanceSample  # of the density at this temperature
    temperature: float

    def next_latent(self, pending: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Choose `count` latent points, each given the pending ones and those before it."""
        problem, search = self.density.problem, self._cooled(rng)
        joint, chosen = problem.joint, pending
        known = search.temperature == 1 and search.mean_sd < _SETTLED and self.density.boundary is None
        for _ in range(count):
            if known and (len(joint.latent) + len(chosen)) % 2 == 0 and not problem.starved.any():
                # The modes so far are known, so half of the budget can look for another.
                point = _far_afield(joint, np.vstack([joint.latent, chosen]), rng)
            else:
                point = problem.atlas.latent(search._next(problem.atlas.locate(chosen).local(), rng)[None])
            chosen = np.vstack([chosen, point])
        return chosen[len(pending) :]

    @property
    def mean_sd(self) -> float:
        return float(self.sample.weights(self.temperature) @ self.sample.sd)

    @cached_property
    def _peak(self) -> tuple[np.ndarray, float]:
        return self.density.peak(self.sample)

    def _cooled(self, rng: np.random.Generator) -> Search:
        """At the lowest temperature at which the GP still knows the density."""
        search = self
        for _ in range(_MOST_COOLINGS):
            if search.temperature == 1 or search.mean_sd > _KNOWN * search.temperature:
                break
            cooler = max(1.0, search.temperature / _COOLING)
            proposal, sample = self.density.adapted(cooler, len(self.sample.points), rng, search.proposal)
            search = replace(search, proposal=proposal, sample=sample, temperature=cooler)
        return search

    def _next(self, pending: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        density, sample, temperature = self.density, self.sample, self.temperature
        atlas, taken = density.problem.atlas, np.vstack([density.nodes, pending])
        # A peak that the GP promises is checked first.
        peak, promised = self._peak
        if promised > _PROMISE * temperature and _gaps(peak, pending) > _PEAK_GAP:
            return peak
        weights = sample.weights(max(temperature / _HASTE, 1.0), sds=1.0)
        if atlas.temperature == 1 and self.mean_sd < _UNSURE:
            starved = density.problem.starved & (len(taken) % _IVR_EVERY > 0)
            weights = weights * starved[atlas.scores(sample.points)[0]]
        if weights.any():
            # So far from knowing the density, reducing variance would only probe its walls. Draw from it,
            # hopefully and away from the nodes: timid draws shrink to a crawl along a curved ridge.
            points = sample.points[resample(weights, _SEARCH_DRAWS, rng)]
            point = points[_gaps(points, taken).argsort()[-_SEARCH_RANK]]
            return point + _LEAST_GAP * rng.standard_normal(len(point))
        node, fall = self._most_informative(pending, taken, rng)
        if density.boundary is None:
            return node
        on_boundary, boundary_fall = self._on_boundary(pending, taken, rng)
        return on_boundary if boundary_fall > fall else node

    def _most_informative(
        self, pending: np.ndarray, taken: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """By turns, the node of greatest IVR or of most weighted variance; and the greatest IVR."""
        problem, sample = self.density.problem, self.sample
        rows, weights = sample.atoms(_ATOMS, rng, sds=1.0)
        atoms = problem.mean_height(sample.points[rows], sample.height[rows], weights)
        wide = resample(sample.weights(_WIDE_TEMPERATURE, _WIDE_SDS), _CANDIDATES, rng)
        rows = np.unique(np.append(rng.permutation(rows)[:_CANDIDATES], wide))
        points, height, feasible = sample.points[rows], sample.height[rows], sample.feasible[rows]
        slack, by_ivr = problem.slack_variance(height), len(taken) % _IVR_EVERY == 0
        value = fall = np.zeros(len(points))
        if by_ivr or self.density.boundary is not None:
            value = fall = Acquisition("ivr", self.surrogate.asked(atoms), pending)(points, slack) * feasible
        if not by_ivr:
            g = self.surrogate.thinned(_VARIANCE_DRAWS).with_pending(pending).predict(points)
            noise = g.white_variance + problem.next_noise_variance + slack
            learnt = problem.units(height) ** 2 * (g.variance**2 / (g.variance + noise)).mean(0)
            raised = height + _WIDE_SDS * np.minimum(np.sqrt(learnt), MOST_RAISED)
            value = learnt * feasible * np.exp(_TAIL_POWER * raised)
        new = _gaps(points, taken) > _LEAST_GAP
        return points[np.where(new, np.nan_to_num(value), -1).argmax()], float(fall.max())

    def _on_boundary(
        self, pending: np.ndarray, taken: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The node that would tell most of where the likelihood is zero, and the fall in log Z's variance."""
        boundary, sample = self.density.boundary, self.sample
        if boundary is not None and len(pending):
            boundary = self.density.boundary_given(pending, boundary.inside(pending)[0])
        assert boundary is not None
        mass = sample._replace(feasible=np.ones(len(sample.feasible))).weights()
        inside = boundary.inside(sample.points)
        feasible = inside.mean(0)

        def drawn(share: np.ndarray) -> np.ndarray:
            return sample.points[resample(mass * share + 1e-300, _BOUNDARY_CANDIDATES, rng)]

        # Bisect between points of high density on either side, to where the draws disagree most.
        inner, outer = drawn(feasible), rng.permutation(drawn(1 - feasible))
        for _ in range(_BISECTIONS):
            middle = (inner + outer) / 2
            held = boundary.inside(middle).mean(0)[:, None] > 0.5
            inner, outer = np.where(held, middle, inner), np.where(held, outer, middle)
        points = np.vstack([inner, drawn(feasible * (1 - feasible))])
        outcomes, totals = boundary.inside(points), inside @ mass / (feasible @ mass + 1e-300)
        covariance = (totals - totals.mean()) @ outcomes / len(totals)
        fall = covariance**2 / (outcomes.var(0) + _OUTCOME_VARIANCE) * (_gaps(points, taken) > _LEAST_GAP)
        return points[fall.argmax()], float(fall.max())


def _gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest of the others."""
    return cdist(np.atleast_2d(points), others).min(1, initial=np.inf)
