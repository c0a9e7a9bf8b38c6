"""The two small functions through which a team of threads runs a kernel."""

from qdialect.lowering.caller import STEP_SUFFIX
from qdialect.lowering.jit.threads.native import RUN_STEP
from qdialect.lowering.kernels.kernel import Service
from qdialect.lowering.kernels.library import Linkage


def step_source(kernel: Linkage) -> str:
    """LLVM IR for `kernel.step`, and for the team's `part(frame, part, parts, thread_index)`.

    The first puts the kernel's arguments in a frame on its stack, and the second takes them out.
    """
    pointers = Service.SCRATCH, Service.STATUS
    types = ["ptr" if isinstance(p, int) or p in pointers else "i64" for p in kernel.parameters]
    given, stores, loads, arguments = [], [], [], []
    for i, (parameter, type) in enumerate(zip(kernel.parameters, types)):
        if parameter in (Service.PART, Service.PARTS):
            arguments.append(f"i64 %{parameter}")
            continue
        slot = f"%slot{i} = getelementptr i64, ptr %frame, i64 {i + 1}"
        given.append(f", {type} %a{i}")
        stores += [slot, f"store {type} %a{i}, ptr %slot{i}"]
        loads += [slot, f"%a{i} = load {type}, ptr %slot{i}"]
        if parameter == Service.SCRATCH:
            loads += [
                "%stride = load i64, ptr %frame",
                "%skipped = mul i64 %stride, %thread_index",
                f"%own = getelementptr i8, ptr %a{i}, i64 %skipped",
            ]
        arguments.append("ptr %own" if parameter == Service.SCRATCH else f"{type} %a{i}")
    return "\n".join(
        [
            f"declare void @{kernel.name}({', '.join(types)})",
            f"declare void @{RUN_STEP}(i64, i64, ptr, ptr, i64)",
            "define internal void @part(ptr %frame, i64 %part, i64 %parts, i64 %thread_index) {",
            *loads,
            f"call void @{kernel.name}({', '.join(arguments)})",
            "ret void }",
            f"define void @{kernel.name}{STEP_SUFFIX}(",
            f"  i64 %team, i64 %step, i64 %work, i64 %stride{''.join(given)}) {{",
            f"%frame = alloca i64, i64 {len(types) + 1}",
            "store i64 %stride, ptr %frame",
            *stores,
            f"call void @{RUN_STEP}(i64 %team, i64 %step, ptr @part, ptr %frame, i64 %work)",
            "ret void }",
        ]
    )
