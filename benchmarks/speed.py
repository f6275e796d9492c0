"""Wall time as a ratio to Emukit or an earlier pmbq in the same run, and the cost of each entry point.

mkdir /tmp/earlier && git archive COMMIT pmbq | tar -x -C /tmp/earlier
python -m benchmarks.speed --earlier /tmp/earlier
"""

import argparse
import functools
import logging
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from numba.core import event

import pmbq
from benchmarks import scores
from benchmarks.entry_points import SIZES, gigabytes, measure
from benchmarks.integrands import GENZ_DIFFICULTY, GENZ_DIMS, genz
from benchmarks.methods import emukit_loop, run_emukit, run_pmbq
from benchmarks.suites import FIRST_SEED
from benchmarks.timed_jobs import JOBS

ROOT = Path(__file__).parents[1]


def example(x):
    return math.exp(-(x**2) - math.sin(3 * x) ** 2)


def seconds(function, *arguments, **options) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def compare(title: str, ours: float, theirs: float, unit: str = " s") -> None:
    print(f"{title}: pmbq {ours:.3g}{unit}, peer {theirs:.3g}{unit}, ratio {ours / theirs:.3g}", flush=True)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def problems():
    return [genz(family, dim, FIRST_SEED) for dim in GENZ_DIMS for family in GENZ_DIFFICULTY]


def suite() -> None:
    totals, cases = [], problems()
    for run in (run_pmbq, run_emukit):
        run(cases[0], 8, 0)
        totals.append(np.mean([seconds(run, each, 10 + 10 * each.dim, 0) for each in cases]))
    compare("A mean run on the Genz suite, against Emukit", *totals)


def ask() -> None:
    ours, theirs = [], []
    for problem in problems()[::3]:
        quadrature, advance = pmbq.Quadrature(problem.measure, random_seed=0), emukit_loop(problem, 0)
        nodes = quadrature.ask(2 * problem.dim + 2)
        quadrature.tell(nodes, problem.f(nodes))
        for _ in range(8 + 8 * problem.dim):
            ours.append(seconds(quadrature.ask))
            quadrature.tell(quadrature.pending, problem.f(quadrature.pending))
            theirs.append(seconds(advance, 1))
    compare("The median ask, against Emukit's step", np.median(ours), np.median(theirs))


def _timed_job(name: str, checkout: Path, **environment: str) -> np.ndarray:
    """The wall and CPU seconds of the job, then the wall seconds of its whole process."""
    paths, start = {"PYTHONPATH": os.pathsep.join(map(str, (checkout, ROOT)))}, time.perf_counter()
    command = [sys.executable, "-P", "-m", "benchmarks.timed_jobs", name]
    printed = subprocess.check_output(command, env=os.environ | paths | environment, text=True)
    return np.append(np.array(printed.split()[-2:], float), time.perf_counter() - start)


def against_earlier(name: str, earlier: Path) -> None:
    if name != "start":
        ours, theirs = (_timed_job(name, each) for each in (ROOT, earlier))
        compare(f"{name}, against the earlier pmbq", ours[0], theirs[0])
        compare("  in CPU time", ours[1], theirs[1])
        return
    times = []
    for checkout in ROOT, earlier:
        with tempfile.TemporaryDirectory() as cache:
            flags = f"base_compiledir={cache}"
            times.append([_timed_job(name, checkout, PYTENSOR_FLAGS=flags)[2] for _ in range(2)])
    for title, pair in zip(("an empty", "a warm"), np.transpose(times), strict=True):
        compare(f"A new process with {title} cache, against the earlier pmbq", *pair)


def _second_problems() -> None:
    warnings.simplefilter("ignore")
    pmbq.integrate(example, (-3, 3), 23, random_seed=0)
    others = {
        "bounds": (example, (0, 9), 23, None),
        "size": (example, (-3, 3), 40, None),
        "kernel": (example, (-3, 3), 23, pmbq.Matern32()),
        "axes": (lambda x: example(x.sum()), [(0, 1)] * 3, 23, None),
    }
    for name, (*problem, kernel) in others.items():
        with event.install_recorder("numba:compiler_lock") as recorder:  # also held to load from the disk
            pmbq.integrate(*problem, kernel=kernel, random_seed=0)
        print(f"Compilations for other {name}: {len(recorder.buffer) // 2}", flush=True)


def second() -> None:
    in_new_process(_second_problems)


def _long_loops() -> None:
    """Memory grows with the nodes within a loop, so a leak shows only from one loop to the next."""
    problem = genz("continuous", 2, FIRST_SEED)
    for seed in range(3):
        quadrature, start = pmbq.Quadrature(problem.measure, random_seed=seed), time.perf_counter()
        for _ in range(300):
            node = quadrature.ask(1)
            quadrature.tell(node, problem.f(node))
        print(f"300 steps: {time.perf_counter() - start:.0f} s, then {gigabytes('VmRSS'):.3f} GB", flush=True)


def leak() -> None:
    in_new_process(_long_loops)


def entry_points() -> None:
    table = {}
    for nodes, axes in SIZES:
        table[f"{nodes} × {axes}"] = rows = in_new_process(measure, nodes, axes, FIRST_SEED)
        print(
            f"{nodes} × {axes}:",
            {name: np.round(pair, 3).tolist() for name, pair in rows.items()},
            flush=True,
        )
    for index, title in enumerate(["Seconds", "Peak gigabytes of the process"]):
        columns = {size: {name: pair[index] for name, pair in rows.items()} for size, rows in table.items()}
        scores.show(f"{title}, by nodes × axes", pd.DataFrame(columns))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (suite, ask, second, leak, entry_points)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[*parts, *JOBS], help="the default is all")
    parser.add_argument("--earlier", type=Path, help=f"a folder with another pmbq, for {', '.join(JOBS)}")
    options = parser.parse_args()
    if options.earlier:
        parts |= {name: functools.partial(against_earlier, name, options.earlier) for name in JOBS}
    elif set(options.parts) & set(JOBS):
        parser.error("These parts compare two checkouts; give --earlier.")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in options.parts or parts:
        parts[name]()
