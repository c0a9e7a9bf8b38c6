"""A kernel under construction: one function, whose parameters are what it turns out to touch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Attribute

from qdialect.ir.dtypes import DType, values_per_byte
from qdialect.ir.extents import Extent, evaluate
from qdialect.ir.integer_math import next_power_of_two, round_up
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import Buffer, View
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.emitter import INDEX, Emitter, Index, Value, from_scalars, interleave
from qdialect.lowering.vector.lanes import Lanes, from_memory, to_memory
from qdialect.lowering.vector.memory import SLACK, buffer_type, machine_type
from qdialect.lowering.vector.sink import Sink


class Service(StrEnum):
    """What a kernel may ask its caller for, beside buffers and sizes."""

    PART = "part"
    PARTS = "parts"
    """Which share of its work the kernel is to do, and of how many."""
    SCRATCH = "scratch"
    STATUS = "status"
    """One i32, to which a kernel writes the reason if it fails the call."""


Parameter = Buffer | str
"""A buffer, a service, or the symbol of a size."""
_SERVICE_TYPES: dict[str, Attribute] = {
    Service.SCRATCH: buffer_type(i8),
    Service.STATUS: buffer_type(i32, 1),
}


class Kernel(Emitter):
    def __init__(
        self, machine: Machine, pool: ConstantPool, sink: Sink, *, is_shared: bool
    ) -> None:
        super().__init__(machine, pool, sink)
        self.is_shared = is_shared
        """Whether several threads may each run a part."""
        self.parameters: dict[Parameter, Value] = {}
        self.locals: dict[Parameter, Value] = {}
        """Buffers and sizes that the kernel makes for itself."""
        self.scratch_bytes: Extent = 0

    def parameter(self, key: Parameter) -> Value:
        if key in self.locals:
            return self.locals[key]
        if key not in self.parameters:
            is_buffer = isinstance(key, Buffer)
            type = buffer_type(machine_type(key.dtype)) if isinstance(key, Buffer) else None
            argument = self.argument(type or _SERVICE_TYPES.get(str(key), INDEX))
            self.parameters[key] = argument.named(None if is_buffer else str(key))
        return self.parameters[key]

    def scratch(self, dtype: DType, size: Extent) -> Value:
        """Room in the arena that holds nothing before or after this kernel."""
        start, count = (self.index(self.extent(extent)) for extent in (self.scratch_bytes, size))
        self.scratch_bytes += round_up(size * dtype.itemsize, self.machine.core.alignment)
        return self.view(self.parameter(Service.SCRATCH), start, count, machine_type(dtype))

    def fail(self, condition: Value, status: int) -> None:
        with self.when(condition):
            self.parameter(Service.STATUS).store(0, self.constant(status, i32))

    def extent(self, extent: Extent) -> Index:
        index: Index = evaluate(extent, self.parameter)
        return index

    def share(self, count: Index) -> tuple[Index, Index]:
        """This part's range of `count` units of work."""
        if not self.is_shared:
            return 0, count
        part, parts = self.parameter(Service.PART), self.parameter(Service.PARTS)
        return part * count // parts, (part + 1) * count // parts

    @contextmanager
    def unshared(self) -> Iterator[None]:
        """For work that lies within one part already."""
        was_shared, self.is_shared = self.is_shared, False
        yield
        self.is_shared = was_shared

    def only_in_first_part(self) -> AbstractContextManager[None]:
        """For work that is too small to share."""
        if not self.is_shared:
            return nullcontext()
        return self.when(self.parameter(Service.PART).compare("eq", 0))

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

    def unflatten(self, flat: Index, shape: Sequence[Extent]) -> list[Index]:
        """The position of the element of `shape` that has this number in row-major order."""
        position: list[Index] = []
        for axis in reversed(range(len(shape))):
            size = self.extent(shape[axis])
            position.insert(0, 0 if shape[axis] == 1 else flat % size if axis else flat)
            flat = flat // size if axis else 0
        return position

    def offset(self, view: View, position: Sequence[Index]) -> Index:
        """The place in its buffer of an element of `view`. Missing last indices are 0."""
        terms = (i * self.extent(stride) for i, stride in zip(position, view.strides) if stride)
        return sum(terms) + self.extent(view.offset)

    def load(self, view: View, at: Index, lanes: int, count: Index | None = None) -> Lanes:
        """A vector along the last axis, from the place `at`. Only `count` lanes need be read."""
        return from_memory(self.load_raw(view, at, lanes, count), view.dtype, view.buffer.known)

    def load_raw(self, view: View, at: Index, lanes: int, count: Index | None = None) -> Value:
        stored = self.parameter(view.buffer)
        if not lanes or view.strides[-1] == 0:
            return self._load_one(view.buffer, at).splat(lanes)
        if view.strides[-1] != 1:
            stride, steps = self.extent(view.strides[-1]), self._steps(lanes, count)
            scalars = [self._load_one(view.buffer, at + step * stride) for step in steps]
            return from_scalars(scalars).part(0, lanes)
        if view.buffer.is_packed:
            return self._load_packed(view.buffer, at, lanes)
        if count is None or (view.buffer.has_slack and lanes <= SLACK):
            return stored.load(at, lanes)
        return qv.load_first(stored, at, lanes, count)

    def _steps(self, lanes: int, count: Index | None) -> Sequence[Index]:
        """The lanes to visit one by one. Those beyond an unknown `count` repeat the last."""
        if isinstance(count, Value):
            return [self.least(lane, count - 1) for lane in range(lanes)]
        return range(count or lanes)

    def _load_one(self, buffer: Buffer, at: Index) -> Value:
        if buffer.is_packed:
            return self._load_fields(buffer, at, 0)
        return self.parameter(buffer).load(at)

    def _load_packed(self, buffer: Buffer, at: Index, lanes: int, step: int = 1) -> Value:
        """Every `step`th element from `at` on, in the low bits of a byte each."""
        if step == values_per_byte(buffer.dtype):
            return self._load_fields(buffer, at, lanes)
        starts, half = (at, at + step), (lanes + 1) // 2
        halves = (self._load_packed(buffer, start, half, 2 * step) for start in starts)
        return interleave(*halves).part(0, lanes)

    def _load_fields(self, buffer: Buffer, at: Index, lanes: int) -> Value:
        """Element `at`, and those that have the same place in the following bytes."""
        per_byte = values_per_byte(buffer.dtype)
        shift = self.index(at % per_byte * (8 // per_byte)).convert("index_cast", i8)
        loaded = self.parameter(buffer).load(at // per_byte, lanes)
        return loaded.shift_right_unsigned(shift.splat(lanes))

    def store(self, view: View, at: Index, x: Lanes, count: Index | None = None) -> None:
        """Writes a vector, or its first `count` lanes, along the last axis."""
        self.store_raw(view, at, to_memory(x, view.dtype), count)

    def store_raw(self, view: View, at: Index, raw: Value, count: Index | None = None) -> None:
        stored = self.parameter(view.buffer)
        if raw.lanes and view.strides[-1] != 1:
            stride = self.extent(view.strides[-1])
            steps = list(enumerate(self._steps(raw.lanes, count)))
            # Backwards, the lane that belongs at a repeated place is the last to be stored there.
            for lane, step in reversed(steps) if isinstance(count, Value) else steps:
                stored.store(at + step * stride, raw.extract(lane))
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
        tail = min(lanes, next_power_of_two(rest)) if isinstance(rest, int) else lanes
        with (
            self.only_in_first_part() if shared else nullcontext(),
            nullcontext() if isinstance(rest, int) else self.when(rest.compare("ne", 0)),
        ):
            body(whole * lanes, tail, rest)
