"""Cortex-M and RISC-V. They have no rules: LLVM turns short vectors into scalar code."""

from qdialect.lowering.machine import Core
from qdialect.lowering.targets.target import Architecture, by_level

MICROCONTROLLER = Core(staging_bytes=2 << 10, is_memory_scarce=True)

CORTEX_M = Architecture(
    "thumb",
    baseline="generic",
    cpus=by_level(
        ("", "generic cortex-m0 cortex-m0plus cortex-m3 cortex-m4 cortex-m7 cortex-m23"),
        ("", "cortex-m33 cortex-m35p"),
        ("mve", "cortex-m52 cortex-m55 cortex-m85"),
    ),
    registers={"mve": (16, 8), "": (4, 10)},
    core=MICROCONTROLLER,
    index_bits=32,
    bare_triples=by_level(
        ("thumbv6m-none-eabi", "cortex-m0 cortex-m0plus"),
        ("thumbv7m-none-eabi", "cortex-m3"),
        ("thumbv7em-none-eabi", "cortex-m4 cortex-m7"),
        ("thumbv8m.base-none-eabi", "cortex-m23"),
        ("thumbv8m.main-none-eabi", "cortex-m33 cortex-m35p"),
        ("thumbv8.1m.main-none-eabi", "cortex-m52 cortex-m55 cortex-m85"),
    ),
)

RISCV64 = Architecture(
    "riscv64",
    baseline="generic-rv64",
    cpus=by_level(
        ("", "generic-rv64 rocket-rv64 sifive-u54 sifive-u74 sifive-p450"),
        ("v", "sifive-x280 sifive-p670 spacemit-x60"),
    ),
    registers={"v": (16, 32), "": (4, 24)},
    assumed="m a f d c",
    abi="lp64d",
)

_RV32_CPUS = "generic-rv32 rocket-rv32 sifive-e31 sifive-e76"
RISCV32 = Architecture(
    "riscv32",
    baseline="generic-rv32",
    cpus=by_level(("", _RV32_CPUS)),
    bare_triples=by_level(("riscv32-none-elf", _RV32_CPUS)),
    registers={"": (4, 24)},
    core=MICROCONTROLLER,
    index_bits=32,
    assumed="m c",
    abi="ilp32",
)
