"""Turns a function of primitives into kernels on views of buffers. Each op's rule is elsewhere."""

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir.errors import Error, error_at
from qdialect.ir.extents import Extent
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of
from qdialect.lowering.dispatch import Table
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.kernels import CopyOp, KernelOp
from qdialect.lowering.qk.memory import Writer
from qdialect.lowering.qk.views import View

schedules = Table[None]("kernel")
"""Each `rule(schedule, op)` gives the op's results their views, and adds any kernels."""
placements = Table[None]("placement")
"""Each `rule(schedule, op)` may give the op's operands destinations."""


class Schedule:
    def __init__(
        self,
        writer: Writer,
        sizes: Mapping[SSAValue, tuple[Extent, ...]],
        ranges: Mapping[SSAValue, Interval],
        machine: Machine,
    ) -> None:
        self.writer, self.sizes, self.ranges = writer, sizes, ranges
        self.machine, self.core = machine, machine.core
        self.views: MutableMapping[SSAValue, View] = {}
        self.destinations: dict[SSAValue, View] = {}
        """Where a value is wanted. Its kernel writes it there, which saves a copy."""
        self.scalars: dict[SSAValue, SSAValue] = {}
        """The new value for each that is no tensor."""
        self.carried: set[SSAValue] = set()
        """The arguments of loops. Each has a buffer to itself, which its last user may change."""

    def run(self, block: Block) -> None:
        """Schedules all ops of `block` but the last."""
        ops = list(block.ops)[:-1]
        for op in reversed(ops):
            if op in placements:
                placements.find(op)(self, op)
        self.add_ops(ops)

    def add_ops(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            try:
                schedules.find(op)(self, op)
            except Error as error:
                raise error_at(op, error) from None

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """New kernels go to `block`, which may not run. So copies made in it are not remembered."""
        outer = self.views
        self.views = ChainMap({}, outer)
        with self.writer.inside(block):
            yield
        self.views = outer

    def add(self, kernel: KernelOp, origin: Operation) -> None:
        self.writer.add(kernel, origin)

    def temporary(self, value: SSAValue) -> View:
        return View.temporary(dtype_of(value.type), self.sizes[value])

    def destination(self, value: SSAValue) -> View:
        """Where a kernel is to write `value`."""
        view = self.views[value] = self.destinations.get(value) or self.temporary(value)
        return view

    def dense(self, value: SSAValue, origin: Operation) -> View:
        """A contiguous view of `value`, copied if it has none yet."""
        if not (view := self.views[value]).is_contiguous:
            wanted = self.destinations.get(value)
            copy = wanted if wanted and wanted.is_contiguous else self.temporary(value)
            self.copy(view, copy, origin)
            self.views[value] = copy
        return self.views[value]

    def reshaped(self, value: SSAValue, shape: Sequence[Extent], origin: Operation) -> View:
        """`value` in another shape, copied if strides cannot express that."""
        view = self.views[value].reshape(shape) or self.dense(value, origin).reshape(shape)
        assert view is not None
        return view

    def copy(self, source: View, destination: View, origin: Operation) -> None:
        add_copies(self.writer, [(source, destination)], origin)

    def assign(
        self, targets: Sequence[View], values: Sequence[SSAValue], origin: Operation
    ) -> None:
        """Copies all `values` as if at once: one of them may still lie in another's target."""
        overwritten, sources = {target.buffer for target in targets}, []
        for target, value in zip(targets, values):
            source = self.views[value]
            if source.buffer in overwritten and not source.is_same_place(target):
                self.copy(source, source := self.temporary(value), origin)
            sources.append(source)
        for source, target in zip(sources, targets):
            self.copy(source, target, origin)


def add_copies(writer: Writer, pairs: Sequence[tuple[View, View]], origin: Operation) -> None:
    """One kernel for the pairs of a source and a destination that have something to copy."""
    due = [pair for pair in pairs if not pair[1].is_empty and not pair[0].is_same_place(pair[1])]
    if due:
        view = functools.cache(writer.view)
        writer.add(CopyOp(*(list(map(view, side)) for side in zip(*due))), origin)
