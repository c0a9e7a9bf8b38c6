"""The kernel of `qk.block_contract`: a product with packed weights that have scales by block.

It takes a panel of columns at a time, and goes over a chunk of rows in tiles. A word of 32 bits
holds several codes of one column, and the words of a panel's columns lie side by side. So a shift
and a mask of one load give a *plane*: a vector of weights, with each column in its own lane.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32, i16, i32
from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import BF16, F16, F32, I32
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.kernels.blocks import BlockProduct
from qdialect.lowering.kernels.contraction import Tile
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.reduction import across
from qdialect.lowering.qk.views import View, merge_some_axes, volume
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index, Value, integer, vector
from qdialect.lowering.vector.floats import Floats
from qdialect.ops.blocks import WORD_BYTES

_WORD_BITS = 8 * WORD_BYTES
_UNROLLED_PLANES = 8
"""So many pairs of a byte times 4 bits also sum within 16 bits."""
_MAX_CHUNK = 128
_Visit = Callable[[Index, int, list[Value], Sequence[Value]], Sequence[Value]]


def _as_f32(stored: Value, dtype: dtypes.DType) -> Value:
    if dtype == F16:
        # With its fields in the places of an f32's, a finite f16 is 2^112 times too small.
        fields = (stored.resize(32, signed=True) << 13) & 0x8FFFE000
        return fields.bitcast(f32) * 2.0**112
    if dtype == BF16:
        return (stored.resize(32) << 16).bitcast(f32)
    return stored if dtype == F32 else stored.resize(32).convert("sitofp", f32)


class _Sums(ABC):
    """Computes the totals of a tile."""

    def __init__(self, kernel: Kernel, problem: BlockProduct, tile: Tile) -> None:
        self.kernel, self.problem, self.tile = kernel, problem, tile
        self.width = tile.vectors * tile.lanes
        self.block = problem.words * _WORD_BITS // problem.bits
        [self.x] = merge_some_axes([problem.x], range(problem.x.rank - 1))
        fitting = kernel.machine.core.middle_cache // max(self.row_bytes, 1)
        self.chunk = ceil_div(min(max(fitting, 1), _MAX_CHUNK), tile.rows) * tile.rows
        """The rows that go through all the panels together."""

    @property
    @abstractmethod
    def row_bytes(self) -> int:
        """What a tile reads for each of its rows."""

    def prepare_rows(self, first: Index, count: Index) -> None:  # noqa: B027
        """Before the panels of a chunk."""

    def prepare_panel(self, panel: Index, count: Index) -> None:  # noqa: B027
        """Before the tiles of a panel, in a chunk of `count` rows."""

    @abstractmethod
    def totals(self, panel: Index, first: Index, rows: Sequence[Index]) -> Sequence[Value]:
        """For each of `rows`, which count from the chunk's `first`, the vectors of its totals."""

    def row_start(self, row: Index) -> Index:
        return self.kernel.offset(self.x, self.kernel.unflatten(row, self.x.shape[:-1]))

    def zeros(self, rows: int, element: Attribute = f32) -> list[Value]:
        return [self.kernel.constant(0, vector(element, self.tile.lanes))] * (
            rows * self.tile.vectors
        )

    def parameters(self, view: View, panel: Index, block: Index) -> list[Value]:
        """The scales or the zero points of a block, as they are stored."""
        kernel, lanes = self.kernel, self.tile.lanes
        at = kernel.offset(view, [panel, block])
        return [
            kernel.parameter(view.buffer).load(at + i, lanes) for i in range(0, self.width, lanes)
        ]

    def scales(self, panel: Index, block: Index) -> list[Value]:
        view = self.problem.scales
        return [_as_f32(stored, view.dtype) for stored in self.parameters(view, panel, block)]

    def words(self, panel: Index, block: Index, word: Index, step: int = 0) -> list[Value]:
        """The vectors of the word `word + step`."""
        kernel, view, size = self.kernel, self.problem.weights, WORD_BYTES * self.tile.lanes
        stored, line = kernel.parameter(view.buffer), WORD_BYTES * self.width
        start = kernel.offset(view, [panel, block]) + word * line
        return [stored.load(start + (step * line + i), size) for i in range(0, line, size)]

    def fetch_ahead(self, panel: Index, block: Index, word: Index, count: int) -> None:
        """With one row, the time goes into waiting for the weights."""
        kernel, view, core = self.kernel, self.problem.weights, self.kernel.machine.core
        start = kernel.offset(view, [panel, block]) + word * (WORD_BYTES * self.width)
        for line in range(0, count * WORD_BYTES * self.width, core.cache_line):
            qv.prefetch(kernel.parameter(view.buffer), start + (2 * core.prefetch_distance + line))

    def plane(self, words: Value, number: int, factor_bits: int) -> Value:
        """Code `number` of each `factor_bits` of the words. x86 has no shift of bytes."""
        bits = self.problem.bits
        shifted = words.bitcast(integer(max(factor_bits, 16))).shift_right_unsigned(number * bits)
        codes: Value = shifted.bitcast(integer(factor_bits)) & (2**bits - 1)
        return codes


