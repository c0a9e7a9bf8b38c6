"""From q ops to vector code, to the llvm dialect, to LLVM IR and object code."""

from collections.abc import Callable

from xdsl.passes import ModulePass


def _to_vector() -> type[ModulePass]:
    from qdialect.lowering.to_vector import ToVectorPass

    return ToVectorPass


def _to_llvm() -> type[ModulePass]:
    from qdialect.lowering.to_llvm import ToLLVMPass

    return ToLLVMPass


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    "q-to-vector": _to_vector,
    "q-to-llvm": _to_llvm,
}
