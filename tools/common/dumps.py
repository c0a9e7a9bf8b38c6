"""Every tensor of some runs, as an .npz file or as hex files for a hardware test bench."""

import json
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qdialect import array_files
from qdialect.divergence.operands import operands_of
from qdialect.divergence.plans import Side
from qdialect.files import reporting_os_errors
from qdialect.ir import dtypes, program, signature
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.state import initial_states
from qdialect.tools.common import cli
from qdialect.tools.common.tensor_keys import TensorKeys

INDEX, LAYERS = "index.json", "layers.json"


class Entry(NamedTuple):
    name: str
    role: str
    """`input`, `state`, `constant`, `output`, or the role of an operand."""
    operator: int | None
    array: Array
    varies: bool = False
    """Whether it has a value for each run."""


class Dump(NamedTuple):
    entries: list[Entry]
    layers: list[dict[str, Any]]
    """For each layer: its operator, its kind, and the names of its entries by role."""

    def of_operators(self, wanted: Collection[int]) -> "Dump":
        """The inputs and the state, and the layers of just these operators."""
        if missing := set(wanted) - {entry.operator for entry in self.entries}:
            raise Error(f"the program has no layer {min(missing)}; `qdiff` lists them")
        entries = [entry for entry in self.entries if entry.operator in (None, *wanted)]
        return Dump(entries, [layer for layer in self.layers if layer["operator"] in wanted])


def record(module: ModuleOp, inputs: Sequence[Array]) -> list[Entry]:
    return record_sets(module, [inputs], with_operands=False).entries


def record_sets(
    module: ModuleOp, input_sets: Sequence[Sequence[Array]], *, with_operands: bool
) -> Dump:
    """The inputs, then each layer's constants and output, as the evaluator computes them."""
    side, state = Side(module, None), list[Array]()
    runs = [_record_run(side, inputs, state, with_operands) for inputs in input_sets]
    entries = [
        first._replace(array=array_files.stacked([entry.array for entry in (first, *later)]))
        if first.varies
        else first
        for first, *later in zip(*(run.entries for run in runs))
    ]
    return Dump(entries, runs[0].layers)


def _record_run(
    side: Side, inputs: Sequence[Array], state: list[Array], with_operands: bool
) -> Dump:
    function = side.function
    arguments = (
        ("input", program.input_names(function), inputs),
        ("state", program.state_names(function), state or initial_states(function)),
    )
    entries = [Entry(n, role, None, a, True) for role, *named in arguments for n, a in zip(*named)]
    layers = []
    for number, (given, output) in enumerate(side.run(inputs, state)):
        layer = side.layers[number]
        entries += (Entry(n, "constant", layer.operator, a) for n, a in layer.constants.items())
        if with_operands:
            operands = operands_of(layer, side.plan(number, given), given)
            names = {role: f"{layer.name}/{role}" for role in operands}
            entries += (Entry(names[r], r, layer.operator, *found) for r, found in operands.items())
            roles = names | {"output": layer.name}
            layers.append({"operator": layer.operator, "kind": layer.kind, "operands": roles})
        entries.append(Entry(layer.name, "output", layer.operator, output, True))
    return Dump(entries, layers)


def write_npz(path: str, entries: Sequence[Entry]) -> None:
    cli.write(path, array_files.to_npz([e.name for e in entries], [e.array for e in entries]))


def by_run(
    path: str, arrays: Mapping[str, Array], keys: TensorKeys, runs: int
) -> list[dict[str, Array]]:
    """The tensors of each run. All but constants may have one more axis in front, for the run."""
    outputs = (signature.TensorInfo.of(layer.name, layer.output.type) for layer in keys.layers)
    infos = {info.name: info for info in (*signature.inputs_of(keys.function), *outputs)}
    constants = [name for layer in keys.layers for name in layer.constants]
    tensors = {}
    for key, array in array_files.restored(arrays, [*infos, *constants]).items():
        name = keys.name_for(key)
        tensors[name] = array_files.fitted(array, infos[name]) if name in infos else array
    stacked = {n for n in infos.keys() & tensors if tensors[n].ndim == len(infos[n].shape) + 1}
    counts = {len(tensors[name]) for name in stacked} or {1}
    if counts != {runs}:
        held = " or ".join(map(str, sorted(counts)))
        raise Error(f"{path}: its shapes stand for {held} set(s) of inputs, but there are {runs}")
    return [
        {name: array[run] if name in stacked else array for name, array in tensors.items()}
        for run in range(runs)
    ]


def write_hex(
    path: str, entries: Sequence[Entry], layers: Sequence[Mapping[str, Any]] = ()
) -> None:
    """Makes the folder `path`, or replaces an earlier dump there, whole or not at all."""
    target = Path(path).resolve()
    with reporting_os_errors(path):
        if target.exists() and {file.name for file in target.iterdir()} - _dumped_files(target):
            raise Error(f"{path}: holds files that are not from a dump; give a folder of its own")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".qdialect-") as folder:
            draft = Path(folder, "draft")
            draft.mkdir()
            _fill(draft, entries, layers)
            if target.exists():
                target.rename(Path(folder, "old"))
            draft.rename(target)


def _dumped_files(folder: Path) -> set[str]:
    try:
        return {
            INDEX,
            LAYERS,
            *(entry["file"] for entry in json.loads((folder / INDEX).read_bytes())),
        }
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return set()


def _fill(folder: Path, entries: Sequence[Entry], layers: Sequence[Mapping[str, Any]]) -> None:
    index = []
    values = {e.name: e.array.item() for e in entries if e.array.dtype.kind == "U"}
    for number, entry in enumerate(e for e in entries if e.name not in values):
        name, array = entry.name, entry.array
        stem = f"op{entry.operator}_{entry.role}" if layers and entry.operator is not None else name
        # The number keeps names apart, also on a file system that ignores case.
        values[name] = f"{number:04}_{re.sub(r'[^A-Za-z0-9]+', '_', stem)[-60:].strip('_')}.hex"
        (folder / values[name]).write_bytes(_hex(array))
        place = {"file": values[name], "name": name, "role": entry.role, "operator": entry.operator}
        form = {"dtype": str(array.dtype), "bits": dtypes.bits(array.dtype), "shape": array.shape}
        index.append(place | form | {"varies": entry.varies})
    _write_json(folder / INDEX, index)
    if layers:
        files = ({role: values[name] for role, name in row["operands"].items()} for row in layers)
        _write_json(folder / LAYERS, [{**row, "operands": f} for row, f in zip(layers, files)])


def _write_json(path: Path, rows: Sequence[object]) -> None:
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def _hex(array: Array) -> bytes:
    """The bits of each element on a line, in row-major order."""
    bits = dtypes.bits(array.dtype)
    mask, line = (1 << bits) - 1, f"%0{ceil_div(bits, 4)}x\n".encode()
    return b"".join(
        line % (word & mask) for word in array.ravel().view(f"u{array.itemsize}").tolist()
    )
