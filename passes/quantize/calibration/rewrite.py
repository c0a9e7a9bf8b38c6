"""Builds the quantized form of a float program from the ranges of its tensors."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building, constant_of, placed
from qdialect.ir import program
from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import F64, Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.io_types import IODataType, IOTypeLike
from qdialect.ir.locations import node_of
from qdialect.ir.types import QuantizedType, element_of, quantization_of, shape_of
from qdialect.ops.base import ProfiledOp, QOp
from qdialect.ops.elementwise import RealOp
from qdialect.ops.interfaces import ClampLike, SelectsElements
from qdialect.ops.movement import PadOp
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.products import ProductOp
from qdialect.ops.reductions import ArgmaxOp
from qdialect.passes.boundary import change_boundary
from qdialect.passes.editing import clean
from qdialect.passes.quantize.calibration import grids
from qdialect.passes.quantize.calibration.histogram import Range
from qdialect.passes.quantize.calibration.names import (
    is_float,
    selected_ops,
    shown_in_results,
    tensor_names,
)
from qdialect.passes.quantize.calibration.ranges_file import Calibration
from qdialect.profiles.profile import DEFAULT_PROFILE, PROFILES


@dataclass(frozen=True)
class Scheme:
    """What a quantized program should look like."""

    activation_bits: int = 8
    weight_bits: int = 8
    per_channel: bool = True
    keep_float: Iterable[str | int] | str | int = ()
    profile: str | None = None
    input_type: IOTypeLike | None = None
    output_type: IOTypeLike | None = None

    def __post_init__(self) -> None:
        if self.activation_bits not in (8, 16):
            raise Error(f"activations have 8 or 16 bits, not {self.activation_bits!r}")
        if self.weight_bits not in (8, 4):
            raise Error(f"weights have 8 or 4 bits, not {self.weight_bits!r}")
        if self.profile is not None:
            check_known("profile", self.profile, PROFILES)


def selects_elements(op: QOp) -> bool:
    return op.has_trait(SelectsElements)


def _wants_codes(io_type: IOTypeLike | None) -> bool:
    return io_type is not None and IODataType.parse(io_type).is_quantized


def _inputs(op: QOp) -> list[SSAValue]:
    """The operands that are codes in the quantized form of `op`."""
    return list(op.operands[: 1 if op.has_trait(ClampLike) else None])


class Quantizer:
    """Rebuilds a program op by op. The original stays as it was."""

    def __init__(self, module: ModuleOp, scheme: Scheme) -> None:
        self.module, self.scheme, self.bits = module, scheme, scheme.activation_bits
        self.function = program.entry_function(module)
        program.verify(module)
        program.check_straight_line(self.function, "quantized")
        self.names = tensor_names(self.function)
        given = scheme.keep_float
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        selectors: Any = [given] if is_one else given
        self.kept = selected_ops(self.function, selectors)
        stated = (op.profile.data for op in self.function.walk() if isinstance(op, ProfiledOp))
        others = (name for name in stated if name != DEFAULT_PROFILE)
        self.profile = scheme.profile or next(others, DEFAULT_PROFILE)
        self.ranges: Mapping[str, Range] = {}
        self.replacements: dict[SSAValue, Tensor] = {}
        """What stands for each value of the original: codes, or the same type as before."""

    def build(self, calibration: Calibration) -> ModuleOp:
        """The quantized program, with all `replacements` still in it. `finish` completes it."""
        self.ranges, self.replacements = calibration.ranges, {}
        reasons = {
            value.owner: calibration.keep_float[name]
            for value, name in self.names.items()
            if name in calibration.keep_float and isinstance(value.owner, QOp)
        }
        protected = {op: reason for op, reason in reasons.items() if op not in self.kept}
        self.kept.update(protected)
        old = self.function.body.block
        block = Block(arg_types=old.arg_types)
        with building(block.add_op):
            for argument, new in zip(old.args, block.args):
                new.name_hint = argument.name_hint
                self.replacements[argument] = Tensor(new)
                if is_float(argument) and _wants_codes(self.scheme.input_type):
                    self.replacements[argument] = self._codes(argument)
            for op in old.ops:
                if isinstance(op, QOp):
                    try:
                        with building(block.add_op, op):
                            self.replacements[op.result] = self._rebuilt(op)
                    except Error as error:
                        raise error_at(op, error) from None
                    self.replacements[op.result].value.name_hint = op.result.name_hint
            returned = program.returned(self.function)
            if _wants_codes(self.scheme.output_type):
                self.replacements.update({v: self._codes(v) for v in returned if is_float(v)})
            results = [placed(self._real(value)) for value in returned]
        self._warn_of(protected)
        end = old.last_op
        assert end is not None
        block.add_op(end.clone(dict(zip(returned, results))))
        function = self.function.clone_without_regions()
        Region(block).move_blocks(function.body)
        ops = [function if op is self.function else op.clone() for op in self.module.ops]
        return ModuleOp(ops, dict(self.module.attributes))

    def finish(self, module: ModuleOp) -> ModuleOp:
        clean(program.entry_function(module).body.block)
        change_boundary(module, self.scheme.input_type, self.scheme.output_type)
        return module

    def alone(
        self, op: QOp, ranges: Mapping[str, Range], constants: Mapping[SSAValue, Array]
    ) -> tuple[Block, SSAValue] | None:
        """`op` on codes, from float operands to a float result; `None` if it brings no new grid."""
        trial = copy.copy(self)
        trial.ranges = ranges
        block = Block(arg_types=op.operand_types)
        with building(block.add_op, op):
            trial.replacements = {
                value: q.constant(constants[value]) if value in constants else Tensor(argument)
                for value, argument in zip(op.operands, block.args)
            }
            if not self._may_quantize(op) or isinstance(op, ArgmaxOp):
                return None
            if selects_elements(op):
                codes = None if trial._keeps_grid(op) else trial._on_selected_codes(op)
            else:
                codes = trial._quantized(op)
            return None if codes is None else (block, q.dequantize(codes).value)

    def _warn_of(self, protected: Mapping[QOp, str]) -> None:
        scheme, shown = self.scheme, shown_in_results(self.function)
        for op, reason in protected.items():
            if selects_elements(op) and not self._has_codes(op):
                continue  # It would have stayed in float anyway.
            reads_input = any(isinstance(value.owner, Block) for value in op.operands)
            if reads_input and _wants_codes(scheme.input_type):
                reason += "; the grid of a quantized input_type may do the same"
            if op.result in shown and _wants_codes(scheme.output_type):
                reason += "; the grid of a quantized output_type may do the same"
            name = "" if node_of(op) else f"{self.names[op.result]!r} "
            warnings.warn(str(error_at(op, f"{name}stays in float, as {reason}")), stacklevel=5)

    def ends_layer(self, value: SSAValue) -> bool:
        """False for an input, and for a tensor that is clipped to the range of a later one."""
        return isinstance(value.owner, QOp) and self._only_selecting_user(value) is None

    def _rebuilt(self, op: QOp) -> Tensor:
        element = element_of(op.result.type)
        if constant_of(op.result) is not None:
            return q.constant(constant_of(op.result), element)
        arrays = [a for v in op.operands if (a := self.replacements[v].constant) is not None]
        if len(arrays) == len(op.operands) and None not in shape_of(op.result.type):
            return q.constant(op.compute(arrays)[0], element)
        if self._may_quantize(op) and (result := self._quantized(op)) is not None:
            return result
        return op.like(*map(self._real, op.operands), to=element)

    def _may_quantize(self, op: QOp) -> bool:
        return op not in self.kept and not op.is_quantized and all(map(is_float, op.operands))

    def _quantized(self, op: QOp) -> Tensor | None:
        """`op` on codes, if it has such a form."""
        if selects_elements(op) or isinstance(op, ArgmaxOp):
            # On floats these lose nothing, so they are no reason to quantize.
            return self._on_selected_codes(op) if self._has_codes(op) else None
        if isinstance(op, ProductOp):
            return self._product(op)
        constants = (self.replacements[value].constant for value in op.operands)
        if not isinstance(op, RealOp) or not all(c is None or _finite(c) for c in constants):
            return None
        inputs = [self._codes(value) for value in op.operands]
        to: Attribute = grids.fixed_grid(op.name, self.bits) or self._grid(op.result)
        recipes = (p.recipes for p, _ in PROFILES[self.profile].candidates(op.name))
        if isinstance(op, AveragePoolOp) and any(op.name in table for table in recipes):
            to = inputs[0].element  # A runtime's own kernel may average codes and read no scale.
        return op.like(*inputs, to=to, profile=self.profile)

    def _has_codes(self, op: QOp) -> bool:
        return any(quantization_of(self.replacements[value].element) for value in _inputs(op))

    def _keeps_grid(self, op: QOp) -> bool:
        fill = self.replacements[op.operands[1]].constant if isinstance(op, PadOp) else None
        return len(op.operands) == 1 or (fill is not None and not fill.any())

    def _on_selected_codes(self, op: QOp) -> Tensor:
        first = self.replacements[op.operands[0]]
        if isinstance(op, ArgmaxOp):
            return op.like(first, to=op.dtype)
        to = first.element if self._keeps_grid(op) else self._grid(op.result)
        assert isinstance(to, QuantizedType)
        inputs = [self._codes(value, to) for value in _inputs(op)]
        if op.has_trait(ClampLike):
            bounds: list[Any] = [*map(self._real, op.operands[1:])] or [0.0]
            return q.clamp(inputs[0], *bounds, profile=self.profile)
        return op.like(*inputs, profile=self.profile if isinstance(op, ProfiledOp) else None)

    def _product(self, op: ProductOp) -> Tensor | None:
        weights, *biases = (self.replacements[value].constant for value in op.operands[1:])
        known = [bias for bias in biases if bias is not None]
        if len(known) < len(biases):
            return None
        if not all(array is None or _finite(array) for array in (weights, *known)):
            raise Error("the weights or the bias hold NaN or infinity")
        x = self._codes(op.operands[0])
        if weights is None or not weights.size:
            w = self._codes(op.operands[1])
        else:
            axis = op.channel_axis(weights.ndim)
            bias = known[0] if known else np.zeros(1)
            least = grids.least_weight_scales(bias, float(_scales(x)), self.bits)
            along = axis if self.scheme.per_channel else None
            grid = grids.weight_grid(weights, along, self.scheme.weight_bits, least)
            w = grids.constant_codes(weights, grid)
        addends = [grids.bias_codes(bias, _scales(x) * _scales(w), self.bits) for bias in known]
        return op.like(x, w, *addends, to=self._grid(op.result), profile=self.profile)

    def _grid(self, value: SSAValue) -> QuantizedType:
        """Spends no codes on values that the only user, such as a relu, would drop."""
        if (array := self._constant(value)) is not None:
            ends = float(array.min(initial=0)), float(array.max(initial=0))
            return grids.activation_grid(ends, self.bits)
        while (user := self._only_selecting_user(value)) is not None:
            value = user.result
        return grids.activation_grid(self.ranges[self.names[value]], self.bits)

    def _only_selecting_user(self, value: SSAValue) -> QOp | None:
        user, *others = {use.operation for use in value.uses} or [None]
        if others or not isinstance(user, QOp):
            return None
        return user if selects_elements(user) and self._may_quantize(user) else None

    def _constant(self, value: SSAValue) -> Array | None:
        return self.replacements[value].constant if value in self.replacements else None

    def _codes(self, value: SSAValue, to: QuantizedType | None = None) -> Tensor:
        """`value` on the grid `to`; by default on the one that it has, or else on its own."""
        replacement = self.replacements[value]
        if quantization_of(replacement.element) and to in (None, replacement.element):
            return replacement
        to = to or self._grid(value)
        if replacement.constant is not None:
            return grids.constant_codes(replacement.constant, to)
        return q.quantize(replacement, to, profile=self.profile)

    def _real(self, value: SSAValue) -> Tensor:
        """`value` in the type that it had."""
        replacement = self.replacements[value]
        is_same = replacement.element == element_of(value.type)
        return replacement if is_same else q.dequantize(replacement, profile=self.profile)


def _finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def _scales(x: Tensor) -> Array:
    grid = quantization_of(x.element)
    assert grid is not None
    return grid.scale.astype(F64)
