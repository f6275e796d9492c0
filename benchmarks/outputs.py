"""Several outputs: coverage of each and of their differences and ratios, the cost of company, and time.

    python -m benchmarks.outputs curves | few | tables [--tuning]

The truths are from tensor Gauss–Legendre rules or Sobol points, on the functions themselves.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.stats import qmc

import pmbq

T = np.linspace(0, 1, 100)
QUIET = {"progressbar": False}


def _lognormal(*medians, sd=0.3):
    return [stats.lognorm(sd, scale=each) for each in medians]


def _uniform(*ranges):
    return [stats.uniform(low, high - low) for low, high in ranges]


def absorption(ka, ke):
    return ka / (ka - ke) * (np.exp(-24 * ke * T) - np.exp(-24 * ka * T))


def logistic(start, rate, capacity):
    return capacity / (1 + (capacity / start - 1) * np.exp(-10 * rate * T))


def calls(price):
    return np.maximum(price - (0.6 + T), 0)


def oscillator(damping, frequency):
    return np.exp(-8 * damping * T) * np.cos(8 * frequency * T)


def dose_response(half, slope, top):
    dose = 10 ** (4 * T - 2)
    return top * dose**slope / (half**slope + dose**slope)


def heated_wall(diffusivity):
    return 20 + 80 * special.erfc(3 * T / np.sqrt(diffusivity))


def resonance(mass, stiffness, damping, force):
    omega = 0.2 + 2 * T
    return force / np.hypot(stiffness - mass * omega**2, damping * omega)


def survival(scale, shape):
    return np.exp(-((3 * T / scale) ** shape))


def reservoir(inflow, start):
    return np.minimum(start + 2 * inflow * T, 1.5)


TUNING_CURVES = {
    absorption: _uniform((1, 2), (0.1, 0.3)),
    logistic: _lognormal(0.05, 1, 1),
    calls: _lognormal(1),
}
CURVES = {
    oscillator: _uniform((0.1, 0.4), (0.7, 1.3)),
    dose_response: _lognormal(1, 1.5, 100),
    heated_wall: _lognormal(1, sd=0.5),
    resonance: _uniform((0.8, 1.2), (0.8, 1.2), (0.3, 0.6), (1, 2)),
    survival: _lognormal(1, 2),
    reservoir: _uniform((0.4, 1.0), (0.2, 0.8)),
}


def true_means(f, inputs):
    """`f` takes a column for each input."""
    if len(inputs) > 3:
        cube = qmc.Sobol(len(inputs), rng=0).random_base2(20)
        points = np.array([each.ppf(u) for each, u in zip(inputs, cube.T, strict=True)])
        weights = np.full(len(cube), 1 / len(cube))
    else:
        panels, (x, w) = (4000, 60, 8)[len(inputs) - 1], np.polynomial.legendre.leggauss(8)
        unit, w = (
            ((np.arange(panels)[:, None] + (x + 1) / 2) / panels).ravel(),
            np.tile(w / 2 / panels, panels),
        )
        z = 14 * unit - 7
        rules = [
            (each.ppf(unit), w)
            if each.dist.name == "uniform"
            else (each.ppf(special.ndtr(z)), 14 * w * stats.norm.pdf(z))
            for each in inputs
        ]
        points, weights = (
            np.array(np.meshgrid(*each)).reshape(len(inputs), -1) for each in zip(*rules, strict=True)
        )
        weights = weights.prod(0)
    blocks = np.array_split(np.arange(len(weights)), len(weights) // 2000)
    return sum(weights[rows] @ f(*points[:, rows, None]) for rows in blocks)


def held(result, truth, pairs):
    """The shares of 95% intervals that hold the truth, and the width of a difference's over independence."""
    lower, upper = map(np.asarray, result.interval())
    draws, (a, b) = result.draws(4000, random_seed=0), np.transpose(pairs)
    shuffled = np.random.default_rng(0).permutation(draws)

    def holds(values, true):
        low, high = np.quantile(values, [0.025, 0.975], axis=0)
        return np.mean((low <= true) & (true <= high))

    def width(values):
        return np.ptp(np.quantile(values, [0.025, 0.975], axis=0), axis=0)

    return {
        "each": np.mean((lower <= truth) & (truth <= upper)),
        "differences": holds(draws[:, a] - draws[:, b], truth[a] - truth[b]),
        "ratios": holds(draws[:, a] / draws[:, b], truth[a] / truth[b]),
        "narrowing": np.median(width(draws[:, a] - draws[:, b]) / width(draws[:, a] - shuffled[:, b])),
    }


def timed(job, *arguments, **options):
    start = time.process_time()
    return job(*arguments, **options, **QUIET), time.process_time() - start


