"""What every q op has: one result, a shape rule, a verifier and a meaning.

An op gets its meaning in one of three ways. A primitive has `evaluate`, in numpy. Any other op
on plain tensors has a `formula` in other ops. On quantized tensors, its profile has a recipe.
"""

import re
from abc import ABC
from collections.abc import Sequence
from itertools import islice
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from xdsl.dialects.builtin import I64, DenseArrayBase, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qdialect import q
from qdialect.builder import OPS, Tensor, apply, checked_result
from qdialect.ir import dtypes, types
from qdialect.ir.attributes import ProfileAttr, check_known
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, call_extension
from qdialect.ir.types import Element, Shape, dtype_of, quantization_of, shape_of
from qdialect.ir.upgrade import move_node_to_location
from qdialect.ir.xdsl_fixes import set_type
from qdialect.ops import syntax
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.profile import DEFAULT_PROFILE, PROFILES

_T = TypeVar("_T")
_OpT = TypeVar("_OpT", bound="QOp")


def register_op(op_class: type[_OpT]) -> type[_OpT]:
    """Completes an op's declaration and adds it to the dialect."""
    if not (isinstance(op_class, type) and issubclass(op_class, QOp)):
        raise Error(f"an op is a subclass of qd.ArithmeticOp, unlike {op_class!r}")
    name = getattr(op_class, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w$]*\.[\w$.]+", name):
        raise Error(f'{op_class.__name__} needs a name such as "my.softsign", not {name!r}')
    if name in OPS:
        raise Error(f"there is already an op named {name}")
    defined = irdl_op_definition(op_class)
    OPS[defined.name] = defined
    return defined


def require(condition: object, message: str) -> None:
    if not condition:
        raise Error(message)


class QOp(IRDLOperation, ABC):
    """An op from tensors to one tensor."""

    ARITY: ClassVar[Sequence[int]] = (1,)
    """The numbers of inputs that the op may have."""
    COST: ClassVar[int] = 1
    """About how many vector instructions a primitive takes for each result."""
    ULPS: ClassVar[float] = 0
    """How far a float32 result may lie from the true one; 0 if it is correctly rounded."""

    arguments = var_operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __post_init__(self) -> None:
        move_node_to_location(self)
        super().__post_init__()  # type: ignore[no-untyped-call]

    # What an op declares.

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The result's shape when the operands have `shapes`; raises if they do not fit."""
        raise NotImplementedError

    def default_element(self) -> Attribute:
        """The result's element type when the builder is given none."""
        return types.element_of(self.operands[0].type)

    def check_types(self) -> None:
        """Raises if the element types or the properties are wrong."""

    def evaluate(self, *arrays: Any) -> Array:
        """The result of a primitive. Floating-point warnings are off."""
        raise NotImplementedError

    def formula(self, *inputs: Any) -> Tensor:
        """The result of any other op on plain tensors, built from other ops."""
        raise Error("the op needs a formula method")

    @property
    def is_primitive(self) -> bool:
        return type(self).evaluate is not QOp.evaluate and not self.is_quantized

    # What follows from that.

    @property
    def dtype(self) -> DType:
        return dtype_of(self.result.type)

    @property
    def inputs(self) -> Sequence[SSAValue]:
        """The operands, less any run-time scales and zero points."""
        return [group[0] for group in self.grouped(self.operands)[:-1]]

    @property
    def is_quantized(self) -> bool:
        return any(quantization_of(type) for type in (*self.operand_types, self.result.type))

    def grouped(self, operands: Sequence[_T]) -> list[list[_T]]:
        """Each input with its run-time parameters, then the parameters of the result."""
        return [*([operand] for operand in operands), []]

    def expand(self, operands: Sequence[Tensor]) -> Tensor:
        """Builds the op's meaning on `operands`, whose sizes may be better known than its own."""
        result = call_extension("its formula", self.formula, *operands)
        return self._fitting("its formula", result, operands)

    def _fitting(self, what: str, result: object, operands: Sequence[Tensor]) -> Tensor:
        """`result`, if it has the op's storage type and shape. A user's code may have made it."""
        tensor = checked_result(what, result)
        require(tensor.dtype == self.dtype, f"{what} gave {tensor.dtype}, not {self.dtype}")
        shapes, declared = [x.shape for x in operands], map(shape_of, self.operand_types)
        # An analysis may run an element-wise op on other shapes than those that it states.
        if all(map(types.fits, shapes, declared)):
            shape = self.result_shape(shapes)
            require(tensor.shape == shape, f"{what} gave the shape {tensor.shape}, not {shape}")
        return tensor

    def like(self, *operands: Tensor, to: Element | None = None, **changes: Any) -> Tensor:
        """Builds this op again, with its properties, on other operands."""
        properties: dict[str, Any] = {**self.properties, **changes}
        properties.setdefault("shape", shape_of(self.result.type))
        return apply(self.name, *operands, to=to, **properties)

    def infer_type(self, *, infer_element: bool = False) -> None:
        """Sets the result's shape, and on request its element type, from the operands."""
        self._check_operands()
        element = self.default_element() if infer_element else types.element_of(self.result.type)
        shape = self.result_shape([shape_of(type) for type in self.operand_types])
        set_type(self.result, types.tensor(shape, element))

    def check(self) -> None:
        types.check_tensor_type(self.result.type)
        self.check_types()

    def check_same(self, given: Sequence[Attribute], allowed: frozenset[DType]) -> None:
        """Raises unless these types have one plain element type, which is among `allowed`."""
        first, *others = map(types.element_of, given)
        # Not `require`: printing types for a message that is seldom needed slows every compile.
        for other in others:
            if other != first:
                raise Error(f"the element types {first} and {other} must be equal")
        if first not in map(dtypes.to_type, allowed & {dtype_of(first)}):
            raise Error(f"is not defined on {first}")

    def _check_operands(self) -> None:
        for type in self.operand_types:
            types.check_tensor_type(type)
        counts = self.ARITY
        wanted = f"at least {counts[0]}" if len(counts) > 4 else " or ".join(map(str, counts))
        require(len(self.inputs) in counts, f"takes {wanted} inputs, not {len(self.inputs)}")

    def verify_(self) -> None:
        try:
            self._check_operands()
            shape = self.result_shape([shape_of(type) for type in self.operand_types])
            if shape != (stated := shape_of(self.result.type)):
                expected, given = types.format_shape(shape), types.format_shape(stated)
                raise Error(f"the result must have shape {expected}, not {given}")
            self.check()
        except Error as error:
            raise VerifyException(str(error)) from None

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        # xDSL would print the whole module, weights and all, into the exception.
        raise underlying_error

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(**syntax.parse_op(cls, parser))

    def print(self, printer: Printer) -> None:
        syntax.print_op(self, self.grouped(self.operands), printer)


