"""The words and tables of a `qdiff` report, and their layout for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from qdialect.divergence import Divergence, Report, Row, Tally
from qdialect.ir.errors import printable

LEGEND = (
    "Own: the layer gets the same inputs on both sides. Inherited: the effect of its differing "
    "inputs alone. Total: both. Each gives the share of elements that differ, and the largest gap."
)

_WIDEST = 48
"""Converters join the names of fused operators, to hundreds of characters."""

_FIELDS = {
    "accumulator": "accumulator",
    "multiplier": "multiplier",
    "shift": "shift",
    "ratio": "float ratio",
    "divisor": "float divisor",
    "exact": "exact value, in steps",
    "real": "exact real value",
    "intermediate": "after the first rounding",
    "rounding": "rounding",
    "zero_point": "zero point",
    "result": "result",
}


def verdict(report: Report) -> str:
    sides = f"{report.profile} and {report.against}"
    inputs = f"{report.inputs} input set{'s' * (report.inputs != 1)}"
    if (first := report.first) is not None and first.suspects:
        return (
            f"{sides} differ, over {inputs}. The cause is in one of {len(first.suspects) + 1} "
            f"operators from {first.suspects[0]} to {first.operator}; the tensors between them "
            "were not recorded"
        )
    if first is not None:
        return f"{sides} first differ at operator {first.operator} ({first.kind}), over {inputs}"
    return f"{sides} are equal on {inputs}" if report.equal else f"{sides} differ in constants"


def matches(report: Report) -> list[str]:
    if (profiles := report.matching_profiles) is None:
        return []
    if not profiles:
        return ["No profile matches the recorded tensors."]
    return [
        f"The recorded tensors match the profile{'s' * (len(profiles) > 1)} {', '.join(profiles)}."
    ]


def findings(report: Report) -> list[str]:
    """What follows the verdict."""
    cause = report.first and report.first.cause
    return [*([cause] if cause else []), *matches(report)]


def place(first: Divergence) -> str:
    return f"input set {first.input}, element {list(first.element)} of {first.tensor!r}"


def rounding_table(first: Divergence) -> list[list[str]]:
    table = [["", *(side.side for side in first.sides)]]
    for field, label in _FIELDS.items():
        values = [getattr(side, field) for side in first.sides]
        if values != [None, None]:
            table.append([label, *("-" if value is None else str(value) for value in values)])
    return table


def layer_table(report: Report) -> list[list[str]]:
    return [
        ["operator", "kind", "own", "inherited", "total", "tensor"],
        *map(_cells, report.layers),
    ]


def _cells(row: Row) -> list[str]:
    tallies = [describe(tally) for tally in (row.own, row.inherited, row.total)]
    if row.lacks_inputs:
        tallies[:2] = "?", "?"
    kind = row.kind + " *" * bool(row.unmodelled)
    return [
        str(row.operator),
        kind,
        *(tallies if row.compared else ["hidden" if row.is_hidden else "skipped", "", ""]),
        row.tensor,
    ]


def describe(tally: Tally) -> str:
    return f"{100 * tally.share:.3g}% (max {tally.largest:.4g})" if tally.differing else "0"


def notes(report: Report) -> Iterator[str]:
    yield from dict.fromkeys(f"* {note}" for row in report.layers for note in row.unmodelled)
    if report.skipped:
        yield (
            f"Skipped {report.skipped} of {len(report.layers)} tensors, which were not recorded. "
            "After one of those, own and inherited errors cannot be told apart."
        )
    if report.unknown:
        yield f"Ignored {len(report.unknown)} unknown name(s), such as {report.unknown[0]!r}."
    for name in report.wrong_constants:
        yield f"The dump's constant {name!r} is not the program's."


def lines(report: Report) -> Iterator[str]:
    yield from map(printable, [verdict(report), *findings(report)])
    if report.first is not None:
        yield from (place(report.first), "", *_aligned(rounding_table(report.first)))
    yield from ("", *_aligned(layer_table(report)), "", textwrap.fill(LEGEND, 100))
    yield from map(printable, notes(report))


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    # A model's names must not be able to move the terminal's cursor.
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in table]
    rows = [[c if len(c) <= _WIDEST else c[: _WIDEST - 3] + "..." for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
