"""pmbq and its peers behind one signature: (problem, budget, seed) to a mean and its intervals."""

import functools
import logging
import warnings

import numpy as np
from scipy import stats
from scipy.stats import qmc

import pmbq
from benchmarks import question_peers
from benchmarks.integrands import Problem, from_unit_cube, mass

LEVELS = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)


def _row(mean: float, interval) -> dict:
    ends = {
        f"{end}_{level}": value
        for level in LEVELS
        for end, value in zip(("low", "high"), interval(level), strict=True)
    }
    return {"mean": mean, **ends}


def _normal_row(mean: float, variance: float) -> dict:
    sd = np.sqrt(max(variance, 0))
    return _row(mean, lambda level: mean + sd * np.array(stats.norm.interval(level)))


def integrate(problem: Problem, budget: int, seed: int, **options) -> pmbq.Result:
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        return pmbq.integrate(
            lambda x: problem.f(x[None])[0],
            problem.measure,
            budget,
            random_seed=seed,
            progressbar=False,
            **options,
        )


def pmbq_row(result: pmbq.Result) -> dict:
    checks = result.diagnostics
    health = {"rhat": checks.rhat, "ess": checks.ess, "warned": bool(checks.warnings)}
    return _row(result.mean, result.interval) | health | {"evaluations": len(result.y)}


@functools.cache
def warm_up() -> None:
    """Compile, so that a process's first run is timed like its others."""
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        for measure in [(0, 1)], [(0, 1), stats.norm()]:
            pmbq.integrate(lambda x: np.exp(np.sum(x)), measure, 12, random_seed=0, progressbar=False)


def run_pmbq(problem: Problem, budget: int, seed: int) -> dict:
    return pmbq_row(integrate(problem, budget, seed))


def _on_cube(problem: Problem):
    """The integrand on the unit cube, kept off the ends of unbounded axes."""
    margin = np.array([0.0 if isinstance(axis, tuple) else 1e-4 for axis in problem.measure])
    return lambda u: (
        mass(problem.measure) * problem.f(from_unit_cube(problem.measure, np.clip(u, margin, 1 - margin)))
    )


def emukit_loop(problem: Problem, seed: int, *, by_axis: bool = True):
    """Emukit's tutorial loop from 2d + 2 Latin hypercube nodes, on the unit cube with standardised values.

    It has a lengthscale for each axis, or else one for all.
    Returns a function that takes some steps, then gives the integral's mean and variance.
    """
    import GPy
    from emukit.model_wrappers.gpy_quadrature_wrappers import BaseGaussianProcessGPy, RBFGPy
    from emukit.quadrature.kernels import QuadratureRBFLebesgueMeasure
    from emukit.quadrature.loop import VanillaBayesianQuadratureLoop
    from emukit.quadrature.measures import LebesgueMeasure
    from emukit.quadrature.methods import VanillaBayesianQuadrature

    logging.disable(logging.WARNING)
    np.random.seed(seed)  # noqa: NPY002 (Emukit draws from the global generator)
    f, dim = _on_cube(problem), problem.dim
    nodes = qmc.LatinHypercube(dim, rng=seed).random(2 * dim + 2)
    values = f(nodes)[:, None]
    shift, scale = values.mean(), values.std() or 1.0
    values = (values - shift) / scale
    process = GPy.models.GPRegression(
        nodes, values, GPy.kern.RBF(dim, lengthscale=0.5, variance=1.0, ARD=by_axis)
    )
    kernel = QuadratureRBFLebesgueMeasure(RBFGPy(process.kern), LebesgueMeasure.from_bounds([(0, 1)] * dim))
    method = VanillaBayesianQuadrature(BaseGaussianProcessGPy(kernel, process), nodes, values)
    loop = VanillaBayesianQuadratureLoop(method)

    def advance(steps: int) -> tuple[float, float]:
        with warnings.catch_warnings(action="ignore"):
            loop.run_loop(lambda u: (f(u)[:, None] - shift) / scale, steps)
            mean, variance = method.integrate()
        return shift + scale * mean, scale**2 * variance

    return advance


def run_emukit(problem: Problem, budget: int, seed: int, *, by_axis: bool = True) -> dict:
    return _normal_row(*emukit_loop(problem, seed, by_axis=by_axis)(budget - 2 * problem.dim - 2))


def run_openturns(fit, problem: Problem, budget: int, seed: int) -> dict:
    """The mean of a surrogate, with no interval.

    It is the truth plus the surrogate's mean error at many points, so that the points' own error cancels.
    """
    space, z = question_peers.Coordinates(problem), question_peers.scores(problem.dim, 2**14, seed + 1)
    return {"mean": problem.truth + mass(problem.measure) * np.mean(fit(space, budget, seed)(z) - space.f(z))}


def run_sobol(problem: Problem, budget: int, seed: int) -> dict:
    """The mean over scrambled Sobol points, with the interval of the central limit theorem."""
    values = _on_cube(problem)(qmc.Sobol(problem.dim, rng=seed).random_base2(budget.bit_length())[:budget])
    return _normal_row(values.mean(), values.var(ddof=1) / budget)


def run_gauss_legendre(problem: Problem, budget: int, seed: int) -> dict:
    """In one dimension only, and with no interval."""
    if problem.dim > 1:
        return {}
    nodes, weights = np.polynomial.legendre.leggauss(budget)
    return {"mean": weights @ _on_cube(problem)((nodes[:, None] + 1) / 2) / 2}


METHODS = {
    "pmbq": run_pmbq,
    "OpenTURNS kriging": functools.partial(run_openturns, question_peers.kriging),
    "OpenTURNS chaos": functools.partial(run_openturns, question_peers.sparse_chaos),
    "Emukit": run_emukit,
    "Emukit, one lengthscale": functools.partial(run_emukit, by_axis=False),
    "Sobol": run_sobol,
    "Gauss-Legendre": run_gauss_legendre,
}
