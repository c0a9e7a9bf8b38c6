"""MLIR's `// expected-error @+1 {{text}}` comments, which `--verify-diagnostics` checks."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qdialect.ir.errors import Error

_START = re.compile(r"//.*?\bexpected-(?:error|warning|note|remark)\b(?=.*\{\{)")
_COMMENT = re.compile(
    r"expected-(?P<kind>error|warning|note|remark)(?P<is_regex>-re)?\s*"
    r"(?:@(?P<offset>[+-]\d{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*$"
)


class Expectation(NamedTuple):
    kind: str
    text: str
    pattern: re.Pattern[str]
    stated_at: int
    """The line of the comment."""
    line: int | None
    """The line that the message has to name, if any."""


def has_expectations(source: str) -> bool:
    return _START.search(source) is not None


def read_expectations(source: str, filename: str) -> list[Expectation]:
    lines = dict(enumerate(source.split("\n"), 1))
    comments = [number for number, line in lines.items() if _START.search(line)]
    # `@above` and `@below` mean the nearest line that is not an expectation itself.
    others = lines.keys() - set(comments)
    expectations = []
    for number in comments:
        if (found := _COMMENT.search(lines[number])) is None:
            raise Error(
                f"{filename}:{number}: write an expectation as expected-error @+1 {{{{text}}}}"
            )
        line: int | None
        match found["offset"]:
            case "unknown":
                line = None
            case "above":
                line = max((other for other in others if other < number), default=0)
            case "below":
                line = min((other for other in others if other > number), default=0)
            case offset:
                line = number + int(offset or 0)
        try:
            pattern = _pattern(found["text"], is_regex=bool(found["is_regex"]))
        except re.error as error:
            raise Error(f"{filename}:{number}: bad regular expression: {error}") from None
        expectations.append(Expectation(found["kind"], found["text"], pattern, number, line))
    return expectations


def _pattern(text: str, *, is_regex: bool) -> re.Pattern[str]:
    """With `-re`, the parts in double braces are regular expressions. All else is plain text."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if is_regex else [text]
    return re.compile("".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts)))


def surprises(
    expectations: Sequence[Expectation], error: Error | None, filename: str
) -> Iterator[str]:
    """A message for an error that was not expected, and for each expected one that did not come."""
    unmet = list(expectations)
    if error is not None:
        place = re.match(rf"{re.escape(filename)}:(\d+):\d+: ", str(error))
        message = str(error)[place.end() if place else 0 :]
        for expectation in unmet:
            # An error of a whole pass names no line, so it may be expected anywhere.
            is_at_its_line = place is None or expectation.line in (None, int(place[1]))
            if (
                expectation.kind == "error"
                and is_at_its_line
                and expectation.pattern.search(message)
            ):
                unmet.remove(expectation)
                break
        else:
            yield f"{place[0] if place else f'{filename}: '}unexpected error: {message}"
    for kind, text, _, stated_at, _ in unmet:
        yield f'{filename}:{stated_at}: expected {kind} "{text}" was not produced'
