"""Reasons to doubt an interval. Each check returns a message with its cure, or None.

They run for every result, so they are cheap. The thresholds trade false alarms against missed
failures on runs whose integrals are known.
"""

from collections.abc import Sequence

import numpy as np

from pmbq.design.history import Step
from pmbq.fit.importance import ImportancePosterior
from pmbq.fit.posterior import MAX_RHAT, MIN_ESS, Posterior
from pmbq.gp.runtime import one_blas_thread
from pmbq.inputs.axes import NORMAL_REACH
from pmbq.results.leave_one_out import LooSummary
from pmbq.surrogate import Surrogate
from pmbq.targets.integral import Integral

# Leave-one-out residuals, in predictive sds. Kinks and corners often reach the first with no harm done.
SURPRISING = 4.0
_ABSURD = 8.0
_DOMINANT_SHARE = 0.55  # of the values' squared deviations
_STRONG_PULL = 3.5  # sds of the integral
_PULL_DRAWS = 8
_NOISY_SHARE = 0.03  # of the values' sd
_LEAP = 5.0  # half-widths


def serious_findings(
    posterior: Posterior, history: Sequence[Step], loo: LooSummary | None
) -> tuple[str, ...]:
    if posterior.problem.exhausted:  # the answer is a plain sum, and owes the model nothing
        return ()
    if posterior.problem.featureless:
        found = [poor_mixing(posterior), _FEATURELESS]
    else:
        found = [poor_mixing(posterior), misfit(posterior, loo), hidden_noise(posterior), leap(history)]
    return tuple(message for message in (outside_measure(posterior), *found) if message)


_FEATURELESS = (
    "All values so far are equal, so they say nothing of how f varies: the interval rests on the prior, "
    "whose default scale is their size (or 1). Add evaluations where f may differ."
)


def outside_measure(posterior: Posterior) -> str | None:
    data = posterior.problem.observations
    outside = np.where(
        data.normal[:, None], np.abs(data.nodes) > NORMAL_REACH, np.abs(data.nodes - 0.5) > 0.5
    )
    if not outside.any(0).all():
        return None
    return (
        "All nodes lie outside the measure, so the whole result is an extrapolation. Check the units of X "
        "and the order of its columns against the measure, or add evaluations inside it."
    )


def poor_mixing(posterior: Posterior) -> str | None:
    health = posterior.health
    if health.good or isinstance(posterior, ImportancePosterior):
        return None
    return (
        f"NUTS mixed poorly even in its longest run: R-hat {health.rhat:.3f} (at most {MAX_RHAT}), "
        f"ESS {health.ess:.0f} (at least {MIN_ESS}), {health.divergences} divergences. Add evaluations, "
        "or give the hyperparameters narrower priors."
    )


def misfit(posterior: Posterior, loo: LooSummary | None) -> str | None:
    """A surprising value counts if it is extreme, or if much rests on it."""
    if loo is None or abs(loo.worst) < SURPRISING:
        return None
    values, suspect = posterior.problem.observations.values, posterior.problem.rows == loo.worst_row
    squares = (values - np.median(values)) ** 2
    if (share := squares[suspect].sum() / squares.sum()) > _DOMINANT_SHARE:
        weight = f", and alone makes {share:.0%} of the values' spread"
    elif (pull := _pull(posterior, ~suspect)) > _STRONG_PULL:
        weight = f", and alone moves the estimate by {pull:.0f} sd"
    elif abs(loo.worst) > _ABSURD:
        weight = ""
    else:
        return None
    return (
        f"The model does not fit f: the value in row {loo.worst_row} lies {abs(loo.worst):.1f} sd from what "
        f"the others predict{weight}. The interval may be far too narrow. Check that value; if it is right, "
        "f may have a singularity, a peak or a jump near it: change variables to flatten f, split the "
        "domain there, or add evaluations."
    )


@one_blas_thread
def _pull(posterior: Posterior, kept: np.ndarray) -> float:
    """How far the estimate moves, in its sds, if only these observations are kept."""
    whole = posterior.surrogate.thinned(_PULL_DRAWS)
    rest = Surrogate(posterior.problem.take(kept), whole.draws)
    before, after = (Integral().answer(each, np.random.default_rng(0)).mean for each in (whole, rest))
    return abs(before - after) / posterior.answer.sd


def hidden_noise(posterior: Posterior) -> str | None:
    drawn = posterior.draws
    # A low quantile, since the nugget's prior alone reaches far up.
    scatter = float(np.quantile(drawn["nugget"] * drawn["amplitude"], 0.1))
    if posterior.problem.specification.infers_noise or scatter < _NOISY_SHARE:
        return None
    return (
        f"The values scatter about any smooth curve, by {scatter:.0%} of their spread or more. If f is "
        "noisy, pass noise='infer' or the noise's standard deviation; if not, it varies faster than the "
        "nodes resolve: add evaluations."
    )


def leap(history: Sequence[Step]) -> str | None:
    """An interval from the second half of the run that was far off. A slight miss is to be expected."""
    for each in reversed(history[:-1]):
        last = history[-1]
        recent = each.informed and 2 * each.evaluations >= last.evaluations
        if recent and abs(last.mean - each.mean) > _LEAP * each.half_width:
            return (
                f"The estimate has not settled: it lies far outside the interval from {each.evaluations} "
                "evaluations, so this interval may be too narrow as well. Add evaluations, and watch "
                "pmbq.plot_history."
            )
    return None
