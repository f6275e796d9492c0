"""An f with several outputs: the forms that it may return, the loop, files and joint draws."""

import math
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pmbq
from pmbq.inputs.outputs import MAX_OUTPUTS
from pmbq.results import joint

pytestmark = pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")

QUIET = {"random_seed": 0, "progressbar": False}
FIXED = {"kernel": pmbq.Matern52(0.5, 1.0), **QUIET}
FREE_SCALE = {"kernel": pmbq.Matern52(0.5), **QUIET}  # each output has an amplitude of its own
UNIT = (0, 1)
NODES = np.linspace(0.04, 0.96, 9)
TABLE = pd.DataFrame({"wave": np.sin(3 * NODES), "rise": np.exp(NODES)})
TRUTH = pd.Series({"wave": (1 - math.cos(3)) / 3, "rise": math.e - 1})
TIMES = np.linspace(0, 3, 13)


def pair(x):
    return {"wave": np.sin(3 * x), "rise": np.exp(x)}


def curve(x):
    return pd.Series(np.sin(TIMES * x), pd.Index(TIMES, name="time"))


CURVE_TRUTH = (1 - np.cos(TIMES)) / np.maximum(TIMES, 1e-9)


@pytest.fixture(scope="module")
def named():
    return pmbq.from_data(NODES, TABLE, UNIT, **FREE_SCALE)


@pytest.fixture(scope="module")
def curve_run():
    run = pmbq.Quadrature(UNIT, **QUIET)
    run.tell(NODES, [curve(x) for x in NODES])
    run.result()
    return run


def told(X, y, noise=None):
    run = pmbq.Quadrature({"x": UNIT}, **FIXED)
    run.tell(X, y, noise)
    return run


@pytest.mark.parametrize(
    "y",
    [
        TABLE,
        TABLE.to_dict("list"),
        TABLE.to_dict("records"),
        [row for _, row in TABLE.iterrows()],
        list(TABLE),
    ],
    ids=["frame", "columns", "records", "series", "names"],
)
def test_tell_takes_a_table_in_any_form(y):
    pd.testing.assert_frame_equal(told(TABLE.assign(x=NODES), y).y, TABLE, check_names=False)


def test_tell_takes_one_node_as_f_returns_it_and_matches_outputs_by_name():
    run = told({"x": 0.1}, {"a": 1, "b": 2})
    run.tell({"x": 0.2}, pd.Series({"b": 4, "a": 3}))
    run.tell({"x": 0.3}, namedtuple("Out", "b a")(6, 5))
    assert run.y.to_dict("list") == {"a": [1, 3, 5], "b": [2, 4, 6]}
    with pytest.raises(ValueError, match=r"missing: 'b'"):
        run.tell({"x": 0.4}, {"a": 1, "c": 2})
    with pytest.raises(ValueError, match="has one number"):
        run.tell({"x": 0.4}, 1.0)
    with pytest.raises(ValueError, match="Row 0 of y of output 'b' is empty"):
        run.tell({"x": 0.4}, {"a": 1, "b": math.nan})
    with pytest.raises(ValueError, match=r"Output 'b': .* same node"):
        run.tell({"x": 0.1}, {"a": 1, "b": 9})
    assert len(run.y) == 3
    assert_array_equal(told({"x": 0.1}, np.array([1, 2, 3])).y, [[1, 2, 3]])


@pytest.mark.parametrize(
    ("f", "vectorized", "labels"),
    [
        (pair, False, list(TABLE)),
        (pair, True, list(TABLE)),
        (lambda x: pd.Series(pair(x)), False, list(TABLE)),
        (lambda x: pd.DataFrame(pair(x)), True, list(TABLE)),
        (lambda x: list(pair(x).values()), False, [0, 1]),
        (lambda x: np.column_stack(list(pair(x).values())), True, [0, 1]),
    ],
)
def test_f_may_return_any_form(f, vectorized, labels):
    result = pmbq.integrate(f, UNIT, 8, vectorized=vectorized, **FIXED)
    assert list(result) == labels
    assert isinstance(result.mean, np.ndarray if labels == [0, 1] else pd.Series)
    assert_allclose(result.mean, TRUTH, atol=3e-3)
    assert result[labels[1]].mean == result[-1].mean == np.asarray(result.mean)[1]


