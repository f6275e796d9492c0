"""The distribution of a model's log evidence, and the posterior of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmbq.design.acquisitions import Acquisition, read_acquisition
from pmbq.evidence.atlas import Places
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.diagnostics import EvidenceDiagnostics, diagnose_evidence
from pmbq.evidence.importance import ImportanceSample
from pmbq.evidence.log_joint import RADIUS, JointProblem
from pmbq.evidence.proposal import Proposal
from pmbq.evidence.symmetry import apply
from pmbq.evidence.target import LogEvidence
from pmbq.fit.posterior import CHAINS
from pmbq.gp.runtime import generator, one_blas_thread
from pmbq.gp.sharing import chunks
from pmbq.gp.weighted import resample
from pmbq.inputs.measure import Measure
from pmbq.inputs.tables import read_nodes
from pmbq.model.pymc_model import build_models
from pmbq.results.estimate import Estimate
from pmbq.results.methods import describe_methods
from pmbq.results.result import Prediction, Result
from pmbq.results.thinning import thinned
from pmbq.surrogate import Surrogate
from pmbq.targets.target import Target

_POINTS = 8192  # at a time, which bounds memory
_POINTS_PER_DRAW = 8  # in `sample_posterior`, so that few are drawn twice
_MOST_DRAWS = 25_000  # a chain; each of their points costs a prediction


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceResult(Result):
    """The distribution of log Z, the log marginal likelihood, in nats. `integral` in `idata` is log Z.

    If the posterior's mass was not `found`, the sd is infinite and the interval is the whole line.
    """

    _constrain: Callable[[np.ndarray], dict[str, xr.DataArray]] | None = None

    @cached_property
    def _target(self) -> Target:
        return LogEvidence()

    @property
    def _surrogate(self) -> Surrogate:
        raise TypeError(
            "An evidence models the log-likelihood near the posterior, and answers no question about f "
            "over the inputs. Use `sample_posterior` for the parameters, or `predict` for its values."
        )

    @property
    def quantity(self) -> str:
        return "Log evidence"

    @property
    def found(self) -> bool:
        """Whether the nodes have reached the posterior's mass, so that there is an answer."""
        return not self._answer.missing

    def best_fit(self) -> tuple[float, float]:
        best = self._posterior.statistics["log_likelihood"].argmax()
        return float(self._known.means[best]), float(self._known.sds[best])

    @cached_property
    def _density(self) -> SurrogateDensity:
        return SurrogateDensity.of(self._posterior.surrogate)

    @property
    def _problem(self) -> JointProblem:
        return self._density.problem

    @property
    def _specification(self) -> JointSpecification:
        return self._problem.joint.specification

    @property
    def measure(self) -> Measure:
        """The prior or, for a PyMC model, the normal that the search started from."""
        return self._specification.measure

    @cached_property
    def diagnostics(self) -> EvidenceDiagnostics:
        return replace(diagnose_evidence(self._posterior), failures=self.failures)

    def methods(self, *estimates: Estimate) -> str:
        atlas, selection = self._problem.atlas, self._problem.selection
        terms = "" if selection is None else ", with further terms chosen by the extended BIC,"
        modes = (
            f"Modes were sought by reflections, permutations and climbs, and {len(atlas)} "
            f"{'was' if len(atlas) == 1 else 'were'} measured"
        )
        symmetric = f", under a group of {len(atlas.symmetries)} symmetries" * (len(atlas.symmetries) > 1)
        text = describe_methods(
            self._posterior,
            self.quantity,
            len(self._data),
            self.stop_reason,
            self.failures,
            subject="log joint density, in coordinates whitened to each mode of the posterior,",
            setting=[f"{modes}{symmetric}."],
            trend=(
                f"A quadratic trend at each mode{terms} was integrated out, and values far below the highest "
                "were given less weight."
            ),
            mixture=(
                "for each draw log Z was taken as normal, with its mean from importance sampling of the "
                "density, and its variance from the GP's covariance against that posterior, the Monte "
                "Carlo error and allowances for unexplored mass"
            ),
        )
        return text if self.found else f"{text} The posterior's mass was not found, so there is no estimate."

    @cached_property
    def models(self) -> dict[str, pm.Model]:
        """The PyMC model of the GP's hyperparameters under each kernel."""
        return build_models(self._problem, self._posterior.weights, integral=False)

    def _places(self, X: Any) -> tuple[np.ndarray, Places]:
        latent = self._specification.to_latent(read_nodes(self.measure, X))
        return latent, self._problem.atlas.locate(latent)

    @one_blas_thread
    def predict(self, X: Any, *, draws: int = 64) -> Prediction:
        """The mean and sd of the log-likelihood (for a PyMC model, of its log density) at the points `X`.

        The model holds near the posterior. Far from it the sd is infinite, and the mean is −inf
        where the likelihood is probably zero.
        """
        problem, (latent, places) = self._problem, self._places(X)
        local, beyond = places.local(), np.maximum(places.radius**2 - RADIUS**2, 0.0)
        height, sd = SurrogateDensity(problem, thinned(self._posterior, draws)).predict(places.local(RADIUS))
        height -= problem.atlas.temperature * beyond / 2
        sd = np.where(beyond, np.inf, np.hypot(sd, problem.joint.slack(-height)))
        if (boundary := self._density.boundary) is not None:
            for rows in chunks(len(local), _POINTS):
                height[rows][boundary.inside(local[rows]).mean(0) < 0.5] = -np.inf
        log_weight = self._specification.log_weight(latent) + places.log_volume
        return Prediction(problem.joint.best + height - log_weight, sd)

    @cached_property
    def _proposal(self) -> Proposal:
        return self._density.best_proposal(np.random.default_rng(0))

    @one_blas_thread
    def acquisition(self, X: Any, kind: str = "ivr", *, draws: int = 16) -> np.ndarray:
        """What one more evaluation at each point of `X` is worth to log Z, to first order.

        `kind` is as for an integral, with the posterior as the measure.
        """
        kind, problem, (_, places) = read_acquisition(kind), self._problem, self._places(X)
        seen, surrogate = places.local(RADIUS), thinned(self._posterior, draws, self._target)
        height, _ = self._density.predict(seen)
        slack = problem.slack_variance(height)
        value = Acquisition(kind, surrogate, seen[:0])(seen, slack) * (places.radius <= RADIUS)
        return value * problem.units(height) ** 2 if kind == "uncertainty" else value

    @one_blas_thread
    def sample_posterior(self, draws: int = 1000, *, random_seed: Any = None) -> xr.DataTree:
        """Draws of the parameters for ArviZ, as 4 chains of `draws`. They cost no evaluation.

        They are resampled from the surrogate's posterior, so R-hat and ESS say nothing of its accuracy.
        A PyMC model's variables come back in their own names, shapes and supports.
        """
        self._known  # noqa: B018 (it raises if there is no answer)
        if not (isinstance(draws, int | np.integer) and 1 <= draws <= _MOST_DRAWS):
            raise ValueError(f"draws is {draws!r}; give a whole number from 1 to {_MOST_DRAWS}.")
        rng, total = generator(random_seed), CHAINS * draws
        parts = range(-(-_POINTS_PER_DRAW * total // _POINTS))
        sample = ImportanceSample.join([self._density.sample(self._proposal, _POINTS, rng) for _ in parts])
        # Where the likelihood may be zero, no draw is better than one that may be impossible.
        rows = rng.permutation(resample(sample.weights() * (sample.feasible > 0.5), total, rng))
        atlas = self._problem.atlas
        images = atlas.symmetries[rng.integers(len(atlas.symmetries), size=total)]
        nodes = self._specification.to_physical(apply(images, atlas.latent(sample.points[rows])))
        dataset = xr.Dataset((self._constrain or self._as_named)(nodes), attrs={"inference_library": "pmbq"})
        dataset = dataset.coarsen(draw=draws).construct(draw=("chain", "draw"))
        return xr.DataTree.from_dict(
            {"posterior": dataset.assign_coords(chain=np.arange(CHAINS), draw=np.arange(draws))}
        )

    def _as_named(self, nodes: np.ndarray) -> dict[str, xr.DataArray]:
        columns = zip(self.measure.names, nodes.T, strict=True)
        return {name: xr.DataArray(column, dims=["draw"]) for name, column in columns}
