"""The loops of `qk.gather`, `qk.scatter` and `qk.iota`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from xdsl.dialects.builtin import i64

from qdialect.ir.extents import symbol
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, merge_axes
from qdialect.lowering.status import INDEX_IS_BAD
from qdialect.lowering.vector.emitter import INDEX, Index


def emit_indexed(
    kernel: Kernel,
    table: View,
    indices: View,
    slices: View,
    axis: int,
    move: Callable[[View, View], None],
) -> None:
    """Calls `move(slice of the table, slice of the list)` for each index that is in range."""
    size, stride = table.shape[axis], table.strides[axis]
    known = indices.buffer.known
    is_safe = (
        isinstance(known, Interval)
        and isinstance(size, int)
        and 0 <= known.low <= known.high < size
    )
    # Three views with the shape of the indices: where each table starts, the index, and its slice.
    own_axes = (0,) * (indices.rank - axis)
    tables = replace(table, shape=indices.shape, strides=(*table.strides[:axis], *own_axes))
    tables, indices, firsts = merge_axes([tables, indices, slices.pick(range(indices.rank))])
    entry = replace(table.pick(range(axis + 1, table.rank)), offset=symbol("entry"))
    item = replace(slices.pick(range(slices.rank - entry.rank, slices.rank)), offset=symbol("item"))

    def one_index(position: list[Index]) -> None:
        stored = kernel.load_raw(indices, kernel.offset(indices, position), 0)
        # The test has 64 bits, since an index may have only 32 on the target.
        wide = stored.resize(64, signed=True)
        limit = kernel.index(kernel.extent(size)).convert("index_cast", wide.type)
        if not is_safe:
            kernel.fail(wide.compare("uge", limit), INDEX_IS_BAD)
        with nullcontext() if is_safe else kernel.when(wide.compare("ult", limit)):
            step = wide.convert("index_cast", INDEX) * kernel.extent(stride)
            kernel.locals["entry"] = step + kernel.offset(tables, position)
            kernel.locals["item"] = kernel.index(kernel.offset(firsts, position))
            with kernel.unshared():
                move(entry, item)

    kernel.over(indices.shape, one_index)


def emit_iota(kernel: Kernel, output: View) -> None:
    def one_element(position: list[Index]) -> None:
        number = kernel.index(position[0]).convert("index_cast", i64)
        kernel.store_raw(output, kernel.offset(output, position), number)

    kernel.over(output.shape, one_element)
