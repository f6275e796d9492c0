"""Log evidences against exact values, with real NUTS. The few fits are shared among tests."""

import io
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import pmbq
from pmbq.evidence.boundary import Boundary
from pmbq.evidence.proposal import Proposal
from pmbq.evidence.pymc_joint import PyMCJoint
from pmbq.gp import algebra
from pmbq.gp.functionals import WeightedSum
from pmbq.gp.trend import Quadratic
from pmbq.model.hyperparameters import complete
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Answer

QUIET = {"random_seed": 0, "progressbar": False}
PRIORS = {"a": stats.norm(0, 3), "b": (0, 2)}
NARROW = -1e5 + math.log(2 * math.pi * 0.03 * 0.005 / 2) + stats.norm.logpdf(1, 0, math.hypot(3, 0.03))


def narrow(a, b):
    """Near −1e5, and 100 times narrower than the prior on each axis."""
    return -1e5 - 0.5 * ((a - 1) / 0.03) ** 2 - 0.5 * ((b - 0.6) / 0.005) ** 2


def bump(x):
    return stats.norm.logpdf(x, 1, 0.2)


BUMP = stats.norm.logpdf(1, 0, math.hypot(2, 0.2))


def assert_right(result, truth, within):
    assert abs(result.mean - truth) < min(4 * result.sd, within)
    assert result.sd < within


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("evidence") / "run.nc"


@pytest.fixture(scope="module")
def result(path):
    return pmbq.evidence(narrow, PRIORS, budget=36, checkpoint=path, **QUIET)


@pytest.fixture(scope="module")
def stopped():
    return pmbq.evidence(bump, stats.norm(0, 2), budget=60, atol=0.02, vectorized=True, batch_size=2, **QUIET)


@pytest.fixture(scope="module")
def lost():
    with pytest.warns(pmbq.QuadratureWarning, match="no answer"):
        return pmbq.evidence(narrow, PRIORS, budget=9, **QUIET)


def test_a_narrow_posterior_far_below_zero(result):
    assert isinstance(result, pmbq.Result) and result.found
    assert_right(result, NARROW, 0.005)
    assert len(result.y) == 36 and result.stop_reason == "budget"
    assert result.history["mean"].iloc[-1] == result.mean
    assert float(result.idata["posterior"]["integral_mean"].mean()) == pytest.approx(result.mean, abs=1e-8)
    assert math.hypot(*result.diagnostics.error_sources.values()) == pytest.approx(result.sd)


