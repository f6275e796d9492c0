"""The integral as a variable in a user's model, under plain `pm.sample`."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmbq
from pmbq.inputs.interpreted import INTERPRETED

pytestmark = pytest.mark.filterwarnings("ignore::numba.NumbaWarning")

TIMES = np.array([0.5, 1, 2, 4, 8, 12, 18, 24])
CURVE = 10 * (np.exp(-0.15 * TIMES) - np.exp(-0.9 * TIMES))
FIXED = {"kernel": pmbq.Matern32(6.0, 4.0), "mean": 0.0, "noise": 0.3}


def sample():
    return pm.sample(750, tune=400, chains=4, random_seed=0, progressbar=False, target_accept=0.9).posterior


@pytest.mark.slow
def test_with_nothing_downstream_it_agrees_with_from_data():
    alone = pmbq.from_data(TIMES, CURVE, (0, 24), kernel=pmbq.Matern52(), random_seed=0)
    with pm.Model():
        pmbq.integral("area", TIMES, CURVE, (0, 24))
        drawn = sample()
    assert stats.kstest(drawn["area"].values.ravel(), alone.cdf).statistic < 0.045
    lengthscales = (
        drawn["area_lengthscale"].values.ravel(),
        alone.idata.posterior["lengthscale"].values.ravel(),
    )
    assert stats.ks_2samp(*lengthscales).statistic < 0.08


@pytest.mark.slow
def test_two_integrals_share_a_users_variable_and_feed_a_regression():
    doses, responses = np.array([1.0, 2.0]), np.array([27.0, 55.0])
    with pm.Model():
        amplitude = pm.Uniform("amplitude", 3.99, 4.01)  # shared, and narrow enough for an exact answer
        options = FIXED | {"kernel": pmbq.Matern32(6.0, amplitude)}
        areas = [
            pmbq.integral(f"area{i}", TIMES, dose * CURVE, (0, 24), **options) for i, dose in enumerate(doses)
        ]
        pm.Normal("response", 0.5 * pm.math.stack(areas), 1.5, observed=responses)
        drawn = sample()
    for i, dose in enumerate(doses):
        before = pmbq.from_data(TIMES, dose * CURVE, (0, 24), **FIXED)
        precision = before.sd**-2 + (0.5 / 1.5) ** 2
        mean = (before.mean / before.sd**2 + 0.5 * responses[i] / 1.5**2) / precision
        assert float(drawn[f"area{i}"].mean()) == pytest.approx(mean, abs=0.08 * precision**-0.5)
        assert float(drawn[f"area{i}"].std()) == pytest.approx(precision**-0.5, rel=0.07)


def pull_on_the_dose(**options):
    """How the model's log density, less the dose's own prior, changes as the dose goes from 1 to 2."""
    with pm.Model() as model:
        dose = pm.Normal("dose", 1.5, 1)
        pmbq.integral("area", TIMES, dose * CURVE, (0, 24), **options)
    logp = model.compile_logp(mode=INTERPRETED)
    point = model.initial_point()
    return logp(point | {"dose": 2.0}) - logp(point | {"dose": 1.0})


def test_values_that_depend_on_parameters_need_a_choice():
    with pytest.raises(ValueError, match=r"feedback=True.*feedback=False"):
        pull_on_the_dose(**FIXED)
    assert pull_on_the_dose(feedback=False) == 0
    gram = (16 * pm.gp.cov.Matern32(1, 6.0))(TIMES[:, None]).eval(mode=INTERPRETED) + 0.09 * np.eye(8)
    exact = np.diff(stats.multivariate_normal.logpdf([CURVE, 2 * CURVE], cov=gram))[0]
    assert pull_on_the_dose(feedback=True, **FIXED) == pytest.approx(exact)
    with pytest.raises(ValueError, match="amplitude"):
        pull_on_the_dose(feedback=True)


def test_pm_data_can_be_changed_afterwards():
    with pm.Model() as model:
        pmbq.integral("area", TIMES, pm.Data("level", CURVE), (0, 24), **FIXED)
        pm.set_data({"level": CURVE[::-1]})
    expected = pmbq.from_data(TIMES, CURVE[::-1], (0, 24), **FIXED).mean
    assert model["area_mean"].eval(mode=INTERPRETED) == pytest.approx(expected)


def test_priors_get_names_of_their_own():
    with pm.Model() as model:
        pmbq.integral("area", TIMES, CURVE, (0, 24), mean=pm.Normal.dist(), noise=pm.HalfNormal.dist())
    assert {"area_level", "area_noise"} < {each.name for each in model.free_RVs}


class Elicited:
    """As a PreliZ distribution, which adds itself to any model in context and needs a name to."""

    def __init__(self, family, *parameters):
        self.family, self.parameters = family, parameters

    def to_pymc(self, name=None):
        if pm.Model.get_context(error_if_none=False) is None:
            return self.family.dist(*self.parameters)
        return self.family(name, *self.parameters)


def test_preliz_distributions_serve_as_priors_and_as_the_measure():
    kernel = pmbq.Matern52(Elicited(pm.Gamma, 40, 10), 1.0)
    with pm.Model() as model:
        measure, noise = Elicited(pm.Normal, 0, 1), Elicited(pm.HalfNormal, 0.1)
        pmbq.integral("area", [-1, 0, 1], [0.2, 1.0, 0.5], measure, kernel=kernel, noise=noise)
    assert {rv.name for rv in model.free_RVs} == {"area_lengthscale", "area_noise", "area_z"}
    drawn = pm.draw(model["area_lengthscale"], 400, random_seed=0, mode="FAST_COMPILE")
    assert drawn.mean() == pytest.approx(4, abs=0.1)


def test_misuse_is_named():
    with pytest.raises(TypeError, match=r"with pm\.Model"):
        pmbq.integral("area", TIMES, CURVE, (0, 24))
    with pm.Model():
        with pytest.raises(ValueError, match="one kernel"):
            pmbq.integral("area", TIMES, CURVE, (0, 24), kernel=[pmbq.Matern32, pmbq.Matern52])
        with pytest.raises(ValueError, match="index it"):
            pmbq.integral("area", TIMES, CURVE, (0, 24), noise=pm.HalfNormal("sd", shape=3))
        with pytest.raises(ValueError, match="equal"):
            pmbq.integral("area", TIMES, 0 * CURVE, (0, 24))


def test_the_gradient_through_an_observed_integral():
    rng = np.random.default_rng(0)
    nodes = np.column_stack([rng.random(9), rng.normal(size=9)])
    with pm.Model() as model:
        total = pmbq.integral("total", nodes, np.sin(nodes @ [3, 1]), [(0, 1), stats.norm()], noise="infer")
        pm.Normal("seen", total, 0.05, observed=0.2)
    logp, gradient = model.compile_logp(mode=INTERPRETED), model.compile_dlogp(mode=INTERPRETED)
    start = {name: rng.normal(0, 0.5, value.shape) for name, value in model.initial_point().items()}
    direction = {name: rng.normal(size=value.shape) for name, value in start.items()}
    ahead, behind = (logp({name: start[name] + h * direction[name] for name in start}) for h in (1e-5, -1e-5))
    flat = np.concatenate([each.ravel() for each in direction.values()])
    assert gradient(start) @ flat == pytest.approx((ahead - behind) / 2e-5, rel=1e-6)
