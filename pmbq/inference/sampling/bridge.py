"""Two uses of a mixture of normals fitted to draws: marginal likelihoods, and jumps between modes."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from pmbq.inference.sampling.density import Density
from pmbq.inference.sampling.laplace import Normal
from pmbq.maths.normals import Normals

_MOST_COMPONENTS = 4
_DRAWS_PER_PARAMETER = 8  # of each component
_EM_STEPS = 10
_BRIDGE_DRAWS = 200


def _fit(positions: np.ndarray, guess: Normal) -> Normals:
    """Expectation-maximisation, from slices along the direction that `guess` underrates most."""
    z, dim = guess.whiten(positions), positions.shape[1]

    def match(held: np.ndarray, last: Normals) -> Normals:
        # As if each component had also seen two draws a parameter from its last self.
        lean = 2 * dim / (held.sum(1) + 2 * dim)
        return Normals.matched(z, held + 1e-9, last.factors @ last.factors.mT, lean)

    standard = Normals.around(np.zeros((1, dim)), 1.0)
    fit = whole = match(np.ones((1, len(z))), standard)
    if (count := min(_MOST_COMPONENTS, len(z) // (_DRAWS_PER_PARAMETER * dim))) > 1:
        ranks = (z @ np.linalg.svd(z - z.mean(0), full_matrices=False)[2][0]).argsort().argsort()
        fit = match(np.eye(count)[ranks * count // len(ranks)].T, standard)
        for _ in range(_EM_STEPS - 1):
            fit = match(fit.holdings(z), fit)
        fit = fit.mixed(whole, 0.15)  # it fills the gaps that the tighter components leave
    return Normals(fit.shares, guess.colour(fit.centres), guess.factor @ fit.factors)


def _crossed(chains: np.ndarray, guess: Normal) -> Iterator[tuple[slice, Normals]]:
    """Each half of the draws, with a proposal fitted to the other; one fitted to itself would bias it."""
    middle = chains.shape[1] // 2
    first, second = slice(middle), slice(middle, None)
    for used, fitted in ((first, second), (second, first)):
        yield used, _fit(np.concatenate(chains[:, fitted]), guess)


def log_evidence(
    density: Density, chains: np.ndarray, logp: np.ndarray, guess: Normal, rng: np.random.Generator
) -> float:
    """The log marginal likelihood by bridge sampling, from draws (chains, draws, parameters)."""
    estimates = []
    for half, proposal in _crossed(chains, guess):
        drawn = np.concatenate(chains[:, half])
        rows = np.unique(np.linspace(0, len(drawn) - 1, _BRIDGE_DRAWS).astype(int))
        proposed = proposal.draws(len(rows), rng)
        at_draws = logp[:, half].ravel()[rows] - proposal.log_density(drawn[rows])
        estimates.append(_bridge(at_draws, density.log_density(proposed) - proposal.log_density(proposed)))
    return float(np.mean(estimates))


def _bridge(at_draws: np.ndarray, at_proposals: np.ndarray) -> float:
    """Meng and Wong's optimal bridge, from log(density / proposal) at equally many draws of each."""

    def imbalance(estimate: float) -> float:
        return special.expit(at_proposals - estimate).sum() - special.expit(estimate - at_draws).sum()

    low, high = at_draws.min() - 50, max(at_draws.max(), at_proposals.max()) + 50
    return optimize.brentq(imbalance, low, high, xtol=1e-6) if imbalance(low) > 0 else low


def jump(
    density: Density,
    chains: np.ndarray,
    logp: np.ndarray,
    guess: Normal,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Follow each draw by independent Metropolis steps; return where they end, and the log density there.

    The steps leave the posterior as it is, and cross in one go the valleys that NUTS crosses rarely.
    """
    chains, logp = chains.copy(), logp.copy()
    for half, proposal in list(_crossed(chains, guess)):
        here, height = np.concatenate(chains[:, half]), logp[:, half].flatten()
        for _ in range(steps):
            there = proposal.draws(len(here), rng)
            new_height = density.log_density(there)
            gain = new_height - proposal.log_density(there) - height + proposal.log_density(here)
            accepted = gain > -rng.exponential(size=len(here))
            here[accepted], height[accepted] = there[accepted], new_height[accepted]
        chains[:, half], logp[:, half] = (
            here.reshape(len(chains), -1, density.dim),
            height.reshape(len(chains), -1),
        )
    return chains, logp
