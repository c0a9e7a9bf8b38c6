"""The range that each integer sum can reach, from the real weights, and what it does reach."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect.evaluator import evaluate_all, evaluate_ops
from qdialect.ir import program, types
from qdialect.ir.dtypes import FLOATS, I64, INTEGERS, Array, DType
from qdialect.ir.errors import error_at
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops.base import QOp
from qdialect.ops.products import ProductOp
from qdialect.ops.reductions import ReduceSumOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.analysis.expansions import Expansion, expansions
from qdialect.passes.inline import entry_alone


class Accumulator(NamedTuple):
    label: str
    op: str
    range: Interval
    """Bounds on the finished sum with its bias, before any overflow, whatever the inputs."""
    dtype: DType
    """The type that the op sums in."""
    observed: Interval | None = None
    """The least and the greatest such sum on the given inputs."""
    register: Interval | None = None
    """The range of a modelled accumulator that has to hold the whole sum."""

    def to_dict(self) -> dict[str, Any]:
        ranges = {"": self.range, "observed_": self.observed}
        fields = {"least": "low", "greatest": "high", "bits": "signed_bits"}
        return {
            "layer": self.label,
            "op": self.op,
            "dtype": f"int{self.register.signed_bits}" if self.register else str(self.dtype),
            "can_wrap": not self.range.within(self.register or Interval.of_dtype(self.dtype)),
            **{
                prefix + key: range and getattr(range, field)
                for prefix, range in ranges.items()
                for key, field in fields.items()
            },
        }


class _Sum(NamedTuple):
    within: Expansion
    step: QOp
    range: Interval


def accumulators(module: ModuleOp, input_sets: Iterable[Any] = ()) -> list[Accumulator]:
    """One for each integer convolution, matrix product or sum, also inside a pool or a softmax."""
    sums = list(_sums(module := entry_alone(module)))
    observed = _observed(module, sums, input_sets)
    return [
        Accumulator(
            within.label, within.op.name, range, step.dtype, observed.get(step), _register(step)
        )
        for within, step, range in sums
    ]


def _register(step: QOp) -> Interval | None:
    stated = step.accumulator if isinstance(step, ProductOp) else None
    return stated.data.range if stated and stated.data.spill is None else None


def _observed(
    module: ModuleOp, sums: Sequence[_Sum], input_sets: Iterable[Any]
) -> dict[Operation, Interval]:
    expansion_of: dict[Operation, Expansion] = {found.within.op: found.within for found in sums}
    # A copy that sums in 64 bits shows how far a sum would go if it did not wrap.
    wide: dict[Operation, QOp] = {found.step: found.step.clone() for found in sums}
    for copy in wide.values():
        copy.properties.pop("accumulator", None)
        set_type(copy.result, types.tensor(types.shape_of(copy.result.type), I64))
    observed: dict[Operation, Interval] = {}

    def see_step(step: Operation, operands: Sequence[Array], _: object) -> None:
        if step in wide and (totals := wide[step].compute(operands)[0]).size:
            found = Interval.of_array(totals)
            observed[step] = found.union(observed.get(step, found))

    def see_op(op: Operation, operands: Sequence[Array], _: object) -> None:
        if op in expansion_of:
            block = expansion_of[op].block
            evaluate_ops(list(block.ops), dict(zip(block.args, operands)), [], see_step)

    state: list[Array] = []
    for inputs in input_sets:
        evaluate_all(module, [inputs] if hasattr(inputs, "dtype") else inputs, see_op, state)
    return observed


def _sums(module: ModuleOp) -> Iterator[_Sum]:
    ranges: dict[SSAValue, Interval] = {}

    def range_of(value: SSAValue) -> Interval:
        return ranges.get(value) or Interval.of_dtype(dtype_of(value.type))

    for expansion in expansions(program.entry_function(module)):
        op, block, results = expansion.op, expansion.block, expansion.results
        ranges.update({a: ranges[v] for a, v in zip(block.args, op.operands) if v in ranges})
        for step in block.ops:
            dtypes = {dtype_of(v.type) for v in (*step.operands, *step.results)}
            if not isinstance(step, QOp) or step.dtype not in INTEGERS or dtypes & FLOATS:
                continue
            given = list(map(range_of, step.operands))
            is_requant = isinstance(step, RequantOp)
            reach = _requant_range(step, *given) if is_requant else step.result_range(*given)
            if reach and reach.within(Interval.of_dtype(step.dtype)):
                ranges[step.result] = reach
            if isinstance(step, ProductOp):
                reach = step.exact_range(*given)
            if isinstance(step, ProductOp | ReduceSumOp):
                if reach is None:
                    raise error_at(op, "the sum runs over an open size; give its shape (--shape)")
                yield _Sum(expansion, step, reach)
        ranges.update({v: ranges[r] for v, r in zip(op.results, results) if r in ranges})


def _requant_range(op: QOp, x: Interval, *parameters: Interval) -> Interval:
    """Good enough for a report, not for a proof: a user's rounding may stray by over a step."""
    assert isinstance(op, RequantOp)
    multiplier, shift, zero_point = parameters or map(Interval.of_array, op.stated_parameters())
    floor = x * multiplier >> shift.clamp(Interval(0, 1 << 32))
    return (floor + Interval(0, 1) + zero_point).clamp(Interval.of_dtype(op.dtype))
