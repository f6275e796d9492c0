"""One progress display for a terminal and a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pmbq.design.history import Step
from pmbq.gp.tracing import on_compile
from pmbq.results.digits import plus_minus


def say(message: str) -> None:
    Console(stderr=True).print(Text(message), soft_wrap=True)


class Progress:
    """A line with the evaluations spent, the estimate and what is going on."""

    def __init__(self, budget: float | None, show: Any) -> None:
        self._budget, self._show = budget, show
        self._done, self._estimate = 0.0, ""

    def update(self, activity: str, done: float | None = None, estimate: Step | None = None) -> None:
        self._done = self._done if done is None else done
        if estimate is not None and isinstance(estimate.mean, float):  # several outputs would not fit
            self._estimate = plus_minus(estimate.mean, estimate.half_width)
        cells: list[Any] = [Text("pmbq")]
        if self._budget:
            cells += [
                ProgressBar(self._budget, self._done, width=24),
                Text(f"{self._done:g}/{self._budget:g}"),
            ]
        line = Table.grid(padding=(0, 1))
        line.add_row(*cells, Text(self._estimate), Text(activity, style="dim"))
        self._show(line)


@contextmanager
def progress(enabled: bool, budget: float | None = None, *, live: bool = True) -> Iterator[Progress]:
    """Show progress while the block runs, and say so if it has to compile."""
    if not enabled:
        yield Progress(budget, lambda line: None)
        return
    console, announced = Console(stderr=True), False

    def announce() -> None:
        nonlocal announced
        if not announced:
            announced = True
            console.print(
                "pmbq is compiling. It takes a minute or two, and is cached for later runs.",
                highlight=False,
            )

    token = on_compile.set(announce)
    try:
        if not (live and (console.is_jupyter or console.is_terminal)):
            yield Progress(budget, lambda line: None)
        elif console.is_jupyter:
            # Rich's live display needs ipywidgets in a notebook; IPython's own handle does not.
            from IPython.display import HTML, display

            handle = display(HTML(""), display_id=True)
            try:
                yield Progress(budget, handle.update)
            finally:
                handle.update(HTML(""))
        else:
            with Live(console=console, transient=True, redirect_stdout=False) as line:
                yield Progress(budget, line.update)
    finally:
        on_compile.reset(token)