def test_an_array_of_one_number_is_still_one_number():
    result = pmbq.integrate(lambda x: np.array([x]), UNIT, 3, **FIXED)
    assert isinstance(result.mean, float) and result.y.shape == (3,)
    with pytest.raises(TypeError, match="one output"):
        result[0]


def test_each_output_has_the_classical_answer_under_its_own_noise():
    def k(a, b):
        r = math.sqrt(5) * np.abs(a[:, None] - b) / 0.5
        return (1 + r + r**2 / 3) * np.exp(-r)

    grid, sds = (np.arange(2000) + 0.5) / 2000, {"wave": 0.2, "rise": 0.0}
    result = pmbq.from_data(NODES, TABLE, UNIT, mean=0.0, noise={"wave": 0.2}, **FIXED)
    by_row = pmbq.from_data(NODES, TABLE, UNIT, mean=0.0, noise=0 * TABLE + pd.Series(sds), **FIXED)
    z = k(NODES, grid).mean(1)
    for name, sd in sds.items():
        weights = np.linalg.solve(k(NODES, NODES) + sd**2 * np.eye(len(NODES)), z)
        for each in (result, by_row):
            assert each.mean[name] == pytest.approx(weights @ TABLE[name], rel=1e-6)
            assert each.sd[name] == pytest.approx(math.sqrt(k(grid, grid).mean() - weights @ z), rel=0.01)
    with pytest.raises(ValueError, match="noise names an output that f lacks"):
        pmbq.from_data(NODES, TABLE, UNIT, noise={"wav": 0.2}, **FIXED)


def test_the_units_of_an_output_change_neither_the_nodes_nor_the_others():
    plain = pmbq.integrate(pair, UNIT, 8, **FREE_SCALE)
    scaled = pmbq.integrate(lambda x: pd.Series(pair(x)) * [1e-30, 1e30], UNIT, 8, **FREE_SCALE)
    assert_allclose(scaled.X, plain.X, atol=1e-6)
    assert_allclose(scaled.sd, plain.sd * [1e-30, 1e30], rtol=1e-4)


def test_a_conserved_total_with_a_solvers_error_does_not_draw_the_nodes():
    alone = pmbq.integrate(lambda x: {"rise": math.exp(x)}, UNIT, 7, **FREE_SCALE)
    beside = pmbq.integrate(
        lambda x: {"rise": math.exp(x), "total": 1 + 1e-11 * math.sin(1e5 * x)}, UNIT, 7, **FREE_SCALE
    )
    assert_array_equal(beside.X, alone.X)


def test_a_tolerance_holds_for_each_output():
    def f(x):
        return pair(x) | {"fast": 1e6 * (2 + np.sin(9 * x)), "faster": 2 + np.cos(11 * x), "fixed": 0.0}

    result = pmbq.integrate(f, UNIT, 60, rtol=2e-3, **FREE_SCALE)
    lower, upper = result.interval()
    assert result.stop_reason == "tolerance"
    assert ((upper - lower) / 2 <= 2e-3 * result.mean).drop("fixed").all()
    easy = pmbq.integrate(f, UNIT, 60, atol={"rise": 2e-3}, **FREE_SCALE)
    assert easy.stop_reason == "tolerance" and len(easy.y) < len(result.y)
    with pytest.warns(pmbq.QuadratureWarning, match="half-width for output 'rise'"):
        pmbq.integrate(pair, UNIT, 5, atol={"wave": 1.0, "rise": 1e-9}, **FIXED)


