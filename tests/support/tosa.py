"""TOSA's conformance cases and converted models, and the tools that judge a TOSA program."""

import functools
import io
import os
import random
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from support.data import IS_SWEEP, data_path


@functools.cache
def archive(name):
    """For each case in tosa/NAME.zip: its text, and its arrays by name."""
    with zipfile.ZipFile(data_path(f"tosa/{name}.zip")) as files:
        stems = sorted(n.removesuffix(".mlir") for n in files.namelist() if n.endswith(".mlir"))
        return {
            stem.rpartition("/")[2]: (
                files.read(f"{stem}.mlir").decode(),
                dict(np.load(io.BytesIO(files.read(f"{stem}.npz")))),
            )
            for stem in stems
        }


def numbered(arrays, stem):
    return [arrays[f"{stem}{i}"] for i in range(sum(name.startswith(stem) for name in arrays))]


def imported(text):
    return qd.run_passes(qd.parse(text, filename="case.mlir"), "tosa-to-q")


def conformance_cases(count):
    """The names of a seeded sample of the cases, or of all with QDIALECT_ALL_CASES."""
    names = list(archive("conformance"))
    return names if IS_SWEEP else random.Random(0).sample(names, count)


def as_inputs(module, arrays):
    """The archive stores an i4 in a byte."""
    infos = signature.inputs_of(program.entry_function(module))
    return [array.astype(info.dtype) for array, info in zip(arrays, infos, strict=True)]


def mlir_opt(text, *flags):
    """What upstream's tool prints. Without it the test skips, but in CI it fails."""
    if not shutil.which("mlir-opt-22"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs mlir-opt-22")
    done = subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:1000]
    return done.stdout


_CONSTANT = re.compile(r' *(%\w+) = "tosa.const"\(\).* -> (tensor<\w+>)\n')


def with_constants_as_arguments(text):
    """The program with an argument for each `tosa.const`, and the arrays to pass for them."""
    found = list(_CONSTANT.finditer(text))
    if not found:
        return text, []
    names, types = (", ".join(match[part] for match in found) for part in (1, 2))
    lines = "".join(match[0] for match in found)
    values = qd.evaluate(
        imported(f"func.func @main() -> ({types}) {{{lines}return {names} : {types}}}")
    )
    added = ", ".join(f"{match[1]}: {match[2]}" for match in found)
    opened = re.sub(
        r"@main\(([^)]*)\)",
        lambda match: f"@main({', '.join(filter(None, [match[1], added]))})",
        _CONSTANT.sub("", text),
    )
    return opened, list(values) if len(found) > 1 else [values]


def run_reference_model(text, inputs, folder):
    """The first result of Arm's reference model, whose programs TOSA_TOOLS has the folder of.

    tosa-tools pins numpy, so it needs an environment of its own.
    """
    if not (tools := os.environ.get("TOSA_TOOLS")):
        pytest.skip("needs tosa-tools: set TOSA_TOOLS to the folder of its programs")

    def run(program, *arguments):
        # On an illegal graph the model starts a debugger, which would wait for input.
        command = [os.path.join(tools, program), *arguments]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        said = (done.stdout + done.stderr).decode()
        assert done.returncode == 0 and "UNPREDICTABLE" not in said.upper(), said[:1000]

    flags = ["--tosa-convert-integer-type-to-signless", "--mlir-print-op-generic"]
    (folder / "generic.mlir").write_text(mlir_opt(text, *flags))
    target = "specification_version=1.0 profiles=pro_int extensions=doubleround,int16"
    run("tosa-opt", "generic.mlir", f"--tosa-attach-target={target}", "-o", "new.mlir")
    run("tosa-translate", "--serialize", "new.mlir", "-o", "model.tosa")
    for index, array in enumerate(inputs):
        signless = array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array
        np.save(folder / f"x{index}.npy", signless)
    names, files = (
        ",".join(form.format(i) for i in range(len(inputs))) for form in ("TosaInput_{}", "x{}.npy")
    )
    run(
        "tosa_reference_model",
        *("--tosa_file", "model.tosa", "--ifm_name", names, "--ifm_file", files),
        *("--ofm_name", "TosaOutput_0", "--ofm_file", "y.npy"),
        *("--output_dir", ".", "--flatbuffer_dir", "."),
    )
    return np.load(folder / "y.npy")
