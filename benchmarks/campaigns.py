"""Coverage with noise and with early stopping, the cost of batches, and the borehole."""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

import pmbq
from benchmarks import scores
from benchmarks.integrands import GENZ_DIFFICULTY, Problem, genz
from benchmarks.methods import integrate, pmbq_row
from benchmarks.simulators import simulator
from benchmarks.suites import FIRST_SEED


def cases(count: int, dims: tuple[int, ...], first_seed: int = 2 * FIRST_SEED) -> list[tuple[Problem, int]]:
    """Genz problems that take the families and dimensions in turn, each with a seed of its own."""
    families, seeds = list(GENZ_DIFFICULTY), range(first_seed, first_seed + count)
    return [(genz(families[seed % 6], dims[seed // 6 % len(dims)], seed), seed) for seed in seeds]


def row(problem: Problem, seed: int, budget: int | None = None, **options) -> dict:
    result = integrate(problem, budget or 10 + 10 * problem.dim, seed, **options)
    about = {"truth": problem.truth, "sigma": problem.sigma, "stop": result.stop_reason}
    return about | pmbq_row(result)


def noisy_scores(first_seed: int, known: bool, runs: int = 36) -> pd.Series:
    """Noise from 1% to 30% of the sd of f."""
    rows = []
    for problem, seed in cases(runs, (1, 2), first_seed):
        rng = np.random.default_rng(seed)
        sd = problem.sigma * 0.01 * 30 ** rng.random()
        noisy = replace(problem, f=lambda x, f=problem.f, rng=rng, sd=sd: rng.normal(f(x), sd))
        rows.append(row(noisy, seed, noise=sd if known else "infer"))
    return scores.scores(pd.DataFrame(rows))


def known_noise() -> None:
    scores.show("With known noise", noisy_scores(2 * FIRST_SEED, known=True))


def inferred_noise() -> None:
    scores.show("With inferred noise", noisy_scores(3 * FIRST_SEED, known=False))


def stopping(runs: int = 100) -> None:
    """Tolerances from 0.3% to 10%, with a budget of 40."""
    rows = [
        row(problem, seed, 40, rtol=0.003 * 33 ** np.random.default_rng(seed).random())
        for problem, seed in cases(runs, (1, 2))
    ]
    table = pd.DataFrame(rows)
    scores.show("Stopping on rtol", scores.scores(table))
    by_reason = table.groupby("stop")
    scores.show("By reason", by_reason.apply(scores.scores).assign(evaluations=by_reason.evaluations.mean()))


def batches() -> None:
    runs = cases(12, (1, 2))
    rows = [row(*run, batch_size=size) | {"size": size} for run in runs for size in (1, 4)]
    scores.show("By batch size", pd.DataFrame(rows).groupby("size").apply(scores.scores))


def workers() -> None:
    def sleeper(x):
        time.sleep(2)
        return np.sin(x.sum())

    def seconds(**options) -> float:
        start = time.perf_counter()
        pmbq.integrate(sleeper, [(0, 1), (0, 2)], 24, random_seed=0, progressbar=False, **options)
        return time.perf_counter() - start

    pmbq.integrate(np.sum, [(0, 1)] * 2, 7, progressbar=False)  # compiles
    with ThreadPoolExecutor(4) as pool:
        print(f"\n4 workers finish {seconds() / seconds(batch_size=4, executor=pool):.2f} times sooner")


def uneven_jobs(short: float = 1.0, budget: int = 40) -> None:
    """Every fourth job takes 10 times longer. The clock stops at the last evaluation, before the fit."""

    def seconds(asynchronous: bool) -> float:
        jobs, ends = itertools.count(), []

        def sleeper(x):
            time.sleep(short * (1 if next(jobs) % 4 else 10))
            ends.append(time.perf_counter())
            return np.sin(x.sum())

        start = time.perf_counter()
        with ThreadPoolExecutor(4) as pool:
            options = {"executor": pool, "asynchronous": asynchronous, "progressbar": False}
            pmbq.integrate(sleeper, [(0, 1), (0, 2)], budget, random_seed=0, **options)
        return max(ends) - start

    pmbq.integrate(np.sum, [(0, 1)] * 2, 7, progressbar=False)  # compiles
    batched, asynchronous = seconds(False), seconds(True)
    print(f"\nUneven jobs end after {batched:.0f} s in batches, and {asynchronous:.0f} s asynchronously")


def borehole(runs: int = 20) -> None:
    problem = simulator("borehole")
    table = pd.DataFrame([row(problem, FIRST_SEED + seed, 60) for seed in range(runs)])
    errors = (table["mean"] - table.truth).abs()
    print(f"\nBorehole: {scores.covered(table).sum()} of {runs} covered, median error {errors.median():.2g}")


if __name__ == "__main__":
    parts = {
        each.__name__: each
        for each in (
            borehole,
            known_noise,
            inferred_noise,
            stopping,
            batches,
            workers,
            uneven_jobs,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="the default is all")
    for name in parser.parse_args().parts or parts:
        parts[name]()
