"""A model's candidate symmetries, as they act on latent points."""

import numpy as np

from pmbq.evidence import symmetry
from pmbq.evidence.atlas import Atlas
from pmbq.evidence.coordinates import JointSpecification

# Half of a normal has its centre 2.7 of its own sds from that of the other half, and a thinner wedge, more.
_SAME_MODE = 4.5


def families(specification: JointSpecification) -> list[symmetry.Family]:
    given = [list(np.array(family)) for family in specification.structure.relabellings]
    return [*given, *symmetry.Mirrors(specification.measure).usual()]


def image(specification: JointSpecification, mirror: np.ndarray, latent: np.ndarray) -> np.ndarray:
    """Of latent points, under a map in the user's units."""
    low, high = np.array([axis.support for axis in specification.measure.axes]).T
    return specification.to_latent(
        np.clip(symmetry.apply(mirror, specification.to_physical(latent)), low, high)
    )


def in_latent(specification: JointSpecification, mirror: np.ndarray) -> np.ndarray | None:
    """The same map in latent coordinates, unless the priors bend it or it changes volumes."""
    dim = len(mirror) - 1
    probes = np.random.default_rng(0).standard_normal((2 * dim + 4, dim))
    images = image(specification, mirror, probes)
    matrix = np.vstack(
        [np.linalg.lstsq(np.c_[probes, np.ones(len(probes))], images)[0].T, np.eye(dim + 1)[-1]]
    )
    matrix = np.where(np.abs(matrix - np.round(matrix)) < 1e-6, np.round(matrix), matrix)
    exact = np.abs(symmetry.apply(matrix, probes) - images).max() < 1e-5
    # Under a prior that is not symmetric too, equal densities at two nodes would be chance.
    keeps_prior = specification.joint or np.allclose((images**2).sum(1), (probes**2).sum(1), 1e-4)
    return matrix if exact and keeps_prior else None


def worth_folding(generators: np.ndarray, atlas: Atlas) -> np.ndarray:
    """Without the symmetries that only cut the mode in pieces, unless others need them to reach a mode."""
    if not len(generators) or len(atlas) > 1:
        return generators
    island, centre = atlas.islands[0], atlas.funnel.bend(atlas.mixture.centres)
    images = atlas.funnel.straighten(np.vstack([symmetry.apply(each, centre) for each in generators]))
    near = np.linalg.norm(island.whiten(images), axis=1) < _SAME_MODE
    whole, *parts = (symmetry.generated(each) for each in (generators, generators[near], generators[~near]))
    assert whole is not None
    return (
        generators[~near]
        if np.prod([len(each) for each in parts if each is not None]) == len(whole)
        else generators
    )
