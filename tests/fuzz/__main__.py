"""Feeds damaged files to a reader, and takes each as far as it goes.

    PYTHONPATH=tests python -m fuzz tflite --minutes 10

Anything but a short `qd.Error` or equal bits is a finding. The folder of findings gets the first
case that causes each, and its traceback.
"""

import argparse
import faulthandler
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fuzz import dumps, model_files, text

MEMORY_CAP = 8 << 30
SECONDS_PER_CASE = 15
SECONDS_PER_WORKER = 60


class Reader(NamedTuple):
    suffix: str
    cases: Callable
    """From a seed and a corpus of files, the contents of damaged files without end."""
    exercise: Callable
    """Takes a path, and whether to compile. Raises on a finding, or says how far the file got."""


READERS = {
    **{
        name: Reader(name, partial(model_files.cases, name), model_files.exercise)
        for name in ("tflite", "onnx")
    },
    **{name: Reader("mlir", partial(text.cases, name), text.exercise) for name in text.ORIGINALS},
    "dump": Reader("npz", dumps.cases, dumps.exercise),
}


def save(case, kind, report):
    """Keeps `case` unless an earlier one failed in the same way."""
    name = re.sub(r"\W+", "_", kind)
    if not (kept := case.with_stem(name)).exists():
        kept.write_bytes(case.read_bytes())
        kept.with_suffix(f"{case.suffix}.txt").write_text(report, errors="replace")


def work(reader, case, options):
    """Prints the outcome of each case. A crash or a hang ends the process, and leaves `case`."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    # The signal's default action ends a loop in native code too.
    faulthandler.register(signal.SIGPROF, chain=True)
    files = sorted(options.corpus.rglob(f"*.{reader.suffix}")) if options.corpus else []
    for count, contents in enumerate(reader.cases(options.seed, files)):
        case.write_bytes(contents)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CASE)
        try:
            print(reader.exercise(case, compiles=count % 3 == 0), flush=True)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame.name for frame in frames if "site-packages" not in frame.filename]
            save(case, f"{type(error).__name__} {' '.join(ours[-2:])}", traceback.format_exc())
            print("failed", flush=True)
        if time.process_time() > min(SECONDS_PER_WORKER, 60 * options.minutes):
            return


def seconds_of_workers():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def supervise(case, options):
    """Starts one worker after another, each with the next seed."""
    outcomes, seed = Counter(), options.seed
    while seconds_of_workers() < 60 * options.minutes:
        command = [sys.executable, "-m", "fuzz", *sys.argv[1:], "--worker", f"--seed={seed}"]
        worker = subprocess.run(command, capture_output=True, text=True, errors="replace")
        outcomes.update(worker.stdout.split())
        if worker.returncode > 0:
            sys.exit(worker.stderr)
        if worker.returncode:
            ours = [line for line in worker.stderr.splitlines() if "site-packages" not in line]
            functions = re.findall(r"line \d+,? in (\S+)", "\n".join(ours))
            kind = f"{signal.Signals(-worker.returncode).name} {' '.join(functions[:2])}"
            save(case, kind, worker.stderr)
            outcomes["failed"] += 1
        progress = f"seed {seed}, {seconds_of_workers():.0f} s: {outcomes.total()} cases"
        print(f"{progress}, {dict(outcomes)}", flush=True)
        seed += 1
    return bool(outcomes["failed"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("reader", choices=READERS)
    add("case", type=Path, nargs="?", help="try this file alone")
    add("--minutes", type=float, default=1, help="of processor time")
    add("--seed", type=int, default=0)
    add("--corpus", type=Path, help="a folder of more models to start from")
    add("--findings", type=Path, default=Path("build/fuzz"))
    add("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    reader = READERS[options.reader]
    warnings.simplefilter("ignore")
    if options.case:
        return print(reader.exercise(options.case))
    case = options.findings / options.reader / f"case.{reader.suffix}"
    case.parent.mkdir(parents=True, exist_ok=True)
    return work(reader, case, options) if options.worker else supervise(case, options)


if __name__ == "__main__":
    sys.exit(main())
