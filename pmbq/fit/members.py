"""The posterior under one member, and its marginal likelihood."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from pmbq.fit import bridge, jumps, nuts
from pmbq.fit.density import Density
from pmbq.fit.laplace import Mode, Normal, find_modes, starting_points
from pmbq.fit.skew import Skew
from pmbq.fit.tuning import Tuning
from pmbq.gp.draws import Draws
from pmbq.gp.sharing import across_cores
from pmbq.model.members import Member, log_prior
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

_FEWEST_DRAWS = 20  # a chain, to fit a proposal to
_FALLEN = 30.0  # nats below the mode: a chain does not start there
_TUNING_DRAWS, _BURN_IN = 12, 5  # few, since chains start at a mode and know its curvature


class MemberFit:
    """Starts as Laplace's approximation, and gains NUTS draws as `sample` is called."""

    def __init__(self, density: Density, modes: list[Mode], log_prior: float) -> None:
        self.density, self.member, self._modes, self._log_prior = density, density.member, modes, log_prior
        self.log_evidence_error, self._can_jump, self._bridged = 0.0, True, 0
        self.chains: nuts.Chains | None = None
        self.log_evidence = special.logsumexp([mode.log_evidence for mode in modes] or [-np.inf])
        self._tuning: Tuning | None = None

    @property
    def log_weight(self) -> float:
        return self.log_evidence + self._log_prior

    @property
    def mode(self) -> np.ndarray:
        """In the terms that all members share."""
        return self.density.widened(
            self._modes[0].normal.centre if self._modes else self.density.narrowed(None)
        )

    @property
    def modes(self) -> list[Mode]:
        """Laplace's approximation at each, the one with most mass first."""
        return self._modes

    @property
    def at_mode(self) -> Draws:
        return self.laplace_draws(np.zeros((1, self.density.dim)))

    def laplace_draws(self, z: np.ndarray) -> Draws:
        """Draws from the normal at the main mode, given a row of standard normals for each."""
        return self.density.draws(self._modes[0].normal.colour(z))

    def sample(self, rng: np.random.Generator, chains: int, draws: int) -> nuts.Chains:
        """Lengthen the chains by `draws`. A single chain only steers, so it is a rough one."""
        if self.density.dim:
            if self._tuning is None:
                centre, factor = self._modes[0].normal.centre, self._modes[0].normal.factor
                self._tuning = Tuning.within(
                    Skew.measured(self.density.log_density, centre, factor)
                    if chains > 1
                    else Skew(centre, factor, np.zeros(len(centre)))
                )
            starts = self._first_starts(rng, chains) if self.chains is None else self.chains.positions[:, -1]
            burn_in = _BURN_IN * (self.chains is None and chains > 1)
            if burn_in:  # one chain tunes for all
                self._tuning = nuts.sample(self.density, self._tuning, starts[:1], _TUNING_DRAWS, rng)[1]
            more, self._tuning = nuts.sample(
                self.density, self._tuning, starts, burn_in + draws, rng, rough=chains == 1
            )
            more = more.last(draws)
        else:
            more = nuts.Chains(
                *(np.zeros((chains, draws, *rest)) for rest in ([0], [], [len(nuts.STATISTICS)]))
            )
        self.chains = more if self.chains is None else self.chains + more
        return self.chains

    def _first_starts(self, rng: np.random.Generator, chains: int) -> np.ndarray:
        # Chains start in each mode that matters, so that R-hat shows it if they do not meet.
        modes = [mode for mode in self._modes if mode.log_evidence > self.log_evidence - 3]
        noise = 0.5 * rng.standard_normal((chains, self.density.dim))
        normals = [modes[chain % len(modes)].normal for chain in range(chains)]
        starts = np.array([normal.colour(z) for normal, z in zip(normals, noise, strict=True)])
        # Laplace's normal can reach far beyond a cliff.
        fallen = self.density.log_density(starts) < self.log_evidence - normals[0].log_volume - _FALLEN
        return np.where(fallen[:, None], [normal.centre for normal in normals], starts)

    @property
    def diverged(self) -> bool:
        return self.chains is not None and self.chains.diverged

    def forget(self) -> None:
        """Treat the draws so far as tuning: keep what they taught, and where each chain stands."""
        if self.chains is not None and self._tuning is not None:
            if self.diverged:
                self._tuning = self._tuning.careful()
            self.chains, self._bridged = self.chains.last(1), 0

    @property
    def _is_sampled(self) -> bool:
        return self.chains is not None and self.density.dim > 0 and self.chains.length >= _FEWEST_DRAWS

    def estimate_evidence(self, rng: np.random.Generator) -> None:
        """Replace Laplace's estimate by bridge sampling, and that anew once the draws have doubled."""
        if self._is_sampled and self.chains is not None and self.chains.length >= 2 * self._bridged:
            self._bridged = self.chains.length
            drawn = self.chains.positions, self.chains.logp
            self.log_evidence, self.log_evidence_error = bridge.log_evidence(
                self.density, *drawn, self._modes[0].normal, rng
            )

    def jump(self, steps: int, rng: np.random.Generator) -> None:
        """Move every draw by Metropolis steps that can reach another mode."""
        if self._is_sampled and self.chains is not None and self._can_jump:
            drawn = self.chains.positions, self.chains.logp
            positions, logp, self._can_jump = jumps.jump(
                self.density, *drawn, self._modes[0].normal, steps, rng
            )
            self.chains = nuts.Chains(positions, logp, self.chains.statistics)


def approximate(
    problem: Problem, starts: Mapping[Member, np.ndarray | None], drawn: int = 0, rival: float = -np.inf
) -> list[MemberFit]:
    """Laplace's approximation for each member, climbing from near its start and from `drawn` others.

    It is rough for a member whose log weight is sure to be below `rival`.
    """

    def climb(density: Density) -> list[Mode]:
        points = starting_points(density, starts[density.member], drawn)
        if rival == -np.inf:  # the first member of a search, or the last look at the best ones
            points += density.smooth_errors(points[0])
        return find_modes(density, points, 2 + 2 * drawn, rival - log_prior(problem, density.member))

    def fixed(density: Density) -> list[Mode]:
        draw = density.draws(np.empty((1, 0)))
        exact = problem.log_likelihood(draw, Surrogate(problem, draw).summarise())[0]
        return [Mode(Normal(np.empty(0), np.empty((0, 0))), exact)] if np.isfinite(exact) else []

    densities = [Density(problem, member) for member in starts]
    climbed = iter(
        across_cores(climb, [each for each in densities if each.dim], entries=len(problem.rows) ** 2)
    )
    return [
        MemberFit(each, next(climbed) if each.dim else fixed(each), log_prior(problem, each.member))
        for each in densities
    ]


def member_weights(fits: Sequence[MemberFit]) -> np.ndarray:
    """Each member's posterior probability."""
    log_weights = np.array([fit.log_weight for fit in fits])
    if not np.isfinite(log_weights).any():
        raise ValueError(
            "The model gives these data no finite likelihood. Check the fixed hyperparameters and priors "
            "against the units of x and f, or leave them to their defaults."
        )
    return special.softmax(log_weights)