def curves(tuning, seeds):
    """Runs of the default budget. The lone output is the middle one."""
    rng = np.random.default_rng(0)
    pairs = [(at, at + 1) for at in range(1, 99)] + [rng.choice(99, 2, replace=False) + 1 for _ in range(98)]
    for f, inputs in (TUNING_CURVES if tuning else CURVES).items():
        truth = true_means(f, inputs)
        for seed in seeds:
            result, seconds = timed(pmbq.integrate, lambda x, f=f: f(*x), inputs, random_seed=seed)
            _, alone = timed(pmbq.integrate, lambda x, f=f: f(*x)[50], inputs, random_seed=seed)
            place = int(np.random.default_rng([seed, len(f.__name__)]).integers(10, 100))
            own, own_seconds = timed(pmbq.from_data, result.X, result.y[:, place], inputs, random_seed=seed)
            _, table_seconds = timed(pmbq.from_data, result.X, result.y, inputs, random_seed=seed)
            yield {"case": f.__name__, **held(result, truth, pairs)} | {
                "seconds": seconds,
                "alone": alone,
                "slower": seconds / alone,
                "slower_from_data": table_seconds / own_seconds,
                "error_over_nuts": abs((result.mean[place] - truth[place]) / (own.mean - truth[place])),
                "width_over_nuts": np.ptp(result[place].interval()) / np.ptp(own.interval()),
            }


def trio(seed):
    """Two smooth outputs that are more or less alike, in other units than a kinked one."""
    rng = np.random.default_rng([seed, 16])
    dim = 1 + seed % 3
    slopes, centre = rng.uniform(1, 3, dim) / dim**0.5, rng.uniform(0.25, 0.75, dim)
    change, shape = 10 ** rng.uniform(-2, -0.3), seed // 3 % 3

    def f(*columns):
        x = np.concatenate(np.atleast_2d(*columns), axis=1) if dim > 1 else np.atleast_2d(*columns)

        def smooth(a):
            peak = np.exp(-((1.5 * a * (x - centre)) ** 2).sum(1))
            return 1e3 * (peak, 2 + np.cos(1 + 2 * x @ a), 1 / (1 + ((a * (x - centre)) ** 2).sum(1)))[shape]

        kinked = 1e-3 * (np.abs(x[:, 0] - centre[0]) + np.exp(x[:, -1]))
        return np.column_stack([smooth(slopes), smooth(slopes * (1 + change)), kinked])

    truth = true_means(f, _uniform(*[(0, 1)] * dim))
    truth[2] = 1e-3 * ((centre[0] ** 2 + (1 - centre[0]) ** 2) / 2 + np.e - 1)
    return f, _uniform(*[(0, 1)] * dim), truth


def few(tuning, seeds):
    """Runs of the default budget, beside a smooth output's own fit on the same nodes, with another seed."""
    for seed in seeds:
        f, inputs, truth = trio(seed + 900 * tuning)
        result, seconds = timed(pmbq.integrate, lambda x, f=f: f(*x)[0], inputs, random_seed=seed)
        own = pmbq.from_data(result.X, result.y[:, 0], inputs, random_seed=seed + 1, **QUIET)
        yield {"case": f"{len(inputs)} inputs", **held(result, truth, [(0, 1), (0, 2), (1, 2)])} | {
            "seconds": seconds,
            "error_over_own": abs((result.mean[0] - truth[0]) / (own.mean - truth[0])),
        }


def tables(tuning, seeds):
    """`from_data` of the two smooth outputs at Sobol nodes; one table in three has correlated noise."""
    for seed in seeds:
        f, inputs, truth = trio(seed + 450 + 900 * tuning)
        rng, noisy = np.random.default_rng(seed), seed // 9 % 3 == 1
        X = qmc.Sobol(len(inputs), rng=seed).random_base2(5)[: 10 * len(inputs) + 10 * noisy]
        y = f(*X.T[..., None])[:, :2]
        y += noisy * 0.1 * y.std() * rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], len(y))
        result, seconds = timed(
            pmbq.from_data, X, y, inputs, noise="infer" if noisy else None, random_seed=seed
        )
        yield {"case": "noisy" if noisy else "exact", **held(result, truth[:2], [(0, 1)]), "seconds": seconds}


def main():
    parts = {"curves": (curves, 1), "few": (few, 9), "tables": (tables, 27)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tuning", action="store_true", help="the cases that the method was tuned on")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", pmbq.QuadratureWarning)
    for inputs in (
        _lognormal(1, 1),
        _uniform((1, 2), (1, 2)),
    ):  # so that no run pays for loading compiled code
        pmbq.integrate(np.prod, inputs, 7, random_seed=0, **QUIET)
    for name in options.parts:
        part, count = parts[name]
        table = pd.DataFrame(part(options.tuning, range(*(options.seeds or [count]))))
        print(table.round(2).to_string(), f"\n{name}, {len(table)} runs:")
        for column, values in table.drop(columns="case").items():
            is_share = column in ("each", "differences", "ratios")
            summary = f"mean {values.mean():.3f}" if is_share else f"geometric mean {stats.gmean(values):.2f}"
            print(f"  {column}: {summary}, from {values.min():.2f} to {values.max():.2f}", flush=True)


if __name__ == "__main__":
    main()
