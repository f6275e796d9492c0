"""Warnings come where the model fails and not where it fits, and each figure agrees with an oracle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import pmbq
from pmbq.design.history import Step
from pmbq.results import checks
from pmbq.results.diagnostics import diagnose
from pmbq.results.leave_one_out import conditionals
from tests import shown_results as shown

GRID = (np.arange(24) + 0.5) / 24


def fit(y, **options):
    return pmbq.from_data(GRID, y, (0, 1), random_seed=0, progressbar=False, **options)


def test_a_good_fit_has_findings_and_no_warning():
    diagnostics = shown.example().diagnostics
    assert diagnostics.warnings == ()
    assert "No check gives a reason to doubt" in diagnostics.findings[0]
    assert diagnostics.kernel_weights == shown.example().kernel_weights
    for part in ("R-hat", "Monte Carlo error", "leave-one-out", "Matern52"):
        assert part in repr(diagnostics)
        assert part in diagnostics._repr_html_()


@pytest.mark.parametrize("f", [lambda x: np.sin(9 * x), lambda x: abs(x - 0.4), lambda x: 1.0 * (x > 1 / 3)])
def test_a_wave_a_kink_and_a_step_raise_no_warning(f):
    result = fit(f(GRID))
    lower, upper = result.interval()
    assert lower < f((np.arange(300_000) + 0.5) / 300_000).mean() < upper


def test_a_singularity_that_the_model_cannot_follow_warns_and_names_its_row():
    with pytest.warns(pmbq.QuadratureWarning, match="does not fit f: the value in row 0 ") as caught:
        result = fit(GRID**-0.5, kernel=pmbq.Matern32())
    assert result.diagnostics.warnings == tuple(str(each.message) for each in caught)
    assert result.diagnostics.findings[0] == result.diagnostics.warnings[0]
    assert caught[0].filename == __file__


def test_a_wrong_value_is_found_by_its_row_though_a_repeat_was_dropped():
    X, y = np.append(GRID[0], GRID), np.sin(3 * np.append(GRID[0], GRID))
    y[12] += 0.5
    diagnostics = shown.quiet_fit(X, y, (0, 1), kernel=pmbq.Matern52(0.5)).diagnostics
    assert diagnostics.loo.worst_row == 12
    assert diagnostics.loo.worst > 5


def test_undeclared_noise_warns_and_declared_noise_does_not():
    y = np.sin(6 * GRID) + 0.07 * np.random.default_rng(1).standard_normal(len(GRID))
    with pytest.warns(pmbq.QuadratureWarning, match="noise='infer'"):
        fit(y)
    assert fit(y, noise="infer").diagnostics.warnings == ()


def test_a_fixed_kernel_that_contradicts_the_data_warns():
    with pytest.warns(pmbq.QuadratureWarning, match="does not fit"):
        result = fit(np.sin(9 * GRID), kernel=pmbq.Matern52(1.0, 0.01))
    assert any("only as good as the kernel" in each for each in result.diagnostics.findings)


def test_stuck_chains_warn():
    posterior = shown.one_unknown()._posterior
    apart = np.argsort(posterior.draws["lengthscale"][:, 0])
    diagnostics = diagnose(replace(posterior, draws=posterior.draws.take(apart)))
    assert diagnostics.rhat > 1.5
    assert "NUTS mixed poorly" in diagnostics.warnings[0]


@pytest.mark.parametrize(
    ("earlier", "warns"),
    [
        (Step(15, 0.0, -0.1, 0.1, True), True),
        (Step(15, 0.8, 0.7, 0.9, True), False),  # a slight miss
        (Step(5, 0.0, -0.1, 0.1, True), False),  # early in the run
        (Step(15, 0.0, -0.1, 0.1, False), False),  # it claimed nothing
    ],
)
def test_only_a_late_and_large_leap_warns(earlier, warns):
    assert bool(checks.leap([earlier, Step(20, 1.0, 0.9, 1.1, True)])) == warns


def test_residuals_under_all_default_hyperparameters_agree_with_deleting_the_node():
    posterior = shown.example()._posterior
    whole = posterior.surrogate.thinned(4)
    whole.draws["nugget"] += 1e-4  # or the jitter would count, which changes with the number of nodes
    residual, sd, values = whole.leave_one_out()
    for row in (0, 11, 22):
        rest = replace(whole, problem=whole.problem.take(np.arange(23) != row))
        mean, variance, _, white = rest.predict(whole.nodes[[row]])
        np.testing.assert_allclose(residual[:, row], values[:, row] - mean[:, 0], rtol=1e-3, atol=1e-7)
        np.testing.assert_allclose(sd[:, row], np.sqrt(variance + white)[:, 0], rtol=1e-3)


def test_scores_are_standard_normal_when_the_data_come_from_the_model():
    rng, scores = np.random.default_rng(0), []
    posterior = shown.quiet_fit(GRID[::4], GRID[::4], (0, 1), kernel=pmbq.Matern12(0.3))._posterior
    surrogate = posterior.surrogate.thinned(1)
    gram = np.exp(-np.abs(GRID[::4, None] - GRID[::4]) / 0.3)
    for values in 5 + 3 * rng.multivariate_normal(np.zeros(6), gram, 1000):
        simulated = replace(
            surrogate,
            problem=replace(
                posterior.problem, observations=posterior.problem.observations._replace(values=values)
            ),
        )
        scores.append(conditionals(simulated).scores()[2])
    assert stats.kstest(scores, "norm").pvalue > 0.01
    assert np.std(scores) == pytest.approx(1, abs=0.07)


def test_the_monte_carlo_error_agrees_with_a_bootstrap():
    result, rng = shown.one_unknown(), np.random.default_rng(0)
    drawn = result.idata.posterior
    means, sds = drawn["integral_mean"].values.ravel(), np.sqrt(drawn["integral_variance"].values.ravel())
    grid = result.interval()[1] + result.sd * np.linspace(-0.5, 0.5, 50)
    below = special.ndtr((grid - means[:, None]) / sds[:, None])
    ends = [np.interp(0.975, rng.choice(below, len(below)).mean(0), grid) for _ in range(300)]
    # Draws that follow each other are alike, which can only add to the bootstrap's error.
    assert 0.8 < result.diagnostics.interval_mcse[1] / np.std(ends) < 2
    assert shown.classical().diagnostics.interval_mcse == (0, 0)


def test_the_shares_are_those_of_the_variance_split_in_any_units():
    result = shown.example()
    shares = {name: part / result.sd**2 for name, part in result.variance_split.items()}
    assert result.diagnostics.variance_shares == pytest.approx(shares)
    assert shown.in_units(3e-217).diagnostics.variance_shares["within"] == pytest.approx(1)


def test_input_importance_is_the_share_of_the_variance():
    diagnostics = shown.three_inputs().diagnostics
    assert diagnostics.input_importance == pytest.approx({"a": 0.8, "b": 0.2, "c": 0.0}, abs=0.02)
    assert any("each: c." in finding for finding in diagnostics.findings)


@pytest.mark.parametrize("y", [[1.0], [1.0, 2.0], [0.0, 0.0, 0.0]])
def test_very_little_data_prints_and_asks_for_more(y):
    X = np.column_stack([GRID[: len(y)], GRID[-len(y) :]])
    diagnostics = shown.quiet_fit(X, y, [(0, 1), (0, 1)], kernel=pmbq.Matern52(0.3)).diagnostics
    assert diagnostics.loo is None
    assert "Add evaluations" in " ".join(diagnostics.findings)
    assert "nan" not in repr(diagnostics)
