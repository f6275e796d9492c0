"""Breaks across several axes, and functions that a plane fits exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import pmbq
from pmbq.gp.draws import Draws
from pmbq.model import cuts
from pmbq.model.boxes import boxes_around
from pmbq.model.hyperparameters import complete
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.surrogate import Surrogate
from pmbq.targets.integral import Integral
from tests import oracles

NORMAL = np.array([False, True])
QUIET = {"random_seed": 0, "progressbar": False}


def points(rng, count):
    return np.array([rng.random(count), rng.normal(size=count)])


def in_random_boxes(rng, nodes, count):
    """Which nodes each box holds, drawn as the docs say and apart from pmbq's own code."""
    shares = np.array([nodes[0], stats.norm.cdf(nodes[1])])
    faces = np.vstack([shares, 1 - shares]) < rng.random((count, 4, 1))
    used = rng.random((count, 4)).argsort(1) < rng.choice([2, 3], (count, 1), p=[0.75, 0.25])
    return (faces | ~used[..., None]).all(1)


def chance_of(partition, sides):
    return ((sides == partition).all(1) | (sides != partition).all(1)).mean()


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_a_partitions_chance_is_that_of_random_surfaces(seed):
    rng = np.random.default_rng(seed)
    nodes, thetas = points(rng, 7), rng.standard_normal((200_000, 5))
    sides, boxed = thetas @ cuts.features(nodes, NORMAL) > 0, in_random_boxes(rng, nodes, 100_000)
    first = sides[np.ptp(sides.astype(int), axis=1).argmax()]
    cut = cuts.cut_like(first, nodes, NORMAL)
    chance = (2 * chance_of(first, sides) + chance_of(first, boxed)) / 3
    assert cut.log_chance == pytest.approx(np.log(chance), abs=1.5)
    assert chance_of(first, cuts.heights(cut.draws(NORMAL, 48), nodes) > 0) == 1


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_the_weights_of_boxes_add_up_to_their_chance(seed):
    rng = np.random.default_rng(seed)
    held = in_random_boxes(rng, nodes := points(rng, 5), 200_000)
    inside = held[np.ptp(held.astype(int), axis=1).argmax()]
    edges, weights = boxes_around(inside, nodes, NORMAL, rng)
    assert weights.sum() == pytest.approx((held == inside).all(1).mean(), rel=0.15, abs=2e-4)
    assert (((edges[:, :2, None] < nodes) & (nodes < edges[:, 2:, None])).all(1) == inside).all()


def test_two_limits_at_once_are_found_and_measured():
    def f(x):
        return (2 + np.sin(x[0] + x[1])) * (x[0] > 0.3) * (x[1] < 0.6)

    result, truth = (
        pmbq.integrate(f, [(0, 1)] * 2, 36, **QUIET),
        integrate.dblquad(lambda b, a: f([a, b]), 0.3, 1, 0, 0.6)[0],
    )
    low, high = result.interval()
    assert low < truth < high
    assert high - low < 0.1 * truth
    # A curved surface would round the corner off.
    assert result.predict([[0.34, 0.56]])[0] == pytest.approx(f([0.34, 0.56]), rel=0.15)


def test_a_plane_is_given_up_as_soon_as_a_value_leaves_it():
    quadrature = pmbq.Quadrature((0, 1), random_seed=0)
    quadrature.tell(x := np.linspace(0, 0.7, 30), x)
    quadrature.ask()
    quadrature.tell([0.9], [3.0])
    assert 0.7 < quadrature.ask() < 0.9


