"""The Cortex-M architecture. Its rules and kernels are added beside this file."""

import math

from qdialect.lowering.machine import Core
from qdialect.lowering.targets.target import Architecture, by_level

MICROCONTROLLER = Core(
    near_cache=1 << 10,
    staging_bytes=2 << 10,
    middle_bytes_per_cycle=math.inf,
    is_memory_scarce=True,
    alignment=8,
    has_wide_products=False,
)

CORTEX_M = Architecture(
    "thumb",
    baseline="generic",
    cpus=by_level(
        ("", "generic cortex-m0 cortex-m0plus cortex-m23"),
        ("thumb2", "cortex-m3"),
        ("thumb2 dsp", "cortex-m4 cortex-m7 cortex-m33 cortex-m35p"),
        ("thumb2 dsp mve", "cortex-m52 cortex-m55 cortex-m85"),
    ),
    registers={"mve": (16, 8), "thumb2": (4, 14), "": (4, 8)},
    core=MICROCONTROLLER,
    index_bits=32,
    # Helium's float instructions always flush subnormal numbers to zero.
    refused="mve.fp",
    bare_triples=by_level(
        ("thumbv6m-none-eabi", "cortex-m0 cortex-m0plus"),
        ("thumbv7m-none-eabi", "cortex-m3"),
        ("thumbv7em-none-eabi", "cortex-m4 cortex-m7"),
        ("thumbv8m.base-none-eabi", "cortex-m23"),
        ("thumbv8m.main-none-eabi", "cortex-m33 cortex-m35p"),
        ("thumbv8.1m.main-none-eabi", "cortex-m52 cortex-m55 cortex-m85"),
    ),
)


def intrinsic(name: str, needs: str) -> str:
    """Declares one of LLVM's intrinsics, and returns its full name."""
    CORTEX_M.intrinsics[full_name := f"llvm.arm.{name}"] = frozenset([needs])
    return full_name
