"""How a result was obtained, as a paragraph for a paper."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from pmbq.fit.importance import ImportancePosterior
from pmbq.fit.posterior import CHAINS, Posterior
from pmbq.inputs.axes import NormalAxis
from pmbq.inputs.population import Population
from pmbq.model.cuts import CUT_ODDS
from pmbq.model.hyperparameters import LONG_TAIL, Variable, hyperparameters_of
from pmbq.model.members import BREAK_CHANCE, FADE_ODDS
from pmbq.model.priors import Prior
from pmbq.model.pymc_model import Layout, describe
from pmbq.targets.by_paths import DRAWS, ByPaths

STOP_REASONS = {
    "budget": "the budget was spent",
    "tolerance": "the tolerance was met",
    "exhausted": "no value of the inputs was left",
}
MIXTURE = "the integral's distribution is the mixture of its normal distributions over the draws"
_KERNELS = {
    "ExpQuad": "squared exponential",
    "Matern52": "Matérn 5/2",
    "Matern32": "Matérn 3/2",
    "Matern12": "Matérn 1/2",
}
_LIBRARIES = ("pmbq", "PyMC", "PyTensor", "nutpie", "ArviZ")


def failure_note(count: int) -> str:
    return f"f failed at {count} node{'s' * (count != 1)}, and the integral extrapolates there"


def describe_methods(
    posterior: Posterior,
    quantity: str,
    evaluations: int,
    stop_reason: str | None,
    failures: int,
    *,
    subject: str = "integrand",
    trend: str = "",
    mixture: str = MIXTURE,
    setting: Iterable[str] = (),
    further: Iterable[str] = (),
) -> str:
    stopped = f", stopping when {STOP_REASONS.get(stop_reason, stop_reason)}" if stop_reason else ""
    verb = "were" if quantity.endswith("indices") or quantity.startswith("Quantiles") else "was"
    sentences = [
        f"The {_in_a_sentence(quantity)} {verb} estimated by Bayesian quadrature from "
        f"{evaluations} evaluation{'s' * (evaluations != 1)}{stopped}.",
        *setting,
        *[f"The function {failure_note(failures)}."] * bool(failures),
        *_model(posterior, subject),
        *_priors(posterior, trend),
        _sampler(posterior, mixture),
        *further,
        f"Software: {_listed(f'{name} {version(name.lower())}' for name in _LIBRARIES)}.",
    ]
    return " ".join(sentences)


def describe_inputs(population: Population) -> str:
    intervals = {population.names[index] for index in population.intervals}
    verbs = {
        name: "over" if name in intervals else "~" if free else ""
        for name, free in zip(population.names, population.free, strict=True)
    }
    stated = _listed(
        " ".join(filter(None, (name, verbs[name], text))) for name, text in population.descriptions.items()
    )
    constants = [f"{name} = {value:.12g}" for name, value in population.fitted.arguments.constants.items()]
    held = f" The constants were {_listed(constants)}." if constants else ""
    if population.draws is not None:
        return f"The inputs were {stated}, from the rows of a table of {population.draws.description}.{held}"
    if len(verbs) == 1:
        return f"The input was {stated}.{held}"
    if not population.correlated:
        return f"The inputs were independent: {stated}.{held}"
    correlations = _listed(
        f"{each:.3g} between {a} and {b}" for (a, b), each in population.correlations.items()
    )
    normal = all(isinstance(axis, float | NormalAxis) for axis in population.axes)
    joined = "with" if normal else "joined by a Gaussian copula whose normal scores had"
    return f"The inputs were {stated}, {joined} the correlation {correlations}.{held}"


def describe_paths(questions: Sequence[ByPaths], usual: Population) -> list[str]:
    """How these were answered. The inputs of each are named where they are not the `usual` ones."""

    def named(asked: ByPaths) -> str:
        changed = asked.population.descriptions.items() - usual.descriptions.items()
        inputs = f" with {_listed(f'{name} {text}' for name, text in sorted(changed))}" if changed else ""
        return f"the {_in_a_sentence(asked.title)}{inputs}"

    if not questions:
        return []
    rare = ", with importance sampling for a rare event" * any(
        each.question.may_be_rare for each in questions
    )
    listed = all(each.population.atoms is not None for each in questions)
    rule = (
        "as a sum, with a random subset for its departure from the mean"
        if listed
        else f"by randomised quasi-Monte Carlo{rare}"
    )
    return [
        f"For {_listed(map(named, questions))}, the distribution was that over joint sample paths "
        f"under {DRAWS} draws of the hyperparameters. Each path was averaged over the inputs {rule}, "
        "and the intervals include that error."
    ]


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:]


def _kernel(name: str) -> str:
    """In the field's words, and as the user writes it. The names of kernels of one class end in a number."""
    kind = name.partition("_")[0]
    return f"the {_KERNELS[kind]} kernel ({kind})" if kind in _KERNELS else f"the {kind} kernel"


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


_WARPS = {
    "none": "the values themselves",
    "log": "their logarithm",
    "curved": "a shifted logarithm",
    "sqrt": "their square root",
}


def _weighted(weights: dict[str, float]) -> str:
    return _listed(f"{name} ({weight:.2f})" for name, weight in weights.items())


