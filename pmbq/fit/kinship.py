"""Which outputs are hard to predict, and which are alike, so that they can share a search for members."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pmbq.fit.members import MemberFit, approximate
from pmbq.fit.screening import Modes, plausible, screen
from pmbq.model.problem import Problem, typical_lengthscale

_RIDGE = 1e-8  # so that repeated nodes leave the plain GP's matrix regular
_EXPLAINED = 0.05  # of the hardest output's error: one that the leaders leave less of need not lead
_ALIKE = 0.95  # the correlation of two outputs' errors
_WORSE = 8.0  # nats: an output that its kin's members fit this much worse than the kin gets its own search
_SHARED_MEMBERS = 4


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


class _Searched(NamedTuple):
    problem: Problem
    direction: np.ndarray
    log_weight: float
    modes: Modes  # of its plausible members, the likeliest first


def members_of_each(problems: Sequence[Problem], errors: np.ndarray) -> Iterator[list[MemberFit]]:
    """Each output's plausible members, at its own modes. Its kin only say which members are worth trying."""
    searched: list[_Searched] = []
    for problem, column in zip(problems, errors.T, strict=True):
        rounded, direction = problem.rounded(), column / (np.linalg.norm(column) or 1.0)
        kin = max(searched, key=lambda each: abs(each.direction @ direction), default=None)
        if kin is not None and _may_share(kin, problem, direction):
            fits = approximate(rounded, kin.modes)
            if max(fit.log_weight for fit in fits) > kin.log_weight - _WORSE:
                yield plausible(fits)
                continue
        fits = plausible(screen(rounded, {} if kin is None else kin.modes))
        modes = {fit.member: fit.mode for fit in fits[:_SHARED_MEMBERS]}
        searched.append(_Searched(problem, direction, fits[0].log_weight, modes))
        yield fits


def _may_share(kin: _Searched, problem: Problem, direction: np.ndarray) -> bool:
    """A break is not shared, since along a curve it tends to move."""
    return (
        abs(kin.direction @ direction) > _ALIKE
        and kin.problem.warps == problem.warps
        and not next(iter(kin.modes)).breaks
    )
