"""Find the members that the data leave plausible, by Laplace's approximation.

There are too many to try, so the search changes one choice of the best member at a time.
"""

from collections.abc import Iterable

import numpy as np

from pmbq.fit.breaks import likeliest_breaks, of_other_kind, within
from pmbq.fit.cuts import is_suspect, likeliest_cut, refined_cut
from pmbq.fit.density import Density
from pmbq.fit.fades import likeliest_fade
from pmbq.fit.members import MemberFit, approximate, member_weights
from pmbq.gp.kernels import Matern52
from pmbq.model.cuts import Cut, allows_cuts
from pmbq.model.members import BOTH_ENDS, ONE_END, Break, Member, scalings
from pmbq.model.problem import Problem

# Nats. A member this far behind the best is not worth a NUTS run; the approximation may be off by one or two.
_NEGLIGIBLE = 4.5
_MOST_SAMPLED = 12  # members: each costs a pilot run, and data that leave more are too few to tell them apart
_MOST_BREAKS = 2
_TO_SPARE, _ROUNDING = 3, 1e-7  # values beyond those that set a plane, and their distance from it
_MOST_RECUTS = 3  # each fit of a cut's member may show a better partition

type Modes = dict[Member, np.ndarray]


class _Search:
    def __init__(self, problem: Problem, known: Modes, drawn: int) -> None:
        self._problem, self._known, self._drawn = problem, known, drawn
        self._kernels, self._scalings = range(len(problem.specification.kernels)), scalings(problem)
        self._alike = {_unplaced(member): mode for member, mode in reversed(known.items())}
        self.fits: dict[Member, MemberFit] = {}

    def best(self, like: Member | None = None) -> MemberFit:
        """Of all members, or of those with the same breaks as this one."""
        among = [
            fit
            for fit in self.fits.values()
            if like is None or (fit.member.breaks, fit.member.cut) == (like.breaks, like.cut)
        ]
        return max(among, key=lambda fit: fit.log_weight)

    def _start(self, member: Member, near: MemberFit | None) -> np.ndarray | None:
        if member in self._known:
            return self._known[member]
        alike = self._alike.get(_unplaced(member))
        if near is None:
            return alike
        if alike is None or len(alike) != len(near.mode):
            return near.mode
        unplaced = near.density.unplaced(alike)
        return np.where(np.isnan(unplaced) & (near.member.breaks == member.breaks), near.mode, unplaced)

    def add(self, members: Iterable[Member], near: MemberFit | None = None) -> bool:
        new = {each: self._start(each, near) for each in members if each not in self.fits}
        rival = max((fit.log_weight for fit in self.fits.values()), default=-np.inf) - 2 * _NEGLIGIBLE
        self.fits |= {fit.member: fit for fit in approximate(self._problem, new, rival=rival)}
        return bool(new)

    def climb(self, start: Member) -> None:
        """Through the kernels and the warps, with these breaks."""
        while True:
            best = self.best(start)
            rescaled = [
                best.member._replace(warp=warp, stretched=each)
                for warp, each in self._scalings
                if warp == "none" or not (start.cut or start.is_faded)
            ]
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

    def swap_kinds(self) -> None:
        """Try the best member's kinks as jumps, and the reverse. The scan can mistake one for the other."""
        for index in range(len(self.best().member.breaks)):
            best = self.best()
            breaks = list(best.member.breaks)
            breaks[index] = of_other_kind(self._problem, best, breaks[index])
            member = best.member._replace(breaks=tuple(breaks))
            self.add([member, member._replace(kernel=0, warp=self._scalings[0][0], stretched=0)], best)
            if self.best(member).log_weight > best.log_weight - _NEGLIGIBLE:
                self.climb(member)

    def drop_repeats(self) -> None:
        """Breaks that were found in another order, or in a range that overlaps, must not count twice."""
        kept: list[tuple[Break, ...]] = []
        for fit in sorted(self.fits.values(), key=lambda fit: -fit.log_weight):
            if not any(_overlap(fit.member.breaks, each) for each in kept):
                kept.append(fit.member.breaks)
        self.fits = {member: fit for member, fit in self.fits.items() if member.breaks in kept}

    def fade(self) -> None:
        """It comes with no other break. Its GP is rougher than the best so far, so it starts afresh."""
        if fade := likeliest_fade(self._problem, self.best()):
            self.add([member := Member(0, breaks=(fade,))])
            if self.best(member).log_weight > self.best().log_weight - 2 * _NEGLIGIBLE:
                self.climb(member)

    def cut_across(self) -> None:
        earlier = [each.cut for each in self._known if each.cut][:1]
        plain = [
            fit for member, fit in self.fits.items() if member.has_closed_form and np.isfinite(fit.log_weight)
        ]
        if not (plain and is_suspect(self._problem, self.best())):
            return
        cut = likeliest_cut(self._problem, base := max(plain, key=lambda fit: fit.log_weight), earlier)
        for _ in range(_MOST_RECUTS):
            if cut is None:
                return
            member = base.member._replace(cut=cut)
            self.add([member._replace(kernel=k) for k in (0, 1)], base)
            if self.best(member).log_weight > self.best().log_weight - _NEGLIGIBLE:
                self.climb(member)
            if not np.isfinite((base := self.best(member)).log_weight):
                return
            cut = refined_cut(self._problem, base)

    def recall(self, member: Member) -> None:
        """Try the last search's breaks again. A scan can miss one that the nodes have closed in on."""
        mode, was = self._known[member], Density(self._problem, member)
        places = was.draws(was.narrowed(mode)[None])["break_place"][0]

        def height(each: Member) -> float:
            density = Density(self._problem, each)
            return density.log_density(density.narrowed(mode)[None])[0]

        for index, earlier in enumerate(member.breaks):
            before, after = member.breaks[:index], member.breaks[index + 1 :]
            ranges = within(self._problem, earlier, float(places[earlier.axis]))
            member = max((member._replace(breaks=(*before, each, *after)) for each in ranges), key=height)
            if earlier.kind == "kink" and member.breaks[index] != earlier:  # its place is now the middle
                mode = was.unplaced(mode, earlier.axis)
        self._known = self._known | {member: mode}
        self.add([member])
        if self.best(member) is self.best():
            self.climb(member)

    def run(self) -> None:
        if self.add(planes(self._problem)):
            return
        kernels, remembered = self._problem.specification.kernels, next(iter(self._known), None)
        middling = next((k for k in self._kernels if isinstance(kernels[k], Matern52)), 0)
        first = Member(middling, *self._scalings[0])
        if remembered is not None and remembered[1:3] in self._scalings:
            first = remembered._replace(breaks=(), sloped=False, cut=None)
        self.add([first])
        self.climb(first)
        for count in range(_MOST_BREAKS * self._problem.has_breaks):
            if len((best := self.best()).member.breaks) == count:
                self.break_once_more(best)
        if (
            remembered is not None
            and remembered[1:3] in self._scalings
            and remembered.breaks
            and not remembered.is_faded
        ):
            self.recall(remembered)
        self.swap_kinds()
        self.drop_repeats()
        self.fade()
        if allows_cuts(self._problem):
            self.cut_across()
        self.cross()
        if (best := self.best()).member.stretched == ONE_END and not self._problem.observations.normal.all():
            self.add([best.member._replace(stretched=BOTH_ENDS)], best)
        if self._drawn:
            starts = {fit.member: fit.mode for fit in plausible(self.fits.values())}
            self.fits |= {fit.member: fit for fit in approximate(self._problem, starts, self._drawn)}


