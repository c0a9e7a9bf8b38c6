"""Runs models on an installed runtime. It is a script, since a runtime may abort its process.

It reads a pickle of the arguments of `run` from the file that it is given, and replaces that file
by a pickle of the results.
"""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Model = Callable[[Sequence[Any]], list[Any]]


def _litert(model: bytes, resolver: str) -> Model:
    litert = import_module("ai_edge_litert.interpreter")
    kernels = getattr(litert.OpResolverType, resolver)
    interpreter = litert.Interpreter(
        model_content=model, experimental_op_resolver_type=kernels, num_threads=1
    )
    interpreter.allocate_tensors()

    def call(inputs: Sequence[Any]) -> list[Any]:
        for details, array in zip(interpreter.get_input_details(), inputs):
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
                interpreter.allocate_tensors()
        for details, array in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return call


def _micro(model: bytes) -> Model:
    micro = import_module("tflite_micro.python.tflite_micro.runtime")
    graph = micro.convert_bytearray_to_object(model).subgraphs[0]
    # Room for every tensor at once, at 8 bytes an element.
    elements = sum(int(np.prod(t.shape)) for t in graph.tensors if t.shape is not None)
    interpreter = micro.Interpreter.from_bytes(model, arena_size=8 * elements + (1 << 22))

    def call(inputs: Sequence[Any]) -> list[Any]:
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [np.array(interpreter.get_output(n)) for n in range(len(graph.outputs))]

    return call


def _onnxruntime(model: bytes) -> Model:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without this, whether an int8 group is fused depends on the CPU and on who reads its tensors.
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs)))


_LOADERS: dict[str, Callable[[bytes], Model]] = {
    "litert": lambda model: _litert(model, "BUILTIN_REF"),
    "xnnpack": lambda model: _litert(model, "AUTO"),
    "tflite-micro": _micro,
    "onnxruntime": _onnxruntime,
}


def run(runtime: str, models: Sequence[bytes], input_sets: Sequence[Sequence[Any]]) -> Any:
    """For each model, the results of each set of inputs. State carries over from set to set."""
    return [list(map(_LOADERS[runtime](model), input_sets)) for model in models]


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(run(*pickle.loads(exchange.read_bytes()))))
