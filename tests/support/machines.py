"""One CPU of each level that has code of its own, and a way to run that code on any host."""

import qdialect as qd
from qdialect.lowering.targets import find_target, runnable_target
from support.backends import same_bits
from support.cortex_m import call_on_board
from support.cross import TOOLS, call_cross, run_program
from support.emulation import X86_TRIPLE, call_emulated, call_native

_X86 = "x86-64 core2 x86-64-v2 sandybridge x86-64-v3 alderlake x86-64-v4 cascadelake znver4"
_TRIPLES = {
    **dict.fromkeys(_X86.split(), X86_TRIPLE),
    **dict.fromkeys(["cortex-a53", "neoverse-n1"], "aarch64-linux-gnu"),
}
MACHINES = tuple(_TRIPLES)


def caller_for(target):
    """How to call the target's code here: natively, emulated or under qemu. `None` if no way is."""
    host = find_target()
    if target.architecture.name == "thumb":
        return call_on_board
    if target.architecture is not host.architecture:
        # qemu 7.2 itself crashes on some of RISC-V's vector instructions.
        can_run = target.architecture.name in TOOLS and "v" not in target.features
        return call_cross if can_run else None
    if target.features <= host.features:
        return call_native
    return call_emulated if target.architecture.name == "x86_64" else None


def way_to_run(machine):
    """How to call the machine's code here, and the target to make it for."""
    try:
        return call_native, runnable_target(machine)
    except qd.Error:
        triple = _TRIPLES[machine]
        return call_emulated if triple == X86_TRIPLE else call_cross, find_target(machine, triple)


def run_on(machine, module, inputs):
    """A tuple with the program's results."""
    call, target = way_to_run(machine)
    return run_program(call, module, target, inputs)


def check_on(machine, module, inputs, expected):
    expected = expected if isinstance(expected, tuple) else (expected,)
    results = run_on(machine, module, inputs)
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        same_bits(result, wanted, f"{machine}, result {index}")