def planes(problem: Problem) -> list[Member]:
    return [Member(0, warp, sloped=True) for warp in problem.warps if _is_plane(problem.under(warp))]


def _is_plane(problem: Problem) -> bool:
    """Whether g is linear to within rounding, as a product of powers is. No other member can then compete."""
    data = problem.observations
    if not (problem.has_slopes and problem.integrated and problem.warp in ("none", "log")):
        return False
    # A few levels of an input, as in a factorial design, could hide a bend.
    if (
        len(data.values) < len(data.basis) + _TO_SPARE
        or min(len(np.unique(row)) for row in data.nodes) < _TO_SPARE + 2
    ):
        return False
    residuals = data.values - np.linalg.lstsq(data.basis.T, data.values)[0] @ data.basis
    return bool(np.abs(residuals).max() < _ROUNDING)


def _overlap(first: tuple[Break, ...], second: tuple[Break, ...]) -> bool:
    return len(first) == len(second) and all(
        one[:2] == other[:2] and max(one.low, other.low) < min(one.high, other.high)
        for one, other in zip(sorted(first), sorted(second), strict=True)
    )


def _unplaced(member: Member) -> Member:
    """Without the places of its breaks, which move as nodes are added."""
    return member._replace(
        breaks=tuple(each._replace(low=0.0, high=0.0) for each in member.breaks),
        cut=member.cut and Cut((), 0.0),
    )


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
