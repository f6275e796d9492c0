"""Which cut would explain the data best: a search among surfaces, with all else held."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pmbq.fit.breaks import log_likelihood
from pmbq.fit.members import MemberFit
from pmbq.gp.draws import Draws
from pmbq.model import cuts
from pmbq.model.boxes import nearest_box
from pmbq.model.problem import Problem, typical_lengthscale
from pmbq.surrogate import Surrogate

_NODES_PER_AXIS = 3  # fewer can be parted in almost any way
_SUSPECTS, _SURPRISING = 2, 3.0  # nodes that the others predict worst, and sds that make a smooth fit suspect
_OUTERMOST, _SHARES = (1, 2, 3, 4, 6), (0.2, 0.3, 0.4, 0.5)  # of the nodes, that a first surface cuts off
_FEW_AXES, _RESOLVED = 3, 0.03  # the worst leave-one-out error, as a share of the values' sd
_RIDGES = np.geomspace(0.1, 1e-9, 24)  # one for each of Newton's steps, which end near the widest margin
_GAPS = 2
_NEARLY_A_BOX = 2  # nodes on the wrong side of it
_ROUNDS, _PARENTS, _TRIALS, _NUDGES = 4, 3, 16, 256  # each round tries so many new partitions near the best
_TRIAL_WORK = 160_000  # a trial costs about the square of the nodes
_PROMISING = 2.0  # nats an axis, which is less than any partition of many nodes costs in the prior


class _Trial(NamedTuple):
    log_likelihood: float
    surface: np.ndarray
    above: np.ndarray  # which nodes are


class _Trials:
    def __init__(self, problem: Problem, draw: Draws) -> None:
        self._problem, self._draw = problem, draw
        self._nodes = problem.observations.nodes, problem.observations.normal > 0
        self.at_nodes = cuts.features(*self._nodes)
        self._tried: dict[bytes, _Trial] = {}

    def add(self, surfaces: np.ndarray, most: int | None = None) -> None:
        """The first of these that part the nodes in new ways."""
        shapes = Draws(cuts.hyperparameters(surfaces, self._nodes[1]))
        sides = cuts.heights(shapes, self._nodes[0]) > 0
        keys = map(bytes, sides != sides[:, :1])
        new = {
            key: row for row, key in reversed(list(enumerate(keys))) if any(key) and key not in self._tried
        }
        if chosen := sorted(new, key=new.__getitem__)[:most]:
            rows = [new[key] for key in chosen]
            draws = self._draw.take(np.zeros(len(rows), int)).replace(**shapes.take(rows))
            trials = map(
                _Trial, log_likelihood(self._problem, draws), surfaces[rows], sides[rows], strict=True
            )
            self._tried |= zip(chosen, trials, strict=True)

    def boxes_like(self, above: np.ndarray) -> np.ndarray:
        """Those that part the nodes in nearly this way."""
        nearest = [nearest_box(each, *self._nodes) for each in (above, ~above) if each.any()]
        kept = [edges for edges, let_in in nearest if let_in <= _NEARLY_A_BOX]
        return cuts.boxed(np.reshape(kept, (-1, 2 * len(self._nodes[1]))))

    def best(self, count: int) -> list[_Trial]:
        return sorted(self._tried.values(), key=lambda each: -each.log_likelihood)[:count]

    def improve(self, rng: np.random.Generator) -> None:
        best = self.best(_PARENTS)
        boxes = self.boxes_like(best[0].above)
        parents = np.array([best[0].surface, *boxes, *(each.surface for each in best[1:])])
        parents /= np.where(parents[:, :1], 1.0, np.linalg.norm(parents, axis=1, keepdims=True))
        sizes = np.geomspace(0.005, 0.6, _NUDGES)[:, None] / np.sqrt(len(self.at_nodes))
        nudged = parents[rng.geometric(0.6, _NUDGES).clip(max=len(parents)) - 1]
        nudged[:, 1:] += sizes * rng.standard_normal((_NUDGES, len(self.at_nodes)))
        most = np.clip(_TRIAL_WORK // self.at_nodes.shape[1] ** 2, 4, _TRIALS)
        self.add(np.vstack([boxes, nudged]), most)

    def likeliest(self, least: float) -> cuts.Cut | None:
        """The best cut near those tried, if its log likelihood is over `least`."""
        rng = np.random.default_rng(0)
        for _ in range(_ROUNDS):
            self.improve(rng)
        (best,) = self.best(1)
        return cuts.cut_like(best.above, *self._nodes) if best.log_likelihood > least else None


def _planes(directions: list[np.ndarray], at_nodes: np.ndarray) -> np.ndarray:
    """Across each direction, those that cut off a few nodes or a share of them."""
    count, dim = at_nodes.shape[1], len(directions[0])
    beyond, planes = (
        np.unique([*_OUTERMOST, *(round(each * count) for each in _SHARES)]).clip(1, count - 1),
        [],
    )
    for direction in directions:
        along = np.sort(direction @ at_nodes[1 : dim + 1])[::-1]
        offsets = -(along[beyond - 1] + along[beyond]) / 2 / at_nodes[0, 0]
        planes += [np.concatenate([[offset], direction, np.zeros(dim)]) for offset in offsets]
    return cuts.curved(np.array(planes))


def _at_gaps(values: np.ndarray) -> np.ndarray:
    """Which values lie above each of the widest gaps among them, where a tail's wide gaps count for less."""
    ranked, below = np.sort(values), np.arange(1, len(values))
    gaps = np.diff(ranked) * np.sqrt(below * below[::-1])
    return values > ranked[np.argsort(-gaps)[:_GAPS], None]


