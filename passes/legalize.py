"""`q-legalize`: from any q op to primitives on storage types."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from qdialect.builder import Tensor, placed
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import dtype_of, quantization_of, shape_of, tensor
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops.base import TensorOp
from qdialect.ops.casts import StorageCastOp
from qdialect.passes.editing import blocks_of, building_before, clean, erase, redirect


def expand(op: TensorOp) -> None:
    with building_before(op, primitives_only=True):
        results = list(map(placed, op.expand_all(list(map(Tensor, op.operands)))))
        for old, new in zip(op.results, results):
            if new.type != old.type:
                raise Error(f"the expansion gave {new.type}, not {old.type}")
    for old, new in zip(op.results, results):
        redirect(old, new)
    erase(op)


def storage_type(type: Attribute) -> Attribute:
    if isinstance(type, TensorType) and quantization_of(type):
        return tensor(shape_of(type), dtype_of(type))
    return type


def strip_quantization(op: Operation) -> None:
    """Gives storage types to the values that `op` defines, which leaves a storage cast idle."""
    if isinstance(op, StorageCastOp):
        redirect(op.result, op.operands[0])
        erase(op)
        return
    arguments = [a for region in op.regions for block in region.blocks for a in block.args]
    for value in (*op.results, *arguments):
        set_type(value, storage_type(value.type))
    if isinstance(op, FuncOp):
        sides = op.function_type.inputs, op.function_type.outputs
        op.function_type = FunctionType.from_lists(*([*map(storage_type, side)] for side in sides))


@dataclass(frozen=True)
class LegalizePass(ModulePass):
    """Expands each op by its formula or its profile's recipe. No type has a scale afterwards."""

    name = "q-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            if isinstance(inner, TensorOp) and not inner.is_primitive:
                expand(inner)
        for inner in list(op.walk()):
            # Checked before the types go, as any arithmetic op on storage types is a primitive.
            if isinstance(inner, TensorOp) and not inner.is_primitive:
                raise error_at(inner, "is not a primitive, yet an expansion left it")
        for inner in list(op.walk()):
            strip_quantization(inner)
        for block in reversed(blocks_of(op, fused=True)):
            clean(block)
