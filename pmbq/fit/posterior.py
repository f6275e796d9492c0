"""The full fit: NUTS under each member, pooled by the members' posterior probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from arviz_stats.base import array_stats

from pmbq.fit import nuts
from pmbq.fit.members import MemberFit, member_weights
from pmbq.fit.screening import Modes, plausible, screen
from pmbq.gp.draws import Draws
from pmbq.gp.weighted import resample
from pmbq.model.members import Member
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

CHAINS = 4
MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT = 0.002
_PILOT_DRAWS = 20
_RETUNE_AFTER = 40  # draws a chain: the tuning changes only between runs
_MORE_STARTS = 2  # from the prior, to find each member's other modes
_MOST_STEPS = 150_000  # of NUTS in one attempt: a posterior this hard will not yield to the next
# Draws a chain, and jumps a draw, in each attempt. Each builds on the one before.
_ATTEMPTS = ((200, 3), (250, 2), (320, 2), (420, 2), (560, 2), (800, 3), (1200, 3), (2000, 3))
_WORTH_JUMPS = 0.1  # of the draws: a rarer member's are too far apart in a chain to be correlated


class Moments(Protocol):
    """The answer's mean and sd under each draw."""

    @property
    def means(self) -> np.ndarray: ...

    @property
    def sds(self) -> np.ndarray: ...


