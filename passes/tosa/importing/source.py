"""What a converter sees of a TOSA op, and the checks that many of them share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Operation

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import DType
from qdialect.ir.errors import Error
from qdialect.ir.types import format_shape
from qdialect.tosa import dense

FLOATS = ("f16", "bf16", "f32")
NARROW = ("i8", "i16")
INTEGERS = (*NARROW, "i32")

Converter: TypeAlias = Callable[..., Tensor]
"""Builds q ops from a `Source` and its operands: plain tensors, and lists for `!tosa.shape`s."""

CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update({f"tosa.{name}": converter for name in names})
        return converter

    return register


def error_if(condition: object, message: str) -> None:
    """The specification's `ERROR_IF`."""
    if condition:
        raise Error(message)


def element_of(type: Attribute) -> Attribute:
    if not isinstance(type, TensorType | UnrankedTensorType):
        raise Error(f"expected a tensor, not {type}")
    element: Attribute = type.element_type
    return element


def type_name(type: Attribute) -> str:
    """The element type as the specification's tables name it: a quantized one by its storage."""
    element = element_of(type)
    grid = types.quantization_of(element)
    return str(element if grid is None else dtypes.to_type(grid.storage)).removeprefix("s")


@dataclass(frozen=True)
class Source:
    """A TOSA op that is being converted."""

    op: Operation
    operand_types: Sequence[str]
    """The names of the element types, as the text had them before any i48 became an i64."""

    @property
    def name(self) -> str:
        return self.op.name.removeprefix("tosa.")

    @property
    def result_type(self) -> str:
        return type_name(self.op.result_types[0])

    @property
    def dtype(self) -> DType:
        """Of the result."""
        return dense.dtype_of(element_of(self.op.result_types[0]))

    @property
    def ignores_nan(self) -> bool:
        return self.has_floats and self.word("nan_mode") == "IGNORE"

    @property
    def has_floats(self) -> bool:
        return self.operand_types[0] in FLOATS

    def word(self, name: str) -> str | None:
        """An enumerated property, if the op has it."""
        stated: Any = self.op.properties.get(name)
        return None if stated is None else str(stated.data)

    def number(self, name: str) -> Any:
        stated: Any = self.op.properties[name]
        return stated.value.data

    def integers(self, name: str, count: int, least: int | None = None) -> list[int]:
        stated = self.op.properties[name]
        assert isinstance(stated, DenseArrayBase)
        values = [int(value) for value in stated.get_values()]
        error_if(len(values) != count, f"`{name}` needs {count} values, not {len(values)}")
        if least is not None:
            error_if(min(values) < least, f"`{name}` must be at least {least}, not {values}")
        return values

    def axis(self, x: Tensor) -> int:
        axis: int = self.number("axis")
        error_if(not 0 <= axis < len(x.shape), f"{format_shape(x.shape)} has no axis {axis}")
        return axis

    def check_types(self, *supported: str) -> None:
        """Each of `supported` is a row of the op's table: the operands' types and the result's."""
        given = [*self.operand_types, self.result_type]
        rows = [row.split() for row in supported]
        if given not in rows:
            listed = "; ".join(map(_signature, rows))
            raise Error(f"TOSA does not define it for {_signature(given)}, only for {listed}")

    def check_same(self, *supported: str) -> None:
        """The operands and the result share one of these types."""
        count = len(self.operand_types) + 1
        self.check_types(*(" ".join([name] * count) for name in supported))


def _signature(row: Sequence[str]) -> str:
    return f"({', '.join(row[:-1])}) -> {row[-1]}"


def check_rank(x: Tensor, rank: int, role: str) -> None:
    error_if(len(x.shape) != rank, f"{role} must have {rank} axes, not {format_shape(x.shape)}")


def check_equal_ranks(*operands: Tensor) -> None:
    """TOSA stretches a size of 1, but adds no axis."""
    shapes = ", ".join(format_shape(x.shape) for x in operands)
    error_if(len({len(x.shape) for x in operands}) > 1, f"the ranks of {shapes} differ")


def reshaped(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    """`q.reshape`, but a constant stays one, so that later steps can read it."""
    if x.constant is None:
        return q.reshape(x, shape)
    return q.constant(x.constant.reshape([-1 if size is None else size for size in shape]))


def scalar(x: Tensor, role: str) -> Tensor:
    """An operand of one element, as a tensor of no axes."""
    error_if(x.shape != (1,), f"{role} must have shape [1], not {format_shape(x.shape)}")
    return reshaped(x, [])


def is_zero(x: Tensor) -> bool:
    return x.constant is not None and not np.any(dtypes.widened(x.constant))


def zero_point(x: Tensor, role: str) -> Tensor:
    """The operand as a scalar. Only i8 tensors may have a zero point."""
    error_if(
        x.dtype != dtypes.I8 and x.constant is not None and not is_zero(x),
        f"{role} must be 0, since the type is not i8",
    )
    return scalar(x, role) if x.dtype == dtypes.I8 else q.constant(0, scalar(x, role).dtype)


def widened(x: Tensor, dtype: DType) -> Tensor:
    """`q.cast` to a wider type, but a constant stays one."""
    return x.to(dtype) if x.constant is None else q.constant(x.constant.astype(dtype))


def centered(x: Tensor, offset: Tensor) -> Tensor:
    """`x - offset`, in a type that holds it."""
    if is_zero(offset):
        return x
    wider = dtypes.integer(2 * dtypes.bits(x.dtype))
    return x.to(wider) - widened(offset, wider)
