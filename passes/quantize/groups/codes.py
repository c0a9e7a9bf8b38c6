"""The codes behind the inputs of a float op, and the grid of a quantize after it."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from xdsl.ir import SSAValue

from qdialect import q
from qdialect.builder import Tensor, with_parameters
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import F32, I32, I64, MINIFLOATS
from qdialect.ir.types import dtype_of, element_of, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.elementwise import RealOp
from qdialect.ops.interfaces import ClampLike, KeepsCodes, SelectsElements, has_trait
from qdialect.ops.products import MatmulOp, ProductOp, varying_axes
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.fusion import Fusion, source_of


def quantized_input_count(op: ProfiledOp) -> int:
    """How many of the first inputs are codes in `op`'s quantized form; 0 if it has no such form."""
    if op.is_quantized or not isinstance(op, RealOp):
        return 0
    return 1 if op.has_trait(ClampLike) else len(op.inputs)


def codes_of(value: SSAValue) -> Tensor | q.Scaled | None:
    """What was dequantized to give `value`, if anything was."""
    if (op := defined_by(value, DequantizeOp)) is None:
        return None
    codes, *parameters = op.operands
    found: Tensor | q.Scaled = with_parameters(Tensor(codes), parameters)
    return found


def obstacle(op: ProductOp) -> str | None:
    """Why `op` cannot sum codes even if a quantize follows it."""
    for side, value in enumerate(op.inputs[:2]):
        if (source := defined_by(value, DequantizeOp)) is None:
            return "only one of its factors is quantized"
        if dtype_of(source.operands[0].type).itemsize > 2:
            return "its codes have more than 16 bits"
        if dtype_of(source.operands[0].type) in MINIFLOATS:
            return "its codes are floats"
        allowed = op.scaled_axes(side, rank := len(shape_of(value.type)))
        if op.inputs[2:] and isinstance(op, MatmulOp):
            allowed &= {rank - 1}
        if not varying_axes(source.input, source.operands[1:]) <= allowed:
            return "a scale varies within a sum"
    if any(constant_of(b) is None and codes_of(b) is None for b in op.inputs[2:]):
        return "its bias is neither constant nor quantized"
    return None


def scales_of(codes: Tensor | q.Scaled) -> Tensor:
    """The scale, or those along the one axis that has several, in float32."""
    if isinstance(codes, q.Scaled):
        assert isinstance(codes.scale, Tensor)
        return q.reshape(codes.scale, [-1] if codes.scale.shape else []).to(F32)
    grid = quantization_of(codes.element)
    assert grid is not None
    return q.constant(grid.scale.astype(F32))


def integer_bias(
    bias: SSAValue, x: Tensor | q.Scaled, w: Tensor | q.Scaled, fusion: Fusion
) -> Tensor:
    """`bias` in units of the product of the factors' scales."""
    source = source_of(bias)
    if fusion.TRUSTS_BIAS_SCALE and source and dtype_of(source.operands[0].type) == I32:
        return q.storage_cast(Tensor(source.operands[0]))
    units, codes = scales_of(x) * scales_of(w), codes_of(bias)
    if isinstance(codes, Tensor) and (grid := quantization_of(codes.element)):
        # Exporters may round the product of the scales differently.
        known = units.constant
        is_in_units = known is not None and np.allclose(grid.scale.astype(F32), known, 1e-6, 0)
        if is_in_units and not any(grid.zero_points):
            return q.storage_cast(codes).to(I32)
    real = Tensor(bias) if codes is None else q.dequantize(codes)
    steps = real.to(F32) / units
    # Tiny weights can push a bias past int32.
    is_wide = steps.constant is not None and np.abs(steps.constant).max(initial=0) >= 2**31
    return q.cast(steps, I64 if is_wide else I32, rounding="half_even")


def has_quantized_form(op: ProfiledOp) -> bool:
    """Whether `op` could work on the codes behind its inputs."""
    if isinstance(op, ProductOp):
        return obstacle(op) is None
    count = quantized_input_count(op)
    return count > 0 and all(map(source_of, op.inputs[:count]))


def quantized_inputs(op: ProfiledOp, fusion: Fusion) -> list[Tensor | q.Scaled]:
    """The inputs of `op`'s quantized form. Needs constants to fold as built."""
    count = 2 if isinstance(op, ProductOp) else quantized_input_count(op)
    codes = [found for value in op.inputs[:count] if (found := codes_of(value)) is not None]
    if isinstance(op, ProductOp):
        x, w = codes
        return [x, w, *(integer_bias(bias, x, w, fusion) for bias in op.inputs[2:])]
    return [*codes, *map(Tensor, op.inputs[count:])]


def target_of(op: QuantizeOp) -> Any:
    """The `to` that gives an op the result of `op`."""
    parameters = op.grouped(op.operands)[-1]
    return with_parameters(op.dtype if parameters else element_of(op.result.type), parameters)


def is_per_tensor(value: SSAValue, parameters: Sequence[SSAValue]) -> bool:
    grid = quantization_of(value.type)
    return grid.is_per_tensor if grid else not any(shape_of(p.type) for p in parameters)


def is_transparent(op: object) -> TypeGuard[QOp]:
    """Whether `op` does to codes just what it does to the numbers that they stand for."""
    return has_trait(op, SelectsElements) and has_trait(op, KeepsCodes)


def picks_elements(op: object) -> bool:
    """Whether `op` only moves or chooses elements, and so commutes with a monotone function."""
    return is_transparent(op) and len(op.operands) == 1
