"""`split_weights` for weights that are mostly so small that two steps sum within 16 bits.

Widening those sums takes a multiplier, just as the products do. Doing it for every second step
saves a quarter of the multiplications. 7-bit weights with a scale for each channel are that small.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import i16

from qdialect.ir.dtypes import I16, Array
from qdialect.lowering.kernels.contraction import Contraction, Tile, Wish
from qdialect.lowering.kernels.matmul import pack_constant, packing_for
from qdialect.lowering.kernels.split_weights import PAIR_LIMIT, SplitSums, SplitWeightsKernel
from qdialect.lowering.kernels.sums import TileSums
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import merge_axes, typical, volume
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index, Value, vector

_STEP = 4
_LEAST_DEPTH, _ROWS = 128, 4
_MOST_REPEATED = 0.08
"""The share of the steps that may be taken twice."""


class SmallWeightsKernel(SplitWeightsKernel):
    name = "small_weights"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        [taps] = merge_axes([problem.taps])
        is_one_run = taps.strides == (1,) and typical(problem.depth) % (2 * _STEP) == 0
        unfit = None if is_one_run else "it needs each sum to be one run of a multiple of 8 inputs"
        return super().obstacle(problem, machine) or unfit

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        is_large = (
            typical(problem.depth) >= _LEAST_DEPTH and typical(volume(problem.pixels)) >= _ROWS
        )
        if not (is_large and problem.dot.adds_in_pairs):
            return False
        weights = problem.weights.constant
        assert weights is not None
        rows = weights.reshape(len(weights), -1)
        packing = packing_for(rows.shape, 0, problem.dot, machine.vector_bytes // _STEP)
        steps = pack_constant(packing, rows, I16)
        return bool((steps != self.safe_part(steps)).any(axis=(2, 3)).mean() < _MOST_REPEATED)

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        """Two steps need twice the registers for their factors."""
        tile = super().choose_tile(problem, machine, wish)
        is_crowded = machine.register_count <= 16 and wish.rows is None
        return tile._replace(rows=min(tile.rows, _ROWS)) if is_crowded else tile

    def safe_part(self, whole: Array) -> Array:
        safe = whole.clip(-128, 127)
        above = below = np.zeros_like(safe[:, ::2, :, ::2])
        for step, member in np.ndindex(2, 2):
            part = safe[:, step::2, :, member::2]
            part[...] = part.clip(-PAIR_LIMIT - below, PAIR_LIMIT - above)
            above, below = above + part.clip(min=0), below + part.clip(max=0)
        return safe

    def inner_loop(self, room: int) -> Callable[..., TileSums]:
        return partial(_DoubleSteps, room=room)


class _DoubleSteps(SplitSums):
    def _run(
        self, x_at: Index, w_at: Index, count: Index, sums: Sequence[Value]
    ) -> Sequence[Value]:
        kernel, columns = self.kernel, len(sums) // self.rows
        zeros, ones = (kernel.constant(n, vector(i16, 2 * self.lanes)) for n in (0, 1))

        def two_steps(i: Index, sums: Sequence[Value]) -> list[Value]:
            x, w = x_at + i * _STEP, w_at + i * kernel.extent(self.step_stride)
            places = [w, w + kernel.extent(self.step_stride)]
            weights = [self.load_weights(place, columns) for place in places]
            for step, place in enumerate(places if self.fetches_ahead else []):
                self._fetch_next(place, columns, step)
            results, totals = [], iter(sums)
            for row in range(self.rows):
                start = row * self.source.row_stride
                a, b = (self._broadcast(x + kernel.extent(start + k)) for k in (0, _STEP))
                for first, second in zip(*weights):
                    pairs = qv.dot(qv.dot(zeros, a, first, unsigned=True), b, second, unsigned=True)
                    results.append(qv.dot(next(totals), pairs, ones))
            return results

        return kernel.fold(0, count, 2, sums, two_steps)
