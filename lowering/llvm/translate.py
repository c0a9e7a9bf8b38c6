"""Translates vector code to llvm ops, from a function's IR or as it is emitted.

A buffer becomes a bare pointer, and an index an integer of that size. Vector accesses state their
alignment, since LLVM would otherwise assume that of the whole vector.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import func, llvm, memref, scf
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntAttr,
    IntegerAttr,
    MemRefType,
    VectorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue

from qdialect.ir.errors import Error, error_at
from qdialect.ir.xdsl_shortcuts import integer_array, remembered, remembered_for
from qdialect.lowering.llvm.code import Code, DialectCode
from qdialect.lowering.targets import Target
from qdialect.lowering.targets.selection import Selecting
from qdialect.lowering.vector.emitter import (
    Value,
    bits_of,
    integer,
    intrinsic_properties,
    vector,
)
from qdialect.lowering.vector.memory import ALIGNMENT
from qdialect.lowering.vector.sink import Handle, LoopBody, Properties

_POINTER = llvm.LLVMPointerType()

_ONE_INDEX: dict[str, Attribute] = {
    "rawConstantIndices": integer_array([llvm.GEP_USE_SSA_VAL], i32),
    "noWrapFlags": IntegerAttr(0, i32),
}

_RENAMED = {
    f"arith.{source}": f"llvm.{target}"
    for source, _, target in (
        pair.partition(":")
        for pair in (  # noqa: SIM905
            "addi:add subi:sub muli:mul divsi:sdiv divui:udiv remsi:srem remui:urem andi:and "
            "ori:or xori:xor shli:shl shrsi:ashr shrui:lshr addf:fadd subf:fsub mulf:fmul "
            "divf:fdiv negf:fneg extsi:sext extui:zext trunci:trunc extf:fpext truncf:fptrunc "
            "sitofp:sitofp uitofp:uitofp fptosi:fptosi bitcast:bitcast select:select cmpi:icmp "
            "cmpf:fcmp"
        ).split()
    )
} | {"vector.bitcast": "llvm.bitcast"}

_INTRINSICS = {
    "arith.minsi": "smin",
    "arith.maxsi": "smax",
    "arith.minui": "umin",
    "arith.maxui": "umax",
    "math.absf": "fabs",
    "math.sqrt": "sqrt",
    "math.fma": "fma",
    "math.roundeven": "roundeven",
    "math.ctlz": "ctlz",
}


def translate_function(op: func.FuncOp, target: Target) -> Operation:
    result = Translator(target, code := DialectCode()).function(op)
    is_private = op.sym_visibility is not None and op.sym_visibility.data == "private"
    linkage = llvm.LinkageAttr("internal" if is_private else "external")
    type = llvm.LLVMFunctionType(code.entry.arg_types, result)
    lowered = llvm.FuncOp(op.sym_name, type, linkage, body=code.region)
    lowered.attributes.update(op.attributes)
    lowered.location = op.location
    return lowered


def translate_global(op: memref.GlobalOp) -> Operation:
    if not isinstance(op.initial_value, DenseIntOrFPElementsAttr):
        raise error_at(op, "a global needs a value")
    type = llvm.LLVMArrayType(IntAttr(op.type.element_count()), op.type.element_type)
    value = op.initial_value
    return llvm.GlobalOp(
        type, op.sym_name, "private", constant=True, value=value, alignment=ALIGNMENT
    )


_LESS = IntegerAttr(llvm.ICmpPredicateFlag.SLT.to_int(), i64)
_NOT_ATOMIC = IntegerAttr(0, i64)


@remembered_for
def _number(type: Any, value: int) -> Attribute:
    return IntegerAttr(value, type)


@remembered
def _mangled(type: Attribute) -> str:
    return (
        f"v{type.get_shape()[0]}{type.element_type}" if isinstance(type, VectorType) else str(type)
    )


@functools.lru_cache(maxsize=1024)
def _mask(positions: bytes) -> Attribute:
    """From the 64-bit positions of the vector dialect."""
    return integer_array(memoryview(positions).cast("q"), i32)


@remembered
def _alignment(element: Any) -> Attribute:
    return IntegerAttr(element.size, i64)


@dataclass(slots=True)
class _Op:
    """What the translation needs of an op that has no regions."""

    name: str
    type: Any
    """Of the llvm op's result."""
    result: Any
    """The type of its own result."""
    operands: Sequence[Any]
    """Each has its `type` in vector code."""
    properties: Properties


