"""A coarse level's saving: against the fine level alone, and multilevel Monte Carlo, at equal cost.

python -m benchmarks.levels --seeds 3
"""

import argparse
import functools
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import pmbq
from benchmarks import scores, solvers, stored_runs
from benchmarks.methods import pmbq_row

SOLVERS = {each.name: each for each in solvers.TUNING + solvers.HELD_OUT}
SUITES = {"tuning": solvers.TUNING, "held-out": solvers.HELD_OUT}
CASES = ("alone", "coarse", "unrelated", "ladder")
_COARSE_COST = 0.05
_POOL, _REPEATS = 1000, 400  # random inputs that Monte Carlo draws from, and its runs


@functools.cache
def moments(name: str) -> tuple[float, float]:
    """The fine level's mean and sd, by a product of Gauss rules."""
    solver, axes = SOLVERS[name], []
    for each in solver.measure:
        if each.dist.name == "uniform":
            points, weights = special.roots_sh_legendre(solver.order)
        else:
            points, weights = special.roots_hermitenorm(solver.order)
            points = special.ndtr(points)
        axes.append((each.ppf(points), weights / weights.sum()))
    X, weights = (np.stack(np.meshgrid(*part), -1).reshape(-1, len(axes)) for part in zip(*axes, strict=True))
    y, weights = solver.solve(X, solver.fine), weights.prod(1)
    return float(weights @ y), float(np.sqrt(weights @ (y - weights @ y) ** 2))


def unrelated(solver: solvers.Solver, seed: int):
    """Random waves, with about the fine level's mean and sd."""
    rng, (mean, sd) = np.random.default_rng(seed), moments(solver.name)
    waves, phases = rng.uniform(-5, 5, (3, len(solver.measure))), rng.uniform(0, 2 * np.pi, 3)

    def f(x):
        cube = [each.cdf(value) for each, value in zip(solver.measure, x, strict=True)]
        return mean + 0.8 * sd * np.cos(waves @ cube + phases).sum()

    return f


def _integrate(solver: solvers.Solver, case: str, seed: int, budget: int) -> pmbq.Result:
    def at(resolution):
        return lambda x: solver.solve(x[None], resolution)[0]

    f, cost = [at(solver.coarse), at(solver.fine)], [_COARSE_COST, 1]
    if case == "alone":
        f, cost = f[-1], None
    elif case == "unrelated":
        f[0] = unrelated(solver, seed)
    elif case == "ladder":
        f, cost = list(map(at, solver.ladder)), (np.array(solver.ladder) / solver.fine) ** solver.power
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        return pmbq.integrate(f, solver.measure, budget, cost=cost, random_seed=seed, progressbar=False)


def measure(run: dict) -> dict:
    name, case = run["name"].split("/")
    moments(name)  # before the clock starts
    start = time.process_time()
    result = _integrate(SOLVERS[name], case, run["seed"], run["budget"])
    row = pmbq_row(result) | {"seconds": time.process_time() - start, "fine": run["budget"], "used": False}
    if (levels := result.levels) is None:
        return row
    return row | {"fine": int(levels.evaluations.iloc[-1]), "used": bool(levels.used.iloc[:-1].any())}


def multilevel_monte_carlo(solver: solvers.Solver, budget: int) -> dict:
    """Its error with the best split of the budget, which it is told. Runs resample one pool of inputs."""
    rng, sigma = np.random.default_rng(0), moments(solver.name)[1]
    X = np.column_stack([each.rvs(_POOL, random_state=rng) for each in solver.measure])
    coarse, fine = solver.solve(X, solver.coarse), solver.solve(X, solver.fine)
    terms, pairs = (coarse, fine - coarse), np.arange(1, int(budget / (1 + _COARSE_COST)) + 1)
    counts = np.maximum(((budget - pairs * (1 + _COARSE_COST)) / _COARSE_COST + 1e-9).astype(int), 1), pairs
    best = sum(term.var() / count for term, count in zip(terms, counts, strict=True)).argmin()
    errors = sum(
        rng.choice(term - term.mean(), (_REPEATS, count[best])).mean(1)
        for term, count in zip(terms, counts, strict=True)
    )
    return {
        "correlation": stats.pearsonr(coarse, fine).statistic,
        "MLMC": scores.geometric_mean(np.abs(errors) / sigma),
    }


def _summary(runs: pd.DataFrame) -> pd.Series:
    means = runs[["fine", "evaluations", "used", "warned"]].mean()
    seconds = pd.Series({"median CPU s": runs.seconds.median(), "most CPU s": runs.seconds.max()})
    return pd.concat([scores.scores(runs).drop(["cover 50%", "cover 80%"]), means, seconds])


def report(runs: pd.DataFrame, budget: int) -> None:
    runs[["problem", "case"]] = runs.name.str.split("/", expand=True)
    runs["truth"], runs["sigma"] = np.array([moments(name) for name in runs.problem]).T
    scores.show("By case", runs.groupby("case").apply(_summary))
    each = runs.groupby(["problem", "case"]).apply(_summary)
    scores.show("By problem", each)
    errors = each.error.unstack()
    peer = pd.DataFrame({name: multilevel_monte_carlo(SOLVERS[name], budget) for name in errors.index}).T
    errors = errors.join(peer.MLMC)
    errors.loc["all"] = np.exp(np.log(errors).mean(skipna=False))
    for above, below in (
        ("alone", "coarse"),
        ("MLMC", "coarse"),
        ("unrelated", "alone"),
        ("alone", "ladder"),
    ):
        if {above, below} <= set(errors):
            errors[f"{above} / {below}"] = errors[above] / errors[below]
    scores.show("Errors, in units of sigma", errors.join(peer.correlation.map("{:.5f}".format)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, default="held-out")
    add("--problems", nargs="+", choices=SOLVERS, help="the default is all of the suite")
    add("--cases", nargs="+", choices=CASES, default=CASES)
    add("--seeds", type=int, default=3)
    add("--budget", type=int, default=20, help="in evaluations of the fine level")
    add("--label", default="pmbq", help="names the file of results")
    add("--no-run", action="store_true", help="report only the runs that are stored")
    add("--workers", type=int, default=1)
    options = parser.parse_args()
    chosen = [SOLVERS[name] for name in options.problems] if options.problems else SUITES[options.suite]
    runs = [
        {"name": f"{solver.name}/{case}", "seed": seed, "budget": options.budget}
        for seed in range(options.seeds)
        for solver in chosen
        for case in options.cases
        if case != "ladder" or solver.ladder
    ]
    if not options.no_run:
        stored_runs.complete(f"levels-{options.label}", runs, measure, options.workers)
    report(stored_runs.read(f"levels-{options.label}", runs), options.budget)


if __name__ == "__main__":
    main()
