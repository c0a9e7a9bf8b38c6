"""Chooses between int8 and uint8 codes, so that ONNX Runtime runs its integer kernels.

On x86 it fuses a convolution only if the activations are uint8. Moving codes and their zero point
by 128 changes no real value. It does change how some kernels round, and those keep int8.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from xdsl.ir import Attribute, Block, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.exporters.arithmetic import all_results
from qdialect.exporters.writer import is_only_returned
from qdialect.ir.dtypes import F32, I8, I32, U8
from qdialect.ir.types import QuantizedType, element_of, quantization_of, shape_of
from qdialect.ops.arithmetic import AddOp, MulOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp, StorageCastOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import MeanOp

FUSED = AddOp | MulOp | ProductOp | AveragePoolOp | MeanOp | SoftmaxOp
"""The ops for which ONNX Runtime has kernels on codes that round unlike the floats."""


def _unsigned(type: Attribute) -> Attribute:
    """The element type, with uint8 codes for int8 ones that have one scale."""
    grid = quantization_of(type)
    if grid is None or grid.storage != I8 or not grid.is_per_tensor or grid.expressed != F32:
        return element_of(type)
    low, high, zero_point = (code + 128 for code in (grid.minimum, grid.maximum, *grid.zero_points))
    return QuantizedType(
        replace(grid, storage=U8, minimum=low, maximum=high, zero_points=(zero_point,))
    )


def _unsigned_source(value: SSAValue) -> SSAValue | None:
    """The uint8 codes that `value` was moved from, if it was."""
    op, wanted = value.owner, _unsigned(value.type)
    is_moved = isinstance(op, QuantizeOp) and element_of(op.operands[0].type) == wanted
    return op.operands[0] if isinstance(op, QuantizeOp) and is_moved and op.dtype == I8 else None


def _as_unsigned(value: SSAValue) -> Tensor:
    if (source := _unsigned_source(value)) is not None:
        return Tensor(source)
    x, to = Tensor(value), _unsigned(value.type)
    if to == x.element:
        return x
    return q.quantize(x, to) if x.constant is None else q.constant(x.constant.astype(I32) + 128, to)


def _on_unsigned(op: QOp) -> Tensor:
    """Builds `op` on uint8 codes. Constant weights stay as they are."""
    operands = [
        Tensor(value)
        if isinstance(op, ProductOp) and position == 1 and Tensor(value).constant is not None
        else _as_unsigned(value)
        for position, value in enumerate(op.operands)
    ]
    return op.like(*operands, to=_unsigned(op.result.type))


def _rounds_alike(op: QOp) -> bool:
    """Whether the kernel for uint8 gives the same results, 128 higher."""
    if isinstance(op, AveragePoolOp):
        return op.props.window == shape_of(op.operands[0].type)[1:-1] and not np.any(op.paddings)
    if not isinstance(op, AddOp | MulOp):
        return True
    block = Block()
    with building(block.add_op, op):
        moved = _on_unsigned(op).value.owner
    assert isinstance(moved, QOp)
    ours, theirs = all_results(op), all_results(moved)
    for trial in block.ops:
        trial.drop_all_references()
    offset = 128 * (op.dtype == I8)
    return (
        ours is not None
        and theirs is not None
        and np.array_equal(ours.astype(I32) + offset, theirs)
    )


def for_onnxruntime(op: QOp, differs: Callable[[str], None]) -> Tensor | None:
    """Builds `op` on uint8 codes if that is better. `differs` is told if it will not be fused."""
    result = op.result
    sides = [value for value in (*op.operands, result) if quantization_of(value.type)]
    is_fused = isinstance(op, FUSED) and op.is_quantized
    if isinstance(op, FUSED) and (reason := _obstacle(op)):
        differs(reason)
    if isinstance(op, StorageCastOp) or all(_unsigned(v.type) == element_of(v.type) for v in sides):
        return None
    is_fed = any(_unsigned_source(value) is not None for value in op.operands)
    if isinstance(op, AddOp | MulOp | AveragePoolOp):
        is_mixed = len({Tensor(value).dtype for value in sides}) > 1
        # With `session.x64quantprecision`, ONNX Runtime makes an int8 constant uint8.
        is_mixed |= any(Tensor(value).constant is not None for value in op.inputs)
        if not is_mixed and not is_fed and is_only_returned(result):
            return None
        if not _rounds_alike(op):
            if not is_mixed:
                return None
            differs("it has to run this op on uint8 codes, which round otherwise")
    elif not (is_fused or is_fed or (isinstance(op, QuantizeOp) and not is_only_returned(result))):
        return None
    codes, element = _on_unsigned(op), element_of(result.type)
    return codes if codes.element == element else q.quantize(codes, element)


def _obstacle(op: ProfiledOp) -> str | None:
    if not op.is_quantized:
        is_between = all(isinstance(value.owner, DequantizeOp) for value in op.operands) and any(
            isinstance(use.operation, QuantizeOp) for use in op.result.uses
        )
        return "it fuses this float op with the quantize after it" if is_between else None
    weights = op.inputs[1:2] if isinstance(op, ProductOp) else []
    for value in (*op.inputs[:2], *op.results):
        grid = quantization_of(value.type)
        is_usable = grid and grid.storage in (I8, U8) and grid.expressed == F32
        if not (grid and is_usable and (grid.is_per_tensor or value in weights)):
            return "it has a kernel only for 8-bit codes with constant float32 scales"
    if isinstance(op, ProductOp) and op.inputs[2:] and Tensor(op.inputs[2]).dtype != I32:
        return "it has a kernel only for an int32 bias"
    return None
