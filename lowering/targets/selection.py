"""Instruction selection: replaces each `qv` op by its target's rule, or else by its expansion."""

from abc import ABC
from collections.abc import Hashable, Sequence
from typing import Any

from xdsl.dialects.builtin import VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block
from xdsl.rewriter import Rewriter

from qdialect.ir.errors import error_at
from qdialect.lowering.targets.target import Rule, Target
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.emitter import BlockEmitter, Value
from qdialect.lowering.vector.qv import QvOp
from qdialect.lowering.vector.sink import BlockSink, Properties, Sink


def _rule_for(op: QvOp, operands: Sequence[Value], target: Target) -> Rule | None:
    is_on_vectors = not op.results or isinstance(op.results[0].type, VectorType)
    return target.rule_for(op.name, op.signature(operands)) if is_on_vectors else None


class Selecting(Sink, ABC):
    """A sink that lowers each `qv` op as it is emitted."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._chosen: dict[Hashable, tuple[Rule | None, QvOp]] = {}

    def rule_and_op(
        self,
        op_class: type[QvOp],
        type: Attribute | None,
        operands: Sequence[Value],
        properties: Properties,
    ) -> tuple[Rule | None, QvOp]:
        """The op has no operands: a rule only reads its properties and its result's type."""
        # The emitter keeps the types alive, so their addresses can stand for them.
        key = op_class, id(type), *[id(x.element) for x in operands], *properties.items()
        if (found := self._chosen.get(key)) is None:
            op = op_class.create(result_types=() if type is None else [type], properties=properties)
            found = self._chosen[key] = _rule_for(op, operands, self.target), op
        return found

    def add_qv(
        self,
        op_class: type[QvOp],
        type: Attribute | None,
        operands: Sequence[Value],
        properties: Properties,
    ) -> Value | None:
        rule, op = self.rule_and_op(op_class, type, operands, properties)
        return (rule or op_class.expand)(op, *operands)


class _SelectingInBlock(Selecting, BlockSink):
    def __init__(self, entry: Block, target: Target, only_unsupported: bool) -> None:
        Selecting.__init__(self, target)
        BlockSink.__init__(self, entry)
        self._only_unsupported = only_unsupported

    def add_qv(self, *op: Any) -> Value | None:
        is_kept = self._only_unsupported and self.rule_and_op(*op)[0] is not None
        return (BlockSink if is_kept else Selecting).add_qv(self, *op)


def select_instructions(
    function: FuncOp, target: Target, pool: ConstantPool, *, only_unsupported: bool = False
) -> None:
    """With `only_unsupported`, the ops that have a rule stay, as they read better than it does."""
    if len(function.body.blocks) != 1:
        raise error_at(function, "the function must have one block")
    sink = _SelectingInBlock(function.body.block, target, only_unsupported)
    emitter = BlockEmitter(target.machine, pool, sink)
    for op in [op for op in function.walk() if isinstance(op, QvOp)]:
        operands = list(map(emitter.value, op.operands))
        if (rule := _rule_for(op, operands, target)) and only_unsupported:
            continue
        emitter.move_before(op)
        sink.location = op.location
        if (result := (rule or type(op).expand)(op, *operands)) is not None:
            op.results[0].replace_all_uses_with(result.ssa)
        Rewriter.erase_op(op)
