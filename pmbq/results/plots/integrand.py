"""What the model believes of f."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from pmbq.inputs.tables import present_nodes
from pmbq.results.plots.canvas import (
    TRUTH,
    draw_band,
    legend,
    panels,
    require_result,
    show_all_digits,
    starts_row,
)
from pmbq.results.plots.draws import draw_over_draws
from pmbq.results.plots.inputs import draw_map, evaluate, grid_along, label_input, map_points, nodes_of
from pmbq.results.result import Result
from pmbq.targets.averages import MainEffects
from pmbq.targets.by_paths import ROUGH_DRAWS, ByPaths

_EFFECT_VALUES = 21


def plot_integrand(result: Result, *, truth: Callable[..., float] | None = None, ax: Any = None) -> Any:
    """Draw f: a band for one input, maps of the mean and sd for two, and main effects for more.

    A main effect is f averaged over the other inputs, drawn with its 95% band. Over several columns
    of draws, f is shown at the draws alone. For an evidence, the
    panels are slices of the log-likelihood through the highest node.

    Parameters
    ----------
    truth : callable, optional
        With one input, a function to draw for comparison. It is called some hundreds of times.
    ax : Axes, or one for each panel, optional

    Returns
    -------
    Axes for one input, or else an array of them.
    """
    require_result(result)
    dim = result.measure.dim
    if truth is not None and not (dim == 1 and callable(truth)):
        raise ValueError("truth is a function to draw over the band, so it needs a result with one input.")
    return draw_integrand(result, truth, ax)


@singledispatch
def draw_integrand(result: Result, truth: Callable[..., float] | None, ax: Any) -> Any:
    dim = result.measure.dim
    axes = panels(ax, dim, sharey=dim > 2)
    if dim == 1:
        _band(axes[0], result, truth)
        return axes[0]
    (draw_over_draws if result.measure.draws else _maps if dim == 2 else _main_effects)(axes, result)
    return np.array(axes)


def _band(ax: Axes, result: Result, truth: Callable[..., float] | None) -> None:
    measure, nodes = result.measure, nodes_of(result)[:, 0]
    grid = grid_along(result, 0, 400)
    x = np.union1d(grid, nodes)  # the band pinches at a node, which a grid would miss
    mean, sd = result.predict(present_nodes(measure, x[:, None]))
    ends, label = (mean - 2 * sd, mean + 2 * sd), "mean ± 2 sd"
    if result._posterior.chance(lambda member: member.warp in ("log", "sqrt")) > 0.5:
        # f keeps its sign, so the band is that of a log-normal with this mean and sd.
        spread = np.sqrt(2 * np.log(np.hypot(1, sd / np.where(mean, mean, np.inf))))
        ends = mean * np.exp(-spread * (spread / 2 + 2)), mean * np.exp(-spread * (spread / 2 - 2))
        label = "mean ± 2 sd, on a log scale"
    entries: list[Any] = [(draw_band(ax, x, mean, *ends), label)]
    if truth is not None:
        inner = grid[1:-1]  # f may be singular at an end
        entries.append((ax.plot(inner, evaluate(truth, result, inner[:, None]), **TRUTH)[0], "truth"))
    finest, values = result._is_finest, result._finest_values
    entries.append((ax.scatter(nodes[finest], values, s=16, color="black", zorder=3), "evaluations"))
    if not finest.all():  # along the foot, since a coarse level may have other units
        foot: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "color": "0.5",
            "marker": "|",
            "linestyle": "",
        }
        entries.append((ax.plot(nodes[~finest], np.full((~finest).sum(), 0.02), **foot)[0], "coarse nodes"))
    label_input(ax, "x", result, 0, grid)
    ax.set_ylabel("f")
    show_all_digits(ax.yaxis)
    legend(ax, entries)


def _maps(axes: list[Axes], result: Result) -> None:
    grids, points = map_points(result)
    mean, sd = result.predict(present_nodes(result.measure, points), draws=32)
    draw_map(axes[0], result, grids, mean, "mean of f")
    # By the root, or the far corners would leave the rest black.
    draw_map(axes[1], result, grids, sd, "sd of f", cmap="magma", norm=PowerNorm(0.5, vmin=0))


def _main_effects(axes: list[Axes], result: Result) -> None:
    nodes, shares = nodes_of(result), result.diagnostics._rough_importance.values()
    grids = np.array([grid_along(result, index, _EFFECT_VALUES) for index in range(len(axes))])
    standard = [axis.to_standard(grid) for axis, grid in zip(result.measure.axes, grids, strict=True)]
    effects = result._answered(ByPaths(MainEffects(np.array(standard)), result._population), 0, ROUGH_DRAWS)
    curves = np.reshape([effects.mean, *effects.interval()], (3, *grids.shape))
    for index, (ax, share, grid) in enumerate(zip(axes, shares, grids, strict=True)):
        ax.scatter(nodes[result._is_finest, index], result._finest_values, s=6, color="0.7")
        draw_band(ax, grid, *curves[:, index])
        ax.set_title(f"part of {share:.0%} of the variance", fontsize="small")
        label_input(ax, "x", result, index, grid, small=True)
        if starts_row(ax):
            ax.set_ylabel("f, and its main effect\nwith a 95% band")
