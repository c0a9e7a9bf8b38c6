"""A loaded program: the native call, and the Python checks that explain what it refuses."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.ir.types import format_shape
from qdialect.lowering.jit.binary import Binary
from qdialect.lowering.jit.entry import ENTRY, REFUSED, Argument, python_symbols
from qdialect.lowering.jit.loader import Library, aligned_bytes
from qdialect.lowering.jit.threads.native import RUN_STEPS, UNSTAFFED
from qdialect.lowering.jit.threads.workers import POOL
from qdialect.ops.casts import BAD_SCALE


def link(binary: Binary, export: str) -> Library:
    symbols, objects = python_symbols(), list(binary.objects)
    if binary.interface.threads > 1:
        symbols[RUN_STEPS] = POOL.load(objects.pop())
    return Library(objects, binary.constants, symbols, [export])


_SMALL = 1 << 14


def _empty(shape: Sequence[int], dtype: DType) -> Array:
    """numpy aligns only to 16 bytes, so that half of all vector stores would split a cache line."""
    size = math.prod(shape) * dtype.itemsize
    return (
        np.empty(shape, dtype) if size < _SMALL else aligned_bytes(size).view(dtype).reshape(shape)
    )


class Executable:
    def __init__(self, binary: Binary) -> None:
        self.interface = binary.interface
        entry = link(binary, ENTRY).builtin(ENTRY)
        self.call = _with_arena(entry, size) if (size := self.interface.arena_bytes) else entry
        """Takes a tuple of inputs, and an output or a tuple of them. Returns the entry's status."""

    def attempt(self, inputs: tuple[Any, ...]) -> Any:
        """The result or results if the inputs need no conversion and all goes well, else `None`."""
        try:
            results = self._allocate(inputs)
        except (AttributeError, LookupError, TypeError, ValueError, MemoryError):
            return None
        return None if self.call(inputs, results) else results[0] if len(results) == 1 else results

    def _allocate(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        return tuple([_empty(r.shape_for(inputs), r.dtype) for r in self.interface.outputs])

    def run(
        self, infos: Sequence[TensorInfo], inputs: list[Array], out: Sequence[Any] | None
    ) -> Sequence[Array]:
        """Runs on contiguous inputs of the right dtypes, into `out` however that is laid out."""
        for info, array, argument in zip(infos, inputs, self.interface.inputs):
            if array.shape != (shape := argument.shape_for(inputs)):
                wanted, given = format_shape(shape), format_shape(array.shape)
                raise Error(
                    f"input {info.name!r} must have shape {wanted} to agree with the others, "
                    f"not {given} (a `?` size never broadcasts)"
                )
        if out is not None:
            _check_out(out, self.interface.outputs, inputs)
            # Subclasses and twins of a dtype are only other names for the memory: no copy for them.
            out = [np.asarray(array) for array in out]
            plain = [
                array.view(result.dtype) if array.dtype.isnative else array
                for array, result in zip(out, self.interface.outputs)
            ]
            if self._accepts(inputs, plain):
                return out
        results = self._allocate(inputs)
        is_accepted = self._accepts(inputs, results)
        assert is_accepted
        for given, result in zip(out or (), results):
            given[...] = result
        return out or results

    def _accepts(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
        """Runs the program, unless the entry refuses these arrays."""
        while (status := self.call(tuple(inputs), tuple(outputs))) == UNSTAFFED:
            POOL.hire(self.interface.threads - 1)
        if status > 0:
            raise Error(BAD_SCALE)
        return status != REFUSED


def _check_out(out: Sequence[Any], arguments: Sequence[Argument], inputs: Sequence[Array]) -> None:
    if len(out) != len(arguments):
        raise Error(f"the program has {len(arguments)} results, but `out` has {len(out)}")
    for i, (array, argument) in enumerate(zip(out, arguments)):
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise Error("`out` must hold writeable numpy arrays")
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if (dtype, array.shape) != (argument.dtype, shape := argument.shape_for(inputs)):
            raise Error(
                f"`out` must have dtype {argument.dtype} and shape {format_shape(shape)}, "
                f"not {array.dtype} and {format_shape(array.shape)}"
            )
        if any(np.shares_memory(array, other) for other in out[:i]):
            raise Error("the arrays of `out` must not overlap each other")


def _with_arena(entry: Callable[..., int], size: int) -> Callable[..., int]:
    """Keeps one arena for each call that has ever run at the same time as another."""
    idle: list[Array] = []

    def call(inputs: Any, outputs: Any) -> int:
        try:
            arena = idle.pop()
        except IndexError:
            arena = aligned_bytes(size)
        status = entry(inputs, outputs, arena)
        idle.append(arena)
        return status

    return call
