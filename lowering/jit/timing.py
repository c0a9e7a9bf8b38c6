"""Times the steps of a program one by one."""

import ctypes
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program, signature
from qdialect.ir.errors import Error
from qdialect.lowering.jit.binary import StepInfo
from qdialect.lowering.jit.cache.lookup import binary_for
from qdialect.lowering.jit.entry import RUN_PART
from qdialect.lowering.jit.executable import link
from qdialect.lowering.jit.loader import aligned_bytes
from qdialect.ops.casts import BAD_SCALE
from qdialect.passes.specialize import specialize


def time_steps(
    module: ModuleOp, inputs: Sequence[Any], *, cpu: str = "host", runs: int = 20
) -> list[tuple[StepInfo, float]]:
    """Each step with its best time on one thread, in seconds.

    The steps run in order, so each finds the caches as it would in a call.
    """
    function = program.entry_function(module).clone()
    program.verify(module)
    arrays = signature.checked_inputs(signature.inputs_of(function), inputs)
    specialize(function, tuple(array.shape for array in arrays))
    binary = binary_for(function, cpu, threads=2, since=None)
    library, interface = link(binary, RUN_PART), binary.interface
    run_part = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 5)(library[RUN_PART])
    arrays += [np.empty(result.shape_for(arrays), result.dtype) for result in interface.outputs]
    arrays.append(aligned_bytes(interface.arena_bytes))
    frame = np.array([array.ctypes.data for array in arrays], np.uint64)
    address, best = frame.ctypes.data, [math.inf] * len(binary.steps)
    for _ in range(runs):
        for step in range(len(best)):
            start = time.perf_counter()
            run_part(address, step, 0, 1, 0)
            best[step] = min(best[step], time.perf_counter() - start)
        if run_part(address, len(best), 0, 1, 0):
            raise Error(BAD_SCALE)
    return list(zip(binary.steps, best))
