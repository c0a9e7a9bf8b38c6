"""Builds q ops from Python expressions, inferring their types."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import (
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    LocationAttr,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from qdialect.ir import dtypes, types
from qdialect.ir.attributes import Elements, ElementsAttr, ProfileAttr, RoundingAttr, check_known
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, error_at
from qdialect.ir.literals import exact_array
from qdialect.ir.locations import Node
from qdialect.ir.rounding import ROUNDINGS
from qdialect.ir.types import Element, Shape
from qdialect.ir.xdsl_fixes import outside_implicit_builder
from qdialect.ops.properties import check_properties
from qdialect.ops.registry import OPS as OPS
from qdialect.ops.registry import find_op
from qdialect.profiles.profile import PROFILES

if TYPE_CHECKING:
    from qdialect.ops.base import QOp

Operand: TypeAlias = "Tensor | int | float | Array | np.generic"
"""A Python number takes the element type of the tensor beside it; an array keeps its own."""

_LARGEST_GROWN_CONSTANT = 1 << 16

_VALUES = (int, float, complex, np.ndarray, np.generic, list, tuple, range)
"""What a constant can be made of."""


def _operator(name: str, *, swap: bool = False, **properties: Any) -> Callable[..., Tensor]:
    def method(self: Tensor, *others: Operand) -> Tensor:
        operands = (*others, self) if swap else (self, *others)
        return apply(name, *_counting_truths(operands), **properties)

    return method


def _counting_truths(operands: Sequence[Operand]) -> Sequence[Operand]:
    """Beside a tensor of plain numbers, the result of a comparison counts as 0 or 1."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    numbers = [x for x in tensors if x.dtype != dtypes.BOOL]
    if len(numbers) in (0, len(tensors)) or types.quantization_of(numbers[0].element):
        return operands
    return [x.to(numbers[0].dtype) for x in tensors]


def _equality(predicate: str) -> Callable[..., Any]:
    compare = _operator("q.compare", predicate=predicate)

    def method(self: Tensor, other: object) -> Any:
        # Python then falls back on identity, so `x == None` is False.
        return compare(self, other) if isinstance(other, (Tensor, *_VALUES)) else NotImplemented

    return method


class Tensor:
    """A value of a program under construction. Its operators add ops to that program."""

    # Makes `array * tensor` reach `__rmul__`, where numpy would loop over the array.
    __array_ufunc__ = None

    def __init__(self, value: SSAValue) -> None:
        self.value = value

    @property
    def shape(self) -> Shape:
        return types.shape_of(self.value.type)

    @property
    def element(self) -> Attribute:
        return types.element_of(self.value.type)

    @property
    def dtype(self) -> DType:
        """The plain element type, or the storage type of a quantized one."""
        return types.dtype_of(self.value.type)

    @property
    def constant(self) -> Array | None:
        """The elements, if this is a constant."""
        return constant_of(self.value)

    def to(self, dtype: Element) -> Tensor:
        """`q.cast`, unless the elements already have that type."""
        return self if types.as_element(dtype) == self.element else apply("q.cast", self, to=dtype)

    def __getitem__(self, parts: slice | tuple[slice, ...]) -> Tensor:
        from qdialect import q

        return q.slice(self, parts if isinstance(parts, tuple) else [parts])

    def __bool__(self) -> bool:
        raise Error(
            "a tensor has no truth value while a program is built; choose with q.select, "
            "or test its `constant`"
        )

    def __repr__(self) -> str:
        return f"Tensor({self.value.type})"

    __add__, __radd__ = _operator("q.add"), _operator("q.add", swap=True)
    __sub__, __rsub__ = _operator("q.sub"), _operator("q.sub", swap=True)
    __mul__, __rmul__ = _operator("q.mul"), _operator("q.mul", swap=True)
    __truediv__, __rtruediv__ = _operator("q.div"), _operator("q.div", swap=True)
    __and__, __rand__ = _operator("q.and"), _operator("q.and", swap=True)
    __or__, __ror__ = _operator("q.or"), _operator("q.or", swap=True)
    __xor__, __rxor__ = _operator("q.xor"), _operator("q.xor", swap=True)
    __lshift__, __rlshift__ = _operator("q.shift_left"), _operator("q.shift_left", swap=True)
    __rshift__, __rrshift__ = _operator("q.shift_right"), _operator("q.shift_right", swap=True)
    __eq__, __ne__ = _equality("eq"), _equality("ne")
    __hash__ = object.__hash__
    __lt__ = _operator("q.compare", predicate="lt")
    __le__ = _operator("q.compare", predicate="le")
    __gt__ = _operator("q.compare", predicate="gt")
    __ge__ = _operator("q.compare", predicate="ge")
    __matmul__, __rmatmul__ = _operator("q.matmul"), _operator("q.matmul", swap=True)
    __neg__, __abs__ = _operator("q.neg"), _operator("q.abs")


