"""`qdiff`: finds and explains the first layer where two arithmetics give other bits."""

import itertools
import json
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qdialect import array_files
from qdialect.divergence import Report, agrees, diff
from qdialect.ir import program
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.profiles.byte_pairs import WITHOUT_VNNI
from qdialect.profiles.profile import PROFILES
from qdialect.random_inputs import random_inputs
from qdialect.tools.common import cli, dumps, inputs
from qdialect.tools.common.tensor_keys import TensorKeys
from qdialect.tools.qdiff import html as diff_html
from qdialect.tools.qdiff import runtimes
from qdialect.tools.qdiff import text as diff_text

_Recordings = Callable[[ModuleOp], list[dict[str, Array]]]
"""Gives the recorded tensors of each run, under the names that they have in a program."""

_DIFFERS = 1


def _parser() -> cli.Parser:
    parser = cli.Parser(
        "qdiff",
        "Finds and explains the first layer where two arithmetics differ. "
        "Exits with 0 if they are equal, 1 if not, and 2 on an error.",
    )
    add = parser.add_argument
    add("file", help="a .mlir, .tflite or .onnx file")
    add("inputs", nargs="*", default=[], help=inputs.FILES)
    other = parser.add_mutually_exclusive_group(required=True).add_argument
    other("--against", metavar="Q|DUMP", help="a profile, or recorded tensors: an .npz or a folder")
    other("--runtime", choices=runtimes.RUNTIMES, help="run the model on this installed runtime")
    inputs.add_arguments(parser)
    add("--json", action="store_true", help="print the report as one JSON object")
    add(
        "--html",
        type=cli.output_path,
        metavar="OUT.html",
        help="also write the report as a page with charts",
    )
    return parser


@cli.command
def main(arguments: cli.Arguments) -> int:
    options = _parser().parse_intermixed_args(arguments)
    report = _compare(options)
    if options.html is not None:
        # A file's name need not be text.
        page = diff_html.page(report, Path(options.file).name).encode(errors="replace")
        cli.write(options.html, page)
    if options.json:
        print(json.dumps(report.to_dict(), allow_nan=False))
    elif options.html != "-":
        print(*diff_text.lines(report), sep="\n")
    return 0 if report.equal else _DIFFERS


def _compare(options: Namespace) -> Report:
    against, paths = options.against, options.inputs
    if options.runtime:
        runtimes.check_usable(options.runtime, options.file)
        if options.cut_inputs:
            raise Error("a runtime runs the model from its own inputs, so leave out --inputs")
        options.profile = options.profile or options.runtime
    module = cli.load(options)
    function = program.entry_function(module)
    is_dump = (
        against is not None
        and against not in PROFILES
        and (against.endswith(".npz") or Path(against).exists())
    )
    has_inputs = bool(program.input_names(function))
    if has_inputs and not (paths or options.random):
        if not is_dump:
            raise Error("give the inputs as .npy files, or use --random N")
        paths = [against]
    given = inputs.given_sets(paths, module, options) if paths or has_inputs else [[]]
    all_sets = itertools.chain(given, random_inputs(function, options.random or 0))
    if not is_dump and not options.runtime:
        return diff(module, all_sets, against=against, profile=options.profile)

    input_sets = list(all_sets)
    recordings = (_of_dump if is_dump else _of_runtime)(options, module, input_sets)
    report = diff(module, input_sets, against=recordings(module), profile=options.profile)
    matching = tuple(p for p in PROFILES if _matches(options, p, input_sets, recordings))
    if not matching and _matches(options, WITHOUT_VNNI, input_sets, recordings):
        matching = (WITHOUT_VNNI,)
    side = f"installed {options.runtime}" if options.runtime else report.against
    if (first := report.first) is not None:
        first = replace(first, sides=(first.sides[0], replace(first.sides[1], side=side)))
    return replace(report, against=side, first=first, matching_profiles=matching)


def _of_dump(options: Namespace, _: ModuleOp, input_sets: Sequence[Sequence[Array]]) -> _Recordings:
    path, runs = options.against, len(input_sets)
    arrays = array_files.read_named(path)
    return lambda module: dumps.by_run(path, arrays, TensorKeys(options.file, module), runs)


def _of_runtime(
    options: Namespace, module: ModuleOp, input_sets: Sequence[Sequence[Array]]
) -> _Recordings:
    keys = TensorKeys(options.file, module)
    computed = {layer.name for layer in keys.layers}
    wanted = [key for key, name in keys.names.items() if name in computed]
    runs = runtimes.record(options.runtime, options.file, wanted, input_sets)

    def recordings(module: ModuleOp) -> list[dict[str, Array]]:
        names = TensorKeys(options.file, module).names
        return [{names[key]: array for key, array in run.items() if key in names} for run in runs]

    return recordings


def _matches(
    options: Namespace, profile: str, input_sets: Sequence[Sequence[Array]], recordings: _Recordings
) -> bool:
    """The file is read anew, as a profile also decides which operators are fused."""
    with suppress(Error), warnings.catch_warnings(action="ignore"):
        module = cli.load(options, profile=profile)
        return agrees(module, input_sets, recordings(module))
    return False
