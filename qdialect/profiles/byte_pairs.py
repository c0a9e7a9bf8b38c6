"""ONNX Runtime's sums of uint8 times int8 on x86 CPUs without VNNI: `onnxruntime(vnni=false)`.

Its kernels there use `pmaddubsw`, which adds two adjacent products in 16 bits and saturates. They
multiply the stored codes, and correct for the zero points afterwards.
"""

from qdialect.builder import Tensor
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.dtypes import I8, I32, U8, DType
from qdialect.ops.products import ProductOp
from qdialect.profiles.grid import Codes
from qdialect.profiles.profile import PROFILES

WITHOUT_VNNI = "onnxruntime(vnni=false)"

PAIRS = Accumulator(16, "saturate", every=2, spill=2)


def saturates_pairs(profile: str, x: DType, w: DType) -> bool:
    return (x, w) == (U8, I8) and PROFILES[profile].arguments.get("vnni") is False


def sum_in_pairs(op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None) -> Tensor:
    """The total wraps in 32 bits, which shows where a bias nearly fills those."""
    return op.accumulate(x, w, bias, accumulator=PAIRS, centered=False).to(I32)
