"""TOSA's element types and `dense` attributes, as numpy holds them."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array, DType

I48 = IntegerType(48)
"""The type of sums of 16-bit codes. The q dialect and numpy hold it in an i64."""


def q_element(element: Attribute) -> Attribute:
    """The element type of the q dialect that holds values of TOSA's `element`."""
    if element in (I48, IndexType()):
        return dtypes.to_type(dtypes.I64)
    if isinstance(element, IntegerType) and element.signedness.data == Signedness.SIGNED:
        return q_element(IntegerType(element.bitwidth))
    return element


def dtype_of(element: Attribute) -> DType:
    return types.dtype_of(q_element(element))


def to_array(attribute: DenseIntOrFPElementsAttr) -> Array:
    dtype = dtype_of(attribute.get_element_type())
    # xDSL gives an i1 or an i4 a whole byte, filled with its sign.
    stored = dtypes.I8 if dtypes.bits(dtype) < 8 else dtype
    return np.frombuffer(attribute.data.data, stored).astype(dtype).reshape(attribute.get_shape())


def to_attribute(array: Array, element: Attribute) -> DenseIntOrFPElementsAttr:
    stored = array.astype(dtype_of(element))
    if dtypes.bits(stored.dtype) < 8:
        stored = stored.astype(dtypes.I8) * (-1 if stored.dtype == dtypes.BOOL else 1)
    type: TensorType[Any] = TensorType(element, array.shape)
    return DenseIntOrFPElementsAttr(type, BytesAttr(stored.tobytes()))
