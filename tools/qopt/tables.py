"""The tables of `qopt --cost` and `qopt --accumulator-bits`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.errors import printable
from qdialect.passes.analysis.accumulators import accumulators
from qdialect.passes.analysis.cost import costs
from qdialect.passes.analysis.interval import Interval


def cost_table(module: ModuleOp) -> str:
    rows = list(costs(module))
    heads = ("multiply-adds", "divisions", "bytes read", "bytes written", "weight bytes")
    totals = [sum(row[2:][column] for row in rows) for column in range(len(heads))]
    return _table([("layer", "op", *heads), *rows, ("total", "", *totals)])


def accumulator_table(module: ModuleOp) -> str:
    rows = [
        (
            *(label, op, reach.low, reach.high, reach.signed_bits),
            str(dtype) if reach.within(Interval.of_dtype(dtype)) else f"{dtype} (can wrap)",
        )
        for label, op, reach, dtype in accumulators(module)
    ]
    if not rows:
        return "the program has no integer sums\n"
    return _table([("layer", "op", "least", "greatest", "bits", "sums in"), *rows])


def _table(rows: Sequence[Sequence[object]]) -> str:
    """Two columns of names, then numbers."""
    cells = [[f"{c:,}" if isinstance(c, int) else printable(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    pattern = "  ".join(f"{{:{'<' if i < 2 else '>'}{width}}}" for i, width in enumerate(widths))
    return "".join(pattern.format(*row) + "\n" for row in cells)
