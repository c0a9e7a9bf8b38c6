"""Fixes a function's `?` sizes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir import program
from qdialect.ir.control_flow import passed_on
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_shape
from qdialect.ir.types import Shape, element_of, format_shape, shape_of, tensor
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops.base import TensorOp
from qdialect.ops.elementwise import BinaryOp
from qdialect.ops.fused import FusedOp
from qdialect.passes.inline import inline_calls
from qdialect.passes.legalize import expand


def settle_recipes(function: FuncOp) -> None:
    """Expands the ops whose recipe could tell if a `?` became 1, so that `specialize` keeps bits.

    Only the innermost axis that is not 1 matters.
    """
    for op in list(function.body.walk()):
        if isinstance(op, BinaryOp) and op.is_quantized and op.may_depend_on_shapes:
            sizes = [size for size in shape_of(op.result.type) if size != 1]
            if sizes[-1:] == [None]:
                expand(op)


def specialize(function: FuncOp, shapes: Sequence[Sequence[int]]) -> None:
    """Gives the inputs `shapes` and infers every other shape. An error changes no type."""
    block, names = function.body.block, program.input_names(function)
    if len(shapes) != len(names):
        raise Error(f"the program takes {len(names)} inputs, not {len(shapes)}")
    actual: dict[SSAValue, Shape] = {state: shape_of(state.type) for state in block.args}
    for name, argument, shape in zip(names, block.args, shapes):
        declared, actual[argument] = shape_of(argument.type), tuple(shape)
        if len(shape) != len(declared) or any(
            size < 0 or stated not in (None, size) for stated, size in zip(declared, shape)
        ):
            raise Error(f"input {name!r} has shape {format_shape(declared)}, not {list(shape)}")
        check_shape(actual[argument])
    inline_calls(function)  # Each call may give its function other shapes.
    # No type changes until all ops are checked, or a `?` that became 1 would start to broadcast.
    _infer_shapes(block, actual)
    for value, known in actual.items():
        set_type(value, tensor(known, element_of(value.type)))
    results = [value.type for value in program.returned(function)]
    function.function_type = FunctionType.from_lists(block.arg_types, results)


def _infer_shapes(block: Block, actual: dict[SSAValue, Shape]) -> None:
    for op in block.ops:
        try:
            if isinstance(op, TensorOp | FusedOp):
                shapes = op.result_shapes([actual[operand] for operand in op.operands])
                for shape in shapes:
                    check_shape(shape)
                actual.update(zip(op.results, shapes))
            elif op.regions:
                for inner in (inner for region in op.regions for inner in region.blocks):
                    _pass_on_shapes(op, actual)
                    _infer_shapes(inner, actual)
                _pass_on_shapes(op, actual)
            else:
                tensors = [value for value in op.results if isinstance(value.type, TensorType)]
                actual.update((value, shape_of(value.type)) for value in tensors)
        except Error as error:
            raise error_at(op, error) from None


def _pass_on_shapes(op: Operation, actual: dict[SSAValue, Shape]) -> None:
    """Gives the results and the arguments of a branch or a loop the shapes known so far."""
    for value, receiver in passed_on(op):
        if value in actual and actual.setdefault(receiver, actual[value]) != actual[value]:
            shapes = " and ".join(format_shape(actual[v]) for v in (receiver, value))
            raise Error(f"a tensor that it passes on must keep one shape, not {shapes}")
