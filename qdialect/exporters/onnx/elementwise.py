"""Element-wise operators, and those that quantize."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qdialect import q
from qdialect.builder import Tensor
from qdialect.exporters.onnx.model import ModelWriter, Order, natural, type_code, writes
from qdialect.exporters.writer import Outcome, is_only_returned
from qdialect.ir import dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import BOOL, I8, Array
from qdialect.ir.types import quantization_of, shape_of
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import AddOp, ClampOp
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import CompareOp
from qdialect.ops.casts import CastOp, DequantizeOp
from qdialect.ops.functions import GeluOp
from qdialect.ops.profiled import ProfiledOp

_SAME_NAMES = "abs add ceil cos div elu erf exp floor gelu hard_swish leaky_relu log max min mul"
_SAME_NAMES += " neg pow relu round sigmoid sin sqrt sub tanh"
_OPERATORS = {
    **{name: name.title().replace("_", "") for name in _SAME_NAMES.split()},
    **{"recip": "Reciprocal", "select": "Where"},
}
_COMPARISONS = {
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual"},
    **{"gt": "Greater", "ge": "GreaterOrEqual"},
}


def common_order(writer: ModelWriter, op: QOp) -> Order:
    """The order of the first operand that is computed, if the others can take it."""
    result, rank = op.result, len(natural(op.result))
    computed = [value for value in op.operands if constant_of(value) is None]
    shapes = {shape_of(value.type) for value in op.operands}
    # How ONNX Runtime adds codes depends on which input is broadcast along the last axis.
    is_bound = isinstance(op, AddOp) and len(shapes) > 1
    if is_bound or not computed or any(len(natural(value)) not in (0, rank) for value in computed):
        return natural(result)
    return next((writer.order_of(v) for v in computed if natural(v)), natural(result))


def _input(writer: ModelWriter, value: SSAValue, order: Order) -> str | Array:
    """An operand that broadcasts against a result in `order`."""
    if len(natural(value)) == len(order):
        return writer.name(value, order)
    array = constant_of(value)
    if array is None or not array.ndim:
        return writer.name(value)
    return array.reshape(*[1] * (len(order) - array.ndim), *array.shape).transpose(order)


def emit(writer: ModelWriter, op: QOp, operator: str, **attributes: Any) -> bool:
    order = common_order(writer, op)
    inputs = [_input(writer, value, order) for value in op.operands]
    return writer.emit(op, operator, inputs, order, **attributes)


@writes(*_OPERATORS)
def _by_name(writer: ModelWriter, op: QOp) -> Outcome:
    if op.is_quantized:
        return False
    attributes: dict[str, Any] = {}
    if (alpha := getattr(op, "alpha", None)) is not None:
        attributes["alpha"] = float(alpha.value.data)
    if isinstance(op, GeluOp) and op.is_approximate:
        attributes["approximate"] = "tanh"
    return emit(writer, op, _OPERATORS[op.name.removeprefix("q.")], **attributes)


@writes("clamp")
def _clamp(writer: ModelWriter, op: QOp) -> Outcome:
    if op.is_quantized:
        return False
    x, low, high = (Tensor(operand) for operand in op.operands)
    if low.shape or high.shape:
        return q.min(q.max(x, low), high)
    is_relu = low.constant == 0 and high.constant == np.inf
    return q.relu(x) if is_relu else emit(writer, op, "Clip")


@writes("and", "or", "xor")
def _bitwise(writer: ModelWriter, op: QOp) -> Outcome:
    name = op.name.removeprefix("q.").title()
    return emit(writer, op, name if op.dtype == BOOL else f"Bitwise{name}")


@writes("compare")
def _compare(writer: ModelWriter, op: CompareOp) -> Outcome:
    if op.props.predicate == "ne":
        return op.like(*map(Tensor, op.operands), predicate="eq") ^ True
    return emit(writer, op, _COMPARISONS[op.props.predicate])


@writes("cast")
def _cast(writer: ModelWriter, op: CastOp) -> Outcome:
    x, *zero_point = (Tensor(operand) for operand in op.operands)
    if op.dtype in dtypes.MINIFLOATS:
        return emit(writer, op, "Cast", to=type_code(op.dtype), saturate=0)
    if x.dtype in dtypes.MINIFLOATS and op.dtype in dtypes.INTEGERS:
        return op.like(x.to(dtypes.F32), *zero_point, to=op.dtype)
    if x.dtype not in dtypes.FLOATS or op.dtype not in dtypes.INTEGERS:
        return emit(writer, op, "Cast", to=type_code(op.dtype))
    if op.props.rounding == "half_even" and op.dtype in (I8, dtypes.U8):
        return q.quantize(x, q.Scaled(op.dtype, q.constant(1, x.dtype), *zero_point))
    if zero_point or op.props.rounding != "toward_zero":
        return False
    writer.differs("it does not saturate a float that is out of range")
    return emit(writer, op, "Cast", to=type_code(op.dtype))


@writes("storage_cast", "check_scale")
def _unchanged(writer: ModelWriter, op: QOp) -> Outcome:
    order = writer.order_of(op.operands[0])
    return writer.define(op.result, writer.name(op.operands[0], order), order)


@writes("dequantize")
def _dequantize(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    """The writer adds the node once it knows which order of the axes is needed."""
    return True


@writes("quantize")
def _quantize(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    (x, *given), parameters = op.grouped(op.operands)
    result, grid, order = op.result, quantization_of(op.result.type), writer.order_of(x)
    has_codes = bool(given or quantization_of(x.type))
    reals = writer.dequantized([x, *given], order) if has_codes else writer.name(x, order)
    scales, attributes = writer.grid(result.type, parameters, order)
    name = writer.node("QuantizeLinear", [reals, *scales], **attributes)
    limits = (grid.minimum, grid.maximum) if grid else dtypes.limits(op.dtype)
    if op.dtype in (I8, dtypes.U8) and (limits != dtypes.limits(op.dtype) or _needs_barrier(op)):
        name = writer.node("Clip", [name, *np.array(limits, op.dtype)])
    elif limits != dtypes.limits(op.dtype):
        wide = writer.node("Cast", [name], to=type_code(dtypes.I32))
        clipped = writer.node("Clip", [wide, *np.array(limits, dtypes.I32)])
        name = writer.node("Cast", [clipped], to=type_code(op.dtype))
    return writer.define(result, name, order)


def _needs_barrier(op: ProfiledOp) -> bool:
    """Whether ONNX Runtime would change this quantize, were a dequantize to follow it directly.

    It makes such a pair of int8 codes uint8, and it merges two pairs in a row into one on a new
    grid. A Clip of the codes, which changes none, keeps it from both.
    """
    if is_only_returned(op.result):
        return False
    codes = op.inputs[0]
    while isinstance(codes.owner, ReluOp | ClampOp | DequantizeOp) and not quantization_of(
        codes.type
    ):
        codes = codes.owner.operands[0]
    is_regridded = types.element_of(codes.type) != types.element_of(op.result.type)
    return op.dtype == I8 or (types.dtype_of(codes.type) == op.dtype and is_regridded)
