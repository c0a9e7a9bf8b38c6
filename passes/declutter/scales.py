"""The rule that moves constant run-time scales into types."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, constant_of, constants_of, with_parameters
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import QuantizedType, Shape, dtype_of, element_of, quantized, shape_of
from qdialect.ops.base import ProfiledOp, is_valid_scale
from qdialect.ops.casts import BAD_SCALE
from qdialect.ops.elementwise import ElementwiseOp, broadcast_shape
from qdialect.passes.rules import Rule


def as_type(storage: DType, parameters: list[Array] | None, shape: Shape) -> QuantizedType | None:
    """The type with this scale and zero point, if they vary along one axis of `shape` at most."""
    if not parameters or any(a.ndim > len(shape) or not a.size for a in parameters):
        return None
    scale, zero_point = np.broadcast_arrays(*[*parameters, np.array(0)][:2])
    varying = [(len(shape) - scale.ndim + a, n) for a, n in enumerate(scale.shape) if n != 1]
    if len(varying) > 1 or any(shape[axis] != size for axis, size in varying):
        return None
    layout = [size for _, size in varying]
    return quantized(
        storage,
        scale.reshape(layout),
        zero_point.astype(dtypes.I64).reshape(layout),
        axis=varying[0][0] if varying else None,
        expressed=scale.dtype,
    )


class ScalesToTypes(Rule[ProfiledOp]):
    """`f(x[scale, zero_point])` is `f` of a quantized type, between storage casts.

    It holds for constants that vary along one static axis at most, and do not broadcast `x`.
    """

    def rewrite(self, op: ProfiledOp, rewriter: PatternRewriter) -> Tensor | None:
        if not op.has_run_time_scales:
            return None
        *groups, last = op.grouped(op.operands)
        sides = [*groups, [op.result, *last]]
        for side in sides:
            if side[1:] and constant_of(side[1]) is not None and not is_valid_scale(side[1]):
                raise Error(BAD_SCALE)
        shapes = [shape_of(side[0].type) for side in sides]
        if isinstance(op, ElementwiseOp):
            shapes[-1] = broadcast_shape(shapes[:-1], shapes[:-1])
        found = [
            as_type(dtype_of(codes.type), constants_of(parameters), shape)
            for (codes, *parameters), shape in zip(sides, shapes)
        ]
        if shapes[-1] != shape_of(op.result.type):
            found[-1] = None
        if not any(found):
            return None
        inputs = [
            q.storage_cast(codes, element) if element else with_parameters(codes, parameters)
            for (codes, *parameters), element in zip(groups, found)
        ]
        stated = element_of(op.result.type)
        to = with_parameters(stated, last) if found[-1] is None else found[-1]
        return q.storage_cast(op.on_inputs(*inputs, to=to), stated)
