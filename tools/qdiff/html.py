"""A `qdiff` report as one page that needs no other file and runs no script."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from qdialect.divergence import Report
from qdialect.tools.qdiff import text as diff_text

_STYLE = """
:root { --ink: #1c2330; --soft: #5d6778; --line: #e1e5ec; --own: #d1495b; --inherited: #3d7ea6 }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: #f5f6f9; margin: 0 }
main { max-width: 1000px; margin: 0 auto; padding: 24px 16px }
h1 { font-size: 22px; margin: 0 0 16px } h2 { font-size: 16px; margin: 0 0 6px }
p { color: var(--soft); margin: 4px 0; overflow-wrap: anywhere }
section { background: #fff; border: 1px solid var(--line); border-radius: 8px;
  padding: 16px 20px; margin: 14px 0; overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 13px; margin: 8px 0 }
th, td { text-align: left; padding: 4px 10px; border-bottom: 1px solid var(--line);
  white-space: nowrap; font-variant-numeric: tabular-nums }
td:nth-child(6) { width: 100%; max-width: 0; overflow: hidden; text-overflow: ellipsis }
tr.marked { background: #fdeef0; font-weight: 600 }
svg { width: 100% } svg text { font-size: 12px; fill: var(--soft) } line { stroke: var(--line) }
.own { fill: var(--own); color: var(--own) }
.inherited { fill: var(--inherited); color: var(--inherited) }
.total { fill: var(--soft); color: var(--soft) }
"""

_WIDTH, _HEIGHT, _LEFT, _TOP, _FLOOR = 960, 200, 64, 10, 176
_MAX_LABELS = 32


def page(report: Report, title: str) -> str:
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>qdiff: {escape(title)}</title><style>{_STYLE}</style><main>",
            f"<p>qdiff: {escape(title)}</p><h1>{escape(diff_text.verdict(report))}</h1>",
            *map(_paragraph, diff_text.findings(report)),
            *_sections(report),
            "</main></html>\n",
        ]
    )


def _sections(report: Report) -> Iterator[str]:
    if (first := report.first) is not None:
        table = diff_text.rounding_table(first)
        place = _paragraph(diff_text.place(first))
        yield _section("The first difference", place, _table(table, len(table) - 2))
        rows = report.layers
        labels = [str(row.operator) for row in rows]
        shares = {
            "own": [100 * row.own.share for row in rows],
            "inherited": [100 * row.inherited.share for row in rows],
        }
        yield _section("Elements that differ, by operator", _chart(labels, shares, "%"))
        gaps = {
            "own": [row.own.largest for row in rows],
            "inherited": [row.inherited.largest for row in rows],
        }
        yield _section("Largest gap, by operator", _chart(labels, gaps))
        last = next(row for row in reversed(rows) if row.total.differing)
        if histogram := last.total.histogram:
            sizes = [1 << power for power in range(max(histogram).bit_length())]
            spans = [f"{size // 2 + 1} to {size}" if size > 2 else str(size) for size in sizes]
            counts = {"total": [histogram.get(size, 0) for size in sizes]}
            heading = f"Elements by size of gap, after operator {last.operator} ({last.kind})"
            yield _section(heading, _chart(spans, counts))
    table = diff_text.layer_table(report)
    notes = map(_paragraph, diff_text.notes(report))
    marked = first.layer if first else None
    yield _section("Layers", _paragraph(diff_text.LEGEND), _table(table, marked), *notes)


def _section(heading: str, *parts: str) -> str:
    return f"<section><h2>{escape(heading)}</h2>{''.join(parts)}</section>"


def _paragraph(words: str) -> str:
    return f"<p>{escape(words)}</p>"


def _table(table: Sequence[Sequence[str]], marked: int | None) -> str:
    head, *body = ([escape(cell) for cell in row] for row in table)
    rows = [f"<tr><th>{'</th><th>'.join(head)}</th></tr>"]
    for number, row in enumerate(body):
        start = '<tr class="marked">' if number == marked else "<tr>"
        # A long name is cut to fit, so its tooltip has the whole.
        cells = "".join(f'<td title="{cell}">{cell}</td>' for cell in row)
        rows.append(f"{start}{cells}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _chart(labels: Sequence[str], series: Mapping[str, Sequence[float]], unit: str = "") -> str:
    """Bars on a logarithmic axis: a layer's own error is often a tiny part of what follows it."""
    powers = [math.log10(value) for values in series.values() for value in values if value] or [0]
    low, high = math.ceil(min(powers)) - 1, math.ceil(max(powers))
    slot = (_WIDTH - _LEFT) / len(labels)
    width = min(0.8 * slot / len(series), 40)

    def level(power: float) -> float:
        return _FLOOR - (_FLOOR - _TOP) * (power - low) / (high - low)

    shapes = []
    for power in range(low, high + 1, (high - low) // 8 + 1):
        y, tick = level(power), f"{float(f'1e{power}'):g}{unit}"
        shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick}</text>')
    for number, label in enumerate(labels):
        middle = _LEFT + slot * (number + 0.5)
        if number % math.ceil(len(labels) / _MAX_LABELS) == 0:
            at = f'x="{middle:.1f}" y="{_FLOOR + 18}" text-anchor="middle"'
            shapes.append(f"<text {at}>{label}</text>")
        for position, (name, values) in enumerate(series.items()):
            if value := values[number]:
                x = middle + width * (position - len(series) / 2)
                y = min(level(math.log10(value)), _FLOOR - 2)
                box = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{_FLOOR - y:.1f}"'
                tip = f"<title>{label}, {name}: {value:.4g}{unit}</title>"
                shapes.append(f'<rect class="{name}" {box}>{tip}</rect>')
    key = "".join(f'<span class="{name}">&#9632;</span> {name} &nbsp; ' for name in series)
    drawing = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(shapes)}</svg>'
    return f"<p>{key}logarithmic scale</p>{drawing}"
