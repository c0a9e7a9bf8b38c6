"""Whether a runtime computes an op as the program does."""

import math

import numpy as np
from xdsl.ir import Block

from qdialect.builder import Tensor, building, constant
from qdialect.ir import dtypes, types
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import OpenSizeError
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import ReduceSumOp
from qdialect.profiles.profile import PROFILES

_EXACT_FORMULAS = {
    *("q.cast", "q.ceil", "q.floor", "q.leaky_relu", "q.max_pool", "q.prelu", "q.recip"),
    *("q.relu", "q.squared_difference"),
}
"""The float ops that are no primitives, and that any runtime rounds correctly all the same."""

_MAX_INPUTS = 1 << 16


def difference(op: QOp, runtime: str) -> str | None:
    """Why the kernel of `runtime` may give other bits, as the end of "..., as"."""
    if not isinstance(op, ProfiledOp) or not op.is_quantized:
        is_exact = op.is_primitive and not isinstance(op, ProductOp | ReduceSumOp)
        if op.dtype not in dtypes.FLOATS or is_exact or op.name in _EXACT_FORMULAS:
            return None
        return "it sums and approximates floats in its own way"
    theirs = op.clone()
    theirs.profile = ProfileAttr(runtime)
    try:
        source, steps = _expansion(theirs)
        if not PROFILES[runtime].is_modelled_by(source, op.name):
            return "no checked recipe says how it computes this op"
        if op.profile.data == runtime or steps.is_structurally_equivalent(_expansion(op)[1]):
            return None
        own, other = all_results(op), all_results(theirs)
        if own is not None and other is not None and np.array_equal(own, other):
            return None
    except OpenSizeError:
        if op.profile.data == runtime:
            return None
    finally:
        theirs.drop_all_references()
    return f"it rounds this op unlike the profile {op.profile.data}"


def _expansion(op: ProfiledOp) -> tuple[str, Block]:
    """The profile whose recipe takes `op`, and the primitives that it builds."""
    block = Block(arg_types=op.operand_types)
    with building(block.add_op, op, primitives_only=True):
        operands = [Tensor(argument) for argument in block.args]
        # A known bias can show that a sum fits in 32 bits, so that wrapping changes nothing.
        if isinstance(op, ProductOp) and op.bias and (known := constant_of(op.bias)) is not None:
            operands[op.operands.index(op.bias)] = constant(known, types.element_of(op.bias.type))
        return op.apply_recipe(operands)[0], block


def all_results(op: QOp) -> Array | None:
    """The result for every combination of codes, if `op` is element-wise and they are few."""
    grids = map(types.quantization_of, (*op.operand_types, *op.result_types))
    if not isinstance(op, ElementwiseOp) or any(g and not g.is_per_tensor for g in grids):
        return None
    arrays: list[Array] = []
    for value in op.operands:
        known, dtype = constant_of(value), types.dtype_of(value.type)
        if known is not None and known.size == 1:
            arrays.append(known.ravel())
        elif dtype in dtypes.INTEGERS and dtype.itemsize <= 2:
            arrays.append(dtypes.domain(dtype))
        else:
            return None
    if math.prod(map(len, arrays)) > _MAX_INPUTS:
        return None
    return op.compute([grid.ravel() for grid in np.meshgrid(*arrays)])[0]


def kept_codes(op: QOp) -> tuple[int, int] | None:
    """For a clamp or a relu that leaves its grid as it is: the least and the greatest result."""
    [x, *bounds], result = op.operands, op.result
    is_plain = all((array := constant_of(b)) is not None and array.size == 1 for b in bounds)
    if op.name not in ("q.clamp", "q.relu") or x.type != result.type or not is_plain:
        return None
    if not op.is_quantized or (codes := all_results(op)) is None:
        return None
    return int(codes.min()), int(codes.max())
