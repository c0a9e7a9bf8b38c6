"""Matches tensors that were recorded elsewhere to a program's, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from qdialect.divergence.layers import Layer
from qdialect.ir import dtypes, program, signature
from qdialect.ir.differences import differing
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error


@dataclass(frozen=True)
class Recording:
    """What was recorded for one set of inputs."""

    outputs: dict[int, Array]
    """By the number of the layer."""
    wrong_constants: tuple[str, ...]
    unknown: tuple[str, ...]


def match(
    function: FuncOp, layers: Sequence[Layer], tensors: Mapping[str, Array], inputs: Sequence[Array]
) -> Recording:
    given = dict(zip(program.input_names(function), inputs))
    constants = {name: array for layer in layers for name, array in layer.constants.items()}
    outputs = {}
    for number, layer in enumerate(layers):
        if layer.name in tensors:
            info = signature.TensorInfo.of(layer.name, layer.output.type)
            outputs[number] = _checked(info, tensors[layer.name])
    if not outputs:
        raise Error(
            f"the dump has no tensor that the program computes: it has {_some(list(tensors))}, "
            f"and the program has {_some([layer.name for layer in layers])}"
        )
    if wrong := _unequal(given, tensors):
        raise Error(f"the dump was recorded for other values of the input {wrong[0]!r}")
    names = {layer.name for layer in layers}
    known = {*given, *program.state_names(function), *constants, *names}
    # A dump may also hold a layer's operands by role, as LAYER/ROLE.
    unknown = tuple(n for n in tensors if n not in known and n.rpartition("/")[0] not in names)
    return Recording(outputs, _unequal(constants, tensors), unknown)


def _some(names: Sequence[str]) -> str:
    return ", ".join([*map(repr, names[:3]), *(["..."] if names[3:] else [])]) or "none"


def _unequal(ours: Mapping[str, Array], tensors: Mapping[str, Array]) -> tuple[str, ...]:
    infos = (signature.TensorInfo(name, a.shape, a.dtype, None, None) for name, a in ours.items())
    return tuple(
        info.name
        for info in infos
        if info.name in tensors
        and differing(ours[info.name], _checked(info, tensors[info.name])).any()
    )


def _checked(info: signature.TensorInfo, recorded: Array) -> Array:
    """`recorded` in the tensor's own type. A file holds the types of ml_dtypes in a wider one."""
    array = np.asarray(recorded)
    wide = dtypes.widened(np.empty(0, info.dtype)).dtype
    if array.dtype != info.dtype and array.dtype.newbyteorder("=") == wide:
        array = array.astype(wide)
        if differing(array, narrow := array.astype(info.dtype)).any():
            raise Error(f"the dump's {info.name!r} has values that are not values of {info.dtype}")
        array = narrow
    signature.check_array(info, array, "the dump's")
    return array
