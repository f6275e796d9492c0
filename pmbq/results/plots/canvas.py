"""What all plots share: panels, labels and legends."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from pmbq.results.outputs import OutputsResult
from pmbq.results.result import Result

TRUTH: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
_COLUMNS = 4
_LONGEST_INTEGER, _FLOAT_DIGITS = 7, 17


def require_result(result: Any, kind: type = Result) -> None:
    """Only the plots that take any estimate can draw several outputs."""
    if kind is Result and isinstance(result, OutputsResult):
        raise result._choose_one()
    if not isinstance(result, kind):
        raise TypeError(
            f"Cannot plot this {type(result).__name__}; give a result, as from Quadrature.result()."
        )


def panels(ax: Any, count: int = 1, *, sharey: bool = False) -> list[Axes]:
    """The user's axes, or those of a new figure."""
    if ax is not None:
        given = list(np.ravel(ax))
        if len(given) != count or not all(isinstance(each, Axes) for each in given):
            raise ValueError(f"This plot has {count} panel(s); give as many Matplotlib axes as ax, or none.")
        return given
    from matplotlib import pyplot  # here, so that a job without plots does not wait for it

    rows = math.ceil(count / _COLUMNS)
    columns = math.ceil(count / rows)
    size = {1: (6.4, 3.6), 2: (9.6, 3.8)}.get(count, (2.4 * columns + 0.6, 2.3 * rows + 0.4))
    figure = pyplot.figure(figsize=size, layout="constrained")
    made: list[Axes] = []
    for index in range(count):
        made.append(figure.add_subplot(rows, columns, index + 1, sharey=made[0] if made and sharey else None))
        if sharey and index % columns:
            made[-1].tick_params(labelleft=False)
            made[-1].yaxis.offsetText.set_visible(False)
    return made


def starts_row(ax: Axes) -> bool:
    place = ax.get_subplotspec()
    return place is None or place.is_first_col()


def literal(text: Any, width: int = 40) -> str:
    """A user's text, wrapped, and with no part of it read as a formula."""
    return textwrap.fill(str(text), width, max_lines=3, placeholder="…").replace("$", r"\$")


def legend(ax: Axes, entries: list[tuple[Artist, str]], title: str | None = None) -> None:
    """Given outright, since Matplotlib would drop a label that starts with an underscore."""
    ax.legend(
        *zip(*entries, strict=True), fontsize="small", title=title, title_fontsize="small", framealpha=0.8
    )


class _FullOffset(ScalarFormatter):
    """Matplotlib cuts an axis's offset to ten digits, which would misplace a very narrow interval."""

    def format_data(self, value: float) -> str:
        return self.fix_minus(f"{value:.15g}")


class _Plain(ScalarFormatter):
    """Each tick in full, with the digits that tell it from the next."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)

    def format_ticks(self, values: Any) -> list[str]:
        step = float(np.ptp(values)) / max(len(values) - 1, 1)
        whole = 1 + math.floor(math.log10(max(np.abs(values)) or 1.0))  # digits before the point
        places = 1 - math.floor(math.log10(step or 1.0))  # a step of 2.5 needs its second digit
        digits = min(max(whole + places, min(whole, _LONGEST_INTEGER)), _FLOAT_DIGITS)
        return [self.fix_minus(f"{value if abs(value) > step / 4 else 0:.{digits}g}") for value in values]

    def get_offset(self) -> str:
        return ""


def show_plain_values(axis: Axis, view: tuple[float, float]) -> None:
    """With no offset, and so with fewer ticks where each needs many digits."""
    digits = math.log10(max(map(abs, view)) / (view[1] - view[0] or 1.0) + 1)
    axis.set_major_formatter(_Plain())
    axis.set_major_locator(MaxNLocator(6 if digits < 3 else 4 if digits < 9 else 3, steps=[1, 2, 2.5, 5, 10]))


def draw_band(ax: Axes, x: Any, mean: Any, lower: Any, upper: Any) -> Any:
    """A line in its band; returns their handle for a legend."""
    (line,) = ax.plot(x, mean)
    return ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0), line


def show_all_digits(axis: Axis, ticks: int = 6) -> None:
    axis.set_major_formatter(_FullOffset())
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
