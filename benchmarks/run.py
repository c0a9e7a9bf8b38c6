"""Prints qdialect's speed against its peers' as Markdown tables. Exits 1 on a missed target."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import report
from harness import CASES, ROUNDS, Row, Skipped

SUITES = ["elementwise", "models", "transformers", "shapes", "sizes", "compile_time", "endurance"]


def measure(suite: str, filter: str, rounds: int) -> list[Row]:
    CASES.clear()
    try:
        import_module(suite)
    except Skipped as reason:
        print(f"\n## {suite}\n\nSkipped: {reason}.", flush=True)
    rows = {}
    for case in (case for case in CASES if filter in case.name):
        try:
            if row := case.measure(rounds, rows):
                rows[case.name] = row
        except Skipped as reason:
            print(f"\nSkipped {case.name}: {reason}.", flush=True)
    return list(rows.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the cases whose name has this")
    parser.add_argument("--suite", choices=SUITES, help="default: all")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help=f"default: {ROUNDS}")
    parser.add_argument("--write", action="store_true", help="rewrite the docs' tables and charts")
    options = parser.parse_args()
    if options.write and options.filter:
        parser.error("--write replaces whole tables, so it takes no filter")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    # The model writers are shared with the tests.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    measured = []
    for suite in [options.suite] if options.suite else SUITES:
        # The runtimes log as they load, which would break up a table that is printed row by row.
        if rows := measure(suite, options.filter, options.rounds):
            print(f"\n## {suite}\n\n{report.table(rows)}", flush=True)
            if options.write:
                report.write(suite, rows)
            measured += rows
    if options.filter and not measured:
        parser.error(f"no case has {options.filter!r} in its name")
    return int(any(row.is_missed for row in measured))


if __name__ == "__main__":
    sys.exit(main())
