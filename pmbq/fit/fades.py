"""Where a fade would explain the data: an oscillation that the nodes do not resolve, and that dies away.

Without one, the GP takes small values far from the peak for a smooth f, and is too sure between them.
"""

import numpy as np
from scipy import stats

from pmbq.fit.members import MemberFit
from pmbq.model.members import Break, allows_fades
from pmbq.model.problem import Problem
from pmbq.surrogate import Surrogate

_FEWEST_NODES, _FEWEST_SWINGS = 12, 4  # the second counts crossings of the median
_UNRESOLVED, _UNRESOLVED_SHARE = 0.5, 0.25  # a leave-one-out error over the node's deviation; of the nodes
_DYING = -0.3  # the rank correlation between a deviation and its distance from the largest
_NEAR_PEAK = 0.5  # of the largest deviation
_NORMAL_REACH = 1.0  # sds beyond the outermost nodes


def likeliest_fade(problem: Problem, best: MemberFit) -> Break | None:
    data = problem.observations
    if not (allows_fades(problem) and len(data.values) >= _FEWEST_NODES and np.isfinite(best.log_evidence)):
        return None
    residual, _, g = Surrogate(problem, best.at_mode).leave_one_out()[:, 0]
    if np.mean(np.abs(residual) > _UNRESOLVED * np.abs(g - np.median(g))) < _UNRESOLVED_SHARE:
        return None
    size = np.abs(deviation := data.values - np.median(data.values))
    distances = np.abs(data.nodes - data.nodes[:, [size.argmax()]])
    with np.errstate(invalid="ignore", divide="ignore"):  # an input may have one value
        dying = np.nan_to_num(np.corrcoef(stats.rankdata([size, *distances], axis=1))[0, 1:])
    places = data.nodes[axis := int(dying.argmin())]
    if dying[axis] > _DYING or np.diff(deviation[places.argsort()] > 0).sum() < _FEWEST_SWINGS:
        return None
    peak = places[size > _NEAR_PEAK * size.max()]
    low, high = (places.min() - _NORMAL_REACH, places.max() + _NORMAL_REACH) if data.normal[axis] else (0, 1)
    ends = places[places < peak.min()].max(initial=low), places[places > peak.max()].min(initial=high)
    return Break("fade", axis, *map(float, ends))
