"""Measures against exact moments and SciPy's own quantiles."""

import dataclasses
import json
import math
import time
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pmbq.inputs.measure import Measure
from pmbq.inputs.measures import MAX_AXES, as_measure

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)

COVARIANCE = np.array([[4.0, 0.0012, -30.0], [0.0012, 1e-6, 0.01], [-30.0, 0.01, 2500.0]])
MEAN = np.array([1.0, -2.0, 300.0])
CORRELATED = as_measure(
    stats.multivariate_normal(MEAN, stats.Covariance.from_cholesky(np.linalg.cholesky(COVARIANCE)))
)
MIXED = as_measure({"t": (2, 5), "u": stats.uniform(1, 4), "n": stats.norm(3, 2), "load": stats.lognorm(0.3)})


def expectation(measure, function):
    """Integrate through the table with a Gauss rule on each cell, which is exact for the cubic there."""
    knots = measure.axes[0].z
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(knots)[:, None] / 2
    z = (knots[:-1, None] + half * (1 + nodes)).ravel()
    inner = (half * weights).ravel() * stats.norm.pdf(z) @ function(measure.to_physical(z[:, None])[:, 0])
    ends = function(measure.to_physical([[-40], [40]])[:, 0])
    return inner + special.ndtr([knots[0], -knots[-1]]) @ ends


@pytest.mark.parametrize(
    ("spec", "form", "names", "kind", "mass"),
    [
        ((-3, 3), "scalar", ("x",), "integral", 6),
        ([0, 1], "scalar", ("x",), "integral", 1),
        (np.array([0, 2], dtype=np.float32), "scalar", ("x",), "integral", 2),
        ((np.array(0), np.int8(2)), "scalar", ("x",), "integral", 2),
        ([(0, 2)], "vector", ("x0",), "integral", 2),
        (np.array([[0, 2], [1, 4]]), "vector", ("x0", "x1"), "integral", 6),
        (stats.uniform(0, 5), "scalar", ("x",), "expectation", 1),
        ((stats.norm(), stats.Normal()), "vector", ("x0", "x1"), "expectation", 1),
        ({"b": [0, 2], "a": stats.Uniform(a=0, b=9)}, "named", ("b", "a"), "mixed", 2),
        (stats.multivariate_normal([0, 0]), "vector", ("x0", "x1"), "expectation", 1),
    ],
)
def test_forms(spec, form, names, kind, mass):
    measure = as_measure(spec)
    assert (measure.form, measure.names, measure.kind, measure.mass) == (form, names, kind, mass)
    assert not measure.correlated
    assert as_measure(measure) is measure


def test_attributes_of_mixed_axes():
    assert MIXED.descriptions == ("[2, 5]", "uniform[1, 5]", "norm(3, 2)", "lognorm(0.3)")
    assert_array_equal(MIXED.normal, [False, False, True, True])
    assert_array_equal(MIXED.unit, [3, 4, 2, 1])
    assert_array_equal(MIXED.origin, [2, 1, 3, 0])
    assert_allclose(MIXED.to_standard([[8, 0, 4, math.exp(0.6)]]), [[2, -0.25, 0.5, 2]], rtol=1e-9)
    assert MIXED.to_standard(np.empty((0, 4))).shape == MIXED.to_physical(np.empty((0, 4))).shape == (0, 4)


def test_a_measure_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        MIXED.form = "vector"
    for array in (CORRELATED.mixing, MIXED.axes[3].x):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("spec", "same"),
    [
        (stats.Normal(mu=1, sigma=2), stats.norm(1, scale=2)),
        (pm.Normal.dist(1, tau=0.25), stats.norm(loc=1, scale=2)),
        (pm.Uniform.dist(1, 3), stats.uniform(1, 2)),
        (
            pm.MvNormal.dist([1, 2], chol=[[2, 0], [1, 1]]),
            stats.multivariate_normal([1, 2], [[4, 2], [2, 2]]),
        ),
        (pm.Gamma.dist(3, 2), stats.gamma(3, scale=0.5)),
        (pm.SkewNormal.dist(mu=1e4, sigma=0.01, alpha=2), stats.skewnorm(2, 1e4, 0.01)),
        (pm.VonMises.dist(0, 2), stats.vonmises(2)),
        (pt.exp(pm.Normal.dist(0, 0.3)), stats.lognorm(0.3)),
        (stats.exp(stats.Normal()), stats.lognorm(np.float32(1))),
        (SimpleNamespace(to_pymc=lambda: pm.Exponential.dist(2)), stats.expon(scale=0.5)),
    ],
)
def test_spellings_of_one_distribution_match(spec, same):
    assert as_measure(spec).matches(as_measure(same))


