"""Conversions between floats and codes."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite import delegation, tails
from qdialect.frontends.tflite.constants import folded
from qdialect.frontends.tflite.kernels import check_one_scale, refuse_for_micro
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir.dtypes import F16, F32, I8, I16, U8
from qdialect.ir.types import quantization_of
from qdialect.profiles.xnnpack import ranges


@converts("QUANTIZE", inputs=1)
def quantize(op: Operator, x: Tensor) -> Tensor:
    """From float32 or quantized, to int8, uint8, int16 or int32."""
    if quantization_of(x.element):
        check_one_scale(op, x)
    delegation.check_modelled(op)
    lanes = _vector_length(op, x) if op.runtime == "xnnpack" else 1
    if not tails.has_tail(x.shape, lanes):
        return q.quantize(x, op.to, profile=op.profile)
    flat = q.reshape(x, [-1])
    return tails.joined(
        x.shape,
        lanes,
        in_vectors=lambda part: q.quantize(flat[part], op.to, profile=op.profile),
        tail=lambda part: q.quantize(flat[part], op.to, profile="litert"),
    )


def _vector_length(op: Operator, x: Tensor) -> int:
    """The elements that default LiteRT converts at a time; 1 if that has no effect on the bits."""
    source, target = quantization_of(x.element), quantization_of(op.to)
    if target is None or not target.is_per_tensor:
        return 1
    if source is None:
        return 8 if target.storage == I16 else 1
    if not {source.storage, target.storage} <= {I8, U8}:
        return 1
    ratio = float(source.scale) / float(target.scale)
    is_delegated = source.storage == target.storage and ranges.fits_conversion(ratio)
    # The two differ in the second of their roundings, which a greater ratio does not need.
    return 16 if ratio < 0.5 and not is_delegated else 1


@converts("DEQUANTIZE", inputs=1)
def dequantize(op: Operator, x: Tensor) -> Tensor:
    """From quantized or float16, to float32."""
    if (grid := quantization_of(x.element)) and not grid.is_per_tensor:
        refuse_for_micro(op, "a scale for each channel")
    # The same operator widens the weights of a float16 model.
    return folded(x.to(F32)) if x.dtype == F16 else q.dequantize(x, profile=op.profile)
