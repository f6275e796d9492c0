"""NUTS, the kernel weights and the mixture, against brute force."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbq
from pmbq.fit import nuts
from pmbq.fit.density import Density
from pmbq.fit.laplace import find_modes, starting_points
from pmbq.fit.skew import Skew
from pmbq.fit.tuning import Tuning
from pmbq.inputs.interpreted import INTERPRETED
from pmbq.model.members import Break, Member
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from tests import oracles

# Kernels and budgets here are not chosen to suit the data.
pytestmark = pytest.mark.filterwarnings("ignore:The (model does not fit|estimate has not settled)")

X = np.array([0.02, 0.13, 0.31, 0.42, 0.55, 0.71, 0.83, 0.97])
Y = np.abs(X - 0.35) ** 1.5 + 0.3 * np.sin(5 * X)
NAMES = ["ExpQuad", "Matern52", "Matern32", "Matern12"]


def prior():
    return pm.LogNormal.dist(-1, 0.5)


def brute_force(name, log_median, log_sd):
    """Log weights, means and scales of the Student t's on a grid of lengthscales."""
    rows = []
    for z in np.linspace(-6, 5, 221):
        gram, means, double = oracles.on_unit_interval(name, X, np.exp(log_median + log_sd * z))
        mean, variance, log_det, misfit = oracles.classical(gram + 8e-14 * np.eye(8), means, double, Y, 1.0)
        rows.append((-0.5 * (z**2 + log_det + 7 * np.log(misfit)), mean, np.sqrt(abs(variance) * misfit / 7)))
    return np.array(rows).T


def assert_same_distribution(result, log_weights, means, scales):
    quantiles = result.quantile([0.025, 0.2, 0.5, 0.8, 0.975])
    exact = stats.t.cdf(quantiles[:, None], 7, means, scales) @ special.softmax(log_weights)
    assert np.all(np.abs(exact - [0.025, 0.2, 0.5, 0.8, 0.975]) < [0.007, 0.02, 0.02, 0.02, 0.007])


def test_the_mixture_under_a_users_prior():
    result = pmbq.from_data(X, Y, (0, 1), kernel=pmbq.Matern52(prior()), random_seed=1)
    assert_same_distribution(result, *brute_force("Matern52", -1, 0.5))


def test_the_kernel_weights_and_the_averaged_mixture():
    kernels = [getattr(pmbq, name) for name in NAMES]
    results = [pmbq.from_data(X, Y, (0, 1), kernel=kernels, random_seed=seed) for seed in range(2, 6)]
    grids = [brute_force(name, np.log(0.4), np.hypot(1, 1)) for name in NAMES]
    exact = special.softmax([special.logsumexp(grid[0]) for grid in grids])
    assert np.sort(exact)[-3] > 0.05  # the case is no walkover
    weights = np.mean([list(each.kernel_weights.values()) for each in results], axis=0)
    assert weights == pytest.approx(exact, abs=0.01)
    assert_same_distribution(result := results[0], *np.hstack(grids))
    assert sum(result.variance_split.values()) == pytest.approx(result.sd**2)


def test_fixed_kernels_are_weighted_exactly():
    result = pmbq.from_data(X, Y, (0, 1), kernel=[pmbq.Matern32(0.5, 0.4), pmbq.Matern52(0.3, 0.3)], mean=0.0)
    grams = (
        0.16 * oracles.on_unit_interval("Matern32", X, 0.5)[0],
        0.09 * oracles.on_unit_interval("Matern52", X, 0.3)[0],
    )
    exact = special.softmax([stats.multivariate_normal.logpdf(Y, cov=gram) for gram in grams])
    assert list(result.kernel_weights.values()) == pytest.approx(exact, rel=1e-6)


MEMBERS = [
    Member(0),
    Member(1, "log", 1),
    Member(2, "curved", 2, (Break("kink", 1, -0.5, 0.5),)),
    Member(3, "none", 2, (Break("jump", 0, 0.4, 0.41),)),
]