class ProfiledOp(QOp, ABC):
    """An op whose inputs and result may be quantized, by their types or by run-time operands."""

    profile = prop_def(ProfileAttr, default_value=ProfileAttr(DEFAULT_PROFILE))
    run_time = opt_prop_def(DenseArrayBase[I64])
    """For each input and then the result: 1 if it has a scale operand, 2 with a zero point."""

    @property
    def is_quantized(self) -> bool:
        return self.run_time is not None or super().is_quantized

    def grouped(self, operands: Sequence[_T]) -> list[list[_T]]:
        if self.run_time is None:
            return super().grouped(operands)
        counts = self.run_time.get_values()
        require(
            counts and set(counts) <= {0, 1, 2} and len(counts) + sum(counts) == len(operands) + 1,
            "a tensor takes a run-time scale and at most one zero point",
        )
        rest = iter(operands)
        return [*(list(islice(rest, n + 1)) for n in counts[:-1]), list(rest)]

    def _sides(self) -> list[tuple[SSAValue, list[SSAValue]]]:
        *inputs, parameters = self.grouped(self.operands)
        return [*((group[0], group[1:]) for group in inputs), (self.result, parameters)]

    def real_dtypes(self) -> list[DType | None]:
        """For each input and then the result: the float type its codes stand for, if any."""
        return [
            dtype_of(parameters[0].type)
            if parameters
            else (grid.expressed if (grid := quantization_of(value.type)) else None)
            for value, parameters in self._sides()
        ]

    def check(self) -> None:
        check_known("profile", self.profile.data, PROFILES)
        for value, parameters in self._sides():
            if not parameters:
                continue
            codes, scale, *zero_point = (types.element_of(v.type) for v in (value, *parameters))
            require(
                not quantization_of(codes)
                and dtype_of(codes) in dtypes.INTEGERS - {dtypes.I64, dtypes.U64},
                f"a run-time scale needs plain integers of up to 32 bits, not {codes}",
            )
            require(dtype_of(scale) in dtypes.FLOATS, f"a scale is a float, not {scale}")
            require(zero_point in ([], [codes]), f"the zero point must be {codes}, like its tensor")
        super().check()

    def expand(self, operands: Sequence[Tensor]) -> Tensor:
        if not self.is_quantized:
            return super().expand(operands)
        return self.apply_recipe(operands)[1]

    def apply_recipe(self, operands: Sequence[Tensor]) -> tuple[str, Tensor]:
        """Expands the op; also returns the name of the profile whose recipe did that."""
        *groups, parameters = self.grouped(operands)
        inputs = [_as_input(*group) for group in groups]
        out = None
        if parameters:
            out = Grid.of_values(self.dtype, *parameters)
        elif (quantization := quantization_of(self.result.type)) is not None:
            out = Grid.of_type(quantization, shape_of(self.result.type))
        PROFILES[self.profile.data].check()
        for profile, recipe in PROFILES[self.profile.data].candidates(self.name):
            what = f"the {profile.name} recipe"
            if (result := call_extension(what, recipe, self, *inputs, out=out)) is not None:
                result = self._fitting(what, result, operands)
                return profile.name, q.storage_cast(result, types.element_of(self.result.type))
        raise Error(f"the {self.profile.data} profile has no recipe for this op")

    def on_reals(self, *inputs: Tensor, to: Element | None = None) -> Tensor:
        """Builds this op on plain tensors."""
        return self.like(*inputs, to=to, profile=None, run_time=None)


def _as_input(x: Tensor, *parameters: Tensor) -> Tensor | Codes:
    if parameters:
        return Grid.of_values(x.dtype, *parameters).holding(x)
    if (quantization := quantization_of(x.element)) is not None:
        return Grid.of_type(quantization, x.shape).holding(q.storage_cast(x))
    return x
