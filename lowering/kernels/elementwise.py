"""The loop of a `qk.map`, which also copies and fills."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block

from qdialect.ir.types import dtype_of
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.transpose import emit_transposition, is_transposition
from qdialect.lowering.qk.views import View, merge_axes
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index
from qdialect.lowering.vector.lanes import Lanes, from_memory

Body = Callable[[Kernel, Sequence[Lanes], int], Sequence[Lanes]]
"""From the lanes of the inputs, and their number, to those of the outputs."""

_MAX_REGISTERS = 4
"""For one value. More would spill; fewer would leave narrowing instructions half empty."""


def lane_count(vector_bytes: int, views: Sequence[View], body: Block | None = None) -> int:
    """Enough lanes to fill a register with the narrowest element, if the widest allows it."""
    ops = list(body.ops) if body else []
    sizes = [view.dtype.itemsize for view in views]
    inner = [dtype_of(value.type).itemsize for op in ops for value in op.results]
    narrowest = min(sizes + [size for size, op in zip(inner, ops) if op.name == "q.table"])
    return max(
        min(vector_bytes // narrowest, _MAX_REGISTERS * vector_bytes // max(sizes + inner)), 1
    )


def emit_map(
    kernel: Kernel, inputs: Sequence[View], outputs: Sequence[View], lanes: int, body: Body
) -> None:
    """Computes `outputs`, of one shape, from `inputs`, which broadcast to it.

    Each vector is read from all inputs before it is written, so an output may be an input.
    """
    views = merge_axes([view.broadcast(outputs[0].shape) for view in (*inputs, *outputs)])
    sources, results = views[: len(inputs)], views[len(inputs) :]
    *rows, row_size = views[0].shape

    core = kernel.machine.core
    may_be_long = not kernel.locals  # A kernel with memory of its own works on a block of rows.
    # A loop on whole cache lines is so short that the CPU runs ahead by itself; hints slow it down.
    streams = [
        view
        for view in views
        if view.strides[-1] == 1
        and kernel.machine.vector_bytes < core.cache_line
        and may_be_long
        and (not isinstance(row_size, int) or row_size * view.dtype.itemsize >= core.stream_bytes)
    ]

    def row(position: list[Index]) -> None:
        starts = {id(view): kernel.offset(view, position) for view in views}
        fixed = {
            id(view): kernel.load_raw(view, starts[id(view)], lanes)
            for view in sources
            if view.strides[-1] == 0
        }

        def place(view: View, column: Index) -> Index:
            return starts[id(view)] + column * kernel.extent(view.strides[-1])

        def step(column: Index, width: int, count: Index | None) -> None:
            for view in streams if count is None else ():
                size, stored = view.dtype.itemsize, kernel.parameter(view.buffer)
                for line in range(0, width * size, core.cache_line):
                    qv.prefetch(
                        stored, place(view, column) + (core.prefetch_distance + line) // size
                    )
            loaded = [
                from_memory(fixed[id(view)].part(0, width), view.dtype, view.buffer.known)
                if id(view) in fixed
                else kernel.load(view, place(view, column), width, count)
                for view in sources
            ]
            for view, result in zip(results, body(kernel, loaded, width)):
                kernel.store(view, place(view, column), result, count)

        kernel.along(kernel.extent(row_size), lanes, step, shared=not rows)

    kernel.over(rows, row)


def unchanged(kernel: Kernel, inputs: Sequence[Lanes], lanes: int) -> Sequence[Lanes]:
    return inputs


def emit_copy(kernel: Kernel, source: View, destination: View) -> None:
    if is_transposition(kernel.machine, source, destination):
        emit_transposition(kernel, source, destination)
    else:
        lanes = lane_count(kernel.machine.vector_bytes, [destination])
        emit_map(kernel, [source], [destination], lanes, unchanged)
