"""Turns a function of primitives into a list of kernels over views of buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from qdialect.ir import dtypes, program
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import dtype_of
from qdialect.lowering import progress
from qdialect.lowering.dispatch import Table
from qdialect.lowering.kernels.elementwise import emit_copy, unchanged
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.tiles import Epilogue
from qdialect.lowering.qk.views import Buffer, Extent, Product, View, volume
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.constant_pool import SLACK, ConstantPool
from qdialect.lowering.vector.lanes import known_of
from qdialect.ops.fused import FusedOp
from qdialect.passes.analysis.interval import Interval
from qdialect.passes.analysis.ranges import integer_ranges
from qdialect.passes.analysis.sizes import size_symbols

schedules = Table[None]("kernel")
"""Each `rule(schedule, op)` gives the op's results their views."""

places = Table[None]("placement")
"""Each `rule(schedule, op)` may give the op's operands homes."""


@dataclass
class Step:
    """One call of a kernel."""

    kind: str
    origin: Operation
    kernel: Kernel
    is_guarded: bool
    """Whether a check comes before it, on whose failure it is skipped."""
    work: int | None
    """About how many vector instructions it takes, unless that depends on `?` sizes."""
    macs: int
    """The multiply-adds of a convolution or a matmul."""

    @property
    def buffers(self) -> list[Buffer]:
        return [key for key in self.kernel.parameters if isinstance(key, Buffer)]


@dataclass
class Schedule:
    function: FuncOp
    target: Target
    pool: ConstantPool
    is_shared: bool
    steps: list[Step] = field(default_factory=list)
    views: dict[SSAValue, View] = field(default_factory=dict)
    homes: dict[SSAValue, View] = field(default_factory=dict)
    """Where a value is wanted. A kernel that computes it writes it there, which saves a copy."""
    awaiting_epilogue: dict[SSAValue, Callable[[Epilogue], None]] = field(default_factory=dict)
    """Sums whose kernel is added once the element-wise work that follows them is known."""
    ranges: dict[SSAValue, Interval] = field(default_factory=dict)
    status: Buffer | None = None

    def run(self) -> None:
        sizes = size_symbols(self.function)
        if sizes is None:
            raise error_at(
                self.function, "only element-wise ops can have `?` sizes; give the input shapes"
            )
        self._sizes = sizes
        block, results = self.function.body.block, program.returned(self.function)
        self.ranges = integer_ranges(block)
        edges = [self._new_view(value, i) for i, value in enumerate((*block.args, *results))]
        self.views.update(zip(block.args, edges))
        outputs = list(zip(results, edges[len(block.args) :]))
        self.homes.update(reversed(outputs))
        for op in reversed(block.ops):
            if op in places:
                places.find(op)(self, op)
        for op in progress.track("vectorizing", list(block.ops)[:-1]):
            try:
                if any(result not in self.views for result in op.results):
                    schedules.find(op)(self, op)
            except Error as error:
                raise error_at(op, error) from None
        for value, output in outputs:
            self.copy(self.views[value], output, self.function)

    def shape(self, value: SSAValue) -> tuple[Extent, ...]:
        return tuple(n if isinstance(n, int) else Product(1, (n,)) for n in self._sizes[value])

    def temporary(self, value: SSAValue) -> View:
        """New room in the arena for `value`."""
        return self._new_view(value, None)

    def _new_view(self, value: SSAValue, argument: int | None) -> View:
        shape = self.shape(value)
        return View.whole(Buffer(dtype_of(value.type), volume(shape), argument), shape)

    def destination(self, value: SSAValue) -> View:
        """Where a kernel is to write `value`."""
        view = self.views[value] = self.homes.get(value) or self.temporary(value)
        if view.buffer.is_temporary and not isinstance(view.buffer.size, int):
            raise Error("needs a temporary tensor of `?` size; give the input shapes")
        return view

    def dense(self, value: SSAValue, origin: Operation) -> View:
        """A contiguous view of `value`, copied if it has none yet."""
        if not (view := self.views[value]).is_contiguous:
            home = self.homes.get(value)
            copy = home if home and home.is_contiguous else self.temporary(value)
            self.copy(view, copy, origin)
            self.views[value] = copy
        return self.views[value]

    def reshaped(self, value: SSAValue, shape: Sequence[Extent], origin: Operation) -> View:
        """`value` in another shape, copied if strides cannot express that."""
        view = self.views[value].reshape(shape) or self.dense(value, origin).reshape(shape)
        assert view is not None
        return view

    def feeds_epilogue(self, value: SSAValue) -> bool:
        user = value.get_user_of_unique_use()
        return isinstance(user, FusedOp) and self.shape(user.results[0]) == self.shape(value)

    def finish(self, sums: SSAValue, epilogue: Epilogue | None = None) -> None:
        """Adds the kernel of `sums`. With no epilogue, it stores them."""
        add_kernel = self.awaiting_epilogue.pop(sums)
        epilogue = epilogue or Epilogue([None], [self.destination(sums)], unchanged)
        if volume(self.shape(sums)):
            add_kernel(epilogue)

    @contextmanager
    def kernel(
        self, kind: str, origin: Operation, work: Extent, *, is_shared: bool = True, macs: int = 0
    ) -> Iterator[Kernel]:
        """Adds a step. `work` is about the instructions it would take on one element at a time."""
        kernel = Kernel(self.target, self.pool, is_shared=is_shared and self.is_shared)
        is_guarded = self.status is not None
        yield kernel
        vectors = 4 * work // self.target.vector_bytes if isinstance(work, int) else None
        self.steps.append(Step(kind, origin, kernel, is_guarded, vectors, macs))

    def copy(self, source: View, destination: View, origin: Operation) -> None:
        """Adds a step that copies, unless `source` is there already or there is nothing to copy."""
        if volume(destination.shape) and not source.is_same_place(destination):
            with self.kernel("copy", origin, volume(destination.shape)) as kernel:
                emit_copy(kernel, source, destination)


def constant_view(array: Array) -> View:
    known = known_of(array)
    if array.dtype == dtypes.I64 and isinstance(known, Interval) and known.signed_bits <= 32:
        array = array.astype(dtypes.I32)
    is_packed = dtypes.bits(array.dtype) == 4
    stored = np.pad(dtypes.pack_nibbles(array), (0, SLACK)) if is_packed else array
    buffer = Buffer(array.dtype, array.size, constant=stored, is_packed=is_packed)
    return View.whole(buffer, array.shape, known)
