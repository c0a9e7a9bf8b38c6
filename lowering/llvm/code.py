"""A function of llvm ops under construction. It becomes IR of the llvm dialect, or text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region

from qdialect.lowering.vector.sink import Handle, Properties, create_op


class Code(ABC):
    """Each handle has a `type`, and each block has handles as its `args`."""

    entry: Any
    """The first block, to which ops go until another is entered."""
    location: LocationAttr = UnknownLoc()

    @abstractmethod
    def argument(self, type: Attribute) -> Handle:
        """Gives the function one more."""

    @abstractmethod
    def new_block(self, types: Sequence[Attribute] = ()) -> Any: ...

    @abstractmethod
    def enter(self, block: Any) -> None:
        """Puts a new block at the end of the function. Ops then go to it."""

    @abstractmethod
    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Handle], properties: Properties
    ) -> Handle:
        """Any op of the llvm dialect but a branch."""

    @abstractmethod
    def branch(self, condition: Handle | None, *ways: tuple[Any, Sequence[Handle]]) -> None:
        """Each way is a block and its arguments. With a condition there are two, true first."""


class DialectCode(Code):
    def __init__(self) -> None:
        self.entry = self._block = Block()
        self.region = Region(self.entry)

    def argument(self, type: Attribute) -> Handle:
        return self.entry.insert_arg(type, len(self.entry.args))

    def new_block(self, types: Sequence[Attribute] = ()) -> Block:
        return Block(arg_types=types)

    def enter(self, block: Block) -> None:
        self.region.add_block(block)
        self._block = block

    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Handle], properties: Properties
    ) -> Handle:
        if name == "llvm.call":
            return self._append(llvm.CallOp(properties["callee"], *operands, return_type=type))
        return self._append(create_op(name, type, operands, properties))

    def branch(self, condition: Handle | None, *ways: tuple[Block, Sequence[Handle]]) -> None:
        if condition is None:
            [(block, passed)] = ways
            self._append(llvm.BrOp(block, *passed))
        else:
            self._append(llvm.CondBrOp(condition, *ways[0], *ways[1]))

    def _append(self, op: Operation) -> Handle:
        op.location = self.location
        self._block.add_op(op)
        return op.results[0] if op.results else None
