"""The native function through which Python calls a program.

It takes a tuple of inputs, an output or a tuple of them, any state and any arena, and reads their C
structures. If they are all exactly right, it runs the program without the GIL and returns its
status. For anything else it returns `REFUSED`, and Python finds out what to convert or to complain
of.
"""

import ctypes
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from qdialect.ir import dtypes
from qdialect.ir.extents import Extent, evaluate
from qdialect.lowering.jit.binary import Argument, Signature
from qdialect.lowering.jit.loader import address_of
from qdialect.lowering.jit.threads.native import CLOSE_TEAM, OPEN_TEAM, TEAM_WORDS

REFUSED, ARENA_TOO_SMALL = -1, -3
ENTRY, PROGRAM = "entry", "program"

_I8, _I32, _I64, _POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()
_SPAN = ir.LiteralStructType([_I64] * 3)
"""An array's start and length, and a mark. An output may take the place of an input that has its
mark: the width of their elements, or for an update the input's position, counted from -1 down."""

# Offsets in numpy's PyArrayObject, which its ABI fixes, from the end of the object header.
_HEADER = object.__basicsize__
_TYPE, _DATA, _RANK, _SIZES, _DTYPE, _FLAGS = (_HEADER + at for at in (-8, 0, 8, 16, 40, 48))
_READABLE, _WRITEABLE = 0x101, 0x501
"""numpy's flags: contiguous and aligned; and writeable too."""
_LENGTH, _ITEMS = _HEADER, tuple.__basicsize__
"""Offsets in a tuple."""

_PYTHON_FUNCTIONS = {
    "PyEval_SaveThread": ir.FunctionType(_POINTER, []),
    "PyEval_RestoreThread": ir.FunctionType(ir.VoidType(), [_POINTER]),
    "PyLong_FromLongLong": ir.FunctionType(_POINTER, [_I64]),
}


def python_symbols() -> dict[str, int]:
    """The addresses that an entry needs. They are bound when it is loaded, so it can be cached."""
    functions = {name: address_of(ctypes.pythonapi[name]) for name in _PYTHON_FUNCTIONS}
    types = {"ndarray": id(np.ndarray), "tuple": id(tuple)}
    return {**types, **{f"dtype_{d}": id(d) for d in dtypes.ALL}, **functions}


def entry_source(signature: Signature) -> str:
    """LLVM IR for `PyObject *entry(PyObject *self, PyObject **arguments, Py_ssize_t count)`."""
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER, _I64]), ENTRY)
    _EntryBuilder(module, entry).build(signature)
    return str(module)


