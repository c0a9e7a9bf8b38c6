"""Rows as a Markdown table and as a chart, and their place in the docs."""

import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from harness import Row
from llvmlite import binding

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
VERSIONS = ["qdialect", "llvmlite", "ai-edge-litert", "onnxruntime", "numba", "numpy"]
COLOURS = {"met": "#2a7ab0", "MISSED": "#d1603d", "reported": "#a9b4bd"}


def machine() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    cpu = f"{found[1] if found else platform.machine()} ({binding.get_host_cpu_name()})"
    return f"{cpu}; {', '.join(f'{name} {version(name)}' for name in VERSIONS)}."


def verdict(row: Row) -> str:
    if row.target is None and not row.limit:
        return "reported"
    return "MISSED" if row.is_missed else "met"


def table(rows: Sequence[Row]) -> str:
    lines = [
        machine(),
        "",
        "| Work | qdialect | Peers | Speed against the fastest | Target | Verdict |",
        "|---|---:|---|---:|---:|---|",
    ]
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.2f}x"
        target = f"{row.target:g}x" if row.target else row.limit and f"under {row.limit}"
        lines.append(
            f"| {' | '.join([row.name, row.ours, row.peers, ratio, target, verdict(row)])} |"
        )
    return "\n".join(lines)


def draw(rows: Sequence[Row], path: Path) -> None:
    """A bar for each row that has a ratio, and a tick at its target."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.ratio is not None]
    # Text stays text, and ids and dates are fixed, so the file is small and reproducible.
    style = {"svg.fonttype": "none", "svg.hashsalt": "qdialect", "font.size": 9}
    with matplotlib.rc_context(style | {"font.sans-serif": ["DejaVu Sans", "Arial"]}):
        figure = Figure(figsize=(8.5, 0.9 + 0.24 * len(rows)), layout="constrained")
        axes = figure.subplots()
        colours = [COLOURS[verdict(row)] for row in rows]
        axes.barh([row.name for row in rows], [row.ratio for row in rows], 0.66, color=colours)
        axes.axvline(1, color="#888888", linewidth=0.6, linestyle=":")
        ratios = [row.ratio for row in rows]
        if is_log := max(ratios) >= 10 * min(ratios):
            axes.set_xscale("log")
            axes.set_xlim(min(*ratios, 1) / 2, max(ratios) * 1.6)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params(which="minor", labelbottom=False)
        for y, row in enumerate(rows):
            # A label steps over a tick that it would touch.
            reach = row.ratio if is_log else axes.get_xlim()[1] / 8
            is_crowded = row.target and 0 < row.target - row.ratio < reach
            end = row.target if is_crowded else row.ratio, y
            axes.annotate(f"{row.ratio:.2f}x", end, (5, 0), textcoords="offset points", va="center")
        if targets := [(row.target, y) for y, row in enumerate(rows) if row.target]:
            axes.plot(*zip(*targets), "k|", markersize=14, markeredgewidth=1.5)
        axes.set_xlabel("Speed against the fastest peer. Ticks: targets. Grey: no target.")
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.margins(x=0.1)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(suite: str, rows: Sequence[Row]) -> None:
    begin, end = f"<!-- begin {suite} -->", f"<!-- end {suite} -->"
    before, _, rest = PAGE.read_text("utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{PAGE} needs the lines {begin} and {end}")
    chart = ""
    if any(row.ratio is not None for row in rows):
        draw(rows, PAGE.with_name(f"{suite}.svg"))
        chart = f"![Speed against the fastest peer, with the targets]({suite}.svg)\n\n"
    PAGE.write_text(f"{before}{begin}\n{chart}{table(rows)}\n{end}{after}", "utf-8")
