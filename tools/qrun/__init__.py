"""`qrun`: compiles a program and runs it on arrays from files, or on random ones."""

import argparse
import itertools
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from qdialect import api
from qdialect.evaluator import evaluate_all
from qdialect.ir import dtypes, signature, types
from qdialect.ir.differences import first_difference
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, printable
from qdialect.lowering.interface import lowered_functions, signature_function
from qdialect.random_inputs import random_inputs
from qdialect.tools.common import array_files, cli, dumps
from qdialect.tools.qrun import calibrate

_DIFFERS = 1


def _parser() -> cli.Parser:
    parser = cli.Parser("qrun", "Compiles a program and runs it.")
    add = parser.add_argument
    add("file", help="a .mlir, .tflite or .onnx file")
    add("inputs", nargs="*", default=[], help="an .npy file for each input, or one .npz by name")
    add("--random", type=cli.at_least(1), metavar="N", help="run N seeded random sets of inputs")
    add("--check", action="store_true", help="compare each result with the evaluator's")
    add("--reference", metavar="FILE", help="check against this q program, as for an edited stage")
    add("--bench", action="store_true", help="time the compiler, and a call and each layer")
    add("--no-cache", action="store_true", help="neither read nor write the cache of compiled code")
    add("--threads", type=cli.at_least(1), default=1, metavar="N", help="default: 1")
    npz: dict[str, Any] = {"type": cli.output_path, "metavar": "OUT.npz"}
    add("-o", "--output-file", **npz, help="save the results of the first inputs")
    add("--dump", **npz, help="save every layer's tensors for the first inputs")
    add("--dump-hex", metavar="DIR", help="save them as files for $readmemh, with an index")
    calibrate.add_arguments(parser)
    return parser


@cli.command
def main(arguments: cli.Arguments) -> int:
    options = _parser().parse_intermixed_args(arguments)
    module = cli.load(options)
    reference = module
    if options.reference is not None:
        reference = cli.load(argparse.Namespace(**vars(options) | {"file": options.reference}))
        options.check = True
    elif options.check and lowered_functions(module):
        raise Error("--check needs --reference FILE, the q program that this one was lowered from")
    function = signature_function(reference)
    infos = signature.inputs_of(function)

    given = array_files.read_input_sets(options.inputs, infos) if options.inputs else []
    if infos and not (given or options.random or options.check or options.bench):
        wanted = ", ".join(_describe(info.name, info.dtype, info.shape) for info in infos)
        raise Error(f"give the inputs ({wanted}) as .npy files, or use --random N")
    count = options.random or (0 if given else 1)
    input_sets = itertools.chain(given, random_inputs(function, count))
    if options.calibrate:
        others = (options.check, options.bench, options.output_file, options.dump, options.dump_hex)
        if any(others):
            raise Error("--calibrate takes no --check, --bench, -o, --dump or --dump-hex")
        calibrate.write_ranges(module, input_sets, options)
        return 0

    cpu, start = options.cpu or "host", time.perf_counter()
    run = api.compile(module, threads=options.threads, cpu=cpu, cache=not options.no_cache)
    compile_seconds = time.perf_counter() - start
    names = [info.name for info in run.outputs]
    if options.reference is not None:
        run.check_signature(reference)

    # Standard output may be taken by the .npz file.
    report = sys.stderr if "-" in (options.output_file, options.dump) else sys.stdout
    for index, inputs in enumerate(input_sets):
        returned = run(*inputs)
        results = returned if isinstance(returned, tuple) else (returned,)
        if index == 0:
            first_inputs, first_returned, first_results = inputs, returned, results
        if options.check and (
            found := _differences(names, results, evaluate_all(reference, inputs))
        ):
            print(f"check failed on input set {index}:", *found, sep="\n  ", file=sys.stderr)
            return _DIFFERS

    if options.dump or options.dump_hex:
        entries = dumps.record(reference, first_inputs)
        if options.dump_hex:
            dumps.write_hex(options.dump_hex, entries)
        if options.dump:
            dumps.write_npz(options.dump, entries)
    if options.output_file is None:
        for name, result in zip(names, first_results):
            values = np.array2string(dtypes.widened(result).ravel(), 200, threshold=16, edgeitems=6)
            print(f"{_describe(name, result.dtype, result.shape)} = {values}", file=report)
    else:
        cli.write(options.output_file, array_files.to_npz(names, first_results))
    if options.check:
        print(f"check passed: equal to the evaluator on {index + 1} input set(s)", file=report)
    if options.bench:
        from qdialect.tools.qrun.bench import layer_table

        seconds = _best_time(lambda: run(*first_inputs, out=first_returned))
        elements = sum(result.size for result in first_results)
        for line in layer_table(module, first_inputs, cpu):
            print(line, file=report)
        print(f"arena: {run.arena_bytes} bytes", file=report)
        print(f"compile: {compile_seconds * 1e3:.0f} ms", file=report)
        print(
            f"call: {seconds * 1e6:.2f} us, {elements / seconds / 1e6:.1f} M results/s", file=report
        )
    return 0


def _describe(name: str, dtype: dtypes.DType, shape: types.Shape) -> str:
    return f"{printable(name)}: {dtype}{types.format_shape(shape)}"


def _differences(names: Iterable[str], got: Sequence[Array], wanted: Sequence[Array]) -> list[str]:
    """A line for each result whose bits are not the evaluator's. All NaNs count as one value."""
    lines = []
    for name, x, y in zip(names, got, wanted):
        if found := first_difference(x, y):
            lines.append(
                f"{printable(name)}: {found.elements} of {x.size} elements differ; at "
                f"{list(found.place)} compiled code gives {found.ours}, "
                f"the evaluator {found.theirs}"
            )
    return lines


def _best_time(call: Callable[[], Any]) -> float:
    """The seconds of one call, in the quickest of several rounds: noise only ever adds time."""
    calls = max(1, int(0.005 / min(timeit.repeat(call, number=1, repeat=3))))
    return min(timeit.repeat(call, number=calls, repeat=20)) / calls
