"""Instruction selection: replaces each `qv` op by its target's rule, or else by its expansion."""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from qdialect.ir.errors import error_at
from qdialect.lowering.targets.target import Target
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.emitter import Emitter, Value
from qdialect.lowering.vector.qv import QvOp


class _Selector(Emitter):
    def __init__(
        self, function: FuncOp, target: Target, pool: ConstantPool, only_unsupported: bool
    ) -> None:
        super().__init__(target.machine, pool, function.body.block)
        self._target, self._only_unsupported = target, only_unsupported

    def keeps(self, op: QvOp) -> bool:
        return self._only_unsupported and self._has_rule(op)

    def _has_rule(self, op: QvOp) -> bool:
        is_on_vectors = not op.results or self.value(op.results[0]).lanes
        return bool(is_on_vectors and self._target.rule_for(op.name, op.signature))

    def lower(self, op: QvOp, operands: Sequence[Value]) -> Value | None:
        rule = self._target.rule_for(op.name, op.signature) if self._has_rule(op) else None
        return (rule or type(op).expand)(op, *operands)

    def insert_qv(self, op: Operation, operands: Sequence[Value]) -> Value | None:
        assert isinstance(op, QvOp)
        if self.keeps(op):
            return super().insert_qv(op, operands)
        op.drop_all_references()
        return self.lower(op, operands)


def select_instructions(
    function: FuncOp, target: Target, pool: ConstantPool, *, only_unsupported: bool = False
) -> None:
    """With `only_unsupported`, the ops that have a rule stay, as they read better than it does."""
    if len(function.body.blocks) != 1:
        raise error_at(function, "the function must have one block")
    selector = _Selector(function, target, pool, only_unsupported)
    for op in [op for op in function.walk() if isinstance(op, QvOp)]:
        if selector.keeps(op):
            continue
        selector.move_before(op)
        selector.location = op.location
        if (result := selector.lower(op, list(map(selector.value, op.operands)))) is not None:
            op.results[0].replace_all_uses_with(result.ssa)
        Rewriter.erase_op(op)
