"""Error and coverage over posteriors' draws, discrete inputs and copulas, at the default budget."""

import argparse
import itertools
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import pmbq
from benchmarks.input_problems import CORRELATED, DISCRETE, POSTERIORS, posterior
from benchmarks.scores import OUTPUT, covered, geometric_mean, show

_REACH = 7.5  # of a normal score
_POINTS = {1: 1, 2: 1200, 3: 120}  # on each axis of the reference rule
_REPEATS = 2000  # of the mean of as many random draws as pmbq has nodes


def _is_discrete(marginal) -> bool:
    return hasattr(marginal, "pmf")


def _scores(marginal, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre panels in the normal score, which end at each of a discrete marginal's steps."""
    edges, (nodes, weights) = np.linspace(-_REACH, _REACH, size // 6 + 1), np.polynomial.legendre.leggauss(6)
    if _is_discrete(marginal):
        edges = np.union1d(edges, special.ndtri(marginal.cdf(np.arange(1000))).clip(-_REACH, _REACH))
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def _reference(marginals: dict, correlation: np.ndarray, f) -> tuple[np.ndarray, np.ndarray]:
    """f on a tensor rule, and the rule's weights."""
    size = max(_POINTS[len(marginals)], 60)
    scores, weights = zip(*(_scores(each, size) for each in marginals.values()), strict=True)
    values = [each.ppf(special.ndtr(z)) for each, z in zip(marginals.values(), scores, strict=True)]
    values = [
        x.astype(int) if _is_discrete(each) else x for each, x in zip(marginals.values(), values, strict=True)
    ]
    grid = np.stack(np.meshgrid(*scores, indexing="ij"), axis=-1).reshape(-1, len(scores))
    mass = (
        stats.multivariate_normal(cov=correlation).pdf(grid)
        * np.prod(np.meshgrid(*weights, indexing="ij"), 0).ravel()
    )
    return f(*np.meshgrid(*values, indexing="ij")).ravel(), mass / mass.sum()


def cases(kind: str):
    """Each case's name, measure and f, and the values and weights whose sum is the truth."""
    if kind == "samples":
        for model, functions in POSTERIORS.items():
            draws = posterior(model)
            flat = {name: each.to_numpy().reshape(4000, *each.shape[2:]) for name, each in draws.items()}
            for name, f in functions.items():
                yield name, pmbq.Samples(draws), f, f(**flat), np.full(4000, 1 / 4000)
    elif kind == "discrete":
        for name, (marginals, f) in DISCRETE.items():
            yield name, marginals, f, *_reference(marginals, np.eye(len(marginals)), f)
    else:
        for name, (marginals, pairs, f) in CORRELATED.items():
            matrix = np.eye(len(marginals)) + np.diag(pairs, 1) + np.diag(pairs, -1)
            yield name, pmbq.Correlated(marginals, matrix), f, *_reference(marginals, matrix, f)


def measured(measure, f, values, weights, seed: int) -> dict:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.integrate(f, measure, random_seed=seed, progressbar=False)
    seconds, truth, (low, high) = time.process_time() - start, weights @ values, result.interval()
    random = np.random.default_rng(0).choice(values, (_REPEATS, len(result.y)), p=weights).mean(1)
    sigma = np.sqrt(weights @ (values - truth) ** 2)
    error, rival = (geometric_mean(np.abs(each - truth) / sigma) for each in (result.mean, random))
    ends = {"truth": truth, "mean": result.mean, "low_0.95": low, "high_0.95": high, "sigma": sigma}
    return ends | {
        "inputs": result.measure.dim,
        "error": error,
        "gain": rival / error,
        "seconds": seconds,
        "warned": bool(result.diagnostics.warnings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["samples", "discrete", "correlated"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--most-inputs", type=int, default=6)
    arguments, rows = parser.parse_args(), []
    for (name, measure, *case), seed in itertools.product(cases(arguments.kind), arguments.seeds):
        if pmbq.Quadrature(measure).measure.dim <= arguments.most_inputs:
            rows.append({"case": name, "seed": seed} | measured(measure, *case, seed))
            print(name, seed, "gain {gain:.3g} in {seconds:.0f} s".format(**rows[-1]), flush=True)
    runs = pd.DataFrame(rows).assign(held=covered)
    OUTPUT.mkdir(exist_ok=True)
    runs.to_csv(OUTPUT / f"inputs_{arguments.kind}_{arguments.seeds[0]}.csv", index=False)
    show("Each run", runs[["case", "seed", "inputs", "error", "gain", "held", "warned", "seconds"]])
    totals = {"runs": len(runs), "held": runs.held.sum(), "gain over random draws": geometric_mean(runs.gain)}
    show("In all", pd.Series(totals | {"error": geometric_mean(runs.error)}))


if __name__ == "__main__":
    main()
