"""Prints the llvm dialect as LLVM IR.

xDSL's own backend drops alignments and linkage, lacks ops, and is far too slow for weights.
"""

from collections.abc import Iterator
from typing import Any

from xdsl.dialects import func, llvm, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect.ir.errors import Error, error_at
from qdialect.lowering.llvm.processes import Unit
from qdialect.lowering.llvm.text import Operand, Text, TextCode, symbol
from qdialect.lowering.llvm.translate import Translator
from qdialect.lowering.targets import Target


def constants_of(module: ModuleOp) -> dict[str, bytes]:
    """The data of each global, by name."""
    stored = [op for op in module.ops if isinstance(op, llvm.GlobalOp | memref.GlobalOp)]
    return {op.sym_name.data: _data(op) for op in stored}


def _data(op: llvm.GlobalOp | memref.GlobalOp) -> bytes:
    value = op.value if isinstance(op, llvm.GlobalOp) else op.initial_value
    if not isinstance(value, DenseIntOrFPElementsAttr):
        raise error_at(op, "a global needs a dense value")
    return value.data.data


def print_module(module: ModuleOp, target: Target) -> str:
    """The module as one text of LLVM IR, with its constants."""
    text = Text(target, is_alone=False)
    for name, data in constants_of(module).items():
        text.add_constant(name, data)
    for op in module.ops:
        if isinstance(op, llvm.FuncOp):
            _print_function(op, text, is_internal=op.linkage.linkage.data == "internal")
    return text.finish()


def print_units(module: ModuleOp, target: Target) -> Iterator[Unit]:
    """Each function as a text of its own, which leaves constants and callees to the linker.

    A function may also be vector code without `qv` ops, which is translated on the way.
    """
    for op in module.ops:
        text = Text(target, is_alone=True)
        if isinstance(op, llvm.FuncOp):
            _print_function(op, text, is_internal=False)
        elif isinstance(op, func.FuncOp):
            result = Translator(target, code := TextCode(text)).function(op)
            text.add_function(op.sym_name.data, result, code)
        else:
            continue
        origin = str(error_at(op, "")).partition(op.name)[0] + symbol(op.sym_name.data)
        yield Unit(text.finish(), origin)


def _print_function(function: llvm.FuncOp, text: Text, *, is_internal: bool) -> None:
    if not function.body.blocks:
        raise error_at(function, "generated code calls nothing outside its module")
    code, (entry, *others) = TextCode(text), function.body.blocks
    values: dict[SSAValue, Any] = {value: code.argument(value.type) for value in entry.args}
    blocks = {entry: code.entry} | {block: code.new_block(block.arg_types) for block in others}
    for block in others:
        values.update(zip(block.args, blocks[block].args))

    def print_op(op: Operation) -> None:
        if not all(operand in values for operand in op.operands):
            raise Error("a block must come after those that define its operands")
        operands: list[Operand] = [values[operand] for operand in op.operands]
        if isinstance(op, llvm.BrOp | llvm.CondBrOp):
            passed = iter(operands)
            condition = next(passed) if isinstance(op, llvm.CondBrOp) else None
            ways = [(blocks[way], [next(passed) for _ in way.args]) for way in op.successors]
            code.branch(condition, *ways)
        else:
            type = op.results[0].type if op.results else None
            values.update(zip(op.results, [code.add(op.name, type, operands, op.properties)]))

    for block in function.body.blocks:
        if block is not entry:
            code.enter(blocks[block])
        for op in block.ops:
            try:
                print_op(op)
            except Error as error:
                raise error_at(op, error) from None
    result = function.function_type.output
    text.add_function(function.sym_name.data, result, code, is_internal=is_internal)
