"""The CPUs that code can be made for."""

import functools
from dataclasses import replace

import llvmlite.binding as llvm

from qdialect.errors import Error
from qdialect.lowering.targets.target import Architecture, Target
from qdialect.lowering.targets.x86 import X86

__all__ = ["Target", "find_target", "runnable_target"]

_ARCHITECTURES = {"x86_64": X86, "amd64": X86}


def _architecture(triple: str) -> Architecture:
    name = triple.partition("-")[0]
    if name not in _ARCHITECTURES:
        raise Error(f"unknown target {triple!r}; a triple starts with {', '.join(_ARCHITECTURES)}")
    return _ARCHITECTURES[name]


@functools.cache
def _host() -> Target:
    triple = llvm.get_process_triple()
    reported = llvm.get_host_cpu_features()
    architecture, name = _architecture(triple), llvm.get_host_cpu_name()
    return Target(
        architecture,
        triple,
        name if name in architecture.cpus else architecture.baseline,
        frozenset(feature for feature, present in reported.items() if present),
        frozenset(feature for feature, present in reported.items() if not present),
    )


@functools.cache
def find_target(cpu: str = "host", triple: str = "") -> Target:
    """The target for one of LLVM's CPU names, `host` or `generic`; by default on this system.

    Names are checked here because LLVM ends the process on one that it does not know.
    """
    host = _host()
    triple = triple or host.triple
    architecture = _architecture(triple)
    if cpu == "host" and architecture is host.architecture:
        return replace(host, triple=triple)
    if cpu == "generic":
        return Target(architecture, triple, architecture.baseline, frozenset())
    cpu = architecture.baseline if cpu == "host" else cpu
    if cpu not in architecture.cpus:
        names = ", ".join(sorted(architecture.cpus))
        raise Error(f"unknown {architecture.name} CPU {cpu!r}; choose host, generic, {names}")
    return Target(architecture, triple, cpu, frozenset(architecture.cpus[cpu].split()))


def runnable_target(cpu: str) -> Target:
    """The target for `cpu`, if this machine can run its code."""
    if not isinstance(cpu, str):
        raise Error(f"cpu must be a name such as 'host', not {cpu!r}")
    target, host = find_target(cpu), _host()
    if missing := target.features - host.features:
        raise Error(
            f"this machine cannot run code for {cpu}: it lacks {', '.join(sorted(missing))}"
        )
    return replace(target, absent=host.absent)