def test_the_moments_across_a_cut_agree_with_a_fine_grid():
    nodes = points(rng := np.random.default_rng(0), 30)
    surface = cuts.hyperparameters(np.array([[0.0, -0.5, 1.0, 0.7, 0.0, 0.8]]), NORMAL)
    y = np.sin(2 * nodes[0] + nodes[1]) + 2 * (cuts.heights(surface, nodes)[0] > 0)
    specification = Specification.read([(0, 1), stats.norm()])
    problem = Problem.build(specification, specification.read_data(nodes.T, y))
    lengthscale = np.array([0.8, 2.0])
    draws = complete(Draws(surface, lengthscale=lengthscale[None], kernel=np.array([1])))
    (rule,) = Integral().linearised(Surrogate(problem, draws), rng).functional.each

    def correlation(a, b):
        same = (cuts.heights(surface, a).T > 0) == (cuts.heights(surface, b) > 0)
        return same * oracles.profile("Matern52", np.abs(a.T[:, None] - b.T) / lengthscale).prod(2)

    def rule_of(count):
        middles = (np.arange(count) + 0.5) / count
        return np.array(np.meshgrid(middles, stats.norm.ppf(middles))).reshape(2, -1)

    fine, coarse, gram = rule_of(300), rule_of(50), correlation(nodes, nodes)
    mean = oracles.classical(gram, correlation(nodes, fine).mean(1), 1, y, 1.0)[0]
    double = correlation(coarse, coarse).mean()
    sd = y.std() * oracles.classical(gram, correlation(nodes, coarse).mean(1), double, y, 1.0)[1] ** 0.5
    assert rule.mean == pytest.approx(mean, abs=0.3 * sd)
    assert 0.9 < rule.sd / sd < 1.3


def test_a_threshold_across_two_inputs_is_found_and_measured():
    result = pmbq.integrate(lambda x: np.cos(x[0]) + 2 * (x.sum() > 1.5), [stats.norm()] * 2, 36, **QUIET)
    truth, (low, high) = np.exp(-0.5) + 2 * stats.norm.sf(1.5 / 2**0.5), result.interval()
    assert low < truth < high
    assert high - low < 0.08 * truth
    assert "across the inputs" in result.methods()
    assert result.predict([[1.0, 1.0], [0.5, 0.5]])[0] == pytest.approx(
        [np.cos(1) + 2, np.cos(0.5)], abs=0.05
    )


def test_a_product_of_powers_is_exact():
    powers, X = np.array([2, -1, 0.5]), np.random.default_rng(0).lognormal(0, 0.9, (40, 3))
    result = pmbq.from_data(X, np.prod(X**powers, axis=1), [stats.lognorm(0.3)] * 3, **QUIET)
    truth, (low, high) = np.exp(0.3**2 / 2 * powers @ powers), result.interval()
    assert low < truth < high
    assert high - low < 1e-6 * truth


@pytest.mark.parametrize(
    ("log_f", "truth"),
    [
        (lambda x: -250 * x, 1 / 250),
        (lambda x: 250 * (x - 1) + x * (1 - x), integrate.quad(lambda t: np.exp(-249 * t - t * t), 0, 1)[0]),
        (lambda x: -(((x - 0.4) / 0.02) ** 2) / 2, 0.02 * (2 * np.pi) ** 0.5),
    ],
)
def test_an_exponent_that_falls_by_hundreds_is_integrated_to_its_interval(log_f, truth):
    x = np.linspace(0, 1, 12)
    result = pmbq.from_data(x, np.exp(log_f(x)), (0, 1), **QUIET)
    low, high = result.interval()
    assert low < truth < high
    assert high - low < 1e-2 * truth


def test_a_plane_is_followed_far_into_a_tail():
    x = np.linspace(-2, 2, 10)
    result = pmbq.from_data(x, np.exp(6 * x), stats.norm(), **QUIET)
    assert result.mean == pytest.approx(np.exp(18), rel=0.05)
    assert "logarithm of the integrand was linear" in result.methods()


def test_a_question_allows_for_the_way_across_a_kink():
    X = stats.qmc.Sobol(2, rng=1).random(32)
    y = np.sin(X[:, 0]) + X[:, 1] ** 2 + 3 * np.maximum(X.sum(1) - 1.2, 0)
    result, truth = pmbq.from_data(X, y, [(0, 1)] * 2, **QUIET), 1 - np.cos(1) + 1 / 3 + 0.8**3 / 2
    for low, high in (result.interval(), result.under({"x0": (0, 1)}).interval()):
        assert low < truth < high


def test_a_factorial_design_is_not_taken_for_a_plane():
    corners = np.array(np.meshgrid(*[[0.0, 1.0]] * 4)).reshape(4, -1).T
    result = pmbq.from_data(corners, corners.sum(1), [(0, 1)] * 4, **QUIET)
    low, high = result.interval()
    assert low < 4 / 3 < 8 / 3 < high  # Σx² and Σ√x have the same values