class Health(NamedTuple):
    """The worst R-hat and bulk ESS over the hyperparameters and the answer's conditional moments."""

    rhat: float
    ess: float
    divergences: int
    draws: int

    @classmethod
    def of(cls, draws: Draws, statistics: Draws, *more: np.ndarray) -> Health:
        drawn = [each for name, each in draws.items() if name not in ("kernel", "warp", "member")]
        columns, divergences = np.column_stack([*drawn, *more]), int(statistics["diverging"].sum())
        chains = columns[:, np.ptp(columns, axis=0) > 0].T.reshape(-1, CHAINS, draws.count // CHAINS)
        if not len(chains):
            return cls(1.0, float(draws.count), divergences, draws.count)
        with np.errstate(invalid="ignore"):  # a variable with two values has no folded R-hat
            rhat = np.nan_to_num(array_stats.rhat(chains), nan=1.0).max()
        return cls(float(rhat), float(array_stats.ess(chains).min()), divergences, draws.count)

    @property
    def divergent(self) -> bool:
        return self.divergences > MAX_DIVERGENT * self.draws

    @property
    def good(self) -> bool:
        return self.rhat <= MAX_RHAT and self.ess >= MIN_ESS and not self.divergent


@dataclass(frozen=True, eq=False)
class Posterior[Answer: Moments]:
    """Equally weighted draws, chain after chain."""

    problem: Problem
    draws: Draws
    # For each draw: `nuts.STATISTICS`, its log likelihood and log prior, a draw of the constant mean
    # ("level"), and a standard normal that makes a draw of the answer ("score").
    statistics: Draws
    weights: dict[Member, float]  # of each member that was tried; a draw's "member" is its place here
    weight_errors: np.ndarray  # the standard error of each one's logarithm
    answer: Answer

    @property
    def weight_by_kernel(self) -> dict[str, float]:
        names = self.problem.specification.kernel_names
        totals = np.bincount([each.kernel for each in self.weights], list(self.weights.values()), len(names))
        return dict(zip(names, totals.tolist(), strict=True))

    def chance(self, holds: Callable[..., object]) -> float:
        """The posterior probability of the members for which this holds."""
        return sum(weight for member, weight in self.weights.items() if holds(member))

    @property
    def surrogate(self) -> Surrogate:
        return Surrogate(self.problem, self.draws)

    @cached_property
    def health(self) -> Health:
        return Health.of(
            self.draws, self.statistics, self.answer.means, self.answer.sds, self.statistics["level"]
        )


def fit_posterior[Answer: Moments](
    problem: Problem,
    answer: Callable[[Surrogate, np.random.Generator], Answer],
    rng: np.random.Generator,
    known: Modes | None = None,
) -> Posterior[Answer]:
    """Sample until the diagnostics are good, or the last attempt is spent."""
    tried = screen(problem.rounded(), known or {}, drawn=_MORE_STARTS)
    fits = plausible(tried)
    for fit in fits:
        fit.sample(rng, CHAINS, _PILOT_DRAWS)
        if len(fits) > 1:
            fit.estimate_evidence(rng)
    for attempt, (length, jumps) in enumerate(_ATTEMPTS):
        members = _allot(fits, length, rng)
        for fit, share in zip(
            fits, np.bincount(members.ravel(), minlength=len(fits)) / members.size, strict=True
        ):
            if share > _WORTH_JUMPS:
                fit.jump(jumps, rng)
            if len(fits) > 1:
                fit.estimate_evidence(rng)
        members = _allot(fits, length, rng)
        # The answer is costly, so it waits until the hyperparameters have mixed.
        draws, statistics = _gather(fits, members)
        health = Health.of(draws, statistics)
        last = attempt == len(_ATTEMPTS) - 1 or statistics["n_steps"].sum() > _MOST_STEPS
        if health.good or last:
            draws, statistics = pool(problem, fits, members, rng)
            weights = dict(zip((fit.member for fit in fits), member_weights(fits).tolist(), strict=True))
            weights |= {fit.member: 0.0 for fit in tried if fit.member not in weights}
            errors = np.array([fit.log_evidence_error for fit in fits])
            posterior = Posterior(
                problem, draws, statistics, weights, errors, answer(Surrogate(problem, draws), rng)
            )
            if (health := posterior.health).good or last:
                break
        for fit in fits:
            if (health.divergent and fit.diverged) or (attempt and health.rhat > 1.05):
                fit.forget()
    return posterior


def _allot(fits: list[MemberFit], length: int, rng: np.random.Generator) -> np.ndarray:
    """Give each draw of each chain a member, and run NUTS until every member has draws enough.

    A chain visits the members in random order, so that it is a chain of the averaged model.
    """
    weights = member_weights(fits)
    members = np.array([rng.permutation(resample(weights, length, rng)) for _ in range(CHAINS)])
    for index, fit in enumerate(fits):
        missing = (members == index).sum(1).max() - (0 if fit.chains is None else fit.chains.length)
        for draws in (min(missing, _RETUNE_AFTER), missing - _RETUNE_AFTER):
            if draws > 0:
                fit.sample(rng, CHAINS, int(draws))
    return members


def _gather(fits: list[MemberFit], members: np.ndarray, *, priors: bool = False) -> tuple[Draws, Draws]:
    """Take each draw, with its statistics, from the next unused one in the same chain of its member."""
    parts, slots, statistics = [], [], []
    for index, fit in enumerate(fits):
        chain, slot = np.nonzero(members == index)
        if fit.chains is None or not len(slot):
            continue
        turn = -np.cumsum((members == index)[:, ::-1], axis=1)[:, ::-1][chain, slot]  # the latest are used
        positions = fit.chains.positions[chain, turn]
        parts.append(fit.density.draws(positions).replace(member=np.full(len(slot), index)))
        slots.append(chain * members.shape[1] + slot)
        statistics.append(Draws(zip(nuts.STATISTICS, fit.chains.statistics[chain, turn].T, strict=True)))
        if priors:
            statistics[-1]["log_prior"] = fit.density.log_prior(positions)
    order = np.argsort(np.concatenate(slots))
    return Draws.join(parts).take(order), Draws.join(statistics).take(order)


def pool(
    problem: Problem, fits: list[MemberFit], members: np.ndarray, rng: np.random.Generator
) -> tuple[Draws, Draws]:
    """The draws of these members, completed with what was integrated out, and their statistics."""
    draws, statistics = _gather(fits, members, priors=True)
    summary = Surrogate(problem, draws).summarise()
    factor = problem.amplitude_factor(summary, rng)
    score, level_score = rng.standard_normal((2, draws.count))
    level_sd = factor * np.sqrt(summary.level_variance) * problem.specification.trend.unknown
    return draws.replace(amplitude=draws["amplitude"] * factor), statistics.replace(
        log_likelihood=problem.log_likelihood(draws, summary),
        level=summary.level + level_sd * level_score,
        score=score,
    )
