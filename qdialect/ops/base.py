"""What every q op has: named operands, a shape rule, a verifier and a meaning.

An op gets its meaning in one of three ways. A primitive has `evaluate`, in numpy. Any other op
on plain tensors has a `formula` in other ops. On quantized tensors, its profile has a recipe.
"""

from abc import ABC
from collections.abc import Sequence
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import Attribute, Block, Operation, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    result_def,
)
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, OpTrait
from xdsl.utils.exceptions import VerifyException

from qdialect import builder
from qdialect.builder import Input, Scaled, Tensor, checked_result
from qdialect.ir import dtypes, registry, segments, types, upgrade
from qdialect.ir.attributes import Elements, ElementsAttr
from qdialect.ir.constants import constant_of, is_worth_storing
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import (
    NEEDS_STATIC_SIZE,
    Error,
    OpenSizeError,
    call_extension,
    error_at,
    require,
)
from qdialect.ir.interval import Interval
from qdialect.ir.segments import SEGMENTS
from qdialect.ir.types import Element, Shape, dtype_of, quantization_of, shape_of
from qdialect.ir.xdsl_fixes import implicit_builder, initialize_detached, set_type
from qdialect.ir.xdsl_shortcuts import OnlyRealSubclasses
from qdialect.ops import syntax
from qdialect.ops.constraints import (
    ANY_TENSOR,
)
from qdialect.ops.interfaces import KeepsCodes, KnownSizes, Sizes, WidensSmallFloats
from qdialect.ops.properties import as_attribute, as_python, check_properties

_T = TypeVar("_T")

ResultType: TypeAlias = Element | Scaled | None
"""What a constructor takes for the result: its tensor type, or only its element type, or `None`.

The op infers what is left out. `Scaled(type, scale, zero_point)` adds run-time parameters.
"""

OPS: dict[str, type["TensorOp"]] = registry.OPS


