"""Mutates .mlir text and takes it as far as it goes: parse, print, evaluate, compile and call.

    PYTHONPATH=tests python -m fuzz.text --minutes 20 --findings build/fuzz/text

Anything but a `qd.Error` or equal bits is a finding. One case is saved for each kind.
"""

import argparse
import contextlib
import itertools
import math
import random
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from xdsl.dialects.builtin import FunctionType

import qdialect as qd
from qdialect import api, builder, text
from qdialect.ir import program, types
from qdialect.ir.rounding import ROUNDINGS
from qdialect.ops.base import QOp
from qdialect.passes import PASSES
from qdialect.profiles.profile import PROFILES
from support import backends
from support.programs import Generator, random_array, random_program

CASES_PER_SEED = 24
LARGEST_RUN = 1 << 18
"""Programs with more elements in a tensor are only compiled; they would be slow without fault."""

TOKEN = re.compile(
    r'"[^"\n]*"|[%#!@^][\w.]+|u?i\d+|b?f\d+|x(?=[\d?!iufb])|[a-zA-Z_][\w.]*'
    r"|-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+|\s+|.",
    re.DOTALL,
)
EDGES = [s * (2**n + d) for n in (7, 8, 16, 22, 31, 32, 36, 63) for d in (-1, 0) for s in (1, -1)]
KINDS = {
    r"-?\d+": [*map(str, [*range(-2, 9)] * 4 + [0, 1] * 6 + [17, 33, 65, 10**19, *EDGES]), "?"],
    r"\?": ["0", "1", "2", "7"],
    r"-?\d+\..*": ["0.0", "-1.0", "1.0e-45", "1.0e-30", "1.0e-9", "6.0e4", "3.0e38", "inf", "nan"],
    r"u?i\d+|b?f\d+": [
        *(f"{kind}{bits}" for kind in ("i", "ui") for bits in (4, 8, 16, 32, 64)),
        *("i1", "f16", "bf16", "f32", "f64", "complex<f32>", "index", "i0", "si8", "f80"),
    ],
    r"q\.\w+": list(builder.OPS),
    "|".join(ROUNDINGS): list(ROUNDINGS),
    "|".join(f'"{name}"' for name in PROFILES): [f'"{name}"' for name in PROFILES],
}
ATTRIBUTES = ["[]", "[0]", "true", "unit", '"é"', "1.5", "1 : i1", "array<i32: 1>", "{}", "i8"]
PROPERTIES = sorted({k for op in builder.OPS.values() for k in op.get_irdl_definition().properties})
LIT_FILES = sorted((Path(__file__).parents[1] / "filecheck").rglob("*.mlir"))


def one_op(rng):
    """A layer or a move of elements. These compute addresses, and are rare in random programs."""
    while True:
        generator = Generator(rng, bad_scales=True)
        shape = [rng.choice([1, 2, 3, 5, 7, 17]) for _ in range(rng.randint(1, 4))]
        type = qd.tensor(shape, rng.choice([generator.quantized(), generator.element(shape)]))

        def grow(x, generator=generator):
            generator.values = [x]
            return rng.choice([generator.layer] * 3 + [generator.movement])(x)

        with contextlib.suppress(qd.Error):
            return qd.build(grow, type)


def original(rng):
    """One op, a part of a lit file, or a random program at some stage."""
    if rng.random() < 0.4:
        return qd.to_text(one_op(rng), generic=rng.random() < 0.1)
    if rng.random() < 0.5:
        source = rng.choice(rng.choice(LIT_FILES).read_text().split("// -----"))
        head, *functions = re.split(r"(?m)^(?=func\.func)", re.sub(r"//.*\n", "\n", source))
        return head + rng.choice(functions or [""])
    module, _ = random_program(rng.getrandbits(32))
    for name in ["q-legalize", "q-fuse"][: rng.choice([0, 0, 0, 1, 2])]:
        PASSES[name]()().apply(text.language_context(), module)
    source = qd.to_text(module, generic=rng.random() < 0.2)
    return source if len(source) < 12_000 else original(rng)


def mutate(rng, source):
    tokens = TOKEN.findall(source) or [""]
    at = rng.randrange(len(tokens))
    action = rng.random()
    if action < 0.7:
        kind = rng.choice([*KINDS, *[r"-?\d+"] * 4, r"%\w+"])
        places = [i for i, token in enumerate(tokens) if re.fullmatch(kind, token)] or [at]
        old = tokens[at := rng.choice(places)]
        new = rng.choice(KINDS.get(kind) or [tokens[i] for i in places])
        # A size or a type that changes everywhere often leaves a program that verifies.
        for i in places if rng.random() < 0.5 else [at]:
            tokens[i] = new if tokens[i] == old else tokens[i]
    elif action < 0.8:
        value = rng.choice([rng.choice(ATTRIBUTES), rng.choice(KINDS[r"-?\d+"])])
        places = [i for i, token in enumerate(tokens) if token == "{"] or [at]
        tokens[rng.choice(places)] += f"{rng.choice(PROPERTIES)} = {value}, "
    elif action < 0.86:
        tokens = source.splitlines(keepends=True) or [""]
        tokens[rng.randrange(len(tokens))] = rng.choice(["", rng.choice(tokens)])
    elif action < 0.95:
        tokens[at : at + rng.randint(0, 6)] = tokens[rng.randrange(len(tokens)) :][: at % 5]
    else:
        tokens[at] = rng.randbytes(rng.randint(1, 3)).decode("latin-1")
    return "".join(tokens)


