"""The error that a user's input can cause, and how it names its place."""

import difflib
import string
from collections.abc import Callable, Iterable
from typing import Any

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation

from qdialect.ir.locations import node_of, place_of


class Error(Exception):
    """Base of every error that a program, a model, an argument or an option can cause."""


class LocatedError(Error):
    """An error whose message already says where it is."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Error(message)


NEEDS_STATIC_SIZE = "needs a static size here; give the input shapes"


class OpenSizeError(Error):
    """A `?` size has to be known before this can be compiled."""


class _LocatedOpenSizeError(OpenSizeError, LocatedError):
    pass


def brief(message: object) -> str:
    """A message of one line, less its middle if it quotes something huge."""
    text = str(message).strip(string.whitespace).replace("\n", " ")
    return text if len(text) <= 600 else f"{text[:400]} ... {text[-150:]}"


def printable(text: object) -> str:
    """`text` with escapes for the characters that a terminal would obey, or would not show."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def error_at(op: Operation, message: object) -> Error:
    """An error that names the text position or the model node that `op` came from."""
    if isinstance(message, LocatedError):
        return message
    place = ""
    if (at := place_of(op)) is not None:
        place = f"{at.filename.data}:{at.line.data}:{at.column.data}: "
    if (node := node_of(op)) is not None:
        place += f"{node}: "
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    kind = _LocatedOpenSizeError if isinstance(message, OpenSizeError) else LocatedError
    return kind(f"{place}{name}: {brief(message)}")


def nearest(name: str, known: Iterable[str]) -> str:
    """The one of `known` that a misspelt `name` most likely stands for."""
    return difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]


def call_extension(what: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that a user may have written, perhaps with the wrong parameters."""
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        was_entered = error.__traceback__ is None or error.__traceback__.tb_next is not None
        if was_entered:
            raise
        raise Error(f"{what} has the wrong parameters: {error}") from None
