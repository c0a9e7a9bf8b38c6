"""Appends TOSA ops to a block."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    LocationAttr,
    UnknownLoc,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, SSAValue

from qdialect.ir import types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.tosa import dense
from qdialect.tosa.attributes import ShapeType
from qdialect.tosa.ops import OPS


class Inexpressible(Error):
    """TOSA has no way to the same bits. The message ends the sentence "cannot, as ..."."""


class Emitter:
    def __init__(self) -> None:
        self.block = Block()
        self.location: LocationAttr = UnknownLoc()
        """Of the op that is being exported."""
        self._constants: dict[Attribute, SSAValue] = {}

    def op(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Any
    ) -> SSAValue:
        op = OPS[f"tosa.{name}"].create(
            operands=operands,
            result_types=[type],
            properties={key: _attribute(value) for key, value in properties.items()},
            location=self.location,
        )
        self.block.add_op(op)
        return op.results[0]

    def constant(self, array: Array | Sequence[int], element: Attribute) -> SSAValue:
        values = dense.to_attribute(np.asarray(array), element)
        if values not in self._constants:
            is_shape = isinstance(element, IndexType)
            type = ShapeType.of_rank(len(array)) if is_shape else values.type
            name = "const_shape" if is_shape else "const"
            self._constants[values] = self.op(name, [], type, values=values)
        return self._constants[values]

    def shape(self, sizes: types.Shape | Sequence[int]) -> SSAValue:
        """A `!tosa.shape`, in which a `?` is -1."""
        return self.constant([-1 if size is None else size for size in sizes], IndexType())


def _attribute(value: Any) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if isinstance(value, bool):
        return BoolAttr.from_bool(value)
    if isinstance(value, int):
        return IntegerAttr(value, i32)
    return DenseArrayBase.from_list(i64, list(value))
