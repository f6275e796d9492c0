"""A quick fit, for one of many outputs: importance sampling about Laplace's approximation, with no NUTS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from pmbq.fit import nuts
from pmbq.fit.members import MemberFit, member_weights
from pmbq.fit.posterior import CHAINS, Health, Moments, Posterior, pool
from pmbq.gp.draws import Draws
from pmbq.gp.weighted import resample
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

DRAWS = 32
_PROPOSALS, _FEWEST_PROPOSALS = 128, 8  # for all members, and for each
_FREEDOM = 8  # of the proposal, a Student's t: the posterior's tails are longer than Laplace's


@dataclass(frozen=True, eq=False)
class ImportancePosterior[Answer: Moments](Posterior[Answer]):
    """Its draws are resampled, so they have no statistics of NUTS, and their chains mean nothing."""

    @cached_property
    def health(self) -> Health:
        return Health(np.nan, float(self.statistics["effective"][0]), 0, self.draws.count)


def _weighed(fit: MemberFit, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Proposals, and log weights whose exponentials add up to the member's evidence times its prior."""
    dim, normal = fit.density.dim, fit.normal
    if not dim:
        return np.empty((count, 0)), np.full(count, fit.log_weight - np.log(count))
    proposal = stats.multivariate_t(np.zeros(dim), df=_FREEDOM)
    z = proposal.rvs(count, random_state=rng).reshape(count, dim)
    positions, log_proposal = normal.colour(z), proposal.logpdf(z) - np.linalg.slogdet(normal.factor)[1]
    log_prior = fit.log_weight - fit.log_evidence
    return positions, fit.density.log_density(positions) - log_proposal + log_prior - np.log(count)


def importance_posterior[Answer: Moments](
    problem: Problem,
    fits: list[MemberFit],
    answer: Callable[[Surrogate, np.random.Generator], Answer],
    rng: np.random.Generator,
) -> ImportancePosterior[Answer]:
    counts = np.maximum(_PROPOSALS * member_weights(fits), _FEWEST_PROPOSALS).astype(int)
    positions, log_weights = zip(*map(_weighed, fits, counts, [rng] * len(fits)), strict=True)
    weights = special.softmax(np.concatenate(log_weights))
    # Truncated at √N times their mean, so that one lucky proposal does not take all the draws.
    weights = np.minimum(weights, len(weights) ** -0.5)
    weights /= weights.sum()
    owner = np.repeat(np.arange(len(fits)), counts)
    chosen = rng.permutation(resample(weights, DRAWS, rng)).reshape(CHAINS, -1)
    for index, fit in enumerate(fits):
        # `pool` takes a member's draws from the end of each chain.
        last = np.take_along_axis(chosen, np.argsort(owner[chosen] == index, kind="stable"), axis=1)
        rows = (last - counts[:index].sum()).clip(0, counts[index] - 1)
        unsampled = np.zeros((*rows.shape, len(nuts.STATISTICS)))
        fit.chains = nuts.Chains(positions[index][rows], unsampled[..., 0], unsampled)
    draws, statistics = pool(problem, fits, owner[chosen], rng)
    statistics = Draws({name: each for name, each in statistics.items() if name not in nuts.STATISTICS})
    statistics["effective"] = np.full(DRAWS, min(1 / (weights**2).sum(), DRAWS))
    shares = dict(zip((fit.member for fit in fits), np.bincount(owner, weights).tolist(), strict=True))
    return ImportancePosterior(
        problem, draws, statistics, shares, np.zeros(len(fits)), answer(Surrogate(problem, draws), rng)
    )
