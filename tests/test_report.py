"""The printed forms show the digits that matter, and say what was done."""

from dataclasses import fields
from functools import partial
from importlib.metadata import version
from xml.etree import ElementTree

import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pmbq
from pmbq.model.hyperparameters import named
from pmbq.results.digits import bracketed, plus_minus
from tests import shown_results as shown


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (73.73893, 0.003, "73.7389 ± 0.0030"),
        (-498.4412, 0.02, "-498.441 ± 0.020"),
        (3.0123e-217, 2e-219, "3.012e-217 ± 2.0e-219"),
        (0.8060581, 1.9e-5, "0.806058 ± 0.000019"),
        (123456.7, 2345.0, "123500 ± 2300"),
        (1.0, 0.0999, "1.00 ± 0.10"),
        (-1e-9, 0.5, "0.00 ± 0.50"),
        (6.02e23, 1e21, "6.020e+23 ± 1.0e+21"),
    ],
)
def test_digits(value, error, text):
    assert plus_minus(value, error) == text


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e3), st.integers(-250, 250))
def test_rounding_loses_only_a_small_part_of_the_error(value, error, power):
    value, error = value * 10.0**power, error * 10.0**power
    read = [float(part) for part in plus_minus(value, error).split(" ± ")]
    assert read == pytest.approx([value, error], rel=0, abs=0.1 * error)


def test_heavy_tails_do_not_cost_the_interval_its_digits():
    assert bracketed(1.0123, 1.0567, sd=40.0) == "[1.012, 1.057]"


def test_the_text_form():
    assert repr(shown.classical()).splitlines() == [
        "Integral: 0.9 ± 1.9 (mean ± sd)",
        "  95% interval  [-2.9, 4.7]",
        "  over          x: [-3, 3]",
        "  evaluations   3",
    ]
    assert "23, until the budget was spent" in repr(shown.example())
    assert "e-217 ± " in repr(shown.in_units(3e-217))


def test_the_title_says_what_the_number_is():
    assert repr(shown.two_inputs()).startswith("Expectation: ")
    mixed = shown.quiet_fit([[0.5, 0]], [1], [(0, 1), stats.norm()], kernel=pmbq.ExpQuad(1.0, 1.0))
    assert repr(mixed).startswith("Integral of an expectation: ")


def test_a_subclass_renames_the_quantity_everywhere():
    class Yield(pmbq.Result):
        quantity = "Yield"

    result = Yield(**{field.name: getattr(shown.classical(), field.name) for field in fields(pmbq.Result)})
    assert repr(result).startswith("Yield: ")
    assert "Yield" in result._repr_html_()
    assert list(result.summary().index) == ["Yield"]
    assert result.methods().startswith("The yield ")


def test_html_holds_a_users_name_as_text():
    result = shown.two_inputs()
    for shows in (result, result.diagnostics):
        page = ElementTree.fromstring(shows._repr_html_().replace("<br>", "<br/>"))
        assert shown.AWKWARD_NAME in "".join(page.itertext())
        assert page.find(".//b") is None


def test_a_warning_is_part_of_the_printed_result():
    result = shown.quiet_fit([0.2, 0.7], [1.0, 1.0], (0, 1), kernel=pmbq.Matern52(0.3))
    assert "All values so far are equal" in repr(result)
    assert "All values so far are equal" in result._repr_html_()


def test_the_summary_is_unrounded():
    result = shown.example()
    row = result.summary(0.9, "hdi").loc["Integral"]
    assert (row["mean"], row["sd"]) == (result.mean, result.sd)
    assert (row["hdi90_lb"], row["hdi90_ub"]) == result.interval(0.9, "hdi")
    assert (row["evaluations"], row["stop_reason"]) == (23, "budget")


def test_methods_name_the_model_the_sampler_and_the_versions():
    text = shown.example().methods()
    for part in ("23 evaluations", "Matern32", "NUTS", "noise-free", f"PyMC {version('pymc')}"):
        assert part in text
    assert "noise_relative" not in text


def test_methods_read_the_priors_from_the_model(monkeypatch):
    result = shown.example()
    (nugget,) = named(["nugget"])[0].variables
    monkeypatch.setitem(vars(nugget), "prior", partial(pm.HalfNormal, sigma=0.25))
    assert "the nugget, HalfNormal(sigma=0.25)" in result.methods()


def test_methods_state_what_the_user_gave():
    assert "lengthscale = 0.5, amplitude = 1 and mean = 0" in shown.classical().methods()
    assert "NUTS" not in shown.classical().methods()
    assert "lengthscale ~ LogNormal" in shown.one_unknown().methods()
    assert "noise sd = 0.001" in shown.two_inputs().methods()
    own_noise = shown.quiet_fit([0.2, 0.7], [1, 2], (0, 1), kernel=pmbq.ExpQuad(1.0, 1.0), noise=[0.1, 0.2])
    assert "known noise" in own_noise.methods()
