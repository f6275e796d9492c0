"""A quick fit, for one of many outputs: importance sampling about Laplace's approximations.

Where those are too poor for that, as often at a kink, short chains of NUTS take over.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from pmbq.fit import nuts
from pmbq.fit.members import MemberFit, member_weights
from pmbq.fit.posterior import CHAINS, Health, Moments, Posterior, pool
from pmbq.gp.draws import Draws
from pmbq.gp.weighted import resample
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

DRAWS = 32
_PROPOSALS, _FEWEST_PROPOSALS = 128, 8  # in all, and for each mode
_LEAST_EFFECTIVE = 6.0  # proposals: fewer say little of the spread between draws
_SHORTEST_CHAIN = 8
_FREEDOM = 8  # of the proposal, a Student's t: the posterior's tails are longer than Laplace's


@dataclass(frozen=True, eq=False)
class ImportancePosterior[Answer: Moments](Posterior[Answer]):
    """Its draws have no statistics of NUTS, and their chains mean nothing."""

    @cached_property
    def health(self) -> Health:
        return Health(np.nan, float(self.statistics["effective"][0]), 0, self.draws.count)


def _weighed(fit: MemberFit, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Proposals, and log weights whose exponentials add up to the member's evidence times its prior."""
    if not (dim := fit.density.dim):
        return np.empty((DRAWS, 0)), np.full(DRAWS, fit.log_weight - np.log(DRAWS))
    masses = share * special.softmax([mode.log_evidence for mode in fit.modes])
    counts = np.maximum(_PROPOSALS * masses, _FEWEST_PROPOSALS).astype(int)
    normals, student = [mode.normal for mode in fit.modes], stats.multivariate_t(np.zeros(dim), df=_FREEDOM)
    z = np.split(student.rvs(counts.sum(), random_state=rng).reshape(-1, dim), counts.cumsum()[:-1])
    positions = np.vstack([normal.colour(each) for normal, each in zip(normals, z, strict=True)])
    by_mode = [student.logpdf(each.whiten(positions)) - np.linalg.slogdet(each.factor)[1] for each in normals]
    log_proposals = np.logaddexp.reduce(by_mode + np.log(counts)[:, None])
    return positions, fit.density.log_density(positions) - log_proposals + fit.log_weight - fit.log_evidence


class _Drawn(NamedTuple):
    positions: list[np.ndarray]  # of each member, with a row for each of its draws
    weights: np.ndarray  # of the members
    effective: float


def _resampled(fits: list[MemberFit], rng: np.random.Generator) -> _Drawn:
    positions, log_weights = zip(*map(_weighed, fits, member_weights(fits), repeat(rng)), strict=True)
    weights = special.softmax(np.concatenate(log_weights))
    effective = min(1 / (weights**2).sum(), DRAWS)
    # Truncated at √N times their mean, so that one lucky proposal does not take all the draws.
    weights = np.minimum(weights, len(weights) ** -0.5)
    ends = np.cumsum([len(each) for each in positions])[:-1]
    counts = np.split(np.bincount(resample(weights, DRAWS, rng), minlength=len(weights)), ends)
    shares = np.array([each.sum() for each in np.split(weights / weights.sum(), ends)])
    return _Drawn(
        [each.repeat(n, axis=0) for each, n in zip(positions, counts, strict=True)], shares, effective
    )


def _by_short_chains(fits: list[MemberFit], rng: np.random.Generator) -> _Drawn:
    weights, positions, effective = member_weights(fits), [], 0.0
    for fit, count in zip(fits, np.bincount(resample(weights, DRAWS, rng), minlength=len(fits)), strict=True):
        if count < _SHORTEST_CHAIN:  # not worth the tuning
            proposals, log_weights = _weighed(fit, 0.0, rng)
            positions.append(proposals[resample(special.softmax(log_weights), int(count), rng)])
        else:
            chain = fit.sample(rng, 1, int(count))
            positions.append(chain.pooled)
            effective += min(np.nan_to_num(array_stats.ess(chain.logp), nan=1.0), count)
    return _Drawn(positions, weights, max(effective, 1.0))


def importance_posterior[Answer: Moments](
    problem: Problem,
    fits: list[MemberFit],
    answer: Callable[[Surrogate, np.random.Generator], Answer],
    rng: np.random.Generator,
) -> ImportancePosterior[Answer]:
    drawn = _resampled(fits, rng)
    if drawn.effective < _LEAST_EFFECTIVE:
        drawn = _by_short_chains(fits, rng)
    members = rng.permutation(np.repeat(np.arange(len(fits)), [len(each) for each in drawn.positions]))
    members = members.reshape(CHAINS, -1)
    for index, (fit, positions) in enumerate(zip(fits, drawn.positions, strict=True)):
        # `pool` takes a member's draws from the end of each chain.
        chains = np.zeros((*members.shape, fit.density.dim))
        chains[np.sort(members == index, axis=1)] = positions
        unsampled = np.zeros((*members.shape, len(nuts.STATISTICS)))
        fit.chains = nuts.Chains(chains, unsampled[..., 0], unsampled)
    draws, statistics = pool(problem, fits, members, rng)
    statistics = Draws({name: each for name, each in statistics.items() if name not in nuts.STATISTICS})
    statistics["effective"] = np.full(DRAWS, float(drawn.effective))
    weights = dict(zip((fit.member for fit in fits), drawn.weights.tolist(), strict=True))
    return ImportancePosterior(
        problem, draws, statistics, weights, np.zeros(len(fits)), answer(Surrogate(problem, draws), rng)
    )
