"""Over a table of draws: show f only where there are draws, since the model knows nothing elsewhere."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from pmbq.inputs.tables import present_nodes
from pmbq.results.plots.canvas import legend, starts_row
from pmbq.results.plots.inputs import grid_along, label_input, nodes_of
from pmbq.results.result import Result

_SHOWN = 1500
_DRAWS = 32  # of the hyperparameters
_DOTS: dict[str, Any] = {"linewidth": 0, "rasterized": True}


def shown_draws(result: Result) -> np.ndarray:
    """Up to some hundreds, in the user's units, that follow the weights."""
    table, atoms = result.measure.draws, result.measure.atoms
    assert table is not None and atoms is not None
    return table.nodes[np.unique(atoms.at_shares((np.arange(_SHOWN) + 0.5) / _SHOWN))]


def _label(ax: Axes, result: Result, sides: dict[Any, int], *, small: bool = False) -> None:
    for side, index in sides.items():
        label_input(ax, side, result, index, grid_along(result, index, 9), small=small)


def colour_draws(
    ax: Axes, result: Result, draws: np.ndarray, values: np.ndarray, label: str, **colours: Any
) -> Any:
    """Of two inputs; return the nodes' markers."""
    ax.figure.colorbar(
        ax.scatter(draws[:, 0], draws[:, 1], c=values, s=12, **_DOTS, **colours), ax=ax, label=label
    )
    _label(ax, result, {"x": 0, "y": 1})
    x, y = nodes_of(result).T
    return ax.scatter(x, y, s=16, color="white", edgecolor="black", lw=0.7)


def against_inputs(
    axes: list[Axes], result: Result, draws: np.ndarray, values: np.ndarray, label: str
) -> Any:
    """A panel for each input; return the dots of the last."""
    for index, ax in enumerate(axes):
        dots = ax.scatter(draws[:, index], values, s=5, alpha=0.4, **_DOTS)
        _label(ax, result, {"x": index}, small=len(axes) > 1)
        if starts_row(ax):
            ax.set_ylabel(label)
    return dots


def draw_over_draws(axes: list[Axes], result: Result) -> None:
    draws = shown_draws(result)
    mean, sd = result.predict(present_nodes(result.measure, draws), draws=_DRAWS)
    if len(axes) == 2:
        colour_draws(axes[0], result, draws, mean, "mean of f")
        colour_draws(axes[1], result, draws, sd, "sd of f", cmap="magma", norm=PowerNorm(0.5, vmin=0))
        return
    dots = against_inputs(axes, result, draws, mean, "f")
    for ax, column in zip(axes, nodes_of(result)[result._is_finest].T, strict=True):
        nodes = ax.scatter(column, result._finest_values, s=6, color="black")
    legend(axes[0], [(dots, "draws"), (nodes, "evaluations")])
