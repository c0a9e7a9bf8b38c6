"""Reads a function's qk ops as `Buffer`s, `View`s and extents, and writes those back as ops."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent, bounded, evaluate, parse_extent, symbol, symbols_of
from qdialect.ir.types import dtype_of
from qdialect.lowering.interface import Interface
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.buffers import AllocOp, ConstantOp, Number, ViewOp
from qdialect.lowering.qk.kernels import KernelOp, RowsOp
from qdialect.lowering.qk.views import Buffer, View, volume
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.emitter import BlockEmitter
from qdialect.lowering.vector.sink import BlockSink

_OpT = TypeVar("_OpT", bound=Operation)
_ARITHMETIC: dict[type[Operation], Any] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
}
ROW_COUNT = "rows"


def row_symbols(rank: int) -> list[str]:
    """The names of the arguments of a `qk.rows` body."""
    return [*(f"row{axis}" for axis in range(rank)), ROW_COUNT]


def offset_of(op: AllocOp) -> Extent | None:
    if isinstance(op.offset, StringAttr):
        return parse_extent(op.offset.data)
    return op.offset.value.data if isinstance(op.offset, IntegerAttr) else None


class Memory:
    """The buffers of one function, whose arguments are its ports and then its `?` sizes."""

    def __init__(self, function: FuncOp) -> None:
        self.function, self.interface = function, Interface.of(function)
        interface, arguments = self.interface, function.body.block.args
        ports = (*interface.inputs, *interface.outputs, *interface.states)
        if len(arguments) != len(ports) + len(interface.open_axes):
            raise Error("the function's arguments are not those of its q.interface")
        self.ports = [View.whole(Buffer(p.dtype, volume(p.shape), True), p.shape) for p in ports]
        self.buffers: dict[SSAValue, Buffer] = {a: p.buffer for a, p in zip(arguments, self.ports)}
        self.sizes: dict[str, SSAValue] = dict(zip(interface.open_axes, arguments[len(ports) :]))
        self._extents: dict[SSAValue, Extent] = {v: symbol(s) for s, v in self.sizes.items()}
        self._views: dict[SSAValue, View] = {}

    def extent(self, number: Number) -> Extent:
        if isinstance(number, int):
            return number
        if number not in self._extents:
            self._extents[number] = bounded(self._read_extent(number))
        return self._extents[number]

    def _read_extent(self, value: SSAValue) -> Extent:
        owner = value.owner
        if isinstance(owner, Block) and isinstance(owner.parent_op(), RowsOp):
            return symbol(row_symbols(len(owner.args) - 1)[owner.args.index(value)])
        if isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr):
            return owner.value.value.data
        if isinstance(owner, arith.DivUIOp):
            if isinstance(divisor := self.extent(owner.rhs), int) and divisor > 0:
                return self.extent(owner.lhs) // divisor
        elif isinstance(owner, Operation) and type(owner) in _ARITHMETIC:
            result: Extent = _ARITHMETIC[type(owner)](*map(self.extent, owner.operands))
            return result
        raise Error("a size must be made of the function's sizes by +, -, * and a constant divisor")

    def buffer(self, value: SSAValue) -> Buffer:
        if value not in self.buffers:
            if isinstance(op := value.owner, ConstantOp):
                self.buffers[value] = Buffer.of_constant(op.value.array)
            elif isinstance(op, AllocOp):
                size = self.extent(op.size or op.result.type.get_shape()[0])
                self.buffers[value] = Buffer(dtype_of(op.result.type.element_type), size)
            else:
                raise Error("a buffer must be an argument, a qk.constant or a qk.alloc")
        return self.buffers[value]

    def view(self, value: SSAValue) -> View:
        if value not in self._views:
            if not isinstance(op := value.owner, ViewOp):
                raise Error("a view must come straight from a qk.view")
            offset, *lists = op.numbers
            shape, strides = (tuple(map(self.extent, numbers)) for numbers in lists)
            self._views[value] = View(self.buffer(op.buffer), shape, strides, self.extent(offset))
        return self._views[value]

    def views(self, op: Operation) -> list[View]:
        """All that `op` and the ops inside it read and write."""
        # Only `qk.rows` has kernels inside it.
        inside = op.walk() if isinstance(op, RowsOp) or not isinstance(op, KernelOp) else [op]
        users = (inner for inner in inside if inner.dialect_name() == "qk")
        return [
            self.view(v) for user in users for v in user.operands if isinstance(v.owner, ViewOp)
        ]


class Writer:
    """Adds qk ops to a function. A buffer or a size gets its op when a view first needs it.

    Those ops go to the function's own block, so that every later branch and loop can use them.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory, entry = memory, memory.function.body.block
        self._top, self._here = (
            BlockEmitter(Machine(0, 0), ConstantPool(ModuleOp([])), BlockSink(entry))
            for _ in range(2)
        )
        self._values = {buffer: value for value, buffer in memory.buffers.items()}
        self._seen, self._symbols = len(memory.buffers), dict(memory.sizes)

    def move_before(self, op: Operation) -> None:
        # The memory learns of a buffer's op when that is first read.
        unseen = islice(
            reversed(self._memory.buffers.items()), len(self._memory.buffers) - self._seen
        )
        self._values.update((buffer, value) for value, buffer in unseen)
        self._seen = len(self._memory.buffers)
        self._here.move_before(op)
        outermost = self._memory.function.body.block.find_ancestor_op_in_block(op)
        assert outermost is not None
        self._top.move_before(outermost)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        with self._here.inside(block):
            yield

    @contextmanager
    def inside_rows(self, block: Block) -> Iterator[None]:
        """`inside` the body of a `qk.rows`, which has its own temporaries and symbols."""
        for name, argument in zip(row_symbols(len(block.args) - 1), block.args):
            argument.name_hint, self._symbols[name] = name, argument
        with self.inside(block):
            yield

    def add(self, op: _OpT, origin: Operation) -> _OpT:
        self._here.sink.location = origin.location
        self._here.insert(op)
        return op

    def number(self, extent: Extent) -> Number:
        return extent if isinstance(extent, int) else self.index(extent)

    def index(self, extent: Extent) -> SSAValue:
        is_local = not set(symbols_of(extent)) <= self._memory.sizes.keys()
        emitter = self._here if is_local else self._top
        index = emitter.index(evaluate(extent, lambda s: emitter.value(self._symbols[s])))
        return SSAValue.get(index.ssa)

    def buffer(
        self, buffer: Buffer, name: str | None = None, *, is_local: bool = False
    ) -> SSAValue:
        """With `is_local`, the buffer is made right here, as a temporary of `qk.rows` is."""
        if buffer not in self._values:
            op: Operation
            if buffer.constant is None:
                op = AllocOp(buffer.dtype, self.number(buffer.size))
            else:
                op = ConstantOp(buffer.constant)
            value = (self._here if is_local else self._top).sink.insert(op)
            value.name_hint, self._values[buffer], self._memory.buffers[value] = name, value, buffer
        return self._values[buffer]

    def view(self, view: View, name: str | None = None) -> SSAValue:
        sizes, strides = (list(map(self.number, part)) for part in (view.shape, view.strides))
        op = ViewOp(self.buffer(view.buffer), self.number(view.offset), sizes, strides)
        self._here.sink.insert(op)
        op.result.name_hint = name
        return op.result
