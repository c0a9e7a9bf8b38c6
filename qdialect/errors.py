"""The error that a user's input can cause, and how it names its place."""

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation


class Error(Exception):
    """Base of every error that a program, a model, an argument or an option can cause."""


class LocatedError(Error):
    """An error whose message already says where it is."""


def brief(message: object) -> str:
    """A message of one line, less its middle if it quotes something huge."""
    text = str(message).strip().replace("\n", " ")
    return text if len(text) <= 600 else f"{text[:400]} ... {text[-150:]}"


def error_at(op: Operation, message: object) -> Error:
    """An error that names the text position or the model node that `op` came from."""
    if isinstance(message, LocatedError):
        return message
    place = ""
    if isinstance(at := op.location, FileLineColLoc):
        place = f"{at.filename.data}:{at.line.data}:{at.column.data}: "
    if (node := op.attributes.get("node")) is not None:
        place += f"{getattr(node, 'data', node)}: "
    return LocatedError(f"{place}{op.name}: {brief(message)}")
