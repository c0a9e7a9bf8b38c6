"""Writes arith, vector, scf and memref ops from Python expressions."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    SymbolRefAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qdialect.ir.dtypes import Array
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.xdsl_shortcuts import integer_array, remembered, remembered_for
from qdialect.lowering.machine import Machine
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.memory import buffer_type
from qdialect.lowering.vector.memory import integer as integer
from qdialect.lowering.vector.sink import BlockSink, Handle, Properties, Sink
from qdialect.lowering.xdsl_fixes.vector_forms import (
    FLOAT_PREDICATES,
    INTEGER_PREDICATES,
)

INDEX = IndexType()


@remembered_for
@functools.cache
def vector(element: Attribute, lanes: int) -> Attribute:
    """A vector of `lanes` elements; no lanes make a scalar. Equal ones are the same object."""
    return VectorType(element, [lanes]) if lanes else element


@remembered
def bits_of(element: Attribute) -> int:
    return 64 if type(element) is IndexType else int(element.bitwidth)  # type: ignore[attr-defined]


class _Layout(NamedTuple):
    """What `Value` says of a type. Asking xDSL each time would take a third of the emission."""

    element: Attribute
    lanes: int
    bits: int
    is_float: bool


@remembered
def _layout_of(type: Attribute) -> _Layout:
    element = getattr(type, "element_type", type)
    lanes = type.get_shape()[0] if isinstance(type, VectorType) else 0
    return _Layout(
        element, lanes, bits_of(element), not isinstance(element, IntegerType | IndexType)
    )


def _binary(on_integers: str, on_floats: str = "", *, swap: bool = False) -> Callable[..., Value]:
    def method(self: Value, other: Number) -> Value:
        if isinstance(other, int) and not self.is_float:
            neutral = {"addi": 0, "muli": 1} if swap else _NEUTRAL
            if neutral.get(on_integers) == other:
                return self
        name = on_floats if self.is_float else on_integers
        operands = (self.like(other), self) if swap else (self, self.like(other))
        return self.emitter.pure(f"arith.{name}", self.type, *operands)

    return method


_NEUTRAL = {
    "addi": 0,
    "subi": 0,
    "muli": 1,
    "divui": 1,
    "shli": 0,
    "shrsi": 0,
    "shrui": 0,
    "xori": 0,
}


class Value:
    """A scalar, a vector or a buffer. Integers have no sign; methods name it where it counts."""

    __slots__ = ("bits", "element", "emitter", "is_float", "lanes", "ssa", "type")

    def __init__(self, emitter: Emitter, ssa: Handle, type: Attribute) -> None:
        self.emitter, self.ssa, self.type = emitter, ssa, type
        self.element, self.lanes, self.bits, self.is_float = _layout_of(type)

    def like(self, number: Number) -> Value:
        return number if isinstance(number, Value) else self.emitter.constant(number, self.type)

    __add__, __radd__ = _binary("addi", "addf"), _binary("addi", "addf", swap=True)
    __sub__, __rsub__ = _binary("subi", "subf"), _binary("subi", "subf", swap=True)
    __mul__, __rmul__ = _binary("muli", "mulf"), _binary("muli", "mulf", swap=True)
    __and__, __or__, __xor__ = _binary("andi"), _binary("ori"), _binary("xori")
    __truediv__ = _binary("divsi", "divf")
    __floordiv__, __rfloordiv__ = _binary("divui"), _binary("divui", swap=True)
    __mod__, __rmod__ = _binary("remui"), _binary("remui", swap=True)
    __lshift__, __rshift__ = _binary("shli"), _binary("shrsi")
    shift_right_unsigned = _binary("shrui")
    min_signed, max_signed = _binary("minsi"), _binary("maxsi")
    min_unsigned, max_unsigned = _binary("minui"), _binary("maxui")

    def compare(self, predicate: str, other: Number) -> Value:
        """By one of arith's predicates, such as `slt` or `ogt`."""
        name, known = ("cmpf", FLOAT_PREDICATES) if self.is_float else ("cmpi", INTEGER_PREDICATES)
        code = _splat(i64, known.index(predicate))
        type = vector(i1, self.lanes)
        return self.emitter.pure(f"arith.{name}", type, self, self.like(other), predicate=code)

    def saturating(self, name: str, other: Number) -> Value:
        """`sadd`, `ssub`, `uadd` or `usub`, for the rules of targets: arith has none of them."""
        intrinsic = f"llvm.{name}.sat.v{self.lanes}i{self.bits}"
        return self.emitter.call_intrinsic(intrinsic, self.type, self, self.like(other))

    def select(self, a: Value, b: Number) -> Value:
        return self.emitter.pure("arith.select", a.type, self, a, a.like(b))

    def convert(self, name: str, element: Attribute) -> Value:
        """By one of arith's casts, lane by lane."""
        if element == self.element:
            return self
        return self.emitter.pure(f"arith.{name}", vector(element, self.lanes), self)

    def resize(self, width: int, *, signed: bool = False) -> Value:
        """Integers truncated or extended to `width` bits."""
        name = "trunci" if width < self.bits else "extsi" if signed else "extui"
        return self.convert(name, integer(width))

    def bitcast(self, element: Attribute) -> Value:
        """The same bytes as lanes of `element`."""
        if bits_of(element) == self.bits:
            return self.convert("bitcast", element)
        lanes = self.lanes * self.bits // bits_of(element)
        return self.emitter.pure("vector.bitcast", vector(element, lanes), self)

    def splat(self, lanes: int) -> Value:
        if not lanes:
            return self
        return self.emitter.pure("vector.broadcast", vector(self.element, lanes), self)

    def shuffle(self, order: Sequence[int], other: Value | None = None) -> Value:
        """Lanes picked from this vector followed by `other`."""
        if len(order) == self.lanes and list(order) == list(range(self.lanes)):
            return self
        type, mask = vector(self.element, len(order)), _positions(*order)
        return self.emitter.pure("vector.shuffle", type, self, other or self, mask=mask)

    def part(self, start: int, lanes: int) -> Value:
        """`lanes` lanes from `start` on; beyond the end they repeat from the beginning."""
        if (start, lanes) == (0, self.lanes):
            return self
        return self.shuffle(_cyclic_range(start, lanes, self.lanes))

    def named(self, name: str | None) -> Value:
        """Gives the value a name for people to read, unless it has one."""
        self.ssa.name_hint = self.ssa.name_hint or name
        return self

    def extract(self, lane: int) -> Value:
        position = _positions(lane)
        return self.emitter.pure("vector.extract", self.element, self, static_position=position)

    def load(self, index: Index, lanes: int = 0) -> Value:
        """From this buffer."""
        name, at = "vector.load" if lanes else "memref.load", self.emitter.index(index)
        return self.emitter.effect(name, [self, at], [vector(self.element, lanes)])[0]

    def store(self, index: Index, value: Value) -> None:
        """Into this buffer."""
        name = "vector.store" if value.lanes else "memref.store"
        self.emitter.effect(name, [value, self, self.emitter.index(index)])


