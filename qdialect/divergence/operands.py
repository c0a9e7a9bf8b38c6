"""A layer's operands by their roles: all that a hardware test bench needs to compute it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.ir import Operation, SSAValue

from qdialect.divergence.layers import Layer
from qdialect.divergence.plans import Plan
from qdialect.ir import dtypes, types
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import I32, Array
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import TableOp
from qdialect.ops.casts import CastOp, StorageCastOp
from qdialect.ops.movement import MovementOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import ReduceSumOp
from qdialect.ops.requant import RequantOp
from qdialect.ops.sliding import SlidingOp

_GEOMETRY = "window", "groups", "axes", "axis"
_LIMITS = {"q.clamp": ("low", "high"), "q.max": ("low",), "q.min": ("high",)}


class Operand(NamedTuple):
    array: Array
    """A rounding is given by its name."""
    varies: bool = False
    """Whether it depends on the inputs."""


_Roles = Iterator[tuple[str, Operand]]
_Lookup = Callable[[SSAValue], Operand]


def operands_of(layer: Layer, plan: Plan, inputs: Sequence[Array]) -> dict[str, Operand]:
    """What the layer's main op is given, then the numbers that its profile works with."""
    ops = [op for op in layer.ops if isinstance(op, QOp) and op.operands]
    if plan.block is None or not ops:
        return {}
    main = max(ops, key=_importance)
    stated = _run(Plan(layer.inputs, layer.ops, layer.output), inputs)
    found = dict(_tensors(main, stated)) | dict(_geometry(main))
    return found | dict(_arithmetic(plan, _run(plan, inputs)))


def _importance(op: QOp) -> tuple[bool, bool]:
    """The first of the most important ops is the main one; an activation may follow it."""
    return isinstance(op, ProductOp), not isinstance(op, MovementOp | StorageCastOp)


def _run(plan: Plan, inputs: Sequence[Array]) -> _Lookup:
    found = {value: Operand(array, True) for value, array in zip(plan.arguments, inputs)}

    def keep(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        varies = any(found[value].varies for value in op.operands if value in found)
        found.update({value: Operand(array, varies) for value, array in zip(op.results, results)})

    plan.run(inputs, keep)
    return found.__getitem__


def _tensors(op: QOp, operand: _Lookup) -> _Roles:
    *groups, of_result = op.grouped(op.operands)
    roles = ["input", *(f"input{number + 2}" for number in range(len(groups) - 1))]
    if isinstance(op, ProductOp):
        roles = ["input", "weights", "bias"]
    for role, (value, *parameters) in zip(roles, groups):
        yield role, operand(value)
        yield from _grid(role, value, list(map(operand, parameters)))
    if isinstance(op, ProfiledOp):
        yield from _grid("output", op.results[0], list(map(operand, of_result)))


def _grid(role: str, value: SSAValue, parameters: Sequence[Operand]) -> _Roles:
    if (grid := types.quantization_of(value.type)) is not None:
        parameters = Operand(grid.scale), Operand(grid.zero_point.astype(grid.storage))
    yield from zip((f"{role}_scale", f"{role}_zero_point"), parameters)


def _geometry(op: QOp) -> _Roles:
    if isinstance(op, SlidingOp):
        before, after = (amounts[1:-1] for amounts in op.paddings)
        lists = {
            "strides": op.window_strides,
            "dilations": op.window_dilations,
            "padding": before + after,
        }
        yield from ((role, _integers(values)) for role, values in lists.items())
    for role in _GEOMETRY:
        if isinstance(stated := op.properties.get(role), IntegerAttr):
            yield role, _integers(stated.value.data)
        elif isinstance(stated, DenseArrayBase):
            yield role, _integers(stated.get_values())


def _integers(values: object, varies: bool = False) -> Operand:
    """In 32 bits if they fit, as a register would hold them."""
    array = np.asarray(values)
    fits = not varies and np.array_equal(array, array.astype(I32))
    return Operand(array.astype(I32) if fits else array, varies)


def _arithmetic(plan: Plan, operand: _Lookup) -> _Roles:
    """Of several steps of one kind, the last has the plain roles and the others a number."""
    sums = [op for op in plan.ops if isinstance(op, ProductOp | ReduceSumOp)]
    sums = [op for op in sums if op.dtype in dtypes.INTEGERS]
    # Beside a modelled accumulator, other sums only correct for the zero points.
    if modelled := [op for op in sums if isinstance(op, ProductOp) and op.accumulator]:
        sums = list(modelled)
        yield from _register(modelled[-1].props.accumulator)
    for suffix, op in _numbered(sums):
        yield f"accumulator{suffix}", operand(op.results[0])
    for suffix, op in _numbered([op for op in plan.ops if isinstance(op, TableOp)]):
        assert isinstance(op, TableOp)
        yield f"table{suffix}", Operand(op.table.array)
    roundings = list(filter(_rounds, plan.ops))
    for suffix, op in _numbered(roundings):
        assert isinstance(op, RequantOp | CastOp)
        for role, found in _rounding(op, operand):
            # After a sum, the value that is scaled is mostly the accumulator itself.
            if role != "unscaled" or all(found is not operand(s.results[0]) for s in sums):
                yield role + suffix, found
    if roundings and types.dtype_of(plan.result.type) in dtypes.INTEGERS:
        yield from _limits(plan.result)


def _register(accumulator: Accumulator) -> _Roles:
    yield "accumulator_bits", _integers(accumulator.bits)
    yield "saturates", _integers(int(accumulator.saturates))
    yield "every", _integers(accumulator.every or 0)
    yield "spill", _integers(accumulator.spill or 0)


def _numbered(ops: Sequence[Operation]) -> Iterator[tuple[str, Operation]]:
    return zip([*(str(number) for number in range(1, len(ops))), ""], ops)


def _rounds(op: Operation) -> bool:
    if isinstance(op, CastOp):
        return op.source in dtypes.FLOATS and op.dtype in dtypes.INTEGERS
    return isinstance(op, RequantOp)


def _rounding(op: RequantOp | CastOp, operand: _Lookup) -> _Roles:
    x = op.operands[0]
    if isinstance(op, RequantOp):
        given = list(map(operand, op.operands[1:])) or list(map(Operand, op.stated_parameters()))
        yield from zip(("multiplier", "shift"), (_integers(*parameter) for parameter in given))
    elif isinstance(scaling := x.owner, Operation) and scaling.name in ("q.mul", "q.div"):
        x, factor = scaling.operands
        yield "ratio" if scaling.name == "q.mul" else "divisor", operand(factor)
        while isinstance(x.owner, CastOp) and x.owner.dtype in dtypes.FLOATS:
            x = x.owner.operands[0]
    yield "unscaled", operand(x)
    yield "rounding", Operand(np.array(op.rounding.data))


def _limits(result: SSAValue) -> _Roles:
    """The least and the greatest code, after the clamps that follow the last rounding."""
    dtype = types.dtype_of(result.type)
    low, high = dtypes.limits(dtype)
    while isinstance(op := result.owner, Operation) and op.operands and not _rounds(op):
        bounds = dict(zip(_LIMITS.get(op.name, ()), map(constant_of, op.operands[1:])))
        is_clamp = bounds and all(a is not None and a.size == 1 for a in bounds.values())
        if not is_clamp and not isinstance(op, MovementOp | StorageCastOp):
            return
        numbers = {end: int(array.item()) for end, array in bounds.items() if array is not None}
        low, high = max(low, numbers.get("low", low)), min(high, numbers.get("high", high))
        result = op.operands[0]
    yield "low", Operand(np.array(low, dtype))
    yield "high", Operand(np.array(high, dtype))
