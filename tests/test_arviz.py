"""ArviZ takes the DataTree as it is, and its LOO and power-scaling agree with exact refits."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import pmbq
from tests import shown_results as shown
from tests.shown_results import NODES, VALUES

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz_(stats|plots)")

LOG_LENGTHSCALE = np.linspace(-3.5, 1.5, 401)
LOG_PRIOR = stats.norm(-1, 0.5).logpdf(LOG_LENGTHSCALE)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def log_marginal(x, y):
    """log p(y | lengthscale) on the grid, for Matérn 5/2 with a flat mean and the prior 1/amplitude."""
    r = 5**0.5 * np.abs(x[:, None] - x) / np.exp(LOG_LENGTHSCALE)[:, None, None]
    gram = (1 + r + r**2 / 3) * np.exp(-r)
    inverse, freedom = np.linalg.inv(gram), len(x) - 1
    total = inverse.sum((1, 2))
    misfit = inverse @ y @ y - (inverse @ y).sum(1) ** 2 / total
    determinants = np.linalg.slogdet(gram)[1] + np.log(total)
    return special.gammaln(freedom / 2) - (determinants + freedom * np.log(np.pi * misfit)) / 2


def refit(prior_power=1.0, likelihood_power=1.0):
    return special.softmax(prior_power * LOG_PRIOR + likelihood_power * log_marginal(NODES, VALUES))


@pytest.mark.slow
def test_loo_agrees_with_refitting_without_each_node():
    def log_evidence(rows):
        return special.logsumexp(LOG_PRIOR + log_marginal(NODES[rows], VALUES[rows]))

    rows = np.arange(len(NODES))
    exact = [log_evidence(rows) - log_evidence(np.delete(rows, row)) for row in rows]
    loo = shown.one_unknown().loo()
    np.testing.assert_allclose(loo.elpd_i, exact, atol=0.1)
    assert loo.elpd == pytest.approx(az.loo(shown.one_unknown().idata).elpd)


def test_with_fixed_hyperparameters_loo_is_the_prediction_of_a_refit():
    options = {"kernel": pmbq.Matern32(0.3, 5.0), "mean": 38.0, "noise": 0.4}
    result = shown.quiet_fit(NODES, VALUES, (0, 1), **options)
    loo, predicted = result.loo(), result.idata.posterior_predictive["y"]
    for row in (0, 4, 9):
        rest = shown.quiet_fit(np.delete(NODES, row), np.delete(VALUES, row), (0, 1), **options)
        (mean,), (sd,) = rest.predict(NODES[[row]])
        prediction = stats.norm(mean, np.hypot(sd, 0.4))
        assert float(loo.elpd_i[row]) == pytest.approx(prediction.logpdf(VALUES[row]), abs=1e-8)
        assert stats.kstest(predicted.sel(node=row).values.ravel(), prediction.cdf).pvalue > 1e-3


def test_reweighting_by_log_prior_gives_the_refit_under_a_narrower_prior():
    idata = shown.one_unknown().idata
    weights = special.softmax(2 * idata.log_prior["hyperparameters"].values.ravel())
    reweighted = weights @ np.log(idata.posterior["lengthscale"].values.ravel())
    narrower, original = refit(prior_power=3) @ LOG_LENGTHSCALE, refit() @ LOG_LENGTHSCALE
    assert abs(reweighted - narrower) < 0.25 * abs(narrower - original)


def distance(p, q):
    """The cumulative Jensen-Shannon distance of two lengthscale posteriors, from the farther side."""
    width = np.gradient(np.exp(LOG_LENGTHSCALE))
    seen = (p.cumsum() > 1e-3) & (p.cumsum() < 1 - 1e-3)  # as far as a thousand draws reach

    def between(P, Q):
        P, Q = P[seen], Q[seen]
        divergence = P * np.log2(2 * P / (P + Q)) + Q * np.log2(2 * Q / (P + Q))
        return np.sqrt(divergence @ width[seen] / ((P + Q) @ width[seen]))

    return max(between(p.cumsum(), q.cumsum()), between(1 - p.cumsum(), 1 - q.cumsum()))


@pytest.mark.parametrize("part", ["prior", "likelihood"])
def test_sensitivity_agrees_with_refitting_under_a_changed_power(part):
    exact = distance(refit(), refit(**{f"{part}_power": 1.01})) / np.log2(1.01)
    found = shown.one_unknown().sensitivity().loc["lengthscale[x]", part]
    assert found == pytest.approx(exact, rel=0.3)


def test_sensitivity_selects_variables_and_names_the_choices():
    assert list(shown.example().sensitivity("integral").index) == ["integral"]
    with pytest.raises(ValueError, match=r"choose among .*'lengthscale'"):
        shown.example().sensitivity("length")


@pytest.mark.parametrize("kernel", [pmbq.ExpQuad(0.2, 5.0), [pmbq.Matern52(0.3), pmbq.Matern32(0.3)]])
def test_without_a_free_hyperparameter_nothing_depends_on_the_prior(kernel):
    table = shown.quiet_fit(NODES, VALUES, (0, 1), kernel=kernel).sensitivity()
    assert (table["prior"] == 0).all()
    assert np.isfinite(table["likelihood"]).all()


# With fixed hyperparameters the conditional moments are constants, and ArviZ remarks on that.
@pytest.mark.filterwarnings("ignore:Your data appears to have a single value", "ignore::RuntimeWarning:arviz")
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning", "ignore:Estimated shape parameter")
@pytest.mark.parametrize("fit", [shown.example, shown.classical])
@pytest.mark.parametrize(
    "name", ["summary", "loo", "plot_dist", "plot_trace", "plot_pair", "plot_forest", "plot_loo_pit"]
)
def test_arviz_takes_the_datatree_as_it_is(fit, name):
    with az.rc_context({"plot.max_subplots": 100}):  # all pairs of eight variables are over ArviZ's 40
        assert getattr(az, name)(fit().idata) is not None


def test_arviz_summarises_the_same_distribution():
    result = shown.example()
    row = az.summary(result.idata, var_names="integral", round_to="none").loc["integral"]
    assert row["mean"] == pytest.approx(result.mean, abs=0.15 * result.sd)


def test_the_datatree_survives_netcdf_with_its_names(tmp_path):
    idata = shown.two_inputs().idata
    idata.to_netcdf(tmp_path / "draws.nc")
    read = xr.load_datatree(tmp_path / "draws.nc")
    assert read.equals(idata)
    assert list(read.posterior["axis"].values) == [shown.AWKWARD_NAME, "_size"]
    assert {"log_likelihood", "log_prior", "posterior_predictive"} <= set(read.children)


@pytest.mark.parametrize("y", [[1.0], [1.0, 2.0], [1.0, 1.0, 1.0]])
def test_too_little_to_leave_one_out_is_said_plainly(y):
    result = shown.quiet_fit(NODES[: len(y)], y, (0, 1), kernel=pmbq.Matern52(0.3))
    assert "integral" in result.idata.posterior
    with pytest.raises(ValueError, match="Add evaluations"):
        result.loo()


def test_prior_draws_have_the_stated_mean_and_covariance():
    x = np.array([10.0, 10.0, 11.0, 14.0])
    quadrature = pmbq.Quadrature((10, 15), kernel=pmbq.Matern12(2.0, 3.0), mean=7.0, noise=5.0, random_seed=0)
    draws = quadrature.sample_prior(x, draws=2000)
    np.testing.assert_allclose(draws.mean(0), 7, atol=0.25)
    np.testing.assert_allclose(np.cov(draws.T), 9 * np.exp(-np.abs(x[:, None] - x) / 2), atol=0.9)


def test_prior_draws_follow_the_seed_and_spend_nothing():
    quadrature = pmbq.Quadrature({"a": (0, 1), "b": stats.gamma(2)}, random_seed=0)
    points = {"a": [0.1, 0.5, 0.9], "b": [1.0, 2.0, 3.0]}
    first = quadrature.sample_prior(points, draws=1)
    assert first.shape == (1, 3)
    np.testing.assert_array_equal(first, quadrature.sample_prior(points, draws=1))
    assert (first != quadrature.sample_prior(points, draws=1, random_seed=1)).all()
    assert len(quadrature.y) == len(quadrature.pending) == 0
    with pytest.raises(ValueError, match="whole number"):
        quadrature.sample_prior(points, draws=0)
