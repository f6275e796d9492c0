"""Any question's distribution, from joint paths of f.

The posterior's sd is often a millionth of f's spread, which no rule on each path could resolve. So for a
statistic T and one typical posterior mean m,

    T(path) = T(m), from as many points as it takes  +  [T(path) − T(m)], from a few thousand

Each draw of the hyperparameters has points of its own for the second term, so that term's Monte Carlo error
is part of the paths' scatter. The first term's is measured on independent rules, and added.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from pmbq.gp.algebra import RULES_ERROR
from pmbq.gp.functionals import WeightedSums
from pmbq.gp.sharing import across_cores
from pmbq.gp.weighted import resample
from pmbq.inputs.population import Population
from pmbq.surrogate import Surrogate
from pmbq.targets.paths import Paths, damping, with_breaks
from pmbq.targets.proposal import Proposal, towards_event
from pmbq.targets.question import Question, Sample
from pmbq.targets.target import Answer

DRAWS, _PAIRS = 48, 16  # of the hyperparameters, and of paths under each
ROUGH_DRAWS = 12  # are enough for a plot, or for two digits
_FEWEST_PAIRS = 128  # in all, for an interval
_POINTS, _ROUGH_POINTS = 4096, 2048  # for each draw
_PILOT_DRAWS = 6
_ANCHORS, _PLAIN_ANCHORS = 128, 48  # where the answer depends on f, and wherever f is unsure
_ATOMS = 256  # that stand for the answer when a node is chosen
_REPLICATES, _MOST_POINTS = 8, 2**18  # the rules for T(m), and the size of each
_SMALL_SHARE = 0.2  # of the answer's sd: a Monte Carlo error that is not worth more points
# The most work on T(m) under all the draws, in correlations along one axis: about two seconds. A point costs
# as much besides as this many nodes do. A rough estimate, from fewer draws, gets far less.
_MOST_WORK, _OVERHEAD = 1.2e9, 60
_SMOOTHING = 0.5  # each path's component has this share of the sd of its draw's paths
_LIKELY_STEP = 0.0125  # a share of the paths: half of what a 95% interval leaves on one side
_CLEAR = 3.0  # a component's sds from a bound
_EPSILON, _TINY = np.finfo(float).eps, np.finfo(float).tiny
_ROUNDING = 8 * _EPSILON


class _Belief(NamedTuple):
    """Each draw's f at some points, as (draws, points)."""

    f: np.ndarray
    sd: np.ndarray
    slope: np.ndarray  # by g

    @classmethod
    def at(cls, surrogate: Surrogate, points: np.ndarray) -> _Belief:
        g, link, draws = surrogate.predict(points), surrogate.link, surrogate.draws
        variance = g.variance + (draws["amplitude"] * draws["nugget"])[:, None] ** 2
        f, sd = link.value(g.mean), np.sqrt(variance)
        # Over two sds and on the steeper side, so that a curved link hides no chance of reaching a level.
        up, down = (link.value(g.mean + sign * 2 * sd * damping(surrogate, variance)) - f for sign in (1, -1))
        change = np.where(np.abs(up) > np.abs(down), up, -down) / 2
        return cls(f, np.abs(change) + _EPSILON * surrogate.problem.scale, change / sd)


