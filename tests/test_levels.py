"""Runs on a solver with levels."""

import functools
import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import pmbq

pytestmark = pytest.mark.slow  # levels compile a model of their own
QUIET = {"random_seed": 0, "progressbar": False}
QUICK = QUIET | {"kernel": pmbq.Matern52(0.6)}
COST = [0.05, 1]
TRUTH = (1 - math.cos(7)) / 7


def fine(x):
    return np.sin(7 * x)


def coarse(x):
    return 0.9 * fine(x) + 0.3 + 0.03 * np.cos(5 * x + 1)


def never(x):
    raise AssertionError("f was evaluated")


def holds(estimate, truth):
    lower, upper = estimate.interval(0.99)
    return lower <= truth <= upper


def counted(calls):
    return [lambda x, f=f, at=at: (calls.append((at, x)), f(x))[1] for at, f in enumerate((coarse, fine))]


@functools.cache
def example():
    calls = []
    return pmbq.integrate(counted(calls), (0, 1), 8.55, cost=COST, **QUICK), calls


@functools.cache
def given():
    x = np.append(np.linspace(0, 1, 24), [0.07, 0.3, 0.45, 0.66, 0.93])
    level = (np.arange(len(x)) >= 24).astype(int)
    return x, np.where(level, fine(x), coarse(x)), level


def test_a_run_keeps_to_its_budget_and_records_each_call():
    result, calls = example()
    level, x = np.array(calls).T
    assert 7.55 < np.take(COST, level.astype(int)).sum() == pytest.approx(result.cost) and result.cost <= 8.55
    assert_array_equal(result.level, level)
    assert_array_equal(result.X, x)
    assert_array_equal(result.y, np.where(level, fine(x), coarse(x)))
    assert result.levels.evaluations.tolist() == [(level == 0).sum(), (level == 1).sum()]
    assert result.history.cost.iloc[-1] == result.cost and result.stop_reason == "budget"


def test_a_coarse_level_saves_runs_of_the_fine_one():
    result, alone = example()[0], pmbq.integrate(fine, (0, 1), 9, **QUICK)
    assert holds(result, TRUTH) and result.sd < alone.sd / 4


def test_questions_are_of_the_finest_level():
    result, x = example()[0], np.linspace(0.05, 0.95, 7)
    assert_allclose(result.predict(x).mean, fine(x), atol=0.02)
    assert_allclose(result.sample_f(x, 50, random_seed=0).mean(0), fine(x), atol=0.02)
    variance = result.estimate(pmbq.Variance())
    assert holds(variance, 0.5 - math.sin(14) / 28 - TRUTH**2) and variance.sd < 0.01
    assert holds(result.under((0.2, 0.6)), (math.cos(1.4) - math.cos(4.2)) / 7)


def test_the_reports_show_each_level():
    result = example()[0]
    x, (cheap, costly) = result.X[result.level == 1], result.levels.evaluations
    table = result.levels.loc[0]
    assert table.correlation == pytest.approx(stats.pearsonr(coarse(x), fine(x)).statistic, abs=1e-4)
    assert table.difference == pytest.approx(
        np.sqrt(np.mean((coarse(x) - fine(x)) ** 2)) / fine(x).std(), 0.01
    )
    ax = pmbq.plot_history(result, truth=TRUTH)
    for text in repr(result), result.methods(), " ".join(each.get_text() for each in ax.get_legend().texts):
        assert f"{cheap} evaluations, cost {cheap / 20:g}, correlation 0.999" in text
        assert f"{costly} evaluations, cost {costly}, the finest" in text
    assert ax.get_xlabel() == "cost"
    assert_array_equal(pmbq.plot_integrand(result).collections[-1].get_offsets()[:, 1], fine(x))
    pyplot.close("all")
    assert_array_equal(result.idata.observed_data.y, fine(x))
    assert result.idata.log_likelihood.y.shape[-1] == costly
    assert float(result.idata.posterior.level_coupling.sel(level=0).median()) == pytest.approx(0.9, abs=0.02)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_given_values_need_not_be_nested_nor_share_their_units():
    x, y, level = given()
    table = pd.DataFrame({"x": x, "y": np.where(level, y, 7e4 - 1e3 * y), "mesh": level})
    table.loc[len(table)] = np.nan  # as a spreadsheet ends
    same = pmbq.from_data(x, y, (0, 1), level=level, **QUICK)
    other = pmbq.from_data(table, "y", (0, 1), level="mesh", **QUICK)
    for each in same, other:
        assert holds(each, TRUTH) and each.sd < 1e-3
    assert other.levels.correlation[0] < -0.999 and "cost" not in repr(other)


