"""The model of several levels, against its covariance written out densely in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pmbq
from pmbq.design.guide import TargetGuide
from pmbq.design.levels import Batch, LevelledGuide, seen_at
from pmbq.fit.density import Density
from pmbq.fit.steering import Particles, Steering
from pmbq.gp.draws import Draws
from pmbq.inputs.data import Data
from pmbq.inputs.levels import Levels
from pmbq.model.hyperparameters import complete
from pmbq.model.levels import LevelledProblem
from pmbq.model.members import Member
from pmbq.model.problem import WARPS, Problem
from pmbq.model.specification import Specification
from pmbq.surrogate import Surrogate
from pmbq.targets.integral import Integral

MATERN52 = 1  # among the default kernels
RNG = np.random.default_rng(3)
LEVEL = RNG.permutation([0] * 14 + [1] * 9 + [2] * 6)
X = RNG.random((len(LEVEL), 2))
Y = 4 + np.sin(3 * X[:, 0] + X[:, 1]) * (1 + 0.1 * (2 - LEVEL)) + 0.2 * (2 - LEVEL) * X[:, 1] ** 2
NOISE = 0.004 * (LEVEL == 1)
_POINTS, _WEIGHTS = special.roots_sh_legendre(36)
GRID = np.stack(np.meshgrid(_POINTS, _POINTS), -1).reshape(-1, 2)
MASS = np.outer(_WEIGHTS, _WEIGHTS).ravel()
DRAW = {
    "lengthscale": [0.7, 1.1],
    "interaction": 0.8,
    "nugget": 0.01,
    "amplitude": 1.3,
    "level_coupling": [1.4, 0.8, 1.0],
    "level_error": [0.3, 0.1, 0.0],
    "level_nugget": [0.03, 0.002, 0.0],
    "level_smoothing": [1.5, 2.5],
    "level_interaction": 0.6,
}
OTHER = DRAW | {"level_coupling": [-0.3, 1.2, 1.0], "level_error": [0.6, 0.4, 0.0], "amplitude": 0.9}


class Dense:
    """Level l is ρ times level l + 1, plus a GP of its own and a constant. Values are in the user's units."""

    def __init__(self, draw, scale, y=Y, noise=NOISE, nodes=X, level=LEVEL):
        self.draw, self.scale, self.nodes, self.level = draw, scale, nodes, level
        self.trend = np.eye(3)[level]
        gram = self.covariance(nodes, level, nodes, level) + np.diag(self.white(level) + noise**2)
        self.inverse = np.linalg.inv(gram)
        self.precision = self.trend.T @ self.inverse @ self.trend
        self.constants = np.linalg.solve(self.precision, self.trend.T @ self.inverse @ y)
        self.residual = y - self.trend @ self.constants
        determinants = np.linalg.slogdet(gram)[1] + np.linalg.slogdet(self.precision)[1]
        self.log_likelihood = -(determinants + self.residual @ self.inverse @ self.residual) / 2

    def white(self, level):
        nuggets = np.array([*self.draw["level_nugget"][:2], self.draw["nugget"]])
        return (self.scale * self.draw["amplitude"] * nuggets[level]) ** 2

    def covariance(self, a, level_a, b, level_b):
        draw = self.draw

        def kernel(lengthscale, gamma):
            r = np.sqrt(5) * np.abs(a[:, None] - b) / lengthscale
            return (1 - gamma + gamma * (1 + r + r * r / 3) * np.exp(-r)).prod(2)

        # How much of each process, the finest last, is in each level.
        to_finest, loadings = [*draw["level_coupling"][:2], 1.0], np.eye(3)
        for level in (1, 0):
            loadings[level] += to_finest[level] / to_finest[level + 1] * loadings[level + 1]
        smoother = np.multiply(draw["lengthscale"], draw["level_smoothing"])
        own = kernel(smoother, draw["interaction"] * draw["level_interaction"]) / draw["level_interaction"]
        parts = [draw["level_error"][0] ** 2 * own, draw["level_error"][1] ** 2 * own]
        parts.append(kernel(draw["lengthscale"], draw["interaction"]))
        total = sum(np.outer(loadings[level_a, m], loadings[level_b, m]) * parts[m] for m in range(3))
        return (self.scale * draw["amplitude"]) ** 2 * total

    def posterior(self, points, level):
        level = np.broadcast_to(level, len(points))
        cross = self.covariance(points, level, self.nodes, self.level)
        rest = np.eye(3)[level] - cross @ self.inverse @ self.trend
        covariance = self.covariance(points, level, points, level) - cross @ self.inverse @ cross.T
        mean = self.constants[level] + cross @ self.inverse @ self.residual
        return mean, covariance + rest @ np.linalg.solve(self.precision, rest.T)


def _problem(noise=NOISE):
    specification = replace(Specification.read([(0, 1)] * 2), coarse_levels=(0, 1))
    return LevelledProblem.build(specification, Data(np.column_stack([X, LEVEL]), Y, noise))


