"""Every tensor of one run, as an .npz file or as hex files for a hardware test bench."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qdialect.api import reporting_os_errors
from qdialect.divergence.layers import layers_of
from qdialect.divergence.plans import Side
from qdialect.ir import dtypes, program, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.tools.common import array_files, cli

INDEX = "index.json"


class Entry(NamedTuple):
    name: str
    role: str
    """`input`, `constant` or `output`."""
    operator: int | None
    array: Array


def record(module: ModuleOp, inputs: Sequence[Array]) -> list[Entry]:
    """The inputs, then each layer's constants and output, as the evaluator computes them."""
    side = Side(module, None)
    names = program.input_names(side.function)
    entries = [Entry(name, "input", None, array) for name, array in zip(names, inputs)]
    for layer, output in zip(side.layers, side.tensors(inputs)):
        entries += (Entry(n, "constant", layer.operator, a) for n, a in layer.constants.items())
        entries.append(Entry(layer.name, "output", layer.operator, output))
    return entries


def write_npz(path: str, entries: Sequence[Entry]) -> None:
    cli.write(path, array_files.to_npz([e.name for e in entries], [e.array for e in entries]))


def read_npz(path: str, module: ModuleOp, runs: int) -> list[dict[str, Array]]:
    """The tensors of each run. All but constants may have one more axis in front, for the run."""
    function = program.entry_function(module)
    layers = layers_of(function)
    values = [*function.body.block.args, *(layer.output for layer in layers)]
    names = [*program.input_names(function), *(layer.name for layer in layers)]
    constants = [name for layer in layers for name in layer.constants]
    tensors = array_files.read_named(path, [*names, *constants])
    stacked = {
        name
        for name, value in zip(names, values)
        if name in tensors and tensors[name].ndim == len(types.shape_of(value.type)) + 1
    }
    counts = {len(tensors[name]) for name in stacked} or {1}
    if counts != {runs}:
        held = " or ".join(map(str, sorted(counts)))
        raise Error(f"{path}: its shapes stand for {held} set(s) of inputs, but there are {runs}")
    return [
        {name: array[run] if name in stacked else array for name, array in tensors.items()}
        for run in range(runs)
    ]


def write_hex(path: str, entries: Sequence[Entry]) -> None:
    """Makes the folder `path`, or replaces an earlier dump there, whole or not at all."""
    target = Path(path).resolve()
    with reporting_os_errors(path):
        if target.exists() and {file.name for file in target.iterdir()} - _dumped_files(target):
            raise Error(f"{path}: holds files that are not from a dump; give a folder of its own")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".qdialect-") as folder:
            draft = Path(folder, "draft")
            draft.mkdir()
            _fill(draft, entries)
            if target.exists():
                target.rename(Path(folder, "old"))
            draft.rename(target)


def _dumped_files(folder: Path) -> set[str]:
    try:
        return {INDEX, *(entry["file"] for entry in json.loads((folder / INDEX).read_bytes()))}
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return set()


def _fill(folder: Path, entries: Sequence[Entry]) -> None:
    index = []
    for number, (name, role, operator, array) in enumerate(entries):
        # The number keeps names apart, also on a file system that ignores case.
        file = f"{number:04}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[-60:].strip('_')}.hex"
        (folder / file).write_bytes(_hex(array))
        place = {"file": file, "name": name, "role": role, "operator": operator}
        bits = dtypes.bits(array.dtype)
        index.append(place | {"dtype": str(array.dtype), "bits": bits, "shape": array.shape})
    (folder / INDEX).write_text("[\n" + ",\n".join(map(json.dumps, index)) + "\n]\n")


def _hex(array: Array) -> bytes:
    """The bits of each element on a line, in row-major order."""
    bits = dtypes.bits(array.dtype)
    mask, line = (1 << bits) - 1, f"%0{-(-bits // 4)}x\n".encode()
    return b"".join(
        line % (word & mask) for word in array.ravel().view(f"u{array.itemsize}").tolist()
    )
