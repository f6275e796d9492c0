"""An evidence's model holds only near the posterior, so its plots are slices through the highest node."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pmbq.evidence.result import EvidenceResult
from pmbq.inputs.tables import present_nodes
from pmbq.results.plots.acquisition import draw_acquisition
from pmbq.results.plots.canvas import TRUTH, legend, literal, panels, show_all_digits, starts_row
from pmbq.results.plots.inputs import evaluate, label_input, nodes_of
from pmbq.results.plots.integrand import draw_integrand

_POINTS, _DRAWS = 200, 16  # along a slice, and of the hyperparameters: enough for the eye


def _as_shown(result: EvidenceResult, nodes: np.ndarray, index: int) -> tuple[str | None, np.ndarray]:
    """A PyMC model's coordinate as an entry of its own variable: the name, and values at the nodes."""
    name = result.measure.names[index]
    transformed = re.fullmatch(r"(.+?)_(log_exp_m1|[^_]+)__(?:\[([\d, ]+)\])?", name)
    if not (transformed and result._specification.joint):
        return None, nodes[:, index]
    variable, transform, entry = transformed.groups()
    label = variable + (f"[{entry}]" if entry else "")
    if result._constrain is None:  # as after loading, since only the model can undo its transform
        return f"{label} ({transform} scale)", nodes[:, index]
    place = (slice(None), *map(int, entry.split(",") if entry else ()))
    return label, result._constrain(nodes)[variable][place].to_numpy()


def _slices(
    result: EvidenceResult, axes: list[Axes], label: str
) -> Iterator[tuple[Axes, int, np.ndarray, np.ndarray]]:
    """Each panel, with points that move one coordinate over the span of the high nodes, and their places."""
    joint, nodes = result._problem.joint, nodes_of(result)
    high, small = nodes[joint.in_core], len(axes) > 2
    for index, ax in enumerate(axes):
        line = np.tile(nodes[joint.depth.argmin()], (_POINTS, 1))
        line[:, index] = np.linspace(high[:, index].min(), high[:, index].max(), len(line))
        name, x = _as_shown(result, line, index)
        label_input(ax, "x", result, index, x, small=small)
        if name is not None:
            ax.set_xlabel(literal(name, 24 if small else 36))
        if starts_row(ax):
            ax.set_ylabel(label)
        yield ax, index, line, x


@draw_integrand.register
def plot_log_likelihood(result: EvidenceResult, truth: Callable[..., float] | None, ax: Any) -> Any:
    joint, measure = result._problem.joint, result.measure
    axes, nodes = panels(ax, measure.dim, sharey=True), nodes_of(result)
    high = joint.in_core
    for each, index, line, x in _slices(
        result, axes, "log density" if joint.specification.joint else "log L"
    ):
        mean, sd = result.predict(present_nodes(measure, line), draws=_DRAWS)
        mean = np.where(np.isfinite(mean) & np.isfinite(sd), mean, np.nan)
        (curve,) = each.plot(x, mean)
        band = each.fill_between(x, mean - 2 * sd, mean + 2 * sd, color=curve.get_color(), alpha=0.25, lw=0)
        marks = each.scatter(_as_shown(result, nodes[high], index)[1], result.y[high], s=8, color="0.5")
        entries: list[Any] = [((band, curve), "slice ± 2 sd"), (marks, "evaluations")]
        if truth is not None:
            entries.append((each.plot(x, evaluate(truth, result, line), **TRUTH)[0], "truth"))
        low, top = result.y[high].min(), result.y[high].max()
        each.set_ylim(low - 1, top + 1 + 0.1 * (top - low))
        show_all_digits(each.yaxis)
    legend(axes[0], entries)
    return axes[0] if len(axes) == 1 else np.array(axes)


@draw_acquisition.register
def plot_worth(result: EvidenceResult, kind: str, ax: Any) -> Any:
    axes = panels(ax, result.measure.dim, sharey=True)
    label = "variance removed (IVR)" if kind == "ivr" else kind.replace("_", " ")
    for each, _, line, x in _slices(result, axes, label):
        each.plot(x, result.acquisition(present_nodes(result.measure, line), kind))
    return axes[0] if len(axes) == 1 else np.array(axes)
