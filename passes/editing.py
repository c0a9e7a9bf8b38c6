"""Finds the blocks that passes work on, and edits them in linear time."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import building
from qdialect.ir.errors import Error, error_at
from qdialect.ops.base import QOp
from qdialect.ops.fused import FusedOp


def blocks_of(module: ModuleOp, *, fused: bool = False) -> list[Block]:
    """The top level and the function bodies, and on request the bodies of `q.fused` ops."""
    return [
        block
        for op in module.walk()
        if fused or not isinstance(op, FusedOp)
        for region in op.regions
        for block in region.blocks
    ]


@contextmanager
def building_before(op: Operation, *, primitives_only: bool = False) -> Iterator[None]:
    """Within this, new ops go before `op`. They and any error get its location and node."""
    block = op.parent
    assert block is not None
    try:
        with building(
            lambda new: block.insert_op_before(new, op), op, primitives_only=primitives_only
        ):
            yield
    except Error as error:
        raise error_at(op, error) from None


def computing(values: Iterable[SSAValue], positions: Mapping[Operation, int]) -> list[Operation]:
    """Those of the ops with `positions` that `values` are computed by, in order."""
    found: set[Operation] = set()
    pending = list(values)
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op in positions and op not in found:
            found.add(op)
            pending += op.operands
    return sorted(found, key=positions.__getitem__)


def erase(op: Operation) -> None:
    assert op.parent is not None
    op.parent.erase_op(op)


def redirect(old: SSAValue, new: SSAValue) -> None:
    """Makes the users of `old` use `new`, which takes its name if it has none."""
    if new.name_hint is None and isinstance(new.owner, Operation):
        new.name_hint = old.name_hint
    old.replace_all_uses_with(new)


def clean(block: Block) -> None:
    """Merges equal q ops and erases the unused ones.

    The first of equal ops is kept.
    """
    ops = [op for op in block.ops if isinstance(op, QOp | FusedOp)]
    _erase_unused(ops)
    first: dict[Hashable, QOp] = {}
    for op in ops:
        if isinstance(op, QOp) and op.parent is not None:
            key = op.name, tuple(op.operands), frozenset(op.properties.items()), op.result.type
            if (same := first.setdefault(key, op)) is not op:
                op.result.replace_all_uses_with(same.result)
                erase(op)


def _erase_unused(ops: list[QOp | FusedOp]) -> None:
    for op in reversed(ops):
        if all(result.first_use is None for result in op.results):
            erase(op)
