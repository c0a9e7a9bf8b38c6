"""Feeds damaged models to the readers, the evaluator and the compiler.

    PYTHONPATH=tests python -m fuzz.mutation_fuzzer tflite FOLDER --minutes 20

Anything but a short `qd.Error` or equal bits is a finding. FOLDER gets the first model that
causes each, and its traceback. Give a model in place of the format to try that one alone.
"""

import argparse
import faulthandler
import math
import random
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from fuzz.models import MODELS
from fuzz.mutations import mutated

import qdialect as qd
from qdialect.ir import program, types
from support.backends import same_bits

MEMORY_CAP = 8 << 30
CPU_SECONDS_PER_CASE = 8
LONGEST_MESSAGE = 600
MAX_ELEMENTS_RUN = 1 << 18
PROFILES = ["litert", "tflite-micro", "xnnpack", "onnx", "onnxruntime", "tract"]


def _shape(value):
    return [2 if size is None else size for size in types.shape_of(value.type)]


def _is_costly(block):
    """A valid model may ask for much work, by its tensors or by its windows. That is no hang."""
    values = [*block.args, *(result for op in block.ops for result in op.results)]
    windows = [op.properties.get(name) for op in block.ops for name in ("window", "padding")]
    shapes = [*map(_shape, values), *(w.get_values() for w in windows if w is not None)]
    return any(math.prod(filter(None, shape)) > MAX_ELEMENTS_RUN for shape in shapes)


def _outputs(results):
    return results if isinstance(results, tuple) else (results,)


def exercise(path, compiles=True):
    """Takes a model as far as it goes, and says how far that was."""
    stage = "refused"
    # The contents choose the profile, so a saved case needs nothing beside it.
    profile = random.Random(path.read_bytes()).choice([None] * len(PROFILES) + PROFILES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module, stage = qd.load(path, profile=profile), "loaded"
            program.verify(module)
            block = program.entry_function(module).body.block
            if _is_costly(block):
                return stage
            rng = np.random.default_rng(0)
            inputs = [
                np.asarray(rng.uniform(-99, 99, _shape(x))).astype(types.dtype_of(x.type))
                for x in block.args
            ]
            expected, stage = _outputs(qd.evaluate(module, *inputs)), "evaluated"
            if not compiles:
                return stage
            for found, wanted in zip(_outputs(qd.compile(module)(*inputs)), expected, strict=True):
                same_bits(found, wanted)
            return "compiled"
    except qd.Error as error:
        message = str(error).replace(str(path), "")
        is_short = len(message) <= LONGEST_MESSAGE and message.isprintable()
        assert is_short or stage != "refused", message
        return stage


def cases(format, seed):
    """Damaged models without end."""
    rng, models = random.Random(seed), MODELS[format]()
    while True:
        yield mutated(rng, rng.choice(models))


def _save(case, kind, report):
    """Keeps `case` unless an earlier one failed in the same way."""
    name = re.sub(r"\W+", "_", kind)
    if not (kept := case.with_stem(name)).exists():
        kept.write_bytes(case.read_bytes())
        kept.with_suffix(f"{case.suffix}.txt").write_text(report, errors="replace")


def _work(case, seed, seconds):
    """Prints the outcome of each case. A crash or a hang ends the process, and leaves `case`."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    # The signal's default action ends a loop in native code too.
    faulthandler.register(signal.SIGPROF, chain=True)
    end = time.monotonic() + seconds
    for count, contents in enumerate(cases(case.suffix[1:], seed)):
        case.write_bytes(contents)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_CASE)
        try:
            print(exercise(case, compiles=count % 3 == 0), flush=True)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame.name for frame in frames if "site-packages" not in frame.filename]
            _save(case, f"{type(error).__name__} {' '.join(ours[-2:])}", traceback.format_exc())
            print("failed", flush=True)
        if time.monotonic() > end:
            return


def _supervise(format, folder, seed, seconds):
    """Starts one worker after another, each with the next seed."""
    outcomes, end = Counter(), time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        command = [sys.executable, "-m", __spec__.name, format, folder, "--worker"]
        command += [f"--seed={seed}", f"--minutes={min(left / 60, 1)}"]
        worker = subprocess.run(command, capture_output=True, text=True, errors="replace")
        outcomes.update(worker.stdout.split())
        if worker.returncode and (case := folder / f"case.{format}").exists():
            ours = [line for line in worker.stderr.splitlines() if "site-packages" not in line]
            functions = re.findall(r"line \d+,? in (\S+)", "\n".join(ours))
            _save(case, f"exit {worker.returncode} {' '.join(functions[:2])}", worker.stderr)
            outcomes["failed"] += 1
        print(f"seed {seed}: {outcomes.total()} cases, {dict(outcomes)}", flush=True)
        seed += 1
    return bool(outcomes["failed"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", help=f"{' or '.join(MODELS)}, or the path of a model")
    parser.add_argument("folder", type=Path, nargs="?", default=Path("build/fuzz"))
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.format not in MODELS:
        return print(exercise(Path(args.format)))
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.worker:
        return _work(args.folder / f"case.{args.format}", args.seed, 60 * args.minutes)
    return _supervise(args.format, args.folder, args.seed, 60 * args.minutes)


if __name__ == "__main__":
    sys.exit(main())