class _Word:
    """A value on which `+`, `*` and `//` add instructions, so that an extent can be evaluated."""

    def __init__(self, code: Any, value: Any) -> None:
        self.code, self.value = code, _I64(value) if isinstance(value, int) else value

    def _combine(self, instruction: Any, other: "_Word | int") -> "_Word":
        operand = _I64(other) if isinstance(other, int) else other.value
        return _Word(self.code, instruction(self.value, operand))

    def __add__(self, other: "_Word | int") -> "_Word":
        return self._combine(self.code.add, other)

    def __mul__(self, other: "_Word | int") -> "_Word":
        return self._combine(self.code.mul, other)

    def __floordiv__(self, other: int) -> "_Word":
        return self._combine(self.code.udiv, other)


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

    def build(self, signature: Signature) -> None:
        code, ports = self.code, [*signature.inputs, *signature.outputs]
        counts = [len(signature.inputs), len(signature.outputs)]
        counts += [1] * ((signature.initial_state is not None) + (signature.arena_bytes != 0))
        self.require_equal(self.entry.args[2], _I64(len(counts)))
        arrays = [array for i, count in enumerate(counts) for array in self.items(i, count)]
        for position, (array, port) in enumerate(zip(arrays, ports)):
            self.check_kind(array, port, is_written=position >= len(signature.inputs))
        sizes = {
            name: self.size(arrays[i], axis) for name, (i, axis) in signature.open_axes.items()
        }

        def value_of(extent: Extent) -> Any:
            found = evaluate(extent, lambda name: _Word(code, sizes[name]))
            return _I64(found) if isinstance(found, int) else found.value

        starts = [self.field(array, _DATA) for array in arrays]
        with code.goto_entry_block():
            table = code.alloca(_SPAN, len(ports))
        updates = [(i, len(signature.inputs) + j) for i, j in signature.updates]
        marks, lengths = {position: -1 - pair[0] for pair in updates for position in pair}, []
        for position, (array, start, port) in enumerate(zip(arrays, starts, ports)):
            length = _I64(width := port.dtype.itemsize)
            for axis, size in enumerate(port.shape):
                self.require_equal(given := self.size(array, axis), value_of(size))
                length = code.mul(length, given)
            span, is_input = (code.ptrtoint(start, _I64), length), position < len(signature.inputs)
            lengths.append(length)
            if not is_input:
                self.check_apart(span, marks.get(position, width), table, position)
            mark = marks.get(position, width if signature.allows_in_place else 0)
            for column, value in enumerate([*span, _I64(mark if is_input else 0)]):
                code.store(value, code.gep(table, [_I64(position), _I32(column)]))
        # The state and the arena come from qdialect itself, so only the arena's size may be wrong.
        if signature.arena_bytes == 0:
            starts.append(_POINTER(None))
        else:
            needed = value_of(signature.arena_bytes)
            with code.if_then(code.icmp_unsigned("<", self.size(arrays[-1], 0), needed)):
                self.finish(_I64(ARENA_TOO_SMALL))
        thread_state = code.call(self.python["PyEval_SaveThread"], [])
        for source, target in updates:
            self.copy(starts[source], starts[target], lengths[source])
        status = self.run([*starts, *sizes.values()], signature.team_size)
        code.call(self.python["PyEval_RestoreThread"], [thread_state])
        self.finish(code.sext(status, _I64))

    def copy(self, source: Any, target: Any, length: Any) -> None:
        """Unless the two are one place."""
        type = ir.FunctionType(_POINTER, [_POINTER, _POINTER, _I64])
        memcpy = self.module.globals.get("memcpy") or ir.Function(self.module, type, "memcpy")
        with self.code.if_then(self.code.icmp_unsigned("!=", source, target)):
            self.code.call(memcpy, [target, source, length])

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        type = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.code.call(ir.Function(self.module, type, name), arguments)

    def run(self, arguments: Sequence[Any], team_size: int) -> Any:
        code = self.code
        if not team_size:
            return self.call(PROGRAM, _I32, *arguments)
        with code.goto_entry_block():
            memory = code.alloca(_I64, TEAM_WORDS)
            memory.align = 64
        self.call(OPEN_TEAM, ir.VoidType(), team := code.ptrtoint(memory, _I64), _I64(team_size))
        status = self.call(PROGRAM, _I32, *arguments, team)
        remark = self.call(CLOSE_TEAM, _I32, team)
        return code.select(code.icmp_signed("==", status, _I32(0)), remark, status)

    def size(self, array: Any, axis: int) -> Any:
        return self.field(self.field(array, _SIZES), 8 * axis, _I64)

    def check_kind(self, array: Any, port: Argument, *, is_written: bool) -> None:
        """Checks all of an array but its sizes and its place."""
        self.require_equal(self.field(array, _TYPE, _I64), self.address_of("ndarray"))
        self.require_equal(self.field(array, _DTYPE, _I64), self.address_of(f"dtype_{port.dtype}"))
        self.require_equal(self.field(array, _RANK, _I32), _I32(len(port.shape)))
        flags = _I32(_WRITEABLE if is_written else _READABLE)
        self.require_equal(self.code.and_(self.field(array, _FLAGS, _I32), flags), flags)

    def check_apart(self, span: Sequence[Any], mark: int, table: Any, rows: int) -> None:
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
        pairs = zip([*span, _I64(mark)], [*other, reusable])
        coincides = reduce(code.and_, [code.icmp_unsigned("==", *pair) for pair in pairs])
        self.require(reduce(code.or_, [first, last, coincides]))
        following, after = code.add(row, _I64(1)), self.entry.append_basic_block()
        row.add_incoming(_I64(0), before)
        row.add_incoming(following, code.block)
        code.cbranch(code.icmp_unsigned("<", following, _I64(rows)), loop, after)
        code.position_at_end(after)