class TensorOp(
    IRDLOperation,
    HasFolderInterface,
    HasCanonicalizationPatternsInterface,
    ABC,
    metaclass=OnlyRealSubclasses,
):
    """An op from tensors to tensors. One with a single result extends `QOp`.

    One with several declares each with `result_def`, and has `result_shapes` and a `formula` that
    returns a tuple.
    """

    def __init__(self, *arguments: Any, result_type: Any = None, **properties: Any) -> None:
        """For an op without a constructor of its own: its inputs, and then its result type."""
        last = arguments[-1] if arguments else None
        if _is_type(last.codes if isinstance(last, Scaled) else last):
            arguments, result_type = arguments[:-1], last
        self.initialize(arguments, result_type, **properties)

    @classmethod
    def of(cls, inputs: Sequence[Input | None], result_type: Any, /, **properties: Any) -> Self:
        """Constructs an op of any class from a list of inputs."""
        op = cls.__new__(cls)
        op.initialize(inputs, result_type, **properties)
        return op

    def initialize(
        self,
        inputs: Sequence[Input | None],
        result_type: Any,
        /,
        *,
        shape: Sequence[int | None] | None = None,
        **properties: Any,
    ) -> None:
        """What every constructor does. Properties are Python values, and `None` leaves one out.

        `shape` is for ops that read it from their result type. An op that has to infer a part of
        its type is verified at once, as is any op that the builder makes.
        """
        groups = builder.operand_groups(inputs, result_type)
        stated = _stated_types(result_type, len(self.get_irdl_definition().results))
        is_complete = all(isinstance(given, TensorType) for given in stated)
        if not is_complete:
            shape = () if shape is None else shape
            placeholders = [types.tensor(shape, dtypes.BOOL if t is None else t) for t in stated]
        operands = [x.value for group in groups for x in group]
        attributes = {
            name: as_attribute(type(self), name, value)
            for name, value in properties.items()
            if value is not None
        }
        location = builder.current_location(implicit_builder())
        initialize_detached(
            self, operands, stated if is_complete else placeholders, attributes, location
        )
        try:
            self._state_parameters(groups)
            if not is_complete:
                self._infer_types(stated)
            elif builder.is_building():
                self._check_all()
        except Error as error:
            self.drop_all_references()
            raise error_at(self, error) from None
        builder.note_construction(self)

    def _state_parameters(self, groups: Sequence[Sequence[Tensor]]) -> None:
        counts = (*(len(group) - 1 for group in groups[:-1]), len(groups[-1]))
        if any(counts):
            self.properties[SEGMENTS] = segments.segment_sizes(type(self), counts)

    def __post_init__(self) -> None:
        upgrade.move_node_to_location(self)
        upgrade.fill_segment_sizes(self)
        super().__post_init__()  # type: ignore[no-untyped-call]

    # What an op declares.

    def result_shapes(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        """The results' shapes when the operands have `shapes`; raises if they do not fit."""
        raise Error("the op needs a result_shapes method")

    def default_elements(self) -> Sequence[Attribute]:
        """The results' element types when the constructor is given none."""
        return [types.element_of(self.operands[0].type)] * len(self.results)

    def check_types(self) -> None:
        """Raises if the element types or the properties are wrong."""

    def formula(self, *inputs: Any) -> Any:
        """The op on plain tensors, built from other ops."""
        raise Error("the op needs a formula method")

    @property
    def is_primitive(self) -> bool:
        return False

    @property
    def may_fail(self) -> bool:
        """For an op with the trait `MayFail`: whether some operands would fail the call."""
        return False

    def identity(self) -> SSAValue | None:
        """The operand that the op gives back unchanged, as `x` in `x + 0`.

        It counts only if it has the type of the result.
        """
        return None

    def canonicalize(self) -> Tensor | None:
        """Builds a simpler form with the same bits, if there is one."""
        return None

    # What follows from that.

    @property
    def props(self) -> SimpleNamespace:
        """The properties as numbers, strings, tuples and arrays, with `None` for an absent one."""
        names = self.get_irdl_definition().properties.keys() - {SEGMENTS}
        return SimpleNamespace(**{n: as_python(self.properties.get(n)) for n in sorted(names)})

    @property
    def has_run_time_scales(self) -> bool:
        return bool(segments.parameter_counts(self))

    @property
    def inputs(self) -> Sequence[SSAValue]:
        """The operands, less any run-time scales and zero points."""
        return [group[0] for group in self.grouped(self.operands)[:-1]]

    @property
    def is_quantized(self) -> bool:
        value_types = [value.type for value in (*self.operands, *self.results)]
        return any(map(quantization_of, value_types)) or self.has_run_time_scales

    def grouped(self, operands: Sequence[_T]) -> list[list[_T]]:
        """Each input with its run-time parameters, then the parameters of the result."""
        if not (counts := segments.parameter_counts(self)):
            return [*([operand] for operand in operands), []]
        rest = iter(operands)
        return [*(list(islice(rest, count + 1)) for count in counts[:-1]), list(rest)]

    def expand_all(self, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        """Builds the op's meaning on `operands`, whose sizes may be better known than its own."""
        results = call_extension("its formula", self.formula, *operands)
        if not isinstance(results, tuple | list) or len(results) != len(self.results):
            raise Error(f"its formula must return {len(self.results)} tensors")
        return self.checked_results("its formula", results, operands)

    def expansion(self, shapes: Sequence[Shape]) -> tuple[Block, list[SSAValue]]:
        """The op as primitives, in a block whose arguments have `shapes`, and its results."""
        elements = map(types.element_of, self.operand_types)
        block = Block(arg_types=list(map(types.tensor, shapes, elements)))
        with builder.building(block.add_op, self, primitives_only=True):
            return block, list(map(builder.placed, self.expand_all(list(map(Tensor, block.args)))))

    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        """The results for these operands. The evaluator, the interpreter and folding all use it."""
        block, results = self.expansion([array.shape for array in arrays])
        return compute_block(block, arrays, results)

    def folded(self) -> list[Array] | None:
        """The results, if the operands are constants and the results are worth storing."""
        arrays = []
        for operand in self.operands:
            if (array := _elements_of(operand)) is None:
                return None
            arrays.append(array)
        is_due = arrays and is_worth_storing(self.result_types, arrays)
        return self.compute(arrays) if is_due else None

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        if (same := self.identity()) is not None and same.type == self.results[0].type:
            return [same]
        # xDSL asks the dialect in the op's name for a constant, and a user's prefix has none.
        arrays = self._folded_if_valid() if self.dialect_name() == "q" else None
        return None if arrays is None else [ElementsAttr(Elements(array)) for array in arrays]

    def _folded_if_valid(self) -> list[Array] | None:
        try:
            return self.folded()
        except Error:
            return None  # The op stays, and fails the call.

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_Canonicalize(),)

    def checked_results(
        self, what: str, results: Sequence[object], operands: Sequence[Tensor]
    ) -> list[Tensor]:
        """`results`, if they have the op's storage types and shapes. A user may have built them."""
        tensors = [checked_result(what, result) for result in results]
        for x, dtype in zip(tensors, map(dtype_of, self.result_types)):
            if x.dtype != dtype:
                raise Error(f"{what} gave {x.dtype}, not {dtype}")
        shapes, declared = [x.shape for x in operands], map(shape_of, self.operand_types)
        # An analysis may run an element-wise op on other shapes than those that it states.
        if all(map(types.fits, shapes, declared)):
            for x, shape in zip(tensors, self.result_shapes(shapes)):
                if x.shape != shape:
                    raise Error(f"{what} gave the shape {x.shape}, not {shape}")
        return tensors

    def check(self) -> None:
        for type in self.result_types:
            types.check_tensor_type(type)
        self.check_types()

    def check_same(self, given: Sequence[Attribute], allowed: frozenset[DType]) -> None:
        """Raises unless these types have one plain element type, which is among `allowed`."""
        first, *others = map(types.element_of, given)
        # Not `require`: printing types for a message that is seldom needed slows every compile.
        for other in others:
            if other is not first and other != first:
                raise Error(f"the element types {first} and {other} must be equal")
        if quantization_of(first) or dtype_of(first) not in allowed:
            raise Error(f"is not defined on {first}")

    def _check_structure(self) -> None:
        """What the op's own methods take for granted."""
        check_properties(self)
        segments.check_operands(self)
        if len(self.results) != (count := len(self.get_irdl_definition().results)):
            raise Error(f"has {count} result{'s' * (count != 1)}, not {len(self.results)}")
        for operand in self.operands:
            types.check_tensor_type(operand.type)

    def _infer_types(self, stated: Sequence[Element | None]) -> None:
        self._check_structure()
        elements: Sequence[Attribute] = [types.element_of(type) for type in self.result_types]
        if any(given is None for given in stated):
            defaults = self.default_elements()
            elements = [d if s is None else e for s, e, d in zip(stated, elements, defaults)]
        shapes = self.result_shapes([shape_of(operand.type) for operand in self.operands])
        for result, shape, element in zip(self.results, shapes, elements):
            set_type(result, types.tensor(shape, element))
        self.check()

    def infer_type(self) -> None:
        """Sets the results' shapes from those of the operands."""
        self._infer_types(self.result_types)

    def _check_all(self) -> None:
        self._check_structure()
        for type in self.result_types:
            require(isinstance(type, TensorType), "a result must be a ranked tensor")
        shapes = self.result_shapes([shape_of(operand.type) for operand in self.operands])
        for shape, stated in zip(shapes, map(shape_of, self.result_types)):
            if shape != stated:
                expected, given = types.format_shape(shape), types.format_shape(stated)
                raise Error(f"the result must have shape {expected}, not {given}")
        self.check()

    def verify(self, verify_nested_ops: bool = True) -> None:
        # Before the declared constraints, and so not in `verify_`: their messages say less.
        try:
            self._check_all()
        except Error as error:
            raise VerifyException(str(error)) from None
        super().verify(verify_nested_ops)

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        # xDSL would print the whole module, weights and all, into the exception.
        raise underlying_error

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(**syntax.parse_op(cls, parser))

    def print(self, printer: Printer) -> None:
        syntax.print_op(self, self.grouped(self.operands), printer)


class _Canonicalize(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        with builder.building(rewriter.insert, op):
            if arrays := op._folded_if_valid():
                elements = map(types.element_of, op.result_types)
                results = list(map(builder.constant, arrays, elements))
            elif (simpler := op.canonicalize()) is not None:
                results = [simpler]
            else:
                return
            rewriter.replace(op, [], list(map(builder.placed, results)))


def _elements_of(value: SSAValue) -> Array | None:
    """Those of a `q.constant`, or of another dialect's constant, such as `arith.constant`."""
    if isinstance(value.owner, TensorOp):
        return constant_of(value)
    if isinstance(dense := ConstantLike.get_constant_value(value), DenseIntOrFPElementsAttr):
        return np.array(dense.get_values()).astype(dtype_of(value.type)).reshape(dense.get_shape())
    return None


def compute_block(
    block: Block, arguments: Sequence[Array], wanted: Sequence[SSAValue]
) -> list[Array]:
    """Runs the q ops of `block` in order. Each array is let go after its last use."""
    arrays: dict[SSAValue, Array] = dict(zip(block.args, arguments))
    ops = [op for op in block.ops if isinstance(op, TensorOp)]
    last_users: dict[SSAValue, Operation | None] = {v: op for op in ops for v in op.operands}
    last_users.update(dict.fromkeys(wanted))

    def array_of(value: SSAValue) -> Array:
        # A formula may use a constant that was made outside it.
        array = arrays[value] if value in arrays else constant_of(value)
        assert array is not None
        return array

    for op in ops:
        try:
            arrays.update(zip(op.results, op.compute(list(map(array_of, op.operands)))))
        except Error as error:
            raise error_at(op, error) from None
        for operand in op.operands:
            if last_users[operand] is op:
                arrays.pop(operand, None)
    return list(map(array_of, wanted))


def _is_type(argument: object) -> bool:
    if isinstance(argument, tuple | list) and argument:
        return all(map(_is_type, argument))
    return isinstance(argument, TypeAttribute | str | DType | type)


def _stated_types(result_type: Any, count: int) -> Sequence[Any]:
    if isinstance(result_type, Scaled):
        return [result_type.codes]
    if count == 1 or not isinstance(result_type, tuple | list):
        return [result_type] * count
    require(len(result_type) == count, f"the op has {count} results, and needs a type for each")
    return result_type


@cache
def _has_trait(op_class: type[Operation], trait: type[OpTrait]) -> bool:
    """xDSL searches an op's traits each time, and every pass asks these of every op."""
    return op_class.has_trait(trait)


class QOp(TensorOp, ABC):
    """An op from tensors to one tensor."""

    COST: ClassVar[int] = 1
    """About how many vector instructions a primitive takes for each result."""
    ULPS: ClassVar[float] = 0
    """How far a float32 result may lie from the true one; 0 if it is correctly rounded."""

    result = result_def(ANY_TENSOR)

    # What an op declares.

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The result's shape when the operands have `shapes`; raises if they do not fit."""
        raise NotImplementedError

    def default_element(self) -> Attribute:
        """The result's element type when the constructor is given none."""
        return types.element_of(self.operands[0].type)

    def evaluate(self, *arrays: Any) -> Array:
        """The result of a primitive. Floating-point warnings are off."""
        raise NotImplementedError

    def formula(self, *inputs: Any) -> Tensor:
        """The result of any other op on plain tensors, built from other ops."""
        raise Error("the op needs a formula method")

    def result_sizes(self, known: KnownSizes) -> Sizes:
        """A primitive's `result_shape`, with formulas in the place of `?`.

        Raises `OpenSizeError` if there are none; the program is then compiled for each size.
        """
        raise OpenSizeError(NEEDS_STATIC_SIZE)

    def result_range(self, *operands: Interval) -> Interval | None:
        """Bounds on an integer primitive's result before it wraps, if it has any."""
        return None

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any] | None:
        """The properties that change if the op runs on tensors in which its axis `i` is `order[i]`.

        `None` if it cannot. The op must keep the rank, and its operands must align at the end.
        """
        return None

    # What follows from that.

    @property
    def is_primitive(self) -> bool:
        """Whether `evaluate` is the meaning of this very op, with its types."""
        if type(self).evaluate is QOp.evaluate or self._is_widened:
            return False
        return _has_trait(type(self), KeepsCodes) or not self.is_quantized

    @property
    def _is_widened(self) -> bool:
        return _has_trait(type(self), WidensSmallFloats) and self.dtype in dtypes.HALVES

    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        if not self.is_primitive:
            return super().compute(arrays)
        with np.errstate(all="ignore"):
            return [np.asarray(self.evaluate(*arrays))]

    def result_shapes(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        return [self.result_shape(shapes)]

    def default_elements(self) -> Sequence[Attribute]:
        return [self.default_element()]

    @property
    def dtype(self) -> DType:
        return dtype_of(self.result.type)

    def expand(self, operands: Sequence[Tensor]) -> Tensor:
        """Builds the op's meaning on `operands`, whose sizes may be better known than its own."""
        if self._is_widened:
            return self.like(*(x.to(dtypes.F32) for x in operands)).to(self.dtype)
        result = call_extension("its formula", self.formula, *operands)
        return self.checked_results("its formula", [result], operands)[0]

    def expand_all(self, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self.expand(operands)]

    def like(self, *operands: Tensor, to: Element | None = None, **changes: Any) -> Tensor:
        """Builds this op again, with its properties, on other operands.

        If it has run-time scales, they stand among `operands` as they do among its own.
        """
        kept = self.properties[SEGMENTS] if self.has_run_time_scales else None
        return self.on_inputs(*operands, to=to, **{SEGMENTS: kept}, **changes)

    def on_inputs(self, *inputs: Input, to: ResultType = None, **changes: Any) -> Tensor:
        """As `like`, but only the inputs that are `Scaled` have run-time scales."""
        properties: dict[str, Any] = {**self.properties, SEGMENTS: None, **changes}
        properties.setdefault("shape", shape_of(self.result.type))
        return builder.emit(self.of(inputs, to, **properties))


def axes_of(x: Input, axes: int | Sequence[int] | None) -> list[int]:
    """`axes` counted from the front of `x`; `None` is all of them."""
    rank = len(builder.codes_of(x).shape)
    given = range(rank) if axes is None else np.atleast_1d(axes).tolist()
    return [axis + rank if axis < 0 else axis for axis in given]
