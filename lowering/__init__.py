"""From q ops to kernels on buffers, to vector code, to the llvm dialect and machine code."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from xdsl.passes import ModulePass

PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: partial(resolve_name, f"{__name__}.{place}")
    for name, place in {
        "q-prepare-products": "plan.prepare_products:PrepareProductsPass",
        "q-to-kernels": "plan.to_kernels:ToKernelsPass",
        "qk-choose-kernels": "plan.choose:ChooseKernelsPass",
        "qk-pack-weights": "plan.pack:PackWeightsPass",
        "qk-plan-arena": "plan.arena:PlanArenaPass",
        "q-to-vector": "to_vector:ToVectorPass",
        "q-to-llvm": "to_llvm:ToLLVMPass",
    }.items()
}
"""Each pass by name, imported when it is first asked for."""
