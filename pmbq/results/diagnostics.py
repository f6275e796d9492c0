"""Whether a result can be trusted, and where its width comes from, in plain words."""

import html
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from pmbq.design.history import Step
from pmbq.fit.posterior import CHAINS, Posterior
from pmbq.gp.runtime import one_blas_thread
from pmbq.inputs.population import Population
from pmbq.results import leave_one_out
from pmbq.results.checks import SURPRISING, serious_findings
from pmbq.results.layout import html_table, text_table
from pmbq.results.leave_one_out import LooSummary
from pmbq.results.methods import failure_note
from pmbq.targets.by_paths import DRAWS, ROUGH_DRAWS, ByPaths
from pmbq.targets.spread import Sobol

PACKAGE = str(Path(__file__).parents[1])
_NEGLIGIBLE_SHARE = 0.01
_MUCH_OUTSIDE = 0.3


class QuadratureWarning(UserWarning):
    """The result stands, but there is a reason to doubt its interval."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """Checks of the sampler and of the model. Print it to read them.

    Attributes
    ----------
    rhat, ess : float
        The worst over the hyperparameters and the integral's conditional moments.
    divergences : int
    warnings : tuple of str
        The findings that give reason to doubt the interval. Each was raised as a `QuadratureWarning`.
    loo : LooSummary or None
        The leave-one-out residuals, or None if there are too few values or all are equal.
    failures : int
        The number of nodes where f failed.
    """

    rhat: float
    ess: float
    divergences: int
    warnings: tuple[str, ...]
    loo: LooSummary | None
    _posterior: Posterior = field(kw_only=True)
    failures: int = field(default=0, kw_only=True)
    _population: Population | None = field(default=None, kw_only=True)  # if not the fitted measure

    @cached_property
    def interval_mcse(self) -> tuple[float, float]:
        """The Monte Carlo standard error of each end of the 95% interval, the members' weights included."""
        posterior, mixture = self._posterior, self._posterior.answer
        members, errors = posterior.draws["member"], posterior.weight_errors

        def error(end: float) -> float:
            # The cdf is a mean over draws, and the density turns its error into the quantile's.
            below = special.ndtr((end - mixture.means) / mixture.sds)
            if not np.ptp(below):
                return 0.0
            by_weight = np.bincount(members, below - below.mean(), len(errors)) / len(below) * errors
            return float(
                np.hypot.reduce([array_stats.mcse(below.reshape(CHAINS, -1)), *by_weight]) / mixture.pdf(end)
            )

        lower, upper = mixture.interval()
        return error(lower), error(upper)

    @property
    def variance_shares(self) -> dict[str, float]:
        """`Result.variance_split`, as shares of the whole."""
        mixture = self._posterior.answer
        between = (mixture.between_sd / mixture.sd) ** 2
        return {"within": 1 - between, "hyperparameters": between}

    @property
    def outside_nodes(self) -> float:
        """The share of the measure outside the box that the nodes span, where the result extrapolates."""
        return self._posterior.surrogate.unexplored.outside

    @property
    def kernel_weights(self) -> dict[str, float]:
        """Each kernel's posterior probability."""
        return self._posterior.weight_by_kernel

    @cached_property
    def input_importance(self) -> dict[str, float]:
        """The share of f's variance that each input is part of: the mean of its total Sobol index."""
        return self._total_effects(DRAWS)

    @cached_property
    def _rough_importance(self) -> dict[str, float]:
        """To the two digits that are printed and plotted."""
        return self._total_effects(ROUGH_DRAWS)

    @one_blas_thread
    def _total_effects(self, draws: int) -> dict[str, float]:
        if self._inputs.drawn_jointly:
            raise ValueError(
                "The columns of a table of draws depend on each other, so none has a share of the variance "
                "of its own. Ask `result.under({name: distribution, ...})` for those of independent inputs."
            )
        names = self._posterior.problem.specification.measure.names
        if self._dim == 1 or self._posterior.problem.featureless:
            return dict.fromkeys(names, float(self._dim == 1))
        asked = ByPaths(Sobol(), self._inputs.independent())
        answer = asked.answer(self._posterior.surrogate.thinned(draws), np.random.default_rng(0))
        return {name: each.mean for name, each in zip(names, answer.entries, strict=True)}

    @property
    def _inputs(self) -> Population:
        return self._population or Population.of(self._posterior.problem.specification.measure)

    @property
    def _dim(self) -> int:
        return self._posterior.problem.specification.measure.dim

    @property
    def findings(self) -> tuple[str, ...]:
        """The warnings, then all else that is worth knowing, each with what to do about it."""
        failed = (
            f"{failure_note(self.failures)}. If f is unusual where it fails, the interval cannot show it."
        )
        return (*self.warnings, *[failed] * bool(self.failures), *self._notes())

    def _notes(self) -> list[str]:
        posterior = self._posterior
        notes: list[str] = []
        if posterior.problem.exhausted:
            return [
                "f is known at every value that the inputs can take, so the model adds nothing to the sum."
            ]
        if posterior.problem.featureless:
            return notes
        if not self.warnings:
            notes.append(
                "No check gives a reason to doubt the interval. None can see a feature that lies wholly "
                "between the nodes."
            )
        if self.loo is None:
            notes.append("There are too few values to check the model against them. Add evaluations.")
        elif abs(self.loo.worst) > SURPRISING and not self.warnings:
            notes.append(
                f"The others predict the value in row {self.loo.worst_row} badly, as at a kink or a steep "
                "corner. Little of the estimate rests on it, but check that it is right."
            )
        notes += self._break_notes()
        if self.outside_nodes > _MUCH_OUTSIDE:
            notes.append(
                f"{self.outside_nodes:.0%} of the measure lies outside the nodes, where the result rests "
                "on the prior. Add evaluations there."
            )
        if posterior.problem.specification.has_fixed_lengthscales:
            notes.append(
                "No lengthscale was inferred, so the interval is only as good as the kernel that you gave. "
                "Compare it with the default model's."
            )
        if (share := self.variance_shares["hyperparameters"]) > 0.3:
            notes.append(
                f"{share:.0%} of the variance comes from doubt about the kernel and its hyperparameters. "
                "More evaluations narrow that, and so does a prior that says what you know of f."
            )
        if max(self.interval_mcse) > 0.05 * np.ptp(posterior.answer.interval()):
            notes.append("Another seed would move the interval's ends visibly. Report only one digit of it.")
        if len(self.kernel_weights) > 1 and self.kernel_weights.get("Matern12", 0) > 0.5:
            notes.append(
                "The roughest kernel fits best, so the interval will narrow slowly. If f has a jump or a "
                "kink at a known place, integrate each side separately; if it is noisy, pass noise=."
            )
        shares = {} if self._inputs.drawn_jointly else self._rough_importance
        if idle := [name for name, each in shares.items() if each < _NEGLIGIBLE_SHARE]:
            notes.append(
                f"These inputs seem to make under {_NEGLIGIBLE_SHARE:.0%} of f's variance each: "
                f"{', '.join(idle)}. Holding them constant would save evaluations, and add a small bias."
            )
        return notes

    @property
    def _warps(self) -> dict[str, float]:
        chance = self._posterior.chance
        values = {
            f"{warp} values": chance(lambda each, warp=warp: each.warp == warp)
            for warp in self._posterior.problem.warps[1:]
        }
        return values | {"inputs": chance(lambda each: each.stretched)}

    def _break_notes(self) -> list[str]:
        posterior, notes = self._posterior, []
        measure, broken = posterior.problem.specification.measure, posterior.surrogate.broken
        if posterior.surrogate.cut.mean() > 0.5:
            return [
                "f probably jumps or turns sharply along a surface across the inputs, as the interval allows."
            ]
        kinds = {
            "jumps or turns sharply near": broken & ~posterior.surrogate.cut[:, None],
            "oscillates, and dies away from": posterior.draws["break_fade"] > 0,
        }
        for does, has in kinds.items():
            for axis in np.flatnonzero(has.mean(0) > 0.5):
                mixing = np.eye(measure.dim) if measure.mixing is None else measure.mixing
                if np.count_nonzero(np.linalg.inv(mixing)[axis].round(9)) > 1:
                    continue  # this coordinate is no one input's
                place = np.median(posterior.draws["break_place"][has[:, axis], axis], keepdims=True)
                notes.append(
                    f"f probably {does} {measure.names[axis]} = "
                    f"{measure.axes[axis].to_physical(place)[0]:.4g}. The interval allows for that."
                )
        return notes

    def _rows(self) -> dict[str, str]:
        lower, upper = self.interval_mcse
        shares = self.variance_shares
        rows = {
            "sampler": describe_sampler(self.rhat, self.ess, self.divergences),
            "Monte Carlo error": f"{lower:.2g} and {upper:.2g} at the ends of the 95% interval",
            "variance": f"{shares['within']:.0%} from f between the nodes, "
            f"{shares['hyperparameters']:.0%} from the hyperparameters",
            "kernels": _ranked(self.kernel_weights),
            "outside the nodes": f"{self.outside_nodes:.2%} of the measure",
        }
        if self._posterior.problem.has_breaks:
            rows["warps"] = _ranked(self._warps)
        if self._dim > 1 and not self._inputs.drawn_jointly:
            rows["inputs"] = _ranked(self._rough_importance)
        if (loo := self.loo) is not None:
            rows["leave-one-out"] = (
                f"{loo.coverage:.0%} of values in their 95% intervals; "
                f"the worst, row {loo.worst_row}, is {abs(loo.worst):.1f} sd off"
            )
        return rows

    def __repr__(self) -> str:
        return as_text(self._rows(), self.warnings, self.findings)

    def _repr_html_(self) -> str:
        return as_html(self._rows(), self.warnings, self.findings)


