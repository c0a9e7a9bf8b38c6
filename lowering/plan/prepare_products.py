"""`q-prepare-products`: the operands that the machine's dot product takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import I8, I16, I32, I64, U8, Array, DType
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of, shape_of, static
from qdialect.lowering.interface import ATTRIBUTE
from qdialect.lowering.kernels import split_weights
from qdialect.lowering.kernels.dots import byte_input, weight_offset
from qdialect.lowering.machine import Machine
from qdialect.lowering.target_pass import TargetPass
from qdialect.ops.arithmetic import SubOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import CastOp
from qdialect.ops.movement import ReshapeOp, TransposeOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.analysis.ranges import integer_ranges
from qdialect.passes.editing import blocks_of, building_before, clean, computing, erase, redirect

PREPARED = "q.prepared"
"""Marks a function on which the pass has run."""


@dataclass(frozen=True)
class PrepareProductsPass(TargetPass):
    """Gives each legalized convolution and matmul the operands that the CPU's dot product takes.

    Constant weights are computed and narrowed. A constant zero point moves into the bias, so that
    the producer of the input stores bare codes. Padding becomes an op, so that no kernel checks
    bounds.
    """

    name = "q-prepare-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        prepare_products(op, self.target.machine)


def prepare_products(module: ModuleOp, machine: Machine) -> None:
    for function in module.ops:
        if isinstance(function, FuncOp) and ATTRIBUTE not in function.attributes:
            function.attributes[PREPARED] = UnitAttr()
    for block in blocks_of(module):
        _drop_plain_accumulators(block)
        for conv in [op for op in block.ops if isinstance(op, ConvOp) and op.is_primitive]:
            _skip_unread_pixels(conv)
    fixed: dict[Operation, int] = {}
    for position, op in enumerate(module.walk()):
        if isinstance(op, QOp) and all(operand.owner in fixed for operand in op.operands):
            fixed[op] = position
    for block in reversed(blocks_of(module)):
        products = [op for op in block.ops if isinstance(op, ProductOp) and op.is_primitive]
        if not products:
            continue
        ranges = integer_ranges(block)
        for op in reversed(products):
            with building_before(op):
                operands = [_computed(value, fixed) for value in op.operands]
                redirect(op.result, _prepared(op, operands, ranges, machine).value)
            erase(op)
        clean(block)


def _drop_plain_accumulators(block: Block) -> None:
    """Where the order of the terms cannot show, the usual kernels give the sum."""
    modelled = [op for op in block.ops if isinstance(op, ProductOp) and op.accumulator]
    ranges = integer_ranges(block) if modelled else {}
    for op in reversed(modelled):
        with building_before(op):
            exact = op.exact_range(*(ranges[operand] for operand in op.operands))
            if (plain := _from_exact_sum(op, exact or Interval.of_dtype(I64))) is None:
                continue
            redirect(op.result, plain.value)
        erase(op)


def _from_exact_sum(op: ProductOp, exact: Interval) -> Tensor | None:
    accumulator: Accumulator = op.props.accumulator
    x, w, *bias = map(Tensor, op.operands)
    # A register that spills holds parts of the sum without the bias. Each is the difference of two
    # running sums, so it lies in the difference of their intervals.
    held = exact if accumulator.spill is None or not bias else exact - exact
    if held.within(accumulator.range):
        return op.like(x, w, *bias, to=op.dtype, accumulator=None)
    if accumulator.depends_on_order:
        return None
    wide = I32 if exact.signed_bits <= 32 and op.dtype == I32 else I64
    total = op.like(x, w, *(b.to(wide) for b in bias), to=wide, accumulator=None)
    if accumulator.saturates:
        return q.clamp(total, accumulator.range.low, accumulator.range.high).to(op.dtype)
    unused = dtypes.bits(wide) - accumulator.bits
    return ((total << unused) >> unused).to(op.dtype)


def _skip_unread_pixels(op: ConvOp) -> None:
    """A strided pointwise layer reads few of an argument's pixels, so only those are converted."""
    x, w, *bias = map(Tensor, op.operands)
    strides = op.props.strides or []
    if set(w.shape[1:-1]) != {1} or max(strides, default=1) == 1 or any(op.props.padding or []):
        return
    with building_before(op):
        peeled = _codes_and_zero_point(x, None)
        if peeled is None or not isinstance(peeled[0].value.owner, Block) or None in x.shape:
            return
        codes = q.slice(peeled[0], [slice(None), *(slice(None, None, n) for n in strides)])
        redirect(
            op.result,
            op.like(codes.to(x.dtype) - peeled[1], w, *bias, to=op.dtype, strides=None).value,
        )
    erase(op)


