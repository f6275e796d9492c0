"""The atlas that a fitted GP implies: islands move, part at a valley, and join where they overlap."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.evidence.atlas import CORE_RADIUS, MOST_ISLANDS, Atlas, around, whitening
from pmbq.evidence.density import SurrogateDensity
from pmbq.evidence.importance import ImportanceSample
from pmbq.evidence.log_joint import LogJoint, fewest_values
from pmbq.evidence.selection import left_out_error
from pmbq.evidence.symmetry import apply
from pmbq.evidence.trend import quadratic_size
from pmbq.fit.laplace import Normal
from pmbq.gp.trend import Quadratic
from pmbq.gp.weighted import moments

_MOST_STRETCH = 3.0  # the factor by which one step may widen or narrow an island
_TOP_NODES = 4  # for each parameter and one more: the highest nodes, whose spread guides an unsure GP
_CHANCE = 1.5  # times dimensions over nodes: what is taken from the power of their correlation matrix
_RIM_STRETCH = 0.5  # of the way to mass that is piled against the rim, added to an island's width
# An atlas is settled once the next would move each island by fewer sds, and stretch its logarithm by less.
_SETTLED_SHIFT, _SETTLED_STRETCH = 2.0, 0.6
_VALUES_PER_TERM, _NEARLY_NORMAL = 2, 0.2  # the most that a quadratic is fitted to, and its error in nats
_MOST_LOG_SHARE = 3.0  # of the mass so far: what one island may claim in a step
_EFFECTIVE_PER_AXIS = 5  # points of a sample, to judge a funnel by
_OVERLAP = 2.5  # sds between two islands' centres, within which a mixture has no valley
_SUMMITS, _NEIGHBOURS = 4, 8  # nodes that may top a mode, and the higher ones that each must be parted from
_ON_THE_WAY = np.array([0.25, 0.5, 0.75])[:, None, None]
_VALLEY = 0.7  # tempered nats below a summit, besides one of the GP's sds


def recharted(density: SurrogateDensity, sample: ImportanceSample) -> Atlas:
    return _parted(density) or _joined(_moved(density, sample))


def is_settled(old: Atlas, new: Atlas) -> bool:
    if (len(old), old.funnel.strength) != (len(new), new.funnel.strength):
        return False
    before, after = old.mixture, new.mixture
    stretch = np.linalg.svd(np.linalg.solve(before.factors, after.factors), compute_uv=False)
    shift = np.sqrt(before.squares(after.centres)[0].diagonal().max())
    return bool(shift < _SETTLED_SHIFT and np.abs(np.log(stretch)).max() < _SETTLED_STRETCH)


def _moved(density: SurrogateDensity, sample: ImportanceSample) -> Atlas:
    """A step of expectation-maximisation, as far as one step may change an island."""
    atlas, joint = density.problem.atlas, density.problem.joint
    weights = sample.weights(atlas.temperature)
    held = weights > 1e-100
    weights, sd, edge = weights[held], sample.sd[held] / atlas.temperature, sample.edge[held]
    points, nodes = atlas.straight(sample.points[held]), joint.places.straight
    if atlas.funnel and len(atlas) == 1 and 1 / (weights**2).sum() > _EFFECTIVE_PER_AXIS * points.shape[1]:
        latent = atlas.funnel.bend(points)
        if (funnel := atlas.funnel.fitted(latent, weights)) is not atlas.funnel:
            points, nodes = funnel.straighten(latent), funnel.straighten(atlas.funnel.bend(nodes))
            atlas = replace(atlas, funnel=funnel, islands=(whitening(*moments(points, weights)),))
    masses, islands = atlas.mixture.responsibilities(points) * weights + 1e-300, []
    shares = masses.sum(1)
    for index, (normal, own) in enumerate(zip(atlas.islands, masses, strict=True)):
        rows, own = joint.highest(index), own / own.sum()
        top = nodes[rows[joint.in_core[rows]][: _TOP_NODES * (points.shape[1] + 1)]]
        mean, covariance = _next_moments(
            normal.whiten(points), own, own @ sd, own @ edge, top_moments(top, normal)
        )
        if len(atlas) > 1 and atlas.temperature == 1 and (peak := _normal_through(joint, index)):
            # An island that is out of place looks light to the GP, and would then get no nodes to correct it.
            mean, covariance, log_mass = peak
            shares[index] = np.exp(min(log_mass - sample.log_total(), _MOST_LOG_SHARE))
        variances, directions = np.linalg.eigh(covariance)
        root = normal.factor @ directions * np.sqrt(np.clip(variances, _MOST_STRETCH**-2, _MOST_STRETCH**2))
        islands.append(whitening(normal.colour(mean), root @ root.T))
    return atlas.with_islands(islands, shares)


def _normal_through(joint: LogJoint, island: int) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The mean, covariance and log mass of a normal, if the island's highest nodes clearly lie on one."""
    rows, dim = joint.highest(island), joint.latent.shape[1]
    rows = rows[joint.in_core[rows]][: _VALUES_PER_TERM * quadratic_size(dim)]
    if len(rows) < quadratic_size(dim) + 2:
        return None
    basis, heights = Quadratic().basis(joint.places.score[rows].T), -joint.depth[rows]
    terms, _, rank, _ = np.linalg.lstsq(basis.T, heights, rcond=1e-7)
    if rank < len(basis) or left_out_error(heights, np.linalg.qr(basis.T)[0].T) > _NEARLY_NORMAL:
        return None
    precision, slope = np.zeros((dim, dim)), terms[-dim - 1 : -1]
    precision[np.triu_indices(dim)] = -terms[: -dim - 1]
    precision = (precision + precision.T) * np.where(np.eye(dim), 0.5, 0.5**0.5)
    if (curvatures := np.linalg.eigvalsh(precision))[0] < CORE_RADIUS**-2:
        return None
    mean = (covariance := np.linalg.inv(precision)) @ slope
    if terms[-1] + slope @ mean / 2 > joint.core_depth:
        return None
    return mean, covariance, terms[-1] + (slope @ mean + np.log(2 * np.pi / curvatures).sum()) / 2


