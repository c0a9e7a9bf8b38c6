"""What ONNX Runtime 1.32's optimizer does with Q/DQ groups on a CPU.

A session's `optimized_model_filepath` shows the outcome for any one model.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import F32, I8, I32, U8, Array, DType
from qdialect.ir.locations import node_of
from qdialect.ir.types import (
    Quantization,
    QuantizedType,
    dtype_of,
    quantization_of,
    quantized,
    shape_of,
)
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import AddOp, ClampOp, MulOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.movement import MovementOp, ReshapeOp, SliceOp, TransposeOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp, MaxPoolOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.ops.reductions import MeanOp
from qdialect.profiles.byte_pairs import saturates_pairs, sum_in_pairs
from qdialect.profiles.fusion import (
    VECTOR_SCALE,
    Fusion,
    Group,
    operator_of,
    source_of,
    users_of,
)
from qdialect.profiles.grid import Grid

_OWN_ARITHMETIC = AddOp | MulOp | ProductOp | AveragePoolOp | MeanOp | SoftmaxOp
"""The ops whose kernels round unlike the floats. Any other has the same bits, fused or not."""

_FUSED_OPERATORS = (
    *(None, "Add", "Mul", "Conv", "MatMul", "Gemm"),
    *("AveragePool", "GlobalAveragePool", "Softmax"),
)
"""Other operators are made of those ops too, but ONNX Runtime runs them in float."""

_OPAQUE_OPERATORS = (
    *("Flatten", "Split", "Pad", "Gather", "Tile", "Expand", "Resize", "Einsum"),
    *("DepthToSpace", "SpaceToDepth"),
)
"""They become reshapes and slices too, but ONNX Runtime moves no scale across them."""


class OnnxRuntimeFusion(Fusion):
    JOINS_BIAS: ClassVar = True
    TRUSTS_BIAS_SCALE: ClassVar = True
    MINDS_SPELLING: ClassVar = True

    def carries(self, op: QOp) -> bool:
        source = source_of(op.operands[0])
        if source is None or constant_of(source.operands[0]) is None:
            return _passes_scales(op)
        # Dequantized constants are only transposed. A product's own reshapes are no operators.
        return isinstance(op, TransposeOp) or operator_of(op) in ("Gemm", "MatMul")

    def objection(self, group: Group) -> str | None:
        op = group.op
        if not isinstance(op, _OWN_ARITHMETIC):
            return None
        if operator_of(op) not in _FUSED_OPERATORS:
            return f"ONNX Runtime has no kernel for a {operator_of(op)} of codes"
        reason = self._obstacle_on_the_way(group) or _type_obstacle(op, group.quantize)
        if reason is None and isinstance(op, ProductOp):
            reason = _bias_obstacle(op)
        return reason and f"ONNX Runtime does not fuse it {reason}"

    def _obstacle_on_the_way(self, group: Group) -> str | None:
        if any(len(users_of(op)) > 1 for op in (group.op, *group.steps)):
            return "when its result has a second user"
        is_clamp_ahead = False
        for step in reversed(_outside_the_node(group)):
            if isinstance(step, ClampOp | ReluOp):
                if not _changes_no_code(step, group.quantize):
                    return "across a Relu or a Clip that changes codes"
                is_clamp_ahead = True
            # Idle clamps are dropped only after scales have moved, but transposes pass them.
            elif not self.carries(step) or (is_clamp_ahead and operator_of(step) != "Transpose"):
                return f"across {operator_of(step) or step.name}"
        return None

    def float_product(self, op: ProductOp) -> Tensor | None:
        """MatMulIntegerToFloat, and QGemm without a result scale: an integer sum, scaled once."""
        if isinstance(op, ConvOp) or operator_of(op) not in _FUSED_OPERATORS:
            return None
        if _type_obstacle(op, None) or _bias_obstacle(op):
            return None
        sources = [source for value in op.inputs if (source := source_of(value))]
        stored = [Tensor(source.operands[0]) for source in sources]
        grids = [grid for codes in stored if (grid := quantization_of(codes.element))]
        if len(grids) < len(op.inputs) or _has_other_fate(op):
            return None
        x, w, *bias = (
            Grid.of_type(grid, codes.shape).holding(q.storage_cast(codes))
            for grid, codes in zip(grids, stored)
        )
        in_pairs = saturates_pairs(sources[0].profile.data, x.dtype, w.dtype)
        add_up = sum_in_pairs if in_pairs else ProductOp.accumulate
        total = add_up(op, x, w, *(each.codes for each in bias))
        return total.to(F32) * (x.scale * op.channel_scales(w))

    def merged_grid(self, first: Quantization, second: Quantization) -> QuantizedType | None:
        """The grid that spans what both of them can hold."""
        grids, storage = (first, second), first.storage
        if storage != second.storage or dtypes.bits(storage) not in (8, 16):
            return None
        if not all(grid.is_per_tensor and grid.expressed == F32 for grid in grids):
            return None
        if first == second:
            return QuantizedType(first)
        least, greatest = dtypes.limits(storage)
        low = max(F32.type(least - grid.zero_points[0]) * grid.scale for grid in grids)
        high = min(F32.type(greatest - grid.zero_points[0]) * grid.scale for grid in grids)
        scale = (high - low) / F32.type(greatest - least)
        if not 0 < scale < np.inf:
            return None
        zero_point = float(F32.type(least) - low / scale)
        half_away = np.copysign(np.floor(abs(zero_point) + 0.5), zero_point)
        return quantized(storage, scale, int(half_away))

    def weight_grid(self, op: ProductOp, weights: Array) -> QuantizedType | None:
        """An int8 grid over the range of a Conv's or a Gemm's weights, zero included."""
        is_bias_plain = all(constant_of(bias) is not None for bias in op.inputs[2:])
        if operator_of(op) == "MatMul" or weights.dtype != F32 or not is_bias_plain:
            return None
        low, high = weights.min(initial=0), weights.max(initial=0)
        scale = (high - low) / F32.type(255) if high != low else F32.type(1)
        if not 0 < scale < np.inf:
            return None
        return quantized(I8, scale, int(np.rint(np.clip(-128 - low / scale, -128, 127))))


def _passes_scales(op: Operation) -> bool:
    is_simple = isinstance(op, ReshapeOp | TransposeOp | SliceOp | MaxPoolOp)
    return is_simple and operator_of(op) not in _OPAQUE_OPERATORS


def _outside_the_node(group: Group) -> Sequence[QOp]:
    """The steps, less the changes of layout that belong to the op's own operator."""
    node = node_of(group.op)
    return [step for step in group.steps if node is None or node_of(step) != node]


