"""The calibration inputs."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program, signature
from qdialect.ir.dtypes import FLOATS, Array
from qdialect.ir.errors import Error

InputSets: TypeAlias = Sequence[Sequence[Array]]
"""For each run of the program, an array for each of its inputs."""


def checked_sets(module: ModuleOp, calibration: Iterable[Any]) -> InputSets:
    """Each set of inputs, given in order or by name, as arrays that fit the program.

    A lone array is a set of one. The sets come sorted by content, so their order has no say.
    """
    infos = signature.inputs_of(program.entry_function(module))
    if not isinstance(calibration, Iterable) or isinstance(calibration, Mapping):
        raise Error("calibration must be a list, with a tuple or a dict for each set of inputs")
    sets = []
    for index, given in enumerate(calibration):
        try:
            sets.append(signature.checked_inputs(infos, _in_order(given, infos)))
            for info, array in zip(infos, sets[-1]):
                if info.dtype in FLOATS and not np.isfinite(array).all():
                    raise Error(f"input {info.name!r} holds NaN or infinity")
        except Error as error:
            raise Error(f"calibration set {index}: {error}") from None
    return sorted(sets, key=_digest)


def require_data(sets: InputSets) -> None:
    if not any(array.size for arrays in sets for array in arrays):
        raise Error("calibration is empty; give at least one set of inputs")


def _digest(inputs: Sequence[Array]) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in inputs)).digest()


def _in_order(given: Any, infos: Sequence[signature.TensorInfo]) -> Sequence[Any]:
    if not isinstance(given, Mapping):
        return given if isinstance(given, tuple | list) else [given]
    # Other entries, such as a data loader's labels, are ignored.
    if missing := [repr(info.name) for info in infos if info.name not in given]:
        raise Error(f"no array named {', '.join(missing)}; it has {', '.join(map(repr, given))}")
    return [given[info.name] for info in infos]
