"""The other runtimes, on one thread, with as little in the timed call as their APIs allow."""

from functools import partial

from harness import Peer

from support import runtimes


def xnnpack(model: bytes, inputs) -> Peer:
    """LiteRT with its default delegate. The inputs are copied in once; only `invoke` is timed."""
    interpreter = runtimes.litert_interpreter(model, "xnnpack")
    if "DELEGATE" not in (op["op_name"] for op in interpreter._get_ops_details()):
        raise RuntimeError("XNNPACK took no operator of this model")
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    outputs = [details["index"] for details in interpreter.get_output_details()]
    return Peer(interpreter.invoke, lambda: [interpreter.get_tensor(index) for index in outputs])


def onnxruntime(model: bytes, inputs) -> Peer:
    """ONNX Runtime with every graph optimization, and inputs and outputs bound beforehand."""
    session = runtimes.onnxruntime_session(model, optimize=True)
    feeds = {entry.name: array for entry, array in zip(session.get_inputs(), inputs, strict=True)}
    results = session.run(None, feeds)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for entry, array in zip(session.get_outputs(), results):
        binding.bind_output(entry.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return Peer(partial(session.run_with_iobinding, binding), lambda: results)
