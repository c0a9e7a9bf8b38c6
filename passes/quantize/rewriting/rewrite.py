"""Builds the quantized form of a float program, op by op. The original stays as it was."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building, placed
from qdialect.ir import program
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array, bits
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import QuantizedType, element_of, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import RealOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.interfaces import ClampLike
from qdialect.ops.movement import PadOp
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import ArgmaxOp
from qdialect.passes.quantize.calibration.moments import Moments
from qdialect.passes.quantize.calibration.ranges import Ranges
from qdialect.passes.quantize.rewriting import float_products, grids
from qdialect.passes.quantize.rewriting.weights import Weights, quantize_weights
from qdialect.passes.quantize.scheme.formats import NumberFormat, activation_format
from qdialect.passes.quantize.scheme.names import is_float
from qdialect.passes.quantize.scheme.plan import Plan, selects_elements
from qdialect.profiles.profile import PROFILES


class Rewriter:
    """Builds each op again on what stands for its operands, in its quantized form if it has one."""

    def __init__(
        self, plan: Plan, ranges: Ranges, moments: Mapping[Operation, Moments] | None = None
    ) -> None:
        self.plan, self.ranges, self.moments = plan, ranges, moments or {}
        self.replacements: dict[SSAValue, Tensor] = {}
        """What stands for each value of the original: codes, or the same type as before."""

    def build(self) -> ModuleOp:
        """The quantized program, with all `replacements` in it, also those that nothing uses."""
        plan, old = self.plan, self.plan.function.body.block
        block = Block(arg_types=old.arg_types)
        with building(block.add_op):
            for argument, new in zip(old.args, block.args):
                new.name_hint = argument.name_hint
                self.replacements[argument] = Tensor(new)
                if is_float(argument) and plan.scheme.takes_codes:
                    self.replacements[argument] = self._codes(argument)
            for op in old.ops:
                if isinstance(op, QOp):
                    try:
                        with building(block.add_op, op):
                            self.replacements[op.result] = self._rebuilt(op)
                    except Error as error:
                        raise error_at(op, error) from None
                    self.replacements[op.result].value.name_hint = op.result.name_hint
            returned = program.returned(plan.function)
            if plan.scheme.gives_codes:
                self.replacements.update({v: self._codes(v) for v in returned if is_float(v)})
            results = [placed(self._real(value)) for value in returned]
        assert old.last_op is not None
        block.add_op(old.last_op.clone(dict(zip(returned, results))))
        function = plan.function.clone_without_regions()
        Region(block).move_blocks(function.body)
        ops = [function if op is plan.function else op.clone() for op in plan.module.ops]
        return ModuleOp(ops, dict(plan.module.attributes))

    def _rebuilt(self, op: QOp) -> Tensor:
        element = element_of(op.result.type)
        if constant_of(op.result) is not None:
            return q.constant(constant_of(op.result), element)
        arrays = [array for v in op.operands if (array := self._constant(v)) is not None]
        if len(arrays) == len(op.operands) and None not in shape_of(op.result.type):
            return q.constant(op.compute(arrays)[0], element)
        if op in self.plan.precisions and (result := self._quantized(op)) is not None:
            return result
        return op.like(*map(self._real, op.operands), to=element)

    def _quantized(self, op: QOp) -> Tensor | None:
        """The quantized form of `op`, if it is to have one."""
        if self.plan.works_on_codes(op):
            # On floats, choosing elements loses nothing, so that is no reason to quantize.
            only_chooses = selects_elements(op) or isinstance(op, ArgmaxOp)
            return None if only_chooses and not self.has_codes(op) else self.on_codes(op)
        if isinstance(op, ProductOp) and self.plan.may_quantize(op):
            return self._float_product(op)
        if isinstance(op, GatherOp) and op in self.plan.tables - self.plan.kept:
            return self._rows_of_table(op)
        return None

    def has_codes(self, op: QOp) -> bool:
        return any(quantization_of(self.replacements[value].element) for value in _inputs(op))

    def keeps_grid(self, op: QOp) -> bool:
        """Whether an op that chooses elements leaves them on the grid of its first operand."""
        fill = self._constant(op.operands[1]) if isinstance(op, PadOp) else None
        return len(op.operands) == 1 or (fill is not None and not fill.any())

    # Ops from codes to codes.

    def on_codes(self, op: QOp) -> Tensor | None:
        """`op` on codes, if it has such a form."""
        if isinstance(op, ArgmaxOp):
            return op.like(self.replacements[op.input], to=op.dtype)
        if selects_elements(op):
            return self._selection(op)
        if isinstance(op, ProductOp):
            return self._product(op)
        if isinstance(op, RealOp) and all(map(self._is_finite, op.operands)):
            return self._real_op(op)
        return None

    def _selection(self, op: QOp) -> Tensor:
        first, profile = self.replacements[op.operands[0]], self.plan.profile
        to = first.element if self.keeps_grid(op) else self._grid(op.result)
        assert isinstance(to, QuantizedType)
        inputs = [self._codes_on(value, to) for value in _inputs(op)]
        if op.has_trait(ClampLike):
            bounds: list[Any] = [*map(self._real, op.operands[1:])] or [0.0]
            return q.clamp(inputs[0], *bounds, profile=profile)
        return op.like(*inputs, profile=profile if isinstance(op, ProfiledOp) else None)

    def _real_op(self, op: RealOp) -> Tensor:
        inputs = [self._codes(value, reader=op) for value in op.operands]
        format, profile = self.plan.format_of(op.result), self.plan.profile
        recipes = (candidate.recipes for candidate, _ in PROFILES[profile].candidates(op.name))
        has_own_kernel = any(op.name in table for table in recipes)
        if op.name in grids.SQUASHING_OPS:
            # A runtime's own kernel gives codes on one grid, whatever the type says.
            usual = activation_format(bits(inputs[0].dtype), symmetric=None, power_of_two=False)
            given = grids.fixed_grid(op.name, usual if has_own_kernel else format)
            codes = op.like(*inputs, to=given, profile=profile)
            to = grids.fixed_grid(op.name, format)
            return codes if to == given else q.quantize(codes, to, profile=profile)
        # A runtime's own kernel may average codes and read no scale.
        keeps_grid = has_own_kernel and isinstance(op, AveragePoolOp)
        return op.like(*inputs, to=None if keeps_grid else self._grid(op.result), profile=profile)

    def _product(self, op: ProductOp) -> Tensor | None:
        bias = None if op.bias is None else self._constant(op.bias)
        if op.bias is not None and bias is None:
            return None
        if bias is not None and not np.isfinite(bias).all():
            raise Error("the bias holds NaN or infinity")
        x, to = self._codes(op.input, reader=op), self._grid(op.result)
        weights = self._weights(op, 0 if bias is None else grids.least_weight_scales(bias, x))
        if weights is None:
            w = self._codes(op.weights, reader=op)
        elif weights.suits_integer_product:
            w, bias = weights.constant(), _corrected(bias, weights)
        else:
            real = float_products.weight_only(
                op, q.dequantize(x, profile=self.plan.profile), weights
            )
            return q.quantize(self._plus_bias(real, op, weights), to, profile=self.plan.profile)
        addends = [] if bias is None else [grids.bias_codes(bias, x, w)]
        return op.like(x, w, *addends, to=to, profile=self.plan.profile)

    # Ops with quantized weights and float results.

    def _float_product(self, op: ProductOp) -> Tensor | None:
        if (weights := self._weights(op)) is None:
            return None
        x, precision = self._real(op.input), self.plan.precisions[op]
        if precision.activations == "dynamic":
            return self._plus_bias(float_products.dynamic(op, x, weights), op, weights)
        if precision.activations == "static":
            # No op computes on small floats, so the input is only rounded to them.
            x = q.dequantize(q.quantize(x, self._grid(op.input, precision.activation_format)))
        return self._plus_bias(float_products.weight_only(op, x, weights), op, weights)

    def _rows_of_table(self, op: GatherOp) -> Tensor | None:
        table, is_of_rows = self._constant(op.input), op.props.axis == op.props.batch_axes == 0
        if table is None or not (
            is_float(op.input) and table.size and table.ndim == 2 and is_of_rows
        ):
            return None
        weights = quantize_weights(table, 0, self.plan.precisions[op])
        return float_products.rows_of_table(op, self.replacements[op.indices], weights)

    def _weights(self, op: ProductOp, least_scales: Array | float = 0) -> Weights | None:
        """`None` if the second factor is computed."""
        if (tensor := self._constant(op.weights)) is None or not tensor.size:
            return None
        axis, precision = op.channel_axis(tensor.ndim), self.plan.precisions[op]
        return quantize_weights(tensor, axis, precision, self.moments.get(op), least_scales)

    def _plus_bias(self, sums: Tensor, op: ProductOp, weights: Weights) -> Tensor:
        if op.bias is not None and self._constant(op.bias) is None:
            sums += self._real(op.bias)
        bias = _corrected(None if op.bias is None else self._constant(op.bias), weights)
        return sums if bias is None else sums + bias

    # What stands for a value of the original.

    def _constant(self, value: SSAValue) -> Array | None:
        return self.replacements[value].constant if value in self.replacements else None

    def _is_finite(self, value: SSAValue) -> bool:
        return (array := self._constant(value)) is None or bool(np.isfinite(array).all())

    def _grid(self, value: SSAValue, format: NumberFormat | None = None) -> QuantizedType:
        """Spends no codes on values that the only user, such as a relu, would drop."""
        format = format or self.plan.format_of(value)
        if (array := self._constant(value)) is not None:
            ends = float(array.min(initial=0)), float(array.max(initial=0))
            return grids.activation_grid(ends, format)
        while (user := self.plan.only_selecting_user(value)) is not None:
            value = user.result
        return grids.activation_grid(self.ranges(self.plan.names[value], format), format)

    def _codes(self, value: SSAValue, reader: QOp | None = None) -> Tensor:
        """`value` on the grid that it has, unless it has none or that is too wide for `reader`."""
        format = None if reader is None else self.plan.precisions[reader].activation_format
        grid = quantization_of(self.replacements[value].element)
        if grid is not None and (format is None or grid.width <= format.width):
            return self.replacements[value]
        return self._codes_on(value, self._grid(value, format))

    def _codes_on(self, value: SSAValue, to: QuantizedType) -> Tensor:
        replacement = self.replacements[value]
        if replacement.element == to:
            return replacement
        if replacement.constant is not None:
            return grids.constant_codes(replacement.constant, to)
        return q.quantize(replacement, to, profile=self.plan.profile)

    def _real(self, value: SSAValue) -> Tensor:
        """`value` in the type that it had."""
        replacement = self.replacements[value]
        is_same = replacement.element == element_of(value.type)
        return replacement if is_same else q.dequantize(replacement, profile=self.plan.profile)


def _inputs(op: QOp) -> list[SSAValue]:
    """The operands that are codes in the quantized form of `op`."""
    return list(op.operands[: 1 if op.has_trait(ClampLike) else None])


def _corrected(bias: Array | None, weights: Weights) -> Array | None:
    if weights.bias_correction is None:
        return bias
    return weights.bias_correction if bias is None else bias + weights.bias_correction