def _model(posterior: Posterior, subject: str) -> list[str]:
    problem, names = posterior.problem, posterior.problem.specification.kernel_names
    if posterior.chance(lambda member: member.sloped):
        linear = "logarithm of the " * any(
            each.warp == "log" for each, weight in posterior.weights.items() if weight > 0.5
        )
        return [
            f"The {linear}{subject} was linear in the standardised inputs to seven digits. It was modelled "
            "as that plane and a Gaussian process, and a jump beyond the nodes had the prior probability "
            f"{sum(BREAK_CHANCE.values()):.1f}."
        ]
    sentences = [f"The {subject} was modelled as a Gaussian process with {_kernel(names[0])}."]
    if len(names) > 1:
        sentences = [
            f"The {subject} was modelled as a Gaussian process, averaged over kernels of equal prior "
            "probability; the posterior probabilities were "
            + _listed(
                f"{weight:.2f} for {_kernel(name)}" for name, weight in posterior.weight_by_kernel.items()
            )
            + "."
        ]
    if len(problem.warps) > 1:
        scales = {
            _WARPS[warp]: posterior.chance(lambda member, warp=warp: member.warp == warp)
            for warp in problem.warps
        }
        sentences.append(f"It was also averaged over the scale of the values: {_weighted(scales)}.")
    elif problem.warps != ["none"]:
        sentences.append(f"The process was on the values' {_WARPS[problem.warps[0]].removeprefix('their ')}.")
    if problem.has_breaks:
        broken = posterior.chance(lambda member: member.breaks and not member.is_faded)
        sentences.append(
            "Each input could be warped (posterior probability "
            f"{posterior.chance(lambda member: member.stretched):.2f}), "
            f"and a jump or a kink along one had the prior probability {sum(BREAK_CHANCE.values()):.1f} "
            f"(posterior probability among the nodes {broken:.2f})."
        )
    if faded := posterior.chance(lambda member: member.is_faded):
        sentences.append(
            "A fade, in which the process's amplitude falls as a power of the distance from a place on one "
            f"input, had prior odds of {FADE_ODDS} and the posterior probability {faded:.2f}."
        )
    if cut := posterior.chance(lambda member: member.cut):
        sentences.append(
            "A break across the inputs, along a quadratic surface or the faces of a box, had prior odds of "
            f"{CUT_ODDS} and the posterior probability {cut:.2f}."
        )
    return sentences


def _stated(value: Any) -> str:
    if isinstance(value, Prior):
        return f"~ {value!r}"
    return "= " + ", ".join(f"{each:g}" for each in np.atleast_1d(value))


def _default(variable: Variable) -> str:
    parameters = ", ".join(f"{key}={value:g}" for key, value in variable.prior.keywords.items())
    return f"{variable.prior.func.__name__}({parameters})"


def _layouts(posterior: Posterior) -> list[Layout]:
    return [describe(posterior.problem, member)[1] for member, weight in posterior.weights.items() if weight]


def _priors(posterior: Posterior, trend: str) -> list[str]:
    problem, sentences = posterior.problem, []
    specification, used = (
        problem.specification,
        {each for layout in _layouts(posterior) for each in layout.defaults},
    )
    kernels = dict(zip(specification.kernel_names, specification.kernels, strict=True))
    if used:
        defaults = (
            each.described.format(*map(_default, each.variables))
            for each in hyperparameters_of(problem)
            if each in used
        )
        sentences.append(f"The default priors, in standardised units, were: {'; '.join(defaults)}.")
    if any("T(" in each.described for each in used):
        sentences.append(LONG_TAIL)

    given = {
        f"{name} {field}" if len(kernels) > 1 else field: value
        for name, kernel in kernels.items()
        for field, value in vars(kernel).items()
    } | {"mean": specification.mean, "noise sd": specification.noise}
    if stated := [f"{name} {_stated(x)}" for name, x in given.items() if isinstance(x, Prior | np.ndarray)]:
        units = "whitened coordinates" if trend else "the problem's own units"
        sentences.append(f"In {units}, {_listed(stated)}.")

    if trend:
        return [*sentences, trend]
    exact = ["the constant mean (flat prior)"] * specification.trend.unknown
    exact += ["each coarse level's offset (flat prior)"] * bool(specification.coarse_levels)
    exact += ["the amplitude (prior 1/amplitude)"] * problem.integrated
    if exact:
        sentences.append(f"Closed forms integrated out {_listed(exact)}.")
    if specification.noise is None:
        # Rounding alone gives a value a variance of about 1e-32 times its square.
        values = problem.observations.values + problem.shift / problem.scale
        noisy = (problem.observations.noise_variance > 1e-30 * values**2).any()
        sentences.append("The values had known noise." if noisy else "The values were taken as noise-free.")
    return sentences


def _sampler(posterior: Posterior, mixture: str) -> str:
    health = posterior.health
    if not any(map(any, _layouts(posterior))):
        return "No hyperparameter needed sampling."
    if isinstance(posterior, ImportancePosterior):
        return (
            "The hyperparameters were drawn by importance sampling about Laplace's approximation "
            f"({health.draws} draws, ESS {health.ess:.0f}){', and ' * bool(mixture)}{mixture}."
        )
    return (
        f"The hyperparameters were sampled with NUTS, and Metropolis jumps between modes where needed "
        f"({CHAINS} chains of {health.draws // CHAINS} draws; "
        f"largest R-hat {health.rhat:.3f}, smallest bulk ESS {health.ess:.0f}, {health.divergences} "
        f"divergences){', and ' * bool(mixture)}{mixture}."
    )
