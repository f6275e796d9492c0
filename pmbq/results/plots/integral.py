"""The density of an integral, or of any other answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from pmbq.results.digits import plus_minus
from pmbq.results.estimate import Estimate
from pmbq.results.plots.canvas import TRUTH, legend, literal, panels, require_result, show_plain_values
from pmbq.results.plots.entries import draw_entries
from pmbq.results.result import Result

_TAIL = 0.005  # left out of view on each side, since a mixture's tails can be very long


def plot_integral(
    result: Estimate | Sequence[Estimate] | Mapping[str, Estimate],
    *,
    truth: Any = None,
    prob: float = 0.95,
    kind: str = "eti",
    best_fit: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw an answer's density, shaded over its credible interval.

    An answer with several entries or outputs is drawn as an interval for each, or as a band if it is a curve.

    Parameters
    ----------
    result : Result or Estimate, or a list or dict of them
        Several are overlaid; a dict's keys label them.
    truth : float, optional
        A value to mark, or one for each entry.
    prob, kind
        As in `Result.interval`.
    best_fit : bool
        Also draw the normal that the best-fitting hyperparameters alone would give.
    """
    labelled = _labelled(result)
    if best_fit and not all(isinstance(each, Result) and each.labels is None for _, each in labelled):
        raise ValueError("best_fit needs a result that is one number; leave it out.")
    if any(each.labels is not None for _, each in labelled):
        return draw_entries(labelled, truth, prob, kind, ax)
    intervals = [each.interval(prob, kind) for _, each in labelled]
    tails = [each.quantile([_TAIL, 1 - _TAIL]) for _, each in labelled]
    shown = np.append([*intervals, *tails], [] if truth is None else truth)
    view = shown.min() - 0.1 * np.ptp(shown), shown.max() + 0.1 * np.ptp(shown)

    (ax,) = panels(ax)
    entries: list[Any] = []
    for (label, each), ends in zip(labelled, intervals, strict=True):
        x = np.union1d(_grid(view, *each.quantile([0.4, 0.6])), ends)
        density = each.pdf(x)
        (line,) = ax.plot(x, density)
        inside = (ends[0] <= x) & (x <= ends[1])
        ax.fill_between(x[inside], density[inside], color=line.get_color(), alpha=0.25, linewidth=0)
        entries.append((line, literal(label, 28) + ("\n" if label else "") + plus_minus(each.mean, each.sd)))
        if best_fit and isinstance(each, Result):
            mean, sd = each.best_fit()
            x = _grid(view, mean - sd, mean + sd)
            (dotted,) = ax.plot(x, stats.norm.pdf(x, mean, sd), ":", color=line.get_color())
            entries.append((dotted, f"best fit alone\n{plus_minus(mean, sd)}"))
    if truth is not None:
        entries.append((ax.axvline(truth, **TRUTH), "truth"))

    quantities = " / ".join(dict.fromkeys(each.quantity for _, each in labelled))
    ax.set(xlim=view, ylim=(0, None), yticks=[], xlabel=literal(quantities))
    ax.set_ylabel(f"density, with the {100 * prob:g}% interval")
    show_plain_values(ax.xaxis, view)
    legend(ax, entries, "mean ± sd")
    return ax


def _labelled(given: Any) -> list[tuple[str, Estimate]]:
    several = isinstance(given, Mapping | list | tuple)
    results = list(given.values() if isinstance(given, Mapping) else given) if several else [given]
    if not results:
        raise ValueError("There is nothing to plot; give one result or more.")
    for each in results:
        require_result(each, Estimate)
    if isinstance(given, Mapping):
        return list(zip(map(str, given), results, strict=True))
    names = [f"{len(each.y)} evaluations" if isinstance(each, Result) else each.quantity for each in results]
    return [(name * several, each) for name, each in zip(names, results, strict=True)]


def _grid(view: tuple[float, float], low: float, high: float) -> np.ndarray:
    """Fine from `low` to `high` and ever coarser outside, so that a narrow peak shows in a wide view."""
    centre, width = (low + high) / 2, max(high - low, np.spacing(abs(low)))
    first, last = np.arcsinh((np.array(view) - centre) / width)
    return centre + width * np.sinh(np.linspace(first, last, 500))
