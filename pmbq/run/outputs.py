"""A study of several outputs: one `IntegralStudy` for each, on the same nodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pmbq.design.history import Step
from pmbq.design.turns import TurnGuide, own_memory, tolerances
from pmbq.fit.importance import importance_posterior
from pmbq.fit.kinship import hardest, leave_others_out, members_of_each, plain_errors
from pmbq.fit.posterior import Posterior
from pmbq.fit.screening import screen
from pmbq.gp.draws import Arrays
from pmbq.gp.kernels import Matern52
from pmbq.inputs.data import Data
from pmbq.inputs.outputs import Outputs
from pmbq.model.problem import Problem, typical_lengthscale
from pmbq.model.specification import Specification
from pmbq.results.outputs import OutputsResult
from pmbq.run.study import IntegralStudy
from pmbq.targets.integral import Integral
from pmbq.targets.target import Answer, Answers

MOST_SAMPLED = 8  # outputs that vary: up to this many each get NUTS, and more get importance sampling
_MOST_LEADERS = 3  # outputs that choose nodes; each costs as much steering as a run of its own
_REVIEW = 1.35  # the growth in the data after which the leaders are chosen anew
# Of an output's size, and of the largest spread on its curve. Scatter below these must not draw the nodes.
_SOLVER_ERROR, _ROUNDING_ERROR = 1e-5, 1e-10
_NEGLIGIBLE = 1e-13  # of a constant's size, or of 1 if it is 0: the amplitude of its GP
_LEAST_AMPLITUDE = 1e-100  # likewise; it must have a square

type Fits = tuple[Posterior[Answer], ...]


@dataclass(frozen=True, eq=False)
class OutputsStudy:
    whole: IntegralStudy  # what all outputs have in common
    outputs: Outputs
    noise: Mapping[Any, Any] | None = None  # an sd or "infer" for some outputs

    kind: ClassVar[str] = "integral"
    allows_minus_inf: ClassVar[bool] = False

    def read(self, X: Any, y: Any, noise: Any) -> Data:
        return self.whole.read(X, y, noise)

    def is_ready(self, data: Data) -> bool:
        return self.whole.is_ready(data)

    def prior_at(self, nodes: np.ndarray) -> tuple[Specification, np.ndarray]:
        return self.whole.prior_at(nodes)

    def _parts(self, data: Data) -> list[tuple[IntegralStudy, Data]]:
        """Each output's study and data."""
        parts = [(self.whole, data.output(place)) for place in range(len(self.outputs))]
        for place, noise in enumerate(self.outputs.spread("noise", self.noise, None)):
            if noise is not None:
                specification = replace(self.whole.specification, noise=_as_model(noise))
                own = parts[place][1]
                own = replace(own, noise=np.where(own.noise > 0, own.noise, specification.known_noise))
                parts[place] = replace(self.whole, specification=specification), own
        return parts

    @contextmanager
    def _naming(self, place: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"Output {self.outputs.labels[place]!r}: {error}") from None

    def check(self, data: Data) -> None:
        varying = data.varying
        for place, (study, own) in enumerate(self._parts(data)):
            if varying[place]:
                with self._naming(place):
                    study.check(own)

    def problem(self, data: Data, memory: Arrays) -> Problem:
        raise ValueError("Each output has a model of its own; ask for one as in run.result()[0].models.")

    def leverage(self, data: Data) -> np.ndarray:
        parts = zip(self._parts(data), modelled(data), strict=True)
        return np.array([study.leverage(own) if varies else 1.0 for (study, own), varies in parts])

    def _scales(self, data: Data) -> np.ndarray:
        """The sd of each output's values, but more if that may be only a solver's or rounding error."""
        sds = np.hypot.reduce(np.abs(data.values - data.values.mean(0)) / np.sqrt(len(data)), axis=0)
        least = np.maximum(
            _SOLVER_ERROR * np.abs(data.values).max(0), _ROUNDING_ERROR * sds.max() * self.outputs.is_curve
        )
        return np.maximum(sds, least) + (sds + least == 0)

    def _errors(self, data: Data) -> np.ndarray:
        """(nodes, outputs), in units of each output's scale."""
        measure = self.whole.specification.measure
        return plain_errors(measure.to_standard(data.nodes), measure.normal, data.values / self._scales(data))

    def guide(self, data: Data, memory: Arrays, rng: np.random.Generator) -> TurnGuide:
        choice, parts, guides = self._leaders(data, memory), self._parts(data), {}
        for place in choice["leaders"].tolist():
            study, own = parts[place]
            with self._naming(place):
                guides[place] = study.guide(own, own_memory(memory, place), rng)
        question, mass = self.whole.question, self.whole.specification.measure.mass
        spreads = [each * (question.leverage(each) if question else mass) for each in self._scales(data)]
        plain, leaders = None, list(guides)
        if data.varying.sum() > len(leaders) and leave_others_out(self._errors(data), leaders):
            # Under a fixed GP, the values have no say in the next node.
            blank = replace(data.output(0), values=np.zeros(len(data)), noise=np.zeros(len(data)))
            plain = IntegralStudy(self._fixed(1.0), "ivr").guide(blank, {}, rng)
        return TurnGuide(guides, np.array(spreads), choice, int(rng.integers(2**63)), plain)

    def _leaders(self, data: Data, memory: Arrays) -> Arrays:
        """The outputs that choose nodes: all of a few, and of more the hardest that are not alike."""
        wanted = tolerances(memory, self.whole.specification.measure.mass * data.values.mean(0))
        candidates = np.flatnonzero(data.varying & (True if wanted is None else np.isfinite(wanted)))
        leaders, chosen_at = memory.get("leaders", candidates[:0]).tolist(), int(memory.get("led_from", 0))
        if len(candidates) <= _MOST_LEADERS:
            leaders = candidates.tolist() or [int(data.varying.argmax())]
        elif len(data) >= _REVIEW * chosen_at or not set(leaders) <= set(candidates):
            errors, scales = self._errors(data), self._scales(data)
            if wanted is not None and self.whole.question is None:
                errors = errors * scales / np.maximum(wanted, _NEGLIGIBLE * scales)
            leaders, chosen_at = candidates[hardest(errors[:, candidates], _MOST_LEADERS)].tolist(), len(data)
        # One that a full fit found furthest from its tolerance leads, whatever the plain GP says of it.
        if (lagging := int(memory.get("lagging", -1))) in candidates and lagging not in leaders:
            leaders = [lagging, *leaders[: _MOST_LEADERS - 1]]
        return {"leaders": np.array(leaders), "led_from": np.array(chosen_at)}

    def fit(self, data: Data, memory: Arrays, history: Sequence[Step], rng: np.random.Generator) -> Fits:
        """All outputs draw the same random numbers, so that those which are alike stay so."""
        self.check(data)
        parts, places = self._parts(data), np.flatnonzero(modelled(data)).tolist()
        fits: dict[int, Posterior[Answer]] = {}
        if len(places) <= MOST_SAMPLED:
            for place in places:
                study, own = parts[place]
                with self._naming(place):
                    fits[place] = study.fit(own, own_memory(memory, place), (), deepcopy(rng))
        else:
            problems = self.problems(data)
            members = members_of_each(list(problems.values()), self._errors(data)[:, places])
            for place, problem in problems.items():
                with self._naming(place):
                    fits[place] = importance_posterior(
                        problem, next(members), Integral().answer, deepcopy(rng)
                    )
        return self.with_constants(data, fits)

    def problems(self, data: Data) -> dict[int, Problem]:
        """Of each output that is not taken as a constant, by its place."""
        parts, varies = enumerate(self._parts(data)), modelled(data)
        return {place: study.problem(own, {}) for place, (study, own) in parts if varies[place]}

    def with_constants(self, data: Data, fits: dict[int, Posterior[Answer]]) -> Fits:
        """Add the outputs that never changed. On a curve, each is as unsure as the nearest that did."""

        def constant(place: int) -> Posterior[Answer]:
            own = data.output(place)
            size = abs(own.values[0]) or 1.0
            exact = self._constant(own, _NEGLIGIBLE * size)
            if not self.outputs.is_curve:
                return exact
            labels = np.array(self.outputs.labels)
            nearest = fits[min(fits, key=lambda other: abs(labels[other] - labels[place]))]
            ratio = np.ptp(nearest.answer.interval()) / np.ptp(self._constant(own, size).answer.interval())
            return self._constant(own, size * max(ratio, _LEAST_AMPLITUDE))

        return tuple(fits.get(place) or constant(place) for place in range(len(self.outputs)))

    def _fixed(self, amplitude: float) -> Specification:
        """A GP with nothing to infer."""
        measure = self.whole.specification.measure
        lengthscale = typical_lengthscale(measure.normal.astype(float)) * measure.unit
        return Specification(measure, (Matern52(lengthscale, np.array(amplitude)),), flexible=False)

    def _constant(self, data: Data, amplitude: float) -> Posterior[Answer]:
        problem = Problem.build(self._fixed(amplitude), replace(data, noise=0 * data.noise))
        return importance_posterior(problem, screen(problem, {}), Integral().answer, np.random.default_rng(0))

    def answer(self, posterior: Fits, rng: np.random.Generator) -> Answers:
        return Answers(tuple(self.whole.answer(each, deepcopy(rng)) for each in posterior))

    def result(
        self, answers: Answers, fits: Fits, data: Data, history: Sequence[Step], *rest: Any, **more: Any
    ) -> OutputsResult:
        results = [
            study.result(answers.each[place], fits[place], own, Step.own(history, place), *rest, **more)
            for place, (study, own) in enumerate(self._parts(data))
        ]
        return OutputsResult(results, self.outputs, ~modelled(data))


def modelled(data: Data) -> np.ndarray:
    """The outputs that are not taken as constants. If none varies, the data cannot tell which are."""
    return data.varying | ~data.varying.any()


def _as_model(noise: Any) -> Any:
    return noise if isinstance(noise, str) else np.array(float(noise))


def read_noise_by_output(noise: Mapping[Any, Any]) -> dict[Any, Any]:
    for label, each in noise.items():
        is_sd = (
            isinstance(each, int | float | np.number) and not isinstance(each, bool) and 0 <= each < np.inf
        )
        if not (is_sd or (isinstance(each, str) and each == "infer")):
            raise ValueError(
                f"The noise of output {label!r} is {each!r}; give a standard deviation or 'infer'."
            )
    sds = [each if isinstance(each, str) else float(each) for each in noise.values()]
    return dict(zip(Outputs.read(noise).labels, sds, strict=True))
