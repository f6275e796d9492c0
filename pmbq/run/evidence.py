"""A model's evidence, through the same loop as an integral."""

from dataclasses import replace
from typing import Any

import pymc as pm

from pmbq.evidence.coordinates import JointSpecification, Structure
from pmbq.evidence.pymc_joint import PyMCJoint
from pmbq.evidence.result import EvidenceResult
from pmbq.gp.runtime import generator
from pmbq.inputs.data import Data
from pmbq.inputs.measures import as_measure
from pmbq.results.result import Result
from pmbq.run.quadrature import Quadrature
from pmbq.run.state import State


class Evidence(Quadrature):
    """A `Quadrature` whose values are log-likelihoods, and whose result is the log evidence.

    Parameters
    ----------
    priors : distribution, list or dict of them, multivariate normal, or pm.Model
        As a measure, except that a pair (a, b) is a uniform distribution. With a PyMC model, nodes are
        in its unconstrained coordinates and values are its log density there, Jacobians included.
    noise : number, optional
        The standard deviation of the noise in a log-likelihood. By default there is none.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
    """

    _model: PyMCJoint | None = None

    def __init__(
        self, priors: Any, *, noise: float | None = None, random_seed: Any = None, progressbar: bool = True
    ) -> None:
        seed = int(generator(random_seed).integers(2**63))
        if isinstance(priors, pm.Model):
            self._model = PyMCJoint(priors)
        measure = as_measure(priors) if self._model is None else self._model.reference
        specification = JointSpecification.of(measure, noise)
        if self._model is not None:
            specification = replace(specification, joint=True, structure=self._model.structure)
        data = Data.empty(measure.dim)
        self._start(State(specification, "ivr", seed, data, data.nodes), progressbar)

    def run(self, f: Any = None, budget: float | None = None, **options: Any) -> EvidenceResult:
        """As `Quadrature.run`, with a default budget of 40 + 20d.

        `f` is the log-likelihood. A run on a PyMC model needs none, except that once loaded it needs
        the model again.
        """
        if isinstance(f, pm.Model):
            model = PyMCJoint(f)
            if not (self._is_of_model and model.reference.matches(self.measure)):
                raise ValueError(
                    f"This run is over {self.measure!r}, and is not of that model; start a new one."
                )
            self._model, f = model, None
            self._adopt(model.structure)
        if f is None:
            if self._model is None:
                needed = "the PyMC model" if self._is_of_model else "the log-likelihood"
                raise TypeError(f"Give {needed} as the first argument of `run`.")
            f = self._model.log_density
        result = super().run(f, 40 + 20 * self.measure.dim if budget is None else budget, **options)
        assert isinstance(result, EvidenceResult)
        return result

    def _adopt(self, structure: Structure) -> None:
        """A file from an earlier version lacks the model's structure, and its fit took no account of that."""
        state = self._state
        specification = state.specification
        assert isinstance(specification, JointSpecification)
        if specification.structure != structure:
            fresh = State(
                replace(specification, structure=structure), "ivr", state.seed, state.data, state.pending
            )
            self._state, self._guided = fresh.failed_at(state.failed), None

    @property
    def _is_of_model(self) -> bool:
        specification = self._state.specification
        return isinstance(specification, JointSpecification) and specification.joint

    def _result(self) -> Result:
        result = super()._result()
        assert isinstance(result, EvidenceResult)
        return replace(result, _constrain=None if self._model is None else self._model.constrain)
