"""An oscillation that dies away: the envelope in each formula, and the search that finds it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pmbq
from benchmarks.hard_cases import CASES
from pmbq.gp._compiled.fading import _log_envelope, _log_envelope_pullback
from pmbq.gp.warps import FADE, SHAPE
from pmbq.model.hyperparameters import complete
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.surrogate import Surrogate
from pmbq.targets.integral import Integral
from pmbq.targets.paths import Paths
from tests import oracles

MEASURE = [(0, 1), stats.norm()]
FADED = dict.fromkeys(SHAPE, (0.0, 0.0)) | {
    "lengthscale": [0.15, 2.5],
    "break_place": [0.3, 0.0],
    "break_width": [0.05, 1.0],
    "break_fade": [1.4, 0.0],
    "interaction": 0.7,
    "amplitude": 2.0,
}


def process(measure, nodes, y, kernel=0, **changes):
    specification = Specification.read(measure)
    problem = Problem.build(specification, specification.read_data(nodes, y))
    draw = FADED | {"kernel": kernel} | changes
    return Surrogate(problem, complete({name: np.array([each]) for name, each in draw.items()}))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    nodes = np.column_stack([rng.random(25), rng.normal(size=25)])
    return nodes, 3 + np.sinc(8 * (nodes[:, 0] - 0.3)) * (1 + 0.2 * nodes[:, 1])


def exact(data, points, name="ExpQuad"):
    mean, covariance = oracles.conditioned(name, FADED, *data, points)
    return mean, (FADED["amplitude"] * data[1].std()) ** 2 * covariance


@given(st.integers(0, 999))
def test_the_envelope_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    draw = {name: np.array(FADED[name]) * rng.lognormal(0, 0.5, 2) for name in FADE}
    points, shape = np.array([rng.random(9), rng.normal(size=9)]), np.array(list(draw.values()))
    assert np.exp(_log_envelope(points, shape).sum(0)) == pytest.approx(oracles.envelope(points.T, draw))
    cotangent, move = rng.normal(size=points.shape), 1e-6 * shape * rng.normal(size=shape.shape)
    change = (cotangent * (_log_envelope(points, shape + move) - _log_envelope(points, shape - move))).sum()
    slope = (_log_envelope_pullback(points, shape, cotangent) * move).sum()
    assert slope == pytest.approx(change / 2, rel=1e-4, abs=1e-11)


@pytest.mark.parametrize(("kernel", "name"), [(0, "ExpQuad"), (2, "Matern32")])
def test_the_integral_and_its_covariance_with_f_agree_with_a_fine_grid(data, kernel, name):
    axes = (
        oracles.grid(0, 1, [0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.7], 8),
        oracles.grid(-7, 7, [-3, 0, 3], 8),
    )
    grid = np.stack(np.meshgrid(axes[0][0], axes[1][0], indexing="ij"), -1).reshape(-1, 2)
    weights = np.outer(axes[0][1], axes[1][1] * stats.norm.pdf(axes[1][0])).ravel()
    mean, covariance = exact(data, grid, name)
    asked = Integral().linearised(process(MEASURE, *data, kernel), None)
    (rule,), sd, unit = asked.functional.each, np.sqrt(weights @ covariance @ weights), data[1].std()
    assert (rule.mean, rule.sd) == pytest.approx((weights @ mean, sd), abs=0.03 * sd)
    g = asked.predict(grid[::97])
    assert unit**2 * g.variance[0] == pytest.approx(covariance.diagonal()[::97], rel=1e-5)
    assert unit**2 * g.covariance[0] == pytest.approx((covariance @ weights)[::97], abs=0.05 * sd**2)


def test_the_likelihood_is_that_of_the_faded_covariance(data):
    def restricted(draw):
        gram = oracles.correlation("ExpQuad", draw, data[0], data[0])
        inverse = np.linalg.inv(gram + 25e-14 * np.eye(25))
        misfit = data[1] @ inverse @ data[1] - (data[1] @ inverse).sum() ** 2 / inverse.sum()
        return 0.5 * (np.linalg.slogdet(inverse)[1] - np.log(inverse.sum()) - 24 * np.log(misfit))

    plain = {"break_fade": [0.0, 0.0]}
    first, second = (
        each.problem.log_likelihood(each.draws, each.summarise())[0]
        for each in (process(MEASURE, *data), process(MEASURE, *data, **plain))
    )
    assert first - second == pytest.approx(restricted(FADED) - restricted(FADED | plain), abs=1e-3)


def test_paths_fade_too(data):
    points = np.array([[0.3, 1.5], [0.32, 1.5], [0.6, -1.0], [0.95, 2.0]])
    mean, covariance = exact(data, points)
    paths = Paths(process(MEASURE, *data)).smooth(points, points, 20_000, np.random.default_rng(0))
    assert (np.abs(paths.mean(0) - mean) < 0.03 * np.sqrt(covariance.diagonal())).all()
    assert paths.var(0) == pytest.approx(covariance.diagonal(), rel=0.05)


def test_a_sum_over_discrete_values_fades_too():
    k = np.arange(0, 40, 3)
    y = np.sinc((k - 12) / 5)
    surrogate = process(
        stats.randint(0, 40), k, y, **{name: FADED[name][:1] for name in SHAPE + FADE}, interaction=1.0
    )
    atoms = surrogate.problem.specification.measure.atoms
    points, nodes = (np.c_[each, 0 * each] for each in (atoms.points, surrogate.nodes))
    mean, covariance = oracles.conditioned("ExpQuad", FADED | {"interaction": 1.0}, nodes, y, points)
    means, sds = Integral()._moments(surrogate, None)
    assert means[0] == pytest.approx(mean.mean())
    assert sds[0] == pytest.approx(2 * y.std() * np.sqrt(covariance.mean()), rel=0.02)


@pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")
def test_a_ringing_that_the_nodes_cannot_resolve_is_found_named_and_saved(tmp_path):
    result = CASES["sinc"](1)
    low, high = result.interval()
    assert low < CASES["sinc"].truth < high < low + 1
    assert any("dies away from x = 0.00" in each for each in result.diagnostics.findings)
    assert "fade" in result.methods()
    x = np.linspace(0.001, 1, 2000)
    mean, sd = result.predict(x)
    assert np.mean(np.abs(mean - 100 * np.sinc(100 * x)) < 2 * sd) > 0.8

    run = pmbq.Quadrature((0, 1), random_seed=0, progressbar=False)
    run.tell(result.X, result.y)
    interval = run.result().interval()
    run.save(tmp_path / "run.nc")
    assert pmbq.load(tmp_path / "run.nc").result().interval() == pytest.approx(interval, rel=1e-12)
