"""The native function through which Python calls a program.

It takes a tuple of inputs, an output or a tuple of them, and any arena, and reads their C
structures. If they are all exactly right, it runs the program without the GIL and returns its
status. For anything else it returns `REFUSED`, and Python finds out what to convert or to complain
of.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.lowering.jit.loader import address_of
from qdialect.lowering.jit.threads.native import OPEN_WORK, RUN_PART_TYPE, RUN_STEPS, RUN_STEPS_TYPE
from qdialect.passes.analysis.sizes import Symbol

REFUSED = -1
ENTRY, PROGRAM, RUN_PART = "entry", "program", "run_part"

_I8, _I32, _I64, _POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()
_SPAN = ir.LiteralStructType([_I64] * 3)
"""An array's start and length, and its elements' width if an output may take its place, or 0."""

# Offsets in numpy's PyArrayObject, which its ABI fixes, from the end of the object header.
_HEADER = object.__basicsize__
_TYPE, _DATA, _RANK, _SIZES, _DTYPE, _FLAGS = (_HEADER + at for at in (-8, 0, 8, 16, 40, 48))
_READABLE, _WRITEABLE = 0x101, 0x501
"""numpy's flags: contiguous and aligned; and writeable too."""
_LENGTH, _ITEMS = _HEADER, tuple.__basicsize__
"""Offsets in a tuple."""

_BYTES_PER_INSTRUCTION = 8
"""Of the results: a guess at the work of a step whose sizes are `?`."""

_PYTHON_FUNCTIONS = {
    "PyEval_SaveThread": ir.FunctionType(_POINTER, []),
    "PyEval_RestoreThread": ir.FunctionType(ir.VoidType(), [_POINTER]),
    "PyLong_FromLongLong": ir.FunctionType(_POINTER, [_I64]),
}


@dataclass(frozen=True)
class Argument:
    dtype: DType
    shape: tuple[int | Symbol, ...]

    def shape_for(self, inputs: Sequence[Array]) -> tuple[int, ...]:
        return tuple(
            [n if isinstance(n, int) else inputs[n.input].shape[n.axis] for n in self.shape]
        )


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    open_sizes: tuple[Symbol, ...]
    """The sizes that the program takes after its buffers."""
    arena_bytes: int
    allows_in_place: bool
    """Whether an output may be the very memory of an input."""
    threads: int
    """With more than one, the program runs a part of a step at a time."""


def python_symbols() -> dict[str, int]:
    """The addresses that an entry needs. They are bound when it is loaded, so it can be cached."""
    functions = {name: address_of(ctypes.pythonapi[name]) for name in _PYTHON_FUNCTIONS}
    types = {"ndarray": id(np.ndarray), "tuple": id(tuple)}
    return {**types, **{f"dtype_{d}": id(d) for d in dtypes.ALL}, **functions}


def entry_source(interface: Interface, works: Sequence[int | None]) -> str:
    """LLVM IR for `PyObject *entry(PyObject *self, PyObject **arguments, Py_ssize_t count)`."""
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER, _I64]), ENTRY)
    _EntryBuilder(module, entry).build(interface, works)
    return str(module)


