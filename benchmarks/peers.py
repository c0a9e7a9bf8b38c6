"""The other runtimes, with as little in the timed call as their APIs allow."""

import os
from functools import partial

import numpy as np
from harness import Peer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def xnnpack(model: bytes, inputs, threads: int = 1) -> Peer:
    return litert(model, inputs, threads, needs_delegate=True)


def litert(model: bytes, inputs, threads: int = 1, needs_delegate: bool = False) -> Peer:
    """LiteRT with its default settings. The inputs are copied in once; only `invoke` is timed."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model, num_threads=threads)
    interpreter.allocate_tensors()
    operators = [op["op_name"] for op in interpreter._get_ops_details()]
    if needs_delegate and "DELEGATE" not in operators:
        raise RuntimeError("XNNPACK took no operator of this model")
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    outputs = [details["index"] for details in interpreter.get_output_details()]
    return Peer(interpreter.invoke, lambda: [interpreter.get_tensor(index) for index in outputs])


def onnxruntime(model: bytes, inputs, threads: int = 1) -> Peer:
    """ONNX Runtime with every graph optimization, and inputs and outputs bound beforehand."""
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    session = InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {entry.name: array for entry, array in zip(session.get_inputs(), inputs, strict=True)}
    results = session.run(None, feeds)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for entry, array in zip(session.get_outputs(), results):
        binding.bind_output(entry.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return Peer(partial(session.run_with_iobinding, binding), lambda: results)


def numba_requant(x, multiplier: int, shift: int, zero_point: int, rounding: str) -> Peer:
    """The plain loop in int64, for a shift above 31. numba freezes the constants into the code."""
    import numba

    half, mask, rest = 1 << shift - 1, (1 << shift) - 1, shift - 31

    def double(p):
        high = (p + (1 << 30)) >> 31
        return (high + (1 << rest - 1) - (high < 0)) >> rest

    formulas = {
        "floor": lambda p: p >> shift,
        "toward_zero": lambda p: (p + (mask if p < 0 else 0)) >> shift,
        "half_up": lambda p: (p + half) >> shift,
        "half_away": lambda p: (p + half - (p < 0)) >> shift,
        "half_even": lambda p: (p + half - 1 + (p >> shift & 1)) >> shift,
        "double": double,
    }
    rounded = numba.njit(formulas[rounding], inline="always")

    @numba.njit
    def loop(x, y):
        for i in range(x.size):
            y[i] = min(max(rounded(np.int64(x[i]) * multiplier) + zero_point, -128), 127)

    y = np.empty(x.shape, np.int8)
    return Peer(partial(loop, x, y), lambda: [y], exact=True)
