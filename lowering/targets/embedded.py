"""Cortex-M and RISC-V, and the kernels that their microcontrollers get."""

from qdialect.lowering.targets.mcu import helium
from qdialect.lowering.targets.mcu.cortex_m import CORTEX_M, MICROCONTROLLER
from qdialect.lowering.targets.mcu.depthwise import SlidingKernel
from qdialect.lowering.targets.mcu.dsp import SmladKernel
from qdialect.lowering.targets.mcu.scalar import ScalarKernel
from qdialect.lowering.targets.target import Architecture, by_level

__all__ = ["CORTEX_M", "RISCV32", "RISCV64"]

CORTEX_M.kernels.extend(
    [
        ("mve", SlidingKernel("sliding_helium", lanes=helium.LANES, registers=6)),
        ("mve", helium.VmladavKernel()),
        ("dsp", SmladKernel()),
        ("thumb2", SlidingKernel("sliding", lanes=1, registers=9)),
        ("thumb2", ScalarKernel("mla", registers=14)),
        ("", SlidingKernel("sliding_thumb1", lanes=1, registers=5)),
        ("", ScalarKernel("scalar", registers=10)),
    ]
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
    kernels=[
        ("", SlidingKernel("sliding", lanes=1, registers=12)),
        ("", ScalarKernel("scalar", registers=24)),
    ],
)
