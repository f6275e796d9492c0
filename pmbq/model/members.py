"""The members of the model: the discrete choices that it averages over, and their prior probabilities."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pmbq.model.cuts import CUT_ODDS, Cut
from pmbq.model.problem import Problem

# The prior probability that f has a break of each kind, on an axis and at a place drawn from the measure.
BREAK_CHANCE = {"jump": 0.2, "kink": 0.1}
FADE_ODDS = 0.05  # against no break; its place is drawn in the same way
ONE_END, BOTH_ENDS = 1, 2
# With more axes, one end of each is the rule. Data pin only the difference between two ends' stretches, in a
# bent ridge that NUTS is slow in, so both are then on offer only at these odds.
_MOST_AXES_FOR_BOTH_ENDS, _BOTH_ENDS_ODDS = 2, 0.002


class Break(NamedTuple):
    """A jump; a kink, cusp or peak; or the top of a fade. It lies between `low` and `high` on one axis."""

    kind: str
    axis: int
    low: float
    high: float


class Member(NamedTuple):
    kernel: int  # among the specification's
    warp: str = "none"  # of the values
    stretched: int = 0  # how many ends of each interval; unless it is 0, normal axes are warped too
    breaks: tuple[Break, ...] = ()
    sloped: bool = False  # whether g is a plane, so that the GP has only its rounding to fit
    cut: Cut | None = None

    @classmethod
    def from_json(cls, data: list[Any]) -> Member:
        kernel, warp, stretched, breaks, sloped, cut = data
        cut = cut and Cut(tuple(cut[0]), cut[1])
        return cls(kernel, warp, stretched, tuple(Break(*each) for each in breaks), sloped, cut)

    @property
    def is_broken(self) -> bool:
        return bool(self.breaks or self.cut)

    @property
    def is_faded(self) -> bool:
        return any(each.kind == "fade" for each in self.breaks)

    @property
    def has_closed_form(self) -> bool:
        return self == Member(self.kernel)


def allows_fades(problem: Problem) -> bool:
    return problem.has_slopes and "none" in problem.warps and not problem.has_noisy_counts


def usual_stretch(dim: int) -> int:
    return BOTH_ENDS if dim <= _MOST_AXES_FOR_BOTH_ENDS else ONE_END


def scalings(problem: Problem) -> list[tuple[str, int]]:
    """Each pairing of a warp of the values with a warp of the inputs or none. All are equally likely.

    The fixed warps are limits of the inferred ones. They are members too because data can pin an inferred
    warp to them, as a polynomial's or a power law's do: a funnel that NUTS would spend minutes in.
    """
    stretches = (0, usual_stretch(problem.specification.measure.dim))[: 1 + problem.stretches]
    pairs = [(warp, stretched) for warp in problem.warps for stretched in stretches]
    return [pair for pair in pairs if pair != ("curved", 0)]


def mass_below(problem: Problem, axis: int, places: Any) -> np.ndarray:
    return special.ndtr(places) if problem.observations.normal[axis] else np.clip(places, 0.0, 1.0)


def log_prior(problem: Problem, member: Member) -> float:
    """Up to a constant."""
    dim, whole = len(problem.observations.normal), 1 - sum(BREAK_CHANCE.values())
    of_kind = {kind: chance / whole for kind, chance in BREAK_CHANCE.items()} | {"fade": FADE_ODDS}
    odds = [
        of_kind[kind] / dim * np.ptp(mass_below(problem, axis, [low, high]))
        for kind, axis, low, high in member.breaks
    ]
    odds += [_BOTH_ENDS_ODDS] * (member.stretched > usual_stretch(dim))
    odds += [CUT_ODDS] * bool(member.cut)
    return float(np.log(np.maximum(odds, 1e-300)).sum()) + (member.cut.log_chance if member.cut else 0.0)
