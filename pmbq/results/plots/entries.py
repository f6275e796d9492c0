"""Answers with several entries: f's distribution, Sobol indices and running integrals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from pmbq.inputs.outputs import MOST_ROWS
from pmbq.results.by_output import OutputsEstimate
from pmbq.results.digits import plus_minus
from pmbq.results.estimate import Estimate
from pmbq.results.plots.canvas import (
    TRUTH,
    draw_band,
    legend,
    literal,
    panels,
    require_result,
    show_all_digits,
)
from pmbq.results.result import Result
from pmbq.targets.averages import interval_index
from pmbq.targets.levels import Quantile
from pmbq.targets.spread import Sobol

_LEVELS = special.ndtr(np.linspace(-2.55, 2.55, 61))  # from 0.5% to 99.5%
_ENDS = 121
_ROW = 0.6  # the share of its row that an entry's intervals spread over


def plot_cdf(result: Result, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw the distribution function of f's values over the inputs, with a band of this probability."""
    require_result(result)
    quantiles = result.estimate(Quantile(_LEVELS))
    lower, upper = quantiles.interval(prob)
    (ax,) = panels(ax)
    (line,) = ax.plot(quantiles.mean, _LEVELS)
    band: Any = ax.fill_betweenx(_LEVELS, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0), line
    ax.set(xlabel="f", ylabel="probability of a lower value", ylim=(0, 1))
    show_all_digits(ax.xaxis)
    legend(ax, [(band, f"mean and {100 * prob:g}% interval")])
    return ax


def plot_sobol(result: Result, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw each input's total and first-order Sobol indices, with intervals of this probability."""
    require_result(result)
    indices = [
        (name, result.estimate(Sobol(order)))
        for name, order in (("total", "total"), ("first order", "first"))
    ]
    ax = draw_entries(indices, None, prob, "eti", ax)
    ax.set(xlabel="share of the variance of f", xlim=(0, None))
    return ax


def plot_cumulative(
    result: Result, *, axis: str | int | None = None, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw the running integral along an interval, with a band of this probability.

    `axis` is as in `Result.cumulative`.
    """
    require_result(result)
    result._surrogate  # noqa: B018 (an evidence refuses before its axes are looked at)
    interval = result._population.intervals[interval_index(result._population, axis)]
    running = result.cumulative(np.linspace(interval.low, interval.high, _ENDS), axis=axis)
    return draw_entries([("", running)], None, prob, "eti", ax)


def draw_entries(
    labelled: Sequence[tuple[str, Estimate]], truth: Any, prob: float, kind: str, ax: Axes | None
) -> Axes:
    labels = labelled[0][1].labels
    if labels is None or not all(labels.equals(each.labels) for _, each in labelled):
        raise ValueError("These answers have different entries; draw each in a plot of its own.")
    if truth is not None and np.shape(truth) != labels.shape:
        raise ValueError(f"The answer has {len(labels)} entries; give as many values as truth, or none.")
    figures = [np.array([each.mean, *each.interval(prob, kind)]) for _, each in labelled]
    if figures[0].ndim > 2:
        raise ValueError("Each output has several entries; draw one output, or ask for one entry.")
    (ax,) = panels(ax)
    quantities = literal(" / ".join(dict.fromkeys(each.quantity for _, each in labelled)))
    is_curve = labels.dtype.kind in "fiu" and len(labels) > MOST_ROWS
    handles = (_curves if is_curve else _rows)(ax, labels, figures, truth, quantities)
    if len(labelled) == 1 and isinstance(only := labelled[0][1], OutputsEstimate) and len(only) <= MOST_ROWS:
        # Outputs may be in any units, and one axis then shows no interval's width.
        ticks = [f"{literal(name, 24)}\n{plus_minus(each.mean, each.sd)}" for name, each in only.items()]
        ax.set_yticklabels(ticks)
    explained = f"mean and {100 * prob:g}% interval"
    names = [literal(name, 28) or explained for name, _ in labelled] + ["truth"] * (truth is not None)
    legend(ax, list(zip(handles, names, strict=True)), None if explained in names else explained)
    return ax


def _curves(ax: Axes, labels: Any, figures: list[np.ndarray], truth: Any, quantities: str) -> list[Any]:
    order = labels.argsort()
    handles = [draw_band(ax, labels[order], *each[:, order]) for each in figures]
    ax.set(xlabel=literal(labels.name), ylabel=quantities)
    show_all_digits(ax.yaxis)
    return handles + ([] if truth is None else ax.plot(labels[order], np.asarray(truth)[order], **TRUTH))


def _rows(ax: Axes, labels: Any, figures: list[np.ndarray], truth: Any, quantities: str) -> list[Any]:
    rows, handles = np.arange(len(labels)), []
    for place, (mean, lower, upper) in enumerate(figures):
        height = rows + _ROW * ((place + 0.5) / len(figures) - 0.5)
        (dots,) = ax.plot(mean, height, "o", markersize=4, clip_on=False)
        handles.append((ax.hlines(height, lower, upper, color=dots.get_color(), linewidth=2), dots))
    ax.set_yticks(rows, [literal(each, 24) for each in labels])
    ax.set(xlabel=quantities, ylabel=literal(labels.name), ylim=(len(rows) - 0.5, -0.5))
    return handles + ([] if truth is None else ax.plot(truth, rows, "|", color="black", markersize=14))
