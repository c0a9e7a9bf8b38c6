"""A loaded program: the native call, and the Python checks that explain what it refuses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qdialect.dtypes import Array
from qdialect.errors import Error
from qdialect.lowering.jit.binary import Binary
from qdialect.lowering.jit.entry import REFUSED, Argument
from qdialect.lowering.jit.loader import aligned_bytes, load
from qdialect.ops.casts import BAD_SCALE
from qdialect.signature import TensorInfo
from qdialect.types import format_shape


class Executable:
    def __init__(self, binary: Binary) -> None:
        self.interface = binary.interface
        entry = load(binary.code, binary.constants)
        self.call = _with_arena(entry, size) if (size := self.interface.arena_bytes) else entry
        """Takes the inputs and then the outputs, and returns the entry's status."""

    def run(
        self, infos: Sequence[TensorInfo], inputs: list[Array], out: Sequence[Any] | None
    ) -> Sequence[Array]:
        """Runs on contiguous inputs of the right dtypes, into `out` however that is laid out."""
        for info, array, argument in zip(infos, inputs, self.interface.inputs):
            if array.shape != (shape := _shape(argument, inputs)):
                wanted, given = format_shape(shape), format_shape(array.shape)
                raise Error(
                    f"input {info.name!r} must have shape {wanted} to agree with the others, "
                    f"not {given} (a `?` size never broadcasts)"
                )
        shapes = [_shape(argument, inputs) for argument in self.interface.outputs]
        if out is not None:
            _check_out(out, self.interface.outputs, shapes)
            if (status := self.call(*inputs, *out)) != REFUSED:
                return _unless_failed(status, out)
        results = [
            np.empty(s, argument.dtype) for s, argument in zip(shapes, self.interface.outputs)
        ]
        _unless_failed(self.call(*inputs, *results), results)
        for given, result in zip(out or (), results):
            given[...] = result
        return out or results


def _unless_failed(status: int, results: Sequence[Array]) -> Sequence[Array]:
    assert status != REFUSED
    if status:
        raise Error(BAD_SCALE)
    return results


def _shape(argument: Argument, inputs: Sequence[Array]) -> tuple[int, ...]:
    return tuple(n if isinstance(n, int) else inputs[n.input].shape[n.axis] for n in argument.shape)


def _check_out(
    out: Sequence[Any], arguments: Sequence[Argument], shapes: Sequence[tuple[int, ...]]
) -> None:
    if len(out) != len(arguments):
        raise Error(f"the program has {len(arguments)} results, but `out` has {len(out)}")
    for i, (array, argument, shape) in enumerate(zip(out, arguments, shapes)):
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise Error("`out` must hold writeable numpy arrays")
        if (array.dtype, array.shape) != (argument.dtype, shape):
            raise Error(
                f"`out` must have dtype {argument.dtype} and shape {format_shape(shape)}, "
                f"not {array.dtype} and {format_shape(array.shape)}"
            )
        if any(np.shares_memory(array, other) for other in out[:i]):
            raise Error("the arrays of `out` must not overlap each other")


def _with_arena(entry: Callable[..., int], size: int) -> Callable[..., int]:
    """Keeps one arena for each call that has ever run at the same time as another."""
    idle: list[Array] = []

    def call(*arrays: Any) -> int:
        try:
            arena = idle.pop()
        except IndexError:
            arena = aligned_bytes(size)
        status = entry(*arrays, arena)
        idle.append(arena)
        return status

    return call
