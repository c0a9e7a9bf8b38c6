"""Builds q ops from Python expressions.

The ops' formulas are written with `Tensor`, so this module lies below them, and a tensor's
operators find their ops in the registry.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import LocationAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from qdialect.ir import dtypes, types
from qdialect.ir.attributes import Elements, ElementsAttr
from qdialect.ir.constants import constant_of, worth_folding
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.literals import exact_array
from qdialect.ir.locations import Node
from qdialect.ir.registry import find_op
from qdialect.ir.types import Element, Shape
from qdialect.ir.xdsl_fixes import (
    implicit_builder,
    initialize_detached,
    outside_implicit_builder,
    swap_implicit_builder,
)

_T = TypeVar("_T")

_VALUES = (int, float, complex, np.ndarray, np.generic, list, tuple, range)
"""What a constant can be made of."""


def _operator(name: str, *, swap: bool = False, **properties: Any) -> Callable[..., Tensor]:
    def method(self: Tensor, *others: Operand) -> Tensor:
        operands = (*others, self) if swap else (self, *others)
        if others and others[0] is None:
            as_tensor(others[0])  # Raises. `apply` would take it for an input that is left out.
        return apply(name, *_counting_truths(operands), **properties)

    return method


def _counting_truths(operands: Sequence[Operand]) -> Sequence[Operand]:
    """Beside a tensor of plain numbers, the result of a comparison counts as 0 or 1."""
    tensors = [as_tensor(x) for x in operands if isinstance(x, _PROGRAM_VALUES)]
    numbers = [x for x in tensors if x.dtype != dtypes.BOOL]
    if len(numbers) in (0, len(tensors)) or types.quantization_of(numbers[0].element):
        return operands
    return [x.to(numbers[0].dtype) for x in tensors]


def _equality(predicate: str) -> Callable[..., Any]:
    compare = _operator("q.compare", predicate=predicate)

    def method(self: Tensor, other: object) -> Any:
        is_operand = isinstance(other, (Tensor, SSAValue, *_VALUES))
        # Python then falls back on identity, so `x == None` is False.
        return compare(self, other) if is_operand else NotImplemented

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
        bounds = slice_bounds(parts if isinstance(parts, tuple) else [parts], len(self.shape))
        return apply("q.slice", self, **bounds)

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


Operand: TypeAlias = Tensor | SSAValue | Operation | int | float | Array | np.generic
"""A Python number takes the element type of the tensor beside it; an array keeps its own."""


class Scaled(NamedTuple):
    """Codes with a run-time scale and zero point. As `to`, `codes` is just their integer type."""

    codes: Any
    scale: Operand
    zero_point: Operand | None = None

    def parameters(self, dtype: DType) -> list[Tensor]:
        zero_point = [] if self.zero_point is None else [as_tensor(self.zero_point, dtype)]
        scale = as_tensor(self.scale, dtypes.F32)
        return [scale.to(dtypes.F32) if scale.dtype in dtypes.MINIFLOATS else scale, *zero_point]


Input: TypeAlias = Operand | Scaled

_PROGRAM_VALUES = (Tensor, SSAValue, Operation)


def slice_bounds(parts: Sequence[slice], rank: int) -> dict[str, Any]:
    """The properties of a `q.slice`, from a Python slice for each leading axis."""
    bounds: dict[str, list[int]] = {"starts": [], "stops": [], "steps": []}
    for part in (*parts, *[slice(None)] * (rank - len(parts))):
        if not isinstance(part, slice):
            raise Error(f"a tensor takes only slices such as 1:2, not {part!r}")
        step = 1 if part.step is None else part.step
        first, last = (0, 2**63 - 1) if step > 0 else (-1, -(2**63))
        bounds["starts"].append(first if part.start is None else part.start)
        bounds["stops"].append(last if part.stop is None else part.stop)
        bounds["steps"].append(step)
    return bounds


class _SharedConstant(Tensor):
    """Made outside any program, as a module's global is. Each use gets a copy of its op."""

    def copy(self) -> Tensor:
        op = self.value.owner
        assert isinstance(op, Operation)
        with outside_implicit_builder():
            return Tensor(op.clone().results[0])


