"""Element-wise arithmetic."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import I16, I32
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.reader import Operator, converts
from qdialect.types import dtype_of, quantization_of


@converts("ADD", "SUB", "MUL", inputs=2)
def arithmetic(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    name = f"q.{op.name.lower()}"
    if a.dtype == b.dtype == dtype_of(op.to) == I32:
        # The int32 kernels work on the stored integers, whatever scales the tensors have.
        result = q.apply(name, q.storage_cast(a), q.storage_cast(b), profile=op.profile)
        return q.storage_cast(activated(op, result), op.to)
    only_shifts = a.dtype == I16 and quantization_of(op.to) and op.option("PotScaleInt16")
    result = q.apply(
        name, a, b, to=op.to, profile=op.profile, pot_scale_int16=1 if only_shifts else None
    )
    return activated(op, result)
