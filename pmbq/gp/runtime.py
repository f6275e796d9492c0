"""What every sampling call needs: its seed, its count of draws, and the process set up for small matrices."""

import functools
import numbers
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def generator(random_seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_seed)
    except TypeError, ValueError:
        raise ValueError(
            f"random_seed is {random_seed!r}; give a whole number of 0 or more, or a NumPy Generator."
        ) from None


def require_draws(count: Any) -> None:
    if not isinstance(count, numbers.Integral) or count < 1:
        raise ValueError(f"draws is {count!r}; give a whole number of at least 1.")


@functools.cache
def _reuse_freed_memory() -> None:
    """Having seen a block this large freed, glibc keeps smaller ones for reuse.

    Otherwise it hands each matrix back to the system, and page faults take a quarter of a gradient's time
    at 500 nodes.
    """
    np.empty(4_000_000)


class _BlasLimit:
    """The limit is the whole process's, so the first caller sets it and only the last one lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


_blas_limit = _BlasLimit()


def one_blas_thread[F: Callable[..., Any]](function: F) -> F:
    """The matrices are too small to share out, and BLAS's threads would fight the chains for cores."""

    @functools.wraps(function)
    def limited(*arguments: Any, **options: Any) -> Any:
        _reuse_freed_memory()
        with _blas_limit:
            return function(*arguments, **options)

    return limited  # type: ignore[return-value]
