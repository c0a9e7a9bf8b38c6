"""Lets xDSL's interpreter run q ops."""

from typing import Any, Self

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, impl, register_impls
from xdsl.interpreters.shaped_array import ShapedArray
from xdsl.ir import Operation, SSAValue

from qdialect.ir import signature
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import dtype_of
from qdialect.ops.base import OPS, TensorOp
from qdialect.ops.fused import FusedOp


class QFunctions(InterpreterFunctions):
    """For `Interpreter.register_implementations`. It has every op that is registered by now.

    Results are numpy arrays of the storage types. Operands may also be lists or `ShapedArray`s.
    """

    def __new__(cls) -> Self:
        # xDSL looks for one method for each op class, and a user may have added some.
        op_classes: list[type[Operation]] = [*OPS.values(), FusedOp]
        methods = {op.name: impl(op)(_run) for op in op_classes}
        complete: type[Self] = register_impls(type(cls.__name__, (cls,), methods))
        return super().__new__(complete)


def _run(
    functions: QFunctions, interpreter: Interpreter, op: Any, operands: tuple[Any, ...]
) -> tuple[Array, ...]:
    assert isinstance(op, TensorOp | FusedOp)
    try:
        arrays = list(map(_as_array, op.operands, operands))
        op.result_shapes([array.shape for array in arrays])  # Raises if `?` sizes disagree.
        return tuple(np.array(result) for result in op.compute(arrays))
    except Error as error:
        raise error_at(op, error) from None


def _as_array(value: SSAValue, given: Any) -> Array:
    if isinstance(given, ShapedArray):
        given = np.array(given.data).astype(dtype_of(value.type)).reshape(given.shape)
    info = signature.TensorInfo.of(value.name_hint or "operand", value.type)
    return signature.checked_inputs([info], [given])[0]
