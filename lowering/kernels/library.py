"""Each kernel has a key before it is emitted, so that equal ones are emitted once."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect.ir.extents import Extent
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.buffers import ViewOp
from qdialect.lowering.qk.kernels import BlockContractOp, ContractOp, KernelOp, RowsOp
from qdialect.lowering.qk.memory import Memory
from qdialect.lowering.qk.views import Buffer
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.sink import BlockSink, Sink


class Linkage(NamedTuple):
    """How to call a kernel."""

    name: str
    parameters: tuple[int | str, ...]
    """Each is a place in `buffers_of` the op, a service, or the symbol of a size."""
    scratch_bytes: Extent


def buffers_of(op: KernelOp, memory: Memory) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for view in memory.views(op)))


def kernel_key(op: KernelOp, memory: Memory) -> tuple[Any, ...]:
    """All that the code of `op` depends on, but the target. Of weights, that is only their type."""
    buffers = buffers_of(op, memory)
    numbers: dict[SSAValue, int] = {}

    def describe(value: SSAValue, user: Operation) -> Hashable:
        if not isinstance(value.owner, ViewOp):
            return str(memory.extent(value)) if isinstance(user, RowsOp) else numbers[value]
        view = memory.view(value)
        buffer, layout = view.buffer, (view.offset, view.shape, view.strides)
        known = (
            None
            if _ignores_range(user, value) or buffer.known is None
            else (*vars(buffer.known).values(),)
        )
        is_local = isinstance(op, RowsOp) and op.is_ancestor(value.owner.buffer.owner)
        facts = (
            buffer.dtype,
            buffer.has_slack,
            buffer.is_packed,
            known,
            is_local and str(buffer.size),
        )
        return buffers.index(buffer), str(layout), facts

    def parts() -> Iterator[Hashable]:
        for inner in op.walk():
            if isinstance(inner, KernelOp) or inner.dialect_name() == "q":
                operands = tuple(describe(value, inner) for value in inner.operands)
                defined = _defined_by(inner)
                numbers.update((value, len(numbers)) for value in defined)
                stated: dict[str, Hashable] = dict(inner.properties)
                if isinstance(inner, ContractOp) and (sums := inner.rough_bounds):
                    stated["bounds"] = sums.low, sums.high
                properties = tuple(sorted(stated.items()))
                yield inner.name, operands, tuple(value.type for value in defined), properties

    return tuple(parts())


def _ignores_range(op: Operation, view: SSAValue) -> bool:
    if isinstance(op, BlockContractOp):
        return view not in op.extras
    return isinstance(op, ContractOp) and view in (op.x, op.weights, op.bias)


def _defined_by(op: Operation) -> list[SSAValue]:
    return [
        *op.results,
        *(a for region in op.regions for block in region.blocks for a in block.args),
    ]


def structure(body: Block) -> Hashable:
    """Equal for two emitted kernels just when they are the same code."""
    numbers: dict[SSAValue, int] = {argument: argument.index for argument in body.args}

    def describe(op: Operation) -> Hashable:
        operands = tuple(numbers.setdefault(operand, len(numbers)) for operand in op.operands)
        numbers.update((value, len(numbers)) for value in _defined_by(op))
        return op.name, operands, tuple(op.result_types), tuple(op.properties.values())

    return tuple(body.arg_types), tuple(map(describe, body.walk()))


def emit_kernel(
    op: KernelOp, reader: KernelReader, pool: ConstantPool, sink: Sink, *, is_shared: bool
) -> Linkage:
    """Writes a function's arguments and body. Its name is left to the caller."""
    kernel = Kernel(reader.machine, pool, sink, is_shared=is_shared)
    reader.emit(op, kernel)
    kernel.effect("func.return", ())
    kernel.finish()
    buffers = buffers_of(op, reader.memory)
    parameters = tuple(
        str(p) if isinstance(p, str) else buffers.index(p) for p in kernel.parameters
    )
    return Linkage("", parameters, kernel.scratch_bytes)


class Library:
    """Puts kernels into a module, each before the function that first calls it."""

    def __init__(self, module: ModuleOp, pool: ConstantPool) -> None:
        self.module, self.pool = module, pool
        self._by_key: dict[Hashable, Linkage] = {}
        self._by_code: dict[Hashable, str] = {}

    def find(self, op: KernelOp, reader: KernelReader, kind: str, *, is_shared: bool) -> Linkage:
        if (key := (is_shared, kernel_key(op, reader.memory))) not in self._by_key:
            self._by_key[key] = self.define(op, reader, kind, key, is_shared)
        return self._by_key[key]

    def define(
        self, op: KernelOp, reader: KernelReader, kind: str, key: Hashable, is_shared: bool
    ) -> Linkage:
        name, sink = self.pool.unique_name(kind), BlockSink(Block())
        sink.location = op.location
        linkage = emit_kernel(op, reader, self.pool, sink, is_shared=is_shared)
        function = FuncOp(name, (sink.entry.arg_types, []), Region(sink.entry), "private")
        function.location = op.location
        # Keys that differ only in the range of a constant often give the same code after all.
        if (first := self._by_code.setdefault(structure(function.body.block), name)) == name:
            self.module.body.block.insert_op_before(function, reader.memory.function)
        return linkage._replace(name=first)
