"""The rule that moves constant run-time scales into types."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, with_parameters
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of, constants_of
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import QuantizedType, Shape, dtype_of, element_of, quantized, shape_of
from qdialect.ops.casts import BAD_SCALE
from qdialect.ops.elementwise import ElementwiseOp, broadcast_shape
from qdialect.ops.profiled import ProfiledOp, is_valid_scale
from qdialect.passes.rules import Rule


def as_type(storage: DType, parameters: list[Array] | None, shape: Shape) -> QuantizedType | None:
    """The type with this scale and zero point, if they vary along one axis of `shape` at most."""
    if not parameters or any(a.ndim > len(shape) or not a.size for a in parameters):
        return None
    scale, zero_point = np.broadcast_arrays(parameters[0], parameters[1] if parameters[1:] else 0)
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
        for scale in op.run_time_scales:
            if constant_of(scale) is not None and not is_valid_scale(scale):
                raise Error(BAD_SCALE)
        *groups, result_parameters = op.grouped(op.operands)
        input_types = [
            as_type(dtype_of(codes.type), constants_of(parameters), shape_of(codes.type))
            for codes, *parameters in groups
        ]
        result_type = None
        if not _is_stretched_by_parameters(op):
            constants = constants_of(result_parameters)
            result_type = as_type(op.dtype, constants, shape_of(op.result.type))
        if result_type is None and not any(input_types):
            return None
        inputs = [
            q.storage_cast(codes, element) if element else with_parameters(codes, parameters)
            for (codes, *parameters), element in zip(groups, input_types)
        ]
        stated = element_of(op.result.type)
        to = with_parameters(stated, result_parameters) if result_type is None else result_type
        return q.storage_cast(op.on_inputs(*inputs, to=to), stated)


def _is_stretched_by_parameters(op: ProfiledOp) -> bool:
    """Whether scales or zero points broadcast the result to a larger shape than the inputs do."""
    shapes = [shape_of(value.type) for value in op.inputs]
    is_elementwise = isinstance(op, ElementwiseOp)
    return is_elementwise and broadcast_shape(shapes, shapes) != shape_of(op.result.type)