class _Scope(NamedTuple):
    insert: Callable[[Operation], object]
    location: LocationAttr | None
    primitives_only: bool


_scope: ContextVar[_Scope] = ContextVar("scope")


def _location_of(origin: Operation | Node | None) -> LocationAttr | None:
    return origin.location() if isinstance(origin, Node) else getattr(origin, "location", None)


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
    token = _scope.set(_Scope(insert, _location_of(origin), primitives_only))
    suspended = swap_implicit_builder(None)
    try:
        yield
    finally:
        swap_implicit_builder(suspended)
        _scope.reset(token)


@contextmanager
def marked(origin: Operation | Node) -> Iterator[None]:
    """Within this, new ops go where they went before, marked as coming from `origin`."""
    token = _scope.set(_current_scope()._replace(location=_location_of(origin)))
    try:
        yield
    finally:
        _scope.reset(token)


def is_building() -> bool:
    return _scope.get(None) is not None


def current_location(xdsl_builder: Builder | None) -> LocationAttr | None:
    """Where the ops that are being built come from: in a pattern, from the op that it matched."""
    if (scope := _scope.get(None)) is not None and scope.location is not None:
        return scope.location
    if isinstance(xdsl_builder, PatternRewriter):
        return xdsl_builder.current_operation.location
    return None


def _current_scope() -> _Scope:
    # `building` suspends an implicit builder, so one that is active was entered later.
    if (xdsl_builder := implicit_builder()) is not None:
        return _Scope(xdsl_builder.insert, current_location(xdsl_builder), False)
    if (scope := _scope.get(None)) is None:
        raise Error(
            "ops can be built only inside a function that qd.build calls, or under an "
            "xdsl.builder.ImplicitBuilder"
        )
    return scope


def insert(op: Operation) -> None:
    """Adds an op that was made by hand, marked with the origin of those being built."""
    scope = _current_scope()
    op.location = scope.location or op.location
    _place_operands(op)
    scope.insert(op)


def _place_operands(op: Operation) -> None:
    for operand in op.operands:
        if isinstance(owner := operand.owner, Operation) and owner.parent is None:
            _current_scope().insert(owner)


def placed(x: Tensor) -> SSAValue:
    """The value of `x`. A constant enters the program here, when it is first used."""
    x = as_tensor(x)
    owner = x.value.owner
    if isinstance(owner, Operation) and owner.parent is None:
        _current_scope().insert(owner)
    return x.value


def note_construction(op: Operation) -> None:
    """An implicit builder takes a q op once its types are known, after its constants."""
    if implicit_builder() is not None:
        insert(op)


def emit(op: Any) -> Tensor:
    """Adds a newly constructed q op to the program, and gives its result."""
    return emit_all(op)[0]


def emit_all(op: Any) -> Sequence[Tensor]:
    if op.parent is None:
        try:
            scope = _current_scope()
        except Error:
            op.drop_all_references()
            raise
        if scope.primitives_only and (not op.is_primitive or worth_folding(op)):
            return _as_primitives(op)
        _place_operands(op)
        scope.insert(op)
    return [Tensor(result) for result in op.results]


def _as_primitives(op: Any) -> Sequence[Tensor]:
    """What stands for an op that is not added itself: its expansion, or else its constant."""
    operands = [Tensor(operand) for operand in op.operands]
    try:
        if not op.is_primitive:
            return cast(Sequence[Tensor], op.expand_all(operands))
        [folded] = op.compute([x.constant for x in operands])
        return [constant(folded, types.element_of(op.result.type))]
    finally:
        op.drop_all_references()


def constant(values: Any, element: Element | None = None) -> Tensor:
    """A constant tensor. For a quantized `element`, the values are its codes."""
    x = _detached_constant(values, element)
    # xDSL's own ops would not add it to the program as they use it.
    return x if implicit_builder() is None else Tensor(placed(x))