def top_moments(top: np.ndarray, island: Normal) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the highest nodes, in the island's sds.

    By chance, a few points in many dimensions lie nearly in a plane. The next would be drawn in that plane,
    and the search would never leave it. So their correlations are weakened, the more the fewer they are.
    """
    (count, dim), centre = top.shape, island.whiten(top).mean(0)
    if count <= dim:
        return centre, moments(island.whiten(top), np.full(count, 1 / count))[1] + np.eye(dim)
    covariance = moments(top, np.full(count, 1 / count))[1]
    sd = np.sqrt(np.diag(covariance)) + 1e-300
    variances, directions = np.linalg.eigh(covariance / sd / sd[:, None])
    power = max(1 - _CHANCE * dim / count, 0.0)
    root = np.linalg.solve(
        island.factor, sd[:, None] * directions * np.maximum(variances, 1e-14) ** (power / 2)
    )
    return centre, root @ root.T


def _next_moments(
    points: np.ndarray, weights: np.ndarray, sd: float, at_rim: float, top: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    mean, covariance = moments(points, weights)
    # While the GP is unsure, the highest nodes are the better guide.
    share, (centre, spread) = sd**2 / (1 + sd**2), top
    mean, covariance = (1 - share) * mean + share * centre, (1 - share) * covariance + share * spread
    # Mass that is piled against the rim says which way to go, but not how wide the posterior is.
    rim = (1 - share) * at_rim
    return mean, (1 - rim) * covariance + rim * (np.eye(len(mean)) + _RIM_STRETCH**2 * np.outer(mean, mean))


def _joined(atlas: Atlas) -> Atlas:
    """Without the lighter of two islands that cover one mode."""
    if len(atlas) == 1:
        return atlas
    centres = atlas.funnel.bend(atlas.mixture.centres)
    images = (atlas.funnel.straighten(apply(each, centres)) for each in atlas.symmetries)
    squares = np.min([atlas.mixture.squares(each)[0] for each in images], axis=0)
    lighter = np.argsort(np.argsort(atlas.shares))
    overlaps = (np.maximum(squares, squares.T) < _OVERLAP**2) & (lighter[:, None] < lighter)
    return atlas.without(int(overlaps.any(1).argmax())) if overlaps.any() else atlas


def _parted(density: SurrogateDensity) -> Atlas | None:
    """With an island split in two, if a valley parts one of its high nodes from all that are higher."""
    atlas, joint = density.problem.atlas, density.problem.joint
    dim = joint.latent.shape[1]
    for index in range(len(atlas) * (len(atlas) < MOST_ISLANDS)):
        rows = joint.highest(index)
        rows = rows[joint.in_core[rows]]
        nodes = density.nodes[rows]
        gaps = np.where(np.tri(len(rows), k=-1, dtype=bool), cdist(nodes, nodes), np.inf)  # to higher ones
        isolation = np.where(joint.depth[rows] < joint.core_depth / 2, gaps.min(1), 0.0)
        isolation[0] = 0.0
        for summit in np.argsort(-isolation)[: min(_SUMMITS, np.count_nonzero(isolation))]:
            beyond = np.arange(len(rows)) == summit
            for row in range(summit + 1, len(rows)):
                beyond[row] = beyond[gaps[row].argmin()]
            if min(beyond.sum(), (~beyond).sum()) < dim + 1:
                continue
            ends = nodes[np.argsort(gaps[summit])[: min(summit, _NEIGHBOURS)]]
            height, sd = density.predict(
                (nodes[summit] + _ON_THE_WAY * (ends - nodes[summit])).reshape(-1, dim)
            )
            floors = (height + sd).reshape(len(_ON_THE_WAY), -1).min(0) / atlas.temperature
            if floors.max() < -joint.depth[rows[summit]] - _VALLEY:
                halves: list[Normal] = [
                    around(joint.places.straight[rows[side][: 2 * fewest_values(dim)]])
                    for side in (~beyond, beyond)
                ]
                shares = np.append(np.delete(atlas.shares, index), [atlas.shares[index] / 2] * 2)
                return atlas.with_islands(
                    [*atlas.islands[:index], *atlas.islands[index + 1 :], *halves], shares
                )
    return None