def _separating(above: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
    """A surface between these nodes and the others, by logistic regression."""
    surface = np.zeros(len(at_nodes))
    for ridge in _RIDGES:
        chance = special.expit(surface @ at_nodes)
        curvature = at_nodes * chance * (1 - chance) @ at_nodes.T + ridge * np.eye(len(surface))
        surface += np.linalg.solve(curvature, at_nodes @ (above - chance) - ridge * surface)
    return surface


def is_suspect(problem: Problem, best: MemberFit) -> bool:
    """Whether the best member so far leaves a reason to look for a cut."""
    dim, member = problem.specification.measure.dim, best.member
    if len(problem.rows) <= _NODES_PER_AXIS * dim:
        return False
    if member.kernel or member.is_broken:
        return True
    residual, sd, values = Surrogate(problem, best.at_mode).leave_one_out()[:, 0]
    # With few axes, even the smoothest kernel can bend to meet the nodes beyond a threshold.
    bent = dim <= _FEW_AXES and np.abs(residual).max() > _RESOLVED * values.std()
    return bool(bent or _surprises(residual, sd).max() > _SURPRISING)


def _surprises(residual: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return np.abs(residual / sd) / np.sqrt(np.mean((residual / sd) ** 2))


def likeliest_cut(problem: Problem, plain: MemberFit, earlier: list[cuts.Cut]) -> cuts.Cut | None:
    """A cut that is worth adding to this member, which has no warp or break."""
    data, dim, draw = problem.observations, problem.specification.measure.dim, plain.at_mode
    surprises = _surprises(*Surrogate(problem, draw).leave_one_out()[:2, 0])
    # With the cut to explain the roughness, f may be smooth on either side.
    lengthscale = np.maximum(draw["lengthscale"], typical_lengthscale(data.normal))
    trials = _Trials(problem, draw.replace(lengthscale=lengthscale, kernel=draw["kernel"].clip(max=1)))

    scores = trials.at_nodes[1 : dim + 1]
    rising = np.linalg.lstsq(trials.at_nodes[: dim + 1].T, data.values)[0][1:]
    trials.add(_planes([rising, -rising, *scores.T[np.argsort(-surprises)[:_SUSPECTS]]], trials.at_nodes))
    off_plane = data.values - rising @ scores
    partitions = *_at_gaps(data.values), *_at_gaps(off_plane)
    trials.add(cuts.curved(np.array([_separating(each, trials.at_nodes) for each in partitions])))
    trials.add(np.vstack([trials.boxes_like(each) for each in partitions]))
    for each in earlier:
        trials.add(each.surfaces(dim), _TRIALS)
    least = log_likelihood(problem, draw)[0] + _PROMISING * dim
    return trials.likeliest(least) if trials.best(1) else None


def refined_cut(problem: Problem, fit: MemberFit) -> cuts.Cut | None:
    """A better cut than this member's, by its fitted hyperparameters, if there is one nearby."""
    assert fit.member.cut is not None
    trials = _Trials(problem, fit.at_mode)
    trials.add(fit.member.cut.surfaces(problem.specification.measure.dim)[:1])
    return trials.likeliest(trials.best(1)[0].log_likelihood) if trials.best(1) else None