def constant_parts(values: Any, element: Element | None) -> tuple[ElementsAttr, TensorType]:
    """The property and the result type of a `q.constant`."""
    if values is None or isinstance(values, (str, bytes, *_PROGRAM_VALUES)):
        raise Error(f"a constant is made of numbers, not of {described(values)}")
    type = types.as_element(np.asarray(values).dtype if element is None else element)
    array = exact_array(values, types.dtype_of(type))
    return ElementsAttr(Elements(array)), types.tensor(array.shape, type)


# Most constants are one of a few numbers.
_integer_parts = lru_cache(maxsize=1024)(constant_parts)


@lru_cache(maxsize=1024)
def _scalar_parts(stored: bytes, dtype: DType) -> tuple[ElementsAttr, TensorType]:
    return constant_parts(np.frombuffer(stored, dtypes.as_dtype(dtype)).reshape(()), None)


def _detached_constant(values: Any, element: Element | None) -> Tensor:
    if isinstance(values, np.ndarray | np.generic) and not values.ndim and element is None:
        elements, result_type = _scalar_parts(values.tobytes(), values.dtype)
    elif type(values) is int and isinstance(element, np.dtype):
        elements, result_type = _integer_parts(values, element)
    else:
        elements, result_type = constant_parts(values, element)
    op = object.__new__(find_op("q.constant"))
    initialize_detached(op, (), [result_type], {"value": elements})
    return Tensor(op.result) if is_building() else _SharedConstant(op.result)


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
    return as_tensor(result)


def as_tensor(operand: Operand, dtype: DType | None = None) -> Tensor:
    """`operand`; a Python number becomes a constant of `dtype`."""
    if isinstance(operand, Tensor):
        return operand.copy() if isinstance(operand, _SharedConstant) else operand
    if isinstance(operand, Operation):
        if len(operand.results) != 1:
            raise Error(f"{operand.name} has {len(operand.results)} results; name one of them")
        operand = operand.results[0]
    if isinstance(operand, SSAValue):
        types.check_tensor_type(operand.type)
        return Tensor(operand)
    if operand is None or hasattr(operand, "codes"):
        raise Error(f"an operand is a tensor, an array or a number, not {described(operand)}")
    keeps_type = isinstance(operand, np.ndarray | np.generic)
    return Tensor(_detached_constant(operand, None if keeps_type else dtype).value)


def codes_of(x: Input) -> Tensor:
    """`x` without its run-time scale and zero point."""
    return as_tensor(x.codes if isinstance(x, Scaled) else x)


def with_parameters(codes: _T, parameters: Sequence[Operand]) -> _T | Scaled:
    """Codes, or their type, with the run-time scale and zero point that there may be."""
    return Scaled(codes, *map(as_tensor, parameters)) if parameters else codes


def operand_groups(inputs: Sequence[Input | None], to: object) -> list[list[Tensor]]:
    """Each input with its run-time parameters, then the parameters of the result `to`.

    A last input of `None`, such as a bias, is left out.
    """
    if inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    dtype = None
    if not all(isinstance(x, Tensor) for x in inputs):
        values = [x for x in inputs if isinstance(x, (*_PROGRAM_VALUES, Scaled))]
        if len(values) < len(inputs):
            _current_scope()  # Raises unless there is a program for the constants to go to.
        dtype = next((codes_of(x).dtype for x in values), None)
    groups = []
    for x in inputs:
        if isinstance(x, Scaled):
            codes = as_tensor(x.codes)
            groups.append([codes, *x.parameters(codes.dtype)])
        else:
            groups.append([as_tensor(cast(Operand, x), dtype)])
    if isinstance(to, Scaled):
        return [*groups, to.parameters(types.dtype_of(types.as_element(to.codes)))]
    return [*groups, []]


def apply(
    name: str, *inputs: Input | None, to: Element | Scaled | None = None, **properties: Any
) -> Tensor:
    """Builds any op by name, a registered one too. A last input of `None`, a bias, is left out.

    An op with several results gives a tuple of them.
    """
    results = emit_all(find_op(name).of(inputs, to, **properties))
    return results[0] if len(results) == 1 else cast(Tensor, tuple(results))
