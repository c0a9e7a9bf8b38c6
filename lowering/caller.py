"""Replaces a function of qk ops by one that calls its kernels, as `interface.py` describes.

It returns 0, or the status of the first kernel that failed; the kernels after that do not run.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, i8, i32
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from qdialect.ir import dtypes
from qdialect.ir.errors import Error, error_at
from qdialect.ir.extents import Extent, evaluate, upper_bound
from qdialect.ir.integer_math import round_up
from qdialect.lowering import progress
from qdialect.lowering.interface import Interface, state_offsets
from qdialect.lowering.kernels.from_ops import KernelReader, Summary
from qdialect.lowering.kernels.kernel import Service
from qdialect.lowering.kernels.library import Library, Linkage, buffers_of
from qdialect.lowering.qk.buffers import AllocOp, LoadOp, StoreOp
from qdialect.lowering.qk.kernels import KernelOp, MapOp
from qdialect.lowering.qk.memory import offset_of
from qdialect.lowering.qk.views import Buffer
from qdialect.lowering.vector.emitter import INDEX, BlockEmitter, Value
from qdialect.lowering.vector.memory import buffer_type, machine_type
from qdialect.lowering.vector.sink import BlockSink

STEP_SUFFIX = ".step"
"""With a team, `kernel.step(team, step, work, scratch stride, arguments...)` runs each kernel."""


class Step(NamedTuple):
    """One call of a kernel."""

    op: KernelOp
    summary: Summary
    linkage: Linkage


@dataclass(frozen=True)
class Lowered:
    function: FuncOp
    interface: Interface
    steps: list[Step]
    scratch_bytes: Extent
    """The part of the arena in which kernels keep their intermediate results."""
    allows_in_place: bool
    """Whether each element of the inputs is read before its place in the outputs is written."""


def lower_function(reader: KernelReader, library: Library, team_size: int = 0) -> Lowered:
    """With a `team_size`, the function also takes a team of threads, which runs each step."""
    memory, steps = reader.memory, []
    for op in progress.track("vectorizing", list(_kernels(memory.function.body.block))):
        try:
            summary = reader.summary(op)
            is_shared = team_size > 1 and summary.work != 0
            steps.append(
                Step(op, summary, library.find(op, reader, summary.kind, is_shared=is_shared))
            )
        except Error as error:
            raise error_at(op, error) from None
    # Every kernel uses the same scratch, which so stays in cache. Each thread has its own.
    scratch_each = upper_bound(step.linkage.scratch_bytes for step in steps)
    scratch_start = round_up(memory.interface.arena_bytes, reader.machine.core.alignment)
    scratch = max(team_size, 1) * scratch_each
    interface = (
        replace(memory.interface, arena_bytes=scratch_start + scratch)
        if scratch
        else memory.interface
    )
    caller = _Caller(reader, library, interface, steps, team_size > 0)
    function = caller.build(scratch_start, scratch_each)
    is_one_loop = [
        type(op) for op in memory.function.body.ops if op.regions or isinstance(op, KernelOp)
    ] == [MapOp]
    in_place = is_one_loop and all(view.is_whole for view in memory.views(steps[0].op))
    library.module.body.block.insert_op_before(function, memory.function)
    library.module.body.block.detach_op(memory.function)
    return Lowered(function, interface, steps, scratch, in_place)


def _kernels(block: Block) -> Iterator[KernelOp]:
    for op in block.ops:
        if isinstance(op, KernelOp):
            yield op
        else:
            yield from (
                k for region in op.regions for inner in region.blocks for k in _kernels(inner)
            )


class _Caller(BlockEmitter):
    def __init__(
        self,
        reader: KernelReader,
        library: Library,
        interface: Interface,
        steps: list[Step],
        has_team: bool,
    ) -> None:
        super().__init__(reader.machine, library.pool, BlockSink(Block()))
        self.memory, self.interface = reader.memory, interface
        self.steps = {step.op: (number, step) for number, step in enumerate(steps)}
        old = self.memory.function.body.block.args
        count = len(interface.inputs) + len(interface.outputs)
        self.arguments = {
            port.buffer: self._argument(buffer_type(machine_type(port.dtype)), argument.name_hint)
            for port, argument in zip(self.memory.ports[:count], old)
        }
        self.state_places = dict(
            zip((p.buffer for p in self.memory.ports[count:]), state_offsets(interface.states))
        )
        self.state = (
            self._argument(buffer_type(i8, len(interface.initial_state)), "state")
            if interface.states
            else None
        )
        size = interface.arena_bytes if isinstance(interface.arena_bytes, int) else DYNAMIC_INDEX
        self.arena = self._argument(buffer_type(i8, size), "arena")
        self.sizes = {name: self._argument(INDEX, name) for name in interface.open_axes}
        self.team = self._argument(INDEX, "team") if has_team else None
        self.scalars = {self.memory.sizes[name]: size.ssa for name, size in self.sizes.items()}
        self.allocs = {
            self.memory.buffer(op.result): op
            for op in self.memory.function.walk()
            if isinstance(op, AllocOp)
        }
        self.status: Value | None = None
        self.may_have_failed = False

    def _argument(self, type: Attribute, name: str | None) -> Value:
        return self.argument(type).named(name)

    def build(self, scratch_start: Extent, scratch_each: Extent) -> FuncOp:
        self.scratch_start, self.scratch_each = scratch_start, scratch_each
        source = self.memory.function
        if any(Service.STATUS in step.linkage.parameters for _, step in self.steps.values()):
            self.status = self.stack_slot(i32, 1).named("status")
            self.status.store(0, self.constant(0, i32))
        for op in list(source.body.ops)[:-1]:
            self._lower(op)
        self.insert(ReturnOp((self.status.load(0) if self.status else self.constant(0, i32)).ssa))
        for op in list(self.entry.walk(reverse=True)):
            if op.dialect_name() == "arith" and is_trivially_dead(op):
                Rewriter.erase_op(op)
        function = FuncOp(source.sym_name.data, (self.entry.arg_types, [i32]), Region(self.entry))
        function.location = source.location
        self.interface.attach_to(function)
        return function

    def extent(self, extent: Extent) -> Value:
        return self.index(evaluate(extent, self.sizes.__getitem__))

    def _lower(self, op: Operation) -> None:
        self.sink.location = op.location
        if isinstance(op, KernelOp):
            self._call(*self.steps[op])
        elif isinstance(op, LoadOp | StoreOp):
            self._move_scalar(op)
        elif op.dialect_name() == "scf":
            self._control(op)
        elif op.dialect_name() == "arith":
            self.insert(op.clone(self.scalars))
        elif op.dialect_name() != "qk":
            raise error_at(op, "cannot be lowered here; only arith and scf may surround kernels")

    def _has_not_failed(self) -> Value:
        assert self.status is not None
        return self.status.load(0).compare("eq", 0)

    def _control(self, op: Operation) -> None:
        # A later turn of a loop comes after every kernel in it.
        self.may_have_failed |= self.status is not None and bool(op.regions)
        copy = op.clone_without_regions(self.scalars)
        if isinstance(op, scf.ConditionOp) and self.status is not None:
            # Once the kernels are skipped, nothing else would end the loop.
            copy.operands[0] = (self.value(copy.operands[0]) & self._has_not_failed()).ssa
        for region, new_region in zip(op.regions, copy.regions):
            for block in region.blocks:
                new_region.add_block(new := Block(arg_types=block.arg_types))
                self.scalars.update(zip(block.args, new.args))
                with self.inside(new):
                    for inner in block.ops:
                        self._lower(inner)
        self.insert(copy)

    def _move_scalar(self, op: LoadOp | StoreOp) -> None:
        view = self.memory.view(op.view)
        stored, at = self._buffer(view.buffer), self.extent(view.offset)
        if isinstance(op, StoreOp):
            value = self.value(self.scalars[op.value])
            stored.store(at, value.resize(8) if view.dtype == dtypes.BOOL else value)
            return
        loaded = stored.load(at)
        if view.dtype == dtypes.BOOL:
            loaded = loaded.compare("ne", 0)
        elif not loaded.is_float:
            loaded = loaded.resize(dtypes.bits(dtypes.from_type(op.result.type)), signed=True)
        if self.may_have_failed:
            # What a skipped kernel should have written is garbage, and might bound a loop.
            loaded = self._has_not_failed().select(loaded, 0)
        self.scalars[op.result] = loaded.ssa

    def _within(self, bytes: Value, offset: Extent, buffer: Buffer) -> Value:
        element = machine_type(buffer.dtype)
        return self.view(bytes, self.extent(offset), self.extent(buffer.size), element)

    def _buffer(self, buffer: Buffer) -> Value:
        if buffer.constant is not None:
            type = buffer_type(machine_type(buffer.dtype))
            return self.effect("memref.cast", [self.table(buffer.stored)], [type])[0]
        if buffer in self.arguments:
            return self.arguments[buffer]
        if buffer in self.state_places:
            assert self.state is not None
            return self._within(self.state, self.state_places[buffer], buffer)
        offset = offset_of(self.allocs[buffer])
        assert offset is not None
        return self._within(self.arena, offset, buffer)

    def _call(self, number: int, step: Step) -> None:
        buffers, linkage = buffers_of(step.op, self.memory), step.linkage

        def argument(key: int | str) -> Value:
            if isinstance(key, int):
                return self._buffer(buffers[key])
            if key == Service.SCRATCH:
                return self._within(
                    self.arena, self.scratch_start, Buffer(dtypes.U8, self.scratch_each)
                )
            return self.status if key == Service.STATUS and self.status else self.sizes[key]

        with self.when(self._has_not_failed()) if self.may_have_failed else nullcontext():
            keys = [key for key in linkage.parameters if key not in (Service.PART, Service.PARTS)]
            name, arguments = linkage.name, list(map(argument, keys))
            if self.team is not None:
                vector_work = 4 * step.summary.work // self.machine.vector_bytes
                numbers = map(self.extent, (number, vector_work, self.scratch_each))
                name, arguments = name + STEP_SUFFIX, [self.team, *numbers, *arguments]
            self.insert(CallOp(name, [value.ssa for value in arguments], []))
        self.may_have_failed |= Service.STATUS in linkage.parameters
