"""`tosa-to-q`: each TOSA op as q ops on plain integers or floats."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from qdialect import q
from qdialect.builder import Tensor, placed
from qdialect.ir import program, types
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import format_shape
from qdialect.passes.editing import building_before, clean, erase, redirect
from qdialect.passes.tosa.importing import (  # noqa: F401
    elementwise,
    movement,
    products,
    reductions,
    resize,
)
from qdialect.passes.tosa.importing.signature import Shapes, adopt_names, retype_arguments
from qdialect.passes.tosa.importing.source import (
    CONVERTERS,
    Source,
    element_of,
    error_if,
    type_name,
)
from qdialect.tosa import dense
from qdialect.tosa.attributes import ShapeType
from qdialect.tosa.ops import ConstShapeOp


@dataclass(frozen=True)
class TosaToQPass(ModulePass):
    """Turns the ops of TOSA 1.0 into q ops with the same bits. An i48 becomes an i64.

    What the specification calls an error is an error here.
    """

    name = "tosa-to-q"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        import_tosa(op)


def import_tosa(module: ModuleOp, shapes: Shapes = None) -> None:
    """Converts in place. The inputs first get `shapes`, since some ops need static sizes."""
    for function in module.walk():
        if isinstance(function, FuncOp) and is_tosa_program(function):
            _convert_function(function, shapes)
    for op in filter(_is_tosa, module.walk()):
        raise error_at(op, "can be converted only directly inside a function")
    module.attributes.pop("tosa.target_env", None)


def is_tosa_program(root: Operation) -> bool:
    """Whether `root` has a TOSA op, or passes on a tensor of the type that only TOSA has."""
    return any(
        _is_tosa(op) or any(types.element_of(type) == dense.I48 for type in op.operand_types)
        for op in root.walk()
    )


def _is_tosa(op: Operation) -> bool:
    return op.dialect_name() == "tosa"


def _convert_function(function: FuncOp, shapes: Shapes) -> None:
    if len(function.body.blocks) != 1:
        raise error_at(function, "the function must have one block")
    block = function.body.block
    sources = [_source(op) for op in block.ops if _is_tosa(op) and op.name != ConstShapeOp.name]
    adopt_names(function)
    retype_arguments(function, shapes)
    for source in sources:
        _convert(source)
    for op in list(block.ops):
        if op.name == ConstShapeOp.name and op.results[0].first_use is None:
            erase(op)
    clean(block)
    results = [value.type for value in program.returned(function)]
    function.function_type = FunctionType.from_lists(block.arg_types, results)


def _source(op: Operation) -> Source:
    if op.name not in CONVERTERS:
        raise error_at(op, "has no counterpart in the q dialect")
    try:
        tensors = [type for type in op.operand_types if not isinstance(type, ShapeType)]
        for type in (*tensors, *op.result_types):
            error_if(
                isinstance(type, TensorType) and 0 in type.get_shape(),
                f"TOSA has no empty tensors, such as {type}",
            )
        return Source(op, list(map(type_name, tensors)))
    except Error as error:
        raise error_at(op, error) from None


def _convert(source: Source) -> None:
    op = source.op
    with building_before(op):
        try:
            operands = map(_operand, op.operands)
            result = _as_declared(CONVERTERS[op.name](source, *operands), op.result_types[0])
        except Error as error:
            raise _in_terms_of(op, error) from None
        redirect(op.results[0], placed(result))
    erase(op)


def _in_terms_of(op: Operation, error: Error) -> Error:
    """An error of a q op that was being built names that op, which the user never wrote."""
    _, found, cause = str(error).rpartition(": q.")
    return error_at(op, cause.partition(": ")[2]) if found else error


def _operand(value: SSAValue) -> Tensor | list[int]:
    if not isinstance(value.type, ShapeType):
        types.check_tensor_type(value.type)
        # TOSA computes on the codes of a quantized tensor, and never reads its scale.
        return q.storage_cast(Tensor(value))
    if not isinstance(value.owner, ConstShapeOp):
        raise Error("a shape must come from a tosa.const_shape")
    sizes = dense.to_array(value.owner.values)
    error_if(
        sizes.shape != (value.type.rank.data,) or sizes.dtype.kind != "i",
        f"a {value.type} cannot hold {value.owner.values.type}",
    )
    return [int(size) for size in sizes]


def _as_declared(result: Tensor, declared: Attribute) -> Tensor:
    """`result` with the declared element type, and every size that either knows."""
    if isinstance(declared, TensorType):
        stated = types.shape_of(declared)
        error_if(
            len(stated) != len(result.shape)
            or any(None not in (a, b) and a != b for a, b in zip(stated, result.shape)),
            f"the result has shape {format_shape(result.shape)}, not {format_shape(stated)}",
        )
        result = q.reshape(result, [a or b for a, b in zip(stated, result.shape)])
    return q.storage_cast(result, dense.q_element(element_of(declared)))
