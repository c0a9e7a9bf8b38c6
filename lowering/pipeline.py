"""The passes that a compile runs, in order."""

from xdsl.passes import ModulePass

from qdialect.lowering.plan.arena import PlanArenaPass
from qdialect.lowering.plan.choose import ChooseKernelsPass
from qdialect.lowering.plan.pack import PackWeightsPass
from qdialect.lowering.plan.prepare_products import PrepareProductsPass
from qdialect.lowering.plan.to_kernels import ToKernelsPass, loop_passes
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_llvm import ToLLVMPass
from qdialect.lowering.to_vector import ToVectorPass
from qdialect.passes import pipeline

_LOWERING = (
    ToKernelsPass,
    ChooseKernelsPass,
    PackWeightsPass,
    PlanArenaPass,
    ToVectorPass,
    ToLLVMPass,
)


def default_pipeline(cpu: str = "host", triple: str = "") -> list[ModulePass]:
    return [
        *pipeline.TO_PRIMITIVES,
        PrepareProductsPass(cpu, triple),
        *loop_passes(find_target(cpu, triple).machine),
        *(pass_class(cpu, triple) for pass_class in _LOWERING),
    ]
