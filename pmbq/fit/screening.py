"""Find the members that the data leave plausible, by Laplace's approximation.

There are too many to try, so the search changes one choice of the best member at a time.
"""

from collections.abc import Iterable

import numpy as np

from pmbq.fit.breaks import likeliest_breaks
from pmbq.fit.members import MemberFit, approximate, member_weights
from pmbq.gp.kernels import Matern52
from pmbq.model.members import BOTH_ENDS, ONE_END, Member, scalings
from pmbq.model.problem import Problem

# Nats. A member this far behind the best is not worth a NUTS run; the approximation may be off by one or two.
_NEGLIGIBLE = 4.5
_MOST_SAMPLED = 12  # members: each costs a pilot run, and data that leave more are too few to tell them apart
_MOST_BREAKS = 2

type Modes = dict[Member, np.ndarray]


class _Search:
    def __init__(self, problem: Problem, known: Modes, drawn: int) -> None:
        self._problem, self._known, self._drawn = problem, known, drawn
        self._kernels, self._scalings = range(len(problem.specification.kernels)), scalings(problem)
        self._alike = {_unplaced(member): mode for member, mode in reversed(known.items())}
        self.fits: dict[Member, MemberFit] = {}

    def best(self, like: Member | None = None) -> MemberFit:
        """Of all members, or of those with the same breaks as this one."""
        among = [fit for fit in self.fits.values() if like is None or fit.member.breaks == like.breaks]
        return max(among, key=lambda fit: fit.log_weight)

    def add(self, members: Iterable[Member], near: MemberFit | None = None) -> bool:
        start = None if near is None else near.mode
        new = {
            each: self._known.get(each, self._alike.get(_unplaced(each), start))
            for each in members
            if each not in self.fits
        }
        rival = max((fit.log_weight for fit in self.fits.values()), default=-np.inf) - 2 * _NEGLIGIBLE
        self.fits |= {fit.member: fit for fit in approximate(self._problem, new, rival=rival)}
        return bool(new)

    def climb(self, start: Member) -> None:
        """Through the kernels and the warps, with these breaks."""
        while True:
            best = self.best(start)
            rescaled = [best.member._replace(warp=warp, stretched=each) for warp, each in self._scalings]
            if not (
                self.add(rescaled, best)
                or self.add((best.member._replace(kernel=k) for k in self._kernels), best)
            ):
                return

    def cross(self) -> None:
        """Add the members that differ from the best in two choices, each of which costs little."""
        best = self.best()
        behind = {member: best.log_weight - fit.log_weight for member, fit in self.fits.items()}
        for member, loss in behind.items():
            if member.kernel == best.member.kernel:
                losses = {k: loss + behind.get(best.member._replace(kernel=k), np.inf) for k in self._kernels}
                self.add(
                    (member._replace(kernel=k) for k in losses if losses[k] < _NEGLIGIBLE - 1),
                    self.fits[member],
                )

    def break_once_more(self, base: MemberFit) -> None:
        for each in likeliest_breaks(self._problem, base):
            member = base.member._replace(breaks=(*base.member.breaks, each))
            # A break takes the roughness that the base's kernel had to explain.
            self.add([member._replace(kernel=k) for k in {0, max(member.kernel - 1, 0)}], base)
            if self.best(member).log_weight > self.best().log_weight - 2:
                self.climb(member)

    def recall(self, member: Member) -> None:
        """Try the last search's breaks again. A scan can miss a kink that the nodes have closed in on."""
        places = self._problem.observations.nodes
        if any(
            kind == "jump" and ((low < places[axis]) & (places[axis] < high)).any()
            for kind, axis, low, high in member.breaks
        ):
            return
        self.add([member])
        if self.best(member) is self.best():
            self.climb(member)
        # A kink found anew may be the same one in another window, and must not count twice.
        rivals = [
            fit for fit in self.fits.values() if _unplaced(fit.member).breaks == _unplaced(member).breaks
        ]
        if any(each.kind == "kink" for each in member.breaks):
            kept = max(rivals, key=lambda fit: fit.log_weight).member.breaks
            self.fits = {
                key: fit for key, fit in self.fits.items() if fit not in rivals or key.breaks == kept
            }

    def run(self) -> None:
        kernels, remembered = self._problem.specification.kernels, next(iter(self._known), None)
        middling = next((k for k in self._kernels if isinstance(kernels[k], Matern52)), 0)
        first = Member(middling, *self._scalings[0])
        if remembered is not None and remembered[1:3] in self._scalings:
            first = remembered._replace(breaks=())
        self.add([first])
        self.climb(first)
        for count in range(_MOST_BREAKS * self._problem.has_breaks):
            if len((best := self.best()).member.breaks) == count:
                self.break_once_more(best)
        if remembered is not None and remembered[1:3] in self._scalings and remembered.breaks:
            self.recall(remembered)
        self.cross()
        if (best := self.best()).member.stretched == ONE_END and not self._problem.observations.normal.all():
            self.add([best.member._replace(stretched=BOTH_ENDS)], best)
        if self._drawn:
            starts = {fit.member: fit.mode for fit in plausible(self.fits.values())}
            self.fits |= {fit.member: fit for fit in approximate(self._problem, starts, self._drawn)}


def _unplaced(member: Member) -> Member:
    """Without the places of its breaks, which move as nodes are added."""
    return member._replace(breaks=tuple(each._replace(low=0.0, high=0.0) for each in member.breaks))


def screen(problem: Problem, known: Modes, *, drawn: int = 0) -> list[MemberFit]:
    """Each member that was tried, the likeliest first. `known` are the last search's modes, likewise."""
    search = _Search(problem, known, drawn)
    search.run()
    return sorted(search.fits.values(), key=lambda fit: -fit.log_weight)


def plausible(fits: Iterable[MemberFit]) -> list[MemberFit]:
    ranked = sorted(fits, key=lambda fit: -fit.log_weight)[:_MOST_SAMPLED]
    weights = member_weights(ranked)
    return [
        fit for fit, weight in zip(ranked, weights, strict=True) if weight > weights[0] * np.exp(-_NEGLIGIBLE)
    ]
