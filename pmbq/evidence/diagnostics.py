"""Whether an evidence can be trusted, and where its width comes from."""

from dataclasses import dataclass

import numpy as np

from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.target import NEGLIGIBLE_HIDING
from pmbq.fit.posterior import Posterior
from pmbq.results import leave_one_out
from pmbq.results.checks import poor_mixing
from pmbq.results.diagnostics import Diagnostics
from pmbq.results.leave_one_out import LooSummary

_ROUGH = 0.5  # nats: beyond this sd, an expansion of exp is itself a rough guide
_OUTLIER = 6.0  # sds of a leave-one-out residual, beyond which a value draws a warning
_SOURCES = {
    "gaussian_process": "the GP",
    "monte_carlo": "Monte Carlo",
    "tails": "unexplored tails",
    "edge": "mass at the rim",
    "boundary": "zero-likelihood boundary",
    "drift": "recent drift",
    "other_mode": "another mode",
    "prior_mass": "the ordered prior's mass",
}


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceDiagnostics(Diagnostics):
    """The checks of `Diagnostics` that bear on log Z, and the parts of its sd."""

    @property
    def error_sources(self) -> dict[str, float]:
        """Sds in nats. Where there is an answer, their squares add up to the variance of log Z."""
        answer = self._posterior.answer
        rest = answer.sd**2 - sum(sd**2 for sd in answer.error_sources.values())
        return {"gaussian_process": float(np.sqrt(max(rest, 0.0))), **answer.error_sources}

    def _total_effects(self, draws: int) -> dict[str, float]:
        """Empty: a log-likelihood is modelled only near the posterior, so it has no Sobol indices."""
        return {}

    def _notes(self) -> list[str]:
        if self.warnings:
            return []
        return ["No check gives a reason to doubt the interval. None can see a mode that no node came near."]

    def _rows(self) -> dict[str, str]:
        rows = super()._rows()
        rows.pop("inputs", None)
        del rows["variance"], rows["outside the nodes"]
        if self._posterior.answer.missing:
            del rows["Monte Carlo error"]
        else:
            parts = (f"{_SOURCES[name]} {sd:.2g}" for name, sd in self.error_sources.items() if sd > 1e-6)
            rows["sd, in nats"] = ", ".join(parts)
        problem = SurrogateDensity.of(self._posterior.surrogate).problem
        joint, atlas = problem.joint, problem.atlas
        high = (joint.best - joint.values <= joint.core_depth).sum()
        rows["nodes"] = (
            f"{high} of {len(joint.data)} within {joint.core_depth:g} nats of the highest; "
            f"{(~joint.feasible).sum()} of zero likelihood"
        )
        images = f", each with {len(atlas.symmetries) - 1} symmetric image{'s' * (len(atlas.symmetries) > 2)}"
        shares = f", with {', '.join(f'{each:.0%}' for each in sorted(atlas.shares)[::-1])} of the mass"
        rows["modes"] = f"{len(atlas)}{shares * (len(atlas) > 1)}{images * (len(atlas.symmetries) > 1)}"
        if not self._posterior.answer.missing:
            rows["modes"] += f"; another like them would be missed {problem.hiding:.0%} of the time"
        return rows


def diagnose_evidence(posterior: Posterior) -> EvidenceDiagnostics:
    health, loo = posterior.health, leave_one_out.summarise(posterior)
    if posterior.answer.missing:
        warnings: tuple[str, ...] = (posterior.answer.missing,)
    else:
        density = SurrogateDensity.of(posterior.surrogate)
        found = poor_mixing(posterior), _other_mode(density) or _rough(posterior), _outlier(density, loo)
        warnings = tuple(filter(None, found))
    return EvidenceDiagnostics(
        health.rhat, health.ess, health.divergences, warnings, loo, _posterior=posterior
    )


def _other_mode(density: SurrogateDensity) -> str | None:
    if (row := density.problem.doubt) is None:
        return _unfinished_search(density.problem.hiding)
    return (
        f"The posterior may have another mode, which was not measured: the node in row {row} is higher "
        "than the modes found explain, and the search from it has not ended. The interval allows for a mode "
        "about as heavy as those, but log Z may be higher still. Run again with a larger budget."
    )


def _unfinished_search(hiding: float) -> str | None:
    if hiding <= NEGLIGIBLE_HIDING:
        return None
    return (
        f"The search for other modes has not ended: one like those found would have been missed {hiding:.0%} "
        "of the time, and the interval is wider for that. Run again with a larger budget."
    )


def _rough(posterior: Posterior) -> str | None:
    if posterior.answer.sd < _ROUGH:
        return None
    return (
        f"With an sd of {posterior.answer.sd:.2g} nats the posterior's shape is barely known, and the "
        "interval is itself rough. Run again with a larger budget."
    )


def _outlier(density: SurrogateDensity, loo: LooSummary | None) -> str | None:
    joint = density.problem.joint
    # A surprise where there is no mass does no harm.
    if loo is None or abs(loo.worst) < _OUTLIER or joint.depth[loo.worst_row] > joint.core_depth / 2:
        return None
    return (
        f"The model does not fit the log-likelihood: the value in row {loo.worst_row} lies "
        f"{abs(loo.worst):.1f} sd from what the others predict, so the interval may be too narrow. Check "
        "that value. If the likelihood is noisy, pass its sd as noise=; if not, add evaluations."
    )
