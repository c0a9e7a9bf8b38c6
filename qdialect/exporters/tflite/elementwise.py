"""Element-wise operators, and the activations that other operators take over."""

import math

from qdialect import q
from qdialect.builder import Tensor
from qdialect.exporters import arithmetic
from qdialect.exporters.tflite.model import (
    ModelWriter,
    has_kernel,
    is_usual,
    may_ignore_scales,
    writes,
)
from qdialect.exporters.writer import Outcome
from qdialect.frontends.tflite.schema import TABLES
from qdialect.ir import dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import BOOL, F32, I8, I16, I32, I64, U8
from qdialect.ops.activations import LeakyReluOp
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import CompareOp
from qdialect.ops.casts import CastOp
from qdialect.ops.functions import GeluOp
from qdialect.ops.profiled import ProfiledOp

CODES = (I8, U8, I16)

_OPERATORS = {
    **{name: (name.upper(), CODES) for name in ("add", "sub", "mul")},
    **{name: (name.upper(), (I8, U8)) for name in ("div", "hard_swish", "prelu")},
    **{name: (name.upper(), (I8, I16)) for name in ("abs", "exp", "log", "rsqrt", "sqrt")},
    **{name: (name.upper(), ()) for name in ("ceil", "cos", "floor", "pow", "round", "sin")},
    "squared_difference": ("SQUARED_DIFFERENCE", (I8,)),
}
"""The operator for each op, and the codes that it has a kernel for."""

