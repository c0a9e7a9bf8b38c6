"""Gives a program's inputs and outputs the quantized types that ONNX cannot state for them."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.transforms.dead_code_elimination import dce

from qdialect.ir import program
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops.casts import StorageCastOp


def quantize_edges(module: ModuleOp) -> None:
    """Drops the storage casts at each edge that is only ever seen as one quantized type."""
    function = program.entry_function(module)
    block = function.body.block
    assert block.last_op is not None
    block.last_op.operands = [
        value.owner.operands[0] if isinstance(value.owner, StorageCastOp) else value
        for value in program.returned(function)
    ]
    for argument in block.args:
        users = [use.operation for use in argument.uses]
        casts = [op.result for op in users if isinstance(op, StorageCastOp)]
        if len(casts) == len(users) and len({cast.type for cast in casts}) == 1:
            set_type(argument, casts[0].type)
            for cast in casts:
                cast.replace_all_uses_with(argument)
    function.update_function_type()  # type: ignore[no-untyped-call]
    dce(module)
