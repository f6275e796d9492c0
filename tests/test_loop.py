"""`integrate` and the ask-and-tell loop, with default settings."""

import logging
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core import event
from scipy import stats

import pmbq
from tests.oracles import EXAMPLE_INTEGRAL, example

# Kernels and budgets here are not chosen to suit the data.
pytestmark = pytest.mark.filterwarnings("ignore:The (model does not fit|estimate has not settled)")

FIXED = {"kernel": pmbq.Matern52(0.5, 1.0), "random_seed": 0, "progressbar": False}


def test_the_example_is_accurate_and_covered():
    results = [pmbq.integrate(example, (-3, 3), budget=23, random_seed=seed) for seed in range(7)]
    assert np.median([abs(result.mean - EXAMPLE_INTEGRAL) for result in results]) < 5e-3
    for result in results:
        low, high = result.interval()
        assert low < EXAMPLE_INTEGRAL < high
        assert (result.X.shape, result.stop_reason) == ((23,), "budget")
        assert result.history.iloc[-1].tolist() == [23, result.mean, low, high]
        assert result.diagnostics.rhat <= 1.01
        assert result.diagnostics.ess >= 400


def test_nothing_compiles_after_the_first_step():
    quadrature = pmbq.Quadrature((-3, 3), random_seed=0)
    quadrature.tell([-2, -0.5, -0.1], [example(x) for x in (-2, -0.5, -0.1)])
    quadrature.abandon(quadrature.ask())
    # Numba takes its lock to compile, and also to load from its disk cache.
    with event.install_recorder("numba:compiler_lock") as recorder:
        quadrature.run(example, 23)
        pmbq.integrate(
            np.sum, [(0, 5), (1, 2), (0, 1)], 9, kernel=pmbq.Matern32(), noise="infer", random_seed=0
        )
    assert len(recorder.buffer) == 0


@pytest.mark.slow
def test_one_seed_gives_one_result_whoever_drives_and_looks():
    whole = pmbq.integrate(example, (-3, 3), budget=9, random_seed=5)
    quadrature = pmbq.Quadrature((-3, 3), random_seed=5)
    quadrature.run(example, 9)
    assert quadrature.result().interval() == whole.interval()

    def nodes(look):
        stepped = pmbq.Quadrature((-3, 3), random_seed=5)
        for step in range(9):
            x = stepped.ask()
            stepped.tell(x, example(x))
            if look and step == 6:
                stepped.result()
        return stepped.X.tolist()

    assert nodes(look=True) == nodes(look=False)
    assert pmbq.integrate(example, (-3, 3), budget=9, random_seed=6).mean != whole.mean