def test_different_measures_do_not_match():
    specs = [(0, 1), [(0, 1)], {"x": (0, 1)}, (0, 2), stats.uniform(), stats.norm(), stats.gamma(4)]
    specs += [
        stats.gamma(4.001),
        stats.multivariate_normal([0, 0]),
        stats.multivariate_normal([0, 0], [[1, 0.1], [0.1, 1]]),
    ]
    measures = list(map(as_measure, specs))
    assert_array_equal([[one.matches(other) for one in measures] for other in measures], np.eye(len(specs)))


@pytest.mark.parametrize(
    "spec",
    [
        stats.gamma(0.3),
        stats.gamma(0.01),
        stats.beta(0.5, 0.5),
        stats.beta(0.1, 0.1),
        stats.triang(0.3),
        stats.laplace(2),
        stats.exponnorm(1.5),
        stats.lognorm(1),
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 3]), density=False),
    ],
)
def test_moments_through_the_table(spec):
    measure = as_measure(spec)
    assert expectation(measure, lambda x: x) == pytest.approx(spec.moment(1), rel=3e-8)
    assert expectation(measure, np.square) == pytest.approx(spec.moment(2), rel=3e-8)


class Parabola(stats.rv_continuous):
    def _pdf(self, x):
        return 3 * x**2


@pytest.mark.parametrize(
    ("spec", "function", "exact"),
    [
        (stats.lognorm(3), lambda x: np.log(x) ** 2, 9),
        (stats.t(3), np.abs, 2 * math.sqrt(3) / math.pi),
        (stats.cauchy(), lambda x: 1 / (1 + x**2), 0.5),
        (Parabola(a=0, b=1), np.square, 0.6),
        (
            stats.Mixture([stats.Normal(mu=-5), stats.Normal(mu=5)], weights=[0.3, 0.7]),
            lambda x: x + x**2,
            28,
        ),
        (pm.NormalMixture.dist([0.3, 0.7], [-3, 3], [1, 1]), lambda x: x + x**2, 11.2),
        (
            pm.Truncated.dist(pm.Gamma.dist(0.3, 1), upper=2),
            lambda x: x,
            0.3 * special.gammainc(1.3, 2) / special.gammainc(0.3, 2),
        ),
        (pm.VonMises.dist(1, 2), np.cos, math.cos(1) * special.i1(2) / special.i0(2)),
    ],
)
def test_exact_expectations(spec, function, exact):
    assert expectation(as_measure(spec), function) == pytest.approx(exact, rel=1e-7)


def test_gauss_hermite_gives_a_heavy_tailed_mean():
    z, weights = special.roots_hermitenorm(80)
    x = as_measure(stats.lognorm(3)).to_physical(z[:, None])[:, 0]
    assert weights @ x / weights.sum() == pytest.approx(math.exp(4.5), rel=1e-6)  # 3e-7 lies beyond z = 8


@quick
@given(st.lists(st.floats(-6, 6), min_size=4, max_size=4))
def test_the_maps_invert_each_other(point):
    assert_allclose(MIXED.to_standard(MIXED.to_physical([point])), [point], atol=1e-12)
    assert_allclose(CORRELATED.to_standard(CORRELATED.to_physical([point[:3]])), [point[:3]], atol=1e-10)


def test_edges_and_far_tails_are_clipped():
    measure = as_measure([stats.beta(2, 2), stats.gamma(4)])
    assert_allclose(measure.to_standard([[0, 0], [1, 1e300]]), [[-8, -8], [8, 8]], atol=0.02)


def test_a_node_outside_the_support_is_named():
    with pytest.raises(ValueError, match=r"Row 1, axis 'load': -1.0 is outside the support \[0, inf\]"):
        MIXED.to_standard([[0, 0, 0, 1], [0, 0, 0, -1]])
    with pytest.raises(ValueError, match=r"outside the support \[0, 1\]"):
        as_measure(pm.Beta.dist(2, 2)).to_standard([[1.001]])
    with pytest.raises(ValueError, match=r"give shape \(n, 4\)"):
        MIXED.to_physical([0, 0, 0, 0])


