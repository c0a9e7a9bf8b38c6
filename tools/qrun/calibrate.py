"""`qrun --calibrate`: measures the ranges of a float program's tensors, for `q-quantize`."""

import argparse
import sys
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.dtypes import Array
from qdialect.passes.quantize import post_training
from qdialect.passes.quantize.calibration.ranges import METHODS, Method
from qdialect.passes.quantize.calibration.ranges_file import RangesFile, to_json
from qdialect.passes.quantize.calibration.sets import checked_sets
from qdialect.passes.quantize.checks.noise import NoiseReport
from qdialect.passes.quantize.scheme.options import Precision, Scheme
from qdialect.passes.quantize.scheme.plan import Plan
from qdialect.tools.common import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("calibration").add_argument
    add(
        "--calibrate",
        type=cli.output_path,
        metavar="RANGES.json",
        help="write each float tensor's range on the inputs",
    )
    add(
        "--method",
        choices=METHODS,
        default=Method.name,
        help="how a range is chosen (default: %(default)s)",
    )
    add(
        "--percentile",
        type=float,
        default=Method.percentile,
        metavar="P",
        help="for --method percentile (default: %(default)s)",
    )
    add(
        "--activation-bits",
        type=int,
        choices=range(2, 17),
        metavar="N",
        default=8,
        help="the width that the ranges are for, 2 to 16 (default: %(default)s)",
    )


def write_ranges(
    module: ModuleOp, input_sets: Iterable[Sequence[Array]], options: argparse.Namespace
) -> None:
    """Also prints the signal-to-noise ratio that each layer has with these ranges."""
    precision = Precision(activation_bits=options.activation_bits)
    plan = Plan(module, Scheme(precision, profile=options.profile))
    sets, method = checked_sets(module, input_sets), Method(options.method, options.percentile)
    found = post_training.calibrate(plan, sets, method, protect=True)
    reports: list[NoiseReport] = []
    post_training.quantize(plan, found, sets, reports.append)
    ranges = {name: found.ranges(name, precision.activation_format) for name in plan.names.values()}
    cli.write(options.calibrate, to_json(RangesFile(ranges, found.keep_float)).encode())
    print(*reports, file=sys.stderr if options.calibrate == "-" else sys.stdout)
