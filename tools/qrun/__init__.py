"""`qrun`: compiles a program and runs it on arrays or pictures from files, or on random inputs."""

import argparse
import itertools
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qdialect import api, array_files
from qdialect.evaluator import evaluate_all
from qdialect.ir import signature
from qdialect.ir.differences import first_difference
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, printable
from qdialect.lowering.interface import lowered_functions, signature_function
from qdialect.random_inputs import random_inputs
from qdialect.tools.common import cli, dumps, images, inputs
from qdialect.tools.qrun import calibrate, results

_DIFFERS = 1


def _parser() -> cli.Parser:
    parser = cli.Parser("qrun", "Compiles a program and runs it.")
    add = parser.add_argument
    add("file", help="a .tflite or .onnx file, or a .mlir file at any stage")
    add("inputs", nargs="*", default=[], help=inputs.FILES)
    inputs.add_arguments(parser)
    results.add_arguments(parser)
    add("--check", action="store_true", help="compare each result with the evaluator's")
    add("--reference", metavar="FILE", help="check against this q program, as for an edited stage")
    add("--bench", action="store_true", help="time the compiler, and a call and each layer")
    add("--no-cache", action="store_true", help="neither read nor write the cache of compiled code")
    add("--threads", type=cli.at_least(1), default=1, metavar="N", help="default: 1")
    npz: dict[str, Any] = {"type": cli.output_path, "metavar": "OUT.npz"}
    add(*cli.OUTPUT_FLAGS, **npz, help="save the results")
    add("--dump", **npz, help="save every layer's tensors")
    add("--dump-hex", metavar="DIR", help="save them as files for $readmemh, with an index")
    add("--operands", action="store_true", help="also dump each layer's operands by their roles")
    help = "dump only the operator at this position; may be repeated"
    add("--layer", type=cli.at_least(0), action="append", metavar="N", help=help)
    add("--all-sets", action="store_true", help="print, save and dump more than the first set")
    calibrate.add_arguments(parser)
    return parser


@cli.command
def main(arguments: cli.Arguments) -> int:
    options = _parser().parse_intermixed_args(arguments)
    module, reference = _load(options)
    input_sets = _input_sets(options, reference)
    if options.calibrate:
        others = (options.check, options.bench, options.output_file, options.dump, options.dump_hex)
        if any(others):
            raise Error("--calibrate takes no --check, --bench, -o, --dump or --dump-hex")
        calibrate.write_ranges(module, input_sets, options)
        return 0

    cpu, start = options.cpu or "host", time.perf_counter()
    run = api.compile(module, threads=options.threads, cpu=cpu, cache=not options.no_cache)
    compile_seconds = time.perf_counter() - start
    names, printer = [info.name for info in run.outputs], results.Printer(options, run.outputs)
    if options.reference is not None:
        run.check_signature(reference)

    kept_inputs, kept_results, state = [], [], list[Array]()
    for index, given in enumerate(input_sets):
        got = returned if isinstance(returned := run(*given), tuple) else (returned,)
        if index == 0 or options.all_sets:
            kept_inputs.append(given)
            kept_results.append(got)
        wanted = evaluate_all(reference, given, state=state) if options.check else got
        if options.check and (found := _differences(names, got, wanted)):
            print(f"check failed on input set {index}:", *found, sep="\n  ", file=sys.stderr)
            return _DIFFERS

    saved = list(map(array_files.stacked, zip(*kept_results))) if options.output_file else []
    if options.dump or options.dump_hex:
        dump = dumps.record_sets(reference, kept_inputs, with_operands=options.operands)
        dump = dump.of_operators(options.layer) if options.layer else dump
        if options.dump_hex:
            dumps.write_hex(options.dump_hex, dump.entries, dump.layers)
        if options.dump:
            dumps.write_npz(options.dump, dump.entries)
    # Standard output may be taken by the .npz file.
    report = sys.stderr if "-" in (options.output_file, options.dump) else sys.stdout
    if options.output_file is None:
        for heading, got in zip(_headings(options, len(kept_results)), kept_results):
            for line in (*heading, *printer.lines(got)):
                print(line, file=report)
    else:
        cli.write(options.output_file, array_files.to_npz(names, saved))
    if options.check:
        print(f"check passed: equal to the evaluator on {index + 1} input set(s)", file=report)
    if options.bench:
        from qdialect.tools.qrun import bench

        print(
            *bench.lines(module, run, kept_inputs[0], cpu, compile_seconds), sep="\n", file=report
        )
    return 0


def _load(options: argparse.Namespace) -> tuple[ModuleOp, ModuleOp]:
    """The program to compile, and the one that the evaluator runs."""
    if (options.operands or options.layer) and not (options.dump or options.dump_hex):
        raise Error(f"{'--layer' if options.layer else '--operands'} needs --dump or --dump-hex")
    if options.reference is None:
        module = cli.load(options)
        if lowered_functions(module) and (options.check or options.dump or options.dump_hex):
            flag = "--check" if options.check else "a dump"
            raise Error(f"{flag} needs --reference FILE, the q program that this one came from")
        return module, module
    options.check = True
    reference = cli.load(options, path=options.reference)
    if api.format_of(options.file) != "mlir":
        return cli.load(options), reference
    # A later stage has had its cut, its shapes and its profile already.
    if not lowered_functions(module := api.load(options.file)):
        api.configure(module, profile=options.profile, shapes=dict(options.shape))
    return module, reference


def _input_sets(options: argparse.Namespace, reference: ModuleOp) -> Iterable[Sequence[Array]]:
    function = signature_function(reference)
    infos = signature.inputs_of(function)
    source = argparse.Namespace(**vars(options) | {"file": options.reference or options.file})
    given = inputs.given_sets(options.inputs, reference, source)
    if infos and not (given or options.random or options.check or options.bench):
        wanted = ", ".join(results.describe(info.name, info.dtype, info.shape) for info in infos)
        raise Error(f"give the inputs ({wanted}) as .npy files, or use --random N")
    options.all_sets |= sum(map(images.is_image, options.inputs)) > len(infos)
    return itertools.chain(given, random_inputs(function, options.random or (0 if given else 1)))


def _headings(options: argparse.Namespace, count: int) -> list[list[str]]:
    if count == 1:
        return [[]]
    if len(options.inputs) == count and all(map(images.is_image, options.inputs)):
        return [[f"{printable(path)}:"] for path in options.inputs]
    return [[f"input set {index}:"] for index in range(count)]


def _differences(names: Iterable[str], got: Sequence[Array], wanted: Sequence[Array]) -> list[str]:
    """A line for each result whose bits are not the evaluator's."""
    lines = []
    for name, x, y in zip(map(printable, names), got, wanted):
        if x.shape != y.shape:
            lines.append(
                f"{name}: compiled code gives the shape {x.shape}, the evaluator {y.shape}"
            )
        elif found := first_difference(x, y):
            lines.append(
                f"{name}: {found.elements} of {x.size} elements differ; at {list(found.place)} "
                f"compiled code gives {found.ours}, the evaluator {found.theirs}"
            )
    return lines
