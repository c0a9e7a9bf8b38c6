"""The types and attributes that xDSL's TOSA dialect lacks."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum


@irdl_attr_definition
class ShapeType(ParametrizedAttribute, TypeAttribute):
    """`!tosa.shape<4>`: a list of that many sizes, known when the program is compiled."""

    name = "tosa.shape"
    rank: IntAttr

    @staticmethod
    def of_rank(rank: int) -> "ShapeType":
        return ShapeType(IntAttr(rank))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [IntAttr(parser.parse_integer(allow_boolean=False, allow_negative=False))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.rank.data}>")


class ResizeMode(StrEnum):
    NEAREST_NEIGHBOR = "NEAREST_NEIGHBOR"
    BILINEAR = "BILINEAR"


@irdl_attr_definition
class ResizeModeAttr(EnumAttribute[ResizeMode]):
    name = "tosa.resize_mode"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ResizeMode:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(ResizeMode)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TargetEnvAttr(ParametrizedAttribute):
    """The part of the standard that a module uses. `--tosa-validate` checks the ops against it."""

    name = "tosa.target_env"
    specification_version: StringAttr
    level: StringAttr
    profiles: ArrayAttr[StringAttr]
    extensions: ArrayAttr[StringAttr]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def word() -> StringAttr:
            return StringAttr(parser.parse_identifier_or_str_literal())

        def words() -> ArrayAttr[StringAttr]:
            return ArrayAttr(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, word))

        fields = {"specification_version": word, "level": word}
        parameters: list[Attribute] = []
        with parser.in_angle_brackets():
            for key, parse in {**fields, "profiles": words, "extensions": words}.items():
                if parameters:
                    parser.parse_punctuation(",")
                parser.parse_keyword(key)
                parser.parse_punctuation("=")
                parameters.append(parse())
        return parameters

    def print_parameters(self, printer: Printer) -> None:
        def word(text: StringAttr) -> None:
            printer.print_identifier_or_string_literal(text.data)

        with printer.in_angle_brackets():
            printer.print_string("specification_version = ")
            word(self.specification_version)
            printer.print_string(", level = ")
            word(self.level)
            for key, words in (("profiles", self.profiles), ("extensions", self.extensions)):
                printer.print_string(f", {key} = ")
                with printer.in_square_brackets():
                    printer.print_list(words, word)
