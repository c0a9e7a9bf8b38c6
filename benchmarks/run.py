"""Prints qdialect's speed against its peers' as a Markdown table. Exits 1 on a missed target."""

import argparse
import platform
import re
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from harness import CASES, ROUNDS, measure

SUITES = ["elementwise"]
VERSIONS = ["qdialect", "llvmlite", "ai-edge-litert", "onnxruntime"]


def cpu_name():
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.machine()


def row(case, measured):
    peers = "; ".join(
        f"{name} {seconds * 1e6:.1f} (off by {measured.peer_errors[name]:g})"
        for name, seconds in measured.peer_seconds.items()
    )
    ours, ratio = f"{measured.seconds * 1e6:.1f}", f"{measured.ratio:.2f}x"
    verdict = "met" if measured.ratio >= case.target else "MISSED"
    return f"| {case.name} | {ours} | {peers} | {ratio} | {case.target:g}x | {verdict} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the cases whose name has this")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help=f"default: {ROUNDS}")
    options = parser.parse_args()

    # The model writers and the runners of the runtimes are shared with the tests.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    for suite in SUITES:
        import_module(suite)
    if not (cases := [case for case in CASES if options.filter in case.name]):
        parser.error(f"no case has {options.filter!r} in its name")

    # The runtimes log as they load, which would break up a table that is printed row by row.
    results = [(case, measure(case.prepare(), options.rounds)) for case in cases]
    print(f"{cpu_name()}, one thread;", ", ".join(f"{name} {version(name)}" for name in VERSIONS))
    print("\n| Work | qdialect (µs) | Peers (µs) | Speed against the fastest | Target | Verdict |")
    print("|---|---:|---|---:|---:|---|")
    for case, measured in results:
        print(row(case, measured))
    return int(any(measured.ratio < case.target for case, measured in results))


if __name__ == "__main__":
    sys.exit(main())
