"""Discrete axes, constants and copulas, against SciPy's own sums and closed forms."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from scipy import special, stats

import pmbq
from pmbq.inputs.measures import as_measure

QUIET = {"random_seed": 0, "progressbar": False}
DICE = {"a": stats.randint(1, 4), "b": stats.bernoulli(0.2)}
ROUGH = np.array([[3.0, -1.0], [4.0, 1.5], [-5.0, 9.0]])
CHANCES = np.outer([1 / 3] * 3, [0.8, 0.2])


def fixed(lengthscale=2.0, amplitude=1.0):
    return {"kernel": pmbq.ExpQuad(lengthscale, amplitude), **QUIET}


def rough(a, b):
    return ROUGH[a - 1][b]  # which takes integers only


@pytest.mark.parametrize(
    ("given", "oracle"),
    [
        (stats.poisson(6), stats.poisson(6)),
        (stats.poisson(1e6), stats.poisson(1e6)),
        (stats.nbinom(2, 0.01), stats.nbinom(2, 0.01)),
        (stats.skellam(2, 7, loc=0.5), stats.skellam(2, 7, loc=0.5)),
        (stats.Binomial(n=12, p=0.3), stats.binom(12, 0.3)),
        (stats.rv_discrete(values=([0.5, 2, 40], [0.2, 0.7, 0.1])), None),
        (pm.Poisson.dist(4000), stats.poisson(4000)),
        (pm.DiscreteUniform.dist(-3, 8), stats.randint(-3, 9)),
        (pm.Categorical.dist([0.2, 0.0, 0.8]), stats.rv_discrete(values=([0, 2], [0.2, 0.8]))),
        (pm.Bernoulli.dist(0.01), stats.bernoulli(0.01)),
    ],
)
def test_a_discrete_axis_has_its_distributions_moments(given, oracle):
    (axis,), oracle = as_measure(given).axes, oracle or given
    assert axis.masses @ axis.values == pytest.approx(oracle.mean(), rel=1e-9)
    assert axis.unit == pytest.approx(oracle.std(), rel=1e-7)
    levels = np.array([0.011, 0.31, 0.77, 0.995])
    assert axis.values[axis.rows_at(special.ndtri(levels))].tolist() == oracle.ppf(levels).tolist()


def test_a_mode_far_from_the_others_is_found():
    (axis,) = as_measure(pm.ZeroInflatedPoisson.dist(0.3, 900)).axes
    assert axis.masses @ axis.values == pytest.approx(270)


def test_f_receives_integers_and_constants():
    calls = []

    def f(n, k, scale, steps):
        calls.append((type(n), type(k), scale, type(steps)))
        return scale * math.exp(-k * n / 6)

    inputs = {"n": stats.poisson(6), "k": stats.uniform(1, 1), "scale": 3.0, "steps": np.int64(7)}
    result = pmbq.integrate(f, inputs, 20, **fixed([4.0, 2.0]))
    truth = stats.uniform(1, 1).expect(lambda k: 3 * np.exp(6 * np.expm1(-k / 6)))
    assert set(calls) == {(int, float, 3.0, int)}
    assert abs(result.mean - truth) < min(3 * result.sd, 2e-3)
    assert list(result.X) == list(inputs) and result.X["n"].dtype == np.int64
    assert "scale: fixed at 3" in repr(result) and "scale = 3 and steps = 7" in result.methods()
    held = result.under({"n": 4, "scale": 3.0})
    assert held.mean == pytest.approx(4.5 * (math.exp(-2 / 3) - math.exp(-4 / 3)), abs=5e-3)
    with pytest.raises(ValueError, match=r"'scale' was 3\.0 in every evaluation"):
        result.under({"scale": 2.0})


def test_a_mixed_measure_has_the_moments_of_classical_quadrature():
    rng, counts = np.random.default_rng(0), stats.binom(5, 0.3)
    X = np.column_stack([rng.integers(6, size=9), 2 * rng.random(9)])
    y = np.sin(X.sum(1))
    result = pmbq.from_data(X, y, [counts, (0, 2)], mean=0.0, **fixed([1.5, 0.7]))

    grid, weights = np.polynomial.legendre.leggauss(40)
    points = np.array(list(itertools.product(range(6), grid + 1)))
    weights = np.outer(counts.pmf(range(6)), weights).ravel()

    def kernel(a, b):
        return np.exp(-(((a[:, None] - b) / [1.5, 0.7]) ** 2).sum(-1) / 2)

    solved = np.linalg.solve(kernel(X, X), z := kernel(X, points) @ weights)
    assert result.mean == pytest.approx(solved @ y, rel=1e-7)
    assert result.sd**2 == pytest.approx(weights @ kernel(points, points) @ weights - solved @ z, rel=1e-6)


def test_a_space_that_runs_out_gives_exact_answers():
    result = pmbq.integrate(rough, DICE, 50, rtol=1e-6, **QUIET)
    truth = (ROUGH * CHANCES).sum()
    assert (len(result.y), result.stop_reason) == (6, "exhausted")
    assert result.interval() == pytest.approx((truth, truth), abs=1e-13)
    variance = result.estimate(pmbq.Variance()).interval()
    assert variance == pytest.approx([((ROUGH - truth) ** 2 * CHANCES).sum()] * 2, rel=1e-12)
    assert result.estimate(pmbq.Probability(above=3)).mean == pytest.approx(1 / 3, abs=1e-12)
    assert result.estimate(pmbq.Quantile([0.1, 0.5, 0.95])).mean == pytest.approx([-5, 3, 9], abs=1e-12)
    assert result.under({"b": stats.bernoulli(0.5)}).mean == pytest.approx(ROUGH.mean(), abs=1e-12)
    alone = (ROUGH @ [0.8, 0.2]).var() / variance[0]
    assert result.estimate(pmbq.Sobol("first")).mean["a"] == pytest.approx(alone, abs=2e-3)


def test_a_map_has_a_cell_for_each_combination():
    result = pmbq.integrate(rough, DICE, **fixed(0.3, 5.0))
    cells = pmbq.plot_integrand(result)[0].collections[0].get_array()
    assert cells.data == pytest.approx(ROUGH.T)
    pyplot.close("all")


def test_equal_values_everywhere_are_an_exact_answer_too():
    result = pmbq.integrate(lambda x: 0.0, stats.bernoulli(0.4), **QUIET)
    assert result.mean == 0 and result.sd < 1e-20


def test_batches_and_failures_use_up_a_space_without_a_repeat():
    def f(a, b):
        return math.nan if (a, b) == (2, 1) else rough(a, b)

    with ThreadPoolExecutor(2) as pool:
        options = {"executor": pool, "asynchronous": True, "max_failures": 1}
        result = pmbq.integrate(f, DICE, 20, **options, **fixed(0.3, 5.0))
    assert (len(result.X.drop_duplicates()), len(result.y), result.failures) == (5, 5, 1)
    assert result.sd == pytest.approx(5 * CHANCES[1, 1], rel=0.3)


def test_ask_says_when_no_node_is_left():
    run = pmbq.Quadrature(stats.binom(5, 0.001), **fixed())
    assert isinstance(first := run.ask(), int)
    assert sorted([first, *run.ask(9)]) == [0, 1, 2, 3, 4]  # 5 has a negligible mass
    with pytest.raises(ValueError, match="no node is left"):
        run.ask()


def test_nodes_repeat_under_noise():
    rng = np.random.default_rng(1)
    result = pmbq.integrate(lambda a, b: rough(a, b) + rng.normal(), DICE, 40, noise=1.0, **fixed(0.3, 5.0))
    assert len(result.y) == 40 and result.stop_reason == "budget"
    assert result.sd == pytest.approx(40**-0.5, rel=0.05)  # that of the best allocation
    assert abs(result.mean - (ROUGH * CHANCES).sum()) < 3 * result.sd


def test_a_told_constant_must_be_the_measures():
    run = pmbq.Quadrature({"x": (0, 1), "scale": 3.0}, **fixed())
    run.tell(nodes := run.ask(2), [1.0, 2.0])
    run.tell([[0.5, 3.0]], [1.5])
    run.tell({"x": 0.25}, 1.2)
    assert len(run.y) == 4 and not len(run.pending)
    with pytest.raises(ValueError, match=r"is 2\.0, and the measure holds it at 3\.0"):
        run.tell(nodes.assign(scale=2.0), [1.0, 2.0])


def test_what_needs_continuous_inputs_says_so():
    with pytest.raises(ValueError, match="continuous priors"):
        pmbq.Evidence(stats.poisson(3))
    with pm.Model(), pytest.raises(ValueError, match="continuous inputs"):
        pmbq.integral("total", [0, 1], [1.0, 2.0], stats.poisson(3))


MARGINALS = {"a": stats.lognorm(0.3, scale=5), "b": stats.lognorm(0.2), "c": stats.uniform(2, 3)}


def test_a_copula_has_its_marginals_and_the_correlation_of_their_scores():
    measure = as_measure(
        pmbq.Correlated(MARGINALS | {"t": (0, 2), "k": 4}, {("a", "c"): 0.6, ("b", "a"): -0.3})
    )
    X = measure.to_physical(measure.from_unit_cube(stats.qmc.Sobol(4, rng=0).random(2**14)))
    shares = [each.cdf(x) for each, x in zip([*MARGINALS.values(), stats.uniform(0, 2)], X.T, strict=True)]
    wanted = [[1, -0.3, 0.6, 0], [-0.3, 1, 0, 0], [0.6, 0, 1, 0], [0, 0, 0, 1]]
    assert np.cov(special.ndtri(shares)) == pytest.approx(np.array(wanted), abs=3e-3)
    assert measure.mass == 2


def test_the_forms_of_a_correlation_agree():
    matrix = np.array([[1, 0.6, 0], [0.6, 1, 0.2], [0, 0.2, 1]])
    table = pd.DataFrame(matrix, list("abc"), list("abc")).loc[list("cab"), list("bca")]
    pairs = as_measure(pmbq.Correlated(MARGINALS, {("a", "b"): 0.6, ("c", "b"): 0.2}))
    assert all(pairs.matches(as_measure(pmbq.Correlated(MARGINALS, each))) for each in (matrix, table))
    assert pairs.correlation == pytest.approx(matrix)


def test_a_product_of_correlated_lognormals(tmp_path):
    inputs = pmbq.Correlated({name: MARGINALS[name] for name in "ab"}, {("a", "b"): 0.6})
    path = tmp_path / "run.nc"
    result = pmbq.integrate(lambda a, b: a * b, inputs, 16, checkpoint=path, warp="log", **fixed(8.0, 3.0))
    assert result.mean == pytest.approx(5 * math.exp((0.09 + 0.04 + 2 * 0.6 * 0.06) / 2), rel=1e-3)
    assert result.predict({"a": 6.0, "b": 1.1}).mean == pytest.approx(6.6, rel=1e-3)
    assert "Gaussian copula" in result.methods() and pmbq.load(path).measure.matches(result.measure)
    apart = result.under(pmbq.Correlated({name: MARGINALS[name] for name in "ba"}, -0.5))
    assert apart.mean == pytest.approx(5 * math.exp((0.09 + 0.04 - 0.06) / 2), rel=1e-3)
    with pytest.raises(ValueError, match="need independent inputs"):
        result.estimate(pmbq.Sobol())


def test_a_discrete_marginal_in_a_copula(tmp_path):
    inputs = pmbq.Correlated({"on": stats.bernoulli(0.3), "x": stats.norm()}, {("on", "x"): 0.7})
    run = pmbq.Quadrature(inputs, **fixed([1.0, 4.0], 3.0))
    result = run.run(lambda on, x: [0.0, x][on], 12)
    truth = 0.7 * stats.norm.pdf(special.ndtri(0.7))
    assert abs(result.mean - truth) < 3 * result.sd < 0.01
    run.save(tmp_path / "run.nc")
    assert pmbq.load(tmp_path / "run.nc").measure.matches(result.measure)


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        ({("a", "b"): 0.9, ("b", "c"): 0.9}, r"not positive definite.*\['a', 'b', 'c'\]"),
        ({("a", "b"): 1.0}, "not positive definite"),
        ({("a", "b"): np.nan}, "between -1 and 1"),
        ({("a", "b"): 0.5, ("b", "a"): 0.4}, "not symmetric"),
        ({("a", "z"): 0.5}, "not a pair of inputs"),
        ({("a", "t"): 0.5}, "'t' is an interval"),
        ({("a", "k"): 0.5}, "'k' is a constant"),
        (np.eye(2), "5 × 5"),
        (2 * np.eye(5), "covariance"),
    ],
)
def test_bad_correlations(correlation, message):
    with pytest.raises(ValueError, match=message):
        pmbq.Correlated(dict.fromkeys("abc", stats.norm()) | {"t": (0, 1), "k": 2}, correlation)
