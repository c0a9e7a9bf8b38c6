"""`qopt --cost` and `qopt --accumulator-bits`, as tables or as JSON."""

import itertools
import json
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qdialect import api
from qdialect.ir import program
from qdialect.ir.errors import printable
from qdialect.random_inputs import random_inputs
from qdialect.tools.common import inputs

_Rows = list[dict[str, Any]]
_COSTS = {
    "multiply_adds": "multiply-adds",
    "divisions": "divisions",
    "bytes_read": "bytes read",
    "bytes_written": "bytes written",
    "weight_bytes": "weight bytes",
}
_OBSERVED = "observed_least", "observed_greatest", "observed_bits"


def report(module: ModuleOp, options: Namespace) -> str:
    found = {}
    if options.cost:
        found["costs"] = api.costs(module)
    if options.accumulator_bits:
        given = inputs.given_sets(options.observe, module, options)
        drawn = random_inputs(program.entry_function(module), options.random or 0)
        found["accumulators"] = api.accumulators(module, itertools.chain(given, drawn))
    if options.json:
        return json.dumps(found) + "\n"
    tables = {"costs": _cost_table, "accumulators": _accumulator_table}
    return "\n".join(tables[name](rows) for name, rows in found.items())


def _cost_table(rows: _Rows) -> str:
    cells = [[row[key] for key in ("layer", "op", *_COSTS)] for row in rows]
    totals = [sum(row[key] for row in rows) for key in _COSTS]
    return _table([("layer", "op", *_COSTS.values()), *cells, ("total", "", *totals)])


def _accumulator_table(rows: _Rows) -> str:
    if not rows:
        return "the program has no integer sums\n"
    keys = "layer", "op", "least", "greatest", "bits"
    observed = _OBSERVED if any(row["observed_bits"] for row in rows) else ()
    cells = [
        [
            *(row[key] for key in keys),
            row["dtype"] + " (can wrap)" * row["can_wrap"],
            *("-" if row[key] is None else row[key] for key in observed),
        ]
        for row in rows
    ]
    return _table([(*keys, "sums in", *(key.replace("_", " ") for key in observed)), *cells])


def _table(rows: Sequence[Sequence[object]]) -> str:
    """Two columns of names, then numbers."""
    cells = [[f"{c:,}" if isinstance(c, int) else printable(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    pattern = "  ".join(f"{{:{'<' if i < 2 else '>'}{width}}}" for i, width in enumerate(widths))
    return "".join(pattern.format(*row) + "\n" for row in cells)
