"""Writes arith, vector, scf and memref ops from Python expressions."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import builtin, memref, scf
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    UnknownLoc,
    VectorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from qdialect.ir.dtypes import Array
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.dialects import load_dialect
from qdialect.lowering.machine import Machine
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.xdsl_fixes.vector_forms import (
    FLOAT_PREDICATES,
    INTEGER_PREDICATES,
    mask_type,
)

INDEX = IndexType()


_OP_CLASSES = {
    op.name: op
    for dialect in ("arith", "llvm", "math", "memref", "scf", "vector")
    for op in load_dialect(dialect).operations
}


def op_class(name: str) -> type[Operation]:
    return _OP_CLASSES[name]


@functools.cache
def integer(width: int) -> IntegerType:
    return IntegerType(width)


@functools.cache
def vector(element: Attribute, lanes: int) -> Attribute:
    """A vector of `lanes` elements; no lanes make a scalar."""
    return VectorType(element, [lanes]) if lanes else element


def integer_array(numbers: Sequence[int], element: IntegerType) -> DenseArrayBase[Any]:
    """Built from bytes: `from_list` checks every element, which shows in the time of a compile."""
    return DenseArrayBase(element, BytesAttr(np.array(numbers, f"i{element.size}").tobytes()))


def bits_of(element: Attribute) -> int:
    return 64 if element == INDEX else int(element.bitwidth)  # type: ignore[attr-defined]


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

    def __init__(self, emitter: Emitter, ssa: SSAValue) -> None:
        self.emitter, self.ssa, self.type = emitter, ssa, ssa.type
        self.element: Attribute = getattr(ssa.type, "element_type", ssa.type)
        self.lanes = ssa.type.get_shape()[0] if isinstance(ssa.type, VectorType) else 0

    @property
    def bits(self) -> int:
        return bits_of(self.element)

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, IntegerType | IndexType)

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
        code = _splat(known.index(predicate), i64)
        type = mask_type(self.type)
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
        if list(order) == list(range(self.lanes)):
            return self
        type, mask = vector(self.element, len(order)), _positions(*order)
        return self.emitter.pure("vector.shuffle", type, self, other or self, mask=mask)

    def part(self, start: int, lanes: int) -> Value:
        """`lanes` lanes from `start` on; beyond the end they repeat from the beginning."""
        return self.shuffle([lane % self.lanes for lane in range(start, start + lanes)])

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


@functools.lru_cache(maxsize=4096)
def _splat(number: int | bytes, type: Attribute) -> Attribute:
    element: Any = getattr(type, "element_type", type)
    if isinstance(number, bytes):
        [value] = struct.unpack("d", number)
        scalar: Attribute = FloatAttr(value, element)
        raw = element.pack([value])
    else:
        width = bits_of(element)
        half = 1 << (width - 1)
        number = (number + half) % (2 * half) - half
        scalar, raw = (
            IntegerAttr(number, element),
            number.to_bytes(ceil_div(width, 8), "little", signed=True),
        )
    if not isinstance(type, VectorType):
        return scalar
    return DenseIntOrFPElementsAttr(type, BytesAttr(raw * type.get_shape()[0]))


class Emitter:
    """Appends ops to a function's entry block, or inserts them before an op.

    Equal pure ops are made once, and constants go to the top of the function.
    """

    def __init__(self, machine: Machine, pool: ConstantPool, entry: Block) -> None:
        self.machine, self.pool, self.entry = machine, pool, entry
        self.location: LocationAttr = UnknownLoc()
        """What new ops are marked as coming from."""
        self._block = entry
        self._before: Operation | None = None
        self._known: list[dict[Hashable, Value]] = [{}, {}]
        self._last_constant: Operation | None = None

    def move_before(self, op: Operation) -> None:
        """Makes new ops go before `op`, which must come after any earlier such place."""
        assert op.parent is not None
        if op.parent is not self._block:
            self._known[1:] = [{}]
        self._block, self._before = op.parent, op

    def value(self, ssa: SSAValue) -> Value:
        return Value(self, ssa)

    def insert(self, op: Operation) -> list[Value]:
        op.location = self.location
        if self._before is None:
            self._block.add_op(op)
        else:
            self._block.insert_op_before(op, self._before)
        return [Value(self, result) for result in op.results]

    def insert_qv(self, op: Operation, operands: Sequence[Value]) -> Value | None:
        """Adds a `qv` op. Instruction selection overrides this, to lower the op at once."""
        return next(iter(self.insert(op)), None)

    def _insert_at_top(self, op: Operation) -> Value:
        if self._last_constant is not None:
            self.entry.insert_op_after(op, self._last_constant)
        elif self.entry.first_op is not None:
            self.entry.insert_op_before(op, self.entry.first_op)
        else:
            self.entry.add_op(op)
        self._last_constant = op
        return Value(self, op.results[0])

    def effect(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Attribute] = (),
        **properties: Any,
    ) -> list[Value]:
        ssa = [operand.ssa for operand in operands]
        return self.insert(
            op_class(name).create(operands=ssa, result_types=types, properties=properties)
        )

    def pure(self, name: str, type: Attribute, *operands: Value, **properties: Any) -> Value:
        # Types and properties come from caches, and hashing their contents would be slow. The op
        # that is remembered keeps them alive, so no other object can take their addresses.
        key = (
            name,
            id(type),
            *(operand.ssa for operand in operands),
            *map(id, properties.values()),
        )
        for scope in self._known:
            if (known := scope.get(key)) is not None:
                return known
        result = self._known[-1][key] = self.effect(name, operands, [type], **properties)[0]
        return result

    def constant(self, number: int | float, type: Attribute) -> Value:
        """`number` in every lane. Integers wrap."""
        if isinstance(number, int) and type is INDEX:
            if (known := self._known[0].get(number)) is None:
                known = self._known[0][number] = self._literal(_splat(number, type), type)
            return known
        element = getattr(type, "element_type", type)
        is_integer = isinstance(element, IntegerType | IndexType)
        if isinstance(type, VectorType) and not 8 <= bits_of(element) <= 64:
            return self.constant(number, element).splat(type.get_shape()[0])
        # By its bytes, since 0.0 equals -0.0.
        return self._literal(
            _splat(int(number) if is_integer else struct.pack("d", number), type), type
        )

    def lanes_of(self, array: Array) -> Value:
        """A constant vector of integers."""
        type: Any = vector(integer(8 * array.itemsize), array.size)
        return self._literal(DenseIntOrFPElementsAttr(type, BytesAttr(array.tobytes())), type)

    def _literal(self, attribute: Attribute, type: Attribute) -> Value:
        key = str(attribute) if isinstance(attribute, FloatAttr) else attribute
        if (known := self._known[0].get(key)) is None:
            op = op_class("arith.constant").create(
                result_types=[type], properties={"value": attribute}
            )
            known = self._known[0][key] = self._insert_at_top(op)
        return known

    def index(self, index: Index) -> Value:
        return index if isinstance(index, Value) else self.constant(index, INDEX)

    def table(self, array: Array) -> Value:
        """A read-only buffer with the elements of `array`."""
        stored = self.pool.add(array)
        if (known := self._known[0].get(stored)) is None:
            op = memref.GetGlobalOp(stored.sym_name.data, stored.type)
            known = self._known[0][stored] = self._insert_at_top(op)
        return known

    def stack_slot(self, element: Attribute, lanes: int) -> Value:
        """Room on the stack for one vector. All users share it, so none may leave a value there."""
        if (known := self._known[0].get(key := ("slot", element, lanes))) is None:
            op = memref.AllocaOp.get(element, 64, [lanes])
            known = self._known[0][key] = self._insert_at_top(op)
        return known

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Within this, new ops go to the end of `block`, which is to be nested at this place."""
        outer = self._block, self._before
        self._block, self._before = block, None
        self._known.append({})
        yield
        self._known.pop()
        self._block, self._before = outer

    def fold(
        self,
        start: Index,
        stop: Index,
        step: int,
        carried: Sequence[Value],
        body: Callable[[Index, Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """A loop in which `body(index, carried)` gives the values for the next round."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            return body(start, carried) if start < stop else carried
        bounds = [self.index(bound).ssa for bound in (start, stop, step)]
        block = Block(arg_types=[INDEX, *(value.type for value in carried)])
        with self.inside(block):
            index, *arguments = map(self.value, block.args)
            self.effect("scf.yield", body(index, arguments))
        initial = [value.ssa for value in carried]
        return self.insert(scf.ForOp(bounds[0], bounds[1], bounds[2], initial, block))

    def repeat(self, start: Index, stop: Index, step: int, body: Callable[[Index], object]) -> None:
        def round(index: Index, _: Sequence[Value]) -> Sequence[Value]:
            body(index)
            return ()

        self.fold(start, stop, step, (), round)

    def unrolled(self, stop: int, step: int, body: Callable[[Index], object]) -> None:
        """`repeat` from 0, written out if it is short."""
        if stop > 8 * step:
            self.repeat(0, stop, step, body)
            return
        for index in range(0, stop, step):
            body(index)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        block = Block()
        with self.inside(block):
            yield
            self.effect("scf.yield", ())
        self.insert(scf.IfOp(condition.ssa, [], Region(block)))

    def least(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.index(a).min_signed(b)

    def call_intrinsic(self, name: str, type: Attribute, *operands: Value) -> Value:
        properties = intrinsic_properties(name, len(operands))
        return self.pure("llvm.call_intrinsic", type, *operands, **properties)
