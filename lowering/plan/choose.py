"""`qk-choose-kernels`: which generator, dot product, tile and vector width each kernel gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp

from qdialect.ir.dtypes import FLOATS
from qdialect.ir.errors import Error, error_at
from qdialect.lowering.interface import lowered_functions
from qdialect.lowering.kernels import blocks
from qdialect.lowering.kernels.contraction import ContractionKernel, Wish
from qdialect.lowering.kernels.elementwise import lane_count
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.plan.to_kernels import to_kernels
from qdialect.lowering.qk.kernels import BlockContractOp, ContractOp, MapOp, ReduceOp
from qdialect.lowering.qk.memory import Memory
from qdialect.lowering.qk.verifier import check_lanes, verify_kernels
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.targets import Target
from qdialect.ops.summation import PARTIAL_SUMS


class Wishes(NamedTuple):
    """For each op that does not say otherwise."""

    kernel: str | None = None
    tile: tuple[int, ...] = ()
    lanes: int | None = None


@dataclass(frozen=True)
class ChooseKernelsPass(TargetPass):
    """Fills in each kernel's choices that are absent, and checks those that are stated.

    The options apply to every op that does not state its own: `qk-choose-kernels{tile=4,2}`.
    """

    name = "qk-choose-kernels"

    kernel: str | None = None
    """For a `qk.contract`: the generator, such as `matmul`, `depthwise` or `winograd`."""
    tile: tuple[int, ...] = ()
    """For a `qk.contract`: the pixels, and the vectors of channels, that are summed together."""
    lanes: int | None = None
    """The elements in one vector."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if len(self.tile) not in (0, 2):
            raise Error("a tile is two numbers, pixels and vectors of channels, as in tile=4,2")
        readers = kernel_readers(op, self.target)
        for reader in readers:
            choose_kernels(reader, Wishes(self.kernel, self.tile, self.lanes))


def kernel_readers(module: ModuleOp, target: Target, *, naive: bool = False) -> list[KernelReader]:
    """One for each function of qk ops, once `q-to-kernels` has run if it is still due."""
    for function in _functions_of_kernels(module):
        verify_kernels(function)  # These may have been edited.
    to_kernels(module, target, naive=naive)
    functions = _functions_of_kernels(module)
    return [KernelReader(Memory(f), target.machine, target.kernels, naive) for f in functions]


def _functions_of_kernels(module: ModuleOp) -> Iterator[FuncOp]:
    """At later stages a function returns a status."""
    for function in lowered_functions(module):
        if isinstance(function, FuncOp) and not function.function_type.outputs.data:
            yield function


def choose_kernels(reader: KernelReader, wishes: Wishes = Wishes()) -> None:  # noqa: B008
    for op in reader.memory.function.walk():
        if not isinstance(op, ContractOp | BlockContractOp | MapOp | ReduceOp):
            continue
        try:
            lanes = wishes.lanes if op.lanes is None else op.lanes.value.data
            if lanes is not None:
                check_lanes(lanes)
            if isinstance(op, ContractOp):
                lanes = _choose_contraction(op, reader, wishes._replace(lanes=lanes))
            elif isinstance(op, BlockContractOp):
                lanes = _choose_block_tile(op, reader, wishes._replace(lanes=lanes))
            op.lanes = IntegerAttr(lanes or _usual_lanes(op, reader), i64)
        except Error as error:
            raise error_at(op, error) from None


def _usual_lanes(op: ContractOp | BlockContractOp | MapOp | ReduceOp, reader: KernelReader) -> int:
    views, vector_bytes = reader.memory.views(op), reader.machine.vector_bytes
    core = reader.machine.core
    if isinstance(op, ReduceOp) and op.partial_sums is not None:
        return PARTIAL_SUMS
    if core.is_memory_scarce and (core.prefers_size or isinstance(op, MapOp)):
        # One register of words. With more, the code grows and spills.
        return max(vector_bytes // 4, 1)
    if not isinstance(op, ReduceOp):
        return lane_count(vector_bytes, views, op.body.block)
    # Sums and the extremes of floats wait long for their last step, so four registers take turns.
    if op.kind.data == "sum" or views[0].dtype in FLOATS:
        return vector_bytes
    return max(vector_bytes // views[0].dtype.itemsize, 1)


def _choose_contraction(op: ContractOp, reader: KernelReader, wishes: Wishes) -> int:
    """Returns the lanes."""
    problem, machine = reader.contraction(op), reader.machine

    def obstacle_for(generator: ContractionKernel) -> str | None:
        if problem.weight_offset and not generator.takes_weight_offset:
            return "it takes no weight_offset"
        if problem.accumulator and not generator.takes_accumulator:
            return "it takes no accumulator"
        return generator.obstacle(problem, machine)

    if (name := wishes.kernel if op.kernel is None else op.kernel.data) is None:
        able = (g for g in reader.generators if obstacle_for(g) is None)
        generator = next(g for g in able if g.is_worthwhile(problem, machine))
    elif obstacle := obstacle_for(generator := reader.generator(name)):
        raise Error(f"the {name} kernel cannot compute this: {obstacle}")
    tile = generator.choose_tile(problem, machine, _wish(op, wishes))
    op.kernel = StringAttr(generator.name)
    op.dot = StringAttr(problem.dot.name) if generator.takes_dot else None
    op.tile = DenseArrayBase.from_list(i64, [tile.rows, tile.vectors])
    return tile.lanes


def _choose_block_tile(op: BlockContractOp, reader: KernelReader, wishes: Wishes) -> int:
    """Returns the lanes."""
    tile = blocks.choose_tile(reader.block_product(op), reader.machine, _wish(op, wishes))
    op.tile = DenseArrayBase.from_list(i64, [tile.rows, tile.vectors])
    return tile.lanes


def _wish(op: ContractOp | BlockContractOp, wishes: Wishes) -> Wish:
    shape = wishes.tile if op.tile is None else op.tile.get_values()
    if min(shape, default=1) < 1:
        raise Error(f"a tile has at least one pixel and one vector, unlike {list(shape)}")
    rows, vectors = shape or (None, None)
    return Wish(rows, vectors, wishes.lanes)
