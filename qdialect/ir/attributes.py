"""The attributes of the q dialect."""

import hashlib
from collections.abc import Collection
from functools import cached_property
from typing import Self

import numpy as np
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qdialect.ir import dtypes, spill
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.literals import format_dense, parse_dense
from qdialect.ir.locations import Node
from qdialect.ir.registry import PROFILES
from qdialect.ir.rounding import ROUNDINGS, Rounding
from qdialect.ir.types import check_tensor_type, dtype_of, shape_of, static, tensor
from qdialect.ir.xdsl_fixes import parse_name


def check_known(kind: str, name: str, known: Collection[str]) -> str:
    if not isinstance(name, str) or name not in known:
        raise Error(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return name


def _parse_name(parser: AttrParser, kind: str, known: Collection[str]) -> str:
    with parser.in_angle_brackets():
        start = parser.pos
        try:
            return check_known(kind, parser.parse_identifier_or_str_literal(), known)
        except Error as error:
            parser.raise_error(str(error), start)


@irdl_attr_definition
class RoundingAttr(Data[str]):
    """`#q.rounding<half_up>`: a built-in or a registered rounding."""

    name = "q.rounding"

    @classmethod
    def checked(cls, name: str) -> Self:
        return cls(check_known("rounding", name, ROUNDINGS))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return _parse_name(parser, "rounding", ROUNDINGS)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_identifier_or_string_literal(self.data)

    @property
    def function(self) -> Rounding:
        return ROUNDINGS[check_known("rounding", self.data, ROUNDINGS)]


@irdl_attr_definition
class ProfileAttr(Data[str]):
    """`#q.profile<"litert">`: whose arithmetic an op on quantized tensors uses."""

    name = "q.profile"

    @staticmethod
    def check_name(name: str) -> None:
        # With only `qdialect.q` imported there are no profiles yet. Verifying a program has them.
        if PROFILES:
            PROFILES[check_known("profile", name, PROFILES)].check_arguments()

    @classmethod
    def checked(cls, name: str) -> Self:
        cls.check_name(name)
        return cls(name)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return _parse_name(parser, "profile", PROFILES)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data)


@irdl_attr_definition
class NodeAttr(Data[Node]):
    """`#q.node<3, "ADD", "sum">`: how text shows the operator that an op came from.

    An op keeps its node in its location, where `node_of` finds it.
    """

    name = "q.node"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Node:
        with parser.in_angle_brackets():
            position = parser.parse_integer()
            parser.parse_punctuation(",")
            operator = parse_name(parser)
            parser.parse_punctuation(",")
            return Node(position, operator, parse_name(parser))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.data.position}, ")
            printer.print_list(self.data[1:], printer.print_string_literal)


class Elements:
    """A read-only array that compares and hashes by its bits."""

    def __init__(self, array: Array) -> None:
        # A view could still change through its base, unless that is read-only too.
        owner = array.base if isinstance(array.base, np.ndarray) else array
        is_frozen = not owner.flags.writeable and array.flags.c_contiguous and array.flags.aligned
        self.array = array if is_frozen else array.copy()
        self.array.flags.writeable = False

    @cached_property
    def key(self) -> tuple[DType, tuple[int, ...], bytes]:
        """The type, the shape, and a digest of the bits."""
        digest = hashlib.sha256(self.array.ravel().view(dtypes.U8).data).digest()
        spill.release(self.array)
        return self.array.dtype, self.array.shape, digest

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Elements) and self.key == other.key)

    def __hash__(self) -> int:
        return hash(self.key)


def parse_typed_elements(parser: AttrParser) -> tuple[Elements, Attribute]:
    """Parses `dense<...> : type`, where the elements may be quantized."""
    start = parser.pos
    to_array = parse_dense(parser)
    parser.parse_punctuation(":")
    type = parser.parse_type()
    try:
        check_tensor_type(type)
        return Elements(to_array(static(shape_of(type)), dtype_of(type))), type
    except Error as error:
        parser.raise_error(str(error), start)


def print_typed_elements(printer: Printer, array: Array, type: Attribute) -> None:
    limit: int | None = getattr(printer, "elide_above", None)
    is_elided = limit is not None and array.size > limit
    printer.print_string('dense<"elided"> : ' if is_elided else f"dense<{format_dense(array)}> : ")
    printer.print_attribute(type)


@irdl_attr_definition
class ElementsAttr(Data[Elements]):
    """`#q.elements<dense<[1, 2]> : tensor<2xi8>>`: an array, kept as numpy holds it."""

    name = "q.elements"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Elements:
        with parser.in_angle_brackets():
            return parse_typed_elements(parser)[0]

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_typed_elements(printer, self.array, tensor(self.array.shape, self.array.dtype))

    @property
    def array(self) -> Array:
        return self.data.array