@pytest.mark.parametrize(
    ("f", "tolerance", "message"),
    [
        (pair, {"wav": 1.0}, "no output 'wav'"),
        (pair, [1, 1, 1], "3 values"),
        (math.sin, {"a": 1}, "f has one"),
    ],
)
def test_a_tolerance_for_other_outputs_is_refused_after_one_evaluation(f, tolerance, message):
    with pytest.raises(ValueError, match=message) as caught:
        pmbq.integrate(f, UNIT, 20, atol=tolerance, **FIXED)
    assert len(caught.value.quadrature.y) == 1


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"wave": 0.0}, "missing: 'rise'"),
        ({"wave": 0.0, "rise": 1.0, "more": 2.0}, "new: 'more'"),
        ([0.0, 1.0, 2.0], "has 3 outputs"),
        (0.5, "has one number"),
        ({"wave": 0.0, "rise": math.nan}, "nan for output 'rise'"),
        ({"wave": [0.0, 1.0], "rise": 1.0}, "'wave' has 2 numbers"),
    ],
)
def test_a_changed_shape_loses_nothing(odd, message):
    calls = []

    def f(x):
        calls.append(x)
        return odd if len(calls) == 3 else pair(x)

    with pytest.raises(pmbq.EvaluationError, match=message) as caught:
        pmbq.integrate(f, UNIT, 6, **FIXED)
    run = caught.value.quadrature
    assert caught.value.returned is odd
    assert run.X.tolist() == calls[:2] and run.pending.tolist() == [caught.value.node] == calls[2:]
    assert_allclose(run.run(f, 4).y["rise"], np.exp(calls[:2] + calls[3:]))


def test_too_many_outputs_are_refused_at_once():
    calls = []
    with pytest.raises(pmbq.EvaluationError, match=f"limit is {MAX_OUTPUTS}"):
        pmbq.integrate(lambda x: calls.append(x) or np.ones(MAX_OUTPUTS + 1), UNIT, max_failures=9, **FIXED)
    assert len(calls) == 1
    with pytest.raises(ValueError, match=f"limit is {MAX_OUTPUTS}"):
        pmbq.from_data(NODES, np.ones((len(NODES), MAX_OUTPUTS + 1)), UNIT)


def test_a_likelihood_has_one_output():
    with pytest.raises(pmbq.EvaluationError, match="must return one real number"):
        pmbq.evidence(pair, stats.norm(), **QUIET)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_workers_and_failures(asynchronous):
    def f(x):
        return {"wave": 0.0} if 0.5 < x < 0.75 and not failed and not failed.append(x) else pair(x)

    failed = []
    with ThreadPoolExecutor(2) as pool:
        result = pmbq.integrate(
            f, UNIT, 10, executor=pool, asynchronous=asynchronous, max_failures=1, **FIXED
        )
    assert result.failures == 1 and len(set(result.X)) == 10
    assert_allclose(result.y, pd.DataFrame(pair(result.X)))


def test_a_checkpoint_resumes_as_if_nothing_had_happened(tmp_path):
    def interrupted(x):
        if len(calls) == 5:
            raise KeyboardInterrupt
        calls.append(x)
        return pair(x)

    calls, options = [], {"noise": {"wave": 0.01}, **FIXED}
    with pytest.raises(KeyboardInterrupt):
        pmbq.integrate(interrupted, UNIT, 7, checkpoint=tmp_path / "run.nc", **options)
    resumed = pmbq.integrate(pair, UNIT, 7, checkpoint=tmp_path / "run.nc", **options)
    whole = pmbq.integrate(pair, UNIT, 7, **options)
    assert resumed.summary().equals(whole.summary()) and resumed.history.equals(whole.history)
    with pytest.raises(ValueError, match="holds a run with the outputs 'wave', 'rise'"):
        pmbq.integrate(math.sin, UNIT, 7, X=[0.5], y=[1.0], checkpoint=tmp_path / "run.nc", **FIXED)


def test_a_curve_holds_the_truth_and_its_constant_end_is_harmless(curve_run):
    result = curve_run.result()
    lower, upper = result.interval(0.99)
    assert ((lower <= CURVE_TRUTH) & (upper >= CURVE_TRUTH)).all()
    assert np.ptp(result.interval(0.9), axis=0).max() < 1e-3
    assert result.mean[0.0] == 0 and not result.diagnostics.warnings
    assert result[3].mean == result.mean.iloc[-1]  # a label, since the labels are numbers
    assert "importance sampling" in result[3].methods() and "time 1.5" in repr(result)
    assert "importance sampling" in repr(result[3].diagnostics)
    assert result[3].idata.posterior.sizes["chain"] == 4
    assert result[0.25].predict([0.5]).mean == pytest.approx(math.sin(0.125), abs=1e-5)


