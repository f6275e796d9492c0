"""The time and peak memory of each public entry point, at one size. It needs Linux, for the memory."""

import io
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import pmbq
from benchmarks.integrands import genz

SIZES = ((20, 1), (100, 5), (100, 15), (500, 5))  # nodes and axes
STEPS = 10  # of a loop: the last ones up to the size
POINTS = 100_000
PLOTS = (pmbq.plot_integral, pmbq.plot_integrand, pmbq.plot_acquisition, pmbq.plot_history)


def gigabytes(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with "VmRSS" its present one."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def measure(nodes: int, axes: int, seed: int) -> dict[str, tuple[float, float]]:
    """Seconds and gigabytes for each call. Run it in a new process, which a small problem warms up."""
    warnings.simplefilter("ignore")
    _calls(20, 2, seed, lambda name, call: None if name == "integral" else call())
    rows = {}

    def record(name: str, call: Callable):
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
        start, answer = time.perf_counter(), call()
        rows[name] = time.perf_counter() - start, gigabytes()
        return answer

    _calls(nodes, axes, seed, record)
    return rows


def _calls(nodes: int, axes: int, seed: int, record: Callable) -> None:
    problem, rng = genz("product peak", axes, seed), np.random.default_rng(seed)
    X, points = rng.random((nodes, axes)), rng.random((POINTS, axes))
    y, quiet = problem.f(X), {"random_seed": seed, "progressbar": False}

    earlier = {"X": X[:-STEPS], "y": y[:-STEPS], "vectorized": True}
    record("integrate", lambda: pmbq.integrate(problem.f, problem.measure, nodes, **earlier, **quiet))
    run = pmbq.Quadrature(problem.measure, **quiet)
    # These two calls are all that `from_data` does.
    result = record("from_data, result", lambda: run.tell(X, y) or run.result())
    with tempfile.TemporaryDirectory() as folder:
        record("save", lambda: run.save(f"{folder}/run.nc"))
        record("load", lambda: pmbq.load(f"{folder}/run.nc").result())
    first = record("first ask", lambda: run.ask(1))
    run.tell(first, problem.f(first))
    record("next ask", run.ask)
    record("ask(8)", lambda: run.ask(8))
    record("predict", lambda: result.predict(points))
    record("loo", result.loo)
    record("diagnostics", lambda: repr(result.diagnostics))
    for question in (
        pmbq.Variance(),
        pmbq.Quantile(0.95),
        pmbq.Probability(above=y.max()),
        pmbq.Sobol("total"),
    ):
        record(type(question).__name__, lambda question=question: result.estimate(question).interval())
    record("under", lambda: result.under([(0, 0.5)] * axes).interval())
    record("cumulative", lambda: result.cumulative(np.linspace(0, 1, 50), axis=0).interval())
    record("sample_f", lambda: result.sample_f(points[:1000], draws=100))
    for plot in PLOTS:
        record(plot.__name__, lambda plot=plot: (plot(result), plt.savefig(io.BytesIO()), plt.close()))
    record("integral", lambda: _gradients(X, y, problem.measure))

    def log_likelihood(x: np.ndarray) -> np.ndarray:
        return -4 * np.log(np.cosh(x - 0.3)).sum(1)

    visited = 0.3 + 0.6 * rng.standard_normal((nodes - STEPS, axes))
    earlier |= {"X": visited, "y": log_likelihood(visited)}
    with suppress(ValueError):  # 20 nodes are too few for 15 axes
        record(
            "evidence",
            lambda: pmbq.evidence(log_likelihood, [stats.norm()] * axes, nodes, **earlier, **quiet),
        )


def _gradients(X: np.ndarray, y: np.ndarray, measure: list) -> None:
    """Build and compile a model that observes its integral, and take 100 gradients."""
    with pm.Model() as model:
        pm.Normal("seen", pmbq.integral("total", X, y, measure), y.std(), observed=y.mean())
    gradient, point = model.compile_dlogp(), model.initial_point()
    for _ in range(100):
        gradient(point)
