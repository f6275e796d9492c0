"""Jobs that `benchmarks.speed` runs in a new process, under this pmbq or an earlier one.

Each prints its wall and CPU seconds. All but `start` compile first, on a small problem of the same kind.
"""

import math
import sys
import time
import warnings

import numpy as np
import pymc as pm
from scipy import stats

import pmbq
from benchmarks import simulators
from benchmarks.integrands import genz

QUIET = {"random_seed": 100, "progressbar": False}


def start(small: bool) -> None:
    pmbq.integrate(lambda x: math.exp(-(x**2) - math.sin(3 * x) ** 2), (-3, 3), 23, **QUIET)


def eight_inputs(small: bool) -> None:
    problem = simulators.simulator("borehole")
    pmbq.integrate(lambda x: problem.f(x[None])[0], problem.measure, 20 if small else 90, **QUIET)


def many_nodes(small: bool) -> None:
    problem, X = genz("product peak", 5, 100), np.random.default_rng(0).random((20 if small else 500, 5))
    pmbq.from_data(X, problem.f(X), problem.measure, **QUIET)


def straight_line(small: bool) -> None:
    x = np.linspace(0, 1, 10 if small else 300)
    pmbq.from_data(x, x, (0, 1), **QUIET)


def power_law(small: bool) -> None:
    powers = np.linspace(-1, 2, 9)
    pmbq.integrate(lambda x: np.prod(x**powers), [stats.lognorm(0.2)] * 9, 22 if small else 100, **QUIET)


def first_gradient(small: bool) -> None:
    """Of a model that observes its integral. The two sizes differ in their data, as a user's models would."""
    X = np.random.default_rng().random((10 if small else 30, 2))
    y = np.exp(X.sum(1))
    with pm.Model() as model:
        pm.Normal("seen", pmbq.integral("total", X, y, [(0, 1)] * 2), y.std(), observed=y.mean())
    model.compile_dlogp()(model.initial_point())


JOBS = {
    each.__name__: each
    for each in (start, eight_inputs, many_nodes, straight_line, power_law, first_gradient)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = JOBS[sys.argv[1]]
    if job is not start:
        job(small=True)
    wall, cpu = time.perf_counter(), time.process_time()
    job(small=False)
    print(time.perf_counter() - wall, time.process_time() - cpu)
