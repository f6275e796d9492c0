"""Evidences of posteriors with several modes, and of hierarchies, against exact values."""

import math
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import pmbq
from benchmarks import evidence_problems
from pmbq.evidence import symmetry
from pmbq.evidence.atlas import Atlas
from pmbq.evidence.climb import climb, has_way_round
from pmbq.evidence.funnel import Funnel
from pmbq.evidence.pymc_joint import PyMCJoint
from pmbq.evidence.recharting import top_moments
from pmbq.evidence.selection import select
from pmbq.evidence.terms import Terms
from pmbq.evidence.trend import unwarp, warp
from pmbq.fit.laplace import Normal
from pmbq.gp.trend import Quadratic
from pmbq.inputs.interpreted import INTERPRETED

QUIET = {"random_seed": 1, "progressbar": False}
ORDERED = pm.distributions.transforms.ordered
CENTRES, SDS, SHARES = np.array([[1.5, 0.3], [-0.8, -2.0]]), np.array([[0.15], [0.25]]), np.array([0.3, 0.7])


def assert_right(result, truth, within):
    assert abs(result.mean - truth) < min(4 * result.sd, within)
    assert result.sd < within


def each_island(x, more=0.0):
    return np.log(SHARES) + stats.norm.logpdf(x, CENTRES, np.hypot(SDS, more)).sum(1)


def islands(x):
    return special.logsumexp(each_island(x))


def test_a_tolerance_does_not_hide_a_mirror_image():
    def log_likelihood(a):
        return stats.norm.logpdf(a * a, 4, 0.1)

    result = pmbq.evidence(log_likelihood, stats.norm(0, 3), atol=0.01, **QUIET)
    half = integrate.quad(lambda a: math.exp(log_likelihood(a)) * stats.norm.pdf(a, 0, 3), 1.5, 2.5)[0]
    assert_right(result, math.log(2 * half), 0.005)
    assert result.stop_reason == "tolerance" and "1 symmetric image" in repr(result.diagnostics)
    drawn = result.sample_posterior(500, random_seed=0)["posterior"]["x"]
    assert float((drawn > 0).mean()) == pytest.approx(0.5, abs=0.04)
    np.testing.assert_allclose(result.predict([-2.02, 2.02]).mean, log_likelihood(2.02), atol=0.01)


def test_a_coefficient_far_smaller_than_its_prior_is_not_its_own_mirror_image():
    centre, sd, prior_sd = np.array([0.3, 0.8]), np.array([0.02, 0.3]), np.array([1000.0, 1.0])
    priors = [stats.norm(0, each) for each in prior_sd]
    result = pmbq.evidence(lambda x: stats.norm.logpdf(x, centre, sd).sum(), priors, **QUIET)
    assert_right(result, stats.norm.logpdf(centre, 0, np.hypot(sd, prior_sd)).sum(), 0.01)


def test_mirror_images_far_closer_than_the_priors_width_both_count():
    def log_likelihood(a):
        return -0.5 * ((a * a - 0.09) / 0.006) ** 2

    half = integrate.quad(lambda a: math.exp(log_likelihood(a)) * stats.norm.pdf(a, 0, 1000), 0.2, 0.4)[0]
    assert_right(pmbq.evidence(log_likelihood, stats.norm(0, 1000), **QUIET), math.log(2 * half), 0.02)


@pytest.mark.slow
def test_an_island_that_a_climb_has_misplaced_finds_its_mode():
    problem = evidence_problems.islands(5, [0.55, 0.45], 0.35, 2)
    with warnings.catch_warnings(action="ignore", category=pmbq.QuadratureWarning):
        result = pmbq.evidence(problem.log_likelihood, problem.priors, **QUIET)
    assert result.mean == pytest.approx(problem.truth, abs=0.1)