@pytest.mark.parametrize("useless", [lambda x: np.cos(23 * x**2), lambda x: 0.0])
def test_an_unrelated_level_is_set_aside_and_displaces_one_fine_run(useless):
    result = pmbq.integrate([useless, fine], (0, 1), 12, cost=COST, **QUICK)
    finest = result.level == 1
    alone = pmbq.from_data(result.X[finest], result.y[finest], (0, 1), **QUICK)
    assert finest.sum() == 11 and not result.levels.used[0] and "set aside" in repr(result)
    assert (result.mean, result.sd) == pytest.approx((alone.mean, alone.sd), rel=1e-6)


def test_ask_and_tell_carry_the_level(tmp_path):
    run = pmbq.Quadrature({"x": (0, 1)}, cost=COST, **QUICK)
    X, level = run.ask(10)
    assert sorted(level) == [0] * 5 + [1] * 5 and X.x.nunique() == 5
    run.tell(X[level == 1].round(6), fine(X.x[level == 1]), level=1)
    assert run.pending_level.tolist() == [0] * 5
    run.abandon(run.pending[:1], level=0)
    run.save(tmp_path / "run.nc")
    run = pmbq.load(tmp_path / "run.nc", progressbar=False)
    run.tell(run.pending, coarse(run.pending.x), level=run.pending_level)
    for _ in range(4):
        node, level = run.ask()
        run.tell(node, (coarse, fine)[level](**node), level=level)
    assert len(run.level) == 13 and not len(run.pending) and holds(run.result(), TRUTH)


def test_a_checkpoint_resumes_after_a_failure_and_repeats_no_value(tmp_path):
    calls, path = [], tmp_path / "run.nc"
    cheap, costly = counted(calls)
    with pytest.raises(pmbq.EvaluationError, match=r"Level 1: At x=.*ZeroDivision") as caught:
        failing = [cheap, lambda x: costly(x) if len(calls) < 8 else 1 / 0]
        pmbq.integrate(failing, (0, 1), 8.55, cost=COST, checkpoint=path, **QUICK)
    assert caught.value.level == 1
    result = pmbq.integrate([cheap, costly], (0, 1), 8.55, cost=COST, checkpoint=path, **QUICK)
    assert calls == example()[1] and result.mean == example()[0].mean
    assert repr(pmbq.load(path, progressbar=False).result()) == repr(result)
    with pytest.raises(ValueError, match=r"2 level\(s\), and this one has 1"):
        pmbq.integrate(never, (0, 1), 20, checkpoint=path, **QUICK)


@pytest.mark.parametrize("options", [{"asynchronous": True}, {"vectorized": True}])
def test_workers_keep_to_the_budget(options):
    calls = []
    with ThreadPoolExecutor(3) as pool:
        result = pmbq.integrate(counted(calls), (0, 1), 7, cost=COST, executor=pool, **options, **QUICK)
    assert 6 < sum(COST[level] * np.size(x) for level, x in calls) <= 7 + 1e-12
    assert_allclose(result.y, np.where(result.level, fine(result.X), coarse(result.X)))
    assert holds(result, TRUTH)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        ([never, never], {}, "cost is missing"),
        (never, {"cost": COST}, "no list of functions"),
        ([never] * 3, {"cost": COST}, "cost has 2 entries, and f has 3"),
        ([never], {"cost": [1]}, "2 to 4 levels"),
        ([never] * 5, {"cost": [1, 2, 3, 4, 5]}, "2 to 4 levels"),
        ([never, never], {"cost": 0.05}, "a list with the cost of each level"),
        ([never, never], {"cost": [0, 1]}, "cost of level 0 is 0; give a positive"),
        ([never, never], {"cost": [0.1, np.nan]}, "cost of level 1 is nan"),
        ([never, never], {"cost": [None, 1]}, "cost of level 0 is None"),
        ([never, never], {"cost": [1, 0.1]}, "from the cheapest"),
        ([never, 3.0], {"cost": COST}, "give a function"),
        ([never, never], {"cost": [1, 60], "budget": 20}, "needs a value at the finest level"),
        ([never, never], {"cost": COST, "budget": -1}, "positive number, in the units of cost"),
        ([never, never], {"cost": COST, "acquisition": "uncertainty"}, "one level against another"),
        ([never, never], {"cost": COST, "noise": {"a": 0.1}}, "one output"),
        ([never, never], {"cost": COST, "X": [0.5], "y": [1.0]}, "give each node's as level="),
        (never, {"X": [0.5], "y": [1.0], "level": 0}, "has no levels"),
        ([lambda x: {"a": x, "b": x}, never], {"cost": COST}, "one output"),
    ],
)
def test_a_bad_run_is_refused_before_the_finest_level_is_evaluated(f, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmbq.integrate(f, (0, 1), **options, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": [0, 0, 0]}, "no value at level 1, the finest"),
        ({"level": [0, 1, 1], "cost": [1, 2, 3]}, "no value at level 2, the finest"),
        ({"level": [0, 1, 2], "cost": COST}, "Row 2 of level is 2.* at most 1"),
        ({"level": [0, 0.5, 1]}, "Row 1 of level is 0.5"),
        ({"level": [0, -1, 1]}, "Row 1 of level is -1"),
        ({"level": [0, "fine", 1]}, "Row 1 of level is 'fine'"),
        ({"level": [0, 1]}, "X has 3 rows and level has 2"),
        ({"level": "mesh"}, "no column 'mesh'"),
    ],
)
def test_bad_levels_of_given_values_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pmbq.from_data([0.2, 0.5, 0.7], [1.0, 2.0, 3.0], (0, 1), **options, **QUICK)


