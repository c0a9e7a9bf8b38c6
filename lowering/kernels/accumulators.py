"""The kernel of products whose accumulator is modelled, so that the order of their terms counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from qdialect.ir import dtypes
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent, exact_quotient
from qdialect.ir.integer_math import ceil_div, next_power_of_two
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.contraction import (
    Contraction,
    ContractionKernel,
    Packing,
    Tile,
    Wish,
)
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import pack_constant, packing_for
from qdialect.lowering.kernels.tiles import Tiling, emit_tiles
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import View, merge_axes, typical
from qdialect.lowering.vector.emitter import Index, Value, concatenate, integer, vector
from qdialect.lowering.vector.memory import SLACK

_ROWS, _MAX_ROWS = 5, 16
_UNROLLED_PRODUCTS = 4

_Step = Callable[[Index, Index, Sequence[Value]], Sequence[Value]]
"""From the first of some products, the one past their last, and the sums, to the next sums."""


@dataclass(frozen=True)
class Registers:
    """Emits the steps of an accumulator, for several vectors of sums side by side."""

    problem: Contraction

    @property
    def accumulator(self) -> Accumulator:
        assert self.problem.accumulator is not None
        return self.problem.accumulator

    @cached_property
    def bits(self) -> int:
        """The width of the lanes that hold a register, and the sum of one run of products."""
        accumulator, run = self.accumulator, self.accumulator.run or 1
        added = self.problem.products * Interval(0, run)
        if accumulator.bits == 16 and added.within(accumulator.range):
            return 16
        return 32 if (accumulator.range + added).signed_bits <= 32 else 64

    def fitted(self, x: Value) -> Value:
        accumulator, unused = self.accumulator, x.bits - self.accumulator.bits
        if unused > 0 and accumulator.saturates:
            x = x.max_signed(accumulator.range.low).min_signed(accumulator.range.high)
        elif unused > 0:
            x = (x << unused) >> unused
        return x.resize(self.bits, signed=True)

    def added(self, register: Value, addend: Value) -> Value:
        # On lanes of 16 bits, LLVM makes one saturating instruction of this.
        a, b = (x.resize(max(self.bits, 32), signed=True) for x in (register, addend))
        return self.fitted(a + b)

    def sums(
        self, kernel: Kernel, biases: Sequence[Value], products: Callable[[Index], Sequence[Value]]
    ) -> list[Value]:
        """`products(i)` gives term `i` of each sum, in lanes of `bits`."""
        depth, spill, run = self.problem.depth, self.accumulator.spill, self.accumulator.run or 1
        zeros = [kernel.constant(0, vector(integer(self.bits), bias.lanes)) for bias in biases]

        def in_parts(size: int, step: _Step) -> _Step:
            is_even = exact_quotient(depth, size) is not None

            def loop(start: Index, stop: Index, sums: Sequence[Value]) -> Sequence[Value]:
                def part(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
                    return step(i, i + size if is_even else kernel.least(i + size, stop), sums)

                return kernel.fold(start, stop, size, sums, part)

            return loop

        def add_product(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            return [a + b for a, b in zip(sums, products(i))]

        def add_run(start: Index, stop: Index, registers: Sequence[Value]) -> Sequence[Value]:
            if run <= _UNROLLED_PRODUCTS and exact_quotient(depth, run) is not None:
                addends = products(start)
                for i in range(1, run):
                    addends = add_product(start + i, addends)
            else:
                addends = kernel.fold(start, stop, 1, zeros, add_product)
            return list(map(self.added, registers, addends))

        def add_spill(start: Index, stop: Index, totals: Sequence[Value]) -> Sequence[Value]:
            registers = (add_run if run == spill else in_parts(run, add_run))(start, stop, zeros)
            return [a + b.resize(a.bits, signed=True) for a, b in zip(totals, registers)]

        if spill:
            return list(in_parts(spill, add_spill)(0, kernel.extent(depth), biases))
        registers = in_parts(run, add_run)(0, kernel.extent(depth), list(map(self.fitted, biases)))
        return [x.resize(bias.bits, signed=True) for x, bias in zip(registers, biases)]


def tap_offset(kernel: Kernel, taps: View, number: Index) -> Index:
    """How far the input of a sum's product `number` lies from that of its first."""
    [taps] = merge_axes([taps])
    position = kernel.unflatten(number, taps.shape)
    return sum(i * kernel.extent(stride) for i, stride in zip(position, taps.strides))


