"""Other ways to get a log evidence: PyVBMC and PyMC's sequential Monte Carlo."""

import logging
import time
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special

from benchmarks.evidence_problems import Problem

_PARTICLES, _CHAINS = 250, 4


def run_pyvbmc(problem: Problem, seed: int) -> dict:
    """Its defaults, from the priors' medians, with their central 68% as the plausible box."""
    from pyvbmc import VBMC

    calls = []

    def log_joint(x):
        calls.append(x := np.ravel(x))
        return float(
            problem.log_likelihood(x) + sum(map(lambda p, v: p.logpdf(v), problem.priors, x, strict=True))
        )

    low, lower, middle, upper, high = np.array([p.ppf([0, 0.16, 0.5, 0.84, 1]) for p in problem.priors]).T
    # It takes no axis that is bounded on one side only.
    high = np.where(np.isfinite(low) & np.isinf(high), [p.isf(1e-12) for p in problem.priors], high)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        box = (each[None] for each in (middle, low, high, lower, upper))
        try:
            _, found = VBMC(log_joint, *box, options={"display": "off"}, seed=seed).optimize()
        except (IndexError, np.linalg.LinAlgError) as error:
            return {"error": repr(error)}
    mean, sd = float(found["elbo"]), float(found["elbo_sd"])
    interval = [mean - 1.96 * sd, mean + 1.96 * sd]
    return {
        "evaluations": len(calls),
        "mean": mean,
        "interval": interval,
        "seconds": time.process_time() - start,
    }


def run_smc(problem: Problem, seed: int) -> dict:
    """Independent chains of its default kernel, on the priors' normal scores. `evaluations` are a chain's."""
    scores, calls = np.linspace(-8, 8, 16001), []
    tables = [prior.ppf(special.ndtr(scores)) for prior in problem.priors]

    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dscalar])
    def log_likelihood(z):
        calls.append(None)
        x = np.array([np.interp(each, scores, table) for each, table in zip(z, tables, strict=True)])
        return np.array(float(problem.log_likelihood(x)))

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        pm.Potential("likelihood", log_likelihood(pm.Normal("z", shape=problem.dim)))
        found = pm.sample_smc(
            _PARTICLES,
            chains=_CHAINS,
            cores=1,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            compile_kwargs={"mode": pytensor.compile.Mode("py", "fast_compile")},
        )
    stages = found["sample_stats"]["log_marginal_likelihood"].values.reshape(_CHAINS, -1)
    means = [float(row[np.isfinite(row)][-1]) for row in (np.hstack(each).astype(float) for each in stages)]
    return {"evaluations": len(calls) / _CHAINS, "means": means}
