"""The constant data of a lowered module."""

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute

from qdialect.ir.dtypes import Array
from qdialect.ir.xdsl_shortcuts import tensor_type
from qdialect.lowering.vector.memory import ALIGNMENT, buffer_type, machine_type

_PRIVATE_CONSTANT: dict[str, Attribute] = {
    "sym_visibility": StringAttr("private"),
    "constant": UnitAttr(),
    "alignment": IntegerAttr(ALIGNMENT, 64),
}


class ConstantPool:
    """Adds each distinct array to a module once, as a private `memref.global`."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._taken = {str(getattr(op.properties.get("sym_name"), "data", "")) for op in module.ops}
        self._known: dict[tuple[Attribute, bytes], memref.GlobalOp] = {}

    def unique_name(self, stem: str) -> str:
        """A symbol name that nothing in the module has."""
        number = len(self._taken)
        while (name := f"{stem}_{number}") in self._taken:
            number += 1
        self._taken.add(name)
        return name

    def add(self, array: Array) -> memref.GlobalOp:
        array = array if array.size else np.zeros(1, array.dtype)
        key = element, data = machine_type(array.dtype), array.tobytes()
        if key not in self._known:
            value = DenseIntOrFPElementsAttr(tensor_type(element, [array.size]), BytesAttr(data))
            name, type = StringAttr(self.unique_name("constant")), buffer_type(element, array.size)
            properties = {"sym_name": name, "type": type, "initial_value": value}
            stored = memref.GlobalOp.create(properties=properties | _PRIVATE_CONSTANT)
            self._module.body.block.add_op(stored)
            self._known[key] = stored
        return self._known[key]
