"""Runs model files on the real runtimes, on one thread.

`inputs` are arrays in the model's order. One result comes as an array, and several as a tuple.
"""

import os
import platform
import sys
from importlib import import_module

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def _results(arrays):
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def litert_interpreter(model_bytes, kernels="reference"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = {"reference": OpResolverType.BUILTIN_REF, "xnnpack": OpResolverType.AUTO}[kernels]
    interpreter = Interpreter(
        model_content=model_bytes, experimental_op_resolver_type=resolver, num_threads=1
    )
    interpreter.allocate_tensors()
    return interpreter


def undelegated(model_bytes):
    """The names of the operators that LiteRT runs itself by default, in the file's order."""
    interpreter = litert_interpreter(model_bytes, "xnnpack")
    # The nodes that stand for the delegate follow the file's, so they take over as writers.
    writers = {i: node for node in interpreter._get_ops_details() for i in node["outputs"]}
    pending, reached = [details["index"] for details in interpreter.get_output_details()], {}
    while pending:
        if (node := writers.get(pending.pop())) and node["index"] not in reached:
            reached[node["index"]] = node["op_name"]
            pending += list(node["inputs"])
    return [name for _, name in sorted(reached.items()) if name != "DELEGATE"]


def run_xnnpack(model_bytes, inputs, declined=()):
    """Default LiteRT. Asserts that the delegate runs all operators but those `declined`."""
    require_x86("default LiteRT rounds differently on other CPUs than x86-64 with AVX2", "avx2")
    assert undelegated(model_bytes) == list(declined)
    return run_litert(model_bytes, inputs, "xnnpack")


def run_litert(model_bytes, inputs, kernels="reference"):
    interpreter = litert_interpreter(model_bytes, kernels)
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return _results([interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()])


def micro_runtime():
    """Without tflite-micro the calling test skips, but in CI it fails where there is a wheel."""
    import pytest

    name = "tflite_micro.python.tflite_micro.runtime"
    has_wheel = sys.platform == "linux" and platform.machine() == "x86_64"
    return import_module(name) if has_wheel and os.environ.get("CI") else pytest.importorskip(name)


def run_micro(model_bytes, inputs, outputs=1):
    interpreter = micro_runtime().Interpreter.from_bytes(model_bytes, arena_size=1 << 24)
    for index, array in enumerate(inputs):
        interpreter.set_input(np.ascontiguousarray(array), index)
    interpreter.invoke()
    return _results([interpreter.get_output(index).copy() for index in range(outputs)])


def onnxruntime_session(model_bytes, optimize=False):
    """With `optimize`, ONNX Runtime fuses Q/DQ groups into kernels that give other bits."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model_bytes, options, providers=["CPUExecutionProvider"])


def run_onnxruntime(model_bytes, inputs, optimize=False):
    session = onnxruntime_session(model_bytes, optimize)
    names = [entry.name for entry in session.get_inputs()]
    return _results(session.run(None, dict(zip(names, inputs, strict=True))))


def run_tract(path, inputs):
    """`path` is an .onnx file or an NNEF folder."""
    import tract

    model = tract.nnef().load(path) if path.is_dir() else tract.onnx().load(path).into_model()
    return _results([y.to_numpy().copy() for y in model.into_runnable().run(list(inputs))])


def require_x86(reason, *features):
    """Skips the calling test, whose peer gives other bits on other CPUs."""
    import pytest
    from llvmlite import binding

    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not is_x86 or not all(map(binding.get_host_cpu_features().get, features)):
        pytest.skip(reason)


def tflite_calls(model_bytes, profile, calls, outputs=1):
    """The results of the profile's runtime for each list of inputs, with its state carried over."""
    if profile == "tflite-micro":
        micro = micro_runtime().Interpreter.from_bytes(model_bytes, arena_size=1 << 24)
        for inputs in calls:
            for index, array in enumerate(inputs):
                micro.set_input(np.asarray(array, order="C"), index)
            micro.invoke()
            yield _results([micro.get_output(index).copy() for index in range(outputs)])
        return
    if profile == "xnnpack":
        require_x86("default LiteRT rounds differently on other CPUs than x86-64 with AVX2", "avx2")
    litert = litert_interpreter(model_bytes, "reference" if profile == "litert" else profile)
    for inputs in calls:
        for details, array in zip(litert.get_input_details(), inputs, strict=True):
            litert.set_tensor(details["index"], array)
        litert.invoke()
        yield _results([litert.get_tensor(d["index"]) for d in litert.get_output_details()])