def _computed(value: SSAValue, fixed: Mapping[Operation, int]) -> Tensor:
    """`value` as a constant, however large, if it depends on no input."""
    if value.owner not in fixed or constant_of(value) is not None:
        return Tensor(value)
    return q.constant(evaluate_ops(computing([value], fixed), {}, [value])[0])


def _narrowest(x: Tensor, ranges: Mapping[SSAValue, Interval], *choices: DType) -> Tensor:
    known = ranges[x.value] if x.constant is None else Interval.of_array(x.constant)
    dtype = next((d for d in choices if known.within(Interval.of_dtype(d))), x.dtype)
    return x.to(dtype) if x.constant is None else q.constant(x.constant.astype(dtype))


def _codes_and_zero_point(x: Tensor, stored: DType | None) -> tuple[Tensor, int] | None:
    """If `x` is bytes less a constant, as a recipe centres them; as `stored`, if that is given.

    Through a reshape or a transpose, the bytes before it are converted: the kernel that computes
    them then stores the right type at once.
    """
    value, zero_point = x.value, 0
    move = defined_by(value, ReshapeOp) or defined_by(value, TransposeOp)
    if move and not defined_by(move.operands[0], type(move)):
        inner = _codes_and_zero_point(Tensor(move.operands[0]), stored)
        return inner and (move.like(inner[0]), inner[1])
    if (sub := defined_by(value, SubOp)) and (given := constant_of(sub.operands[1])) is not None:
        if given.ndim or sub.dtype not in (I16, I32):
            return None
        value, zero_point = sub.operands[0], int(given)
    if (cast := defined_by(value, CastOp)) and cast.dtype in (I16, I32):
        value = cast.operands[0]
    if (dtype := dtype_of(value.type)) not in (I8, U8):
        return None
    is_code = Interval(zero_point, zero_point).within(Interval.of_dtype(dtype))
    return _as_bytes(Tensor(value), zero_point, stored or dtype) if is_code else None


def _as_bytes(codes: Tensor, zero_point: int, dtype: DType) -> tuple[Tensor, int]:
    if dtype == codes.dtype:
        return codes, zero_point
    step = 128 if dtype == U8 else -128
    return (codes.to(I16) + step).to(dtype), zero_point + step


def _is_depthwise(op: ProductOp, w: Tensor) -> bool:
    return isinstance(op, ConvOp) and op.groups.value.data > 1 and w.shape[-1] == 1


def _quickest_input(op: ProductOp, w: Tensor, machine: Machine) -> DType | None:
    """The type of input with which these weights can take the dot product of bytes, if any."""
    if machine.core.is_memory_scarce:
        return I8
    if w.constant is None:
        return None
    weights = Interval.of_array(w.constant)
    if w.dtype == I8 and (quickest := byte_input(machine, weights)):
        return quickest
    if _is_depthwise(op, w) or (w.constant.ndim != 2 and not isinstance(op, ConvOp)):
        return None
    if weight_offset(machine, weights):
        return byte_input(machine)
    rows = w.constant.reshape(len(w.constant), -1) if isinstance(op, ConvOp) else w.constant.T
    pixels = prod(size or 2 for size in shape_of(op.result.type)[:-1])
    return U8 if split_weights.is_quicker(machine, rows, pixels) else None


