"""Which outputs are hard to predict, and which are alike, so that they can share a search for members."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pmbq.fit.density import Density
from pmbq.fit.laplace import find_modes
from pmbq.fit.members import MemberFit, approximate
from pmbq.fit.screening import plausible, screen
from pmbq.model.members import log_prior
from pmbq.model.problem import Problem, typical_lengthscale

_RIDGE = 1e-8  # so that repeated nodes leave the plain GP's matrix regular
_EXPLAINED = 0.05  # of the hardest output's error: one that the leaders leave less of need not lead
_ALIKE = 0.95  # the correlation of two outputs' errors
_WORSE = 8.0  # nats: an output that its kin's members fit this much worse than the kin gets its own search
_SHARED_MEMBERS = 4  # that an output takes from its kin
_EXPLORED_MEMBERS, _MORE_STARTS = 2, 3  # in a search, these members are also climbed from draws of the prior


def plain_errors(nodes: np.ndarray, normal: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The leave-one-out residuals of (nodes, outputs) under one fixed GP, which takes no fit."""
    scaled = nodes / typical_lengthscale(normal.astype(float))
    distance = np.sqrt(3) * cdist(scaled, scaled)
    precision = linalg.inv((1 + distance) * np.exp(-distance) + _RIDGE * np.eye(len(nodes)))
    return precision @ (values - values.mean(0)) / np.sqrt(precision.diagonal())[:, None]


def hardest(errors: np.ndarray, count: int) -> list[int]:
    """The column with the largest errors, then the one with most that this does not explain, and so on."""
    triangle, order = linalg.qr(errors, mode="r", pivoting=True)
    left = np.abs(triangle.diagonal()[:count])
    return order[: max((left > _EXPLAINED * left[0]).sum(), 1)].tolist()


def leave_others_out(errors: np.ndarray, leaders: Sequence[int]) -> bool:
    """Whether some output has errors that matter, and that are mostly unlike those of the leaders."""
    left = np.linalg.norm(
        errors - errors[:, leaders] @ np.linalg.lstsq(errors[:, leaders], errors)[0], axis=0
    )
    sizes = np.linalg.norm(errors, axis=0)
    return bool(((left > sizes / 2) & (left > _EXPLAINED * sizes.max())).any())


class _Searched(NamedTuple):
    problem: Problem
    direction: np.ndarray
    fits: list[MemberFit]  # the likeliest first


def members_of_each(problems: Sequence[Problem], errors: np.ndarray) -> Iterator[list[MemberFit]]:
    """Each output's plausible members, at its own modes. Its kin only say where it is worth looking."""
    searched: list[_Searched] = []
    for problem, column in zip(problems, errors.T, strict=True):
        rounded, direction = problem.rounded(), column / (np.linalg.norm(column) or 1.0)
        kin = max(searched, key=lambda each: abs(each.direction @ direction), default=None)
        if kin is not None and _may_share(kin, problem, direction):
            fits = [_climbed_from(rounded, each) for each in kin.fits]
            if max(fit.log_weight for fit in fits) > kin.fits[0].log_weight - _WORSE:
                yield plausible(fits)
                continue
        fits = plausible(screen(rounded, {fit.member: fit.mode for fit in (kin.fits if kin else ())}))
        if not fits[0].member.is_broken:
            # A second mode, with a larger nugget, can hold most of the integral's variance.
            starts = {fit.member: fit.mode for fit in fits[:_EXPLORED_MEMBERS]}
            fits = plausible([*approximate(rounded, starts, _MORE_STARTS), *fits[_EXPLORED_MEMBERS:]])
        searched.append(_Searched(problem, direction, fits[:_SHARED_MEMBERS]))
        yield fits


def _climbed_from(problem: Problem, kin: MemberFit) -> MemberFit:
    density = Density(problem, kin.member)
    if not density.dim:
        return approximate(problem, {kin.member: None})[0]
    starts = [mode.normal.centre for mode in kin.modes if mode.log_evidence > kin.log_evidence - _WORSE]
    return MemberFit(density, find_modes(density, starts), log_prior(problem, kin.member))


def _may_share(kin: _Searched, problem: Problem, direction: np.ndarray) -> bool:
    """A break is not shared, since along a curve it tends to move."""
    mine, theirs = (
        (each.warps, each.integrated, each.tied, each.specification) for each in (problem, kin.problem)
    )
    return abs(kin.direction @ direction) > _ALIKE and mine == theirs and not kin.fits[0].member.is_broken
