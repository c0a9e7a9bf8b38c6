"""`q-to-kernels`: from q ops on tensors to qk ops on buffers."""

from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from qdialect.ir import program
from qdialect.ir.control_flow import is_control_op
from qdialect.ir.interval import Interval
from qdialect.ir.state import initial_states, input_count, output_count
from qdialect.lowering import progress
from qdialect.lowering.interface import ATTRIBUTE, Interface, Port, state_bytes
from qdialect.lowering.machine import Machine
from qdialect.lowering.plan import control, indexing, loops, movement, products  # noqa: F401 (their rules)
from qdialect.lowering.plan.prepare_products import PREPARED, prepare_products
from qdialect.lowering.plan.rows import RowSchedule
from qdialect.lowering.plan.scarce_memory import store_state_early
from qdialect.lowering.plan.schedule import schedules
from qdialect.lowering.qk.buffers import flat_buffer
from qdialect.lowering.qk.memory import Memory, Writer
from qdialect.lowering.qk.views import volume
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.targets import Target
from qdialect.passes import pipeline
from qdialect.passes.analysis.ranges import integer_ranges
from qdialect.passes.fuse import FusePass
from qdialect.passes.inline import InlinePass
from qdialect.sizes import infer_sizes


@dataclass(frozen=True)
class ToKernelsPass(TargetPass):
    """Runs the bit-preserving passes that are still due, then gives each tensor a buffer.

    Reshapes, transposes, slices and windows become views. Every other op becomes a kernel, which
    writes its results where they are wanted, such as into the padded input of the next layer.
    """

    name = "q-to-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        to_kernels(op, self.target)


def functions_on_tensors(module: ModuleOp) -> list[FuncOp]:
    """Those that are not lowered yet."""
    return [op for op in module.ops if isinstance(op, FuncOp) and _is_on_tensors(op)]


def _is_on_tensors(function: FuncOp) -> bool:
    return program.is_on_tensors(function) and ATTRIBUTE not in function.attributes


def to_kernels(module: ModuleOp, target: Target, *, naive: bool = False) -> None:
    """With `naive`, the arithmetic stays as the recipes wrote it."""
    InlinePass().apply(Context(), module)
    functions = functions_on_tensors(module)
    for function in functions:
        program.check_function(function)
    # Before any pass runs: types lose their scales, and an op that turns out dead still makes its
    # sizes agree.
    interfaces = list(map(_interface_of, functions))
    if not all(map(_is_ready, functions)):
        progress.report("optimizing")
        _apply(pipeline.TO_PRIMITIVES, module)
        prepare_products(module, target.machine)
        _apply([FusePass()] if naive else loop_passes(target.machine), module)
    for function, found in zip(functions, interfaces):
        module.body.block.insert_op_before(_bufferized(function, found, target.machine), function)
        module.body.block.detach_op(function)


def loop_passes(machine: Machine) -> list[ModulePass]:
    return pipeline.to_loops(fma=machine.has_fma, wide=machine.core.has_wide_products)


def _apply(passes: list[ModulePass], module: ModuleOp) -> None:
    for step in passes:
        step.apply(Context(), module)


def _blocks(function: FuncOp) -> list[Block]:
    """The function's body, and those of its branches and loops, from the outside in."""
    owners = [function, *filter(is_control_op, function.walk())]
    return [block for op in owners for region in op.regions for block in region.blocks]


def _is_ready(function: FuncOp) -> bool:
    """Whether the passes before this one have run."""
    ops = [op for block in _blocks(function) for op in list(block.ops)[:-1]]
    return PREPARED in function.attributes and all(op in schedules for op in ops)


def _interface_of(function: FuncOp) -> Interface:
    sizes = infer_sizes(function)
    arguments = function.body.block.args
    sides = (
        (program.input_names(function), arguments),
        (program.output_names(function), program.returned(function)),
        (program.state_names(function), arguments[input_count(function) :]),
    )
    inputs, outputs, states = (
        tuple(Port(name, value.type, sizes[value]) for name, value in zip(*side)) for side in sides
    )
    return Interface(inputs, outputs, states, state_bytes(initial_states(function)))


def _empty_function_on_buffers(function: FuncOp, interface: Interface) -> FuncOp:
    """Its arguments are a buffer for each input, output and state, and then the `?` sizes."""
    ports = (*interface.inputs, *interface.outputs, *interface.states)
    buffers = [flat_buffer(port.dtype, volume(port.shape)) for port in ports]
    block = Block(arg_types=[*buffers, *[IndexType()] * len(interface.open_axes)])
    tensors = function.body.block.args
    names = [
        *(a.name_hint or "input" for a in tensors[: len(interface.inputs)]),
        *["output"] * len(interface.outputs),
        *(a.name_hint or "state" for a in tensors[len(interface.inputs) :]),
        *interface.open_axes,
    ]
    for argument, name in zip(block.args, names):
        argument.name_hint = name
    lowered = FuncOp(function.sym_name.data, (block.arg_types, []), Region(block))
    lowered.location = function.location
    interface.attach_to(lowered)
    return lowered


def _bufferized(function: FuncOp, interface: Interface, machine: Machine) -> FuncOp:
    old, count = function.body.block, output_count(function)
    returned, next_states = program.returned(function)[:count], program.returned(function)[count:]
    lowered = _empty_function_on_buffers(function, interface)
    memory = Memory(lowered)
    views = iter(memory.ports)
    inputs, outputs, states = (
        list(islice(views, len(group)))
        for group in (interface.inputs, interface.outputs, interface.states)
    )
    # The passes may have erased an op that equated two sizes; the interface still does.
    sizes = infer_sizes(function, [port.shape for port in interface.inputs])
    ranges: dict[SSAValue, Interval] = {}
    for inner in _blocks(function):
        ranges = integer_ranges(inner) | ranges  # An outer block knows its own values best.
    schedule = RowSchedule(Writer(memory), sizes, ranges, machine)
    schedule.views.update(zip(old.args, (*inputs, *states)))
    schedule.destinations.update(reversed(list(zip(returned, outputs))))
    schedule.run(old)
    for value, output in zip(returned, outputs):
        schedule.copy(schedule.views[value], output, function)
    # The state changes last, so a call that fails leaves it as it was.
    schedule.assign(states, next_states, function)
    lowered.body.block.add_op(ReturnOp())
    if memory.interface.states and schedule.core.is_memory_scarce:
        store_state_early(memory)
    return lowered
