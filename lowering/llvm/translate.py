"""Translates vector code to the llvm dialect.

A buffer becomes a bare pointer, and an index an integer of that size. Vector accesses state their
alignment, since LLVM would otherwise assume that of the whole vector.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func, llvm, memref, scf
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    UnknownLoc,
    VectorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from qdialect.ir.errors import Error, error_at
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.emitter import (
    INDEX,
    bits_of,
    integer,
    integer_array,
    intrinsic_properties,
    op_class,
    vector,
)
from qdialect.lowering.vector.memory import ALIGNMENT
from qdialect.lowering.xdsl_fixes.upstream_syntax import WideConstantOp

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
    return _Translator(target).function(op)


def translate_global(op: memref.GlobalOp) -> Operation:
    if not isinstance(op.initial_value, DenseIntOrFPElementsAttr):
        raise error_at(op, "a global needs a value")
    type = llvm.LLVMArrayType(IntAttr(op.type.element_count()), op.type.element_type)
    value = op.initial_value
    return llvm.GlobalOp(
        type, op.sym_name, "private", constant=True, value=value, alignment=ALIGNMENT
    )


_number = functools.lru_cache(maxsize=4096)(IntegerAttr)


def _mangled(type: Attribute) -> str:
    return (
        f"v{type.get_shape()[0]}{type.element_type}" if isinstance(type, VectorType) else str(type)
    )


class _Translator:
    """Builds one llvm function. Each op without a plain counterpart has a method of its name."""

    def __init__(self, target: Target) -> None:
        self.index = integer(target.architecture.index_bits)
        self.alignment = target.machine.core.alignment
        self.values: dict[SSAValue, SSAValue] = {}
        self.region = Region()
        self.location: LocationAttr = UnknownLoc()

    def function(self, op: func.FuncOp) -> Operation:
        self.enter(self.new_block(op.body.block.args))
        self.translate(op.body.block.ops)
        inputs, outputs = (
            [self.type(t) for t in ts] for ts in (op.function_type.inputs, op.function_type.outputs)
        )
        is_private = op.sym_visibility is not None and op.sym_visibility.data == "private"
        linkage = llvm.LinkageAttr("internal" if is_private else "external")
        type = llvm.LLVMFunctionType(inputs, next(iter(outputs), None))
        lowered = llvm.FuncOp(op.sym_name, type, linkage, body=self.region)
        lowered.attributes.update(op.attributes)
        lowered.location = op.location
        return lowered

    def type(self, type: Attribute) -> Attribute:
        if isinstance(type, MemRefType):
            if type.get_num_dims() != 1:
                raise Error("only flat buffers can be lowered")
            return _POINTER
        return self.index if type == INDEX else type

    def new_block(self, values: Sequence[SSAValue] = ()) -> Block:
        block = Block(arg_types=[self.type(value.type) for value in values])
        self.values.update(zip(values, block.args))
        return block

    def enter(self, block: Block) -> None:
        self.region.add_block(block)
        self.block = block

    def translate(self, ops: Any) -> None:
        for op in ops:
            operands = [self.values[operand] for operand in op.operands]
            self.location = op.location
            try:
                result = self.handler(op.name)(op, *operands)
            except Error as error:
                raise error_at(op, error) from None
            if result is not None:
                self.values[op.results[0]] = result

    def handler(self, name: str) -> Callable[..., SSAValue | None]:
        if name in _RENAMED:
            return self.renamed
        if name in _INTRINSICS:
            return self.overloaded
        if (method := getattr(self, name.replace(".", "_"), None)) is None:
            raise Error("this op has no lowering to llvm")
        return method  # type: ignore[no-any-return]

    def add(self, op: Operation) -> Any:
        op.location = self.location
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def make(self, name: str, type: Attribute, *operands: SSAValue, **properties: Attribute) -> Any:
        return self.add(
            op_class(name).create(operands=operands, result_types=[type], properties=properties)
        )

    def constant(self, value: int, type: Any = i64) -> Any:
        return self.make("llvm.mlir.constant", type, value=_number(value, type))

    def intrinsic(self, name: str, types: Sequence[Attribute], *operands: SSAValue) -> Any:
        return self.add(
            llvm.CallIntrinsicOp.create(
                operands=operands,
                result_types=types,
                properties=intrinsic_properties(name, len(operands)),
            )
        )

    def address(self, element: Attribute, base: SSAValue, index: SSAValue) -> Any:
        return self.make(
            "llvm.getelementptr", _POINTER, base, index, elem_type=element, **_ONE_INDEX
        )

    def splat(self, scalar: SSAValue, type: Any) -> Any:
        empty = self.make("llvm.mlir.undef", type)
        first = self.make("llvm.insertelement", type, empty, scalar, self.constant(0))
        mask = integer_array([0] * type.get_shape()[0], i32)
        return self.make("llvm.shufflevector", type, first, empty, mask=mask)

    def renamed(self, op: Operation, *operands: SSAValue) -> Any:
        kept = {key: value for key, value in op.properties.items() if key == "predicate"}
        return self.make(_RENAMED[op.name], self.type(op.results[0].type), *operands, **kept)

    def overloaded(self, op: Operation, *operands: SSAValue) -> Any:
        type = self.type(op.results[0].type)
        zero_is_poison = [self.constant(0, i1)] if op.name == "math.ctlz" else []
        name = f"llvm.{_INTRINSICS[op.name]}.{_mangled(type)}"
        return self.intrinsic(name, [type], *operands, *zero_is_poison)

    def arith_constant(self, op: Any) -> Any:
        if isinstance(op, WideConstantOp):
            lanes = (self.make("llvm.mlir.constant", lane.type, value=lane) for lane in op.lanes)
            return self.vector_from_elements(op, *lanes)
        if op.result.type == INDEX:
            return self.constant(op.value.value.data, self.index)
        return self.make("llvm.mlir.constant", op.result.type, value=op.value)

    def arith_index_cast(self, op: Any, x: SSAValue, extension: str = "llvm.sext") -> Any:
        type = self.type(op.result.type)
        growth = bits_of(type) - bits_of(x.type)
        return self.make(extension if growth > 0 else "llvm.trunc", type, x) if growth else x

    def arith_index_castui(self, op: Any, x: SSAValue) -> Any:
        return self.arith_index_cast(op, x, "llvm.zext")

    def llvm_call_intrinsic(self, op: Any, *operands: SSAValue) -> Any:
        return self.intrinsic(op.intrin.data, op.result_types, *operands)

    def vector_broadcast(self, op: Any, x: SSAValue) -> Any:
        if isinstance(x.type, VectorType):
            x = self.make("llvm.extractelement", x.type.element_type, x, self.constant(0))
        return self.splat(x, op.results[0].type)

    def vector_shuffle(self, op: Any, a: SSAValue, b: SSAValue) -> Any:
        mask = integer_array(op.mask.get_values(), i32)
        return self.make("llvm.shufflevector", op.result.type, a, b, mask=mask)

    def vector_interleave(self, op: Any, a: Any, b: SSAValue) -> Any:
        lanes = a.type.get_shape()[0]
        mask = integer_array([side + lane for lane in range(lanes) for side in (0, lanes)], i32)
        return self.make("llvm.shufflevector", op.result.type, a, b, mask=mask)

    def vector_from_elements(self, op: Any, *scalars: SSAValue) -> Any:
        result = self.ub_poison(op)
        for lane, scalar in enumerate(scalars):
            result = self.make(
                "llvm.insertelement", result.type, result, scalar, self.constant(lane)
            )
        return result

    def ub_poison(self, op: Any) -> Any:
        return self.make("llvm.mlir.undef", self.type(op.results[0].type))

    def vector_extract(self, op: Any, source: SSAValue, *dynamic: SSAValue) -> Any:
        lane = dynamic or [self.constant(*op.static_position.get_values())]
        return self.make("llvm.extractelement", op.result.type, source, *lane)

    def vector_insert(self, op: Any, scalar: SSAValue, into: SSAValue, *dynamic: SSAValue) -> Any:
        lane = dynamic or [self.constant(*op.static_position.get_values())]
        return self.make("llvm.insertelement", op.result.type, into, scalar, *lane)

    def vector_create_mask(self, op: Any, count: SSAValue) -> Any:
        lanes = op.results[0].type.get_shape()[0]
        type: Any = vector(i32, lanes)
        numbers = DenseIntOrFPElementsAttr(type, BytesAttr(np.arange(lanes, dtype="i4").tobytes()))
        limit = self.splat(self.make("llvm.trunc", i32, count), type)
        return self.less(self.make("llvm.mlir.constant", type, value=numbers), limit)

    def less(self, a: SSAValue, b: SSAValue) -> Any:
        return self.add(llvm.ICmpOp(a, b, IntegerAttr(llvm.ICmpPredicateFlag.SLT.to_int(), i64)))

    def memref_load(self, op: Any, base: SSAValue, index: SSAValue) -> Any:
        element = op.operands[0].type.element_type
        address = self.address(element, base, index)
        return self.make(
            "llvm.load", op.results[0].type, address, alignment=_number(element.size, i64)
        )

    def memref_store(self, op: Any, value: SSAValue, base: SSAValue, index: SSAValue) -> None:
        element = op.operands[1].type.element_type
        self.add(llvm.StoreOp(value, self.address(element, base, index), alignment=element.size))

    vector_load, vector_store = memref_load, memref_store

    def vector_maskedload(self, op: Any, base: SSAValue, index: SSAValue, *rest: SSAValue) -> Any:
        type = op.result.type
        address = self.address(type.element_type, base, index)
        return self.intrinsic(f"llvm.masked.load.{_mangled(type)}.p0", [type], address, *rest)

    def vector_maskedstore(
        self, op: Any, base: SSAValue, index: SSAValue, mask: SSAValue, x: Any
    ) -> None:
        address = self.address(x.type.element_type, base, index)
        self.intrinsic(f"llvm.masked.store.{_mangled(x.type)}.p0", [], x, address, mask)

    def memref_prefetch(self, op: Any, base: SSAValue, index: SSAValue) -> None:
        address = self.address(op.operands[0].type.element_type, base, index)
        for_reading, into_every_cache, data = (self.constant(n, i32) for n in (0, 3, 1))
        self.intrinsic("llvm.prefetch.p0", [], address, for_reading, into_every_cache, data)

    def memref_alloca(self, op: Any) -> Any:
        type = op.results[0].type
        return self.add(
            llvm.AllocaOp(self.constant(type.element_count()), type.element_type, self.alignment)
        )

    def memref_get_global(self, op: Any) -> Any:
        return self.add(llvm.AddressOfOp(op.name_, _POINTER))

    def memref_cast(self, op: Any, buffer: SSAValue) -> SSAValue:
        return buffer

    def memref_view(self, op: Any, base: SSAValue, offset: SSAValue, *sizes: SSAValue) -> Any:
        return self.address(i8, base, offset)

    def func_call(self, op: Any, *operands: SSAValue) -> Any:
        result = next(map(self.type, op.result_types), None)
        return self.add(llvm.CallOp(op.callee, *operands, return_type=result))

    def func_return(self, op: Any, *operands: SSAValue) -> None:
        self.add(llvm.ReturnOp(*operands))

    def nested(self, region: Region) -> list[SSAValue]:
        """Translates the body of a loop or a branch; returns what it yields."""
        if not region.blocks:
            return []
        *ops, last = region.block.ops
        self.translate(ops)
        return [self.values[value] for value in last.operands]

    def scf_for(
        self, op: scf.ForOp, start: SSAValue, stop: SSAValue, step: SSAValue, *initial: SSAValue
    ) -> None:
        body, done = self.new_block(op.body.block.args), self.new_block(op.results)
        self.add(llvm.CondBrOp(self.less(start, stop), body, [start, *initial], done, initial))
        self.enter(body)
        carried = self.nested(op.body)
        following = self.make("llvm.add", start.type, body.args[0], step)
        self.add(
            llvm.CondBrOp(self.less(following, stop), body, [following, *carried], done, carried)
        )
        self.enter(done)

    def scf_if(self, op: scf.IfOp, condition: SSAValue) -> None:
        taken, skipped, done = Block(), Block(), self.new_block(op.results)
        self.add(llvm.CondBrOp(condition, taken, [], skipped, []))
        for block, region in zip((taken, skipped), op.regions):
            self.enter(block)
            yielded = self.nested(region)
            self.add(llvm.BrOp(done, *yielded))
        self.enter(done)

    def scf_while(self, op: scf.WhileOp, *initial: SSAValue) -> None:
        test, body = (self.new_block(region.block.args) for region in op.regions)
        done = self.new_block(op.results)
        self.add(llvm.BrOp(test, *initial))
        self.enter(test)
        goes_on, *passed = self.nested(op.before_region)
        self.add(llvm.CondBrOp(goes_on, body, passed, done, passed))
        self.enter(body)
        carried = self.nested(op.after_region)
        self.add(llvm.BrOp(test, *carried))
        self.enter(done)
