"""pmbq.evidence beside PyVBMC and pm.sample_smc, on problems whose evidence is known.

    python -m benchmarks.evidence [--suite NAME ...] [--only PROBLEM ...] [--seeds 1] [--atol 0.1] [--peers]

pmbq gets its default budget, or as many evaluations as PyVBMC took if that is fewer. Each run is stored under
benchmarks/output/evidence/. The peers' are reused, and pmbq's with --reuse.
"""

import argparse
import functools
import json
import time
import warnings
from collections.abc import Callable

import numpy as np

import pmbq
from benchmarks import scores
from benchmarks.evidence_peers import run_pyvbmc, run_smc
from benchmarks.evidence_problems import SUITES, Problem

OUTPUT = scores.OUTPUT / "evidence"
FLOOR = 1e-4  # nats: no more credit below this, or exactly normal posteriors would decide the mean
# The evaluations that PyVBMC 1.5 took with seed 0, so that pmbq can be measured again without it.
PYVBMC_EVALUATIONS = {"waiting-1": 65, "regression-2": 65, "cauchy-2": 70, "banana-4": 90, "logistic-5": 100}
PYVBMC_EVALUATIONS |= {"two-modes-3": 80, "two-lines-2": 70, "flip-flop-3": 90, "mixture-5": 90}
PYVBMC_EVALUATIONS |= {"banana-8": 140, "logistic-9": 160, "sensor-2": 70}
COLUMNS = ("evaluations", "error", "half-width", "held", "CPU s")


def stored(method: str, problem: Problem, seed: int, run: Callable | None, reuse: bool = True) -> dict | None:
    """The run with its truth. Without `run`, only one that is stored."""
    path = OUTPUT / f"{method}-{problem.name}-{seed}.json"
    if run is not None and not (reuse and path.exists()):
        OUTPUT.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run(problem, seed)))
    found = json.loads(path.read_text()) if path.exists() else None
    return None if found is None or "error" in found else found | {"truth": problem.truth}


def run_pmbq(problem: Problem, seed: int, budget: int, atol: float | None = None) -> dict:
    start = time.process_time()
    given = (problem.model(),) if problem.model else (problem.log_likelihood, problem.priors)
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.evidence(*given, budget=budget, atol=atol, random_seed=seed, progressbar=False)
    return {
        "evaluations": len(result.y),
        "mean": result.mean,
        "interval": result.interval(),
        "seconds": time.process_time() - start,
        "stop_reason": result.stop_reason,
        "warnings": result.diagnostics.warnings,
        "sources": result.diagnostics.error_sources,
    }


def error(runs: list[dict]) -> float:
    return scores.geometric_mean([max(abs(run["mean"] - run["truth"]), FLOOR) for run in runs])


def score(runs: list[dict]) -> list[str]:
    """The geometric means of the error and the half-width. A run with no answer does not count as held."""
    answered = [run for run in runs if np.isfinite(run["interval"]).all()]
    if not answered:
        return ["", "no answer" * bool(runs), "", "", ""]
    held = sum(run["interval"][0] <= run["truth"] <= run["interval"][1] for run in answered)
    return [
        f"{np.mean([run['evaluations'] for run in runs]):.0f}",
        f"{error(answered):.2g}",
        f"{scores.geometric_mean([np.ptp(run['interval']) / 2 for run in answered]):.2g}",
        f"{held}/{len(runs)}",
        f"{np.mean([run['seconds'] for run in runs]):.0f}",
    ]


def smc_score(run: dict | None, ours: list[dict]) -> list[str]:
    """A chain's evaluations and error, and those that pmbq's error would take if it fell as 1/√n."""
    if run is None:
        return ["", "", ""]
    rms = np.sqrt(np.mean((np.array(run["means"]) - run["truth"]) ** 2))
    return [f"{run['evaluations']:.0f}", f"{rms:.2g}", f"{run['evaluations'] * (rms / error(ours)) ** 2:.0e}"]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(suite: str, options: argparse.Namespace) -> None:
    header = [
        *COLUMNS,
        *(f"PyVBMC {each}" for each in COLUMNS),
        "SMC evaluations",
        "SMC error",
        "SMC to match",
    ]
    row(suite, *header)
    row(*["---"] * (1 + len(header)))
    everything, pairs, method = [], [], "pmbq" if options.atol is None else f"pmbq-atol{options.atol}"
    for problem in SUITES[suite]:
        if options.only and problem.name not in options.only:
            continue
        ours, theirs = [], []
        for seed in range(options.seeds):
            peer = stored("pyvbmc", problem, seed, run_pyvbmc if "pyvbmc" in options.peers else None)
            budget = 40 + 20 * problem.dim
            if options.atol is None:
                budget = min(
                    budget, peer["evaluations"] if peer else PYVBMC_EVALUATIONS.get(problem.name, budget)
                )
            run = functools.partial(run_pmbq, budget=budget, atol=options.atol)
            ours.append(stored(method, problem, seed, run, options.reuse))
            if peer:
                theirs.append(peer)
                pairs.append((ours[-1], peer))
        everything += ours
        smc = stored("smc", problem, 0, run_smc if "smc" in options.peers else None)
        row(problem.name, *score(ours), *score(theirs), *smc_score(smc, ours))
    row("**all**", *score(everything), *score([]), "", "", "")
    if pairs:
        row(
            "**where PyVBMC ran**",
            *(cell for runs in zip(*pairs, strict=True) for cell in score(runs)),
            "",
            "",
            "",
        )
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, default=[name for name in SUITES if name != "tuning"])
    add("--only", nargs="+", metavar="PROBLEM")
    add("--seeds", type=int, default=1)
    add("--atol", type=float, help="stop pmbq at this half-width")
    add("--peers", nargs="*", choices=["pyvbmc", "smc"], default=["pyvbmc", "smc"], help="those to run")
    add("--reuse", action="store_true", help="reuse pmbq's stored runs too")
    options = parser.parse_args()
    run_pmbq(SUITES["tuning"][0], 0, 12)  # so that no timed run loads compiled code
    for suite in options.suite:
        measure(suite, options)


if __name__ == "__main__":
    main()