@pytest.mark.parametrize("noise", [None, "infer"])
@pytest.mark.parametrize("member", MEMBERS)
def test_the_default_density_and_its_gradient(member, noise):
    rng = np.random.default_rng(member.kernel)
    nodes = np.column_stack([rng.random(9), rng.normal(size=9)])
    y = np.exp(2 * np.sin(nodes @ [3, 1]))
    specification = Specification.read([(0, 1), stats.norm()], noise=noise)
    density = Density(Problem.build(specification, specification.read_data(nodes, y)), member)
    positions = 0.7 * density.prior_draws[:3]

    def exact(draw):
        g, slope = y / y.std(), np.ones(9) / y.std()
        if member.warp == "log":
            g, slope = np.log(y) / np.log(y).std(), 1 / y / np.log(y).std()
        if member.warp == "curved":
            t, bend = (y - y.min()) / np.ptp(y), draw["curvature"]
            g = np.log1p(bend * t) / (0.3 * np.log1p(bend))
            slope = bend / (1 + bend * np.maximum(t, np.sort(t)[1] / 2)) / (0.3 * np.log1p(bend)) / np.ptp(y)
        scores = np.column_stack([(nodes[:, 0] - 0.5) * 12**0.5, nodes[:, 1]])
        scatter = draw["noise"] ** 2 * (
            0.15 + 0.85 * special.expit(scores @ draw["noise_slope"] - 2) / special.expit(-2)
        )
        gram = oracles.correlation(NAMES[member.kernel], draw, nodes, nodes) + draw["nugget"] ** 2 * np.eye(9)
        gram = draw["amplitude"] ** 2 * gram + np.diag(scatter)
        *_, log_det, misfit = oracles.classical(gram, np.zeros(9), 0, g, 1.0)
        return (
            -0.5 * (log_det + (misfit if noise else 8 * np.log(misfit))) + 8 * np.log(slope * y.std()).mean()
        )

    expected = list(map(exact, density.draws(positions).each()))
    assert density.log_density(positions) - density.log_prior(positions) == pytest.approx(expected, rel=1e-6)
    steps = 1e-4 * np.eye(density.dim)
    slopes = (density.log_density(positions[0] + steps) - density.log_density(positions[0] - steps)) / 2e-4
    assert density(positions[0].copy())[1] == pytest.approx(slopes, rel=1e-4, abs=1e-5)


def test_the_model_on_show_is_the_one_that_was_sampled():
    result = pmbq.from_data(X, Y, (0, 1), kernel=pmbq.Matern52(prior()), random_seed=1)
    model = result.model
    assert isinstance(model, pm.Model)
    outputs = model.replace_rvs_by_values([model["integral_mean"], model["likelihood"]])
    at = model.compile_fn(outputs, inputs=[model.rvs_to_values[model["lengthscale"]]], mode=INTERPRETED)
    mean, likelihood = at({"lengthscale_log__": np.log([0.4])})
    exact, _, log_det, misfit = oracles.classical(*oracles.on_unit_interval("Matern52", X, 0.4), Y, 1.0)
    assert mean == pytest.approx(exact)
    assert likelihood == pytest.approx(-0.5 * (log_det + 7 * np.log(misfit / Y.var())))


def test_a_fit_inside_a_users_model_leaves_it_and_the_prior_alone():
    distribution = prior()
    with pm.Model() as model:
        result = pmbq.from_data(X, Y, (0, 1), kernel=pmbq.Matern52(distribution), random_seed=1)
        assert "lengthscale" in result.model.named_vars
    assert not model.named_vars
    assert distribution.name is None


