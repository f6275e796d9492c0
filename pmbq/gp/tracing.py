"""Run one PyTensor formula on symbols or on numbers, so that each is written once."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.core import event
from pytensor.compile.mode import get_mode
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from pmbq.gp.sharing import stop_if_unwanted

type Tensor = Any  # a NumPy array or a PyTensor variable

on_compile: ContextVar[Callable[[], None]] = ContextVar("on_compile", default=lambda: None)
_NUMBERS = (np.ndarray, float)
_configuring = threading.RLock()
# Checks that pmbq's own shapes agree would only lengthen the compilation.
_MODE = get_mode("NUMBA").including("local_remove_all_assert")


@contextmanager
def pytensor_flags(**flags: Any) -> Iterator[None]:
    """Build or compile graphs in float64, with these flags, and one thread at a time.

    PyTensor's flags are global, and it changes some itself while it compiles. Two threads that did so at
    once would each restore what the other had set.
    """
    with _configuring, pytensor.config.change_flags(**{"floatX": "float64"} | flags):
        yield


@dataclass
class _Announcer(event.Listener):
    """Numba tells this when it compiles `function`, but not when it loads it from the disk cache."""

    function: Any

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] is self.function:
            on_compile.get()()

    def on_end(self, _: event.Event) -> None:
        pass


def jit(
    inputs: Sequence[Variable], outputs: Sequence[Variable], example: Sequence[np.ndarray]
) -> Callable[..., tuple[np.ndarray, ...]]:
    """Compile a graph, for arguments like `example`, to a Numba function that releases the GIL."""
    # With fast maths, code from the disk cache rounds differently from new code.
    with pytensor_flags(numba__fastmath=False):
        graph = pytensor.function(inputs, outputs, mode=_MODE, on_unused_input="ignore").vm.jit_fn.py_func
        if key := CACHED_SRC_FUNCTIONS.get(graph):
            # What PyTensor caches is a wrapper, in which Numba would optimise the whole graph a second time.
            inner = graph.__globals__["jitable_func"].py_func
            names = inner.__globals__ | {"__name__": __name__}
            graph = compile_numba_function_src(
                inner.__source__, inner.__name__, names, cache_key=f"pmbq{key}"
            )
        function = numba_njit(graph, final_function=True, cache=bool(key), nogil=True, no_cfunc_wrapper=True)
        with event.install_listener("numba:compile", _Announcer(function)):
            function(*example)

    def call(*arguments: np.ndarray) -> tuple[np.ndarray, ...]:
        stop_if_unwanted()  # every long computation passes through here
        return function(*arguments)

    return call


def as_argument(value: Any) -> np.ndarray:
    """Give a value one array type, since Numba compiles anew for each dtype and layout."""
    array = np.asarray(value, dtype=np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def flatten(tree: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
    """Split nested tuples and dicts into their tensors, and their structure: functions and keys."""
    leaves: list[Any] = []
    structure: list[Any] = []

    def visit(branch: Iterable[Any]) -> None:
        for item in branch:
            if isinstance(item, _NUMBERS):  # by far the most common, so it is asked first
                leaves.append(item)
            elif isinstance(item, tuple):
                visit(item)
            elif isinstance(item, dict):
                structure.extend(item)
                visit(item.values())
            else:
                (structure if callable(item) else leaves).append(item)

    visit(tree)
    return leaves, tuple(structure)


def refill(tree: Any, leaves: Iterator[Any]) -> Any:
    """The same nested tuples and dicts around other tensors."""
    if isinstance(tree, dict):
        return {key: refill(item, leaves) for key, item in tree.items()}
    if not isinstance(tree, tuple):
        return tree if callable(tree) else next(leaves)
    items = [refill(item, leaves) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)


def as_symbols(tree: Any) -> Any:
    leaves, _ = flatten(tree)
    return refill(
        tree, (each if isinstance(each, Variable) else pt.as_tensor(as_argument(each)) for each in leaves)
    )


def placeholders(arrays: Sequence[np.ndarray]) -> list[Variable]:
    return [pt.tensor(dtype="float64", shape=(None,) * array.ndim) for array in arrays]


def needed(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> list[bool]:
    """Which inputs the outputs depend on. Each argument of a compiled call costs time."""
    reached = set(ancestors(outputs))
    return [each in reached for each in inputs]


def traced[F: Callable[..., Any]](formula: F) -> F:
    """Make a formula build a graph when given any symbol, and run compiled when given numbers.

    Arguments and results are tensors, or tuples and dicts of them. An argument that is a function
    is part of the formula's structure. Sizes are not, so new data never compiles anything.
    """
    compiled: dict[tuple[Any, ...], tuple[Callable[..., Any], list[bool], Any]] = {}

    def build(arguments: Any, leaves: list[Any]) -> tuple[Callable[..., Any], list[bool], Any]:
        inputs = placeholders(arrays := list(map(as_argument, leaves)))
        results = formula(*refill(arguments, iter(inputs)))
        used = needed(inputs, outputs := flatten([results])[0])
        return jit([*compress(inputs, used)], outputs, [*compress(arrays, used)]), used, results

    @functools.wraps(formula)
    def call(*arguments: Any) -> Any:
        leaves, structure = flatten(arguments)
        if any(issubclass(kind, Variable) for kind in set(map(type, leaves))):
            return formula(*as_symbols(arguments))
        if structure not in compiled:
            with pytensor_flags():  # another thread may be doing so
                compiled[structure] = compiled.get(structure) or build(arguments, leaves)
        function, used, results = compiled[structure]
        return refill(results, iter(function(*map(as_argument, compress(leaves, used)))))

    return call  # type: ignore[return-value]
