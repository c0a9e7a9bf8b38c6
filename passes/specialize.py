"""Fixes a function's `?` sizes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from qdialect.ir import program
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_shape
from qdialect.ir.types import Shape, element_of, format_shape, shape_of, tensor
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops.arithmetic import BinaryOp
from qdialect.ops.base import QOp
from qdialect.ops.fused import FusedOp
from qdialect.passes.legalize import expand


def settle_recipes(function: FuncOp) -> None:
    """Expands the ops whose recipe could tell if a `?` became 1, so that `specialize` keeps bits.

    Only the innermost axis that is not 1 matters.
    """
    for op in list(function.body.ops):
        if isinstance(op, BinaryOp) and op.is_quantized and op.may_depend_on_shapes:
            sizes = [size for size in shape_of(op.result.type) if size != 1]
            if sizes[-1:] == [None]:
                expand(op)


def specialize(function: FuncOp, shapes: Sequence[Sequence[int]]) -> None:
    """Gives the inputs `shapes` and infers every other shape. An error changes nothing."""
    block = function.body.block
    if len(shapes) != len(block.args):
        raise Error(f"the program takes {len(block.args)} inputs, not {len(shapes)}")
    actual: dict[SSAValue, Shape] = {}
    for name, argument, shape in zip(program.input_names(function), block.args, shapes):
        declared, actual[argument] = shape_of(argument.type), tuple(shape)
        if len(shape) != len(declared) or any(
            size < 0 or stated not in (None, size) for stated, size in zip(declared, shape)
        ):
            raise Error(f"input {name!r} has shape {format_shape(declared)}, not {list(shape)}")
        check_shape(actual[argument])
    # No type changes until all ops are checked, or a `?` that became 1 would start to broadcast.
    for op in block.ops:
        if isinstance(op, QOp | FusedOp):
            try:
                result = op.result_shape([actual[operand] for operand in op.operands])
                check_shape(result)
            except Error as error:
                raise error_at(op, error) from None
            actual.update(dict.fromkeys(op.results, result))
    for value, known in actual.items():
        set_type(value, tensor(known, element_of(value.type)))
    results = [value.type for value in program.returned(function)]
    function.function_type = FunctionType.from_lists(block.arg_types, results)
