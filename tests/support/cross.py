"""Runs lowered code on an image of its memory, here under qemu for another architecture."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from qdialect.ir import program, signature
from qdialect.ir.errors import OpenSizeError
from qdialect.ir.extents import evaluate
from qdialect.lowering.llvm.codegen import to_object
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from qdialect.lowering.vector.memory import ALIGNMENT
from qdialect.passes.specialize import specialize

ENTRY = "entry"

# By architecture: the C compiler, qemu, and qemu's model for each CPU that has to be exact.
# An instruction that the model lacks ends the run. Other CPUs get all that qemu can do.
TOOLS = {
    "aarch64": (
        "aarch64-linux-gnu-gcc",
        "qemu-aarch64",
        {
            "generic": "cortex-a53",
            "cortex-a53": "cortex-a53",
            "neoverse-n1": "neoverse-n1",
            "": "max",
        },
    ),
    "riscv64": ("riscv64-linux-gnu-gcc", "qemu-riscv64", {"": "rv64"}),
}

MAIN = """
#include <stdio.h>
int {entry}({parameters});
static _Alignas({alignment}) char memory[{size}];
int main(void) {{
  if (!fread(memory, sizeof memory, 1, stdin)) return 2;
  int status = {entry}({arguments});
  return fwrite(memory, sizeof memory, 1, stdout) ? status : 2;
}}
"""


def require_tools(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {' and '.join(missing)}; .ci/run lists the packages")


def call_cross(module, target, memory, offsets, sizes):
    """Calls the module's entry on places in `memory`, then `sizes`. It must return 0."""
    compiler, qemu, models = TOOLS[target.architecture.name]
    require_tools(compiler, qemu)
    main = MAIN.format(
        entry=ENTRY,
        alignment=ALIGNMENT,
        size=memory.size,
        parameters=", ".join(["void *"] * len(offsets) + ["long"] * len(sizes)),
        arguments=", ".join([*(f"memory + {offset}" for offset in offsets), *map(str, sizes)]),
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.c").write_text(main)
        Path(folder, "code.o").write_bytes(to_object(module, target))
        output_of([compiler, "-static", "-s", "main.c", "code.o", "-o", "main"], folder)
        command = [qemu, "-cpu", models.get(target.cpu, models[""]), "./main"]
        memory[:] = np.frombuffer(output_of(command, folder, memory.tobytes()), np.uint8)


def output_of(command, folder, given=b""):
    run = subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=120)
    assert not run.returncode, f"{command[0]} ended with {run.returncode}: {run.stderr.decode()}"
    return run.stdout


def run_lowered(call, module, target, inputs, outputs, sizes=()):
    """The arrays for `outputs`, pairs of shape and dtype. No other byte may change."""
    lengths = [array.nbytes for array in inputs]
    lengths += [int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in outputs]
    gap = 4 * ALIGNMENT
    rooms = [-(-length // ALIGNMENT) * ALIGNMENT + gap for length in lengths]
    *offsets, end = np.cumsum([gap, *rooms]).tolist()
    places = [slice(offset, offset + length) for offset, length in zip(offsets, lengths)]
    spare = np.full(end + ALIGNMENT, 0xA5, np.uint8)
    memory = spare[-spare.ctypes.data % ALIGNMENT :][:end]
    for place, array in zip(places, inputs):
        memory[place] = np.frombuffer(array.tobytes(), np.uint8)
    before = memory.copy()
    call(module, target, memory, offsets, sizes)
    results = []
    for place, (shape, dtype) in zip(places[len(inputs) :], outputs):
        before[place] = memory[place]
        results.append(memory[place].view(dtype).reshape(shape))
    assert np.array_equal(memory, before), "the code wrote outside its outputs"
    return results


def run_program(call, module, target, inputs):
    """A tuple with the program's results. As in the JIT, `?` stays open wherever it can."""
    module = module.clone()
    function = program.entry_function(module)
    function.sym_name = type(function.sym_name)(ENTRY)
    inputs = signature.checked_inputs(signature.inputs_of(function), inputs)
    try:
        [lowered] = to_vector(general := module.clone(), target)
        module = general
    except OpenSizeError:
        specialize(function, [array.shape for array in inputs])
        [lowered] = to_vector(module, target)
    face = lowered.interface
    sizes = {name: inputs[i].shape[axis] for name, (i, axis) in face.open_axes.items()}
    outputs = [(port.shape, port.dtype) for port in face.outputs] + [
        ((face.arena_bytes,), np.uint8)
    ]
    outputs = [(tuple(evaluate(n, sizes.get) for n in shape), dtype) for shape, dtype in outputs]
    return tuple(run_lowered(call, module, target, inputs, outputs, list(sizes.values()))[:-1])


def run_cross(module, inputs, triple, cpu):
    return run_program(call_cross, module, find_target(cpu, triple), inputs)
