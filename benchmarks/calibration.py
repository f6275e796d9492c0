"""Simulation-based calibration of the default model: the integral's rank, for f drawn from the prior.

The prior's draws have its kernels, input warps and breaks and, with two inputs, its interaction and cuts.
Each is also put through a warp of the values: none, exp, or exp with a constant added.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import pmbq

NODES, CELLS = {1: 10, 2: 16}, {1: 1500, 2: 44}  # by the number of inputs; the cells are on each axis


def rank(seed: int) -> dict:
    rng, dim = np.random.default_rng(seed), 1 + seed % 2
    # Dense at the ends, where a stretch puts a thin layer.
    edges = (1 - np.cos(np.linspace(0, np.pi, CELLS[dim] + 1))) / 2
    grid, widths = (
        np.array(list(itertools.product(each, repeat=dim)))
        for each in ((edges[1:] + edges[:-1]) / 2, np.diff(edges))
    )
    nodes, measure = stats.qmc.LatinHypercube(dim, rng=rng).random(NODES[dim]), [(0, 1)] * dim
    (g,) = pmbq.Quadrature(measure).sample_prior(np.vstack([nodes, grid]), draws=1, random_seed=rng)
    warp = ("none", "log", "shifted log")[seed % 3]
    f = {"none": g, "log": np.exp(g), "shifted log": np.exp(g) + rng.normal(0, 2)}[warp]
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.from_data(nodes, f[: len(nodes)], measure, random_seed=seed, progressbar=False)
    truth = f[len(nodes) :] @ widths.prod(1)
    return {"warp": warp, "inputs": f"{dim} inputs", "rank": float(result.cdf(truth))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=120)
    runs = pd.DataFrame(map(rank, range(parser.parse_args().runs)))
    for name, part in [*runs.groupby("warp"), *runs.groupby("inputs"), ("all", runs)]:
        ranks = part["rank"]
        print(
            f"{name}: by fifths {np.histogram(ranks, 5, (0, 1))[0]}, inside the 50% interval "
            f"{ranks.between(0.25, 0.75).mean():.2f}, inside the 95% interval "
            f"{ranks.between(0.025, 0.975).mean():.2f}, "
            f"Kolmogorov-Smirnov p = {stats.kstest(ranks, 'uniform').pvalue:.2f}"
        )


if __name__ == "__main__":
    main()
