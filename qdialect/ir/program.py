"""A program is a module with one entry function, from tensors to tensors."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException

import qdialect.dialect  # noqa: F401
from qdialect.builder import Tensor, building, placed
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_op_count
from qdialect.ir.types import check_tensor_type
from qdialect.ir.xdsl_fixes import check_dominance, outside_implicit_builder
from qdialect.ops.base import QOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.properties import check_properties

_NAME = "q.name"


def build(function: Callable[..., Any], *input_types: TensorType) -> ModuleOp:
    """The program that `function` computes when called on tensors of `input_types`.

    It returns a tensor, or a tuple of them. Its parameters name the inputs.
    """
    for type in input_types:
        check_tensor_type(type)
    block = Block(arg_types=input_types)
    declared = inspect.signature(function)
    try:
        declared.bind(*input_types)
    except TypeError as error:
        raise Error(f"the function does not fit {len(input_types)} input types: {error}") from None
    for argument, parameter in zip(block.args, declared.parameters.values()):
        if parameter.kind is not parameter.VAR_POSITIONAL and parameter.name.isascii():
            argument.name_hint = parameter.name
    counter = itertools.count(1)

    def add(op: Operation) -> None:
        check_op_count(next(counter))
        block.add_op(op)

    with building(add):
        returned = function(*map(Tensor, block.args))
        results = returned if isinstance(returned, tuple | list) else [returned]
        if not all(isinstance(result, Tensor) for result in results):
            raise Error(f"the function must return tensors, not {returned!r}")
        module = assemble(block, [placed(result) for result in results])
    entry_function(module)
    return module


@outside_implicit_builder()
def assemble(
    block: Block,
    results: Sequence[SSAValue],
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
) -> ModuleOp:
    """The program whose body is `block` and which returns `results`."""

    def named(names: Sequence[str]) -> ArrayAttr[DictionaryAttr] | None:
        entries = [DictionaryAttr({_NAME: StringAttr(name)}) for name in names]
        return ArrayAttr(entries) if entries else None

    block.add_op(ReturnOp(*results))
    signature = block.arg_types, [result.type for result in results]
    main = FuncOp(
        "main",
        signature,
        Region(block),
        arg_attrs=named(input_names),
        res_attrs=named(output_names),
    )
    return ModuleOp([main])


def verify(module: Operation) -> None:
    """Raises one located error for the first op that is wrong."""
    count = 0
    for op in module.walk(region_first=True):
        count += isinstance(op, QOp)
        try:
            check_op_count(count)
            if isinstance(op, QOp):
                check_properties(op)
            op.verify(verify_nested_ops=False)
            if isinstance(op, FuncOp):
                _verify_function(op)
        except (DiagnosticException, Error) as error:
            raise error_at(op, error) from None
        except Exception as error:
            if isinstance(op, QOp):
                raise
            # xDSL's own verifiers assume much of what the generic syntax lets a text leave out.
            raise error_at(op, f"is malformed ({error!r})") from None
    check_dominance(module)


def _verify_function(function: FuncOp) -> None:
    """What xDSL's verifier lets pass, though MLIR's does not."""
    if any(block.is_empty for block in function.body.blocks):
        raise Error("a block cannot be empty; is func.return missing?")
    type = function.function_type
    for stated, types in ((function.arg_attrs, type.inputs), (function.res_attrs, type.outputs)):
        if stated is not None and len(stated) != len(types):
            raise Error("arg_attrs and res_attrs need an entry for each argument and result")


def entry_function(module: ModuleOp) -> FuncOp:
    """`@main`, or the only function, checked to be a straight line of q ops on tensors."""
    if not isinstance(module, ModuleOp):
        raise Error(f"expected a module, such as qd.load returns, not {type(module).__name__}")
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    functions = [f for f in functions if f.sym_name.data == "main"] or functions
    if len(functions) != 1:
        raise Error("a program needs one function, or one named @main")
    check_function(functions[0])
    return functions[0]


def check_function(function: FuncOp) -> None:
    if len(function.body.blocks) != 1:
        raise error_at(function, "the function must have one block")
    try:
        for type in (*function.function_type.inputs, *function.function_type.outputs):
            check_tensor_type(type)
    except Error as error:
        raise error_at(function, error) from None
    for op in function.body.block.ops:
        if not isinstance(op, QOp | FusedOp | ReturnOp):
            raise error_at(op, "is not a q op, and only those can be evaluated and compiled")
    for op in function.walk():
        if any(_block(operand) is not op.parent for operand in op.operands):
            raise error_at(op, "an operand is defined outside this block")


def _block(value: SSAValue) -> Block | None:
    return value.owner.parent if isinstance(value.owner, Operation) else value.owner


def returned(function: FuncOp) -> Sequence[SSAValue]:
    terminator = function.body.block.last_op
    assert terminator is not None
    return terminator.operands


def input_names(function: FuncOp) -> list[str]:
    arguments = function.body.block.args
    return _names(function.arg_attrs, [a.name_hint or f"input{a.index}" for a in arguments])


def output_names(function: FuncOp) -> list[str]:
    return _names(function.res_attrs, [f"output{i}" for i in range(len(returned(function)))])


def _names(stated: ArrayAttr[DictionaryAttr] | None, defaults: list[str]) -> list[str]:
    names: list[Attribute | None] = [entry.data.get(_NAME) for entry in stated or ()]
    names += [None] * (len(defaults) - len(names))
    return [n.data if isinstance(n, StringAttr) else default for n, default in zip(names, defaults)]
