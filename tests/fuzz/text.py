"""Damaged text: of q ops, of kernels and of TOSA. Each case is parsed, printed and run."""

import contextlib
import random
import re
from pathlib import Path

from fuzz import running
from xdsl.dialects.builtin import FunctionType

import qdialect as qd
from qdialect import api, text
from qdialect.ir import program
from qdialect.ir.registry import OPS
from qdialect.ir.rounding import ROUNDINGS
from qdialect.ops.base import QOp
from qdialect.passes import PASSES
from qdialect.passes.tosa.importing.source import CONVERTERS
from qdialect.profiles.profile import PROFILES
from support import tosa
from support.guard_pages import guarding
from support.programs import Generator, random_program

CASES_PER_ORIGINAL = 24
LONGEST_ORIGINAL = 12_000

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
        *("i1", "f16", "bf16", "f32", "f64", "complex<f32>", "index", "i0", "i48", "si8", "f80"),
    ],
    r"q\.\w+": list(OPS),
    r"tosa\.\w+": list(CONVERTERS),
    "true|false": ["true", "false"],
    "|".join(ROUNDINGS): list(ROUNDINGS),
    "|".join(f'"{name}"' for name in PROFILES): [f'"{name}"' for name in PROFILES],
}
_SIZES = re.compile(r"(?:memref<|sizes \[(?:\d+, )*?)(\d{6,})")
ATTRIBUTES = ["[]", "[0]", "true", "unit", '"é"', "1.5", "1 : i1", "array<i32: 1>", "{}", "i8"]
PROPERTIES = sorted({k for op in OPS.values() for k in op.get_irdl_definition().properties})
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


def q_text(rng):
    """One op, a part of a lit file, or a random program at some stage."""
    if rng.random() < 0.4:
        return qd.to_text(one_op(rng), generic=rng.random() < 0.1)
    if rng.random() < 0.5:
        source = rng.choice(rng.choice(LIT_FILES).read_text().split("// -----"))
        head, *functions = re.split(r"(?m)^(?=func\.func)", re.sub(r"//.*\n", "\n", source))
        return head + rng.choice(functions or [""])
    module, _ = random_program(rng.getrandbits(32))
    for name in ["q-legalize", "q-fuse"][: rng.choice([0, 0, 0, 1, 2])]:
        with contextlib.suppress(qd.Error):  # Some ops need sizes that a program leaves open.
            PASSES[name]()().apply(text.language_context(), module)
    source = qd.to_text(module, generic=rng.random() < 0.2)
    return source if len(source) < LONGEST_ORIGINAL else q_text(rng)


def kernel_text(rng):
    module = one_op(rng) if rng.random() < 0.5 else random_program(rng.getrandbits(32))[0]
    with contextlib.suppress(qd.Error):
        source = qd.to_text(qd.run_passes(module, rng.choice(["q-to-kernels", "qk-plan-arena"])))
        if len(source) < LONGEST_ORIGINAL:
            return source
    return kernel_text(rng)


def tosa_text(rng):
    """A conformance case. Many have only constants, which would be folded and not compiled."""
    sources = [source for source, _ in tosa.archive("conformance").values()]
    source = rng.choice([source for source in sources if len(source) < LONGEST_ORIGINAL])
    source = tosa.with_constants_as_arguments(source)[0] if rng.random() < 0.4 else source
    return qd.to_text(qd.parse(source), generic=True) if rng.random() < 0.2 else source


ORIGINALS = {"q": q_text, "qk": kernel_text, "tosa": tosa_text}


def mutate(rng, source):
    tokens = TOKEN.findall(source) or [""]
    at = rng.randrange(len(tokens))
    action = rng.random()
    if action < 0.7:
        kinds = [*KINDS, *[r"-?\d+"] * 4, r"%\w+"]
        kinds = [k for k in kinds if any(re.fullmatch(k, token) for token in set(tokens))] or kinds
        kind = rng.choice(kinds)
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


def mutants(rng, source):
    for _ in range(CASES_PER_ORIGINAL):
        yield (case := mutate(rng, source))
        if "qk." not in case and rng.random() < 0.7 and (mended := repaired(case)) != case:
            yield (case := mended)
        # Mutations pile up on a case that verifies, and now and then on one that does not.
        with contextlib.suppress(Exception):
            source = case if rng.random() < 0.02 or parsed(case) else source


def cases(language, seed, corpus=()):
    rng = random.Random(seed)
    while True:
        yield from map(str.encode, mutants(rng, ORIGINALS[language](rng)))


def parsed(source):
    module = qd.parse(source)
    return qd.run_passes(module, "tosa-to-q") if "tosa." in source else module


def run_kernels(rng, module):
    """An edit may change the bits, but no kernel may leave its buffers."""
    if any(int(size) > running.LARGEST_RUN for size in _SIZES.findall(qd.to_text(module))):
        return "verified"
    try:
        with guarding(at_end=rng.random() < 0.7):
            run = qd.compile(module)
            run(*running.inputs_for(rng, run.inputs))
    except (qd.Error, MemoryError):  # An edited interface may ask for huge arrays.
        return "verified"
    return "compiled"


def exercise(path, compiles=True):
    source = path.read_bytes().decode()
    try:
        printed, module = qd.to_text(qd.parse(source)), parsed(source)
    except qd.Error:
        return "refused"
    assert qd.to_text(qd.parse(printed)) == printed, "the text changes when it is read back"
    if "qk." in printed:
        return run_kernels(random.Random(source), module)
    return running.compare(random.Random(source), module, compiles)