@quick
@given(st.floats(-1e12, 1e12), st.floats(1e-12, 1e3))
def test_new_nodes_never_touch_the_ends_of_an_interval(low, relative_width):
    high = low + relative_width * max(abs(low), 1e-8)
    measure = as_measure((low, high))
    first, last = measure.to_physical(measure.from_unit_cube([[0], [1]]))[:, 0]
    assert low < first < last < high


@pytest.mark.parametrize("spec", [stats.beta(0.1, 0.1), stats.gamma(0.01), stats.gamma(0.3, loc=1e5)])
def test_new_nodes_never_touch_the_edge_of_a_support(spec):
    measure = as_measure(spec)
    bounds = measure.search_bounds.T
    first, last = measure.to_physical(bounds)[:, 0]
    assert spec.support()[0] < first < last < spec.support()[1]
    assert_allclose(measure.to_standard([[first], [last]]), bounds, atol=1e-4)


def test_the_unit_cube_follows_the_measure():
    cube = np.tile([[0.01], [0.4], [0.9]], 4)
    laws = [stats.uniform(2, 3), stats.uniform(1, 4), stats.norm(3, 2), stats.lognorm(0.3)]
    expected = np.column_stack([law.ppf(cube[:, 0]) for law in laws])
    assert_allclose(MIXED.to_physical(MIXED.from_unit_cube(cube)), expected, rtol=1e-9)
    assert_array_equal(MIXED.from_unit_cube([[0] * 4, [1] * 4]), MIXED.search_bounds.T)
    assert_allclose(MIXED.search_bounds[1:3], [[1e-4, 1 - 1e-4], [-4.5, 4.5]])


def test_whitening_uses_the_symmetric_root():
    root = (CORRELATED.to_physical(np.eye(3)) - MEAN).T
    assert CORRELATED.correlated
    assert_allclose(root @ root.T, COVARIANCE, rtol=1e-10)
    assert_allclose(CORRELATED.unit, [2, 1e-3, 50])
    assert_allclose(root / CORRELATED.unit[:, None], root.T / CORRELATED.unit, rtol=1e-10)


@quick
@given(st.lists(st.floats(-3, 3), min_size=3, max_size=3))
def test_an_aligned_measure_keeps_the_users_kernel(exponents):
    lengthscale = 10.0 ** np.array(exponents)
    measure = CORRELATED.aligned(lengthscale)
    root = (measure.to_physical(np.eye(3)) - MEAN).T
    assert_allclose(root @ root.T, COVARIANCE, rtol=1e-9)
    X = MEAN + np.random.default_rng(0).normal(size=(6, 3)) * lengthscale
    in_x = np.sum((np.diff(X, axis=0) / lengthscale) ** 2, axis=1)
    in_z = np.sum((np.diff(measure.to_standard(X), axis=0) * measure.unit / lengthscale) ** 2, axis=1)
    assert_allclose(in_z, in_x, rtol=1e-5)
    assert measure.matches(CORRELATED)


def test_alignment_needs_correlation_and_positive_lengthscales():
    assert MIXED.aligned(np.ones(4)) is MIXED
    with pytest.raises(ValueError, match="3 positive"):
        CORRELATED.aligned([1, 0, 1])


