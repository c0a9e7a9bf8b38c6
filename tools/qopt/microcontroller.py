"""`qopt`'s options for microcontrollers: the optional hardware, what to optimize, and budgets."""

import re
from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from qdialect.ir.errors import Error
from qdialect.tools.common import cli

if TYPE_CHECKING:
    from qdialect.lowering.aot.build import AheadOfTime

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_BUDGETS = ("flash", "RAM", "stack")


def _byte_count(text: str) -> int:
    if not (parts := re.fullmatch(r"(\d{1,12}) ?(?:([km])(?:i?b)?)?", text.lower(), re.ASCII)):
        raise ArgumentTypeError(f"{text!r} is no number of bytes, such as 20000, 64K or 1M")
    return int(parts[1]) * _UNITS[parts[2] or ""]


def add_arguments(parser: cli.Parser) -> None:
    add = parser.add_argument_group("microcontrollers").add_argument
    add("--optimize", choices=("time", "size"), help="what to make least (default: time)")
    add("--float-abi", choices=("soft", "softfp", "hard"), help="as GCC's -mfloat-abi")
    add("--fpu", choices=("none", "single", "double"), help="default: the best that the CPU has")
    for name in _BUDGETS:
        help = f"fail if -t obj needs more {name}; K is 1024"
        add(f"--max-{name.lower()}", type=_byte_count, metavar="BYTES", help=help)


def _budgets(options: Namespace) -> dict[str, int]:
    stated = {name: getattr(options, f"max_{name.lower()}") for name in _BUDGETS}
    return {name: budget for name, budget in stated.items() if budget is not None}


def apply_options(options: Namespace) -> None:
    """Checks them, and folds those about the machine into `options.cpu` and `options.triple`."""
    budgets = _budgets(options)
    if budgets and options.emit not in ("obj", "header"):
        raise Error("a budget goes with -t obj or -t header")
    if not (budgets or options.optimize == "size" or options.float_abi or options.fpu):
        return
    from qdialect.lowering.targets import find_target
    from qdialect.lowering.targets.mcu import variants

    target = find_target(options.cpu or "host", options.triple or "")
    if not target.machine.core.is_memory_scarce:
        raise Error("these options are for a microcontroller; give one, as in --cpu cortex-m4")
    if (options.float_abi or options.fpu) and target.architecture.name != "thumb":
        raise Error("--float-abi and --fpu are for Cortex-M CPUs")
    needs_fpu = options.float_abi == "hard" or options.fpu in ("single", "double")
    if needs_fpu and target.cpu not in variants.FPU_CPUS:
        raise Error(f"{target.cpu} has no FPU")
    if options.fpu == "double" and target.cpu not in variants.DOUBLE_PRECISION_CPUS:
        raise Error(f"the FPU of {target.cpu} has single precision only")
    modifiers = {
        variants.SIZE: options.optimize == "size",
        "nofp": options.fpu == "none" or options.float_abi == "soft",
        "nofp.dp": options.fpu == "single",
        "nomve": options.float_abi == "soft",
    }
    options.cpu = "+".join([options.cpu or "host", *filter(modifiers.get, modifiers)])
    if options.float_abi:
        abi = "eabihf" if options.float_abi == "hard" else "eabi"
        options.triple = f"{target.triple.partition('-')[0]}-none-{abi}"


def report(built: "AheadOfTime", options: Namespace) -> None:
    """Prints what an object takes on a microcontroller, and raises if that is over a budget."""
    if (footprint := built.footprint) is not None:
        if options.emit == "obj":
            cli.tell(str(footprint))
        footprint.check(_budgets(options))
