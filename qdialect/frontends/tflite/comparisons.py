"""Operators that give or take truth values."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.kernels import check_one_scale
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir.dtypes import BOOL, F64, I16, I32, U8, bits
from qdialect.ir.errors import Error
from qdialect.ir.types import quantization_of
from qdialect.profiles.fixed_point import rescale

_PREDICATES = {
    "EQUAL": "eq",
    "NOT_EQUAL": "ne",
    "LESS": "lt",
    "LESS_EQUAL": "le",
    "GREATER": "gt",
    "GREATER_EQUAL": "ge",
}
_FRACTION_BITS = 8


@converts(*_PREDICATES, inputs=2)
def comparison(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """Quantized, plain or bool. They broadcast. As in LiteRT, int16 is ordered by its codes."""
    check_one_scale(op, a, b)
    if a.dtype != b.dtype:
        raise Error(f"cannot compare {a.dtype} with {b.dtype}")
    # To order int16 codes, LiteRT reads neither scale.
    is_by_code = a.dtype == I16 and op.name not in ("EQUAL", "NOT_EQUAL")
    comparable = q.storage_cast if is_by_code else _comparable
    return q.compare(comparable(a), _PREDICATES[op.name], comparable(b))


def _comparable(x: Tensor) -> Tensor:
    """The kernels round codes to 256ths of a real unit. They read no scale of an int32."""
    codes, grid = q.storage_cast(x), quantization_of(x.element)
    if bits(x.dtype) > 16 or grid is None:
        return codes.to(U8) if x.dtype == BOOL else codes
    steps = codes.to(I32) - grid.zero_points[0]
    return rescale(steps << _FRACTION_BITS, q.constant(float(grid.scale), F64))


@converts("LOGICAL_AND", "LOGICAL_OR", inputs=2)
def logical(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """Bool. They broadcast."""
    return a & b if op.name == "LOGICAL_AND" else a | b


@converts("LOGICAL_NOT", inputs=1)
def logical_not(op: Operator, x: Tensor) -> Tensor:
    """Bool."""
    return x ^ q.constant(True)


@converts("SELECT", "SELECT_V2", inputs=3)
def select(op: Operator, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Any type. SELECT_V2 broadcasts, and SELECT may have one condition for each row."""
    if op.name == "SELECT" and len(condition.shape) == 1:
        condition = q.reshape(condition, [*condition.shape, *[1] * (len(a.shape) - 1)])
    return op.copied(q.select(condition, q.storage_cast(a), q.storage_cast(b)))