class _SharedConstant(Tensor):
    """Made outside any program, as a module's global is. Each use gets a copy of its op."""

    def copy(self) -> Tensor:
        op = self.value.owner
        assert isinstance(op, Operation)
        return Tensor(op.clone().results[0])


def constant_of(value: SSAValue) -> Array | None:
    """The elements of `value`, if a `q.constant` defines it."""
    owner = value.owner
    if isinstance(owner, Operation) and owner.name == "q.constant":
        elements = owner.properties["value"]
        assert isinstance(elements, ElementsAttr)
        return elements.array
    return None


def worth_folding(op: QOp) -> bool:
    """Whether `op` has only constant operands, and a result that is small or no larger."""
    arrays = [constant_of(operand) for operand in op.operands]
    shape = types.shape_of(op.result.type)
    if any(array is None for array in arrays) or None in shape:
        return False
    given = sum(array.size * dtypes.bits(array.dtype) for array in arrays if array is not None)
    needed = math.prod(types.static(shape)) * dtypes.bits(types.dtype_of(op.result.type))
    return needed <= max(given, 8 * _LARGEST_GROWN_CONSTANT)


@dataclass(frozen=True)
class _Scope:
    insert: Callable[[Operation], object]
    location: LocationAttr | None
    primitives_only: bool


_scope: ContextVar[_Scope] = ContextVar("scope")


@contextmanager
def building(
    insert: Callable[[Operation], object],
    origin: Operation | Node | None = None,
    *,
    primitives_only: bool = False,
) -> Iterator[None]:
    """Within this, new ops go to `insert`, marked as coming from `origin` (an op or a node).

    With `primitives_only`, other ops are expanded, and constants folded, as they are built.
    """
    location = origin.location() if isinstance(origin, Node) else getattr(origin, "location", None)
    scope = _Scope(insert, location, primitives_only)
    token = _scope.set(scope)
    try:
        with outside_implicit_builder():
            yield
    finally:
        _scope.reset(token)


def _current_scope() -> _Scope:
    if (scope := _scope.get(None)) is None:
        raise Error("ops can be built only inside a function that qd.build calls")
    return scope


def insert(op: Operation) -> None:
    """Adds an op that was made by hand, marked with the origin of those being built."""
    scope = _current_scope()
    op.location = scope.location or op.location
    scope.insert(op)


def placed(x: Tensor) -> SSAValue:
    """The value of `x`. A constant enters the program here, when it is first used."""
    x = as_tensor(x, None)
    owner = x.value.owner
    if isinstance(owner, Operation) and owner.parent is None:
        _current_scope().insert(owner)
    return x.value


