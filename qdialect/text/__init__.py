"""Programs as MLIR text."""

import io

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError

from qdialect.dialect import Quant, q_dialect
from qdialect.ir.attributes import NodeAttr
from qdialect.ir.errors import Error, LocatedError, brief
from qdialect.ir.locations import node_of
from qdialect.ir.program import verify
from qdialect.ir.types import QuantizedType, element_of
from qdialect.ir.xdsl_fixes import ExactPrinter, outside_implicit_builder
from qdialect.ops.base import TensorOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.syntax import shown_attributes
from qdialect.text.parser import TOO_DEEP, LocatingParser


def language_context() -> Context:
    context = Context()
    for dialect in (Builtin, Func, Quant, q_dialect()):
        context.load_dialect(dialect)
    return context


def decode(data: bytes, filename: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{filename}: not UTF-8 text (byte {error.start}: {error.reason})") from None


@outside_implicit_builder()
def parse(context: Context, text: str, filename: str, *, verified: bool = True) -> ModuleOp:
    """The module that `text` holds."""
    source = text.removeprefix("\ufeff")
    if not source.strip():
        raise LocatedError(f"{filename}:1:1: the text is empty")
    parser = None
    try:
        parser = LocatingParser(context, source, filename)
        module = parser.parse_module()
    except (ParseError, MultipleSpansParseError) as error:
        at = error.span.get_location()
        raise LocatedError(f"{filename}:{at.line}:{at.col}: {brief(error.msg)}") from None
    except Exception as error:
        # xDSL meets bad text with asserts and any other exception; the parser stands at the cause.
        before = source[: parser.pos if parser else 0]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        known = {RecursionError: TOO_DEEP, MemoryError: "not enough memory"}
        cause = known.get(type(error)) or brief(error) or "cannot read this"
        raise LocatedError(f"{filename}:{line}:{column}: {cause}") from None
    if verified:
        verify(module)
    return module


class _AliasingPrinter(ExactPrinter):
    """Prints a quantized type or a node by its alias."""

    aliases: dict[Attribute, str]
    elide_above: int | None

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, QuantizedType | NodeAttr) and attribute in self.aliases:
            self.print_string(self.aliases[attribute])
        else:
            super().print_attribute(attribute)

    def print_op_with_default_format(self, op: Operation) -> None:
        """The generic form shows a q op's node as the custom one does."""
        own = op.attributes
        try:
            op.attributes = shown_attributes(op) if isinstance(op, TensorOp | FusedOp) else own
            super().print_op_with_default_format(op)
        finally:
            op.attributes = own


def _aliases(module: ModuleOp) -> dict[Attribute, str]:
    """Names for what would bury each line that mentions it, and so is written once, at the top.

    That is any list of scales; in a whole network, also every quantized type and every node.
    """
    ops = list(module.walk())
    found = (node_of(op) for op in ops if isinstance(op, TensorOp | FusedOp))
    nodes = [NodeAttr(node) for node in dict.fromkeys(found) if node is not None]
    is_network = len(nodes) > 8
    elements = (element_of(value.type) for op in ops for value in (*op.operands, *op.results))
    grids = dict.fromkeys(
        element
        for element in elements
        if isinstance(element, QuantizedType) and (is_network or len(element.data.scales) > 4)
    )
    aliases: dict[Attribute, str] = {grid: f"!q{index}" for index, grid in enumerate(grids)}
    if is_network:
        positions = [node.data.position for node in nodes]
        is_distinct = len(set(positions)) == len(positions)
        for node, number in zip(nodes, positions if is_distinct else range(len(nodes))):
            aliases[node] = f"#node{number}"
    return aliases


def _definition(attribute: Attribute, elide_above: int | None) -> str:
    count = len(attribute.data.scales) if isinstance(attribute, QuantizedType) else 0
    if elide_above is None or count <= max(elide_above, 4):
        return str(attribute)
    return f"{str(attribute).partition(', {')[0]}, {{{count} scales elided}}>"


def to_text(
    module: ModuleOp,
    *,
    elide_above: int | None = None,
    generic: bool = False,
    debuginfo: bool = False,
) -> str:
    """Text that parses back to `module`, unless `elide_above` cuts its larger constants."""
    stream = io.StringIO()
    printer = _AliasingPrinter(stream, print_generic_format=generic, print_debuginfo=debuginfo)
    printer.elide_above, printer.aliases = elide_above, _aliases(module)
    for attribute, alias in printer.aliases.items():
        stream.write(f"{alias} = {_definition(attribute, elide_above)}\n")
    try:
        printer.print_op(module)
    except (NotImplementedError, RecursionError) as error:
        # xDSL reads more than it can print: an f80, or an affine sum of thousands of terms.
        raise Error(f"the program has an attribute that cannot be printed ({error!r})") from None
    return stream.getvalue() + "\n"