def test_the_sampler_is_judged_by_log_z(result):
    posterior = result._posterior
    assert posterior.answer.mean == result.mean
    stuck = np.repeat(np.arange(4), len(posterior.answer.means) // 4) * posterior.answer.means.std()
    answer = replace(posterior.answer, means=posterior.answer.means + stuck)
    assert result.diagnostics.rhat < 1.05 < replace(posterior, answer=answer).health.rhat


def test_predict_gives_the_log_likelihood_and_disowns_what_is_far(result):
    mean, sd = result.predict({"a": [1.02, -5], "b": [0.604, 1.9]})
    assert mean[0] == pytest.approx(narrow(1.02, 0.604), abs=0.01)
    assert sd[0] < 0.01 and sd[1] == np.inf


def test_the_surrogates_peak_is_found_from_afar(result):
    density = result._density
    afar = density.sample(Proposal.around(np.full((1, 2), 2.0), 0.1), 64, np.random.default_rng(0))
    latent = density.problem.atlas.latent(density.peak(afar)[0][None])
    a, b = density.problem.joint.specification.to_physical(latent)[0]
    assert narrow(a, b) > narrow(1, 0.6) - 0.005


def test_parameter_draws_follow_the_posterior(result):
    table = az.summary(result.sample_posterior(500, random_seed=0), kind="stats", round_to="none")
    np.testing.assert_allclose(table["mean"], [1, 0.6], atol=0.003)
    np.testing.assert_allclose(table["sd"], [0.03, 0.005], rtol=0.06)


def test_it_prints_and_plots_as_a_log_evidence(result):
    assert repr(result).startswith("Log evidence: -100009.") and "uniform[0, 2]" in repr(result)
    assert "sd, in nats" in repr(result.diagnostics)
    assert "log joint density" in result.methods() and "closed-form" not in result.methods()
    for plot in (pmbq.plot_integral, pmbq.plot_history, pmbq.plot_integrand, pmbq.plot_acquisition):
        np.ravel(plot(result))[0].figure.savefig(io.BytesIO(), dpi=30)
    plt.close("all")


def test_it_answers_no_question_about_f(result):
    questions = (
        lambda: result.estimate(pmbq.Variance()),
        lambda: result.under({}),
        lambda: result.cumulative(0),
        lambda: result.sample_f(result.X),
    )
    for ask in questions:
        with pytest.raises(TypeError, match="sample_posterior"):
            ask()


def test_a_saved_run_is_the_same_run(result, path):
    loaded = pmbq.load(path, progressbar=False)
    assert isinstance(loaded, pmbq.Evidence)
    assert loaded.result().interval() == result.interval()
    np.testing.assert_array_equal(loaded.result().predict(result.X), result.predict(result.X))
    again = pmbq.evidence(lambda a, b: 1 / 0, PRIORS, budget=36, checkpoint=path, **QUIET)
    assert again.mean == result.mean


def test_each_kind_of_run_refuses_the_others_checkpoint(result, path, tmp_path):
    with pytest.raises(ValueError, match="run of an evidence"):
        pmbq.integrate(narrow, PRIORS, checkpoint=path, **QUIET)
    pmbq.Quadrature(PRIORS).save(other := tmp_path / "integral.nc")
    with pytest.raises(ValueError, match="run of an integral"):
        pmbq.evidence(narrow, PRIORS, checkpoint=other, **QUIET)


def test_a_failed_run_goes_on_as_if_it_had_not_failed(result, tmp_path):
    def failing_after(count):
        calls = iter(range(count))
        return lambda a, b: narrow(a, b) if next(calls, None) is not None else math.nan

    for count in (10, 3):
        with pytest.raises(pmbq.EvaluationError) as caught:
            pmbq.evidence(failing_after(count), PRIORS, checkpoint=tmp_path / "run.nc", **QUIET)
    np.testing.assert_array_equal(caught.value.quadrature.X, result.X[:13])


def test_it_stops_at_a_tolerance(stopped):
    assert stopped.stop_reason == "tolerance" and len(stopped.y) < 30
    assert_right(stopped, BUMP, 0.01)


def test_a_bayes_factor(result, stopped):
    factor = pmbq.bayes_factor(stopped, result)
    assert factor.mean == pytest.approx(stopped.mean - result.mean, abs=1e-8)
    assert factor.sd == pytest.approx(math.hypot(stopped.sd, result.sd), rel=0.05)
    assert abs(factor.mean - (BUMP - NARROW)) < 4 * factor.sd
    assert factor.ratio == math.inf and "the first model" in repr(factor)
    even = pmbq.bayes_factor(stopped, stopped)
    assert even.ratio_interval()[0] < 1 < even.ratio_interval()[1]
    assert even.model_probability(0.2) == pytest.approx(0.2)


def test_a_comparison_ranks_models_and_carries_their_errors(result, stopped):
    rough = replace(stopped, _answer=Answer(np.array([BUMP - 1.0]), np.array([0.3])))
    table = pmbq.compare({"far": result, "rough": rough, "bump": stopped}, prob=0.9)
    assert list(table.index) == ["bump", "rough", "far"]
    np.testing.assert_allclose(table["log_evidence"], [BUMP, BUMP - 1, NARROW], atol=0.01, rtol=0)
    np.testing.assert_allclose(table["probability"], [special.expit(1), special.expit(-1), 0], atol=0.003)
    ends = np.array(stats.norm.interval(0.9, -1, 0.3))
    for name, expected in (("log_bayes_factor", ends), ("probability", special.expit(ends))):
        np.testing.assert_allclose(
            table.loc["rough", [f"{name}_lower", f"{name}_upper"]], expected, atol=0.01
        )

    favoured = pmbq.compare({"rough": rough, "bump": stopped}, prior={"rough": 9, "bump": 1})
    assert favoured["probability"].iloc[0] == pytest.approx(9 / (9 + math.e), abs=0.003)
    assert favoured.loc["bump", "log_bayes_factor"] == pytest.approx(1, abs=0.01)

    factors, chances = pmbq.plot_compare(table)
    assert [each.get_text() for each in factors.get_yticklabels()] == list(table.index)
    np.testing.assert_allclose(chances.collections[0].get_segments()[1][:, 0], special.expit(ends), atol=0.01)
    plt.close("all")


def test_slips_in_a_comparison(result, lost):
    for error, message, arguments in [
        (TypeError, "give a dict", {"results": [result, result]}),
        (ValueError, "two or more", {"results": {"a": result}}),
        (TypeError, "'b' argument is a float", {"results": {"a": result, "b": 1.0}}),
        (ValueError, "'b' model's evidence is unknown", {"results": {"a": result, "b": lost}}),
        (ValueError, "positive number for each", {"results": {"a": result, "b": result}, "prior": {"a": 1}}),
    ]:
        with pytest.raises(error, match=message):
            pmbq.compare(**arguments)


def test_mass_that_is_not_found_gives_no_answer(lost, result):
    assert not lost.found and lost.sd == np.inf and lost.interval() == (-np.inf, np.inf)
    assert "no answer" in repr(lost) and "no answer" in repr(lost.diagnostics)
    for use in (lost.draws, lost.sample_posterior, lambda: pmbq.bayes_factor(result, lost)):
        with pytest.raises(ValueError, match="no answer"):
            use()
    with pytest.raises(ValueError, match="0 of the 8 evaluations"):
        pmbq.evidence(lambda x: -math.inf, (0, 1), budget=8, **QUIET)


@pytest.mark.parametrize("zero", [-math.inf, -1e10])
def test_a_likelihood_that_is_zero_from_its_mode_on(zero):
    truth = math.log(integrate.quad(lambda x: math.exp(bump(x)) * stats.norm.pdf(x, 0, 2), 1, 4)[0])
    cut = pmbq.evidence(lambda x: bump(x) if x > 1 else zero, stats.norm(0, 2), budget=32, **QUIET)
    assert_right(cut, truth, 0.02)
    assert cut.sample_posterior(100, random_seed=0)["posterior"]["x"].min() > 0.99
    assert cut.predict([0.5]).mean[0] == -np.inf


def test_a_mode_beyond_a_valley_widens_the_interval():
    def mirrored(x):
        return np.logaddexp(stats.norm.logpdf(x, 2, 0.1), stats.norm.logpdf(x, -2, 0.1))

    nodes = np.append(np.linspace(1.7, 2.3, 13), [-1.2, 0.4])
    with pytest.warns(pmbq.QuadratureWarning, match="another mode"):
        half = pmbq.evidence(mirrored, stats.norm(0, 2), budget=15, X=nodes, y=mirrored(nodes), **QUIET)
    lower, upper = half.interval()
    assert lower < math.log(2) + stats.norm.logpdf(2, 0, math.hypot(2, 0.1)) < upper


def test_a_curved_posterior_in_batches():
    def log_likelihood(x):
        return -((x[0] ** 2 - x[1]) ** 2) - (x[0] - 1) ** 2 / 100

    with ThreadPoolExecutor(2) as pool:
        curved = pmbq.evidence(log_likelihood, [stats.norm(0, 3)] * 2, budget=48, executor=pool, **QUIET)
    assert_right(curved, -2.259847, 0.02)
    # The PyMC model holds what the fit sampled, and no hyperparameter that it left out.
    assert ("skew" in curved.model.named_vars) == ("skew" in curved.idata["posterior"])


def test_a_pymc_model_with_a_hierarchy_a_vector_and_a_transform():
    y = np.array([[1.2, 0.7, 1.5], [-0.3, 0.1, 0.4]])
    with pm.Model(coords={"group": ["u", "v"]}) as model:
        tau = pm.LogNormal("tau", 0, 0.4)
        theta = pm.Normal("theta", 0, tau, dims="group")
        pm.Normal("y", theta[:, None], 0.5, observed=y)

    def marginal(tau):
        rows = stats.multivariate_normal(cov=0.25 * np.eye(3) + tau**2)
        return rows.pdf(y).prod() * stats.lognorm.pdf(tau, 0.4)

    found = pmbq.evidence(model, budget=50, batch_size=2, **QUIET)
    assert_right(found, math.log(integrate.quad(marginal, 0, 20)[0]), 0.03)
    assert list(found.X.columns) == ["tau_log__", "theta[0]", "theta[1]"]
    drawn = found.sample_posterior(100, random_seed=0)["posterior"]
    assert drawn["theta"].dims == ("chain", "draw", "group") and drawn["tau"].min() > 0
    assert float(drawn["theta"].sel(group="u").mean()) == pytest.approx(1.03, abs=0.06)


def test_a_simplex_keeps_its_mass_in_threads_and_processes():
    with pm.Model() as model:
        pm.Multinomial("counts", 9, pm.Dirichlet("p", [2.0, 1.0, 1.5]), observed=[4, 2, 3])
    density, grid = PyMCJoint(model).log_density, np.linspace(-5, 5, 61)
    a, b = (each.ravel() for each in np.meshgrid(grid, grid))
    with ThreadPoolExecutor(1) as pool:
        copy = pickle.loads(pickle.dumps(density))
        logs = pool.submit(copy, **{"p_simplex__[0]": a, "p_simplex__[1]": b}).result()
    truth = stats.dirichlet_multinomial.logpmf([4, 2, 3], [2.0, 1.0, 1.5], 9)
    assert special.logsumexp(logs) + 2 * math.log(grid[1] - grid[0]) == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda: pm.Poisson("k", 3), r"\['k'\] are discrete"),
        (lambda: pm.Flat("x"), "proper priors"),
        (lambda: pm.VonMises("angle", 0, 1), "is an angle"),
        (lambda: None, "no free variables"),
    ],
)
def test_models_that_have_no_such_evidence(add, message):
    with pm.Model() as model:
        add()
    with pytest.raises(ValueError, match=message):
        pmbq.evidence(model)


