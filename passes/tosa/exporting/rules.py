"""The table of the functions that write primitives in TOSA, and what they see of the program."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import SSAValue

from qdialect.ir.dtypes import Array
from qdialect.passes.tosa.exporting.emitter import Emitter, Inexpressible
from qdialect.passes.tosa.exporting.words import Word


class Values:
    """What stands for each value of the q program.

    A value that TOSA cannot hold is no error until a rule asks for it: a rule may look through
    it instead, as that of a pool looks through its windows.
    """

    def __init__(self, out: Emitter) -> None:
        self.out = out
        self.arrays: dict[SSAValue, Array] = {}
        self.words: dict[SSAValue, Word | Inexpressible] = {}

    def __getitem__(self, value: SSAValue) -> Word:
        if value in self.arrays:
            return Word.of_array(self.out, self.arrays[value])
        if isinstance(found := self.words[value], Inexpressible):
            raise found
        return found


Rule: TypeAlias = Callable[[Any, Values], Word]
_RuleT = TypeVar("_RuleT", bound=Rule)

RULES: dict[str, Rule] = {}


def exports(*names: str) -> Callable[[_RuleT], _RuleT]:
    def register(rule: _RuleT) -> _RuleT:
        RULES.update({f"q.{name}": rule for name in names})
        return rule

    return register
