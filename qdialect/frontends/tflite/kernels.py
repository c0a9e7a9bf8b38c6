"""Refuses tensors that no kernel is written for.

The runtimes choose a kernel by the type of one tensor, and often run it without a look at the
others. It then misreads their bytes, or takes their scale to be 0, and no formula gives its bits.
"""

from collections.abc import Collection

from qdialect.builder import Tensor
from qdialect.frontends.tflite.nodes import Operator
from qdialect.ir import dtypes
from qdialect.ir.dtypes import I4, I8, I16, I32, I64, U8, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantization_of

_FACTORS = {
    "CONV_2D": {(I8, I8), (I8, I4), (U8, U8), (I16, I8), (I16, I4)},
    "DEPTHWISE_CONV_2D": {(I8, I8), (I8, I4), (U8, U8), (I16, I8)},
    "FULLY_CONNECTED": {(I8, I8), (I8, I4), (U8, U8), (I16, I8), (I16, I4), (I16, I16)},
    "TRANSPOSE_CONV": {(I8, I8), (I8, I4), (U8, U8), (I16, I8), (I16, I4)},
    "BATCH_MATMUL": {(I8, I8), (U8, U8), (I16, I8), (I16, I16)},
}
"""The types of the input and of the weights."""


def check_not_hybrid(op: Operator, *inputs: Tensor) -> None:
    elements = [*(x.element for x in inputs), op.to]
    is_float = [dtype_of(element) in dtypes.FLOATS for element in elements]
    if any(is_float) and not all(is_float):
        raise Error("there is no kernel for this mix of float and quantized tensors")


def check_plain(op: Operator, *inputs: Tensor) -> None:
    if any(map(quantization_of, (*(x.element for x in inputs), op.to))):
        raise Error("quantized tensors are not supported")


def check_result_type(op: Operator, *inputs: Tensor, others: Collection[DType] = ()) -> None:
    """A quantized result has the type of an input, or one of the `others`."""
    result, allowed = dtype_of(op.to), {*(x.dtype for x in inputs), *others}
    if quantization_of(op.to) and quantization_of(inputs[0].element) and result not in allowed:
        raise Error(f"there is no kernel from {inputs[0].dtype} to {result}")


def check_one_scale(op: Operator, *inputs: Tensor) -> None:
    for element in (*(x.element for x in inputs), op.to):
        if (grid := quantization_of(element)) and not grid.is_per_tensor:
            raise Error(f"its kernel takes one scale for a tensor, not {len(grid.scales)}")


def check_activations(op: Operator, *inputs: Tensor, others: Collection[DType] = ()) -> None:
    check_result_type(op, *inputs, others=others)
    check_one_scale(op, *inputs)


def check_product(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> None:
    check_not_hybrid(op, x, w)
    source, weights, target = map(quantization_of, (x.element, w.element, op.to))
    if not (source and weights and target):
        return
    is_dense, is_matmul = op.name == "FULLY_CONNECTED", op.name == "BATCH_MATMUL"
    if (x.dtype, w.dtype) not in _FACTORS[op.name]:
        raise Error(f"there is no kernel for {x.dtype} inputs with {w.dtype} weights")
    check_result_type(op, x, others=[I16] if is_dense and x.dtype == U8 else [])
    check_one_scale(op, *([x, w] if is_matmul else [x]))
    biases = [I32] if x.dtype != I16 else [I64] if op.name == "DEPTHWISE_CONV_2D" else [I32, I64]
    if bias is not None and bias.dtype in dtypes.INTEGERS and bias.dtype not in biases:
        raise Error(f"there is no kernel for {x.dtype} inputs with a bias of {bias.dtype}")
    if is_matmul or (is_dense and weights.is_per_tensor):
        return
    # The format forbids these zero points, and the kernels leave them out.
    if w.dtype != U8 and any(weights.zero_points):
        raise Error(f"the zero point of {w.dtype} weights must be 0")
    if x.dtype == I16 and not is_dense and any((*source.zero_points, *target.zero_points)):
        raise Error("the zero points of an int16 input and output must be 0")


def refuse_for_micro(op: Operator, what: str) -> None:
    """For a node that LiteRT runs well."""
    if op.runtime == "tflite-micro":
        raise Error(f"tflite-micro computes a wrong result for {what}")