def test_slips_in_the_arguments(result):
    with pytest.raises(TypeError, match="and its priors"):
        pmbq.evidence(bump)
    with pytest.raises(TypeError, match="its own priors"):
        pmbq.evidence(pm.Model(), 100)
    with pytest.raises(ValueError, match="outside the prior"):
        pmbq.Evidence((0, 1)).tell([2.0], [0.0])
    with pytest.raises(ValueError, match="same node"):
        pmbq.Evidence((0, 1)).tell([0.2, 0.5, 0.5], [-np.inf, 0.0, 1.0])
    with pytest.raises(TypeError, match="second argument"):
        pmbq.bayes_factor(result, 1.0)


def test_the_integral_over_atoms_matches_dense_algebra():
    rng, trend = np.random.default_rng(0), Quadratic(shrinkage=2.0)
    nodes, atoms, values = rng.normal(size=(2, 12)), rng.normal(size=(2, 30)), rng.normal(size=12)
    weights = rng.dirichlet(np.ones(30))
    data = algebra.Observations(
        nodes, np.ones(2), values, np.full(12, 0.01), trend.basis(nodes), trend.precision(2), values, 0.0
    )
    shape = {"lengthscale": np.full((1, 2), 1.5), "kernel": np.zeros(1, int)}
    specification = pmbq.Evidence([stats.norm()] * 2)._state.specification.local(trend)
    problem = Problem(specification, data, np.arange(12), 0.0, 1.0, False, False)
    summary = Surrogate(problem, complete(shape), WeightedSum(atoms.T, weights)).summarise()

    both = np.hstack([nodes, atoms])
    basis = trend.basis(both)
    prior = np.exp(-((both.T[:, None] - both.T) ** 2).sum(-1) / 4.5)
    prior += (basis.T / (trend.precision(2) + 1e-7)) @ basis
    gain = np.linalg.solve(prior[:12, :12] + 0.01 * np.eye(12), prior[:12, 12:] @ weights)
    assert summary.mean[0] == pytest.approx(gain @ values, rel=1e-4)
    variance = weights @ prior[12:, 12:] @ weights - gain @ prior[:12, 12:] @ weights
    assert summary.variance[0] == pytest.approx(variance, rel=1e-4)


def test_a_proposals_volumes_integrate_a_density():
    proposal = Proposal.around(np.array([[-1.0, 0.0], [1.0, 0.5]]), 0.8)
    points, log_volume = proposal.sample(4096, np.random.default_rng(0))
    assert np.exp(log_volume + stats.norm.logpdf(points).sum(1)).sum() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("inside", [lambda x: x[:, 0] + x[:, 1] > 0.3, lambda x: (x**2).sum(1) < 2])
def test_boundaries_hold_the_true_share_within_their_spread(inside):
    rng = np.random.default_rng(0)
    nodes, points = rng.normal(size=(60, 2)), rng.normal(size=(4000, 2))
    shares = Boundary.fit(nodes, inside(nodes), 128, rng).inside(points).mean(1)
    assert abs(shares.mean() - inside(points).mean()) < 3 * shares.std() < 0.15
