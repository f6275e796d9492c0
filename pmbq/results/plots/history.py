"""How the estimate settled."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pmbq.results.levels import describe_levels
from pmbq.results.plots.canvas import TRUTH, legend, literal, panels, require_result, show_all_digits
from pmbq.results.result import Result

_MARK_ROW = 0.04  # of the panel's height, for each level


def plot_history(
    result: Result, *, truth: float | None = None, log: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the estimate and its 95% interval against the number of evaluations.

    With levels, it is against the cost, and a row of marks for each level shows where that went.

    Parameters
    ----------
    truth : float, optional
        A value to mark.
    log : bool
        Draw the interval's half-width instead, and the error if `truth` is given, on a log scale.
        That shows progress over many orders of magnitude.
    """
    require_result(result)
    (ax,) = panels(ax)
    history, by_cost = result.history, result._levels is not None and np.isfinite(result.cost)
    history["spent"] = history.cost if by_cost else history.evaluations
    entries = (_widths if log else _estimates)(ax, history, truth)
    ax.set(xlabel="cost" if by_cost else "evaluations", ylabel="error" if log else literal(result.quantity))
    if len(history) == 1:
        ax.set_xlim(history.spent[0] - 1, history.spent[0] + 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=not by_cost, steps=[1, 2, 5, 10]))
    legend(ax, entries + _levels(ax, result, by_cost))
    return ax


def _levels(ax: Axes, result: Result, by_cost: bool) -> list[Any]:
    if (record := result._levels) is None:
        return []
    spent = record.running_cost if by_cost else np.arange(1, len(record.by_row) + 1)
    entries = []
    for level, phrase in enumerate(describe_levels(result.levels, brief=True)):
        own = spent[record.by_row == level]
        height = np.full(len(own), _MARK_ROW * (level + 0.7))
        (marks,) = ax.plot(own, height, "|", color=f"C{level + 1}", transform=ax.get_xaxis_transform())
        entries.append((marks, f"level {level}: {phrase}"))
    # Room for the marks, below the curves.
    low, high = (scale := ax.yaxis.get_transform()).transform(ax.get_ylim())
    ax.set_ylim(*scale.inverted().transform([low - (high - low) * _MARK_ROW * len(entries), high]))
    return entries


def _estimates(ax: Axes, history: pd.DataFrame, truth: float | None) -> list[Any]:
    count, mean, lower, upper = (history[name].to_numpy() for name in ("spent", "mean", "lower", "upper"))
    (line,) = ax.plot(count, mean, marker=".")
    band = ax.fill_between(count, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.plot(count[[-1, -1]], [lower[-1], upper[-1]], color=line.get_color(), marker="_")
    entries: list[Any] = [((band, line), "mean and 95% interval")]
    if truth is not None:
        entries.append((ax.axhline(truth, **TRUTH), "truth"))
    # The first intervals can be so wide that the rest would be a line.
    later = int(0.4 * len(history))
    shown = np.concatenate([lower[later:], upper[later:], mean[later:], [] if truth is None else [truth]])
    shown = shown[np.isfinite(shown)]
    if shown.size and (margin := 0.2 * np.ptp(shown)):
        ax.set_ylim(shown.min() - margin, shown.max() + margin)
    show_all_digits(ax.yaxis)
    return entries


def _widths(ax: Axes, history: pd.DataFrame, truth: float | None) -> list[Any]:
    (width,) = ax.semilogy(history.spent, (history.upper - history.lower) / 2, marker=".")
    entries: list[Any] = [(width, "half-width of the 95% interval")]
    if truth is not None:
        (error,) = ax.semilogy(history.spent, (history["mean"] - truth).abs(), marker=".", **TRUTH)
        entries.append((error, "distance from the truth"))
    return entries