@pytest.mark.slow
def test_priors_are_in_the_users_units():
    kernel = pmbq.Matern32(pm.Uniform.dist([900, 0.04], [1100, 0.05]), pm.Uniform.dist(5e6, 6e6))
    nodes = np.column_stack([2000 * X, 0.1 * X[::-1] ** 2])
    options = {"mean": pm.Normal.dist(-3e6, 1e3), "noise": pm.Uniform.dist(10, 11), "random_seed": 0}
    drawn = pmbq.from_data(nodes, 1e7 * Y, [(0, 2000), (0, 0.1)], kernel=kernel, **options).idata.posterior
    assert drawn["lengthscale"].mean(["chain", "draw"]).values == pytest.approx([1000, 0.045], rel=0.1)
    assert float(drawn["amplitude"].mean()) == pytest.approx(5.5e6, rel=0.1)
    assert float(drawn["noise"].mean()) == pytest.approx(10.5, rel=0.01)
    assert (float(drawn["mean"].mean()), float(drawn["mean"].std())) == pytest.approx((-3e6, 1e3), rel=0.15)


def test_the_tuning_finds_a_normals_covariance_from_few_draws():
    rng = np.random.default_rng(0)
    root = np.eye(6) + 0.3 * rng.standard_normal((6, 6))
    z = rng.standard_normal((120, 6)) @ root.T
    gradients = -np.linalg.solve(root @ root.T, z.T).T
    factor = Tuning.within(Skew.none(6)).learnt(z, gradients, 0.5, 0.8).normal.factor
    # The draws' own covariance would be off by about a fifth.
    assert np.linalg.svd(np.linalg.solve(root, factor), compute_uv=False) == pytest.approx(1, abs=0.1)


def test_a_skew_leans_away_from_a_wall_and_keeps_the_density():
    def log_density(x):  # a log-gamma, whose wall is on the right, beside a normal
        return x[:, 0] - np.exp(x[:, 0]) - x[:, 1] ** 2 / 2

    skew = Skew.measured(log_density, np.zeros(2), np.eye(2))
    assert skew.tilt[0] < -0.3
    assert skew.tilt[1] == pytest.approx(0)
    u = np.column_stack([np.linspace(-30, 30, 6001), np.zeros(6001)])
    positions, log_jacobian = skew.positions(u)
    assert np.exp(log_density(positions) + log_jacobian).sum() / 100 == pytest.approx(1)
    assert skew.coordinates(positions) == pytest.approx(u, abs=1e-9)


def test_the_compiled_density_in_skewed_coordinates_has_its_jacobian_and_gradient():
    specification = Specification.read((0, 1), pmbq.Matern52())
    density = Density(Problem.build(specification, specification.read_data(X, Y)), Member(0))
    skew = Skew(np.array([0.1, -0.2]), np.array([[0.5, 0], [0.2, 0.4]]), np.array([0.6, -0.8]))
    centre, factor, z = np.array([0.3, 0.1]), np.array([[1.2, 0.3], [-0.1, 0.7]]), np.array([0.4, -0.9])
    at = density.whitened(centre, factor, skew)
    position, log_jacobian = skew.positions(centre + factor @ z)
    assert at(z)[0] == pytest.approx(density(position)[0] + log_jacobian)
    differences = [(at(z + step)[0] - at(z - step)[0]) / 2e-4 for step in 1e-4 * np.eye(2)]
    assert at(z)[1] == pytest.approx(differences, rel=1e-4)


def test_chains_that_share_a_tuning_have_its_mass_matrix():
    """This rests on how nutpie sets its first mass matrix."""
    specification = Specification.read((0, 1), pmbq.Matern52())
    density = Density(Problem.build(specification, specification.read_data(X, Y)), Member(0))
    normal = find_modes(density, starting_points(density, None))[0].normal
    starts = normal.colour(np.array([[1e-3, 2.0], [1.5, -1e-4], [0.1, 0.1], [-1.0, 0.02]]))
    chains, _ = nuts.sample(
        density, Tuning(Skew.none(2), normal, step_size=0.5), starts, 200, np.random.default_rng(0)
    )
    statistics = dict(zip(nuts.STATISTICS, chains.statistics.mean(1).T, strict=True))
    assert statistics["step_size"] == pytest.approx(0.5, rel=0.03)
    assert np.all((statistics["n_steps"] > 3) & (statistics["n_steps"] < 8))
    assert not chains.diverged
