"""The JSON file that carries calibrated ranges from `qrun --calibrate` to `q-quantize`."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from qdialect.files import read_bytes
from qdialect.ir.errors import Error
from qdialect.passes.quantize.calibration.histogram import Range

_FORMAT = "qdialect-ranges"
_LARGEST = float(np.finfo(np.float32).max)


class RangesFile(NamedTuple):
    """The content of a file. Tensors go by their names."""

    ranges: Mapping[str, Range]
    keep_float: Mapping[str, str]
    """For each tensor whose op must stay in float, the reason."""


def to_json(content: RangesFile) -> str:
    """One tensor to a line, for people who edit or compare these files."""

    def table(entries: Mapping[str, Any]) -> str:
        rows = (f"    {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
        return "{\n" + ",\n".join(rows) + "\n  }"

    # A reader of version 1 would overlook `keep_float`, so only a file with it has version 2.
    fields = {"format": f'"{_FORMAT}"', "version": "2" if content.keep_float else "1"}
    fields |= {key: table(entries) for key, entries in content._asdict().items() if entries}
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in fields.items()) + "\n}\n"


def read_json(path: str) -> object:
    data = read_bytes(path)
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Error(f"{path}: not valid JSON: {error}") from None


def read_ranges(path: str, names: Collection[str]) -> RangesFile:
    """The content of a file, which must have the ranges of the tensors `names`."""
    content = read_json(path)
    try:
        return _checked(content, names)
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _checked(content: object, names: Collection[str]) -> RangesFile:
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise Error("not a ranges file, such as qrun --calibrate writes")
    if (version := content.get("version")) not in (1, 2):
        raise Error(f"the file has version {version!r}, and this qdialect reads 1 and 2")
    reasons = content.get("keep_float", {} if version == 1 else None)
    if not isinstance(reasons, dict) or not all(isinstance(r, str) for r in reasons.values()):
        raise Error('version 2 has "keep_float", an object with a reason for each tensor in it')
    if not isinstance(ranges := content.get("ranges"), dict):
        raise Error('"ranges" must be an object with [low, high] for each tensor')
    for name in names:
        if name not in ranges:
            raise Error(f"no range for tensor {name!r}; was it calibrated on another program?")
    for name in (*ranges, *reasons):
        if name not in names:
            raise Error(f"the program has no tensor {name!r}; was it calibrated on another one?")
    for name, ends in ranges.items():
        is_pair = isinstance(ends, list) and [type(e) in (int, float) for e in ends] == [True] * 2
        if not is_pair or not -_LARGEST <= ends[0] <= ends[1] <= _LARGEST:
            raise Error(f"the range of {name!r} must be a finite [low, high], not {ends!r}")
    return RangesFile({name: (float(a), float(b)) for name, (a, b) in ranges.items()}, reasons)
