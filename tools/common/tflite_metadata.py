"""What a .tflite file may carry for applications: labels, and how to normalize a picture.

Neither is needed to run the model, so metadata that is damaged counts as absent.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from qdialect import api
from qdialect.ir.errors import Error
from qdialect.tools.common.images import Normalization

_MAX_LABEL_BYTES = 1 << 24

# The slots of the fields that lead from TensorFlow Lite's ModelMetadata to NormalizationOptions.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS = 3, 2, 4
_KIND, _OPTIONS, _MEAN, _STD = 0, 1, 0, 1
_NORMALIZATION = 1


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.rstrip().splitlines()]


def label_lists(path: str) -> Iterator[list[str]]:
    """The text files in the zip archive that is appended to the model."""
    damage = zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError
    with suppress(*damage), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size <= _MAX_LABEL_BYTES:
                yield lines_of(archive.read(member).decode("utf-8-sig", "replace"))


def stated_normalization(path: str, position: int) -> Normalization | None:
    """For the input at this position."""
    if api.format_of(path) != "tflite":
        return None
    from flatbuffers import number_types, table

    from qdialect.frontends import graph
    from qdialect.frontends.messages import reading
    from qdialect.frontends.tflite.flatbuffer import Table, decoding
    from qdialect.frontends.tflite.tensors import buffer_contents

    def field(parent: Any, slot: int) -> int:
        if not (offset := parent.Offset(4 + 2 * slot)):
            raise Error("the field is absent")
        return int(offset)

    def children(parent: Any, slot: int) -> Iterator[Any]:
        start, count = parent.Vector(field(parent, slot)), parent.VectorLen(field(parent, slot))
        return (table.Table(parent.Bytes, parent.Indirect(start + 4 * n)) for n in range(count))

    with suppress(Error, StopIteration), reading(Path(path)), decoding():
        contents = graph.read_bytes(Path(path))
        model = Table.root("Model", contents)
        index = next(m["buffer"] for m in model["metadata"] if m["name"] == "TFLITE_METADATA")
        data = buffer_contents(model.values("buffers")[index], contents).tobytes()
        root = table.Table(data, table.Table(data, 0).Indirect(0))
        inputs = children(next(children(root, _SUBGRAPHS)), _INPUTS)
        for unit in children(next(islice(inputs, position, None)), _PROCESS_UNITS):
            if data[unit.Pos + field(unit, _KIND)] == _NORMALIZATION:
                options = table.Table(data, unit.Indirect(unit.Pos + field(unit, _OPTIONS)))
                mean, std = (
                    options.GetVectorAsNumpy(
                        number_types.Float32Flags, field(options, slot)
                    ).tolist()
                    for slot in (_MEAN, _STD)
                )
                if all(map(math.isfinite, mean + std)) and all(std):
                    return Normalization(tuple(mean), tuple(std))
    return None