_ON_INTEGERS = {"q.add", "q.sub", "q.mul", "q.div", "q.abs"}
_ACTIVATIONS = {(0.0, math.inf): "RELU", (0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}
_COMPARISONS = {
    **{"eq": "EQUAL", "ne": "NOT_EQUAL", "lt": "LESS", "le": "LESS_EQUAL"},
    **{"gt": "GREATER", "ge": "GREATER_EQUAL"},
}


@writes(*_OPERATORS)
def _by_name(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    name, storage = _OPERATORS[op.name.removeprefix("q.")]
    is_integer = op.name in _ON_INTEGERS and not op.is_quantized and op.dtype == I32
    if not (has_kernel(op, *storage) or is_integer):
        return False
    if name in ("ADD", "SUB"):
        return writer.emit(op, name, pot_scale_int16="pot_scale_int16" in op.properties)
    return writer.emit(op, name)


@writes("min", "max", "neg")
def _on_stored_values(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    name = {"q.min": "MINIMUM", "q.max": "MAXIMUM", "q.neg": "NEG"}[op.name]
    if op.is_quantized:
        is_usable = name != "NEG" and has_kernel(op, *CODES) and may_ignore_scales(writer, op)
    else:
        is_usable = op.dtype in (F32, I8, I16, I32, I64) or (op.dtype == U8 and name != "NEG")
    return is_usable and writer.emit(op, name)


def has_usual_grid(op: ProfiledOp, *, is_signed: bool) -> bool:
    """Whether the result's codes span 0 to 1, or -1 to 1, as some kernels take for granted."""
    if (grid := types.quantization_of(op.result.type)) is None:
        return True
    least, greatest = dtypes.limits(grid.storage)
    is_centered = is_signed or grid.storage == I16
    zero_point = (least + greatest + 1) // 2 if is_centered else least
    return (grid.scales, grid.zero_points) == ((1 / (greatest + 1 - zero_point),), (zero_point,))


@writes("sigmoid", "tanh")
def _squashing(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    is_usable = has_kernel(op, *CODES) and has_usual_grid(op, is_signed=op.name == "q.tanh")
    return writer.emit(op, "TANH" if op.name == "q.tanh" else "LOGISTIC") if is_usable else False


@writes("leaky_relu")
def _leaky_relu(writer: ModelWriter, op: LeakyReluOp) -> Outcome:
    return has_kernel(op, *CODES) and writer.emit(op, "LEAKY_RELU", alpha=op.props.alpha)


@writes("gelu")
def _gelu(writer: ModelWriter, op: GeluOp) -> Outcome:
    return has_kernel(op, I8, U8) and writer.emit(op, "GELU", approximate=op.is_approximate)


def _activation(op: QOp) -> str | None:
    arrays = [constant_of(bound) for bound in op.operands[1:]]
    bounds = [float(array.item()) for array in arrays if array is not None and not array.ndim]
    if op.name == "q.relu":
        return "RELU"
    return _ACTIVATIONS.get((bounds[0], bounds[1])) if len(bounds) == 2 else None


def _fuse(writer: ModelWriter, op: QOp, activation: str) -> bool:
    """Gives the activation to the last operator, if nothing else needs the result of that."""
    [x, *_], result = op.operands, op.result
    if not writer.operators or x.type != result.type or not x.has_one_use():
        return False
    last = writer.operators[-1]
    kind, options = last.get("builtin_options", ("", {}))
    # The concatenation has the option too, but its kernel refuses it.
    has_option = "fused_activation_function" in TABLES.get(kind, ()) and "Concat" not in kind
    if (
        last["outputs"] != [writer.index(x)]
        or not has_option
        or "fused_activation_function" in options
    ):
        return False
    options["fused_activation_function"] = activation
    return writer.define(result, writer.index(x))


@writes("clamp", "relu")
def _clamp(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    x, *bounds = (Tensor(operand) for operand in op.operands)
    activation, codes = _activation(op), arithmetic.kept_codes(op)
    if codes is not None and op.dtype in CODES:
        is_same = activation and arithmetic.difference(op, writer.runtime) is None
        if not (activation and is_same and _fuse(writer, op, activation)):
            result = op.result
            writer.define(result, writer.limited(writer.index(x.value), result.type, *codes))
        return True
    grids = [types.quantization_of(type) for type in (x.value.type, op.result.type)]
    has_codes = op.dtype == x.dtype in CODES and all(grid and is_usual(grid) for grid in grids)
    if activation and (has_codes or op.dtype == F32):
        return _fuse(writer, op, activation) or writer.emit(op, activation, [x.value])
    return q.min(q.max(x, bounds[0]), bounds[1]) if bounds and not op.is_quantized else False


@writes("quantize")
def _quantize(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    x = Tensor(op.operands[0])
    grids = [types.quantization_of(type) for type in (x.value.type, op.result.type)]
    if len(op.operands) > 1 or op.dtype not in CODES:
        return False
    is_direct = x.dtype in CODES and all(grid and is_usual(grid) for grid in grids)
    if x.dtype == F32 or (is_direct and {x.dtype, op.dtype} != {U8, I16}):
        return writer.emit(op, "QUANTIZE")
    if grids[0] is None:
        return False
    writer.differs("it has no kernel between these codes, so the file goes through floats")
    return op.like(q.dequantize(x), to=types.element_of(op.result.type))


@writes("dequantize")
def _dequantize(writer: ModelWriter, op: ProfiledOp) -> Outcome:
    x = Tensor(op.operands[0])
    if len(op.operands) > 1:
        return False
    grid = types.quantization_of(x.element)
    if x.dtype in (I8, U8) or (x.dtype == I16 and grid and is_usual(grid)):
        return writer.emit(op, "DEQUANTIZE")
    if grid is None or grid.expressed != F32 or dtypes.bits(x.dtype) > 16:
        return False
    scale, zero_point = (grid.spread(values, x.shape) for values in (grid.scale, grid.zero_point))
    return (q.storage_cast(x).to(F32) - zero_point.astype(F32)) * scale


@writes("storage_cast")
def _storage_cast(writer: ModelWriter, op: QOp) -> Outcome:
    return writer.define(op.result, writer.copied(op.operands[0], op.result.type))


@writes("cast")
def _cast(writer: ModelWriter, op: CastOp) -> Outcome:
    kinds = {op.source, op.dtype}
    if (
        len(op.operands) > 1
        or op.props.rounding != "toward_zero"
        or not kinds <= {*CODES, BOOL, I32, I64, F32}
    ):
        return False
    if op.source == F32 and op.dtype in dtypes.INTEGERS:
        writer.differs("it does not saturate a float that is out of range")
    return writer.emit(op, "CAST")


@writes("compare")
def _compare(writer: ModelWriter, op: CompareOp) -> Outcome:
    has_type = types.dtype_of(op.operands[0].type) in (F32, I32, I64)
    return has_type and writer.emit(op, _COMPARISONS[op.props.predicate])


@writes("select")
def _select(writer: ModelWriter, op: QOp) -> Outcome:
    return op.dtype in (*CODES, BOOL, I32, I64, F32) and writer.emit(op, "SELECT_V2")


@writes("and", "or", "xor")
def _logical(writer: ModelWriter, op: QOp) -> Outcome:
    name = {"q.and": "LOGICAL_AND", "q.or": "LOGICAL_OR", "q.xor": "NOT_EQUAL"}[op.name]
    return op.dtype == BOOL and writer.emit(op, name)