class AccumulatorKernel(ContractionKernel):
    """Each lane is the register of one output channel, and takes its products one by one."""

    name = "accumulator"
    takes_accumulator = True

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        if problem.accumulator is None:
            return "it is for an op that states an accumulator"
        if problem.x.strides[-1] not in (0, 1):
            return "each channel must read the same element of the input, or the next"
        return None

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        native = max(8 * machine.vector_bytes // Registers(problem).bits, 1)
        lanes = wish.lanes or min(native, next_power_of_two(typical(problem.channels)))
        vectors = wish.vectors or (2 if typical(problem.channels) >= 2 * lanes else 1)
        row = problem.with_pixels_merged().pixels[-1]
        longest = min(row, _MAX_ROWS) if isinstance(row, int) else 1
        # The last tile of a row repeats some pixels, and a short tile shares few loads.
        choices = range(1, min(longest, _ROWS) + 1)
        rows = wish.rows or min(choices, key=lambda n: ceil_div(typical(row), n) * (n + 1))
        if rows > longest or vectors not in (1, 2, 4) or lanes > SLACK:
            raise Error(
                f"this kernel's tile is up to {longest} pixels by 1, 2 or 4 vectors of up to "
                f"{SLACK} lanes"
            )
        return Tile(rows, vectors, lanes)

    def run_time_packing(self, problem: Contraction, tile: Tile) -> Packing:
        shape = [*problem.weights.shape[: problem.batch_rank], problem.channels, problem.depth]
        return packing_for(shape, problem.batch_rank, problem.dot, tile.lanes)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        return [ceil_div(problem.channels, tile.lanes), problem.depth, tile.lanes, 1]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        return pack_constant(self.run_time_packing(problem, tile), weights, weights.dtype)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return problem.x.strides[-1] == 1 and exact_quotient(problem.channels, tile.lanes) is None

    def work(self, problem: Contraction) -> Extent:
        return 4 * problem.multiply_adds

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        problem = problem.with_pixels_merged()
        x, lanes, registers = problem.x, tile.lanes, Registers(problem)
        packed_axes = problem.weights.shape[problem.batch_rank :]
        weights = problem.weights.broadcast([*problem.batches, *packed_axes])

        def load(view: View, at: Index, count: int) -> Value:
            loaded = kernel.parameter(view.buffer).load(at, count)
            return loaded.resize(registers.bits, signed=view.dtype in dtypes.SIGNED)

        def accumulate(
            batch: list[Index], x_at: Index, _: Index, channel: Index, bias: Value
        ) -> list[Value]:
            starts = [x_at + kernel.extent(row * x.strides[-2]) for row in range(tile.rows)]
            parts = range(0, bias.lanes, lanes)
            w_starts = [kernel.offset(weights, [*batch, (channel + i) // lanes]) for i in parts]

            def x_vector(at: Index, part: int) -> Value:
                if x.strides[-1]:
                    return load(x, at + channel + part, lanes)
                return load(x, at, 0).splat(lanes)

            def products(number: Index) -> list[Value]:
                tap = tap_offset(kernel, problem.taps, number)
                vectors = [load(weights, at + number * lanes, lanes) for at in w_starts]
                return [x_vector(at + tap, i) * w for at in starts for i, w in zip(parts, vectors)]

            biases = [bias.part(i, lanes) for i in parts]
            sums = registers.sums(kernel, biases * tile.rows, products)
            return [concatenate(sums[i : i + len(parts)]) for i in range(0, len(sums), len(parts))]

        depth, channels = typical(problem.depth), typical(problem.channels)
        pixel_bytes = depth * x.dtype.itemsize + typical(problem.output_bytes)
        weight_bytes = depth * channels * weights.dtype.itemsize
        tiling = Tiling(tile.rows, tile.vectors * lanes, lanes, pixel_bytes, weight_bytes)
        emit_tiles(kernel, problem, tiling, accumulate)
