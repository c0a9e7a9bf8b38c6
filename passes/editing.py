"""Finds the blocks that passes work on, and edits them in linear time."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from qdialect.builder import building
from qdialect.ir.errors import Error, error_at
from qdialect.ir.xdsl_shortcuts import hash_of
from qdialect.ops.base import QOp, TensorOp
from qdialect.ops.casts import CheckScaleOp, check_scale
from qdialect.ops.fused import FusedOp
from qdialect.ops.profiled import ProfiledOp, is_valid_scale

_ERASABLE = TensorOp, FusedOp
_first_use = attrgetter("first_use")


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
    """Erases the unused q ops that cannot fail, and keeps only the first of equal ops.

    xDSL's `cse` would leave equal ops that may fail, such as two checks of one scale.
    """
    for op in reversed(list(block.ops)):
        if isinstance(op, _ERASABLE) and not any(map(_first_use, op.results)):
            _erase_unused(op)
    first: dict[Hashable, QOp] = {}
    for op in list(block.ops):
        if isinstance(op, QOp):
            [result], properties = op.results, op.properties
            attributes = (result.type, *properties.values())
            key = op.name, *map(id, op.operands), sum(map(hash_of, attributes))
            same = first.setdefault(key, op)
            if same is not op and (same.result.type, same.properties) == (result.type, properties):
                result.replace_all_uses_with(same.result)
                erase(op)


def _erase_unused(op: TensorOp | FusedOp) -> None:
    """Of an op with run-time scales, their checks have to stay."""
    if is_trivially_dead(op):
        erase(op)
    elif scales := _checked_scales(op):
        unchecked = [scale for scale in scales if not _is_checked_beside(scale, op)]
        if unchecked and isinstance(op, CheckScaleOp):
            return
        with building_before(op):
            for scale in unchecked:
                check_scale(scale)
        erase(op)


def _checked_scales(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, ProfiledOp):
        return op.run_time_scales
    return op.operands if isinstance(op, CheckScaleOp) else ()


def _is_checked_beside(scale: SSAValue, op: Operation) -> bool:
    """Whether `scale` is valid, or else fails another op in the block of `op`."""
    others = (use.operation for use in scale.uses if use.operation is not op)
    return is_valid_scale(scale) or any(
        other.parent is op.parent and scale in _checked_scales(other) for other in others
    )
