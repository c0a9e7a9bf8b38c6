"""Casts to floats of up to 8 bits, where ONNX's attributes ask for more than `q.cast` does."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.nodes import Operator
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F64, I64, U8, DType
from qdialect.ops.formulas import small_floats

_FRACTION_BITS = 52
_ROUNDING_OFFSETS = {"up": 2**_FRACTION_BITS - 1, "nearest": 2 ** (_FRACTION_BITS - 1), "down": 0}
_REBIAS = 1023 - 127
"""The difference between the exponent biases of f64 and e8m0."""
_NAN = 255


def narrowed(op: Operator, x: Tensor, to: DType) -> Tensor:
    saturates = bool(op.attribute("saturate", "INT", 1))
    if not dtypes.float_info(to).nmant:
        mode = op.choice("round_mode", *_ROUNDING_OFFSETS)
        return q.bitcast(_exponent(x, mode, saturates).to(U8), to)
    return small_floats.saturated(x, to) if saturates else x.to(to)


def _exponent(x: Tensor, mode: str, saturates: bool) -> Tensor:
    """The e8m0 code of `abs(x)`. In f64, no value within its range is subnormal."""
    magnitude = abs(x.to(F64))
    exponent = (q.bitcast(magnitude, I64) + _ROUNDING_OFFSETS[mode]) >> _FRACTION_BITS
    code = q.clamp(exponent - _REBIAS, 0, _NAN - saturates)
    return q.select(magnitude < float("inf"), code, _NAN)
