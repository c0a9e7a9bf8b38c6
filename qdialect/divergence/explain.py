"""Follows one element of a layer's output back to the primitive that rounded it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from qdialect.divergence.plans import Plan
from qdialect.divergence.report import Rounding
from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.ops.casts import CastOp
from qdialect.ops.movement import MovementOp, PadOp
from qdialect.ops.requant import RequantOp

_HANDING_ON = ("q.clamp", "q.storage_cast", "q.cast")
"""Ops that may follow the last rounding, and take the element from their first operand."""

_FIRST_SHIFT = 31
"""Where the `double` rounding rounds for the first time."""


class _Element(NamedTuple):
    """One element of one value, in an evaluation that kept every array."""

    arrays: dict[SSAValue, Array]
    value: SSAValue
    place: tuple[int, ...]

    def pick(self, array: Array) -> Any:
        shape = self.arrays[self.value].shape
        return np.broadcast_to(dtypes.widened(array), shape)[self.place].item()

    @property
    def number(self) -> Any:
        return self.pick(self.arrays[self.value])

    @property
    def op(self) -> Operation | None:
        return self.value.owner if isinstance(self.value.owner, Operation) else None

    def operands(self) -> list["_Element"]:
        """The elements that an element-wise op read to make this one."""
        assert self.op is not None
        found = []
        for value in self.op.operands:
            shape = self.arrays[value].shape
            trailing = self.place[len(self.place) - len(shape) :]
            place = tuple(index % size for index, size in zip(trailing, shape))
            found.append(_Element(self.arrays, value, place))
        return found

    def before_move(self, op: MovementOp) -> "_Element":
        """Finds the source by moving the numbers of the places as `op` moved their contents."""
        given = [self.arrays[value] for value in op.operands]
        starts = np.cumsum([0, *(array.size for array in given)])
        numbers = (start + np.arange(a.size).reshape(a.shape) for start, a in zip(starts, given))
        number = self.pick(op.evaluate(*numbers))
        which = int(np.searchsorted(starts, number, "right")) - 1
        place = np.unravel_index(number - starts[which], given[which].shape)
        return _Element(self.arrays, op.operands[which], tuple(map(int, place)))


def explain(side: str, plan: Plan, inputs: Sequence[Array], place: tuple[int, ...]) -> Rounding:
    arrays: dict[SSAValue, Array] = {}

    def keep(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        arrays.update(zip((*op.operands, *op.results), (*operands, *results)))

    arrays[plan.result] = plan.run(inputs, keep)
    output = _Element(arrays, plan.result, place)
    found = Rounding(side, output.number, **_last_rounding(output))
    if found.exact is None or (grid := types.quantization_of(plan.result.type)) is None:
        return found
    scale = output.pick(grid.spread(grid.scale, arrays[plan.result].shape))
    return replace(found, real=found.exact * scale)


def _last_rounding(element: _Element) -> dict[str, Any]:
    while (op := element.op) is not None:
        if isinstance(op, RequantOp):
            return _of_requant(op, element)
        if isinstance(op, CastOp) and op.source in dtypes.FLOATS and op.dtype in dtypes.INTEGERS:
            return _of_cast(op, element)
        if op.name in _HANDING_ON:
            element = element.operands()[0]
        elif op.name == "q.select":
            condition, if_true, if_false = element.operands()
            element = if_true if condition.number else if_false
        elif isinstance(op, MovementOp) and not isinstance(op, PadOp):
            element = element.before_move(op)
        else:
            break
    return {}


def _of_requant(op: RequantOp, element: _Element) -> dict[str, Any]:
    x, *given = (operand.number for operand in element.operands())
    multiplier, shift, zero_point = given or map(element.pick, op.stated_parameters())
    shift, product = max(shift, 0), x * multiplier
    intermediate = None
    if op.rounding.data == "double" and shift > _FIRST_SHIFT:
        high = ((product >> (_FIRST_SHIFT - 1)) + 1) >> 1
        intermediate = math.ldexp(high, _FIRST_SHIFT - shift)
    return {
        "accumulator": x,
        "multiplier": multiplier,
        "shift": shift,
        "exact": math.ldexp(product, -shift),
        "intermediate": intermediate,
        "rounding": op.rounding.data,
        "zero_point": zero_point,
    }


def _of_cast(op: CastOp, element: _Element) -> dict[str, Any]:
    steps, *zero_point = element.operands()
    found = {
        "exact": steps.number,
        "rounding": op.rounding.data,
        "zero_point": zero_point[0].number if zero_point else 0,
    }
    if steps.op is None or steps.op.name not in ("q.mul", "q.div"):
        return found
    x, factor = steps.operands()
    while isinstance(x.op, CastOp) and x.op.dtype in dtypes.FLOATS:
        x = x.operands()[0]
    is_product = steps.op.name == "q.mul"
    found |= {"accumulator": x.number, "ratio" if is_product else "divisor": factor.number}
    if all(math.isfinite(part.number) for part in (x, factor, steps)):
        exact = float(Fraction(x.number) * Fraction(factor.number) ** (1 if is_product else -1))
        found |= {"exact": exact, "intermediate": None if exact == steps.number else steps.number}
    return found
