"""Branches and loops. Their tensors become buffers, and only their scalars stay SSA values."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect.lowering.plan.schedule import Schedule, schedules
from qdialect.lowering.qk.buffers import LoadOp, StoreOp
from qdialect.lowering.qk.views import View


def _tensors(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [value for value in values if isinstance(value.type, TensorType)]


def _scalars(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [value for value in values if not isinstance(value.type, TensorType)]


def _new_scalars(schedule: Schedule, values: Sequence[SSAValue]) -> list[SSAValue]:
    return [schedule.scalars[value] for value in _scalars(values)]


def _region(
    schedule: Schedule, region: Region, arguments: Sequence[View], passed_on: Sequence[View]
) -> Region:
    """Its tensor arguments lie in `arguments`, and those that it yields go to `passed_on`."""
    if not region.blocks:
        return Region()
    old, last = region.block, region.block.last_op
    assert last is not None
    block = Block(arg_types=[value.type for value in _scalars(old.args)])
    schedule.scalars.update(zip(_scalars(old.args), block.args))
    with schedule.inside(block):
        schedule.views.update(zip(_tensors(old.args), arguments))
        schedule.carried.update(old.args)
        schedule.run(old)
        schedule.assign(passed_on, _tensors(last.operands), last)
        schedule.writer.add(type(last).create(operands=_new_scalars(schedule, last.operands)), last)
    return Region(block)


def _add(schedule: Schedule, op: Operation, regions: list[Region], results: Sequence[View]) -> None:
    new = type(op).create(
        operands=_new_scalars(schedule, op.operands),
        result_types=[value.type for value in _scalars(op.results)],
        regions=regions,
    )
    schedule.scalars.update(zip(_scalars(op.results), schedule.writer.add(new, op).results))
    schedule.views.update(zip(_tensors(op.results), results))


def _carried(schedule: Schedule, op: Operation) -> list[View]:
    """Buffers for the tensors that a loop carries, filled with their first values."""
    buffers = list(map(schedule.temporary, _tensors(op.operands)))
    schedule.assign(buffers, _tensors(op.operands), op)
    return buffers


@schedules(scf.IfOp)
def _branch(schedule: Schedule, op: scf.IfOp) -> None:
    results = list(map(schedule.destination, _tensors(op.results)))
    for last in (block.last_op for region in op.regions for block in region.blocks):
        assert last is not None
        for value, result in zip(_tensors(last.operands), results):
            if isinstance(value.owner, Operation) and value.owner.parent is last.parent:
                schedule.destinations.setdefault(value, result)
    _add(schedule, op, [_region(schedule, region, [], results) for region in op.regions], results)


@schedules(scf.ForOp)
def _counted_loop(schedule: Schedule, op: scf.ForOp) -> None:
    carried = _carried(schedule, op)
    _add(schedule, op, [_region(schedule, op.body, carried, carried)], carried)


@schedules(scf.WhileOp)
def _loop(schedule: Schedule, op: scf.WhileOp) -> None:
    carried, last = _carried(schedule, op), op.before_region.block.last_op
    assert last is not None
    # Most tests pass on just what they were given, and then one set of buffers serves.
    is_unchanged = _tensors(last.operands) == _tensors(op.before_region.block.args)
    results = carried if is_unchanged else list(map(schedule.temporary, _tensors(op.results)))
    test = _region(schedule, op.before_region, carried, results)
    _add(schedule, op, [test, _region(schedule, op.after_region, results, carried)], results)


@schedules("tensor.extract")
def _extract(schedule: Schedule, op: Operation) -> None:
    load = LoadOp(schedule.writer.view(schedule.views[op.operands[0]]), op.results[0].type)
    schedule.scalars[op.results[0]] = schedule.writer.add(load, op).result


@schedules("tensor.from_elements")
def _from_scalar(schedule: Schedule, op: Operation) -> None:
    place = schedule.writer.view(schedule.destination(op.results[0]))
    schedule.writer.add(StoreOp(schedule.scalars[op.operands[0]], place), op)


@schedules("arith")
def _scalar_arithmetic(schedule: Schedule, op: Operation) -> None:
    schedule.writer.add(op.clone(schedule.scalars), op)
