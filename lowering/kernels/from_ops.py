"""Reads each kernel op of qk, and hands it to its generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, singledispatchmethod
from typing import NamedTuple

from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import I8, I32, I64
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent, substitute
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of
from qdialect.lowering.kernels import naive
from qdialect.lowering.kernels.attention import Attention, AttentionKernel
from qdialect.lowering.kernels.block_sums import emit_block_product
from qdialect.lowering.kernels.blocks import BlockProduct
from qdialect.lowering.kernels.check import emit_scale_check
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile
from qdialect.lowering.kernels.dots import DOTS, Dot, choose_dot
from qdialect.lowering.kernels.elementwise import emit_copy, emit_map, unchanged
from qdialect.lowering.kernels.indexing import emit_indexed, emit_iota
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.reduction import Reducer, Reduction
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.buffers import AllocOp
from qdialect.lowering.qk.kernels import (
    AttendOp,
    BlockContractOp,
    CheckOp,
    ContractOp,
    CopyOp,
    GatherOp,
    IndexedOp,
    IotaOp,
    KernelOp,
    MapOp,
    ReduceOp,
    RowsOp,
)
from qdialect.lowering.qk.memory import ROW_COUNT, Memory, row_symbols
from qdialect.lowering.qk.views import View, volume
from qdialect.lowering.vector.emitter import Index
from qdialect.lowering.vector.memory import SLACK
from qdialect.lowering.vector.primitives import emit_body
from qdialect.ops.base import QOp


class Summary(NamedTuple):
    """What is known of a kernel before it is emitted."""

    kind: str
    work: Extent
    """About the instructions that it would take with vectors of one 32-bit lane."""
    multiply_adds: Extent = 0


def tile_of(op: ContractOp | BlockContractOp) -> Tile:
    """Of an op on which `qk-choose-kernels` has run."""
    assert op.tile is not None and op.lanes is not None
    rows, vectors = op.tile.get_values()
    return Tile(rows, vectors, op.lanes.value.data)


def _with_accumulator(problem: Contraction, op: ContractOp) -> Contraction:
    assert op.accumulator is not None
    accumulator, wide = op.accumulator.data, problem.result
    if wide not in (I32, I64) or not accumulator.depends_on_order:
        raise Error("an accumulator needs integer sums, and must spill or saturate as it goes")
    products = Interval.of_dtype(problem.x.dtype) * Interval.of_dtype(problem.weights.dtype)
    if op.product_bounds is not None:
        if len(op.product_bounds) != 2:
            raise Error("product_bounds are two numbers")
        products = Interval(*op.product_bounds.get_values())
    return replace(problem, dot=Dot(wide, wide, wide), accumulator=accumulator, products=products)


@dataclass(frozen=True)
class KernelReader:
    memory: Memory
    machine: Machine
    generators: Sequence[ContractionKernel]
    is_naive: bool = False

    def contraction(self, op: ContractOp) -> Contraction:
        view = self.memory.view
        outputs, windows, weights = list(map(view, op.outputs)), view(op.x), view(op.weights)
        shape = outputs[0].shape
        x, taps = windows.pick(range(len(shape))), windows.pick(range(len(shape), windows.rank))
        result = dtype_of(op.body.block.args[0].type) if op.body.blocks else outputs[0].dtype
        sums = op.rough_bounds
        offset = op.weight_offset.value.data
        if offset and (weights.dtype != I8 or weights.constant is None or not -128 <= offset < 128):
            raise Error("a weight_offset is a byte, and needs constant weights of i8")
        types = x.dtype, weights.dtype, result, sums, None if offset else weights.buffer.known
        if op.dot is None:
            dot = choose_dot(self.machine, *types)
        else:
            dot = DOTS[check_known("dot", op.dot.data, DOTS)]
            if not dot.is_exact_for(*types):
                raise Error(
                    f"the dot {dot.name} cannot sum {x.dtype} times {weights.dtype} exactly"
                )
        problem = Contraction(
            x=x,
            taps=taps,
            weights=weights,
            bias=None if op.bias is None else view(op.bias).broadcast(shape),
            extras=[view(extra).broadcast(shape) for extra in op.extras],
            outputs=outputs,
            epilogue=partial(emit_body, op.body.block) if op.body.blocks else unchanged,
            batch_rank=op.batch_rank.value.data,
            dot=dot,
            result=result,
            sums=sums,
            weight_offset=offset,
        )
        return problem if op.accumulator is None else _with_accumulator(problem, op)

    def block_product(self, op: BlockContractOp) -> BlockProduct:
        view = self.memory.view
        outputs = list(map(view, op.outputs))
        return BlockProduct(
            x=view(op.x),
            weights=view(op.weights),
            scales=view(op.scales),
            zero_points=None if op.zero_points is None else view(op.zero_points),
            extras=[view(extra).broadcast(outputs[0].shape) for extra in op.extras],
            outputs=outputs,
            epilogue=partial(emit_body, op.body.block) if op.body.blocks else unchanged,
            bits=op.bits.value.data,
            input_bits=None if op.input_bits is None else op.input_bits.value.data,
        )

    def attention(self, op: AttendOp) -> Attention:
        query, key, value, counts = map(self.memory.view, op.operands[:4])
        scores = [*query.shape[:3], key.shape[2]]
        bias = None if op.bias is None else self.memory.view(op.bias).broadcast(scores)
        counts, output = counts.broadcast(query.shape[:3:2]), self.memory.view(op.output)
        return Attention(query, key, value, counts, bias, output, op.scale.value.data)

    def generator(self, name: str) -> ContractionKernel:
        by_name = {generator.name: generator for generator in self.generators}
        return by_name[check_known("kernel", name, by_name)]

    def choice(self, op: ContractOp) -> tuple[ContractionKernel, Tile]:
        """Of an op on which `qk-choose-kernels` has run."""
        assert op.kernel is not None
        return self.generator(op.kernel.data), tile_of(op)

    def summary(self, op: KernelOp) -> Summary:
        views = self.memory.views(op)
        match op:
            case ContractOp() if self.is_naive:
                return Summary("contract", 0)
            case ContractOp():
                problem, (generator, _) = self.contraction(op), self.choice(op)
                return Summary(generator.name, generator.work(problem), problem.multiply_adds)
            case BlockContractOp():
                count = self.block_product(op).multiply_adds
                return Summary("blocks", count, count)
            case AttendOp():
                count = self.attention(op).multiply_adds
                return Summary("attention", 2 * count, count)
            case MapOp():
                cost = 1 + sum(inner.COST for inner in op.body.ops if isinstance(inner, QOp))
                return Summary("elementwise", volume(views[-1].shape) * cost)
            case CopyOp():
                return Summary("copy", sum(volume(v.shape) for v in views[len(op.inputs) :]))
            case ReduceOp():
                return Summary("reduction", volume(views[0].shape))
            case GatherOp():
                return Summary("gather", volume(views[-1].shape))
            case RowsOp():
                each = sum(self.summary(k).work for k in op.body.ops if isinstance(k, KernelOp))
                rows = volume([self.memory.extent(size) for size in op.sizes])
                return Summary("rows", substitute(each, {ROW_COUNT: rows}))
        return Summary(op.name.removeprefix("qk."), 0)

    @singledispatchmethod
    def emit(self, op: KernelOp, kernel: Kernel) -> None:
        raise NotImplementedError

    @emit.register
    def _(self, op: MapOp, kernel: Kernel) -> None:
        inputs, outputs = (list(map(self.memory.view, side)) for side in (op.inputs, op.outputs))
        body = partial(emit_body, op.body.block)
        if self.is_naive or op.lanes is None:
            naive.emit_map(kernel, inputs, outputs, body)
        else:
            emit_map(kernel, inputs, outputs, op.lanes.value.data, body)

    @emit.register
    def _(self, op: CopyOp, kernel: Kernel) -> None:
        for source, result in zip(
            *(map(self.memory.view, side) for side in (op.inputs, op.outputs))
        ):
            self._copy(kernel, source, result)

    def _copy(self, kernel: Kernel, source: View, result: View) -> None:
        if self.is_naive:
            naive.emit_map(kernel, [source], [result], unchanged)
        else:
            emit_copy(kernel, source, result)

    @emit.register
    def _(self, op: ReduceOp, kernel: Kernel) -> None:
        source = self.memory.view(op.input)
        result = self.memory.view(op.output)
        axes = op.axes.get_values()
        reducer = Reducer(op.kind.data, dtype_of(op.accumulator))
        partial_sums = None if op.partial_sums is None else op.partial_sums.value.data
        if self.is_naive or op.lanes is None:
            naive.emit_reduction(kernel, source, axes, result, reducer, partial_sums)
        else:
            Reduction(kernel, source, axes, result, reducer, partial_sums).emit(op.lanes.value.data)

    @emit.register
    def _(self, op: ContractOp, kernel: Kernel) -> None:
        problem = self.contraction(op)
        if not self.is_naive:
            generator, tile = self.choice(op)
            generator.emit(kernel, problem, tile)
        elif op.packed is None:
            # One product at a time needs factors as wide as their sum.
            wide = problem.dot.total or problem.dot.sum
            naive.emit_contraction(kernel, replace(problem, dot=Dot(wide, wide, wide)))
        else:
            raise Error("naive loops need weights that are not packed yet")

    @emit.register
    def _(self, op: BlockContractOp, kernel: Kernel) -> None:
        # Operands that are not packed are panels of one column.
        tile = Tile(1, 1, 1) if op.packed is None else tile_of(op)
        emit_block_product(kernel, self.block_product(op), tile)

    @emit.register
    def _(self, op: AttendOp, kernel: Kernel) -> None:
        AttentionKernel(kernel, self.attention(op)).emit()

    @emit.register
    def _(self, op: IndexedOp, kernel: Kernel) -> None:
        table, indices, slices = map(self.memory.view, op.operands)

        def move(entry: View, item: View) -> None:
            self._copy(kernel, *((entry, item) if isinstance(op, GatherOp) else (item, entry)))

        emit_indexed(kernel, table, indices, slices, op.axis.value.data, move)

    @emit.register
    def _(self, op: IotaOp, kernel: Kernel) -> None:
        emit_iota(kernel, self.memory.view(op.output))

    @emit.register
    def _(self, op: CheckOp, kernel: Kernel) -> None:
        emit_scale_check(kernel, self.memory.view(op.scales))

    @emit.register
    def _(self, op: RowsOp, kernel: Kernel) -> None:
        *outer, length = map(self.memory.extent, op.sizes)
        block, symbols = op.block.value.data, row_symbols(len(op.sizes))
        widest = 0
        for inner in op.body.ops:
            if isinstance(inner, AllocOp):
                buffer = self.memory.buffer(inner.result)
                size = substitute(buffer.size, {ROW_COUNT: block})
                kernel.locals[buffer] = kernel.scratch(buffer.dtype, size)
                widest = max(widest, buffer.dtype.itemsize)
        kernel.scratch_bytes += SLACK * widest  # A load that overshoots any other finds the next.

        def some_rows(position: list[Index]) -> None:
            first = position[-1] * block
            count = kernel.least(block, kernel.extent(length) - first)
            kernel.locals.update(zip(symbols, map(kernel.index, [*position[:-1], first, count])))
            with kernel.unshared():
                for inner in op.body.ops:
                    if isinstance(inner, KernelOp):
                        self.emit(inner, kernel)

        kernel.over([*outer, ceil_div(length, block)], some_rows)
