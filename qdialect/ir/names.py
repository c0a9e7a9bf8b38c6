"""The names under which traces, dumps, reports and ranges files show a program's tensors."""

from collections import Counter
from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from qdialect.ir.locations import node_of


def name_of(value: SSAValue, position: int) -> str:
    """That of the output of its model's operator, or else its SSA name, or else `%position`."""
    node = node_of(value.owner) if isinstance(value.owner, Operation) else None
    return (node and node.output) or value.name_hint or f"%{position}"


class UniqueNames:
    """Gives a name that is taken the endings `#2`, `#3` and so on."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats = Counter[str]()

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._taken:
            self._repeats[name] += 1
            unique = f"{name}#{self._repeats[name] + 1}"
        self._taken.add(unique)
        return unique