def test_only_values_at_one_level_can_contradict_each_other():
    run = pmbq.Quadrature((0, 1), cost=COST, **QUICK)
    run.tell([0.2, 0.2], [1.0, 2.0], level=[0, 1])
    with pytest.raises(ValueError, match="level 1: Rows 0 and 1 are at the same node"):
        run.tell(0.2, 3.0, level=1)
    assert run.y.tolist() == [1.0, 2.0]


def test_the_fit_finds_that_forresters_levels_differ_by_a_line():
    x, level = np.append(np.linspace(0, 1, 21), np.linspace(0.03, 0.97, 7)), np.repeat([0, 1], [21, 7])
    f = (6 * x - 2) ** 2 * np.sin(12 * x - 4)
    y = np.where(level, f, f / 2 + 10 * x - 10)
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.from_data(x, y, (0, 1), level=level, kernel=pmbq.Matern52(), **QUIET)
    assert holds(result, 0.453211319) and result.sd < 0.02
    assert float(result.idata.posterior.level_coupling.median()) == pytest.approx(0.5, abs=0.01)


def _rotation(steps):
    """A damped one, by Euler's method."""
    return lambda x: ((1 + complex(-x[0], x[1]) / steps) ** steps).real


def _three_levels(budget, **options):
    levels = [_rotation(100), _rotation(400), _rotation(4000)]
    return pmbq.integrate(levels, [(0, 1), (0, 5)], budget, cost=[0.025, 0.1, 1], **options, **QUIET)


@functools.cache
def _to_a_tolerance():
    return _three_levels(30, rtol=2e-3)


def test_every_level_of_an_ode_solver_is_used_until_the_finest_could_resolve_f_alone():
    assert _three_levels(8).levels.used.all()


def test_a_tolerance_stops_three_levels_of_an_ode_solver():
    result = _to_a_tolerance()
    assert result.stop_reason == "tolerance"
    truth = integrate.dblquad(lambda b, a: _rotation(4000)([a, b]), 0, 1, 0, 5)[0]
    assert result.mean == pytest.approx(truth, rel=2e-3)


@pytest.mark.xfail(reason="it has gone on for 8 fine evaluations' cost after its first narrow interval")
def test_a_run_stops_soon_after_its_interval_is_first_narrow_enough():
    result = _to_a_tolerance()
    assert result.cost - result.history.query("upper - lower < 4e-3 * abs(mean)").cost.iloc[0] < 4


def test_levels_serve_a_sum_over_draws_or_over_a_few_values():
    draws = np.random.default_rng(0).random(300)
    levels = [lambda x: coarse(x), lambda x: fine(x)]
    result = pmbq.integrate(
        levels, pmbq.Samples({"x": draws}), 8, cost=COST, **QUIET | {"kernel": pmbq.Matern52()}
    )
    assert holds(result, fine(draws).mean()) and result.sd < 0.01 and np.isin(result.X.x, draws).all()
    levels = [lambda n: coarse(n / 8), lambda n: fine(n / 8)]
    result = pmbq.integrate(
        levels, {"n": stats.randint(0, 7)}, 20, cost=COST, **QUIET | {"kernel": pmbq.Matern52()}
    )
    assert result.stop_reason == "exhausted" and result.levels.evaluations.max() == 7
    assert result.mean == pytest.approx(fine(np.arange(7) / 8).mean(), abs=1e-12)


def test_a_target_is_served_by_both_levels():
    result = pmbq.integrate([coarse, fine], (0, 1), 8, cost=COST, target=pmbq.Probability(above=0.8), **QUICK)
    assert holds(result, (math.pi - 2 * math.asin(0.8)) / 7) and result.sd < 2e-3


@pytest.mark.parametrize("budget", [1, 2.5])
def test_a_budget_below_the_first_design_still_gives_an_answer(budget):
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.integrate([coarse, fine], (0, 1), budget, cost=COST, **QUIET)
    assert result.cost <= budget and holds(result, TRUTH)


def test_the_pymc_model_has_the_sampled_posterior():
    result = example()[0]
    options = {"chains": 1, "tune": 300, "draws": 400, "random_seed": 0, "progressbar": False}
    drawn = pm.sample(model=result.model, nuts_sampler="nutpie", **options).posterior
    assert float(drawn.integral.median()) == pytest.approx(result.quantile(0.5), abs=0.3 * result.sd)
    assert np.ptp(np.quantile(drawn.integral, [0.1, 0.9])) == pytest.approx(np.ptp(result.interval(0.8)), 0.3)
