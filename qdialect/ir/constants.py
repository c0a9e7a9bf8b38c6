"""What defines a value, and which ops on constants are worth folding."""

import math
from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from qdialect.ir import dtypes, types
from qdialect.ir.attributes import ElementsAttr
from qdialect.ir.dtypes import Array

_T = TypeVar("_T")

_LARGEST_GROWN_CONSTANT = 1 << 16


def constant_of(value: SSAValue) -> Array | None:
    """The elements of `value`, if a `q.constant` defines it."""
    owner = value.owner
    if isinstance(owner, Operation) and owner.name == "q.constant":
        elements = owner.properties["value"]
        assert isinstance(elements, ElementsAttr)
        return elements.array
    return None


def constants_of(values: Sequence[SSAValue]) -> list[Array] | None:
    """The elements of `values`, if all are constants."""
    arrays = [array for value in values if (array := constant_of(value)) is not None]
    return arrays if len(arrays) == len(values) else None


def defined_by(value: SSAValue, op_class: type[_T]) -> _T | None:
    return value.owner if isinstance(value.owner, op_class) else None


def is_worth_storing(results: Sequence[Attribute], operands: Sequence[Array]) -> bool:
    """Whether constants of the types `results` are small, or no larger than what they come from."""
    needed = 0
    for type in results:
        if None in (shape := types.shape_of(type)):
            return False
        needed += math.prod(types.static(shape)) * dtypes.bits(types.dtype_of(type))
    given = sum(array.size * dtypes.bits(array.dtype) for array in operands)
    return needed <= max(given, 8 * _LARGEST_GROWN_CONSTANT)


def worth_folding(op: Operation) -> bool:
    arrays = constants_of(op.operands)
    return arrays is not None and is_worth_storing(op.result_types, arrays)
