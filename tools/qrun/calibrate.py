"""`qrun --calibrate`: measures the ranges of a float program's tensors, for `q-quantize`."""

import argparse
import sys
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.dtypes import Array
from qdialect.passes.quantize.calibration import measure
from qdialect.passes.quantize.calibration.noise import noise_report
from qdialect.passes.quantize.calibration.ranges_file import to_json
from qdialect.passes.quantize.calibration.rewrite import Quantizer, Scheme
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
        choices=measure.METHODS,
        default=measure.DEFAULT_METHOD,
        help="how a range is chosen (default: %(default)s)",
    )
    add(
        "--percentile",
        type=float,
        default=measure.DEFAULT_PERCENTILE,
        metavar="P",
        help="for --method percentile (default: %(default)s)",
    )
    add(
        "--activation-bits",
        type=int,
        choices=(8, 16),
        default=8,
        help="the width that the ranges are for (default: %(default)s)",
    )


def write_ranges(
    module: ModuleOp, input_sets: Iterable[Sequence[Array]], options: argparse.Namespace
) -> None:
    """Also prints the signal-to-noise ratio that each layer has with these ranges."""
    bits = options.activation_bits
    quantizer = Quantizer(module, Scheme(activation_bits=bits, profile=options.profile))
    sets = measure.checked_sets(module, input_sets)
    measured = measure.calibrate(
        quantizer, sets, method=options.method, percentile=options.percentile
    )
    report = noise_report(quantizer, quantizer.build(measured), sets)
    cli.write(options.calibrate, to_json(measured).encode())
    print(report, file=sys.stderr if options.calibrate == "-" else sys.stdout)