def _surrogate(problem, *draws, warp="none"):
    columns = {name: np.array([each[name] for each in draws]) for name in DRAW}
    fixed = {"kernel": np.full(len(draws), MATERN52), "warp": np.full(len(draws), WARPS.index(warp))}
    return Surrogate(problem, Draws(complete(columns | fixed)))


@pytest.mark.slow
def test_the_likelihood_is_that_of_the_chain_of_levels():
    surrogate = _surrogate(problem := _problem(), DRAW, OTHER)
    found = problem.log_likelihood(surrogate.draws, surrogate.summarise())
    expected = [Dense(each, problem.scale).log_likelihood for each in (DRAW, OTHER)]
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-6)


@pytest.mark.parametrize("draw", [DRAW, OTHER])
def test_each_level_and_the_integral_have_the_dense_posterior(draw):
    problem, points = _problem(), RNG.random((5, 2))
    dense = Dense(draw, problem.scale)
    surrogate = Integral().linearised(_surrogate(problem, draw), RNG)
    mean, covariance = dense.posterior(GRID, 2)
    summary = surrogate.summarise()
    assert problem.shift + problem.scale * summary.mean[0] == pytest.approx(MASS @ mean, rel=1e-7)
    expected = MASS @ covariance @ MASS + dense.white(2) / (LEVEL == 2).sum()
    assert problem.scale**2 * summary.variance[0] == pytest.approx(expected, rel=1e-4)
    for level in range(3):
        mean, covariance = dense.posterior(points, level)
        found = seen_at(surrogate, level).predict(points)
        assert_allclose(problem.shift + problem.scale * found.mean[0], mean, rtol=1e-7)
        assert_allclose(problem.scale**2 * found.variance[0], covariance.diagonal(), rtol=1e-6)
        assert_allclose(problem.scale**2 * found.white_variance[0], dense.white(level), rtol=1e-6)


def test_the_integral_under_a_logarithm_is_that_of_the_dense_posterior():
    problem = _problem()
    dense = Dense(DRAW, problem.under("log").scale, np.log(Y), NOISE / Y)
    mean, covariance = dense.posterior(GRID, 2)
    f = MASS * np.exp(mean + (covariance.diagonal() + dense.white(2)) / 2)
    sd = np.sqrt(f @ covariance @ f + f.sum() ** 2 * dense.white(2) / (LEVEL == 2).sum())
    (rule,) = Integral().linearised(_surrogate(problem, DRAW, warp="log"), RNG).functional.each
    assert rule.mean == pytest.approx(f.sum(), abs=0.02 * sd)
    assert rule.sd == pytest.approx(sd, rel=0.02)


def test_the_next_level_and_node_take_most_variance_for_their_cost():
    problem = _problem(0 * NOISE)
    problem = replace(problem, integrated=False, specification=replace(problem.specification, flexible=False))
    draw = DRAW | {"level_error": [0.4, 0.4, 0.0]}
    surrogate, dense = _surrogate(problem, draw), Dense(draw, problem.scale, noise=0 * NOISE)
    steering = Steering(problem, Particles(surrogate.draws, np.zeros(1), len(Y), {}), surrogate.summarise())

    def falls(points, level):
        levels = np.append(np.full(len(points), level), np.full(len(GRID), 2))
        covariance = dense.posterior(np.vstack([points, GRID]), levels)[1][: len(points)]
        return (covariance[:, len(points) :] @ MASS) ** 2 / (covariance.diagonal() + dense.white(level))

    points = stats.qmc.Sobol(2, rng=0).random(128)
    best = np.array([falls(points, level).max() for level in range(3)])
    chosen = []
    for cost in (0.001, 0.9, 1.0), (0.04, 0.05, 1.0), (0.8, 0.9, 1.0):
        done, measure = np.column_stack([X, LEVEL]), problem.specification.measure
        batch = Batch(measure, Levels(cost), done, done[:0], 1, np.inf, False, RNG)
        LevelledGuide(TargetGuide(steering, Integral(), "ivr"), {}).fill(batch, {}, RNG)
        ((*node, level),) = batch.new
        assert falls(np.array([node]), int(level))[0] / cost[int(level)] > 0.9 * (best / cost).max()
        chosen.append(level)
    assert chosen == [0, 1, 2]


@pytest.mark.slow
def test_the_density_has_the_gradient_of_its_values():
    density = Density(_problem(0 * NOISE), Member(MATERN52, "curved", stretched=True))
    at = np.median(density.prior_draws, axis=0) + 0.2 * RNG.standard_normal(density.dim)
    steps = 1e-5 * np.eye(density.dim)
    differences = (density.log_density(at + steps) - density.log_density(at - steps)) / 2e-5
    assert_allclose(density(at)[1], differences, rtol=1e-3, atol=1e-3)


def test_a_model_without_levels_has_none_of_their_variables():
    problem = Problem.build(Specification.read([(0, 1)] * 2, pmbq.Matern52()), Data(X, Y, 0 * Y))
    density = Density(problem, Member(0))
    assert not [name for name in density.draws(density.prior_draws[:1]) if "level" in name]