class Translator(Selecting):
    """Adds llvm ops to `code`. Each op without a plain counterpart has a method of its name."""

    def __init__(self, target: Target, code: Code) -> None:
        super().__init__(target)
        self.code = code
        self.index = integer(target.architecture.index_bits)
        self.values: dict[SSAValue, Handle] = {}

    def type(self, given: Any) -> Any:
        if type(given) is MemRefType:
            if given.get_num_dims() != 1:
                raise Error("only flat buffers can be lowered")
            return _POINTER
        return self.index if type(given) is IndexType else given

    def translate(
        self,
        name: str,
        result: Attribute | None,
        operands: Sequence[Any],
        handles: Sequence[Handle],
        properties: Properties,
    ) -> Handle:
        lowered = result if type(result) is VectorType else self.type(result)
        if (renamed := _RENAMED.get(name)) is not None:
            kept = {"predicate": properties["predicate"]} if "predicate" in properties else {}
            return self.code.add(renamed, lowered, handles, kept)
        return _method_for(name)(self, _Op(name, lowered, result, operands, properties), *handles)

    # As an emitter's sink.

    def argument(self, type: Attribute) -> Handle:
        return self.code.argument(self.type(type))

    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Value], properties: Properties
    ) -> Handle:
        return self.translate(name, type, operands, [x.ssa for x in operands], properties)

    def add_at_top(self, name: str, type: Attribute, properties: Properties) -> Handle:
        """Only for `TextCode`, in which constants and stack slots belong to no place."""
        return self.translate(name, type, (), (), properties)

    def loop(
        self, bounds: Sequence[Handle], initial: Sequence[Handle], body: LoopBody
    ) -> Sequence[Handle]:
        (start, stop, step), types = bounds, [value.type for value in initial]
        inside, done = self.code.new_block([start.type, *types]), self.code.new_block(types)
        self.code.branch(self.less(start, stop), (inside, [start, *initial]), (done, initial))
        self.code.enter(inside)
        carried = body(inside.args)
        index = self.make("llvm.add", start.type, inside.args[0], step)
        self.code.branch(self.less(index, stop), (inside, [index, *carried]), (done, carried))
        self.code.enter(done)
        return list(done.args)

    @contextmanager
    def when(self, condition: Handle) -> Iterator[None]:
        taken, done = self.code.new_block(), self.code.new_block()
        self.code.branch(condition, (taken, ()), (done, ()))
        self.code.enter(taken)
        yield
        self.code.branch(None, (done, ()))
        self.code.enter(done)

    # From IR.

    def function(self, op: func.FuncOp) -> Attribute | None:
        """Returns the type of the function's result."""
        self.values.update((value, self.argument(value.type)) for value in op.body.block.args)
        self.translate_ops(list(op.body.block.ops))
        return next(map(self.type, op.function_type.outputs), None)

    def translate_ops(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            operands = tuple(op.operands)
            handles = [self.values[operand] for operand in operands]
            self.code.location = op.location
            try:
                if op.name in _CONTROL:
                    results = _CONTROL[op.name](self, op, *handles)
                else:
                    type = op.results[0].type if op.results else None
                    results = [self.translate(op.name, type, operands, handles, op.properties)]
            except Error as error:
                raise error_at(op, error) from None
            self.values.update(zip(op.results, results))

    def nested(self, region: Region, arguments: Sequence[Handle] = ()) -> list[Handle]:
        """Translates the body of a loop or a branch; returns what it yields."""
        if not region.blocks:
            return []
        self.values.update(zip(region.block.args, arguments))
        *ops, last = region.block.ops
        self.translate_ops(ops)
        return [self.values[value] for value in last.operands]

    def block_for(self, values: Sequence[SSAValue]) -> Any:
        return self.code.new_block([self.type(value.type) for value in values])

    def _for(self, op: scf.ForOp, *operands: Handle) -> Sequence[Handle]:
        return self.loop(operands[:3], operands[3:], functools.partial(self.nested, op.body))

    def _if(self, op: scf.IfOp, condition: Handle) -> Sequence[Handle]:
        taken, skipped, done = map(self.block_for, ((), (), op.results))
        self.code.branch(condition, (taken, ()), (skipped, ()))
        for block, region in zip((taken, skipped), op.regions):
            self.code.enter(block)
            self.code.branch(None, (done, self.nested(region)))
        self.code.enter(done)
        return list(done.args)

    def _while(self, op: scf.WhileOp, *initial: Handle) -> Sequence[Handle]:
        test, body = (self.block_for(region.block.args) for region in op.regions)
        done = self.block_for(op.results)
        self.code.branch(None, (test, initial))
        self.code.enter(test)
        goes_on, *passed = self.nested(op.before_region, test.args)
        self.code.branch(goes_on, (body, passed), (done, passed))
        self.code.enter(body)
        self.code.branch(None, (test, self.nested(op.after_region, body.args)))
        self.code.enter(done)
        return list(done.args)

    # The llvm ops that several translations use.

    def make(self, name: str, type: Any, *operands: Handle, **properties: Attribute) -> Handle:
        return self.code.add(name, type, operands, properties)

    def constant(self, value: int, type: Any = i64) -> Handle:
        return self.code.add("llvm.mlir.constant", type, (), {"value": _number(type, value)})

    def intrinsic(self, name: str, type: Attribute | None, *operands: Handle) -> Handle:
        properties = intrinsic_properties(name, len(operands))
        return self.code.add("llvm.call_intrinsic", type, operands, properties)

    def address(self, element: Attribute, base: Handle, index: Handle) -> Handle:
        properties = {"elem_type": element, **_ONE_INDEX}
        return self.code.add("llvm.getelementptr", _POINTER, (base, index), properties)

    def splat(self, scalar: Handle, type: Any) -> Handle:
        empty = self.make("llvm.mlir.undef", type)
        first = self.make("llvm.insertelement", type, empty, scalar, self.constant(0))
        mask = _mask(bytes(8 * type.get_shape()[0]))
        return self.make("llvm.shufflevector", type, first, empty, mask=mask)

    def less(self, a: Handle, b: Handle, type: Attribute = i1) -> Handle:
        return self.make("llvm.icmp", type, a, b, predicate=_LESS)

    def lane(self, op: _Op, dynamic: Sequence[Handle]) -> Handle:
        return (
            dynamic[0] if dynamic else self.constant(*op.properties["static_position"].get_values())
        )

    # The ops of vector code.

    def overloaded(self, op: _Op, *operands: Handle) -> Handle:
        zero_is_poison = [self.constant(0, i1)] if op.name == "math.ctlz" else []
        name = f"llvm.{_INTRINSICS[op.name]}.{_mangled(op.type)}"
        return self.intrinsic(name, op.type, *operands, *zero_is_poison)

    def arith_constant(self, op: _Op) -> Handle:
        if (wide := op.properties.get("lanes")) is not None:
            lanes = (self.make("llvm.mlir.constant", lane.type, value=lane) for lane in wide)
            return self.vector_from_elements(op, *lanes)
        if type(op.result) is IndexType:
            return self.constant(op.properties["value"].value.data, self.index)
        return self.make("llvm.mlir.constant", op.type, value=op.properties["value"])

    def arith_index_cast(self, op: _Op, x: Handle, extension: str = "llvm.sext") -> Handle:
        growth = bits_of(op.type) - bits_of(x.type)
        return self.make(extension if growth > 0 else "llvm.trunc", op.type, x) if growth else x

    def arith_index_castui(self, op: _Op, x: Handle) -> Handle:
        return self.arith_index_cast(op, x, "llvm.zext")

    def llvm_call_intrinsic(self, op: _Op, *operands: Handle) -> Handle:
        return self.intrinsic(op.properties["intrin"].data, op.type, *operands)

    def vector_broadcast(self, op: _Op, x: Handle) -> Handle:
        if isinstance(x.type, VectorType):
            x = self.make("llvm.extractelement", x.type.element_type, x, self.constant(0))
        return self.splat(x, op.type)

    def vector_shuffle(self, op: _Op, a: Handle, b: Handle) -> Handle:
        mask = _mask(op.properties["mask"].data.data)
        return self.code.add("llvm.shufflevector", op.type, (a, b), {"mask": mask})

    def vector_interleave(self, op: _Op, a: Handle, b: Handle) -> Handle:
        lanes = a.type.get_shape()[0]
        mask = integer_array([side + lane for lane in range(lanes) for side in (0, lanes)], i32)
        return self.make("llvm.shufflevector", op.type, a, b, mask=mask)

    def vector_from_elements(self, op: _Op, *scalars: Handle) -> Handle:
        result = self.ub_poison(op)
        for lane, scalar in enumerate(scalars):
            result = self.make("llvm.insertelement", op.type, result, scalar, self.constant(lane))
        return result

    def ub_poison(self, op: _Op) -> Handle:
        return self.make("llvm.mlir.undef", op.type)

    def vector_extract(self, op: _Op, source: Handle, *dynamic: Handle) -> Handle:
        return self.make("llvm.extractelement", op.type, source, self.lane(op, dynamic))

    def vector_insert(self, op: _Op, scalar: Handle, into: Handle, *dynamic: Handle) -> Handle:
        return self.make("llvm.insertelement", op.type, into, scalar, self.lane(op, dynamic))

    def vector_create_mask(self, op: _Op, count: Handle) -> Handle:
        lanes = op.type.get_shape()[0]
        type: Any = vector(i32, lanes)
        numbers = DenseIntOrFPElementsAttr(type, BytesAttr(np.arange(lanes, dtype="i4").tobytes()))
        limit = self.splat(self.make("llvm.trunc", i32, count), type)
        return self.less(self.make("llvm.mlir.constant", type, value=numbers), limit, op.type)

    def memref_load(self, op: _Op, base: Handle, index: Handle) -> Handle:
        element = op.operands[0].type.element_type
        address = self.address(element, base, index)
        return self.make("llvm.load", op.type, address, alignment=_alignment(element))

    def memref_store(self, op: _Op, value: Handle, base: Handle, index: Handle) -> None:
        element = op.operands[1].type.element_type
        address, alignment = self.address(element, base, index), _alignment(element)
        self.make("llvm.store", None, value, address, ordering=_NOT_ATOMIC, alignment=alignment)

    vector_load, vector_store = memref_load, memref_store

    def vector_maskedload(self, op: _Op, base: Handle, index: Handle, *rest: Handle) -> Handle:
        address = self.address(op.type.element_type, base, index)
        return self.intrinsic(f"llvm.masked.load.{_mangled(op.type)}.p0", op.type, address, *rest)

    def vector_maskedstore(
        self, op: _Op, base: Handle, index: Handle, mask: Handle, x: Handle
    ) -> None:
        address = self.address(x.type.element_type, base, index)
        self.intrinsic(f"llvm.masked.store.{_mangled(x.type)}.p0", None, x, address, mask)

    def memref_prefetch(self, op: _Op, base: Handle, index: Handle) -> None:
        address = self.address(op.operands[0].type.element_type, base, index)
        for_reading, into_every_cache, data = (self.constant(n, i32) for n in (0, 3, 1))
        self.intrinsic("llvm.prefetch.p0", None, address, for_reading, into_every_cache, data)

    def memref_alloca(self, op: _Op) -> Handle:
        count, element = self.constant(op.result.element_count()), op.result.element_type
        alignment = _number(i64, self.target.machine.core.alignment)
        return self.make("llvm.alloca", _POINTER, count, alignment=alignment, elem_type=element)

    def memref_get_global(self, op: _Op) -> Handle:
        return self.make("llvm.mlir.addressof", _POINTER, global_name=op.properties["name"])

    def memref_cast(self, op: _Op, buffer: Handle) -> Handle:
        return buffer

    def memref_view(self, op: _Op, base: Handle, offset: Handle, *sizes: Handle) -> Handle:
        return self.address(i8, base, offset)

    def func_call(self, op: _Op, *operands: Handle) -> Handle:
        return self.make("llvm.call", op.type, *operands, callee=op.properties["callee"])

    def func_return(self, op: _Op, *operands: Handle) -> None:
        self.make("llvm.return", None, *operands)


@functools.cache
def _method_for(name: str) -> Callable[..., Handle]:
    method = "overloaded" if name in _INTRINSICS else name.replace(".", "_")
    if not hasattr(Translator, method):
        raise Error("this op has no lowering to llvm")
    found: Callable[..., Handle] = getattr(Translator, method)
    return found


_CONTROL: dict[str, Callable[..., Sequence[Handle]]] = {
    "scf.for": Translator._for,
    "scf.if": Translator._if,
    "scf.while": Translator._while,
}
