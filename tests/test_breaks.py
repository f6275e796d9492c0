"""Jumps, kinks, unexplored regions and aliasing: the interval must hold, and be the model's own."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pmbq
from benchmarks.hard_cases import CASES
from pmbq.design.probes import largest_gap
from pmbq.inputs.measures import as_measure
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.model.unexplored import Unexplored

QUIET = {"random_seed": 0, "progressbar": False}


def covers(result, truth):
    low, high = result.interval()
    return low <= truth <= high


@pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")
@pytest.mark.parametrize("name", ["twenty-periods", "kink-in-tail", "unseen-half"])
def test_the_interval_holds(name):
    assert covers(CASES[name](0), CASES[name].truth)


@pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")
def test_a_step_is_found_and_named():
    result = CASES["step"](0)
    assert covers(result, CASES["step"].truth)
    assert np.ptp(result.interval()) < 0.005 * result.mean
    assert any(
        "jumps or turns sharply near x" in each and "0.36" in each for each in result.diagnostics.findings
    )


@pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")
@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 109])  # with the second, a stretch could squeeze the zeros together
def test_a_rare_outbreak_keeps_its_noise_and_the_sd_of_a_share(seed):
    result, share = CASES["outbreak"](seed), CASES["outbreak"].truth
    assert result.idata["posterior"]["noise"].median() > 0.1
    assert result.sd == pytest.approx(math.sqrt(share * (1 - share) / 60), rel=0.5)
    assert result.mean == pytest.approx(share, abs=3 * result.sd)


def test_coin_flips_have_the_sd_of_their_mean_and_print_their_noise():
    result = CASES["coin-flips"](0)
    assert result.sd == pytest.approx(result.y.std() / math.sqrt(60), rel=0.4)
    assert "inferred sd" in str(result)


@given(st.integers(0, 99))
def test_a_break_beyond_the_nodes_agrees_with_simulating_it(seed):
    rng = np.random.default_rng(seed)
    nodes = np.column_stack([rng.uniform(0.2, 0.7, 8), rng.uniform(-0.5, 1, 8)])
    specification = Specification.read([(0, 1), stats.norm()])
    prior = Unexplored.of(Problem.build(specification, specification.read_data(nodes, nodes.sum(1))))

    # Breaks at even quantiles of each axis, of which those among the nodes are ruled out.
    places, point = (np.arange(2000) + 0.5) / 2000, np.array([rng.random(), rng.normal()])
    ranks, rank = (np.stack([x[..., 0], stats.norm.cdf(x[..., 1])], -1) for x in (nodes, point))
    low, high = places[:, None] < ranks.min(0), places[:, None] > ranks.max(0)
    chance = 0.3 / 2 / 2000 / (0.7 + 0.3 * (low | high).mean())
    variance = chance * (low * prior.step[0] ** 2 + high * prior.step[1] ** 2)
    mass = np.where(low, places[:, None], 1 - places[:, None])
    passed = (low & (rank < places[:, None])) | (high & (rank > places[:, None]))
    close = {"rel": 0.02, "abs": 0.01}
    assert prior.integral_variance(places).mean() == pytest.approx((variance * mass**2).sum(), **close)
    assert prior.variance(point[None])[0] == pytest.approx((variance * passed).sum(), **close)
    assert prior.reduction(point[None])[0] == pytest.approx((variance * passed * mass**2).sum(), **close)


def test_only_a_gap_that_holds_most_of_an_axis_is_unexplored():
    specification = Specification.read([(0, 1)] * 2)
    nodes = np.array([[0, 0], [1, 0.5], [0.1, 1], [0.9, 0.2]])
    prior = Unexplored.of(Problem.build(specification, specification.read_data(nodes, nodes.sum(1))))
    assert prior.outside == 0
    assert prior.mass[2] == pytest.approx([0.3, 0])
    deep, shallow, clear = prior.variance(np.array([[0.5, 0.75], [0.4, 0.75], [0.3, 0.75]]))
    assert (shallow, clear) == pytest.approx((deep / 3, 0))


def test_two_values_beyond_a_kink_leave_its_place_open():
    x = np.array([0.77, -1.05, -0.66, -0.03, 3.18, -0.94, -2.3, 1.56, 1.82, 3.26, -4, 0.42, 1.94])
    low, high = pmbq.from_data(x, 1 + x + 5 * np.maximum(x - 2, 0), stats.norm(), **QUIET).interval()
    assert low < CASES["kink-in-tail"].truth < high


def test_nuts_converges_at_a_pole_that_the_nodes_have_closed_in_on():
    result, truth = CASES["inner-pole"](2), CASES["inner-pole"].truth
    assert result.diagnostics.rhat <= 1.01
    assert result.mean == pytest.approx(truth, rel=1e-3)


def test_a_value_that_overflows_the_units_of_the_earlier_ones_is_taken_in():
    quadrature = pmbq.Quadrature((0, 1), random_seed=0)
    quadrature.tell([0.1, 0.2, 0.3, 0.6], [0, 0, 0, 1e-267])
    quadrature.ask()
    quadrature.tell([0.9], [0.5])
    quadrature.ask()
    with pytest.warns(pmbq.QuadratureWarning):
        history = quadrature.result().history
    assert np.isfinite(history.to_numpy()).all()


def test_the_largest_gap_is_the_corner_that_has_no_node():
    point, mass = largest_gap(
        as_measure([(0, 1)] * 2), np.array([[0, 0], [0, 1], [1, 0], [0.8, 0.8]]), np.random.default_rng(0)
    )
    assert point == pytest.approx([1, 1], abs=0.01)
    assert mass == pytest.approx(0.125, abs=0.01)  # the triangle above the line through (0, 1) and (0.8, 0.8)


def test_a_tolerance_waits_for_both_tails_however_smooth_f_seems():
    result = pmbq.integrate(lambda x: 3 + x, stats.norm(), 40, rtol=1e-2, **QUIET)
    assert result.stop_reason == "tolerance"
    assert len(result.y) <= 16
    assert min(-result.X.min(), result.X.max()) > 2.5


def test_the_diagnostics_say_how_much_lies_outside_the_nodes():
    x = np.linspace(0.1, 0.5, 8)
    diagnostics = pmbq.from_data(x, np.sin(x), (0, 1), kernel=pmbq.Matern52(1.0), **QUIET).diagnostics
    assert diagnostics.outside_nodes == pytest.approx(0.6)
    assert "60% of the measure lies outside" in repr(diagnostics)
    with pytest.warns(pmbq.QuadratureWarning, match="All nodes lie outside"):
        pmbq.from_data(x + 1, np.sin(x), (0, 1), kernel=pmbq.Matern52(1.0), **QUIET)


def test_an_exact_fit_has_finite_diagnostics_and_leaks_no_numpy_warning():
    x = np.linspace(0, 1, 60)
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.from_data(x, x, (0, 1), **QUIET)
    assert "nan" not in repr(result.diagnostics)
    assert result.mean == pytest.approx(0.5, abs=1e-6)


def test_a_value_that_dwarfs_all_earlier_ones_leaks_no_numpy_warning():
    run = pmbq.Quadrature((0, 1), **QUIET)
    run.tell([0.1, 0.3, 0.5, 0.6], [1e-300, 3e-300, 2e-300, 4e-300])
    run.tell(run.ask(), 1.0)
    assert 0 < run.ask() < 1