def test_unlike_modes_are_found_before_a_tolerance_ends_the_run(tmp_path):
    priors, masses = [stats.norm(0, 2)] * 2, each_island(np.zeros(2), 2.0)
    result = pmbq.evidence(islands, priors, atol=0.05, **QUIET)
    assert_right(result, special.logsumexp(masses), 0.025)
    drawn = result.sample_posterior(1000, random_seed=0)["posterior"]["x0"]
    assert float((drawn > 0.5).mean()) == pytest.approx(special.softmax(masses)[0], abs=0.02)

    # Through a file in the middle of each errand, the search is the same.
    run = pmbq.Evidence(priors, **QUIET)
    for count in range(32):
        run.tell([node := run.ask()], [islands(node)])
        if count % 7 == 1:
            run.save(tmp_path / "run.nc")
            run = pmbq.load(tmp_path / "run.nc", progressbar=False)
    np.testing.assert_array_equal(run.X, result.X[:32])


@pytest.mark.slow
def test_a_tolerance_does_not_end_the_search_where_ridges_give_false_leads():
    beacons = np.array([[-2.0, 0.4], [0.3, 0.93], [2.0, 1.2]])

    def log_likelihood(x):
        distances = np.linalg.norm(x[..., None, :] - beacons, axis=-1)
        return stats.norm.logpdf([3.19, 1.79, 2.3], distances, 0.1).sum(-1)

    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 401)] * 2), -1)
    truth = special.logsumexp(log_likelihood(grid) + stats.norm.logpdf(grid, 0, 2).sum(-1)) + math.log(
        0.02**2
    )
    priors = [stats.norm(0, 2)] * 2
    result = pmbq.evidence(log_likelihood, priors, budget=200, atol=0.1, random_seed=0, progressbar=False)
    assert_right(result, truth, 0.05)
    assert result.stop_reason == "tolerance"


@pytest.mark.slow
def test_the_search_ends_in_batches_and_where_the_likelihood_fails():
    def log_likelihood(x):
        return math.nan if x[0] < -1 else stats.norm.logpdf(x, 1, 0.2).sum()

    options = {"atol": 0.05, "batch_size": 6, "max_failures": 30, "budget": 150}
    result = pmbq.evidence(log_likelihood, [stats.norm(0, 2)] * 2, **options, **QUIET)
    assert_right(result, 2 * stats.norm.logpdf(1, 0, math.hypot(2, 0.2)), 0.025)
    assert result.stop_reason == "tolerance" and result.failures > 0


def test_the_interval_allows_for_a_mode_that_no_node_could_have_seen():
    nodes = CENTRES[0] + SDS[0] * 1.5 * np.random.default_rng(0).standard_normal((24, 2))
    given = {"X": nodes, "y": [islands(each) for each in nodes], "budget": len(nodes)}
    with pytest.warns(pmbq.QuadratureWarning, match="search for other modes has not ended"):
        result = pmbq.evidence(islands, [stats.norm(0, 2)] * 2, **given, **QUIET)
    assert result.mean == pytest.approx(each_island(np.zeros(2), 2.0)[0], abs=0.01)
    assert result.interval()[1] > result.mean + math.log(2)


def test_a_curved_ridge_is_told_from_two_peaks():
    ends = np.array([[-2.0, 4], [2, 4]])

    def ridge(points):
        return -0.5 * (points[:, 1] - points[:, 0] ** 2) ** 2

    def peaks(points):
        return -0.5 * ((points[:, None] - ends) ** 2).sum(2).min(1)

    assert has_way_round(ridge, ends, 0.25, -0.5)
    assert not has_way_round(peaks, ends, 0.25, -0.5)


def test_a_climb_does_not_leap_over_a_narrow_peak():
    def height(points):
        return np.maximum(-0.5 * ((points - [0.5, 0]) ** 2).sum(1) / 0.1**2, -15 - 0.01 * points[:, 0] ** 2)

    assert height(climb(height, np.zeros(2), 0.25, lambda point, level: False, 0.0).centre[None])[0] > -3


