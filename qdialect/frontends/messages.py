"""Says where a model is wrong: in one printable line, whatever its file holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from qdialect.frontends import allowance
from qdialect.ir.errors import Error, LocatedError, printable

_LONGEST_WORD = 120
_LONGEST_CLAUSE = 500
_LONGEST_LIST = 4000
"""Of operators or of tensors. A user needs all of those, and will paste the tensors' names."""


Cut: TypeAlias = Mapping[str, Sequence[str]]
"""The names of the tensors that are to be the `inputs`, the `outputs`, or both."""


class RefusedModelError(LocatedError):
    """Its message ends with `as_keywords(cut)`, which a command replaces by its flags."""

    cut: Cut


def as_keywords(cut: Cut) -> str:
    return printable(", ".join(f"{role}={list(names)}" for role, names in cut.items()))


class Refusal(Error):
    """All that keeps a model from being read, and how to read the rest of it."""

    def __init__(
        self, operators: Sequence[str], errors: Sequence[str] = (), cut: Cut | None = None
    ) -> None:
        clauses = [_shortened(error, _LONGEST_CLAUSE) for error in errors]
        if operators:
            listed = f"unsupported operator{'s' * (len(operators) > 1)}: {', '.join(operators)}"
            clauses.insert(0, _shortened(listed, _LONGEST_LIST))
        self.cut = cut if cut and len(as_keywords(cut)) <= _LONGEST_LIST else {}
        if self.cut:
            clauses.append(f"to read the rest, cut the model with {as_keywords(self.cut)}")
        super().__init__("; ".join(clauses))


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Starts the message of any error within by naming `place`."""
    try:
        yield
    except Error as error:
        message = str(error)
        raise LocatedError(
            message if message.startswith(f"{place}: ") else f"{place}: {message}"
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around all work on one model."""
    try:
        with allowance.for_one_model():
            yield
    except Refusal as refusal:
        located = RefusedModelError(f"{path}: {refusal}")
        located.cut = refusal.cut
        raise located from None
    except Error as error:
        raise LocatedError(f"{path}: {_shortened(str(error), _LONGEST_CLAUSE)}") from None


def _shortened(message: str, most: int) -> str:
    """Long names go first, so that what is said of them stays."""
    words = re.sub(r"\S+", lambda word: _elided(word[0], _LONGEST_WORD), message)
    return _elided(printable(_elided(words, most)), most)


def _elided(text: str, most: int) -> str:
    kept = (most - len("...")) // 2
    return text if len(text) <= most else f"{text[:kept]}...{text[-kept:]}"
