"""Where one more evaluation would be worth most."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import qmc

from pmbq.design.acquisitions import read_acquisition
from pmbq.inputs.tables import present_nodes
from pmbq.results.plots.canvas import legend, panels, require_result, starts_row
from pmbq.results.plots.draws import against_inputs, colour_draws, shown_draws
from pmbq.results.plots.inputs import draw_map, grid_along, label_input, map_points, nodes_of
from pmbq.results.result import Result

type Worth = Callable[[np.ndarray], np.ndarray]

_DRAWS = 32
_LABELS = {"ivr": "share of the variance\nremoved (IVR)"}
_STAR: dict[str, Any] = {"marker": "*", "s": 160, "color": "C3", "edgecolor": "white", "linewidth": 0.6}
_ON_TOP: dict[str, Any] = {"zorder": 4, "clip_on": False}


def plot_acquisition(result: Result, kind: str = "ivr", *, ax: Any = None) -> Any:
    """Draw an acquisition, and mark the node that maximises it.

    One input gives a curve, two a map, and more a slice through that node along each; over draws,
    it is shown at the draws.
    `Quadrature.ask` averages over other draws, so it may choose another peak of about the same height.
    For an evidence, the panels are slices through the highest node, and nothing is marked.

    Parameters
    ----------
    kind : str
        As in `Result.acquisition`.
    ax : Axes, or one for each panel, optional

    Returns
    -------
    Axes for one or two inputs, or else an array of them.
    """
    require_result(result)
    return draw_acquisition(result, read_acquisition(kind), ax)


@singledispatch
def draw_acquisition(result: Result, kind: str, ax: Any) -> Any:
    dim = result.measure.dim
    if kind == "ivr" and not 1e-140 < result._answer.sd < 1e140:
        kind = "squared_correlation"  # its twin without units, where float64 cannot hold a variance
    label = _LABELS.get(kind, kind.replace("_", " "))
    axes = panels(ax, 1 if dim == 2 else dim, sharey=True)
    worth, best = _search(result, kind)
    draws = None if result.measure.draws is None else np.vstack([shown_draws(result), best])
    if dim > 2 and draws is not None:
        against_inputs(axes, result, draws, values := worth(draws), label)
        for each, place in zip(axes, best, strict=True):
            each.scatter(place, values[-1], **_STAR, **_ON_TOP)
        return np.array(axes)
    if dim == 2:
        if draws is None:
            grids, points = map_points(result, also=best)
            nodes = draw_map(axes[0], result, grids, worth(points), label)
        else:
            nodes = colour_draws(axes[0], result, draws, worth(draws), label)
        star = axes[0].scatter(best[0], best[1], **_STAR, **_ON_TOP)
        legend(axes[0], [(nodes, "evaluations"), (star, "next node")])
        return axes[0]
    for index, each in enumerate(axes):
        _slice(each, result, worth, best, index)
        if starts_row(each):
            each.set_ylabel(label)
    for each in axes:
        each.set_ylim(0, 1.1 * worth(best[None])[0] or 1.0)
    return axes[0] if dim == 1 else np.array(axes)


def _search(result: Result, kind: str) -> tuple[Worth, np.ndarray]:
    """The acquisition as a function of nodes in the user's units, and its maximiser."""
    measure, unit = result.measure, result._answer.sd**2 if kind == "ivr" else 1.0

    def worth(nodes: np.ndarray) -> np.ndarray:
        return result.acquisition(present_nodes(measure, nodes), kind, draws=_DRAWS) / unit

    if measure.draws is not None:
        draws = shown_draws(result)
        return worth, draws[worth(draws).argmax()]
    spread = measure.to_physical(measure.from_unit_cube(qmc.Sobol(measure.dim, rng=0).random(256)))
    # The nodes too, since all the worth may lie in a small region around them.
    candidates = np.vstack([spread, nodes_of(result)])
    best = candidates[worth(candidates).argmax()]
    # Along the very lines that are drawn, so that the mark sits on their peaks.
    for index in 2 * list(range(measure.dim)):
        line = _line(result, best, index)
        best = line[worth(line).argmax()]
    return worth, best


def _line(result: Result, through: np.ndarray, index: int) -> np.ndarray:
    values = grid_along(result, index, 400 if len(through) == 1 else 40, also=through[index])
    values = np.union1d(values, through[index])
    line = np.tile(through, (len(values), 1))
    line[:, index] = values
    return line


def _slice(ax: Axes, result: Result, worth: Worth, best: np.ndarray, index: int) -> None:
    alone, line = len(best) == 1, _line(result, best, index)
    ax.plot(line[:, index], worth(line))
    star = ax.scatter(best[index], worth(best[None]), **_STAR, **_ON_TOP)
    label_input(ax, "x", result, index, line[:, index], small=not alone)
    if alone:
        nodes = nodes_of(result)[:, 0]
        marks = ax.scatter(nodes, 0 * nodes, s=16, color="black", **_ON_TOP)
        legend(ax, [(marks, "evaluations"), (star, "next node")])
    else:
        ax.set_title(f"next node: {best[index]:.6g}", fontsize="small")
