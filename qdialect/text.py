"""Programs as MLIR text."""

import io
from collections import Counter

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import Attribute
from xdsl.utils.exceptions import DiagnosticException, MultipleSpansParseError, ParseError

from qdialect.dialect import q_dialect
from qdialect.errors import Error, LocatedError
from qdialect.program import verify
from qdialect.types import Quant, QuantizedType, element_of
from qdialect.workarounds import ExactPrinter, LocatingParser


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


def parse(context: Context, text: str, filename: str, *, verified: bool = True) -> ModuleOp:
    """The module that `text` holds."""
    source = text.removeprefix("\ufeff")
    parser = None
    try:
        parser = LocatingParser(context, source, filename)
        module = parser.parse_module()
    except (ParseError, MultipleSpansParseError) as error:
        at = error.span.get_location()
        raise LocatedError(f"{filename}:{at.line}:{at.col}: {error.msg}") from None
    except (Error, DiagnosticException, RecursionError, ValueError, OverflowError) as error:
        # xDSL lets these through without a position; the parser still stands at the cause.
        before = source[: parser.pos if parser else 0]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        raise LocatedError(f"{filename}:{line}:{column}: {cause}") from None
    if verified:
        verify(module)
    return module


class _AliasingPrinter(ExactPrinter):
    """Prints a quantized type by its alias."""

    aliases: dict[Attribute, str]
    elide_above: int | None

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, QuantizedType) and attribute in self.aliases:
            self.print_string(self.aliases[attribute])
        else:
            super().print_attribute(attribute)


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
    printer.elide_above, printer.aliases = elide_above, {}
    # A list of scales would bury each line that mentions it, so it is written once, at the top.
    values = (v for op in module.walk() for v in (*op.operands, *op.results))
    for element in Counter(element_of(value.type) for value in values):
        if isinstance(element, QuantizedType) and len(element.data.scales) > 4:
            printer.aliases[element] = f"!q{len(printer.aliases)}"
            stream.write(f"{printer.aliases[element]} = {element}\n")
    printer.print_op(module)
    return stream.getvalue() + "\n"