Index: TypeAlias = Value | int
Number: TypeAlias = Value | int | float


@functools.cache
def intrinsic_properties(name: str, operand_count: int) -> dict[str, Attribute]:
    sizes = integer_array([operand_count, 0], i32)
    return {"intrin": builtin.StringAttr(name), "operandSegmentSizes": sizes}


@functools.cache
def _positions(*positions: int) -> Attribute:
    return integer_array(positions, i64)


@functools.lru_cache(maxsize=1024)
def _cyclic_range(start: int, count: int, period: int) -> tuple[int, ...]:
    return tuple(lane % period for lane in range(start, start + count))


def concatenate(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    middle = (len(parts) + 1) // 2
    left, right = concatenate(parts[:middle]), concatenate(parts[middle:])
    return left.shuffle(range(left.lanes + right.lanes), right.part(0, left.lanes))


def interleave(a: Value, b: Value) -> Value:
    return a.shuffle([side + lane for lane in range(a.lanes) for side in (0, a.lanes)], b)


def from_scalars(scalars: Sequence[Value]) -> Value:
    result = scalars[0].splat(len(scalars))
    for lane, scalar in enumerate(scalars[1:], 1):
        at = _positions(lane)
        result = result.emitter.pure(
            "vector.insert", result.type, scalar, result, static_position=at
        )
    return result


@remembered_for
def _splat(type: Attribute, number: int | bytes) -> Attribute:
    element: Any = getattr(type, "element_type", type)
    if isinstance(number, bytes):
        [value] = struct.unpack("d", number)
        scalar: Attribute = FloatAttr(value, element)
        raw = element.pack([value])
    else:
        width = bits_of(element)
        half = 1 << (width - 1)
        number = (number + half) % (2 * half) - half
        scalar = IntegerAttr(number, element)
        raw = number.to_bytes(ceil_div(width, 8), "little", signed=True)
    if not isinstance(type, VectorType):
        return scalar
    return _dense(type, raw * type.get_shape()[0])


@remembered_for
def _dense(type: Any, data: bytes) -> Attribute:
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


_STACK_SLOT = {"alignment": IntegerAttr(64, i64), "operandSegmentSizes": integer_array([0, 0], i32)}


class Emitter:
    """Writes the ops of one function to a sink.

    Equal pure ops are made once, and constants go to the top of the function.
    """

    def __init__(self, machine: Machine, pool: ConstantPool, sink: Sink) -> None:
        self.machine, self.pool, self.sink = machine, pool, sink
        self._at_top: dict[Hashable, tuple[Value, object]] = {}
        self._known: dict[Hashable, tuple[Value, object]] = {}
        """The pure ops in scope, the outermost first, each with its properties."""

    def value(self, ssa: SSAValue) -> Value:
        return Value(self, ssa, ssa.type)

    def argument(self, type: Attribute) -> Value:
        """Gives the function one more."""
        return Value(self, self.sink.argument(type), type)

    def effect(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Attribute] = (),
        **properties: Any,
    ) -> list[Value]:
        """An op with at most one result, which is made even if an equal one is in scope."""
        result = self.sink.add(name, types[0] if types else None, operands, properties)
        return [Value(self, result, types[0])] if types else []

    def pure(self, name: str, type: Attribute, *operands: Value, **properties: Any) -> Value:
        # Types and properties come from caches, and hashing their contents would be slow. They are
        # kept alive with the key, so no other object can take their addresses.
        key = (name, id(type), *[id(x.ssa) for x in operands], *map(id, properties.values()))
        if (known := self._known.get(key)) is None:
            result = Value(self, self.sink.add(name, type, operands, properties), type)
            known = self._known[key] = result, (operands, properties)
        return known[0]

    def constant(self, number: int | float, type: Attribute) -> Value:
        """`number` in every lane. Integers wrap."""
        layout = _layout_of(type)
        if layout.lanes and not 8 <= layout.bits <= 64:
            return self.constant(number, layout.element).splat(layout.lanes)
        # By its bytes, since 0.0 equals -0.0.
        exact = struct.pack("d", number) if layout.is_float else int(number)
        attribute = _splat(type, exact)
        return self._once(id(attribute), "arith.constant", type, {"value": attribute})

    def lanes_of(self, array: Array) -> Value:
        """A constant vector of integers."""
        type = vector(integer(8 * array.itemsize), array.size)
        attribute = _dense(type, array.tobytes())
        return self._once(id(attribute), "arith.constant", type, {"value": attribute})

    def _once(self, key: Hashable, name: str, type: Attribute, properties: Properties) -> Value:
        if (known := self._at_top.get(key)) is None:
            result = self.sink.add_at_top(name, type, properties)
            known = self._at_top[key] = Value(self, result, type), properties
        return known[0]

    def index(self, index: Index) -> Value:
        return index if isinstance(index, Value) else self.constant(index, INDEX)

    def table(self, array: Array) -> Value:
        """A read-only buffer with the elements of `array`."""
        stored = self.pool.add(array)
        properties = {"name": SymbolRefAttr(stored.sym_name)}
        return self._once(stored, "memref.get_global", stored.type, properties)

    def stack_slot(self, element: Attribute, lanes: int) -> Value:
        """Room on the stack for one vector. All users share it, so none may leave a value there."""
        type = buffer_type(element, lanes)
        return self._once(type, "memref.alloca", type, _STACK_SLOT)

    def view(self, bytes: Value, offset: Index, size: Index, element: Attribute) -> Value:
        """`size` elements from the byte `offset` on, as a buffer of their own."""
        operands = [bytes, self.index(offset), self.index(size)]
        return self.effect("memref.view", operands, [buffer_type(element)])[0]

    def finish(self) -> None:
        """Lets go of the values. They refer back to the emitter, so only the collector would."""
        self._known.clear()
        self._at_top.clear()

    def _forget_after(self, count: int) -> None:
        """At the end of a scope, before which `count` pure ops were known."""
        for _ in range(len(self._known) - count):
            self._known.popitem()

    def fold(
        self,
        start: Index,
        stop: Index,
        step: int,
        carried: Sequence[Value],
        body: Callable[[Index, Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """A loop in which `body(index, carried)` gives the values for the next turn."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            return body(start, carried) if start < stop else carried

        def like_carried(handles: Sequence[Handle]) -> list[Value]:
            return [Value(self, handle, value.type) for handle, value in zip(handles, carried)]

        def turn(arguments: Sequence[Handle]) -> list[Handle]:
            index, *others = arguments
            return [x.ssa for x in body(Value(self, index, INDEX), like_carried(others))]

        bounds, outer = [self.index(bound).ssa for bound in (start, stop, step)], len(self._known)
        results = self.sink.loop(bounds, [value.ssa for value in carried], turn)
        self._forget_after(outer)
        return like_carried(results)

    def repeat(self, start: Index, stop: Index, step: int, body: Callable[[Index], object]) -> None:
        def turn(index: Index, _: Sequence[Value]) -> Sequence[Value]:
            body(index)
            return ()

        self.fold(start, stop, step, (), turn)

    def unrolled(self, stop: int, step: int, body: Callable[[Index], object]) -> None:
        """`repeat` from 0, written out if it is short."""
        if stop > 8 * step:
            self.repeat(0, stop, step, body)
            return
        for index in range(0, stop, step):
            body(index)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        outer = len(self._known)
        with self.sink.when(condition.ssa):
            yield
        self._forget_after(outer)

    def least(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.index(a).min_signed(b)

    def call_intrinsic(self, name: str, type: Attribute, *operands: Value) -> Value:
        properties = intrinsic_properties(name, len(operands))
        return self.pure("llvm.call_intrinsic", type, *operands, **properties)


class BlockEmitter(Emitter):
    """For code that also builds ops by hand, or edits a function."""

    sink: BlockSink

    def __init__(self, machine: Machine, pool: ConstantPool, sink: BlockSink) -> None:
        super().__init__(machine, pool, sink)
        self.entry = sink.entry

    def move_before(self, op: Operation) -> None:
        """Makes new ops go before `op`, which must come after any earlier such place."""
        assert op.parent is not None
        if op.parent is not self.sink.block:
            self._forget_after(0)
        self.sink.block, self.sink.before = op.parent, op

    def insert(self, op: Operation) -> list[Value]:
        self.sink.insert(op)
        return list(map(self.value, op.results))

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Within this, new ops go to the end of `block`, which is to be nested at this place."""
        outer = len(self._known)
        with self.sink.inside(block):
            yield
        self._forget_after(outer)
