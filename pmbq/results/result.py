"""The integral's posterior distribution, and all that a user may ask of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pmbq.design.acquisitions import Acquisition, read_acquisition
from pmbq.design.history import Step
from pmbq.fit.posterior import Posterior
from pmbq.gp.runtime import generator, one_blas_thread, require_draws
from pmbq.inputs.data import Data
from pmbq.inputs.measure import Measure
from pmbq.inputs.population import Population
from pmbq.inputs.tables import present_nodes, read_nodes
from pmbq.model.pymc_model import build_models
from pmbq.results import workflow
from pmbq.results.datatree import to_datatree
from pmbq.results.diagnostics import Diagnostics, diagnose, warn
from pmbq.results.estimate import Estimate
from pmbq.results.levels import LevelRecord, describe_levels, level_sentences
from pmbq.results.methods import (
    MIXTURE,
    STOP_REASONS,
    describe_inputs,
    describe_methods,
    describe_paths,
    failure_note,
)
from pmbq.results.noise import describe_noise
from pmbq.results.origins import Origins
from pmbq.results.thinning import thinned
from pmbq.surrogate import Surrogate
from pmbq.targets.averages import Mean, RunningIntegral
from pmbq.targets.by_paths import DRAWS, ByPaths
from pmbq.targets.integral import Integral
from pmbq.targets.paths import sample_paths
from pmbq.targets.question import Question
from pmbq.targets.questions import read_question
from pmbq.targets.sums import typical_values
from pmbq.targets.target import Answer, Target

_MOSTLY = 0.5  # a posterior probability


class Prediction(NamedTuple):
    """The posterior mean and sd of f, without observation noise, at each point."""

    mean: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Result(Estimate):
    """An `Estimate` of an integral, or of a run's target, with the fit that further questions are asked of.

    Attributes
    ----------
    stop_reason : str or None
        "tolerance" or "budget" if a run ended with this result, or "exhausted" if it ran out of nodes.
    failures : int
        The number of nodes where f failed, and that have no value.
    """

    _posterior: Posterior[Answer]
    _data: Data
    _history: tuple[Step, ...]
    stop_reason: str | None = None
    failures: int = field(default=0, kw_only=True)
    _origins: Origins | None = field(default=None, kw_only=True)
    _levels: LevelRecord | None = field(default=None, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        """Without the PyMC models, which do not pickle; they are built again on demand."""
        return {name: each for name, each in vars(self).items() if name != "models"}

    @property
    def _target(self) -> Target:
        return self._asked or Integral()

    @property
    def _question(self) -> Question | None:
        """What was asked in place of an integral."""
        return self._asked.question if self._asked and not isinstance(self._asked.question, Mean) else None

    @property
    def _population(self) -> Population:
        return self._asked.population if self._asked else Population.of(self.measure)

    @property
    def quantity(self) -> str:
        """What the number is, as the printed forms and plots call it."""
        return self._asked.title if self._asked else self._population.quantity

    @property
    def mcse(self) -> Any:
        if "monte_carlo" in self._answer.error_sources:
            return super().mcse
        return self._answer.between_sd / self._posterior.health.ess**0.5

    @cached_property
    @one_blas_thread
    def draws_mcse(self) -> Any:
        """Under `Samples`, the Monte Carlo standard error of the mean of f over those draws; else None.

        It says how far other draws would move the mean, and is not in `sd` or the interval. It allows for
        weights, and for the autocorrelation of a DataTree's chains.
        """
        population = self._population
        if population.draws is None or population.atoms is None or self._question:
            return None
        return population.draws.standard_error(typical_values(self._surrogate, population.atoms.points))

    @property
    def variance_split(self) -> dict[str, Any]:
        """The variance's two parts: "within" the draws, and between them, due to the "hyperparameters"."""
        return {
            "within": self._each(lambda each: each.split[0] ** 2),
            "hyperparameters": self._each(lambda each: each.split[1] ** 2),
        }

    @property
    def _surrogate(self) -> Surrogate:
        """What questions are asked of."""
        return self._posterior.surrogate

    @one_blas_thread
    def _answered(self, asked: ByPaths, random_seed: Any, draws: int = DRAWS) -> Estimate:
        values, surrogate = self._finest_values, self._surrogate.thinned(draws)
        answer, caveat = asked.answer(surrogate, generator(random_seed)), asked.question.caveat(values)
        inferred = self._posterior.problem.specification.warp is None
        warped = self._posterior.chance(lambda member: member.warp != "none")
        if inferred and warped > _MOSTLY and asked.question.doubts_sign(values):
            caveat = (
                "The model has inferred a warp under which f can hardly change sign, so this may be "
                'far too sure. If f can, fit again with warp="none", or run with this as the target.'
            )
            warn(caveat)
        return Estimate(answer, _asked=asked, _caveat=caveat)

    def estimate(self, question: Question, *, random_seed: Any = 0) -> Estimate:
        """The answer to a question about f's values over the inputs. It costs no evaluation.

        `question` is a `Variance`, `Quantile`, `Probability` or `Sobol`.
        """
        return self._answered(ByPaths(read_question("question", question), self._population), random_seed)

    def _serving(self, estimate: Estimate) -> Result:
        history = (Step.of(len(self._data), estimate._answer),)
        return replace(self, **vars(estimate), _history=history)

    def under(self, inputs: Any, *, random_seed: Any = 0) -> Result:
        """The same question under other inputs, from the same evaluations and the same fit.

        `inputs` is a dict that gives some inputs a range (a, b), a distribution or a fixed value; the others
        keep theirs. An unnamed input is given by its place, from 0. A whole measure replaces them all.
        """
        population = self._population.changed(inputs)
        asked = ByPaths(self._question or Mean(population.mass), population)
        return self._serving(self._answered(asked, random_seed))

    @cached_property
    def integral(self) -> Result:
        """The integral, also of a run that served another target."""
        if self._question is None:
            return self
        if (population := self._population).axes is not self.measure.axes:
            return self._serving(self._answered(ByPaths(Mean(population.mass), population), 0))
        return self._serving(Estimate(self._posterior.answer))

    def cumulative(self, t: Any, *, axis: str | int | None = None, random_seed: Any = 0) -> Estimate:
        """The running integral, from the lower end of an interval up to `t`, which may be a list.

        `axis` names that interval, if there are several. The other inputs are integrated over as they are.
        """
        self._surrogate  # noqa: B018 (an evidence refuses before its axes are looked at)
        population = self._population
        return self._answered(ByPaths(RunningIntegral.read(population, t, axis), population), random_seed)

    @one_blas_thread
    def sample_f(self, X: Any, draws: int = 100, *, random_seed: Any = None) -> np.ndarray:
        """Joint draws of f at the points `X`, without observation noise, as (draws, points)."""
        require_draws(draws)
        surrogate, points = self._surrogate, self.measure.to_standard(read_nodes(self.measure, X))
        return sample_paths(surrogate, points, draws, generator(random_seed))

    @one_blas_thread
    def best_fit(self) -> tuple[Any, Any]:
        """The mean and sd under the one draw of highest likelihood, as a GP with fitted values would give."""
        surrogate = self._posterior.surrogate.take([self._posterior.statistics["log_likelihood"].argmax()])
        factor = surrogate.problem.amplitude_factor(surrogate.summarise(), None)
        typical = replace(
            surrogate, draws=surrogate.draws.replace(amplitude=surrogate.draws["amplitude"] * factor)
        )
        best = Estimate(self._target.answer(typical, np.random.default_rng(0)), _asked=self._asked)
        return best.mean, best.sd

    @property
    def measure(self) -> Measure:
        """What the GP was fitted over. `under` leaves it as it is."""
        return self._posterior.problem.specification.measure

    @property
    def X(self) -> np.ndarray | pd.DataFrame:
        """A copy of the nodes."""
        return present_nodes(self.measure, self._data.nodes)

    @property
    def y(self) -> np.ndarray:
        """A copy of the values."""
        return self._data.values.copy()

    @property
    def level(self) -> np.ndarray | None:
        """The level of each value, if the solver has levels."""
        return self._levels.by_row.copy() if self._levels else None

    @property
    def _is_finest(self) -> np.ndarray:
        return self._levels.is_finest if self._levels else np.ones(len(self._data), bool)

    @property
    def _finest_values(self) -> np.ndarray:
        return self._data.values[self._is_finest]

    @property
    def levels(self) -> pd.DataFrame | None:
        """A row for each level: its `evaluations`, their `cost`, and whether the model `used` them.

        `correlation` is with the finest level at that one's nodes, and `difference` is the root-mean-square
        one there, in sds of the finest level's values.
        """
        return self._levels.table(self._posterior, self._data) if self._levels else None

    @property
    def cost(self) -> float:
        """Of all evaluations, in the budget's units. Without levels, each counts as 1."""
        return float(self._levels.running_cost[-1]) if self._levels else float(len(self._data))

    @property
    def history(self) -> pd.DataFrame:
        """The mean and 95% interval after each step. Rows before the last come from a few draws only.

        With levels, it also has the `cost` so far.
        """
        history = pd.DataFrame(self._history, columns=list(Step._fields)).drop(columns="informed")
        return (
            history.assign(cost=self._levels.running_cost[history.evaluations - 1])
            if self._levels
            else history
        )

    @property
    def kernel_weights(self) -> dict[str, float]:
        """Each kernel's posterior probability."""
        return self._posterior.weight_by_kernel

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit can be trusted. Its figures are those of the integral over `measure`."""
        found = diagnose(self._posterior, self._history)
        return replace(found, failures=self.failures, _population=self._population)

    def _rows(self) -> dict[str, str]:
        noisy = self._posterior.problem.specification.infers_noise
        noise = {"noise": describe_noise(self._posterior)} if noisy else {}
        phrases = [] if (table := self.levels) is None else describe_levels(table)
        levels = {f"level {level}": phrase for level, phrase in enumerate(phrases)}
        return super()._rows() | self._run_rows(len(self._data), **levels, **noise)

    def _run_rows(self, evaluations: int, **more: str) -> dict[str, str]:
        reason = self.stop_reason
        rows = {
            "over": "\n".join(self._population.lines),
            "evaluations": str(evaluations)
            + (f", until {STOP_REASONS.get(reason, reason)}" if reason else ""),
            **more,
        }
        if (error := self.draws_mcse) is not None:
            ends = dict.fromkeys(f"{each:.2g}" for each in (np.min(error), np.max(error)))
            rows["draws' own error"] = f"{' to '.join(ends)}, their Monte Carlo error; not in the interval"
        if self.failures:
            rows["failures"] = failure_note(self.failures)
        if found := self.diagnostics.warnings:
            rows["warning" if len(found) == 1 else "warnings"] = "\n".join(found)
        return rows

    def summary(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """A row of unrounded figures for each entry: the estimate, its interval, and the sampler's health."""
        checks, error = self.diagnostics, self.draws_mcse
        return (
            super()
            .summary(prob, kind)
            .assign(
                **({} if error is None else {"draws_mcse": error}),
                evaluations=len(self._data),
                stop_reason=self.stop_reason,
                r_hat=checks.rhat,
                ess_bulk=checks.ess,
                divergences=checks.divergences,
                warnings=len(checks.warnings),
            )
        )

    def methods(self, *estimates: Estimate) -> str:
        """A paragraph for a paper: the inputs, nodes, model, priors, sampler and versions.

        It also says how these further `estimates` were obtained.
        """
        for each in estimates:
            if not (isinstance(each, Estimate) and each._asked):
                raise TypeError(
                    f"Cannot describe {each!r:.60}; give answers from `estimate`, `under` or `cumulative`."
                )
        setting = [describe_inputs(self._population), *(self._origins.sentences if self._origins else ())]
        if (error := self.draws_mcse) is not None:
            setting.insert(
                1,
                "The interval is for the mean over those draws, whose own Monte Carlo standard error was "
                f"{error:.2g}.",
            )
        if (table := self.levels) is not None:
            setting += level_sentences(table, chosen=bool(self._origins and self._origins.guided))
        by_paths = [each._asked for each in (self, *estimates) if each._asked]
        return describe_methods(
            self._posterior,
            self.quantity,
            len(self._data),
            self.stop_reason,
            self.failures,
            setting=setting,
            further=describe_paths(by_paths, self._population),
            mixture="" if self._asked else MIXTURE,
        )

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ, in the user's units.

        `log_likelihood` and `posterior_predictive` describe each value given all the others. The draws of a
        target, or of an integral from `under`, are not paired with those of the hyperparameters.
        """
        answer = self._dataset(self._posterior.draws.count) if self._asked else None
        return to_datatree(self._posterior, self._data, answer)

    def loo(self, *, pointwise: bool = True) -> Any:
        """ArviZ's `loo`: how well the model predicts each value from the others."""
        return workflow.loo(self.idata, pointwise)

    def sensitivity(self, var_names: str | list[str] | None = None) -> pd.DataFrame:
        """ArviZ's `psense_summary`: how far each variable moves as the prior or likelihood gains weight.

        `integral` is always that over the fitted measure.
        """
        return workflow.sensitivity(self._posterior, var_names)

    @cached_property
    def models(self) -> dict[str, pm.Model]:
        """The PyMC model under each kernel."""
        return build_models(self._posterior.problem, self._posterior.weights)

    @property
    def model(self) -> pm.Model:
        """The PyMC model under the most probable kernel."""
        return list(self.models.values())[int(np.argmax(list(self.kernel_weights.values())))]

    @one_blas_thread
    def predict(self, X: Any, *, draws: int = 64) -> Prediction:
        """The posterior mean and sd of f at the points `X`, over at most this many draws."""
        points = self.measure.to_standard(read_nodes(self.measure, X))
        return Prediction(*thinned(self._posterior, draws).pooled_prediction(points))

    @one_blas_thread
    def acquisition(self, X: Any, kind: str = "ivr", *, draws: int = 64) -> np.ndarray:
        """What one more evaluation at each point of `X` is worth, averaged over at most this many draws.

        `kind` is "ivr" (the fall in the answer's variance, to first order), "squared_correlation",
        "mutual_information" (in nats) or "uncertainty" (the variance of f times the measure's density).
        """
        problem, kind = self._posterior.problem, read_acquisition(kind)
        points = self.measure.to_standard(read_nodes(self.measure, X))
        value = Acquisition(kind, thinned(self._posterior, draws, self._target), points[:0])(points)
        leverage = self._asked.leverage(self._surrogate) if self._asked else self.measure.mass
        unit = {"ivr": problem.scale * leverage, "uncertainty": problem.scale}.get(kind, 1.0)
        return value * unit * unit
