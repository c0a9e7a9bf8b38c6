"""Reads model files into programs. A format's package is imported when it is first read."""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qdialect.frontends.graph import Names
from qdialect.frontends.messages import reading
from qdialect.frontends.shapes import Shapes

__all__ = ["Names", "Shapes", "read_onnx", "read_tflite"]


def read_tflite(
    path: Path,
    *,
    profile: str | None = None,
    shapes: Shapes = None,
    inputs: Names = None,
    outputs: Names = None,
) -> ModuleOp:
    """The program of a .tflite file, by default under the `litert` profile."""
    from qdialect.frontends.tflite import Reader

    with reading(path):
        return Reader(path, profile or "litert").read(shapes, inputs, outputs)


def read_onnx(
    path: Path,
    *,
    profile: str | None = None,
    shapes: Shapes = None,
    inputs: Names = None,
    outputs: Names = None,
    share_cache: bool = False,
) -> ModuleOp:
    """The program of an .onnx file, by default under `onnx`, with its Q/DQ groups unfused."""
    from qdialect.frontends.onnx import Reader, external

    with reading(path), external.for_one_model():
        return Reader(path, profile or "onnx", share_cache=share_cache).read(
            shapes, inputs, outputs
        )
