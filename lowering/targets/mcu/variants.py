"""A microcontroller's optional parts, and what its code is tuned for, as in `cortex-m4+nofp+size`.

They follow the CPU's name, as they do for GCC, so that every pass which takes a CPU gets them.
"""

from collections.abc import Sequence
from dataclasses import replace

from qdialect.ir.errors import Error
from qdialect.lowering.targets.mcu.cortex_m import CORTEX_M
from qdialect.lowering.targets.target import Target

SIZE = "size"
DOUBLE_PRECISION_CPUS = ("cortex-m7", "cortex-m52", "cortex-m55", "cortex-m85")
FPU_CPUS = ("cortex-m4", "cortex-m33", "cortex-m35p", *DOUBLE_PRECISION_CPUS)
# LLVM switches off all that needs an absent feature. Helium then switches its registers on.
_WITHOUT = {
    "nofp": {"fpregs", "fp64"},
    "nofp.dp": {"fp64"},
    "nodsp": {"dsp", "mve"},
    "nomve": {"mve"},
}


def with_modifiers(target: Target, modifiers: Sequence[str]) -> Target:
    if not target.architecture.core.is_memory_scarce:
        raise Error(f"+{modifiers[0]} is for Cortex-M and RV32 CPUs, unlike {target.cpu}")
    known = [SIZE, *(_WITHOUT if target.architecture is CORTEX_M else ())]
    if unknown := [name for name in modifiers if name not in known]:
        raise Error(f"unknown CPU modifier {unknown[0]!r}; choose {', '.join(known)}")
    absent = frozenset(feature for name in modifiers for feature in _WITHOUT.get(name, ()))
    features = target.features - absent
    if target.triple.endswith("eabihf") and "fpregs" in absent and "mve" not in features:
        raise Error("the hard-float ABI needs the registers of an FPU or of Helium")
    return replace(target, features=features, absent=absent, prefers_size=SIZE in modifiers)