class _FloatSums(_Sums):
    """A panel is dequantized once for all the rows of a chunk, or for one row as it is read."""

    def __init__(self, kernel: Kernel, problem: BlockProduct, tile: Tile) -> None:
        super().__init__(kernel, problem, tile)
        self.panel = kernel.scratch(F32, problem.depth * self.width) if tile.rows > 1 else None

    @property
    def row_bytes(self) -> int:
        return 4 * self.problem.depth

    def _over_weights(
        self, panel: Index, carried: Sequence[Value], visit: _Visit
    ) -> Sequence[Value]:
        """Calls `visit(k, step, weights, carried)` for each place `k + step` of the sum."""
        kernel, problem, planes = self.kernel, self.problem, _WORD_BITS // self.problem.bits

        def one_block(block: Index, carried: Sequence[Value]) -> Sequence[Value]:
            scales = self.scales(panel, block)
            zero_points = [scale.like(1 << (problem.bits - 1)) for scale in scales]
            if (view := problem.zero_points) is not None:
                zero_points = [_as_f32(z, view.dtype) for z in self.parameters(view, panel, block)]

            def one_word(word: Index, carried: Sequence[Value]) -> Sequence[Value]:
                self.fetch_ahead(panel, block, word, 1)
                words = self.words(panel, block, word)
                for step in range(planes):
                    codes = (self.plane(w, step, 32).convert("sitofp", f32) for w in words)
                    weights = [(c - z) * s for c, z, s in zip(codes, zero_points, scales)]
                    carried = visit(block * self.block + word * planes, step, weights, carried)
                return carried

            return kernel.fold(0, problem.words, 1, carried, one_word)

        return kernel.fold(0, problem.blocks, 1, carried, one_block)

    def prepare_panel(self, panel: Index, count: Index) -> None:
        def store(k: Index, step: int, weights: list[Value], _: Sequence[Value]) -> list[Value]:
            assert self.panel is not None
            for place, vector_of_weights in zip(self._places(k, step), weights):
                self.panel.store(place, vector_of_weights)
            return []

        if self.panel is not None:
            with self.kernel.when(self.kernel.index(count).compare("ugt", 1)):
                self._over_weights(panel, (), store)

    def _places(self, k: Index, step: int) -> list[Index]:
        columns = range(0, self.width, self.tile.lanes)
        return [k * self.width + (step * self.width + column) for column in columns]

    def totals(self, panel: Index, first: Index, rows: Sequence[Index]) -> Sequence[Value]:
        kernel, lanes = self.kernel, self.tile.lanes
        x, stride = kernel.parameter(self.x.buffer), kernel.extent(self.x.strides[-1])
        starts = [self.row_start(first + row) for row in rows]

        def add(k: Index, step: int, weights: list[Value], totals: Sequence[Value]) -> list[Value]:
            factors = (x.load(at + k * stride + step * stride).splat(lanes) for at in starts)
            each = iter(totals)
            return [qv.fma(factor, w, next(each)) for factor in factors for w in weights]

        def four_steps(k: Index, totals: Sequence[Value]) -> Sequence[Value]:
            assert self.panel is not None
            for step in range(4):
                weights = [self.panel.load(place, lanes) for place in self._places(k, step)]
                totals = add(k, step, weights, totals)
            return totals

        if len(rows) == 1:
            return self._over_weights(panel, self.zeros(1), add)
        return kernel.fold(0, self.problem.depth, 4, self.zeros(len(rows)), four_steps)


class _Dot(NamedTuple):
    factor_bits: int
    most_weight_bits: int = 8
    is_unsigned: bool = False
    """Whether it reads the weights as unsigned."""
    adds_in_16_bits: bool = False