def describe_sampler(rhat: float, ess: float, divergences: int) -> str:
    if np.isnan(rhat):
        return f"importance sampling, ESS {ess:.0f}"
    return f"R-hat {rhat:.3f}, ESS {ess:.0f}, {divergences} divergences"


def as_text(rows: dict[str, str], doubts: Sequence[str], findings: Sequence[str]) -> str:
    """The findings begin with the doubts."""
    marked = [f"Warning: {each}" for each in doubts] + list(findings[len(doubts) :])
    bullets = [textwrap.fill(each, 100, initial_indent="- ", subsequent_indent="  ") for each in marked]
    return "\n".join([text_table("Diagnostics", rows), *bullets])


def as_html(rows: dict[str, str], doubts: Sequence[str], findings: Sequence[str]) -> str:
    items = [f"<li><strong>Warning:</strong> {html.escape(each)}</li>" for each in doubts]
    items += [f"<li>{html.escape(each)}</li>" for each in findings[len(doubts) :]]
    return html_table("Diagnostics", rows, f"<ul>{''.join(items)}</ul>")


def _ranked(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {shares[name]:.0%}" for name in sorted(shares, key=lambda name: -shares[name]))


def diagnose(posterior: Posterior, history: Sequence[Step] = ()) -> Diagnostics:
    health, loo = posterior.health, leave_one_out.summarise(posterior)
    found = serious_findings(posterior, history, loo)
    return Diagnostics(health.rhat, health.ess, health.divergences, found, loo, _posterior=posterior)


def warn_about(diagnostics: Diagnostics) -> None:
    for message in diagnostics.warnings:
        warn(message)


def warn(message: str) -> None:
    warnings.warn(message, QuadratureWarning, skip_file_prefixes=(PACKAGE,))