class _EntryBuilder:
    def __init__(self, module: Any, entry: Any) -> None:
        self.module, self.entry = module, entry
        self.code = ir.IRBuilder(entry.append_basic_block())
        self.python = {name: ir.Function(module, t, name) for name, t in _PYTHON_FUNCTIONS.items()}
        self.refusal = entry.append_basic_block()
        with self.code.goto_block(self.refusal):
            self.finish(_I64(REFUSED))

    def finish(self, status: Any) -> None:
        self.code.ret(self.code.call(self.python["PyLong_FromLongLong"], [status]))

    def require(self, condition: Any) -> None:
        following = self.entry.append_basic_block()
        self.code.cbranch(condition, following, self.refusal)
        self.code.position_at_end(following)

    def require_equal(self, a: Any, b: Any) -> None:
        self.require(self.code.icmp_unsigned("==", a, b))

    def field(self, base: Any, offset: int, type: Any = _POINTER) -> Any:
        return self.code.load(self.code.gep(base, [_I64(offset)], source_etype=_I8), typ=type)

    def address_of(self, name: str) -> Any:
        symbol = self.module.globals.get(name) or ir.GlobalVariable(self.module, _I8, name)
        return self.code.ptrtoint(symbol, _I64)

    def items(self, position: int, count: int) -> list[Any]:
        """The `count` arrays of an argument, which is a tuple or stands for a tuple of itself."""
        code = self.code
        place = code.gep(self.entry.args[1], [_I64(8 * position)], source_etype=_I8)
        given = self.field(place, 0)
        is_tuple = code.icmp_unsigned(
            "==", self.field(given, _TYPE, _I64), self.address_of("tuple")
        )
        with code.if_then(is_tuple):
            self.require_equal(self.field(given, _LENGTH, _I64), _I64(count))
        if count != 1:
            self.require(is_tuple)
        first = code.select(is_tuple, code.gep(given, [_I64(_ITEMS)], source_etype=_I8), place)
        return [self.field(first, 8 * i) for i in range(count)]

    def build(self, interface: Interface, works: Sequence[int | None]) -> None:
        code, input_count = self.code, len(interface.inputs)
        arena = [Argument(dtypes.U8, (interface.arena_bytes,))] if interface.arena_bytes else []
        groups = [interface.inputs, interface.outputs, *([arena] if arena else [])]
        self.require_equal(self.entry.args[2], _I64(len(groups)))
        expected = [argument for group in groups for argument in group]
        arrays = [array for i, group in enumerate(groups) for array in self.items(i, len(group))]
        sizes: dict[Symbol, Any] = {}
        starts, spans = [], []
        for position, (array, argument) in enumerate(zip(arrays, expected)):
            length = self.check_array(array, position, argument, sizes, position >= input_count)
            starts.append(self.field(array, _DATA))
            spans.append((code.ptrtoint(starts[-1], _I64), length))
        with code.goto_entry_block():
            table = code.alloca(_SPAN, len(arrays))
        result_bytes = _I64(0)
        for position in range(len(arrays) - len(arena)):
            width = expected[position].dtype.itemsize
            if position >= input_count:
                result_bytes = code.add(result_bytes, spans[position][1])
                self.check_apart(spans[position], width, table, position)
            is_reusable = interface.allows_in_place and position < input_count
            row = [*spans[position], _I64(width if is_reusable else 0)]
            for column, value in enumerate(row):
                code.store(value, code.gep(table, [_I64(position), _I32(column)]))
        arguments = [
            *starts,
            *([] if arena else [_POINTER(None)]),
            *(sizes[s] for s in interface.open_sizes),
        ]
        state = code.call(self.python["PyEval_SaveThread"], [])
        if interface.threads == 1:
            status = self.call_program(code, arguments)
        else:
            open_work = code.udiv(result_bytes, _I64(_BYTES_PER_INSTRUCTION))
            status = self.call_scheduler(arguments, works, open_work, interface.threads)
        code.call(self.python["PyEval_RestoreThread"], [state])
        self.finish(code.sext(status, _I64))

    def call_program(self, code: Any, arguments: Sequence[Any]) -> Any:
        type = ir.FunctionType(_I32, [argument.type for argument in arguments])
        return code.call(ir.Function(self.module, type, PROGRAM), arguments)

    def call_scheduler(
        self, arguments: Sequence[Any], works: Sequence[int | None], open_work: Any, threads: int
    ) -> Any:
        """The arguments go in a frame on the stack, from which any thread can run a part."""
        code, layout = self.code, ir.LiteralStructType([argument.type for argument in arguments])
        with code.goto_entry_block():
            frame = code.alloca(layout)
        packed = layout(ir.Undefined)
        for position, argument in enumerate(arguments):
            packed = code.insert_value(packed, argument, position)
        code.store(packed, frame)

        run_part = ir.Function(self.module, RUN_PART_TYPE, RUN_PART)
        inner = ir.IRBuilder(run_part.append_basic_block())
        loaded = inner.load(inner.inttoptr(run_part.args[0], _POINTER), typ=layout)
        unpacked = [inner.extract_value(loaded, position) for position in range(len(arguments))]
        inner.ret(self.call_program(inner, [*unpacked, *run_part.args[1:]]))

        table = ir.GlobalVariable(self.module, ir.ArrayType(_I64, len(works)), "step.works")
        table.initializer = table.value_type([OPEN_WORK if w is None else w for w in works])
        table.linkage, table.global_constant = "private", True
        addresses = [code.ptrtoint(pointer, _I64) for pointer in (run_part, frame, table)]
        run_steps = ir.Function(self.module, RUN_STEPS_TYPE, RUN_STEPS)
        return code.call(run_steps, [*addresses, _I64(len(works)), open_work, _I64(threads)])

    def check_array(
        self,
        array: Any,
        position: int,
        argument: Argument,
        sizes: dict[Symbol, Any],
        is_written: bool,
    ) -> Any:
        """Checks one array, notes its sizes, and returns its length in bytes."""
        self.require_equal(self.field(array, _TYPE, _I64), self.address_of("ndarray"))
        self.require_equal(
            self.field(array, _DTYPE, _I64), self.address_of(f"dtype_{argument.dtype}")
        )
        self.require_equal(self.field(array, _RANK, _I32), _I32(len(argument.shape)))
        flags = _I32(_WRITEABLE if is_written else _READABLE)
        self.require_equal(self.code.and_(self.field(array, _FLAGS, _I32), flags), flags)
        length = _I64(argument.dtype.itemsize)
        for axis, size in enumerate(argument.shape):
            given = sizes[Symbol(position, axis)] = self.field(
                self.field(array, _SIZES), 8 * axis, _I64
            )
            self.require_equal(given, _I64(size) if isinstance(size, int) else sizes[size])
            length = self.code.mul(length, given)
        return length

    def check_apart(self, span: Sequence[Any], width: int, table: Any, rows: int) -> None:
        """Checks an output against the first rows of `table`.

        It is a loop, since code for each pair of a few hundred arrays takes minutes to compile.
        """
        if not rows:
            return
        code, before, loop = self.code, self.code.block, self.entry.append_basic_block()
        code.branch(loop)
        code.position_at_end(loop)
        row = code.phi(_I64)
        *other, reusable = (code.load(code.gep(table, [row, _I32(column)])) for column in range(3))
        first, last = (
            code.icmp_unsigned("<=", code.add(*a), b[0]) for a, b in ((span, other), (other, span))
        )
        pairs = zip([*span, _I64(width)], [*other, reusable])
        coincides = reduce(code.and_, [code.icmp_unsigned("==", *pair) for pair in pairs])
        self.require(reduce(code.or_, [first, last, coincides]))
        following, after = code.add(row, _I64(1)), self.entry.append_basic_block()
        row.add_incoming(_I64(0), before)
        row.add_incoming(following, code.block)
        code.cbranch(code.icmp_unsigned("<", following, _I64(rows)), loop, after)
        code.position_at_end(after)
