"""The result for an f with several outputs. Each output has a `Result` of its own, on the same nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbq.gp.runtime import generator, one_blas_thread, require_draws
from pmbq.inputs.measure import Measure
from pmbq.inputs.outputs import Outputs
from pmbq.inputs.population import Population
from pmbq.results import joint
from pmbq.results.by_output import OutputsEstimate
from pmbq.results.diagnostics import as_html, as_text, describe_sampler
from pmbq.results.estimate import IDATA_DRAWS, Estimate
from pmbq.results.result import Prediction, Result
from pmbq.targets.by_paths import ByPaths
from pmbq.targets.question import Question

_FEWEST_PATHS = 500  # that are coupled by their ranks
_CONSTANT = (
    "All its values are equal, so it is taken as a constant. If it can differ, as at a rare event, its "
    "interval does not show that; integrate it alone."
)
_CONSTANT_ON_A_CURVE = "All its values are equal, so it is as unsure as the nearest output that varies."


@dataclass(frozen=True, repr=False)
class OutputsDiagnostics:
    """The worst figures over the outputs, and their warnings. `result[output].diagnostics` has the rest."""

    rhat: float
    ess: float
    divergences: int
    warnings: tuple[str, ...]
    findings: tuple[str, ...]
    failures: int

    def _rows(self) -> dict[str, str]:
        return {"sampler, at worst": describe_sampler(self.rhat, self.ess, self.divergences)}

    def __repr__(self) -> str:
        return as_text(self._rows(), self.warnings, self.findings)

    def _repr_html_(self) -> str:
        return as_html(self._rows(), self.warnings, self.findings)


def _residual_correlation(results: Sequence[Result]) -> np.ndarray:
    return joint.cosines(np.array([joint.residuals(each._surrogate, len(each._data)) for each in results]))


def _answer_correlation(results: Sequence[Result], asked: ByPaths | None) -> np.ndarray:
    """Two answers err alike as far as the two outputs do, and as the answers rest on the same places."""
    correlation = _residual_correlation(results)
    if asked is None or asked.question.is_linear:
        return correlation
    return correlation * joint.cosines(np.array([asked.exposure(each._surrogate) for each in results]))


class OutputsResult(OutputsEstimate, Result):
    """What this class does not define is for one output, and says so when it finds no `_posterior`."""

    _parts: tuple[Result, ...]

    def __init__(self, parts: Sequence[Result], outputs: Outputs, constant: np.ndarray) -> None:
        first = parts[0]
        super().__init__(parts, outputs, partial(_answer_correlation, parts, first._asked), len(first._data))
        self._constant = constant
        vars(self).update(stop_reason=first.stop_reason, failures=first.failures, _asked=first._asked)

    @property
    def _posterior(self) -> Any:  # type: ignore[override]
        raise self._choose_one()

    @property
    def measure(self) -> Measure:
        return self._parts[0].measure

    @property
    def _population(self) -> Population:
        return self._parts[0]._population

    @property
    def X(self) -> np.ndarray | pd.DataFrame:
        return self._parts[0].X

    @property
    def y(self) -> Any:
        return self._outputs.present(np.column_stack([each.y for each in self._parts]))

    @property
    def history(self) -> pd.DataFrame:
        tables = [each.history for each in self._parts]
        return pd.concat(tables, keys=self.labels.rename("output")).reset_index(0).reset_index(drop=True)

    @property
    def variance_split(self) -> dict[str, Any]:
        splits = [each.variance_split for each in self._parts]
        return {name: self._labelled([each[name] for each in splits]) for name in splits[0]}

    @cached_property
    def draws_mcse(self) -> Any:
        errors = [each.draws_mcse for each in self._parts]
        return None if errors[0] is None else self._labelled(errors)

    def _estimates(self, ask: Callable[[Result], Estimate]) -> OutputsEstimate:
        parts = [ask(each) for each in self._parts]
        correlation = partial(_answer_correlation, self._parts, parts[0]._asked)
        return OutputsEstimate(parts, self._outputs, correlation, self._nodes)

    def estimate(self, question: Question, *, random_seed: Any = 0) -> Estimate:
        return self._estimates(lambda each: each.estimate(question, random_seed=random_seed))

    def cumulative(self, t: Any, *, axis: str | int | None = None, random_seed: Any = 0) -> Estimate:
        return self._estimates(lambda each: each.cumulative(t, axis=axis, random_seed=random_seed))

    def under(self, inputs: Any, *, random_seed: Any = 0) -> Result:
        parts = [each.under(inputs, random_seed=random_seed) for each in self._parts]
        return OutputsResult(parts, self._outputs, self._constant)

    @cached_property
    def integral(self) -> Result:
        if self._question is None:
            return self
        return OutputsResult([each.integral for each in self._parts], self._outputs, self._constant)

    def predict(self, X: Any, *, draws: int = 64) -> Prediction:
        means, sds = zip(*(each.predict(X, draws=draws) for each in self._parts), strict=True)
        return Prediction(*(self._outputs.present(np.column_stack(each)) for each in (means, sds)))

    @one_blas_thread
    def sample_f(self, X: Any, draws: int = 100, *, random_seed: Any = None) -> np.ndarray:
        require_draws(draws)
        rng = generator(random_seed)
        paths = [each.sample_f(X, max(draws, _FEWEST_PATHS), random_seed=rng) for each in self._parts]
        return joint.coupled(paths, _residual_correlation(self._parts), self._nodes, rng)[:draws].copy()

    @property
    def _varying(self) -> list[Result]:
        return [each for each, constant in zip(self._parts, self._constant, strict=True) if not constant]

    @cached_property
    def diagnostics(self) -> OutputsDiagnostics:  # type: ignore[override]
        on_curve, checks = self._outputs.is_curve, [each.diagnostics for each in self._varying]
        doubts = [
            [_CONSTANT] * (not (on_curve or each._posterior.problem.exhausted))
            if constant
            else each.diagnostics.warnings
            for each, constant in zip(self._parts, self._constant, strict=True)
        ]
        warnings = self._remarks(doubts)
        notes = self._remarks([[_CONSTANT_ON_A_CURVE] * bool(on_curve and each) for each in self._constant])
        clean = ["No check gives a reason to doubt an interval."] * (not warnings)
        return OutputsDiagnostics(
            max(each.rhat for each in checks),
            min(each.ess for each in checks),
            sum(each.divergences for each in checks),
            tuple(warnings),
            (*warnings, *clean, *notes),
            self.failures,
        )

    def _rows(self) -> dict[str, str]:
        return super()._rows() | self._run_rows(self._nodes)

    def methods(self, *estimates: Estimate) -> str:
        place = int(self._constant.argmin())
        own = [each._parts[place] if isinstance(each, OutputsEstimate) else each for each in estimates]
        return (
            f"Each of the function's {len(self)} outputs had a model of its own, on the same nodes. Their "
            "errors were joined by a t copula, with the correlation of their leave-one-out residuals. What "
            f"follows is for output {self._outputs.labels[place]!r}; the others were treated alike"
            f"{', but for those that were constant' * bool(self._constant.any())}. "
            + self._parts[place].methods(*own)
        )

    @cached_property
    def idata(self) -> xr.DataTree:
        nodes = {"node": np.arange(self._nodes)}
        values, where = np.asarray(self.y), self._parts[0]._data.nodes
        groups = {
            "posterior": self._dataset(IDATA_DRAWS),
            "observed_data": xr.Dataset(
                {"y": (("node", "output"), values)}, nodes | {"output": self.labels.to_numpy()}
            ),
            "constant_data": xr.Dataset(
                {"X": (("node", "axis"), where.copy())}, nodes | {"axis": list(self.measure.names)}
            ),
        }
        return xr.DataTree.from_dict(groups)

    def loo(self, *, pointwise: bool = True) -> Any:
        raise self._choose_one()