def _less_zero_points(
    op: ProductOp, x: Tensor, w: Tensor, bias: list[Tensor], machine: Machine
) -> Tensor | None:
    """`(x - z) @ w` as `x @ w - z * sum(w)`, for bytes `x` and a run-time `z` for each row."""
    sub = defined_by(x.value, SubOp)
    if isinstance(op, ConvOp) or w.constant is None or w.constant.ndim != 2 or sub is None:
        return None
    centered, zero_points = map(Tensor, sub.operands)
    codes, given = defined_by(centered.value, CastOp), defined_by(zero_points.value, CastOp)
    # The difference of two bytes cannot have wrapped.
    are_bytes = all(cast and cast.source in (I8, U8) for cast in (codes, given))
    is_per_row = zero_points.shape[-1:] in ((), (1,)) and centered.shape == x.shape
    if not (are_bytes and is_per_row and sub.dtype in (I16, I32) and op.dtype == I32):
        return None
    stored = _quickest_input(op, w, machine)
    if stored is None or (peeled := _codes_and_zero_point(centered, stored)) is None:
        return None
    column_sums = q.constant(w.constant.sum(0, I64).astype(I32))
    return op.like(peeled[0], w, *bias, to=I32) - (zero_points.to(I32) + peeled[1]) * column_sums


def _prepared(
    op: ProductOp, operands: list[Tensor], ranges: Mapping[SSAValue, Interval], machine: Machine
) -> Tensor:
    x, w, *bias = operands
    if x.dtype not in dtypes.INTEGERS:
        return _unpadded(op, x, w, bias, 0, op.dtype)
    given, w = w, _narrowest(w, ranges, I8, I16, I32)
    if op.accumulator is not None:
        return _unpadded(op, _narrowest(x, ranges, I16, I32), w, bias, 0, op.dtype)
    addend = bias[0].constant if bias else np.zeros((), op.dtype)
    is_matmul = not isinstance(op, ConvOp)
    if is_matmul and w.constant is None and (codes := _codes_and_zero_point(given, None)):
        return _with_stored_weights(op, _narrowest(x, ranges, I16, I32), *codes, bias)
    peeled = _codes_and_zero_point(x, _quickest_input(op, w, machine))
    is_batched = is_matmul and len(w.shape) > 2
    if peeled is None and (moved := _less_zero_points(op, x, w, bias, machine)) is not None:
        return moved
    if peeled is None or w.constant is None or addend is None or is_batched:
        return _unpadded(op, _narrowest(x, ranges, I16, I32), w, bias, 0, op.dtype)
    return _with_stored_input(op, *peeled, w, addend, ranges[op.result])


def _with_stored_weights(
    op: ProductOp, x: Tensor, w: Tensor, zero_point: int, bias: list[Tensor]
) -> Tensor:
    """`x @ (w - z)` is `x @ w - z * sum(x)`."""
    product = op.like(x, w, *bias, to=op.dtype)
    if not zero_point:
        return product
    return product - q.reduce_sum(x, -1, keep_axes=True, to=op.dtype) * zero_point


def _with_stored_input(
    op: ProductOp, x: Tensor, zero_point: int, w: Tensor, bias: Array, result: Interval
) -> Tensor:
    """`(x - z) @ w` is `x @ w - z * sum(w)`. The weights are constant, so that joins the bias."""
    assert w.constant is not None
    correction = -zero_point * w.constant.sum(op.summed_axes(len(w.shape)), I64).ravel()

    def product(addend: Array, to: DType) -> Tensor:
        return _unpadded(op, x, w, [q.constant(addend.astype(to))], zero_point, to).to(op.dtype)

    if result.signed_bits <= 32:
        return product(bias + correction, I32)
    if op.depth(w.shape) * 255 * Interval.of_array(w.constant).magnitude < 2**31:
        # Only the bias is too large, so it is added afterwards.
        return product(correction, I32) + bias
    return product(bias + correction, op.dtype)


def _unpadded(
    op: ProductOp, x: Tensor, w: Tensor, bias: list[Tensor], fill: int, to: DType
) -> Tensor:
    """`op` on these operands, with no padding or depth multiplier of its own."""
    if not isinstance(op, ConvOp):
        return op.like(x, w, *bias, to=to)
    groups, outputs = op.groups.value.data, static(w.shape)[0]
    if _is_depthwise(op, w) and outputs > groups:
        repeated = q.broadcast(q.reshape(x, [*x.shape, 1]), [*x.shape, outputs // groups])
        x, groups = q.reshape(repeated, [*x.shape[:-1], outputs]), outputs
    padded = q.pad(x, *op.paddings, np.array(fill, x.dtype))
    return op.like(padded, w, *bias, to=to, padding=None, groups=groups)