@pytest.mark.slow
def test_importance_sampling_agrees_with_nuts(curve_run):
    quick = curve_run.result()[2.5]
    full = pmbq.from_data(NODES, quick.y, UNIT, **QUIET)
    width = np.ptp(full.interval(0.8))
    assert_allclose(quick.interval(0.8), full.interval(0.8), rtol=0, atol=0.35 * width)


def test_a_saved_curve_comes_back_whole(curve_run, tmp_path):
    curve_run.save(tmp_path / "curve.nc")
    loaded, original = pmbq.load(tmp_path / "curve.nc", progressbar=False), curve_run.result()
    for copy in (loaded.result(), pickle.loads(pickle.dumps(original))):
        assert copy.summary().equals(original.summary()) and copy.y.equals(original.y)
        assert_array_equal(copy.draws(5, random_seed=1), original.draws(5, random_seed=1))


def test_a_curve_plots_with_its_band(curve_run, named):
    result = curve_run.result()
    ax = pmbq.plot_integral(result, prob=0.5)
    assert ax.get_xlabel() == "time"
    assert_array_equal(ax.lines[0].get_xydata(), np.column_stack([TIMES, result.mean]))
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == set(np.ravel(result.interval(0.5)))
    assert pmbq.plot_integral(named).get_yticklabels()[1].get_text().startswith("rise\n1.7")
    with pytest.raises(ValueError, match=r"result\['wave'\]"):
        pmbq.plot_history(named)
    pyplot.close("all")


def test_a_named_constant_is_exact_with_a_warning():
    with pytest.warns(pmbq.QuadratureWarning, match="Output 'zero': All its values are equal"):
        result = pmbq.from_data(NODES, TABLE[["rise"]].assign(zero=0.0), (0, 2), warp="log", **FIXED)
    assert np.abs(result.draws(10)[:, 1]).max() < 1e-12
    assert result["zero"].estimate(pmbq.Probability(above=0.1)).mean < 1e-6


def test_idata_has_an_output_dimension(named):
    integral = named.idata.posterior["integral"]
    assert integral.dims == ("chain", "draw", "output") and list(integral.output) == list(TABLE)
    assert_allclose(integral.std(["chain", "draw"]), named.sd, rtol=0.15)
    assert list(az.summary(named.idata).index) == ["integral[wave]", "integral[rise]"]
    assert_array_equal(named.idata.observed_data["y"], TABLE)
    for ask in (lambda: named.model, named.loo, named.best_fit, lambda: named.kernel_weights):
        with pytest.raises(ValueError, match="one output at a time"):
            ask()


def test_joint_draws_keep_each_marginal_and_a_linear_relation():
    result = pmbq.from_data(NODES, TABLE.assign(mirror=5 - 3 * TABLE.wave), UNIT, **FREE_SCALE)
    draws = result.draws(4000, random_seed=0)
    for name, column in zip(result, draws.T, strict=True):
        assert stats.kstest(column, result[name].cdf).pvalue > 1e-3
    assert np.std(3 * draws[:, 0] + draws[:, 2]) < 0.1 * result.sd["mirror"]
    paths = result.sample_f([0.0, 0.44], 200, random_seed=0)
    assert paths.shape == (200, 2, 3) and np.corrcoef(paths[:, 0, [0, 2]].T)[0, 1] < -0.98
    assert_allclose(paths.std(0), result.predict([0.0, 0.44]).sd, rtol=0.3)


@pytest.mark.parametrize("correlation", [0.95, 0.0, -0.8])
def test_the_copula_covers_a_difference_when_the_correlation_is_estimated(correlation):
    """Residuals and errors are draws of one bivariate normal, as under a coregionalised GP."""
    rng, held = np.random.default_rng(0), []
    marginal = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    for _ in range(300):
        error, *seen = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 13)
        draws = joint.coupled([marginal] * 2, joint.cosines(np.transpose(seen)), len(seen), rng)
        held.append(abs(error @ [1, -1]) < np.quantile(np.abs(draws @ [1, -1]), 0.95))
    assert 0.91 < np.mean(held) < 0.995


