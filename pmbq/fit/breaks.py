"""Where a break would explain the data best: a scan of the gaps between nodes, with all else held."""

from itertools import pairwise

import numpy as np

from pmbq.fit.members import MemberFit
from pmbq.gp.draws import Draws
from pmbq.model.members import Break, log_prior
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

_FEWEST_NODES = 6  # fewer say nothing of where a break is
_SCAN_WORK, _FEWEST_GAPS, _MOST_GAPS = 400_000, 12, 96  # each gap costs about the square of the nodes
_SUSPECTS = 2  # nodes that the others predict worst; the gaps beside them are always tried
_JUMP, _FOCUS, _SMOOTHER = 2.0, 0.15, 1.5  # a trial break's size, and the lengthscales' growth beside it
# Nats. Fitting the other hyperparameters anew can gain this much more than the scan did.
_PROMISING = -4.0
_STRIKING = 3.0  # nats that the scan itself gains
_MOST_IN_A_RANGE = 4  # nodes between a kink's two ends; with more, the ends move in
_RIVAL, _MOST_RIVALS = 2.0, 2  # nats, and how many: gaps that are about as good as the best for a jump


def likeliest_breaks(problem: Problem, base: MemberFit) -> list[Break]:
    """Breaks that are worth adding to this member."""
    # Jumps can part a few noisy counts exactly, and the fit would then deny that there is any noise.
    if problem.has_noisy_counts or len(problem.rows) < _FEWEST_NODES or not np.isfinite(base.log_evidence):
        return []
    draw = base.at_mode
    if not (gaps := _gaps(Surrogate(problem, draw), [each.axis for each in base.member.breaks])):
        return []
    baseline, found = log_likelihood(problem, draw)[0], []
    for kind in ("jump", "kink"):
        breaks = [Break(kind, axis, *ends[kind == "kink"]) for axis, *ends in gaps]
        fits = log_likelihood(problem, _with_each(draw, breaks)) - baseline
        gains = fits + [log_prior(problem, base.member._replace(breaks=(each,))) for each in breaks]
        order = np.argsort(-gains)[: _MOST_RIVALS if kind == "jump" else 1]
        # A rough kernel may be a kink's doing, which shows only once the kernel is a smoother one.
        least = -np.inf if kind == "kink" and base.member.kernel > 1 else _PROMISING
        found += [breaks[row] for row in order if gains[row] > max(least, gains.max() - _RIVAL)]
        # Close nodes on either side of a break make its prior small, but a fit can gain far more than that.
        if fits.max() > _STRIKING and breaks[fits.argmax()] not in found:
            found.append(breaks[fits.argmax()])
    return found


def within(problem: Problem, earlier: Break, place: float) -> list[Break]:
    """Where a break that was fitted at this place may now lie, since new nodes have closed in on it."""
    places = np.unique(problem.observations.nodes[earlier.axis])
    inside = places[(earlier.low < places) & (places < earlier.high)]
    edges = [earlier.low, *inside.tolist() * (earlier.kind == "jump"), earlier.high]
    if earlier.kind == "kink" and len(inside) > _MOST_IN_A_RANGE:
        # A pole's place can be known to a millionth of its first range, which no optimiser could follow.
        reach = float(np.sort(np.abs(inside - place))[2])
        if earlier.low <= place - reach < place + reach <= earlier.high:
            edges = [place - reach, place + reach]
    return [earlier._replace(low=low, high=high) for low, high in pairwise(edges)]


def of_other_kind(problem: Problem, fit: MemberFit, fitted: Break) -> Break:
    """A jump in the gap where a kink has settled, or a kink around a jump."""
    places = np.unique(problem.observations.nodes[fitted.axis])
    low = np.searchsorted(places, fit.at_mode["break_place"][0, fitted.axis]) - 1
    gap, wider = _around(places, int(np.clip(low, 0, len(places) - 2)))
    return Break("jump", fitted.axis, *gap) if fitted.kind == "kink" else Break("kink", fitted.axis, *wider)


def _around(places: np.ndarray, low: int) -> tuple[list[float], list[float]]:
    """The ends of the gap above this place, and its ends with the gap on either side."""
    return places[low : low + 2].tolist(), places[[max(low - 1, 0), min(low + 2, len(places) - 1)]].tolist()


def _gaps(surrogate: Surrogate, taken: list[int]) -> list[tuple]:
    """The axis of each gap to try, its ends, and its ends with the gap on either side."""
    residual, sd, _ = surrogate.leave_one_out()
    suspects = surrogate.nodes[np.argsort(-np.abs(residual[0] / sd[0]))[:_SUSPECTS]]
    budget = np.clip(_SCAN_WORK // len(surrogate.nodes) ** 2, _FEWEST_GAPS, _MOST_GAPS)
    axes, gaps = [axis for axis in range(suspects.shape[1]) if axis not in taken], []
    for axis in axes:
        places = np.unique(surrogate.nodes[:, axis])
        last, beside = len(places) - 1, np.searchsorted(places, suspects[:, axis])
        spread = np.linspace(0, last - 1, budget // len(axes)).round()
        for low in np.unique(np.concatenate([spread, beside, beside - 1])).astype(int):
            if 0 <= low < last:
                gaps.append((axis, *_around(places, low)))
    return gaps[:: 1 + len(gaps) // (2 * budget)]


def _with_each(draw: Draws, breaks: list[Break]) -> Draws:
    draws = draw.take(np.zeros(len(breaks), int))
    for row, (kind, axis, low, high) in enumerate(breaks):
        draws["break_place"][row, axis], draws["break_width"][row, axis] = (low + high) / 2, (high - low) / 8
        draws["break_jump" if kind == "jump" else "break_focus"][row, axis] = (
            _JUMP if kind == "jump" else _FOCUS
        )
        draws["lengthscale"][row, axis] *= _SMOOTHER
    return draws


def log_likelihood(problem: Problem, draws: Draws) -> np.ndarray:
    return np.nan_to_num(problem.log_likelihood(draws, Surrogate(problem, draws).summarise()), nan=-np.inf)
