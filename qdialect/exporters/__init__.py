"""Writes programs as model files. A format's package is imported when it is first written."""

import warnings
from importlib import import_module

from xdsl.dialects.builtin import ModuleOp

from qdialect.exporters.writer import Writer


def to_model(module: ModuleOp, format: str) -> bytes:
    """The contents of a "tflite" or an "onnx" file. Warns if its runtime may give other bits."""
    writer: Writer = import_module(f"{__name__}.{format}").ModelWriter(module)
    contents = writer.write()
    if writer.difference is not None:
        warnings.warn(writer.difference, stacklevel=5)
    return contents