def test_the_islands_and_their_images_count_each_place_once():
    swap = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
    normals = Normal(np.array([1.0, 0.2]), np.diag([0.5, 0.7])), Normal(np.array([-1.0, -2]), 0.6 * np.eye(2))
    atlas = Atlas(normals, np.array([0.6, 0.4]), 1.0, Funnel.none(2), symmetry.generated(swap[None]))
    grid = np.stack(np.meshgrid(*[np.linspace(-12, 12, 401)] * 2), -1).reshape(-1, 2)
    grid += [0.011, 0.002]  # off the mirror itself
    total = 0.0
    for origin in atlas.origins:
        latent = atlas.latent(grid + origin)[atlas.owns(grid + origin)]
        total += np.exp(stats.norm.logpdf(latent).sum(1) + atlas.locate(latent).log_volume).sum() * 0.06**2
    assert 2 * total == pytest.approx(1, abs=0.005)


def test_a_climb_reaches_a_peak_of_another_shape_in_few_evaluations():
    peak, seen = stats.multivariate_normal([9, -4, 2], [[2, 0.9, 0], [0.9, 1, 0], [0, 0, 0.3]]), []

    def height(points):
        seen.extend(points)
        return np.atleast_1d(peak.logpdf(points))

    top = climb(height, np.zeros(3), 0.25, lambda point, level: False, 0.0)
    assert peak.logpdf(top.centre) > peak.logpdf(peak.mean) - 1 and len(seen) < 35


def test_a_search_by_few_nodes_does_not_collapse_into_a_plane():
    rng, island = np.random.default_rng(0), Normal(np.zeros(12), np.eye(12))
    for _ in range(10):
        covariance = top_moments(island.colour(rng.standard_normal((27, 12))), island)[1]
        island = Normal(island.centre, island.factor @ np.linalg.cholesky(covariance))
    assert np.linalg.cond(island.factor) < 10  # with the plain covariance, it is in the hundreds


def test_the_warp_of_the_values_can_be_undone():
    heights = np.array([-300, -5, 0, 2, 40.0])
    np.testing.assert_allclose(unwarp(warp(heights, 0.1), 0.1), heights, atol=1e-12)


def test_the_terms_of_an_unknown_noise_are_found_and_none_for_a_ripple():
    rng = np.random.default_rng(0)
    (nodes, others), design = rng.normal(size=(2, 90, 4)), rng.normal(size=(3, 8))

    def regression(x):
        return stats.norm.logpdf(x[:, 1:] @ design, 1.0, np.exp(0.4 + x[:, :1])).sum(1)

    def base(x):
        return np.vstack([x.T, np.ones(len(x))])

    empty = Terms(np.empty((0, 4), int), np.zeros(4, bool), nodes)
    rest = np.full(90, 30.0), base(nodes), Quadratic().basis(nodes.T), None
    assert select(empty, np.sin(nodes.sum(1)), *rest) is None
    terms = Terms(select(empty, regression(nodes), *rest).terms, empty.positive, nodes)
    slopes = np.linalg.lstsq(np.vstack([terms(nodes), base(nodes)]).T, regression(nodes))[0]
    np.testing.assert_allclose(
        slopes @ np.vstack([terms(others), base(others)]), regression(others), rtol=1e-6
    )


def test_a_hierarchys_funnel_is_read_from_its_graph():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 3, 5), pm.HalfCauchy("tau", 2)
        theta = pm.Normal("theta", mu + np.array([0, 10]), 3 * tau)
    joint = PyMCJoint(model)
    mu, tau, theta = pm.draw([mu, tau, theta], 50, random_seed=0, mode=INTERPRETED)
    latent = joint.reference.to_standard(np.c_[mu, np.log(tau), theta])
    funnel = Funnel(*map(np.array, joint.structure.funnel))
    straight = funnel.straighten(latent)
    np.testing.assert_allclose(
        straight[:, 2:], (theta - mu[:, None] - [0, 10]) / (3 * tau[:, None]), atol=1e-5
    )
    np.testing.assert_allclose(funnel.bend(straight), latent, atol=1e-9)
    scales = 3 * tau[:, None] / joint.reference.unit[2:]
    np.testing.assert_allclose(funnel.log_volume(latent), np.log(scales).sum(1), atol=1e-6)


