import io
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from qdialect.tools import qdiff as qdiff_module
from qdialect.tools import qopt as qopt_module
from qdialect.tools import qrun as qrun_module
from support import onnx_writer, tflite_writer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def text(self):
        """The output of a run that has to succeed."""
        assert self.status == 0, self.err
        return self.out

    @property
    def message(self):
        """The message of a run that has to fail."""
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("error: ")
        return self.err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in a folder with two programs and two models."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "sample.mlir", "sample.mlir")
    shutil.copy(EXAMPLES / "float_add_recip.mlir", "float.mlir")
    grid = ("int8", 0.5, 1)
    Path("add.onnx").write_bytes(onnx_writer.sandwich("Add", [grid, grid], grid, ["n", 3]))
    tensors = [tflite_writer.Tensor([2, 3], *grid, name=name) for name in "aby"]
    Path("add.tflite").write_bytes(tflite_writer.binary("ADD", *tensors))
    return tmp_path


def _tool(module):
    @pytest.fixture
    def tool(capsys, monkeypatch):
        def run(*arguments, stdin=b""):
            data = stdin.encode() if isinstance(stdin, str) else stdin
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
            return Outcome(module.main(arguments), *capsys.readouterr())

        return run

    return tool


qopt, qrun, qdiff = map(_tool, [qopt_module, qrun_module, qdiff_module])
