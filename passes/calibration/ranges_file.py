"""The JSON file that carries calibrated ranges from `qrun --calibrate` to `q-quantize`."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from qdialect.errors import Error
from qdialect.passes.calibration.histogram import Range

_FORMAT, _VERSION = "qdialect-ranges", 1
_LARGEST = float(np.finfo(np.float32).max)


def to_json(ranges: Mapping[str, Range]) -> str:
    """One tensor to a line, for people who edit or compare these files."""
    rows = ",\n".join(f"    {json.dumps(name)}: {json.dumps(r)}" for name, r in ranges.items())
    header = f'  "format": "{_FORMAT}",\n  "version": {_VERSION},\n'
    return f'{{\n{header}  "ranges": {{\n{rows}\n  }}\n}}\n'


def read_ranges(path: str, names: Collection[str]) -> dict[str, Range]:
    """The ranges in a file, which must be those of the tensors `names`."""
    try:
        return _checked(json.loads(Path(path).read_text(encoding="utf-8-sig")), names)
    except OSError as error:
        raise Error(f"{path}: {error.strerror or error}") from None
    except Error as error:
        raise Error(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path}: not valid JSON: {error}") from None


def _checked(content: object, names: Collection[str]) -> dict[str, Range]:
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise Error("not a ranges file, such as qrun --calibrate writes")
    if (version := content.get("version")) != _VERSION:
        raise Error(f"the file has version {version!r}, and this qdialect reads {_VERSION}")
    if not isinstance(ranges := content.get("ranges"), dict):
        raise Error('"ranges" must be an object with [low, high] for each tensor')
    for name in names:
        if name not in ranges:
            raise Error(f"no range for tensor {name!r}; was it calibrated on another program?")
    for name, ends in ranges.items():
        if name not in names:
            raise Error(f"the program has no tensor {name!r}; was it calibrated on another one?")
        is_pair = isinstance(ends, list) and [type(e) in (int, float) for e in ends] == [True] * 2
        if not is_pair or not -_LARGEST <= ends[0] <= ends[1] <= _LARGEST:
            raise Error(f"the range of {name!r} must be a finite [low, high], not {ends!r}")
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