def repaired(source):
    """`source` with its result shapes inferred again, so that odd properties pass the verifier."""
    with contextlib.suppress(Exception):
        module = text.parse(api.new_context(), source, "", verified=False)
        function = program.entry_function(module)
        stated = qd.to_text(module)
        for op in function.body.block.ops:
            if isinstance(op, QOp):
                op.infer_type()
        results = [value.type for value in program.returned(function)]
        function.function_type = FunctionType.from_lists(function.body.block.arg_types, results)
        if (inferred := qd.to_text(module)) != stated:
            return inferred
    return source


def cases(seed):
    rng = random.Random(seed)
    source = original(rng)
    for _ in range(CASES_PER_SEED):
        case = mutate(rng, source)
        yield case, rng.random() < 0.4
        if rng.random() < 0.7 and (mended := repaired(case)) != case:
            yield (case := mended), rng.random() < 0.4
        # Mutations pile up on a case that verifies, and now and then on one that does not.
        with contextlib.suppress(Exception):
            source = case if rng.random() < 0.02 or qd.parse(case) else source


def check(source, compiles=True):
    """Raises on a finding, and otherwise says how far `source` got."""
    try:
        module = qd.parse(source)
    except qd.Error:
        return "refused"
    printed = qd.to_text(module)
    assert qd.to_text(qd.parse(printed)) == printed, "the text changes when it is read back"
    rng = random.Random(0)
    try:
        function = program.entry_function(module)
        values = [*function.args, *(value for op in function.walk() for value in op.results)]
        shapes = {v: [3 if n is None else n for n in types.shape_of(v.type)] for v in values}
        if any(math.prod(filter(None, shape)) > LARGEST_RUN for shape in shapes.values()):
            if compiles:
                qd.compile(module)
            return "verified"
        inputs = [random_array(rng, shapes[v], types.dtype_of(v.type)) for v in function.args]
        expected = qd.evaluate(module, *inputs)
        if not compiles:
            return "evaluated"
        backends.check(module, inputs, expected, ["compiled"])
    except qd.Error:
        return "verified"
    return "compiled"


def kind_of(error):
    """A file name that is equal for failures with one cause."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [f for f in frames if "site-packages" not in f.filename and f.name != "on_alarm"]
    name = f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].name}"
    return re.sub(r"[^\w-]", "", name)


def on_alarm(*_):
    # Not an `Exception`, which the parser would report as bad text.
    raise KeyboardInterrupt


def work(seed, seconds, folder):
    """Runs cases until the time is up, and prints the outcome of each."""
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
    signal.signal(signal.SIGVTALRM, on_alarm)
    end = time.monotonic() + seconds
    for source, compiles in itertools.chain.from_iterable(map(cases, itertools.count(seed))):
        if time.monotonic() > end:
            return
        (folder / "current").write_text(source)
        try:
            # Processor time, so that a busy machine is no hang. The second timer ends native code.
            signal.setitimer(signal.ITIMER_VIRTUAL, 10)
            signal.setitimer(signal.ITIMER_PROF, 20)
            outcome = check(source, compiles)
        except (Exception, KeyboardInterrupt) as error:
            outcome = kind_of(error)
            saved = folder / f"{outcome}.mlir"
            if not saved.exists() or len(source) < saved.stat().st_size:
                saved.write_text(source)
                saved.with_suffix(".txt").write_text(traceback.format_exc())
        print(outcome, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz/text"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder, seed = options.findings, options.seed
    folder.mkdir(parents=True, exist_ok=True)
    if options.child:
        return work(seed, 60 * options.minutes, folder)
    outcomes, end = Counter(), time.monotonic() + 60 * options.minutes
    while (left := end - time.monotonic()) > 0:
        # A fresh process each minute survives crashes, and picks up fixes.
        arguments = [f"--seed={seed}", f"--minutes={min(left / 60, 1)}", f"--findings={folder}"]
        command = [sys.executable, "-m", __spec__.name, "--child", *arguments]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        outcomes.update(child.stdout.split())
        if child.returncode < 0:
            outcomes[name := signal.Signals(-child.returncode).name] += 1
            (folder / "current").replace(folder / f"{name}-{seed}.mlir")
        seed += 10_000
        print(outcomes.total(), dict(outcomes), flush=True)


if __name__ == "__main__":
    main()
