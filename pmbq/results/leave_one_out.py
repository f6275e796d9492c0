"""Each value's distribution given all the others, in closed form for each draw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from pmbq.fit.posterior import Posterior
from pmbq.gp.runtime import one_blas_thread
from pmbq.gp.warps import SQUARE, Link
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

_CHECKED_DRAWS = 16
_SMALLEST_TAIL = 1e-300


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Student's t, or normal if `freedom` is infinite. Arrays are (draws, nodes), of the warped values g."""

    residual: np.ndarray  # the value, less its prediction
    scale: np.ndarray
    freedom: float
    values: np.ndarray
    link: Link

    def log_density(self) -> np.ndarray:
        """Of each value, in the user's units."""
        # Under the square, a value of 0 has no slope; a prediction's own width stands in.
        slopes = np.abs([self.link.slope(self.values + shift * self.scale) for shift in (0, 1)])
        slope = np.where(self.link.kind[:, None] == SQUARE, slopes.max(0), slopes[0])
        return stats.t.logpdf(self.residual / self.scale, self.freedom) - np.log(self.scale) - np.log(slope)

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        """A draw of each prediction, in the user's units."""
        noise = (
            stats.t.rvs(self.freedom, size=self.residual.shape, random_state=rng)
            if self.freedom < np.inf
            else rng.standard_normal(self.residual.shape)
        )
        return self.link.value(self.values - self.residual + self.scale * noise)

    def scores(self) -> np.ndarray:
        """Each value's place in its prediction, as a standard normal's quantile.

        Dividing by the value's density takes back what the draws learnt from it.
        """
        weights, ratio = special.softmax(-self.log_density(), axis=0), self.residual / self.scale
        below, above = ((weights * special.stdtr(self.freedom, sign * ratio)).sum(0) for sign in (1, -1))
        return np.sign(above - below) * special.ndtri(np.maximum(np.minimum(below, above), _SMALLEST_TAIL))


class LooSummary(NamedTuple):
    """The leave-one-out residuals in predictive sds: about standard normal, if the model fits."""

    coverage: float  # the share of values inside their 95% predictive intervals
    rms: float
    worst: float  # the largest in size, with its sign
    worst_row: int  # its row in `result.X` and `result.y`


def can_leave_out(problem: Problem) -> bool:
    """Whether the other values are enough to pin down what has an improper prior."""
    finest_freedom = problem.finest.sum() - problem.specification.trend.unknown
    return not problem.featureless and problem.freedom > problem.integrated and finest_freedom > 0


@one_blas_thread
def conditionals(surrogate: Surrogate) -> Conditionals:
    """Of the values of f itself: those of a coarser level only help to predict them."""
    problem, draws = surrogate.problem, surrogate.draws
    residual, sd, values = surrogate.leave_one_out()[..., problem.finest]
    # The link of an evaluation itself, and not of its mean.
    link = Surrogate(problem, draws.replace(noise=0 * draws["noise"], nugget=0 * draws["nugget"])).link
    if not problem.integrated:
        return Conditionals(residual, sd, np.inf, values, link)
    # The amplitude is integrated out again without the value, so that an outlier cannot excuse itself.
    misfit = surrogate.summarise().misfit[:, None]
    others, freedom = np.maximum(misfit - (residual / sd) ** 2, 1e-12 * misfit), problem.freedom - 1
    return Conditionals(residual, sd * np.sqrt(others / freedom), freedom, values, link)


def predictive_score(surrogate: Surrogate) -> float:
    """The sum of each value's log density given the others. The harmonic mean leaves it out of the draws."""
    log_density = conditionals(surrogate).log_density()
    return float((np.log(len(log_density)) - special.logsumexp(-log_density, axis=0)).sum())


def summarise(posterior: Posterior) -> LooSummary | None:
    """From a few draws, since every result is checked."""
    problem = posterior.problem
    if not can_leave_out(problem):
        return None
    scores = conditionals(posterior.surrogate.thinned(_CHECKED_DRAWS)).scores()
    worst = np.abs(scores).argmax()
    return LooSummary(
        float(np.mean(np.abs(scores) < special.ndtri(0.975))),
        float(np.sqrt(np.mean(scores**2))),
        float(scores[worst]),
        int(problem.rows[problem.finest][worst]),
    )
