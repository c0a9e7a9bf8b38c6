"""Runs a model as the `onnxruntime` profile models it, and says which kernels that took."""

import tempfile
from pathlib import Path

import onnx

from support.runtimes import require_x86


def run_optimized(model_bytes, input_sets, *, int8_activations=False):
    """A tuple of results for each set of inputs, and the operators of the optimized graph."""
    import onnxruntime

    require_x86("ONNX Runtime's fused kernels give other bits without AVX2", "avx2", "fma")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # The two exclude each other: the second makes weights unsigned, which int8 kernels refuse.
    setting = "session.qdqisint8allowed" if int8_activations else "session.x64quantprecision"
    options.add_session_config_entry(setting, "1")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        session = onnxruntime.InferenceSession(model_bytes, options, ["CPUExecutionProvider"])
        operators = [
            node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node
        ]
    names = [entry.name for entry in session.get_inputs()]
    feeds = (dict(zip(names, inputs, strict=True)) for inputs in input_sets)
    return [tuple(session.run(None, feed)) for feed in feeds], operators
