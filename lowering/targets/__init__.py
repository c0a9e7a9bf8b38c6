"""The CPUs that code can be made for."""

import contextlib
import functools
import re
from dataclasses import replace

import llvmlite.binding as llvm

from qdialect.ir.errors import Error
from qdialect.lowering.host import may_use_amx
from qdialect.lowering.targets.amx import AMX
from qdialect.lowering.targets.arm import ARM
from qdialect.lowering.targets.embedded import CORTEX_M, RISCV32, RISCV64
from qdialect.lowering.targets.mcu.variants import with_modifiers
from qdialect.lowering.targets.target import Architecture, Target
from qdialect.lowering.targets.x86 import X86

__all__ = ["ARCHITECTURES", "Target", "find_target", "runnable_target"]

ARCHITECTURES = (X86, ARM, CORTEX_M, RISCV64, RISCV32)
_ARCHITECTURES = {"x86_64": X86, "amd64": X86, "aarch64": ARM, "arm64": ARM}
_ARCHITECTURES |= {"riscv64": RISCV64, "riscv32": RISCV32}
_ARCHITECTURES |= {
    f"thumbv{v}": CORTEX_M for v in ("6m", "7m", "7em", "8m.base", "8m.main", "8.1m.main")
}

_SYSTEMS = "linux darwin macos macosx ios windows freebsd netbsd openbsd none"
# LLVM ends the process on an object format that does not suit the system, and some environments
# have 32-bit pointers, so only what is known to work passes.
_TRIPLE = re.compile(
    r"(?P<architecture>[\w.]+)(?:(?P<vendor>-[a-z0-9]+)??"
    rf"(?P<system>-(?:{_SYSTEMS.replace(' ', '|')}|unknown|elf)[\d.]*"
    r"(?:-(?:gnu|musl|msvc|android\d*|simulator|elf|eabi|eabihf))?))?",
    re.ASCII,
)


def _architecture(triple: str) -> Architecture:
    name = triple.partition("-")[0]
    if name not in _ARCHITECTURES:
        raise Error(f"unknown target {triple!r}; a triple starts with {', '.join(_ARCHITECTURES)}")
    return _ARCHITECTURES[name]


def _with_vendor(triple: str) -> str:
    """LLVM reads the parts by position, and would take a system for the missing vendor."""
    if not (parts := _TRIPLE.fullmatch(triple)):
        raise Error(
            f"malformed target {triple!r}; write a triple such as aarch64-linux-gnu or "
            f"arm64-apple-macos, for one of {_SYSTEMS.replace(' ', ', ')}"
        )
    is_arm_abi, system = "eabi" in triple, parts["system"] or "-none"
    is_embedded = _architecture(triple) not in (X86, ARM)
    if (is_arm_abi and _architecture(triple) is not CORTEX_M) or (
        is_embedded
        and not re.fullmatch(r"-(none|elf|unknown|linux)(-(gnu|musl|elf|eabi.*))?", system)
    ):
        raise Error(f"malformed target {triple!r}: the system does not suit the architecture")
    if parts["system"] and not parts["vendor"]:
        return f"{parts['architecture']}-unknown{parts['system']}"
    return triple


@functools.cache
def _host() -> Target:
    triple, name = llvm.get_process_triple(), llvm.get_host_cpu_name()
    architecture = _architecture(triple)
    cpu = name if name in architecture.cpus else architecture.baseline
    # On Arm, LLVM reports only some features or none at all; the CPU's name implies the rest.
    features = dict.fromkeys(architecture.cpus[cpu].split(), True)
    with contextlib.suppress(RuntimeError):
        features.update(llvm.get_host_cpu_features())
    present = frozenset(feature for feature in features if features[feature])
    return Target(architecture, triple, cpu, present, frozenset(features) - present)


def _implied_triple(cpu: str) -> str:
    """The triple for a CPU of another architecture than this machine's, if it needs no system."""
    for architecture in ARCHITECTURES:
        if cpu in architecture.bare_triples:
            return architecture.bare_triples[cpu]
        if cpu in architecture.cpus:
            raise Error(
                f"{cpu} is a CPU of the {architecture.name} architecture, which this machine "
                f"lacks; name its target too, as in --target {architecture.name}-linux-gnu"
            )
    return ""


@functools.cache
def find_target(cpu: str = "host", triple: str = "") -> Target:
    """The target for one of LLVM's CPU names, `host` or `generic`; by default on this system.

    Names are checked here because LLVM ends the process on one that it does not know.
    """
    cpu, *modifiers = cpu.split("+")
    if modifiers:
        return with_modifiers(find_target(cpu, triple), modifiers)
    host = _host()
    if not triple and cpu not in {"host", "generic", *host.architecture.cpus}:
        triple = _implied_triple(cpu)
    architecture = _architecture(triple or host.triple)
    triple = _with_vendor(triple) if triple else host.triple
    if cpu == "host" and architecture is host.architecture:
        return replace(host, triple=triple)
    if cpu == "generic":
        return Target(architecture, triple, architecture.baseline, frozenset())
    cpu = architecture.baseline if cpu == "host" else cpu
    if cpu not in architecture.cpus:
        names = ", ".join(sorted(architecture.cpus.keys() - {"generic"}))
        raise Error(f"unknown {architecture.name} CPU {cpu!r}; choose host, generic, {names}")
    return Target(architecture, triple, cpu, frozenset(architecture.cpus[cpu].split()))


def runnable_target(cpu: str) -> Target:
    """The target for `cpu`, if this machine can run its code."""
    if not isinstance(cpu, str):
        raise Error(f"cpu must be a name such as 'host', not {cpu!r}")
    target, host = find_target(cpu), _host()
    if target.architecture is not host.architecture:
        raise Error(f"this machine cannot run code for {cpu}; `qopt -t obj` can compile for it")
    if missing := target.features - host.features:
        raise Error(
            f"this machine cannot run code for {cpu}: it lacks {', '.join(sorted(missing))}"
        )
    granted = frozenset([AMX] if cpu == "host" and may_use_amx() else [])
    return replace(target, absent=host.absent, granted=granted)
