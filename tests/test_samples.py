"""Means over tables of draws, against f at every draw and the exact double sum."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import signal, stats

import pmbq
from pmbq.inputs.measures import as_measure

QUIET = {"random_seed": 0, "progressbar": False}
FIXED = {"kernel": pmbq.ExpQuad(2.0, 2.0), **QUIET}


def skewed(count, seed=0):
    u, v = np.random.default_rng(seed).standard_normal((2, count))
    return pd.DataFrame({"a": np.exp(0.4 * u), "b": 0.7 * u + 0.2 * u**2 + 0.5 * v})


def f(a, b):
    return np.exp(-a) * (2 + np.sin(b))


def chains(**variables):
    dims = {
        name: ("chain", "draw", *(f"{name}_{k}" for k in range(each.ndim - 2)))
        for name, each in variables.items()
    }
    posterior = xr.Dataset({name: (dims[name], each) for name, each in variables.items()})
    return xr.DataTree.from_dict({"posterior": posterior})


DRAWS = skewed(3000)
VALUES = f(**DRAWS).to_numpy()


@pytest.fixture(scope="module")
def result():
    return pmbq.integrate(f, DRAWS, 22, **QUIET)


def test_the_mean_is_that_over_the_draws(result):
    assert abs(result.mean - VALUES.mean()) < 3 * result.sd < VALUES.std() / 22**0.5 / 30
    assert len(result.X.merge(DRAWS).drop_duplicates()) == 22
    assert result.draws_mcse == pytest.approx(stats.sem(VALUES), rel=0.01)
    assert f"{result.draws_mcse:.2g}, their Monte Carlo error" in repr(result)
    assert "3,000 draws" in result.methods() and "No check gives" in repr(result.diagnostics)


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        (pmbq.Variance(), VALUES.var()),
        (pmbq.Quantile(0.95), np.quantile(VALUES, 0.95)),
        (pmbq.Probability(below=0.3), (VALUES < 0.3).mean()),
    ],
)
def test_questions_are_about_the_draws(result, question, truth):
    answer = result.estimate(question)
    assert abs(answer.mean - truth) < 3 * answer.sd + 1e-12 < 0.05 * truth


def test_under_other_inputs(result):
    other, weights = skewed(500, 1), np.arange(500.0)
    for inputs, truth in [
        ({"b": 0.1}, f(DRAWS.a, 0.1).mean()),
        ({"b": stats.norm(0, 0.2)}, f(DRAWS.a, 0.0).mean()),
        (pmbq.Samples(other[["b", "a"]], weights=weights), np.average(f(**other), weights=weights)),
    ]:
        answer = result.under(inputs)
        assert abs(answer.mean - truth) < 3 * answer.sd < 0.03
    with pytest.raises(ValueError, match="reaches outside"):
        result.under({"a": stats.norm()})


def test_a_fit_over_distributions_answers_for_draws():
    fit = pmbq.integrate(
        f,
        {"a": (0, 4), "b": stats.norm(0.3, 1.2)},
        48,
        kernel=pmbq.ExpQuad(),
        acquisition="space_filling",
        **QUIET,
    )
    answer = fit.under(DRAWS)
    assert abs(answer.mean - VALUES.mean()) < 3 * answer.sd < 0.01
    assert answer.draws_mcse == pytest.approx(stats.sem(VALUES), rel=0.02) and fit.draws_mcse is None


def test_dependent_draws_have_no_shares_of_the_variance(result):
    with pytest.raises(ValueError, match="need independent inputs"):
        result.estimate(pmbq.Sobol())
    with pytest.raises(ValueError, match="need independent inputs"):
        pmbq.Quadrature(DRAWS, target=pmbq.Sobol())
    with pytest.raises(ValueError, match="depend on each other"):
        result.diagnostics.input_importance  # noqa: B018


def test_plots_show_the_draws(result):
    shown = pmbq.plot_integrand(result)[0].collections[0]
    assert shown.get_array().data == pytest.approx(f(*shown.get_offsets().data.T), abs=0.05)
    star = pmbq.plot_acquisition(result).collections[-1].get_offsets()[0]
    assert (DRAWS.to_numpy() == star).all(1).any()
    pyplot.close("all")


@pytest.mark.parametrize(("count", "dim", "slack"), [(300, 3, 1e-6), (2000, 2, 0.1), (2000, 5, 0.25)])
@pytest.mark.parametrize("kernel", [pmbq.ExpQuad, pmbq.Matern32])
def test_the_moments_are_those_of_the_exact_double_sum(kernel, count, dim, slack):
    rng = np.random.default_rng(dim)
    draws = np.exp(0.4 * rng.standard_normal((count, dim))) + 0.5 * rng.standard_normal((count, 1))
    weights = rng.dirichlet(np.full(count, 5.0))
    run = pmbq.Quadrature(pmbq.Samples(draws, weights=weights), kernel=kernel(2.5, 1.0), mean=0.0, **QUIET)
    run.tell(X := run.ask(3), np.sin(X.sum(1)))
    run.tell(X := run.ask(15), np.sin(X.sum(1)))
    answer = run._guide().estimate(rng)  # with everything fixed, its one draw is the posterior

    def gram(a, b):
        out = 1.0
        for r in (np.abs(a[:, axis, None] - b[:, axis]) / 2.5 for axis in range(dim)):
            out *= np.exp(-r * r / 2) if kernel is pmbq.ExpQuad else (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
        return out

    solved = np.linalg.solve(gram(run.X, run.X), z := gram(run.X, draws) @ weights)
    sd = (weights @ gram(draws, draws) @ weights - solved @ z) ** 0.5
    assert answer.mean == pytest.approx(solved @ run.y, abs=1e-3 * sd)
    assert 1 - slack / 2 < answer.sd / sd < 1 + slack


def test_f_receives_shapes_integers_and_constant_elements(tmp_path):
    rng = np.random.default_rng(0)
    root = np.tril(rng.normal(size=(2, 20, 2, 2)))
    idata = chains(root=root, count=rng.poisson(3, (2, 20)), other=np.full((2, 20, 90), np.nan))
    samples, seen = pmbq.Samples(idata, ["root", "count"]), []

    def g(root, count):
        seen.append(count)
        return root[..., 1, 0] + root[..., 0, 1] + count / 3

    run = pmbq.Quadrature(samples, **FIXED)
    node = run.ask()
    assert (root == node["root"]).all((2, 3)).any() and isinstance(node["count"], int)
    run.tell(node, g(**node))
    run.tell(table := run.ask(2), table["root[1, 0]"] + table["count"] / 3)
    assert not len(run.pending)
    with ThreadPoolExecutor(2) as pool:
        run.run(g, 8, executor=pool, checkpoint=tmp_path / "run.nc")
    result = pmbq.integrate(
        g, samples, 99, vectorized=True, batch_size=16, checkpoint=tmp_path / "run.nc", **FIXED
    )
    assert seen[-1].dtype == np.int64 and (len(result.y), result.stop_reason) == (40, "exhausted")
    values = g(root, idata.posterior["count"].values)
    assert result.interval() == pytest.approx([values.mean()] * 2, abs=1e-13)
    levels = [0.03, 0.5, 0.91]
    assert result.estimate(pmbq.Quantile(levels)).mean == pytest.approx(np.quantile(values, levels))


def test_a_saved_run_goes_on_as_the_original_and_only_over_the_same_draws(tmp_path):
    run = pmbq.Quadrature(DRAWS[:100], **FIXED)
    run.tell(X := run.ask(5), f(**X))
    run.save(path := tmp_path / "run.nc")
    assert pmbq.load(path).ask(2).equals(run.ask(2))
    with pytest.raises(ValueError, match="holds a run over"):
        pmbq.integrate(f, DRAWS[1:101], 6, checkpoint=path, **FIXED)


@pytest.mark.parametrize("measure", [DRAWS, {"a": (0, 4), "b": stats.norm()}], ids=["draws", "axes"])
def test_a_node_that_comes_back_rounded_is_not_asked_for_again(measure):
    run = pmbq.Quadrature(measure, **QUIET)
    run.tell(first := run.ask(2).round(5), f(**first))
    assert not len(run.pending) and not len(run.ask(2).round(5).merge(first))


def test_a_ridge_is_straightened_and_other_columns_keep_their_own_axes():
    u, v, w = np.random.default_rng(0).standard_normal((3, 2000))
    table = pd.DataFrame({"slope": u, "scale": np.exp(w), "intercept": 0.1 * v - u, "twice": 2 * u})
    points = as_measure(table).to_standard(table)
    assert np.corrcoef(points[:, :3].T, [u, w, v]).diagonal(3) == pytest.approx(1, abs=2e-3)
    assert np.abs(points[:, 3]).max() < 1e-9


@pytest.mark.slow
def test_a_jump_leaves_doubt_only_while_draws_lie_between_its_nodes():
    x = np.arange(40.0)
    gap, closed = (
        pmbq.from_data(X, np.sin(X / 20) + (X > 17), pmbq.Samples(x), **QUIET)
        for X in (np.r_[0:14:2, 22:40:2, 39], np.r_[0:14:2, 17, 18, 22:40:2, 39])
    )
    truth = (np.sin(x / 20) + (x > 17)).mean()
    assert abs(gap.mean - truth) < gap.sd and gap._answer.within_sd == pytest.approx(0.4 * 9 / 40, rel=0.2)
    assert abs(closed.mean - truth) < 3 * closed.sd < 1e-3


@pytest.mark.filterwarnings("ignore::pmbq.QuadratureWarning")
def test_a_threshold_that_slants_across_the_draws_is_a_cut():
    draws = np.random.default_rng(0).standard_normal((2000, 2))

    def stepped(x):
        return np.sin(x[..., 0]) + 0.5 * x[..., 1] + 2.0 * (x[..., 0] + x[..., 1] > 1)

    result = pmbq.integrate(stepped, pmbq.Samples(draws), 40, random_seed=0, progressbar=False)
    low, high = result.interval()
    assert low < stepped(draws).mean() < high < low + 0.1
    assert any("surface across the inputs" in each for each in result.diagnostics.findings)
    assert any(name.endswith("cut_surface") for name in result.model.named_vars)


def test_repeats_add_up_and_draws_without_weight_are_never_evaluated():
    table = pd.DataFrame({"x": [1.0, 2.0, 1.0, np.nan, -7.0, 4.0], "w": [1, 2, 3, 0, 0, 4]})
    result = pmbq.integrate(lambda x: np.log(x), pmbq.Samples(table, weights="w"), **FIXED)
    assert sorted(result.X["x"]) == [1, 2, 4] and result.mean == pytest.approx(np.log(2))


def test_an_array_is_passed_whole():
    draws = np.array([[1, 5, 2], [2, 5, 0], [3, 5, 7]])
    result = pmbq.integrate(lambda x: [0, 1, 2, 4][x[0]] * x[1], pmbq.Samples(draws), **FIXED)
    assert result.mean == pytest.approx(35 / 3) and sorted(result.X.tolist()) == draws.tolist()
    again = pmbq.from_data(result.X, result.y, pmbq.Samples(draws), **FIXED)
    assert again.mean == pytest.approx(35 / 3)


# A plain kernel predicts the steepest corner badly, which is about enough for a warning.
@pytest.mark.filterwarnings("ignore:The model does not fit f")
def test_given_nodes_may_lie_anywhere():
    X = pd.DataFrame(stats.qmc.Sobol(2, rng=0).random(32) * [4, 6] - [0.3, 2], columns=["a", "b"])
    result = pmbq.from_data(X, f(**X), DRAWS[:400], kernel=pmbq.ExpQuad(), **QUIET)
    assert abs(result.mean - VALUES[:400].mean()) < 3 * result.sd < 0.02


def test_the_draws_own_error_allows_for_autocorrelation_and_weights():
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -0.8], rng.standard_normal((4, 5000)))
    table = as_measure(chains(x=x)).draws
    assert table.standard_error(table.nodes[:, 0]) == pytest.approx(5 / x.size**0.5, rel=0.1)
    x = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    # Weighted to N(1/2, 1), the mean has the variance exp(1/4)·(1 + 1/4) / N.
    table = as_measure(pmbq.Samples(x, weights=np.exp(x / 2))).draws
    assert table.standard_error(table.nodes[:, 0]) == pytest.approx((1.605 / x.size) ** 0.5, rel=0.02)


def test_outputs_share_the_draws():
    result = pmbq.integrate(lambda a, b: {"f": f(a, b), "sum": a + b}, DRAWS[:300], 18, **FIXED)
    values = pd.DataFrame({"f": VALUES, "sum": DRAWS.sum(axis=1)})[:300]
    assert (abs(result.mean - values.mean()) < 3 * result.sd).all() and result.sd.max() < 0.01
    assert result.draws_mcse.to_dict() == pytest.approx(values.sem().to_dict(), rel=0.03)
    assert "Monte Carlo error" in repr(result) and "draws_mcse" in result.summary()


def test_nodes_serve_a_target_and_repeat_under_noise():
    risk = pmbq.integrate(f, DRAWS[:500], 16, target=pmbq.Probability(below=0.3), **FIXED)
    assert risk.mean == pytest.approx((VALUES[:500] < 0.3).mean(), abs=0.005)
    rng = np.random.default_rng(0)
    noisy = pmbq.integrate(lambda a, b: f(a, b) + rng.normal(0, 0.1), DRAWS[:3], 12, noise=0.1, **FIXED)
    assert len(noisy.y) == 12 and abs(noisy.mean - VALUES[:3].mean()) < 3 * noisy.sd < 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_measure(np.zeros((4000, 2))), "pmbq.Samples"),
        (lambda: as_measure(np.zeros(4000)), "pmbq.Samples"),
        (lambda: as_measure({"a": np.zeros(4000)}), "pmbq.Samples"),
        (lambda: as_measure({"a": pmbq.Samples(DRAWS), "t": (0, 1)}), "whole measure"),
        (lambda: pmbq.Samples(DRAWS.assign(b=DRAWS.b.where(DRAWS.index != 7))), "Draw 7 of 'b' is nan"),
        (lambda: pmbq.Samples(DRAWS.assign(site="north")), "'site' are not all real numbers"),
        (lambda: pmbq.Samples(DRAWS, ["a", "z"]), r"'z', and the draws hold only \['a', 'b'\]"),
        (lambda: pmbq.Samples(DRAWS, weights=DRAWS.b), "log weights"),
        (lambda: pmbq.Samples(DRAWS, weights=DRAWS.a[::-1]), "different order"),
        (lambda: pmbq.Samples(DRAWS, weights=np.zeros(3000)), "All the weights are 0"),
        (lambda: pmbq.Samples(DRAWS, weights=[1, 2]), "one for each draw"),
        (lambda: pmbq.Samples(DRAWS[:1]), "all the same"),
        (lambda: pmbq.Samples(DRAWS[:0]), "no draws"),
        (lambda: pmbq.Samples({"a": [1, 2], "b": [1, 2, 3]}), "different numbers of draws"),
        (lambda: pmbq.Samples(chains(z=np.arange(480.0).reshape(2, 4, 60))), "60 columns.*var_names"),
        (lambda: pmbq.Samples(xr.DataTree.from_dict({"prior": xr.Dataset()})), "no posterior"),
    ],
)
def test_bad_draws(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.slow
def test_a_hundred_thousand_draws_take_little_memory():
    draws = skewed(100_000)
    tracemalloc.start()
    result = pmbq.integrate(f, draws, 14, kernel=pmbq.ExpQuad(), **QUIET)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(result.mean - f(**draws).mean()) < 3 * result.sd < 0.02
    assert peak < 1500 * len(draws)


@pytest.mark.slow
def test_the_pymc_model_has_the_results_moments():
    result = pmbq.integrate(f, DRAWS[:800], 10, warp="log", **FIXED)
    moments = pm.draw([result.model["integral_mean"], result.model["integral_variance"]])
    assert moments == pytest.approx([result.mean, result.sd**2], rel=1e-6)
