"""Lay an input along the side of a plot, and two of them over a map."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from pmbq.inputs.axes import NORMAL_REACH, ColumnAxis, LatentAxis
from pmbq.inputs.tables import present_node
from pmbq.results.plots.canvas import literal, show_all_digits
from pmbq.results.result import Result

_NORMAL_VIEW = 3.0  # sds on each side
_MAP_POINTS = 48


def nodes_of(result: Result) -> np.ndarray:
    return result._data.nodes


def evaluate(f: Callable[..., float], result: Result, nodes: np.ndarray) -> np.ndarray:
    """A user's function at each of (nodes, axes), called as the integrand is."""
    points = [present_node(result.measure, node) for node in nodes]
    return np.ravel([f(**point) if isinstance(point, dict) else f(point) for point in points])


def grid_along(result: Result, index: int, count: int, also: Any = ()) -> np.ndarray:
    """Values of one input, even in its standard coordinate, that span the measure, the nodes and `also`."""
    measure = result.measure
    axis = measure.axes[index]
    view = (
        np.clip([-_NORMAL_VIEW, _NORMAL_VIEW], *axis.bounds(0.0, NORMAL_REACH))
        if measure.normal[index]
        else [0, 1]
    )
    shown = np.append(view, axis.to_standard(np.append(nodes_of(result)[:, index], also)))
    return axis.to_physical(np.linspace(shown.min(), shown.max(), count))


def label_input(
    ax: Axes, side: Literal["x", "y"], result: Result, index: int, grid: np.ndarray, *, small: bool = False
) -> None:
    axis = getattr(ax, f"{side}axis")
    axis.set_label_text(literal(result.measure.names[index], 24 if small else 36))
    low, middle, high = grid[0], np.median(grid), grid[-1]
    if isinstance(result.measure.axes[index], LatentAxis | ColumnAxis) and low > 0 and high > 8 * middle:
        ax.set(**{f"{side}scale": "log"})  # or a long tail would squeeze the bulk into a corner
        axis.set_minor_formatter(NullFormatter())
    else:
        show_all_digits(axis, 3 if small else 7)
        if result.measure.names[index] in result.measure.arguments.integers:
            axis.get_major_locator().set_params(integer=True)


def map_points(result: Result, also: Any = ((), ())) -> tuple[list[np.ndarray], np.ndarray]:
    """The grid along each of two inputs, and all their pairs."""
    grids = [np.unique(grid_along(result, index, _MAP_POINTS, also[index])) for index in range(2)]
    return grids, np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, 2)


def draw_map(
    ax: Axes, result: Result, grids: list[np.ndarray], values: np.ndarray, label: str, **colours: Any
) -> Any:
    """Colour the plane by `values` at `map_points`; return the nodes' markers."""
    shading: Any = (
        "nearest" if result.measure.discrete.any() else "gouraud"
    )  # f has no value between integers
    mesh = ax.pcolormesh(*grids, values.reshape(len(grids[1]), -1), shading=shading, **colours)
    mesh.set_rasterized(True)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    label_input(ax, "x", result, 0, grids[0])
    label_input(ax, "y", result, 1, grids[1])
    x, y = nodes_of(result).T
    return ax.scatter(
        x, y, s=np.where(result._is_finest, 16, 4), color="white", edgecolor="black", lw=0.7, clip_on=False
    )
