"""A kernel under construction: one function, whose parameters are the buffers that it touches."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import reduce
from operator import mul

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Block

from qdialect.ir.dtypes import DType
from qdialect.ir.integer_math import round_up
from qdialect.lowering.qk.views import Buffer, Extent, View
from qdialect.lowering.targets import Target
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.constant_pool import ALIGNMENT, SLACK, ConstantPool, carrier
from qdialect.lowering.vector.emitter import (
    INDEX,
    Emitter,
    Index,
    Value,
    buffer_type,
    from_scalars,
    interleave,
)
from qdialect.lowering.vector.lanes import Lanes, from_memory, to_memory
from qdialect.passes.analysis.sizes import Symbol

PART, PARTS = "part", "parts"
"""Parameters that say which share of its work a kernel is to do, and of how many."""


@dataclass(frozen=True)
class Scratch:
    """Room for a kernel's intermediate results, at `offset` bytes into its thread's scratch."""

    dtype: DType
    size: int
    offset: int


Parameter = Buffer | Scratch | Symbol | str


class Kernel(Emitter):
    def __init__(self, target: Target, pool: ConstantPool, *, is_shared: bool) -> None:
        super().__init__(target, pool, Block())
        self.is_shared = is_shared
        """Whether several threads may each run a part."""
        self.parameters: dict[Parameter, Value] = {}
        self.scratch_bytes = 0

    def scratch(self, dtype: DType, size: int) -> Value:
        """A buffer in the arena that holds nothing before or after this kernel."""
        room = Scratch(dtype, size, self.scratch_bytes)
        self.scratch_bytes += round_up(size * dtype.itemsize, ALIGNMENT)
        return self.parameter(room)

    def parameter(self, key: Parameter) -> Value:
        if key not in self.parameters:
            is_buffer = isinstance(key, Buffer | Scratch)
            type: Attribute = buffer_type(carrier(key.dtype)) if is_buffer else INDEX  # type: ignore[union-attr]
            self.parameters[key] = self.value(self.entry.insert_arg(type, len(self.entry.args)))
        return self.parameters[key]

    def extent(self, extent: Extent) -> Index:
        if isinstance(extent, int):
            return extent
        return reduce(mul, map(self.parameter, extent.symbols)) * extent.factor

    def share(self, count: Index) -> tuple[Index, Index]:
        """This part's range of `count` units of work."""
        if not self.is_shared:
            return 0, count
        part, parts = self.parameter(PART), self.parameter(PARTS)
        return part * count // parts, (part + 1) * count // parts

    def only_in_first_part(self) -> AbstractContextManager[None]:
        """For work that is too small to share."""
        return self.when(self.parameter(PART).compare("eq", 0)) if self.is_shared else nullcontext()

    def over(
        self, shape: Sequence[Extent], body: Callable[[list[Index]], object], *, shared: bool = True
    ) -> None:
        """Calls `body` in a nest of loops over `shape`. The first may be `shared` among parts."""

        def nest(position: list[Index]) -> None:
            if len(position) == len(shape):
                body(position)
                return
            size = self.extent(shape[len(position)])
            start, stop = self.share(size) if shared and not position else (0, size)
            self.repeat(start, stop, 1, lambda index: nest([*position, index]))

        nest([])

    def offset(self, view: View, position: Sequence[Index]) -> Index:
        """The place in its buffer of an element of `view`. Missing last indices are 0."""
        terms = (i * self.extent(stride) for i, stride in zip(position, view.strides) if stride)
        return sum(terms) + view.offset

    def load(self, view: View, at: Index, lanes: int, count: Index | None = None) -> Lanes:
        """A vector along the last axis, from the place `at`. Only `count` lanes need be read."""
        return from_memory(self.load_raw(view, at, lanes, count), view.dtype, view.known)

    def load_raw(self, view: View, at: Index, lanes: int, count: Index | None = None) -> Value:
        stored, stride = self.parameter(view.buffer), view.strides[-1]
        if stride == 0:
            return self._load_one(view.buffer, at).splat(lanes)
        if stride != 1:
            assert isinstance(stride, int) and not isinstance(count, Value)
            places = (at + lane * stride for lane in range(count or lanes))
            return from_scalars([self._load_one(view.buffer, p) for p in places]).part(0, lanes)
        if view.buffer.is_packed:
            halves = (self._load_nibbles(stored, at + odd, (lanes + 1) // 2) for odd in (0, 1))
            return interleave(*halves).part(0, lanes)
        if count is None or (view.buffer.has_slack and lanes <= SLACK):
            return stored.load(at, lanes)
        return qv.load_first(stored, at, lanes, count)

    def _load_one(self, buffer: Buffer, at: Index) -> Value:
        stored = self.parameter(buffer)
        return self._load_nibbles(stored, at, 0) if buffer.is_packed else stored.load(at)

    def _load_nibbles(self, stored: Value, at: Index, lanes: int) -> Value:
        """Every second 4-bit element from `at` on, in the low halves of bytes."""
        shift = self.index(at % 2 * 4).convert("index_cast", i8)
        return stored.load(at // 2, lanes).shift_right_unsigned(
            shift.splat(lanes) if lanes else shift
        )

    def store(self, view: View, at: Index, x: Lanes, count: Index | None = None) -> None:
        """Writes a vector, or its first `count` lanes, along the last axis."""
        self.store_raw(view, at, to_memory(x, view.dtype), count)

    def store_raw(self, view: View, at: Index, raw: Value, count: Index | None = None) -> None:
        stored, stride = self.parameter(view.buffer), view.strides[-1]
        if stride != 1:
            assert isinstance(stride, int) and not isinstance(count, Value)
            for lane in range(count or raw.lanes):
                stored.store(at + lane * stride, raw.extract(lane))
        elif count is None:
            stored.store(at, raw)
        else:
            qv.store_first(stored, at, raw, count)

    def along(
        self,
        size: Index,
        lanes: int,
        body: Callable[[Index, int, Index | None], object],
        *,
        shared: bool = False,
    ) -> None:
        """Covers a row with `body(start, lanes, count)`: whole vectors, then a tail of `count`."""
        whole, rest = size // lanes, size % lanes
        first, last = self.share(whole) if shared else (0, whole)
        self.repeat(first * lanes, last * lanes, lanes, lambda start: body(start, lanes, None))
        if isinstance(rest, int) and not rest:
            return
        tail = min(lanes, 1 << (rest - 1).bit_length()) if isinstance(rest, int) else lanes
        with (
            self.only_in_first_part() if shared else nullcontext(),
            nullcontext() if isinstance(rest, int) else self.when(rest.compare("ne", 0)),
        ):
            body(whole * lanes, tail, rest)