def constant(values: Any, element: Element | None = None) -> Tensor:
    """A constant tensor. For a quantized `element`, the values are its codes."""
    if values is None or isinstance(values, str | bytes | Tensor | SSAValue):
        raise Error(f"a constant is made of numbers, not of {described(values)}")
    type = types.as_element(np.asarray(values).dtype if element is None else element)
    array = exact_array(values, types.dtype_of(type))
    with outside_implicit_builder():
        op = find_op("q.constant").create(
            result_types=[types.tensor(array.shape, type)],
            properties={"value": ElementsAttr(Elements(array))},
        )
    return Tensor(op.result) if _scope.get(None) else _SharedConstant(op.result)


def described(value: object) -> str:
    """What stands in a place that needs a tensor, with a remedy for the usual slips."""
    if isinstance(value, SSAValue):
        return "an SSAValue (wrap it in qd.Tensor)"
    if hasattr(value, "codes"):
        return f"{type(value).__name__} (its integers are `.codes`)"
    return "None" if value is None else type(value).__name__


def checked_result(what: str, result: object) -> Tensor:
    """`result`, which a function that a user may have written returned."""
    if not isinstance(result, Tensor):
        raise Error(f"{what} must return a qd.Tensor, not {described(result)}")
    return as_tensor(result, None)


def as_tensor(operand: Operand, dtype: DType | None) -> Tensor:
    """`operand`; a Python number becomes a constant of `dtype`."""
    if isinstance(operand, Tensor):
        return operand.copy() if isinstance(operand, _SharedConstant) else operand
    if operand is None or isinstance(operand, SSAValue) or hasattr(operand, "codes"):
        raise Error(f"an operand is a tensor, an array or a number, not {described(operand)}")
    return constant(operand, None if isinstance(operand, np.ndarray | np.generic) else dtype)


def _attribute(name: str, value: Any) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if name == "profile":
        return ProfileAttr(check_known(name, value, PROFILES))
    if name == "rounding":
        return RoundingAttr(check_known(name, value, ROUNDINGS))
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, np.ndarray):
        return ElementsAttr(Elements(value))
    if isinstance(value, float | np.floating):
        return FloatAttr(float(value), f64)
    integers = exact_array(value, dtypes.I64)
    if integers.ndim:
        return DenseArrayBase.from_list(i64, integers.tolist())
    return IntegerAttr(int(integers), i64)


def apply(
    name: str,
    *operands: Operand,
    to: Element | None = None,
    shape: Shape | None = None,
    **properties: Any,
) -> Tensor:
    """Builds the op `name`. Its result has elements `to`, by default as the op infers them.

    `shape` is for ops that read it from their result type. Properties of `None` are left out.
    """
    dtype = next((x.dtype for x in operands if isinstance(x, Tensor)), None)
    inputs = [as_tensor(operand, dtype) for operand in operands]
    attributes = {k: _attribute(k, v) for k, v in properties.items() if v is not None}
    op = _create(find_op(name), inputs, to, shape, attributes)
    scope = _current_scope()
    if scope.primitives_only and (not op.is_primitive or worth_folding(op)):
        try:
            if not op.is_primitive:
                return op.expand(inputs)
            with np.errstate(all="ignore"):
                folded = op.evaluate(*(x.constant for x in inputs))
            return constant(folded, types.element_of(op.result.type))
        finally:
            op.drop_all_references()
    for x in inputs:
        placed(x)
    scope.insert(op)
    return Tensor(op.result)


def _create(
    op_class: type[QOp],
    inputs: list[Tensor],
    to: Element | None,
    shape: Shape | None,
    properties: Mapping[str, Attribute],
) -> QOp:
    scope = _current_scope()
    op = op_class.create(
        operands=[x.value for x in inputs],
        result_types=[types.tensor(shape or (), dtypes.BOOL if to is None else to)],
        properties=properties,
        location=scope.location,
    )
    try:
        if properties or not scope.primitives_only:  # It is slow, and checks only properties.
            check_properties(op)
            op.get_irdl_definition().verify(op)
        op.infer_type(infer_element=to is None)
        op.check()
    except (Error, VerifyException) as error:
        op.drop_all_references()
        raise error_at(op, error) from None
    return op
