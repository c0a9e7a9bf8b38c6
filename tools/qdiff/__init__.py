"""`qdiff`: finds and explains the first layer where two arithmetics give other bits."""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from qdialect.divergence import diff
from qdialect.ir import program, signature
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.profiles.profile import PROFILES
from qdialect.random_inputs import random_inputs
from qdialect.tools.common import array_files, cli, dumps
from qdialect.tools.qdiff import html as diff_html
from qdialect.tools.qdiff import text as diff_text

_DIFFERS = 1


def _parser() -> cli.Parser:
    parser = cli.Parser(
        "qdiff",
        "Finds and explains the first layer where two arithmetics differ. "
        "Exits with 0 if they are equal, 1 if not, and 2 on an error.",
    )
    add = parser.add_argument
    add("file", help="a .mlir, .tflite or .onnx file")
    add("inputs", nargs="*", default=[], help="an .npy file for each input, or one .npz by name")
    add("--against", required=True, metavar="Q|DUMP.npz", help="a profile, or recorded tensors")
    add("--random", type=cli.at_least(1), metavar="N", help="add N seeded random sets of inputs")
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
    module = cli.load(options)
    function = program.entry_function(module)
    infos = signature.inputs_of(function)

    against, paths = options.against, options.inputs
    is_dump = against not in PROFILES and (against.endswith(".npz") or Path(against).is_file())
    if infos and not (paths or options.random):
        if not is_dump:
            raise Error("give the inputs as .npy files, or use --random N")
        paths = [against]
    given = array_files.read_input_sets(paths, infos) if paths or not infos else []
    inputs: Iterable[Sequence[Array]]
    inputs = itertools.chain(given, random_inputs(function, options.random or 0))
    if is_dump:
        against = dumps.read_npz(against, module, len(inputs := list(inputs)))

    report = diff(module, inputs, against=against, profile=options.profile)
    if options.html is not None:
        # A file's name need not be text.
        page = diff_html.page(report, Path(options.file).name).encode(errors="replace")
        cli.write(options.html, page)
    if options.json:
        print(json.dumps(report.to_dict(), allow_nan=False))
    elif options.html != "-":
        print(*diff_text.lines(report), sep="\n")
    return 0 if report.equal else _DIFFERS
