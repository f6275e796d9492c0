"""Error and coverage of pmbq's defaults beside OpenTURNS, Emukit and classical rules, or another pmbq.

Finished runs are kept in benchmarks/output/, or in $PMBQ_BENCHMARK_OUTPUT, so the command can be stopped
and started again. Delete a method's file there to measure it anew. To compare with an earlier commit:

    mkdir /tmp/earlier && git archive COMMIT pmbq | tar -x -C /tmp/earlier
    PYTHONPATH=/tmp/earlier:. python -P -m benchmarks.accuracy --methods pmbq --label earlier
    python -m benchmarks.accuracy --methods pmbq --against earlier
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks import comparison, scores, stored_runs, suites
from benchmarks.methods import LEVELS, METHODS, warm_up

# Multiples of the usual budget, 10 + 10d, with the share of the repeats that each gets.
BUDGETS = {1.0: 1.0, 0.5: 0.25, 0.7: 0.25, 3.0: 0.125}
MOST_AXES_IN_LONG_RUNS = 3


@functools.cache
def problems(suite: str, repeats: int) -> dict:
    return {problem.name: problem for problem, _ in suites.runs(suite, repeats)}


def measure(options: argparse.Namespace, method: str, run: dict) -> dict:
    problem = problems(options.suite, options.repeats)[run["name"]]
    if method == "pmbq":
        warm_up()
    return stored_runs.timed(METHODS[method], problem, run["budget"], run["seed"])


def wanted_runs(options: argparse.Namespace) -> list[dict]:
    return [
        stored_runs.about(problem, seed, round(multiple * (10 + 10 * problem.dim))) | {"multiple": multiple}
        for multiple in options.budgets
        for problem, seed in suites.runs(options.suite, max(1, round(options.repeats * BUDGETS[multiple])))
        if stored_runs.selected(problem, options)
        and (multiple <= 1 or (problem.family != "simulator" and problem.dim <= MOST_AXES_IN_LONG_RUNS))
    ]


def collect(options: argparse.Namespace, method: str, wanted: list[dict]) -> pd.DataFrame:
    stem = f"accuracy-{options.suite}-{options.label if method == 'pmbq' else method}"
    if not options.no_run:
        stored_runs.complete(stem, wanted, functools.partial(measure, options, method), options.workers)
    return stored_runs.read(stem, wanted).assign(method=method)


def error_curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Error against budget. Other budgets have fewer cases, so each is scaled by the change on its own."""
    curves: dict = {}
    for (method, multiple), part in runs.groupby(["method", "multiple"]):
        usual = runs[(runs.method == method) & (runs.multiple == 1)]
        change = scores.error(part) / scores.error(usual.merge(part[["name", "seed"]]))
        curves.setdefault(method, {})[multiple] = change * scores.error(usual)
    return pd.DataFrame(curves)


def report(runs: pd.DataFrame) -> None:
    general = runs[runs.method != "Gauss-Legendre"]
    usual = general[general.multiple == 1]
    scores.show("By budget", general.groupby(["multiple", "method"]).apply(scores.scores))
    for column in ("family", "dim"):
        scores.show(f"By {column}", usual.groupby([column, "method"]).apply(scores.scores))
    line = runs[(runs.dim == 1) & (runs.multiple == 1)]
    scores.show("Error in one dimension", line.groupby(["family", "method"]).apply(scores.error).unstack())
    scores.show("Mean CPU seconds", usual.groupby("method").seconds.mean())


def report_health(ours: pd.DataFrame) -> None:
    warned = ours.warned.astype(bool).groupby(scores.covered(ours).rename("covered")).agg(["size", "mean"])
    scores.show("Share of pmbq's results with a warning", warned)
    print(f"\nWorst R-hat {ours.rhat.max():.3f}, least ESS {ours.ess.min():.0f}")


def report_savings(runs: pd.DataFrame) -> None:
    """pmbq's error at each budget, relative to Emukit's at the usual budget on the same cases."""
    peer, case = runs[(runs.method == "Emukit") & (runs.multiple == 1)], ["name", "seed"]
    relative = {
        multiple: scores.error(part.merge(peer[case])) / scores.error(peer.merge(part[case]))
        for multiple, part in runs[runs.method == "pmbq"].groupby("multiple")
    }
    scores.show("pmbq's error over Emukit's at the usual budget", pd.Series(relative))
    share = np.exp(np.interp(0, -np.log(list(relative.values())), np.log(list(relative))))
    bound = ", or fewer" if max(relative.values()) < 1 else ""
    print(f"\npmbq matches Emukit's error with {share:.2f} of its evaluations{bound}")


def draw(runs: pd.DataFrame, path: str) -> None:
    runs = runs[runs.method != "Gauss-Legendre"]
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    curves = error_curves(runs)
    right.plot([0, 1], [0, 1], color="0.8", zorder=0)
    for method, part in runs[runs.multiple == 1].groupby("method", sort=False):
        left.loglog(curves.index, curves[method], "o-", label=method)
        right.plot(LEVELS, [scores.covered(part, level).mean() for level in LEVELS], "o-")
    left.set(xlabel="evaluations, as a multiple of 10 + 10d", ylabel="error / sd of f (geometric mean)")
    left.set_xticks(curves.index, [f"{each:g}" for each in curves.index])
    left.set_xticks([], minor=True)
    left.legend(frameon=False)
    right.set(xlabel="nominal coverage", ylabel="actual coverage", xlim=(0, 1), ylim=(0, 1.02))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    stored_runs.add_options(parser, suites.FAMILIES, repeats=8)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--budgets", type=float, nargs="+", choices=list(BUDGETS), default=list(BUDGETS))
    parser.add_argument("--picture", default=str(scores.OUTPUT / "accuracy.png"))
    options = parser.parse_args()
    if "pmbq" not in options.methods and (options.against or options.rows):
        parser.error("--against and --rows are about pmbq's runs, so --methods must include pmbq.")
    wanted, other = wanted_runs(options), None
    if options.against:  # read first, so that a mistyped label costs no runs
        other = stored_runs.read(f"accuracy-{options.suite}-{options.against}", wanted)
    results = {method: collect(options, method, wanted) for method in options.methods}
    if "pmbq" in results:
        for multiple, part in results["pmbq"].groupby("multiple"):
            print(f"\n{options.label} at {multiple:g} times the usual budget")
            comparison.show(part, other, rows=options.rows)
        report_health(results["pmbq"])
    if list(results) != ["pmbq"]:
        runs = pd.concat(results.values(), ignore_index=True).dropna(subset="mean")
        report(runs)
        if {"pmbq", "Emukit"} <= set(results):
            report_savings(runs)
        draw(runs, options.picture)


if __name__ == "__main__":
    main()
