"""The base of the ops that may be quantized, and whose meaning is then a profile's recipe."""

from abc import ABC
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    opt_operand_def,
    prop_def,
    traits_def,
)

from qdialect.builder import Input, Tensor
from qdialect.ir import dtypes, types
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import (
    require,
)
from qdialect.ir.registry import DEFAULT_PROFILE, PROFILES
from qdialect.ir.types import Element, dtype_of, quantization_of
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import (
    FLOAT_TENSOR,
    INTEGER_TENSOR,
    scaled_operand_def,
)
from qdialect.ops.interfaces import MayFail


def are_valid_scales(scales: Array) -> bool:
    return bool(((scales > 0) & (scales < np.inf)).all())


def is_valid_scale(value: SSAValue) -> bool:
    """Whether `value` is known to hold only positive, finite numbers."""
    return (scales := constant_of(value)) is not None and are_valid_scales(scales)


class ProfiledOp(QOp, ABC):
    """An op whose inputs and result may be quantized, by their types or by run-time operands."""

    result_scale = opt_operand_def(FLOAT_TENSOR)
    result_zero_point = opt_operand_def(INTEGER_TENSOR)
    profile = prop_def(ProfileAttr, default_value=ProfileAttr(DEFAULT_PROFILE))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MayFail())

    @property
    def may_fail(self) -> bool:
        return self.has_run_time_scales and not all(map(is_valid_scale, self.run_time_scales))

    def _sides(self) -> list[tuple[SSAValue, list[SSAValue]]]:
        *inputs, parameters = self.grouped(self.operands)
        return [*((group[0], group[1:]) for group in inputs), (self.result, parameters)]

    @property
    def run_time_scales(self) -> list[SSAValue]:
        return [parameters[0] for _, parameters in self._sides() if parameters]

    @property
    def has_float_codes(self) -> bool:
        return any(dtype_of(value.type) in dtypes.MINIFLOATS for value, _ in self._sides())

    def real_dtypes(self) -> list[DType | None]:
        """For each input and then the result: the float type its codes stand for, if any."""
        return [
            dtype_of(parameters[0].type)
            if parameters
            else (grid.expressed if (grid := quantization_of(value.type)) else None)
            for value, parameters in self._sides()
        ]

    def check(self) -> None:
        ProfileAttr.check_name(self.profile.data)
        for value, parameters in self._sides() if self.has_run_time_scales else ():
            if not parameters:
                continue
            codes, scale, *zero_point = (types.element_of(v.type) for v in (value, *parameters))
            require(
                not quantization_of(codes) and dtype_of(codes) in types.STORAGE_TYPES,
                f"a run-time scale needs plain integers of up to 32 bits, not {codes}",
            )
            require(dtype_of(scale) in dtypes.FLOATS, f"a scale is a float, not {scale}")
            require(zero_point in ([], [codes]), f"the zero point must be {codes}, like its tensor")
            is_integer = dtype_of(codes) in dtypes.INTEGERS
            require(is_integer or not zero_point, f"codes of {codes} take no zero point")
        super().check()

    def expand(self, operands: Sequence[Tensor]) -> Tensor:
        if not self.is_quantized:
            return super().expand(operands)
        return self.apply_recipe(operands)[1]

    def apply_recipe(self, operands: Sequence[Tensor]) -> tuple[str, Tensor]:
        """Expands the op; also returns the name of the profile whose recipe did that."""
        found: tuple[str, Tensor] = PROFILES[self.profile.data].expand(self, operands)
        return found

    def on_reals(self, *inputs: Tensor, to: Element | None = None) -> Tensor:
        """Builds this op on plain tensors."""
        return self.on_inputs(*inputs, to=to, profile=None)


class OneInputOp(ProfiledOp, ABC):
    """A `ProfiledOp` with one input."""

    input, input_scale, input_zero_point = scaled_operand_def()

    def __init__(
        self, input: Input, result_type: ResultType = None, *, profile: str | None = None
    ) -> None:
        self.initialize([input], result_type, profile=profile)
