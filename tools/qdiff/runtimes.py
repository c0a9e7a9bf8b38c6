"""Records every layer of a model on an installed runtime.

Runtimes reuse the memory of inner tensors, and a delegate hides them. So the runtime gets a copy of
the model in which those tensors are outputs too.
"""

import pickle
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from qdialect import api
from qdialect.files import read_bytes
from qdialect.ir.differences import differing
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, brief
from qdialect.tools.common import cli
from qdialect.tools.common.tensor_keys import Key


class Runtime(NamedTuple):
    format: str
    package: str


RUNTIMES = {
    "litert": Runtime("tflite", "ai-edge-litert"),
    "xnnpack": Runtime("tflite", "ai-edge-litert"),
    "tflite-micro": Runtime("tflite", "tflite-micro"),
    "onnxruntime": Runtime("onnx", "onnxruntime"),
}
"""Each has the name of the profile that models it."""


def check_usable(runtime: str, path: str) -> None:
    format, package = RUNTIMES[runtime]
    if api.format_of(path) != format:
        raise Error(f"{path}: the runtime {runtime} takes only .{format} files")
    if find_spec(package.replace("-", "_")) is None:
        raise Error(
            f"the runtime {runtime} is not installed; install {package}, or qdialect[peers]"
        )


def record(
    runtime: str, path: str, wanted: Sequence[Key], input_sets: Sequence[Sequence[Array]]
) -> list[dict[Key, Array]]:
    """For each set of inputs, the model's outputs and the `wanted` tensors."""
    expose = _exposed_tflite if RUNTIMES[runtime].format == "tflite" else _exposed_onnx
    original, exposed, keys = expose(path, wanted)
    plain_runs, runs = _in_another_process(runtime, [original, exposed], input_sets)
    pairs = (pair for plain, run in zip(plain_runs, runs) for pair in zip(plain, run))
    if any(differing(a, b).any() for a, b in pairs):
        cli.warn(
            f"{runtime} gives other results when it has to keep every layer, "
            "so only the model's outputs are compared"
        )
        runs = plain_runs
    return [dict(zip(keys, run)) for run in runs]


def _exposed_tflite(path: str, wanted: Sequence[Any]) -> tuple[bytes, bytes, list[Key]]:
    """Appends a longer vector of outputs to the file, and points the first subgraph at it."""
    from flatbuffers import number_types, table

    from qdialect.frontends.tflite.schema import TABLES

    original = read_bytes(path)
    model = table.Table(original, table.Table(original, 0).Indirect(0))
    subgraphs = model.Vector(model.Offset(4 + 2 * TABLES["Model"]["subgraphs"].slot))
    graph = table.Table(original, model.Indirect(subgraphs))
    field = graph.Offset(4 + 2 * TABLES["SubGraph"]["outputs"].slot)
    own = graph.GetVectorAsNumpy(number_types.Int32Flags, field).tolist()
    keys = [*own, *(key for key in wanted if key not in own)]
    exposed = bytearray(original + bytes(-len(original) % 4))
    struct.pack_into("<I", exposed, graph.Pos + field, len(exposed) - (graph.Pos + field))
    return original, bytes(exposed) + struct.pack(f"<I{len(keys)}i", len(keys), *keys), keys


def _exposed_onnx(path: str, wanted: Sequence[Any]) -> tuple[bytes, bytes, list[Key]]:
    import onnx

    model = onnx.load(path)
    original, own = model.SerializeToString(), [output.name for output in model.graph.output]
    others = [name for name in wanted if name not in own]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in others)
    return original, model.SerializeToString(), [*own, *others]


def _in_another_process(runtime: str, *arguments: Any) -> Any:
    script = Path(__file__).with_name("runtime_process.py")
    with tempfile.TemporaryDirectory() as folder:
        (exchange := Path(folder, "exchange")).write_bytes(pickle.dumps((runtime, *arguments)))
        # -P keeps this folder off the path, where its html.py would hide Python's.
        done = subprocess.run([sys.executable, "-P", script, exchange], capture_output=True)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            cause = brief(lines[-1]) if lines else f"it ended with the status {done.returncode}"
            raise Error(f"{runtime} could not run the model: {cause}")
        return pickle.loads(exchange.read_bytes())