@pytest.mark.slow
def test_questions_are_answered_for_each_output():
    rise = np.exp(NODES)
    result = pmbq.from_data(NODES, {"up": rise, "down": -rise}, UNIT, **FREE_SCALE)
    variance = result.estimate(pmbq.Variance())
    assert_allclose(variance.mean, (math.e**2 - 1) / 2 - (math.e - 1) ** 2, rtol=0.02)
    # Errors in f and −f are opposite, so those in their variances are the same.
    assert np.corrcoef(variance.draws(500, random_seed=0).T)[0, 1] > 0.8
    half = result.under((0, 0.5))
    assert_allclose(half.mean, np.array([1, -1]) * math.expm1(0.5), rtol=2e-3)
    assert np.corrcoef(half.draws(500, random_seed=0).T)[0, 1] < -0.8
    running = result.cumulative([0.2, 0.5, 1.0])
    assert_allclose(running.mean.loc["down"], -np.expm1([0.2, 0.5, 1.0]), rtol=5e-3)
    assert running.draws(7).shape == (7, 2, 3) and len(running.summary()) == 6
    assert running.idata.posterior["integral"].dims[2:] == ("output", "x") and "x = 0.5" in repr(running)


def test_a_curve_over_draws_is_the_mean_over_them():
    draws = np.random.default_rng(0).beta(2, 5, 300)
    result = pmbq.integrate(curve, pmbq.Samples({"x": draws}), 8, **FREE_SCALE)
    values = np.sin(draws[:, None] * TIMES)
    lower, upper = result.interval()
    assert ((lower <= values.mean(0)) & (values.mean(0) <= upper)).all() and (upper - lower).max() < 0.01
    assert_allclose(result.draws_mcse, values.std(0) / math.sqrt(len(draws)), rtol=0.05, atol=1e-6)
    assert "draws' own error" in repr(result) and "draws_mcse" in result.summary()


def test_outputs_at_every_value_of_a_discrete_input_are_exact():
    result = pmbq.integrate(lambda k: k * TIMES, {"k": stats.binom(3, 0.25)}, 10, rtol=1e-3, **FREE_SCALE)
    assert result.stop_reason == "exhausted"
    assert_allclose(result.draws(20), np.tile(0.75 * TIMES, (20, 1)), atol=1e-9)


@pytest.mark.slow
def test_a_run_may_serve_a_question_for_each_output(tmp_path):
    target = pmbq.Probability(above=1.5)
    result = pmbq.integrate(
        lambda x: [math.exp(x), 2 * x], UNIT, 7, target=target, checkpoint=tmp_path / "run.nc", **FIXED
    )
    assert_allclose(result.mean, [1 - math.log(1.5), 0.25], atol=0.01)
    assert_allclose(result.integral.mean, [math.e - 1, 1], atol=0.05)
    assert_array_equal(pmbq.load(tmp_path / "run.nc").result().interval(), result.interval())


@pytest.mark.slow
def test_a_kink_does_not_spoil_the_smooth_output_beside_it():
    result = pmbq.integrate(lambda x: {"smooth": math.exp(x), "kinked": abs(x - 0.3)}, UNIT, 14, **QUIET)
    assert abs(result.mean["smooth"] - (math.e - 1)) < 1e-6
    lower, upper = result["kinked"].interval(0.99)
    assert lower < 0.29 < upper < lower + 5e-3
    assert np.abs(result.X - 0.3).min() < 0.03


@pytest.mark.slow
def test_the_default_model_tests_a_curve_before_it_stops():
    result = pmbq.integrate(curve, UNIT, 40, rtol=1e-4, batch_size=2, **QUIET)
    assert result.stop_reason == "tolerance" and len(result.y) < 30
    assert_allclose(result.mean, CURVE_TRUTH, rtol=1e-4)
    assert "to test the model" in result.methods()


@pytest.mark.slow
def test_noise_is_inferred_for_each_output_that_asks():
    rng, x = np.random.default_rng(0), np.linspace(0.01, 0.99, 30)
    y = pd.DataFrame(pair(x)).assign(wave=lambda table: table.wave + 0.05 * rng.standard_normal(len(x)))
    result = pmbq.from_data(x, y, UNIT, noise={"wave": "infer"}, kernel=pmbq.ExpQuad(), **QUIET)
    assert result.sd["wave"] == pytest.approx(0.05 / math.sqrt(len(x)), rel=0.35)
    assert result.sd["rise"] < 1e-5
    assert (abs(result.mean - TRUTH) < 3 * result.sd).all()
