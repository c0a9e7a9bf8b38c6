"""A loaded program: the native call, and the Python checks that explain what it refuses."""

import hashlib
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.ir.types import format_shape
from qdialect.lowering.jit import loader
from qdialect.lowering.jit.binary import Binary, Signature
from qdialect.lowering.jit.entry import ARENA_TOO_SMALL, ENTRY, REFUSED, python_symbols
from qdialect.lowering.jit.loader import Library, aligned_bytes
from qdialect.lowering.jit.threads.native import NEEDS_WORKERS, STEP_TIMES
from qdialect.lowering.jit.threads.workers import POOL
from qdialect.lowering.status import MESSAGES

Call: TypeAlias = Callable[..., int]
SharedConstants: TypeAlias = weakref.WeakValueDictionary[bytes, Array]
"""Loaded constants by their digests, for code that may have equal ones."""

_SMALL = 1 << 14


def _empty(shape: Sequence[int], dtype: DType) -> Array:
    """numpy aligns only to 16 bytes, so that half of all vector stores would split a cache line."""
    size = math.prod(shape) * dtype.itemsize
    return (
        np.empty(shape, dtype) if size < _SMALL else aligned_bytes(size).view(dtype).reshape(shape)
    )


def _load_constant(data: bytes | memoryview, shared: SharedConstants | None) -> Array:
    if shared is None:
        stored = np.frombuffer(data, np.uint8)
        return loader.aligned_copy(data) if stored.ctypes.data % loader.ALIGNMENT else stored
    if (array := shared.get(digest := hashlib.sha256(data).digest())) is None:
        array = shared[digest] = loader.aligned_copy(data)
    return array


class Executable:
    """Its methods pass `state` on: an array of the state's bytes, if the program has any."""

    def __init__(self, binary: Binary, shared: SharedConstants | None = None) -> None:
        self.signature, self.steps = binary.signature, binary.steps
        self._kinds = list(dict.fromkeys(outputs := self.signature.outputs))
        self._results = [(self._kinds.index(output), output.dtype) for output in outputs]
        self.step_nanoseconds = np.zeros(len(binary.steps), np.int64)
        """A team of one adds the time of each step here."""
        objects, symbols = list(binary.objects), python_symbols()
        symbols[STEP_TIMES] = self.step_nanoseconds.ctypes.data
        if self.signature.team_size > 1:
            symbols |= POOL.load(objects.pop())
        constants = {name: _load_constant(data, shared) for name, data in binary.constants.items()}
        self._largest_arena = [size if isinstance(size := self.signature.arena_bytes, int) else 0]
        entry = Library(objects, constants, symbols, [ENTRY]).builtin(ENTRY)
        if self.signature.arena_bytes != 0:
            entry = _with_arena(entry, self.signature, self._largest_arena)
        if self.signature.team_size > 1:
            entry = _with_workers(entry, self.signature.team_size - 1)
        self.call = entry
        """Takes a tuple of inputs, and an output or a tuple of them. Returns the entry's status."""

    @property
    def arena_bytes(self) -> int:
        """The most that a call has needed."""
        return self._largest_arena[0]

    def attempt(self, inputs: tuple[Any, ...], *state: Array) -> Any:
        """The result or results if the inputs need no conversion and all goes well, else `None`."""
        try:
            results = self._allocate(inputs)
        except (AttributeError, LookupError, TypeError, ValueError, MemoryError):
            return None
        return (
            None
            if self.call(inputs, results, *state)
            else results[0]
            if len(results) == 1
            else results
        )

    def _allocate(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        # A decoder has dozens of results of one shape, and they are allocated for every token.
        shapes = [self.signature.shape_for(kind, inputs) for kind in self._kinds]
        return tuple([_empty(shapes[kind], dtype) for kind, dtype in self._results])

    def run(
        self,
        infos: Sequence[TensorInfo],
        inputs: list[Array],
        out: Sequence[Any] | None,
        *state: Array,
    ) -> Sequence[Array]:
        """Runs on contiguous inputs of the right dtypes, into `out` however that is laid out."""
        for info, array, argument in zip(infos, inputs, self.signature.inputs):
            if array.shape != (shape := self.signature.shape_for(argument, inputs)):
                wanted, given = format_shape(shape), format_shape(array.shape)
                raise Error(
                    f"input {info.name!r} must have shape {wanted} to agree with the others, "
                    f"not {given} (a `?` size never broadcasts)"
                )
        if out is not None:
            _check_out(out, self.signature, inputs)
            # A subclass or a dtype's alias is only another name for the memory, and needs no copy.
            out = [np.asarray(array) for array in out]
            plain = [
                array.view(result.dtype) if array.dtype.isnative else array
                for array, result in zip(out, self.signature.outputs)
            ]
            if self._accepts(inputs, plain, *state):
                return out
        results = self._allocate(inputs)
        is_accepted = self._accepts(inputs, results, *state)
        assert is_accepted
        for given, result in zip(out or (), results):
            given[...] = result
        return out or results

    def _accepts(self, inputs: Sequence[Array], outputs: Sequence[Array], *state: Array) -> bool:
        """Runs the program, unless the entry refuses these arrays."""
        if (status := self.call(tuple(inputs), tuple(outputs), *state)) > 0:
            raise Error(MESSAGES.get(status, f"the program returned the status {status}"))
        return status != REFUSED


def _check_out(out: Sequence[Any], signature: Signature, inputs: Sequence[Array]) -> None:
    arguments = signature.outputs
    if len(out) != len(arguments):
        raise Error(f"the program has {len(arguments)} results, but `out` has {len(out)}")
    for i, (array, argument) in enumerate(zip(out, arguments)):
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise Error("`out` must hold writeable numpy arrays")
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if (dtype, array.shape) != (argument.dtype, shape := signature.shape_for(argument, inputs)):
            raise Error(
                f"`out` must have dtype {argument.dtype} and shape {format_shape(shape)}, "
                f"not {array.dtype} and {format_shape(array.shape)}"
            )
        if any(np.shares_memory(array, other) for other in out[:i]):
            raise Error("the arrays of `out` must not overlap each other")


def _with_arena(entry: Call, signature: Signature, largest: list[int]) -> Call:
    """Keeps one arena for each call that has ever run at the same time as another."""
    idle: list[Array] = []

    def call(inputs: Any, outputs: Any, state: Array | None = None) -> int:
        try:
            arena = idle.pop()
        except IndexError:
            arena = aligned_bytes(largest[0])
        # Unpacking `*state` here would add a tenth to the time of a small network.
        if state is None:
            status = entry(inputs, outputs, arena)
        else:
            status = entry(inputs, outputs, state, arena)
        if status == ARENA_TOO_SMALL:
            del arena
            needed = signature.size_for(signature.arena_bytes, inputs)
            idle.append(aligned_bytes(needed))
            largest[0] = max(largest[0], needed)
            return call(inputs, outputs, state)
        idle.append(arena)
        return status

    return call


def _with_workers(entry: Call, count: int) -> Call:
    """Starts the workers after the first call that could have used them."""

    def call(*arguments: Any) -> int:
        if (status := entry(*arguments)) != NEEDS_WORKERS:
            return status
        POOL.start_workers(count)
        return 0

    return call
