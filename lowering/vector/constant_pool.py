"""The constant data of a lowered module, and the machine type of each element type."""

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    f32,
    f64,
)
from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.lowering.vector.emitter import buffer_type

ALIGNMENT = 64
"""Of constants and of the arena's buffers: a cache line, and the widest vector."""

SLACK = 64
"""Readable elements after each temporary and each packed constant, for loads that overshoot."""


def carrier(dtype: DType) -> IntegerType | AnyFloat:
    """What memory holds an element as. Only f32 and f64 are not just their bits."""
    if dtype in (dtypes.F32, dtypes.F64):
        return f32 if dtype == dtypes.F32 else f64
    return IntegerType(8 * dtype.itemsize)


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
        key = element, data = carrier(array.dtype), array.tobytes()
        if key not in self._known:
            value = DenseIntOrFPElementsAttr(TensorType(element, [array.size]), BytesAttr(data))
            name, type = StringAttr(self.unique_name("constant")), buffer_type(element, array.size)
            stored = memref.GlobalOp.get(
                name, type, value, constant=UnitAttr(), alignment=ALIGNMENT
            )
            self._module.body.block.add_op(stored)
            self._known[key] = stored
        return self._known[key]
