"""Cut work into chunks, and share them among cores. Compiled formulas release the GIL, so threads do."""

import contextvars
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

THREADS = min(4, os.cpu_count() or 1)
# A call on a matrix with fewer entries is so quick that threads would only queue for the GIL.
_WORTH_A_THREAD = 10_000


def chunks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def across_cores[A, B](function: Callable[[A], B], items: Sequence[A], *, entries: int) -> list[B]:
    """Map a function whose compiled calls each work on a matrix with this many entries."""
    if entries < _WORTH_A_THREAD or len(items) < 2:
        return [function(item) for item in items]
    context = contextvars.copy_context()  # it says who is told of a compilation
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
