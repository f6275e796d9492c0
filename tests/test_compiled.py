"""The Numba operations against dense NumPy algebra, and the sharing of work among chunks and cores."""

import functools
import gc
import math
import tracemalloc
import weakref

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pmbq
from pmbq.gp._compiled import bordered
from pmbq.gp._compiled.exponential import exp_minus
from pmbq.inputs.interpreted import INTERPRETED
from pmbq.results.thinning import thinned
from tests import oracles

sizes = given(st.integers(3, 12), st.integers(1, 3), st.integers(1, 3), st.integers(0, 99))


def system(nodes, terms, count, seed):
    """The arguments of `bordered.forms`, with a flat prior on the last term."""
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((nodes, nodes))
    border, top, bottom = map(rng.standard_normal, [(terms, nodes), (nodes, count), (terms, count)])
    return [np.tril(root @ root.T + np.eye(nodes)), border, np.arange(terms)[::-1] / 2, top, bottom]


def dense(gram, border, precision, top, bottom):
    whole = np.block([[np.tril(gram) + np.tril(gram, -1).T, border.T], [border, -np.diag(precision)]])
    return np.linalg.slogdet(whole)[1], np.linalg.inv(whole), np.vstack([top, bottom])


@functools.cache
def forms_and_gradient():
    """The gradient is of the log determinant plus a weighted sum of the forms."""
    inputs, weights = [pt.dmatrix(), pt.dmatrix(), pt.dvector(), pt.dmatrix(), pt.dmatrix()], pt.dmatrix()
    outputs = bordered.forms(*inputs)
    gradient = pt.grad(0.7 * outputs[0][0] + (weights * outputs[1]).sum(), [inputs[i] for i in (0, 1, 3)])
    return pytensor.function([*inputs, weights], [*outputs, *gradient], mode=INTERPRETED)


@sizes
def test_forms_and_projections_agree_with_a_dense_inverse(nodes, terms, count, seed):
    arguments = system(nodes, terms, count, seed)
    log_determinant, forms, factor, solved, *_ = forms_and_gradient()(*arguments, np.eye(count))
    exact, inverse, columns = dense(*arguments)
    close = functools.partial(pytest.approx, rel=1e-7, abs=1e-9)
    assert log_determinant[0] == close(exact)
    assert forms == close(columns.T @ inverse @ columns)
    assert bordered.inverse_diagonal(factor, nodes) == close(np.diag(inverse)[:nodes])

    new = np.random.default_rng(seed + 1).standard_normal((nodes + terms, 5))
    crossed, own = type(bordered.project).function(factor, solved, new[:nodes], new[nodes:])
    assert crossed == close(columns.T @ inverse @ new)
    assert own == close(np.diag(new.T @ inverse @ new))


@sizes
def test_the_gradient_of_the_forms(nodes, terms, count, seed):
    arguments, rng = system(nodes, terms, count, seed), np.random.default_rng(seed + 1)
    weights = rng.standard_normal((count, count))

    def cost(index, move):
        log_determinant, inverse, columns = dense(
            *(x + move if i == index else x for i, x in enumerate(arguments))
        )
        return 0.7 * log_determinant + (weights * (columns.T @ inverse @ columns)).sum()

    for index, gradient in zip((0, 1, 3), forms_and_gradient()(*arguments, weights)[4:], strict=True):
        direction = rng.standard_normal(gradient.shape)
        slope = (cost(index, 1e-6 * direction) - cost(index, -1e-6 * direction)) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-5)


def test_a_matrix_with_no_factor_gives_nan_and_never_a_number():
    arguments = system(6, 2, 2, 0)
    arguments[0][4, 4] = -1.0
    log_determinant, forms, _, solved, *_ = forms_and_gradient()(*arguments, np.eye(2))
    assert all(np.isnan(each).all() for each in (log_determinant, forms, solved))


@given(st.floats(0, 200))
def test_the_exponential_is_right_to_rounding(x):
    assert exp_minus(x) == pytest.approx(math.exp(-x), rel=6e-16, abs=0)


def test_many_points_take_bounded_memory_and_give_what_few_do():
    x = np.linspace(0.02, 0.98, 10)
    result = pmbq.from_data(x, np.sin(6 * x), (0, 1), kernel=pmbq.Matern32(), random_seed=0)
    points = np.random.default_rng(0).random(100_000)
    for call in (lambda at: result.predict(at).sd, result.acquisition):
        few = call(points[::997])
        tracemalloc.start()
        many = call(points)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert many[::997] == pytest.approx(few, rel=1e-6, abs=1e-9 * few.max())
        assert peak < 80e6  # all 64 draws at once would take 200 MB


def test_a_result_that_has_predicted_is_freed():
    result = pmbq.from_data([0.2, 0.7], [1.0, 2.0], (0, 1), kernel=pmbq.Matern32(0.5, 1.0))
    with pytest.raises(ValueError, match="draws is 0"):
        result.predict([0.5], draws=0)
    result.predict([0.5])
    kept = weakref.ref(thinned(result._posterior, 64))
    assert kept() is not None
    del result
    gc.collect()
    assert kept() is None


def test_draws_that_are_shared_among_cores_keep_their_order():
    x = np.linspace(0, 1, 160)
    y = np.abs(x - 0.4) + 0.01 * np.sin(900 * x)
    drawn = pmbq.from_data(x, y, (0, 1), kernel=pmbq.Matern12(), random_seed=0).idata.posterior
    for draw in (0, 101, -1):
        at = drawn.isel(chain=2, draw=draw, axis=0)
        scale, amplitude = float(at["lengthscale"]), float(at["amplitude"])
        gram = oracles.profile("Matern12", np.abs(x[:, None] - x) / scale)
        means = -scale * (np.expm1(-x / scale) + np.expm1((x - 1) / scale))
        double = 2 * scale * (1 + scale * np.expm1(-1 / scale))
        variance = oracles.classical(gram, means, double, y, 1.0)[1]
        assert float(at["integral_variance"]) == pytest.approx(amplitude**2 * variance, rel=1e-4)