def test_a_mixtures_labels_switch_in_all_its_variables_at_once():
    with pm.Model() as model:
        pm.Dirichlet("w", np.ones(3))
        pm.Normal("mu", shape=3)
        pm.HalfNormal("sd")
    joint = PyMCJoint(model)
    (family,) = joint.structure.relabellings
    assert len(symmetry.generated(np.array(family))) == 6
    point = np.array([[0.3, -1.0, 1, 2, 3, 0.5]])
    before, after = (joint.constrain(each) for each in (point, symmetry.apply(np.array(family[1]), point)))
    for name in ("w", "mu"):
        np.testing.assert_allclose(after[name], before[name][:, [0, 2, 1]])
    assert after["sd"] == before["sd"]


def test_exchangeable_components_are_in_order_once_in_k_factorial():
    with pm.Model() as model:
        pm.Normal("mu", pm.Normal("centre"), [2.0] * 4, shape=(2, 4), transform=ORDERED)
    structure = PyMCJoint(model).structure
    assert (structure.log_prior_mass, structure.log_prior_mass_sd) == (pytest.approx(-2 * math.log(24)), 0)


@pytest.mark.slow
def test_unlike_components_are_in_order_as_often_as_the_prior_says():
    with pm.Model() as model:
        pm.Normal("mu", [-1, 0.5], [1, 2], transform=ORDERED)
    structure = PyMCJoint(model).structure
    assert (
        abs(structure.log_prior_mass - stats.norm.logcdf(1.5 / 5**0.5))
        < 3 * structure.log_prior_mass_sd
        < 0.005
    )


@pytest.mark.slow
@pytest.mark.parametrize("order", [{}, {"transform": ORDERED, "initval": [-1, 1]}], ids=["free", "ordered"])
def test_a_mixture_has_one_evidence_whether_ordered_or_not(order, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-2, 2], 60))
    with pm.Model() as model:
        weights, means = pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", 0, 3, shape=2, **order)
        pm.NormalMixture("y", weights, means, 1.0, observed=y)
    mu, w = np.linspace(-4, 4, 81), np.linspace(0.0125, 0.9875, 40)[:, None, None, None]
    each, prior = stats.norm.pdf(y, mu[:, None]), stats.norm.logpdf(mu, 0, 3)
    grid = np.log(w * each + (1 - w) * each[:, None]).sum(-1) + prior + prior[:, None]

    result = pmbq.evidence(model, checkpoint=tmp_path / "run.nc", **QUIET)
    assert_right(result, special.logsumexp(grid) + math.log(0.025 * 0.1**2), 0.005)
    axes = pmbq.plot_integrand(result)
    assert [ax.get_xlabel() for ax in axes] == ["w[0]", "mu[0]", "mu[1]"]
    assert 0 < axes[0].lines[0].get_xdata().min() < axes[0].lines[0].get_xdata().max() < 1
    loaded = pmbq.load(tmp_path / "run.nc").result()
    np.testing.assert_array_equal(loaded.predict(result.X), result.predict(result.X))
    assert pmbq.plot_integrand(loaded)[0].get_xlabel() == "w[0] (simplex scale)"
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize(("centred", "seed"), [(False, 1), (True, 1), (False, 3)])  # τ² runs wild in the last
def test_five_of_the_eight_schools(centred, seed):
    y, sd = np.array([[28.0, 8, -3, 7, -1], [15, 10, 16, 11, 9]])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=5) if centred else mu + tau * pm.Normal("eta", shape=5)
        pm.Normal("y", theta, sd, observed=y)

    def marginal(tau):
        return stats.multivariate_normal.pdf(y, cov=25 + np.diag(sd**2 + tau**2)) * stats.halfcauchy.pdf(
            tau, 0, 5
        )

    truth = math.log(integrate.quad(marginal, 0, 500, epsabs=0, points=[1, 5, 20])[0])
    assert_right(pmbq.evidence(model, budget=140, **QUIET | {"random_seed": seed}), truth, 0.05)