def _changes_no_code(clamp: ClampOp | ReluOp, quantize: QuantizeOp) -> bool:
    grid = quantization_of(quantize.result.type)
    bounds = [*map(constant_of, clamp.operands[1:])] or [np.array(0), np.array(np.inf)]
    known = [bound.astype(F32) for bound in bounds if bound is not None and bound.size == 1]
    if grid is None or not grid.is_per_tensor or len(known) < 2:
        return False
    with np.errstate(over="ignore"):
        low, high = (np.rint(bound / grid.scale) + grid.zero_points[0] for bound in known)
    return bool(low <= grid.minimum and high >= grid.maximum)


def _byte_type(cast: QuantizeOp | DequantizeOp | None, *, per_axis: bool = False) -> DType | None:
    """The type of the codes, if they have 8 bits and one float32 scale, or one for each channel."""
    if cast is None:
        return None
    codes = cast.result if isinstance(cast, QuantizeOp) else cast.operands[0]
    grid, parameters = quantization_of(codes.type), cast.operands[1:]
    varies = not grid.is_per_tensor if grid else any(shape_of(p.type) for p in parameters)
    is_usable = F32 in cast.real_dtypes() and (per_axis or not varies)
    return dtype if is_usable and (dtype := dtype_of(codes.type)) in (I8, U8) else None


def _type_obstacle(op: QOp, quantize: QuantizeOp | None) -> str | None:
    is_product = isinstance(op, ProductOp)
    activations = [source_of(value) for value in (op.inputs[:1] if is_product else op.inputs)]
    casts = [cast for cast in (*activations, quantize) if cast is not None]
    found = set(map(_byte_type, casts))
    weights = _byte_type(source_of(op.inputs[1]), per_axis=True) if is_product else I8
    if None in found or weights is None:
        return "without 8-bit codes and one float32 scale for each activation"
    if len(found) > 1 or (found == {I8} and weights == U8):
        return "when it mixes int8 and uint8"
    if isinstance(op, AddOp | MulOp) and any(VECTOR_SCALE in cast.attributes for cast in casts):
        return "when a scale is a vector"
    return None


def _bias_obstacle(op: ProductOp) -> str | None:
    if not op.inputs[2:] or (source := source_of(op.inputs[2])) is None:
        return None
    if dtype_of(source.operands[0].type) != I32:
        return "when its bias is not int32"
    x, w, bias = map(_grid_of, op.inputs)
    # Only a convolution has its bias checked, and only roughly.
    if not (isinstance(op, ConvOp) and x and w and bias):
        return None
    is_in_units = np.allclose(bias.scale, x.scale * w.scale, rtol=1e-2, atol=1e-6)
    if any(bias.zero_points) or not is_in_units:
        return "when its bias is not in units of the product of the scales"
    return None


def _grid_of(value: SSAValue) -> Quantization | None:
    source = source_of(value)
    return None if source is None else quantization_of(source.operands[0].type)


def _has_other_fate(op: ProductOp) -> bool:
    """Whether what follows `op` claims it, and so keeps it from a kernel with a float result."""
    users, node = users_of(op), node_of(op)
    if operator_of(op) != "Gemm" and len(users) == 1:
        if isinstance(users[0], AddOp) and len(shape_of(op.inputs[1].type)) == 2:
            return True  # The two become a Gemm, which is left in float.
        if isinstance(users[0], ClampOp | ReluOp):
            return True
    if node and any(node_of(user) == node and not isinstance(user, MovementOp) for user in users):
        return True  # There is more to the Gemm, such as its alpha.
    while len(users) == 1 and (_passes_scales(users[0]) or isinstance(users[0], ClampOp | ReluOp)):
        users = users_of(users[0])
    return any(isinstance(user, QuantizeOp) for user in users)
