"""A matmul on `pmaddubsw`, for constant weights of which few could make it saturate.

That instruction multiplies unsigned bytes by signed ones, and adds each pair of products in 16
bits. It does twice the work of a product of 16-bit factors, but it is exact only while the two
weights of a pair add up to no more than 128 on either side of zero. So each weight is split into a
part that is safe and a rest. Most rests are zero. Each vector of channels has a list of the steps
that have a rest, and takes those steps once more, with the rest as their weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import I8, I16, I32, U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.kernels.contraction import Contraction, Tile, Wish
from qdialect.lowering.kernels.dots import DOTS, byte_input
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import MatmulKernel, pack_constant
from qdialect.lowering.kernels.sums import TileSums
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import number, typical, volume
from qdialect.lowering.vector.emitter import INDEX, Index, Value

_DOT = DOTS["u8*i7"]
PAIR_LIMIT = 128
"""255 times this fits 16 bits."""
_MOST_REPEATED = 0.2
_MOST_REPEATED_FOR_ONE_PIXEL = 0.6
"""The share of the steps that may be taken twice. The other kernel is slow on a single pixel, for
which it widens each weight to use it once."""


def _safe_part(weights: Array) -> Array:
    """As much of each weight as cannot saturate. Pairs lie along the last axis."""
    first, second = weights[..., ::2].clip(-128, 127), weights[..., 1::2].clip(-128, 127)
    second = second.clip(-PAIR_LIMIT - first.clip(max=0), PAIR_LIMIT - first.clip(min=0))
    return np.stack([first, second], -1).reshape(weights.shape)


def is_quicker(machine: Machine, weights: Array, pixels: int) -> bool:
    """Whether splitting `weights`, which have a row for each channel, beats the usual dot."""
    if (
        byte_input(machine)
        or not _DOT.has_instruction(machine)
        or np.abs(weights, dtype=I32).max(initial=0) > 255
    ):
        return False
    lanes, (channels, depth) = machine.vector_bytes // 4, weights.shape
    padded = np.pad(weights.astype(I16), [(0, -channels % lanes), (0, -depth % _DOT.group)])
    first, second = (np.ascontiguousarray(padded[:, start::2]) for start in (0, 1))
    is_unsafe = (np.abs(first + second) > PAIR_LIMIT) | (np.maximum(first, second) > 127)
    is_unsafe |= np.minimum(first, second) < -128
    vectors, pairs = len(padded) // lanes, padded.shape[1] // 2
    in_any_lane = is_unsafe.reshape(vectors, lanes, pairs).any(axis=1)
    repeated = in_any_lane[:, ::2] | in_any_lane[:, 1::2]
    most = _MOST_REPEATED if pixels > 1 else _MOST_REPEATED_FOR_ONE_PIXEL
    return bool(repeated.size and repeated.mean() < most)


class SplitWeightsKernel(MatmulKernel):
    """The packed weights are [vectors, blocks, lanes, 4], and a block is a step's weights.

    After the safe parts of all steps come the rests, and then their list, as an i32 in each lane:
    how many there are, and the step of each.
    """

    name = "split_weights"
    takes_weight_offset = False
    takes_dot = False

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        is_plain = not problem.batch_rank and problem.x.strides[-1] == 0
        if not is_plain or not isinstance(problem.depth, int) or problem.weights.constant is None:
            return "it needs constant weights, and no groups or batches of them"
        if problem.x.dtype != U8 or problem.dot.name not in ("i16*i16", "u8*i8", "u8*i7"):
            return "it needs an input of u8, weights of up to 16 bits, and sums of 32"
        return None

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        weights = problem.weights.constant
        assert weights is not None
        pixels = typical(volume(problem.pixels))
        rows = weights.reshape(len(weights), -1)
        return problem.dot.group == 2 and is_quicker(machine, rows, pixels)

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        return super().choose_tile(replace(problem, dot=_DOT), machine, wish)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        vectors, *steps, lanes, group = super().packed_shape(replace(problem, dot=_DOT), tile)
        # The room for the rests depends on the weights, so once they are packed any will do.
        room = (
            max(number(problem.weights.shape[-3]), number(volume(steps)))
            if problem.weights.rank == 4
            else 0
        )
        return [vectors, room, lanes, group]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        if np.abs(weights, dtype=I32).max(initial=0) > 255:
            raise Error("the split_weights kernel takes weights of up to 9 bits")
        packing = self.run_time_packing(replace(problem, dot=_DOT), tile)
        whole = pack_constant(packing, weights, I16)
        whole = whole.reshape(len(whole), -1, tile.lanes, _DOT.group)
        safe = self.safe_part(whole)
        rests = [_rests(rest) for rest in whole - safe]
        longest = max(len(steps) for steps, _ in rests)
        list_blocks = ceil_div(longest + 1, tile.lanes) if longest else 0
        lists = np.zeros((len(whole), list_blocks * tile.lanes), I32)
        blocks = np.zeros((*lists.shape, tile.lanes, _DOT.group), I8)
        for vector, (steps, parts) in enumerate(rests if longest else []):
            lists[vector, : len(steps) + 1] = [len(steps), *steps]
            blocks[vector, : len(steps)] = parts
        as_blocks = lists.view(I8).reshape(len(whole), list_blocks, tile.lanes, _DOT.group)
        return np.concatenate([safe.astype(I8), blocks, as_blocks], axis=1)

    def safe_part(self, whole: Array) -> Array:
        """Of weights [vectors, steps, lanes, 4]."""
        return _safe_part(whole)

    def inner_loop(self, room: int) -> Callable[..., TileSums]:
        return partial(SplitSums, room=room)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return super().reads_beyond_input(replace(problem, dot=_DOT), tile)

    def work(self, problem: Contraction) -> Extent:
        return super().work(replace(problem, dot=_DOT))

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        problem, blob = replace(problem, dot=_DOT), problem.weights
        vectors, *steps, lanes, group = MatmulKernel.packed_shape(self, problem, tile)
        safe = blob.crop(1, 0, volume(steps)).reshape([vectors, *steps, lanes, group])
        assert safe is not None
        room = number(blob.shape[1] - volume(steps)) // (tile.lanes + 1) * tile.lanes
        self.emit_with(self.inner_loop(room), kernel, replace(problem, weights=safe), tile)


def _rests(rest: Array) -> tuple[list[int], Array]:
    """The steps of one vector that have a rest, and their weights. A large rest is split again."""
    steps: list[int] = []
    parts = [rest[:0]]
    while (pending := np.flatnonzero(rest.any(axis=(1, 2)))).size:
        parts.append(_safe_part(rest[pending]))
        steps += pending.tolist()
        rest[pending] -= parts[-1]
    return steps, np.concatenate(parts)


@dataclass(frozen=True)
class SplitSums(TileSums):
    room: int
    """For so many rests in each vector, and as many entries in its list."""

    def add_products(self, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        sums, count = list(sums), len(sums) // self.rows
        for vector in range(count if self.room else 0):
            at = w_at + self.kernel.extent(vector * self.weights.strides[0])
            sums[vector::count] = self._add_rests(x_at, at, sums[vector::count])
        return super().add_products(x_at, w_at, sums)

    @property
    def _steps(self) -> int:
        return number(volume(self.source.counts))

    def _add_rests(self, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        kernel, source, block = self.kernel, self.source, number(self.step_stride)
        rests_at, list_at = w_at + self._steps * block, w_at + (self._steps + self.room) * block

        def entry(i: Index, limit: int) -> Value:
            # The limit keeps even a list that somebody has edited inside the buffers.
            stored = kernel.parameter(self.weights.buffer).load(list_at + i * 4, 4)
            return stored.bitcast(i32).extract(0).min_unsigned(limit).convert("index_cast", INDEX)

        def add_rest(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            position = kernel.unflatten(entry(i + 1, self._steps - 1), source.counts)
            start = sum(p * kernel.extent(stride) for p, stride in zip(position, source.strides))
            return self.step(x_at + start, rests_at + i * block, sums)

        return kernel.fold(0, entry(0, self.room - 1), 1, sums, add_rest)
