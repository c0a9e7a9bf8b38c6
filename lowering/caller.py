"""Replaces a function on tensors by its kernels, and a function that calls them in order.

That takes a flat buffer for each input and each output, then the arena, then each `?` size of the
inputs. It returns 0, or 1 for a bad run-time scale.
"""

from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp, StringAttr, i8, i32
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect.ir.dtypes import DType
from qdialect.ir.errors import error_at
from qdialect.ir.integer_math import round_up
from qdialect.ir.limits import MOST_ARENA_BYTES
from qdialect.ir.types import dtype_of, shape_of
from qdialect.lowering.kernels.kernel import PART, PARTS, Parameter, Scratch
from qdialect.lowering.plan.arena import plan_arena
from qdialect.lowering.qk.views import Buffer
from qdialect.lowering.scheduling import Schedule, Step
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.constant_pool import ALIGNMENT, ConstantPool, carrier
from qdialect.lowering.vector.emitter import INDEX, Emitter, Index, Value, buffer_type
from qdialect.passes.analysis.sizes import Symbol

ORIGIN = "q.origin"
"""The attribute of a kernel that names its layer, for messages."""


@dataclass(frozen=True)
class Lowered:
    """What a caller must know of a lowered function."""

    steps: list[Step]
    arena_bytes: int
    scratch_bytes: int
    """The part of the arena in which kernels keep their intermediate results."""

    @property
    def allows_in_place(self) -> bool:
        """Whether each element of the inputs is read before its place in the outputs is written."""
        return [step.kind for step in self.steps] == ["elementwise"]


def lower_function(
    module: ModuleOp, function: FuncOp, target: Target, pool: ConstantPool, threads: int
) -> Lowered:
    stepped = threads > 1
    schedule = Schedule(function, target, pool, stepped)
    schedule.run()
    status = [schedule.status] if schedule.status else []
    offsets, arena_bytes = plan_arena([status, *(step.buffers for step in schedule.steps), status])
    # Every kernel uses the same scratch, which so stays in cache. Each thread has its own.
    scratch_start = round_up(arena_bytes, ALIGNMENT)
    scratch_each = max((step.kernel.scratch_bytes for step in schedule.steps), default=0)
    if scratch_each:
        arena_bytes = scratch_start + threads * scratch_each
    if arena_bytes > MOST_ARENA_BYTES:
        limit = f"the limit is {MOST_ARENA_BYTES:,}"
        raise error_at(function, f"its temporaries need {arena_bytes:,} bytes; {limit}")
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    symbols = [
        Symbol(position, axis)
        for position, type in enumerate(inputs)
        for axis, size in enumerate(shape_of(type))
        if size is None
    ]
    scalars: list[Parameter] = [*symbols, *(["step", PART, PARTS, "seat"] if stepped else [])]
    buffers = [buffer_type(carrier(dtype_of(type))) for type in (*inputs, *outputs)]
    block = Block(arg_types=[*buffers, buffer_type(i8, arena_bytes), *[INDEX] * len(scalars)])
    for new, old in zip(block.args, function.body.block.args):
        new.name_hint = old.name_hint
    block.args[len(buffers)].name_hint = "arena"
    emitter = Emitter(target, pool, block)
    given = dict(zip(scalars, block.args[len(buffers) + 1 :]))

    def argument(key: Parameter) -> Value:
        if isinstance(key, Scratch):
            own = argument("seat") * scratch_each if stepped else 0
            return in_arena(key.dtype, own + scratch_start + key.offset, key.size)
        if not isinstance(key, Buffer):
            return emitter.value(given[key])
        if key.argument is not None:
            return emitter.value(block.args[key.argument])
        type = buffer_type(carrier(key.dtype))
        if key.constant is not None:
            return emitter.insert(memref.CastOp.get(emitter.table(key.constant).ssa, type))[0]
        assert isinstance(key.size, int)
        return in_arena(key.dtype, offsets[key], key.size)

    def in_arena(dtype: DType, offset: Index, size: int) -> Value:
        place = [block.args[len(buffers)], emitter.index(offset).ssa, emitter.index(size).ssa]
        type = buffer_type(carrier(dtype))
        return emitter.insert(memref.ViewOp.create(operands=place, result_types=[type]))[0]

    names: dict[Hashable, str] = {}
    for number, step in enumerate(schedule.steps):
        body = step.kernel.entry
        body.add_op(ReturnOp())
        if (key := _structure(body)) not in names:
            names[key] = pool.unique_name(step.kind)
            kernel = FuncOp(names[key], (body.arg_types, []), Region(body), "private")
            kernel.attributes[ORIGIN] = StringAttr(str(error_at(step.origin, "")).rstrip(": "))
            module.body.block.insert_op_before(kernel, function)
        with ExitStack() as conditions:
            if stepped:
                conditions.enter_context(emitter.when(argument("step").compare("eq", number)))
                if not step.kernel.is_shared:
                    conditions.enter_context(emitter.when(argument(PART).compare("eq", 0)))
            if step.is_guarded:
                conditions.enter_context(emitter.when(argument(status[0]).load(0).compare("eq", 0)))
            emitter.insert(
                CallOp(names[key], [argument(p).ssa for p in step.kernel.parameters], [])
            )
    emitter.insert(
        ReturnOp((argument(status[0]).load(0) if status else emitter.constant(0, i32)).ssa)
    )
    lowered = FuncOp(function.sym_name.data, (block.arg_types, [i32]), Region(block))
    module.body.block.insert_op_before(lowered, function)
    module.body.block.detach_op(function)
    return Lowered(schedule.steps, arena_bytes, threads * scratch_each)


def _structure(body: Block) -> Hashable:
    """Equal for two kernels just when they are the same code."""
    numbers: dict[SSAValue, int] = {}

    def describe(op: Operation) -> Hashable:
        operands = tuple(numbers.setdefault(operand, len(numbers)) for operand in op.operands)
        defined = (
            *op.results,
            *(a for region in op.regions for b in region.blocks for a in b.args),
        )
        numbers.update((value, len(numbers)) for value in defined)
        return op.name, operands, tuple(op.result_types), tuple(op.properties.values())

    numbers.update((argument, argument.index) for argument in body.args)
    return tuple(body.arg_types), tuple(map(describe, body.walk()))
