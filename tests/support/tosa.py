"""TOSA's conformance cases and converted models, and the tools that judge a TOSA program."""

import functools
import io
import re
import zipfile

import numpy as np

import qdialect as qd
from qdialect.passes.tosa.importing import import_tosa
from support.data import data_path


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
    module = qd.parse(text, filename="case.mlir")
    import_tosa(module)
    return module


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