_DOTS = {
    "i32 i8 i8 i32": _Dot(8, most_weight_bits=4),
    "i32 u8 i8 i32": _Dot(8, is_unsigned=True),
    "i16 u8 i8 i16": _Dot(8, most_weight_bits=4, is_unsigned=True, adds_in_16_bits=True),
    "i32 i16 i16 i32": _Dot(16),
}
"""By their signatures in `Machine.dots`, the best first."""
_PLAIN_PRODUCT = _Dot(32)


class _IntegerSums(_Sums):
    """The rows of a chunk are quantized once, with their codes in the order of the planes.

    The weights' codes are multiplied as they are, and `zero_point * sum(x)` is taken off after.
    """

    def __init__(self, kernel: Kernel, problem: BlockProduct, tile: Tile) -> None:
        usable = (
            dot
            for signature, dot in _DOTS.items()
            if signature in kernel.machine.dots and problem.bits <= dot.most_weight_bits
        )
        self.dot = next(usable, _PLAIN_PRODUCT)
        self.factor_bits = self.dot.factor_bits
        self.group, self.planes = _WORD_BITS // self.factor_bits, self.factor_bits // problem.bits
        super().__init__(kernel, problem, tile)
        self.codes = kernel.scratch(dtypes.integer(self.factor_bits), self.chunk * problem.depth)
        self.steps, self.offsets = (
            kernel.scratch(dtype, self.chunk * problem.blocks) for dtype in (F32, I32)
        )

    @property
    def row_bytes(self) -> int:
        return self.problem.depth * self.factor_bits // 8

    def prepare_rows(self, first: Index, count: Index) -> None:
        kernel = self.kernel

        def one_row(row: Index) -> None:
            start = self.row_start(first + row)
            kernel.repeat(0, self.problem.blocks, 1, partial(self._quantize, start, row))

        kernel.repeat(0, count, 1, one_row)

    def _quantize(self, start: Index, row: Index, block: Index) -> None:
        kernel, problem, piece = self.kernel, self.problem, math.gcd(self.block, 32)
        assert problem.input_bits is not None
        zeros, stride = kernel.constant(0, vector(i32, piece)), kernel.extent(self.x.strides[-1])

        def load(k: Index) -> Value:
            return kernel.load_raw(self.x, start + (block * self.block + k) * stride, piece)

        def find_largest(k: Index, largest: Sequence[Value]) -> list[Value]:
            # Magnitudes are in the order of their bits, with NaN on top.
            return [largest[0].max_signed(load(k).bitcast(i32) & 0x7FFFFFFF)]

        [largest] = kernel.fold(0, self.block, piece, [zeros], find_largest)
        size = across(largest, Value.max_signed).bitcast(f32)
        top = 2 ** (problem.input_bits - 1) - 1
        factor = (size.like(top) / size).splat(piece)
        is_usable = factor.compare("ogt", 0) & factor.compare("olt", math.inf)
        order = (
            np.arange(piece).reshape(-1, self.group, self.planes).swapaxes(1, 2).ravel().tolist()
        )

        def store_codes(k: Index, sums: Sequence[Value]) -> list[Value]:
            codes = qv.round_to_int(is_usable.select(load(k) * factor, 0))
            narrow = codes
            if self.factor_bits < 32:
                narrow = qv.saturating_narrow(codes, self.factor_bits, unsigned=False)
            self.codes.store(row * problem.depth + block * self.block + k, narrow.shuffle(order))
            return [sums[0] + codes]

        [sums] = kernel.fold(0, self.block, piece, [zeros], store_codes)
        zero_point = 1 << (problem.bits - 1) if problem.zero_points is None else 1
        self.steps.store(place := row * problem.blocks + block, size / top)
        self.offsets.store(place, across(sums, Value.__add__) * -zero_point)

    def totals(self, panel: Index, first: Index, rows: Sequence[Index]) -> Sequence[Value]:
        kernel, problem, lanes = self.kernel, self.problem, self.tile.lanes
        run = math.gcd(problem.words, max(_UNROLLED_PLANES // self.planes, 1))

        def one_block(block: Index, totals: Sequence[Value]) -> list[Value]:
            places = [row * problem.blocks + block for row in rows]
            add = partial(self._add_words, panel, block, rows, run)
            sums = iter(kernel.fold(0, problem.words, run, self.zeros(len(rows), i32), add))
            scales, each, result = self.scales(panel, block), iter(totals), []
            view = problem.zero_points
            zero_points = view and [z.resize(32) for z in self.parameters(view, panel, block)]
            for place in places:
                offset, step = (
                    part.load(place).splat(lanes) for part in (self.offsets, self.steps)
                )
                for i, scale in enumerate(scales):
                    exact = next(sums) + (offset * zero_points[i] if zero_points else offset)
                    result.append(next(each) + exact.convert("sitofp", f32) * (step * scale))
            return result

        return kernel.fold(0, problem.blocks, 1, self.zeros(len(rows)), one_block)

    def _add_words(
        self,
        panel: Index,
        block: Index,
        rows: Sequence[Index],
        count: int,
        word: Index,
        sums: Sequence[Value],
    ) -> Sequence[Value]:
        kernel, lanes = self.kernel, self.tile.lanes
        k = block * self.block + word * (self.group * self.planes)
        starts = [row * self.problem.depth + k for row in rows]
        halves = kernel.constant(0, vector(i16, 2 * lanes))
        running = [halves] * len(sums) if self.dot.adds_in_16_bits else sums
        self.fetch_ahead(panel, block, word, count)
        for step in range(count):
            words = self.words(panel, block, word, step)
            for plane in range(self.planes):
                weights = [self.plane(w, plane, self.factor_bits) for w in words]
                offset, each = (step * self.planes + plane) * self.group, iter(running)
                factors = (self._broadcast(start + offset) for start in starts)
                running = [self._dot(next(each), w, x) for x in factors for w in weights]
        if not self.dot.adds_in_16_bits:
            return running
        return [qv.dot(total, pairs, halves.like(1)) for total, pairs in zip(sums, running)]

    def _broadcast(self, at: Index) -> Value:
        group = self.codes.load(at, self.group)
        return group.bitcast(i32).extract(0).splat(self.tile.lanes).bitcast(group.element)

    def _dot(self, total: Value, weights: Value, x: Value) -> Value:
        if self.group == 1:
            return total + weights * x
        return qv.dot(total, weights, x, unsigned=self.dot.is_unsigned)


def emit_block_product(kernel: Kernel, problem: BlockProduct, tile: Tile) -> None:
    """The operands must be packed for `tile`."""
    sums = (_FloatSums if problem.input_bits is None else _IntegerSums)(kernel, problem, tile)
    width, lanes = sums.width, tile.lanes
    # The totals of a panel wait here, so that the code of the epilogue is needed only once.
    totals = kernel.scratch(F32, sums.chunk * width)
    row_count = kernel.extent(volume(problem.x.shape[:-1]))
    views = [*problem.extras, *problem.outputs]
    views = merge_some_axes(views, range(problem.x.rank - 1))
    extras, outputs = views[: len(problem.extras)], views[len(problem.extras) :]

    def one_tile(panel: Index, first: Index, count: Index, height: int, top: Index) -> None:
        # Beyond the last row, a tile repeats that one.
        rows = [top, *(kernel.least(top + row, count - 1) for row in range(1, height))]
        for i, total in enumerate(sums.totals(panel, first, rows)):
            totals.store(top * width + i * lanes, total)

    def finish(panel: Index, first: Index, columns: int | None, row: Index) -> None:
        position = [*kernel.unflatten(first + row, outputs[0].shape[:-1]), panel * width]
        given = [kernel.load(v, kernel.offset(v, position), width, columns) for v in extras]
        total = Floats.computed(totals.load(row * width, width))
        for view, result in zip(outputs, problem.epilogue(kernel, [total, *given], width)):
            kernel.store(view, kernel.offset(view, position), result, columns)

    def one_panel(first: Index, count: Value, panel: Index) -> None:
        sums.prepare_panel(panel, count)
        add_tile = partial(one_tile, panel, first, count)
        if tile.rows == 1:
            kernel.repeat(0, count, 1, partial(add_tile, 1))
        else:
            kernel.repeat(0, count - 1, tile.rows, partial(add_tile, tile.rows))
            with kernel.when((count % tile.rows).compare("eq", 1)):
                add_tile(1, count - 1)
        whole, rest = divmod(problem.columns, width)
        if not rest:
            kernel.repeat(0, count, 1, partial(finish, panel, first, None))
            return
        for predicate, columns in (("ult", None), ("eq", rest)):
            with kernel.when(kernel.index(panel).compare(predicate, whole)):
                kernel.repeat(0, count, 1, partial(finish, panel, first, columns))

    def one_chunk(first: Index) -> None:
        count = kernel.index(kernel.least(row_count - first, sums.chunk))
        sums.prepare_rows(first, count)
        own_panels = kernel.share(ceil_div(problem.columns, width))
        kernel.repeat(*own_panels, 1, partial(one_panel, first, count))

    kernel.repeat(0, row_count, sums.chunk, one_chunk)
