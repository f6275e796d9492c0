"""Numba loops as PyTensor operations.

A loop is compiled once, and graphs call it by name. Numba would otherwise copy it into each graph, and
optimise it there again, three times over.
"""

import functools
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pmbq.gp.tracing import Tensor, as_argument

# Stated, or a loop would inherit fast maths from a user's model, and lose its rounding steps.
loop = numba.njit(error_model="numpy", fastmath=False)


class LoopOp(Op):
    """A node that calls `function` on float64 arrays, and gets one for each of `ndims`."""

    __props__ = ()
    function: Callable[..., Any]
    ndims: tuple[int | None, ...] = (2,)  # None is the last input's shape

    def make_node(self, *inputs: Tensor) -> Apply:
        arrays = [pt.as_tensor(each).astype("float64") for each in inputs]
        shapes = [arrays[-1].type.shape if ndim is None else (None,) * ndim for ndim in self.ndims]
        return Apply(self, arrays, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        results = _compiled(type(self).function, tuple(map(np.ndim, inputs)))(tuple(map(as_argument, inputs)))
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result


def connected(cotangents: Sequence[Tensor]) -> list[Tensor]:
    """With 0 for each output that the cost does not use."""
    return [0.0 if isinstance(each.type, DisconnectedType) else each for each in cotangents]


def _symbol(function: Any, ndims: tuple[int, ...]) -> str:
    return "_".join(map(str, ("pmbq", function.__name__, *ndims)))


@functools.cache
def _compiled(function: Any, ndims: tuple[int, ...]) -> Any:
    """For contiguous arrays, through PyTensor's disk cache. The checksum keeps out other versions."""
    source, key = "def run(arrays): return function(*arrays)", f"{_symbol(function, ndims)}_{_checksum()}"
    run = compile_numba_function_src(
        source, "run", {"__name__": __name__, "function": function}, cache_key=key
    )
    compiled = numba.njit(run, cache=pytensor.config.numba__cache, nogil=True, no_cfunc_wrapper=True)
    compiled.compile((types.BaseTuple.from_types([types.Array(types.float64, ndim, "C") for ndim in ndims]),))
    return compiled


@register_funcify_default_op_cache_key(LoopOp)
def _link(op: LoopOp, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], int]:
    ndims = tuple(each.ndim for each in node.inputs)
    (compiled,) = _compiled(type(op).function, ndims).overloads.values()
    symbol, returned = _symbol(type(op).function, ndims), compiled.signature.return_type
    wanted = tuple(compiled.signature.args[0])
    binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @extending.intrinsic
    def call(typing_context: Any, given: types.BaseTuple) -> tuple[Any, Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: list[ir.Value]) -> ir.Value:
            arrays, copies = cgutils.unpack_tuple(builder, packed[0]), []
            for index in (index for index, kind in enumerate(given) if kind.layout != "C"):
                copying = wanted[index](given[index])
                arrays[index] = context.compile_internal(builder, _copy, copying, [arrays[index]])
                copies.append((wanted[index], arrays[index]))
            convention = context.call_conv
            declared = convention.get_function_type(returned, wanted)
            function = cgutils.get_or_insert_function(builder.module, declared, symbol)
            status, result = convention.call_function(builder, function, returned, wanted, arrays)
            for copy in copies:
                context.nrt.decref(builder, *copy)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return returned(given), generate

    def by_name(*arrays: np.ndarray) -> Any:
        return call(arrays)

    return numba_njit(by_name), _checksum()


def _copy(array: np.ndarray) -> np.ndarray:
    return array.copy()


@functools.cache
def _checksum() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
