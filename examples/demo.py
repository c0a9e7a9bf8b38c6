"""`make demo`: takes a float program through every stage, then runs a whole int8 network."""

import textwrap
import time
import timeit
from pathlib import Path

import numpy as np
from xdsl.context import Context

import qdialect as qd
from qdialect import lowering, passes
from qdialect.lowering.llvm.codegen import to_assembly, to_llvm_ir
from qdialect.lowering.targets import find_target

ELEMENTS = 256 * 1024
EXCERPT_LINES = 9

# Each pass, what it leaves, and a word that marks the lines worth showing.
STAGES = [
    ("q-quantize", "ops on quantized types", " q."),
    ("q-legalize", "each op's recipe, in primitives", " q."),
    ("q-to-vector", "loops over vectors", "vector<"),
    ("q-to-llvm", "the llvm dialect", "vector<"),
]


def show(title, text, *marks):
    lines = text.expandtabs(4).splitlines()
    marked = [line for line in lines if any(mark in line for mark in marks)] or lines
    # Constants come first and say little.
    marked = [line for line in marked if "constant" not in line] or marked
    print(f"\n== {title} ({len(lines)} lines)")
    for line in marked[:EXCERPT_LINES]:
        print("  ", textwrap.shorten(line, 140, placeholder=" ..."))


def every_stage():
    program = qd.load(Path(__file__).with_name("float_add_recip.mlir"))
    show("the float program", qd.to_text(program), " q.")

    staged = program.clone()
    for name, meaning, mark in STAGES:
        {**passes.PASSES, **lowering.PASSES}[name]()().apply(Context(), staged)
        show(f"after {name}: {meaning}", qd.to_text(staged, elide_above=8), mark)
        if name == "q-quantize":
            program = staged.clone()
    target = find_target()
    show("LLVM IR", to_llvm_ir(staged.clone(), target), " x float>")
    show("assembly", to_assembly(staged, target), "mm", ".4s")

    start = time.perf_counter()
    run = qd.compile(program)
    print(f"\n== compiled in {(time.perf_counter() - start) * 1e3:.0f} ms")

    random = np.random.default_rng(0)
    a = random.integers(-128, 128, ELEMENTS, np.int8)
    b = random.integers(0, 256, ELEMENTS, np.uint8)
    y = run(a, b)
    np.testing.assert_array_equal(y, qd.evaluate(program, a, b))
    print(f"   all {ELEMENTS:,} results equal the evaluator's")

    compiled = min(timeit.repeat(lambda: run(a, b, out=y), number=20, repeat=20)) / 20
    evaluated = min(timeit.repeat(lambda: qd.evaluate(program, a, b), number=1, repeat=3))
    print(
        f"   {compiled * 1e6:.1f} us a call, {ELEMENTS / compiled / 1e9:.1f} G elements/s"
        f" on one thread: {evaluated / compiled:.0f}x the evaluator's speed"
    )


def whole_network():
    network = qd.load(Path(__file__).with_name("network.mlir"))
    layers = [op.name[2:] for op in network.walk() if op.name.startswith("q.")]
    print("\n== a whole int8 network\n  ", ", ".join(n for n in layers if n != "constant"))

    start = time.perf_counter()
    run = qd.compile(network)
    print(f"   compiled in {(time.perf_counter() - start) * 1e3:.0f} ms, to one native call")

    image = np.random.default_rng(0).integers(-128, 128, run.inputs[0].shape, np.int8)
    scores = run(image)
    np.testing.assert_array_equal(scores, qd.evaluate(network, image))
    print(f"   the scores {scores[0].tolist()} equal the evaluator's")

    seconds = min(timeit.repeat(lambda: run(image, out=scores), number=20, repeat=20)) / 20
    print(f"   {seconds * 1e6:.0f} us an image, {1 / seconds:,.0f} images/s on one thread")


if __name__ == "__main__":
    every_stage()
    whole_network()