@pytest.mark.parametrize("measure", [MIXED, CORRELATED, CORRELATED.aligned([1, 2, 3])])
def test_json_round_trip_is_exact(measure):
    copy = Measure.from_dict(json.loads(json.dumps(measure.to_dict(), allow_nan=False)))
    points = np.random.default_rng(0).normal(size=(20, measure.dim))
    assert copy.to_dict() == measure.to_dict()
    assert_array_equal(copy.to_physical(points), measure.to_physical(points))
    assert_array_equal(copy.unit, measure.unit)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ((1, 0), r"reversed; write \(0.0, 1.0\)"),
        ({"gap": (1, 1)}, "Axis 'gap': both bounds equal"),
        ([(0, 1), (0, np.nan)], "Axis 'x1'.*NaN"),
        ((0, np.inf), "infinite"),
        ((1e16, 1e16 + 2), "too narrow"),
        (stats.norm(1e16, 1), "too narrow"),
        ([(0, 1e-200)] * 2, "volume"),
        ((0, 1, 2), "2 bounds, not 3"),
        ([], "empty"),
        ({}, "empty"),
        ([stats.gamma(2)] * (MAX_AXES + 1), "51 axes"),
        (stats.multivariate_normal(np.zeros(MAX_AXES + 1)), "51 axes"),
        (stats.poisson(-3), "invalid parameters"),
        (pm.Poisson.dist(-3), "invalid parameters"),
        (stats.poisson([1, 2]), "several values"),
        (stats.zipf(1.5), "more than 100,000 values"),
        (pm.Multinomial.dist(3, [0.5, 0.5]), "multivariate"),
        ({"a": 3}, "Every input is a constant"),
        ({"a": (0, 1), "b": np.nan}, "Axis 'b'.*finite number"),
        (stats.norm([0, 1]), "several values"),
        (stats.Normal(mu=[0, 1]), "several values"),
        (pm.Normal.dist(shape=2), "several values"),
        (pm.MvNormal.dist(np.zeros((3, 2)), np.eye(2)), "several values"),
        (stats.dirichlet([1, 1]), "multivariate"),
        (pm.Dirichlet.dist([1, 1]), "multivariate"),
        ([stats.multivariate_normal([0, 0]), (0, 1)], "Axis 'x0'.*whole measure"),
        (pm.Flat.dist(), "improper"),
        (pm.CustomDist.dist(logp=lambda x: -(x**2)), "integrates to 1.77"),
        (pm.Censored.dist(pm.Normal.dist(), lower=0, upper=None), "point mass"),
        (pm.HurdleGamma.dist(0.5, 2, 1), "point mass"),
        (pt.clip(pm.Normal.dist(), 0, 1), "point mass"),
        (stats.gamma(2, loc=1e16), "float64"),
        (stats.lognorm(300), "cannot be computed"),
        (pm.Normal.dist(pm.Normal.dist()), "random or symbolic"),
        (pm.Gamma.dist(pm.HalfNormal.dist(), 1), "random or symbolic"),
        (pm.Gamma.dist(pt.dscalar(), 1), "random or symbolic"),
        (pm.Normal.dist() + pm.Gamma.dist(1, 1), "no density"),
        (stats.gamma(-1), "invalid parameters"),
        (stats.norm(0, 0), "invalid parameters"),
        (stats.Normal(sigma=-1), "invalid parameters"),
        (pm.Normal.dist(0, -1), "invalid parameters"),
        (pm.Gamma.dist(-1, 1), "invalid parameters"),
        (stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True), "singular"),
        (pm.MvNormal.dist([0, 0], [[1, 2], [2, 1]]), "not positive definite"),
        (pm.MvNormal.dist([0, 0], [[1, 0], [0.5, 1]]), "not symmetric"),
        (pm.MvNormal.dist([0, np.nan], np.eye(2)), "NaN"),
    ],
)
def test_bad_values(spec, message):
    with pytest.raises(ValueError, match=message):
        as_measure(spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (stats.norm, "not frozen"),
        (stats.gamma, "not frozen"),
        (stats.multivariate_normal, "not frozen"),
        (stats.Normal, r"Normal\(\.\.\.\)"),
        (pm.Normal, r"Normal\.dist"),
        ({1: (0, 1)}, "not a string"),
        ({"a": (0, None)}, "Axis 'a'.*not both numbers"),
        ({"a": "3"}, "Axis 'a'.*neither"),
        ((0, None), "neither"),
        ("normal", "neither"),
        (None, "neither"),
        (pt.constant(1.0), "not a distribution"),
    ],
)
def test_wrong_kinds_of_object(spec, message):
    with pytest.raises(TypeError, match=message):
        as_measure(spec)


def test_model_variables_are_refused_and_open_models_left_alone():
    with pm.Model() as model:
        load = pm.Normal("load")
        as_measure(pm.Gamma.dist(2, 1))
    assert list(model.named_vars) == ["load"]
    for spec in (load, 2 * load, pm.Normal.dist(load)):
        with pytest.raises(ValueError, match="'load' is a variable of a model"):
            as_measure(spec)


def test_linear_axes_are_cheap():
    spec = [(0, 1), stats.norm(1, 2), stats.uniform()]
    start = time.process_time()
    for _ in range(20):
        as_measure(spec)
    assert time.process_time() - start < 0.5


def test_a_truncated_new_style_distribution_is_continuous():
    measure = as_measure(stats.truncate(stats.Normal(), 0, 1))
    assert measure.to_physical([[0.0]])[0, 0] == pytest.approx(stats.truncnorm(0, 1).median())