@pytest.mark.slow
def test_a_cold_and_a_warm_cache_give_one_result_and_no_stray_output(tmp_path):
    script = "import math, pmbq; print(pmbq.integrate(math.sin, (0, 5), 8, random_seed=0).interval())"
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    cold, warm = (
        subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert cold.stdout == warm.stdout == f"{pmbq.integrate(math.sin, (0, 5), 8, random_seed=0).interval()}\n"
    assert "compiling" in cold.stderr
    assert (len(cold.stderr.splitlines()), warm.stderr) == (1, "")


def test_no_output_without_a_progress_bar(capfd, caplog):
    with caplog.at_level(logging.INFO):
        pmbq.integrate(math.sin, (0, 5), 8, random_seed=0, progressbar=False)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_a_terminal_shows_progress(capfd, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    pmbq.integrate(math.sin, (0, 5), 8, random_seed=0)
    assert "8/8" in capfd.readouterr().err


def bumpy(u):
    return np.sin(4 * u[0]) + abs(u[1] - 0.4)


@pytest.fixture(scope="module")
def in_plain_units():
    return pmbq.integrate(bumpy, [(0, 1), (0, 1)], 9, random_seed=3)


powers = st.floats(-12, 12).map(lambda power: 10**power)


@settings(max_examples=5)
@given(width=powers, start=st.floats(-100, 100), factor=powers)
def test_new_units_change_the_result_only_by_their_map(in_plain_units, width, start, factor):
    low, widths = np.array([start * width, 0]), np.array([width, 1 / width])
    box = np.column_stack([low, low + widths])
    moved = pmbq.integrate(lambda x: factor * bumpy((x - low) / widths), box, 9, random_seed=3)
    assert (moved.X - low) / widths == pytest.approx(in_plain_units.X, abs=1e-9)
    assert np.array(moved.interval()) / factor == pytest.approx(in_plain_units.interval(), abs=1e-7)


def test_an_added_constant_changes_nothing_while_the_values_keep_both_signs(in_plain_units):
    offset = -in_plain_units.y[:5].mean()
    once, again = (
        pmbq.integrate(lambda x, c=c: bumpy(x) + c, [(0, 1)] * 2, 9, random_seed=3)
        for c in (offset, offset + 0.01)
    )
    assert np.array(again.interval()) - 0.01 == pytest.approx(once.interval(), abs=1e-7)


def test_each_form_of_measure_calls_f_its_own_way():
    seen = []

    def record(*arguments, **named):
        seen.append(arguments[0] if arguments else named)
        return len(seen)

    pmbq.integrate(record, stats.norm(), 1, **FIXED)
    pmbq.integrate(record, [(0, 1), stats.norm()], 1, **FIXED)
    named = pmbq.integrate(record, {"load": stats.lognorm(0.3), "gap": pm.Gamma.dist(4, 1)}, 1, **FIXED)
    assert type(seen[0]) is float
    assert seen[1].shape == (2,)
    assert named.X.to_dict("records") == [seen[2]]


def test_an_expectation_under_mixed_inputs():
    measure = {"load": stats.lognorm(0.3), "gap": stats.gamma(4), "time": (1, 3)}
    result = pmbq.integrate(lambda load, gap, time: load * np.sqrt(gap) + time**2, measure, 30, random_seed=0)
    exact = 2 * math.exp(0.045) * math.gamma(4.5) / math.gamma(4) + 26 / 3
    low, high = result.interval(0.99)
    assert low < exact < high < low + 0.02
    assert list(result.idata.posterior["axis"].values) == ["load", "gap", "time"]


def test_vectorized_calls_get_whole_batches():
    sizes = []

    def f(a, b):
        sizes.append(len(a))
        return a * b

    pmbq.integrate(f, {"a": (0, 1), "b": (0, 1)}, 8, batch_size=3, vectorized=True, **FIXED)
    pmbq.integrate(f, {"a": (0, 1), "b": (0, 1)}, 7, vectorized=True, **FIXED)
    assert sizes == [3, 3, 2, 5, 1, 1]


def test_space_filling_is_stratified_and_needs_no_values():
    quadrature = pmbq.Quadrature(stats.expon(), acquisition="space_filling", random_seed=0)
    nodes = np.concatenate([quadrature.ask(5), quadrature.ask(11)])
    assert sorted((16 * stats.expon.cdf(nodes)).astype(int)) == list(range(16))


def test_earlier_evaluations_count_towards_the_budget():
    earlier = pd.DataFrame({"note": list("abcd"), "b": [0.1, 0.9, 0.5, 0.3], "a": [1, 2, 3, 4]})
    earlier["out"] = earlier.a * earlier.b
    calls = []
    measure = {"a": (0, 5), "b": (0, 1)}
    result = pmbq.integrate(lambda a, b: calls.append(a) or a * b, measure, 7, X=earlier, y="out", **FIXED)
    assert (len(calls), result.X.a[:4].tolist()) == (3, [1, 2, 3, 4])


def test_a_result_does_not_change():
    quadrature = pmbq.Quadrature((0, 1), **FIXED)
    result = quadrature.run(math.exp, 4)
    mean, nodes = result.mean, result.X.copy()
    result.X[:], result.y[:] = 0, 0
    quadrature.run(math.exp, 6)
    assert (result.mean, result.X.tolist(), result.y.all()) == (mean, nodes.tolist(), True)
    with pytest.raises(AttributeError):
        result.mean = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget is 0"),
        ({"budget": 2.5}, "whole number"),
        ({"budget": math.inf}, "whole number"),
        ({"budget": 10**9}, "limit is 2000"),
        ({"batch_size": -1}, "batch_size"),
        ({"rtol": -1}, "rtol"),
        ({"atol": math.nan}, "atol"),
        ({"measure": (1, 0)}, "bound"),
        ({"measure": [(0, 1)] * 10**5}, "limit"),
        ({"measure": {"load": (0, 1)}}, r"write f\(load\)"),
        ({"kernel": "rbf"}, r"pmbq\.Matern52\(\)"),
        ({"kernel": []}, "empty"),
        ({"kernel": pmbq.ExpQuad(lengthscale=-1)}, "positive"),
        ({"kernel": pmbq.ExpQuad(lengthscale=[1, 2])}, "2 values"),
        ({"kernel": pmbq.ExpQuad(amplitude=stats.gamma(2))}, "not a PyMC distribution"),
        ({"kernel": pmbq.ExpQuad(amplitude=pm.Normal.dist())}, "not positive"),
        ({"kernel": pmbq.ExpQuad(amplitude=pm.Poisson.dist(3))}, "discrete"),
        ({"kernel": pmbq.ExpQuad(amplitude=pm.HalfFlat.dist())}, "improper"),
        ({"kernel": pmbq.ExpQuad(pm.Gamma.dist(2, 1, shape=3))}, "shape"),
        ({"kernel": pmbq.Brownian(1.0)}, "no lengthscale"),
        ({"kernel": pmbq.Brownian, "measure": stats.norm()}, "needs intervals"),
        ({"noise": "auto"}, "'infer'"),
        ({"noise": -0.1}, "0 or more"),
        ({"noise": [0.1, 0.2]}, "from_data or tell"),
        ({"mean": math.nan}, "finite"),
        ({"acquisition": "best"}, "space_filling"),
        ({"random_seed": -1}, "random_seed"),
        ({"executor": 4}, "concurrent.futures"),
        ({"X": [0.5]}, "both X and y"),
        ({"X": [0.5], "y": [math.nan]}, "Row 0"),
    ],
)
def test_bad_input_is_refused_before_any_evaluation(options, message):
    calls = []
    with pytest.raises((ValueError, TypeError), match=message):
        pmbq.integrate(lambda x: calls.append(x), **{"measure": (0, 1), "budget": 5} | options)
    assert not calls
