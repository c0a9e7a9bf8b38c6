"""Operators on codes. Between nodes, codes are plain integers, as in the file."""

from xdsl.dialects.builtin import UnitAttr

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import activations, minifloats, schema
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.scales import Parameters, on_grid
from qdialect.frontends.onnx.signs import with_positive_scales
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, U8, DType, widened
from qdialect.ir.errors import Error
from qdialect.ops.base import QOp
from qdialect.profiles.fusion import VECTOR_SCALE, fusion_under

_QLINEAR = {
    "com.microsoft.QLinearAdd": ("q.add", 2),
    "com.microsoft.QLinearMul": ("q.mul", 2),
    "com.microsoft.QLinearSigmoid": ("q.sigmoid", 1),
    "com.microsoft.QLinearLeakyRelu": ("q.leaky_relu", 1),
}


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear", inputs=2, optional=1)
def quantize(op: Operator, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    op.allow("saturate")
    scale = _widened_scale(scale)
    storage = _stated_dtype(op, "output_dtype", U8 if zero_point is None else zero_point.dtype)
    # An integer scale, which goes with an int32 input, divides without loss only in f64.
    precision = scale.dtype if scale.dtype in dtypes.FLOATS else dtypes.F64
    # Older definitions leave the precision open, and ONNX Runtime divides halves in float32.
    if precision in dtypes.HALVES and (op.opset < 23 or op.name != "QuantizeLinear"):
        precision = F32
    precision = _stated_dtype(op, "precision", precision)
    parameters = Parameters.laid_out(op, _as_float(scale, precision), zero_point)
    if storage in dtypes.MINIFLOATS:
        steps = x.to(precision) / parameters.spread(parameters.scale, x.shape)
        # ONNX's definition adds the zero point, which turns -0.0 into 0.0, only below 8 bits.
        if zero_point is not None and dtypes.is_sub_byte(storage):
            steps += parameters.spread(zero_point, x.shape).to(precision)
        return minifloats.narrowed(op, steps, storage)
    to = parameters.target(storage, x.shape)
    codes = q.quantize(x.to(precision), to, profile=op.profile)
    return q.storage_cast(_marked(op, scale, codes))


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear", inputs=2, optional=1)
def dequantize(op: Operator, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    scale = _widened_scale(scale)
    # The product is a float32 one anyway, so going through float32 rounds no more often.
    if (result := _stated_dtype(op, "output_dtype", scale.dtype)) != scale.dtype:
        scale = _as_float(scale, F32)
    if x.dtype in dtypes.MINIFLOATS:
        spread = Parameters.laid_out(op, scale, zero_point).spread
        steps = x.to(F32) if zero_point is None else x.to(F32) - spread(zero_point, x.shape).to(F32)
        return (steps * spread(scale, x.shape).to(F32)).to(result)
    codes, parameters = with_positive_scales(x, Parameters.laid_out(op, scale, zero_point))
    reals = q.dequantize(parameters.holding(codes), profile=op.profile)
    return _marked(op, scale, reals).to(result)


@converts(*_QLINEAR, inputs=2, optional=None)
def qlinear(op: Operator, first: Tensor, *rest: Tensor | None) -> Tensor:
    """Each input comes with its scale and zero point; those of the result come last."""
    name, arity = _QLINEAR[op.name]
    if (missing := 3 * arity + 1 - len(rest)) < 0:
        raise Error(f"has {len(rest) + 1} inputs, and takes at most {3 * arity + 2}")
    inputs = [first, *rest, *[None] * missing]
    operands = []
    for position in range(0, 3 * arity, 3):
        if (codes := inputs[position]) is None:
            raise Error(f"needs input {position}; only zero points are optional")
        operands.append(Parameters.at(op, inputs, position + 1).holding(codes))
    to = Parameters.at(op, inputs, 3 * arity).result_like(first)
    return q.storage_cast(q.apply(name, *operands, to=to, **activations.properties(op, name)))


@converts("com.microsoft.QLinearWhere", inputs=9)
def qlinear_where(op: Operator, *inputs: Tensor) -> Tensor:
    to = Parameters.at(op, inputs, 7).result_like(inputs[1])
    choices = (q.storage_cast(on_grid(op, inputs, position, to)) for position in (1, 4))
    return q.select(inputs[0], *choices)


def _marked(op: Operator, scale: Tensor, result: Tensor) -> Tensor:
    """Keeps the form of the scale, which a type does not tell and a runtime's fusion may."""
    is_worth_marking = scale.shape == (1,) and fusion_under(op.profile).MINDS_SPELLING
    if is_worth_marking and isinstance(cast := result.value.owner, QOp):
        cast.attributes[VECTOR_SCALE] = UnitAttr()
    return result


def _stated_dtype(op: Operator, attribute: str, default: DType) -> DType:
    code = op.attribute(attribute, "INT")
    return schema.dtype_of(code) if code else default


def _widened_scale(scale: Tensor) -> Tensor:
    return worked_out(scale.to(F32)) if scale.dtype in dtypes.MINIFLOATS else scale


def _as_float(scale: Tensor, dtype: DType) -> Tensor:
    """`scale.to(dtype)`, but a constant stays one, so that it can go into a type."""
    if dtype not in dtypes.FLOATS or scale.dtype not in dtypes.NUMBERS:
        raise Error(f"cannot divide or multiply in {dtype} by a scale of {scale.dtype}")
    if scale.constant is None or scale.dtype == dtype:
        return scale.to(dtype)
    return q.constant(widened(scale.constant).astype(dtypes.F64), dtype)