@dataclass(frozen=True, eq=False)
class ByPaths:
    """A question about a population, as a `Target`."""

    question: Question
    population: Population

    def __post_init__(self) -> None:
        self.question.labels(self.population)

    @property
    def title(self) -> str:
        return self.question.title(self.population)

    def _proposal(self, surrogate: Surrogate, rng: np.random.Generator) -> Proposal:
        def margins(z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            sample = Sample(self.population.place(z), weights)
            belief = _Belief.at(surrogate, sample.points)
            return self.question.margin(belief.f, sample), belief.sd

        rare = self.question.may_be_rare and self.population.atoms is None
        seeking = rare and towards_event(margins, len(self.population.axes), rng)
        return seeking or Proposal.wide(self.population.normal)

    def _sample(self, proposal: Proposal, size: int, rng: np.random.Generator) -> Sample:
        return self.question.sample(self.population, proposal, size, rng)

    def leverage(self, surrogate: Surrogate) -> float:
        return self.question.leverage(surrogate.problem.scale * (surrogate.unexplored.spread or 1.0))

    def linearised(self, surrogate: Surrogate, rng: np.random.Generator) -> Surrogate:
        sample = self._sample(self._proposal(surrogate.thinned(_PILOT_DRAWS), rng), _POINTS, rng)
        belief = _Belief.at(surrogate, sample.points)
        influence = self.question.influence(belief.f, belief.sd, sample, rng)
        chance = _shares((np.abs(influence) * belief.sd).mean(0))
        rows, counts = np.unique(resample(chance, _ATOMS, rng), return_counts=True)
        unit = surrogate.problem.scale * self.leverage(surrogate)  # that of the worth of looking for a break
        weights = (influence * belief.slope)[:, rows] * counts / (_ATOMS * chance[rows]) / unit
        return surrogate.asked(WeightedSums(sample.points[rows], weights))

    def exposure(self, surrogate: Surrogate) -> np.ndarray:
        """How far an error of one sd in f moves the answer, at points that are the same for any surrogate."""
        rng = np.random.default_rng(0)
        sample = self._sample(Proposal.wide(self.population.normal), _ROUGH_POINTS, rng)
        belief = _Belief.at(surrogate.thinned(2), sample.points)
        return (self.question.influence(belief.f, belief.sd, sample, rng) * belief.sd).mean(0)

    def answer(self, surrogate: Surrogate, rng: np.random.Generator) -> Answer:
        surrogate = surrogate.thinned(DRAWS)
        proposal = self._proposal(pilot := surrogate.thinned(_PILOT_DRAWS), rng)
        reference, anchors = self._survey(pilot, proposal, rng)
        changes, breaks = self._changes(surrogate, reference, anchors, proposal, rng)
        effort = (len(surrogate) / DRAWS) ** 2
        centre, error = self._reference(reference, proposal, _sd(np.concatenate(changes)), effort, rng)
        entries = [
            self._entry(centre[at] + changes[..., at], breaks[..., at], error[at], surrogate)
            for at in range(len(centre))
        ]
        return entries[0] if self.question.labels(self.population) is None else Answer.of_several(entries)

    def _survey(
        self, pilot: Surrogate, proposal: Proposal, rng: np.random.Generator
    ) -> tuple[Paths, np.ndarray]:
        """The draw that is nearest the others where it matters, and the anchors for all paths."""
        sample = self._sample(proposal, _POINTS, rng)
        belief = _Belief.at(pilot, sample.points)
        matters = np.abs(self.question.influence(belief.f, belief.sd, sample, rng)).mean(0)
        typical = (np.abs(belief.f - np.median(belief.f, axis=0)) @ matters).argmin()
        sd = belief.sd.mean(0)
        # By the root, since an anchor also fixes the points around it.
        chosen = [
            resample(np.sqrt(_shares(each * sd)), count, rng)
            for each, count in ((matters, _ANCHORS), (sample.weights, _PLAIN_ANCHORS))
        ]
        return Paths(pilot.take([typical])), sample.points[np.unique(np.concatenate(chosen))]

    def _changes(
        self,
        surrogate: Surrogate,
        reference: Paths,
        anchors: np.ndarray,
        proposal: Proposal,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """T(path) − T(m), and what a break beyond the nodes adds to that; each (draws, paths, entries)."""
        statistic, pairs = self.question.coarse_statistic, max(_PAIRS, _FEWEST_PAIRS // len(surrogate))
        total, size = 2 * pairs * len(surrogate), _POINTS if len(surrogate) == DRAWS else _ROUGH_POINTS
        # Evenly spread, so that a rare break gets its share of the paths.
        places = ((rng.permutation(total) + 0.5) / total).reshape(len(surrogate), -1)

        def under(job: tuple[int, np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
            row, rng = job
            sample = self._sample(proposal, size, rng)
            paths, central = Paths(surrogate.take([row])), reference.central(sample.points)
            f = paths.in_pairs(sample.points, anchors, pairs, rng)
            if surrogate.cut[row]:  # as in the integral, the way across is unknown where draws disagree
                scores = np.outer([1, -1], rng.standard_normal(pairs)).reshape(-1, 1)
                f += scores * np.abs(paths.central(sample.points) - central)
            values = statistic(f, sample)
            added, broken = np.zeros(values.shape), surrogate.unexplored.is_broken(places[row])
            if broken.any():
                signs = rng.choice([-1.0, 1.0], broken.sum())
                stepped = with_breaks(surrogate, f[broken], sample.points, places[row, broken], signs)
                added[broken] = statistic(stepped, sample) - values[broken]
            return values - statistic(central, sample), added

        jobs = list(enumerate(rng.spawn(len(surrogate))))
        changes, breaks = zip(*across_cores(under, jobs, entries=len(anchors) * _POINTS), strict=True)
        return np.array(changes), np.array(breaks)

    def _reference(
        self, reference: Paths, proposal: Proposal, sds: np.ndarray, effort: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """T(m) and its Monte Carlo error, on rules that grow until that is small beside `sds`."""
        count, dim = reference.surrogate.nodes.shape

        def replicate(job: tuple[int, np.random.Generator]) -> tuple[np.ndarray, int]:
            sample = self._sample(proposal, *job)
            return self.question.statistic(reference.central(sample.points), sample)[0], len(sample.points)

        size = _POINTS
        if (atoms := self.population.atoms) is not None and type(self.question).sample is Question.sample:
            whole = replicate((len(atoms), rng))[0]
            return whole, np.zeros_like(whole)
        while True:
            jobs = [(size, each) for each in rng.spawn(_REPLICATES)]
            values, points = map(
                np.array, zip(*across_cores(replicate, jobs, entries=count * size), strict=True)
            )
            # The sd of a mean whose scatter is itself estimated: that of Student's t.
            error = _sd(values) / np.sqrt(_REPLICATES - 3)
            needed = (error / np.maximum(_SMALL_SHARE * sds, _EPSILON * np.abs(values).max() + _TINY)).max()
            room = min(effort * _MOST_WORK / (points.sum() * (count + _OVERHEAD) * dim), _MOST_POINTS / size)
            if not (needed > 1 and room >= 2):
                # Trimmed, since a scrambled rule is mostly far better than its rare worst.
                return stats.trim_mean(values, 1 / _REPLICATES), error
            size <<= min(int(np.log2(room)), int(1.5 * np.log2(needed)) + 2)

    def _entry(self, values: np.ndarray, breaks: np.ndarray, error: float, surrogate: Surrogate) -> Answer:
        """A narrow normal for each of (draws, paths), drawn towards its draw's mean to keep the variance.

        A break beyond the nodes widens its path's normal and does not move it, as in the integral.
        """
        low, high = bounds = self.question.bounds
        values = values.clip(low, high)
        centres = values.mean(1, keepdims=True)
        means = (centres + np.sqrt(1 - _SMOOTHING**2) * (values - centres)).clip(low, high)
        widths = _SMOOTHING * _sd(values.T)[:, None]
        if not self.question.reaches_bounds:
            widths = np.minimum(widths, np.minimum(means - low, high - means) / _CLEAR)
        between = float(_sd(centres)[0])
        # An answer of exactly 0 still needs an sd, in the units that it has.
        size = np.abs(means).max() or self.leverage(surrogate) * surrogate.problem.scale
        floor = max(_ROUNDING * size, self.question.resolution, _TINY)
        if surrogate.draws["slope"].any():
            floor = max(floor, RULES_ERROR * self.leverage(surrogate) * surrogate.problem.scale)
        if self.population.atoms is not None:
            # A probability over atoms moves in steps. The interval must not end just short of a likely one.
            away = np.abs(values - np.quantile(values, 0.5, method="lower"))
            if (away > floor).mean() > _LIKELY_STEP:
                floor = max(floor, away[away > floor].min() / 2)
        sources = {
            "monte_carlo": float(np.hypot(error, between / len(values) ** 0.5)),
            "hyperparameters": between,
        }
        sds = np.hypot(np.hypot(widths, breaks), np.hypot(error, floor))
        return Answer(means.ravel(), sds.ravel(), surrogate.problem.informed, "", sources, bounds)


def _sd(values: np.ndarray) -> np.ndarray:
    """Of each column, with no square that could underflow."""
    return np.hypot.reduce(np.abs(values - values.mean(0)) / np.sqrt(len(values)), axis=0)


def _shares(sizes: np.ndarray) -> np.ndarray:
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
