"""Where an emitter's ops go: into a block of IR, or straight on towards LLVM."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region

from qdialect.lowering.dialects import load_dialect

Handle: TypeAlias = Any
"""What stands for a value in one sink, such as an `SSAValue`."""
Emitted: TypeAlias = Any
"""An emitter's `Value`, whose `ssa` is a handle."""
Properties: TypeAlias = Mapping[str, Any]
LoopBody: TypeAlias = Callable[[Sequence[Handle]], Sequence[Handle]]
"""From the index and the carried values to those of the next round."""

_OP_CLASSES: dict[str, type[Operation]] = {op.name: op for op in func.Func.operations} | {
    op.name: op
    for dialect in ("arith", "llvm", "math", "memref", "scf", "vector")
    for op in load_dialect(dialect).operations
}


def create_op(
    name: str, type: Attribute | None, operands: Sequence[Handle], properties: Properties
) -> Operation:
    types = () if type is None else [type]
    return _OP_CLASSES[name].create(
        operands=operands, result_types=types, properties=properties, location=UNKNOWN_LOC
    )


class Sink(ABC):
    """Takes the ops of one function in order. An op without a result has the type `None`."""

    location: LocationAttr = UNKNOWN_LOC
    """What new ops are marked as coming from."""

    @abstractmethod
    def argument(self, type: Attribute) -> Handle:
        """Gives the function one more."""

    @abstractmethod
    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Emitted], properties: Properties
    ) -> Handle: ...

    @abstractmethod
    def add_at_top(self, name: str, type: Attribute, properties: Properties) -> Handle:
        """An op without operands, whose result the whole function can use."""

    @abstractmethod
    def add_qv(
        self,
        op_class: type[Any],
        type: Attribute | None,
        operands: Sequence[Emitted],
        properties: Properties,
    ) -> Emitted | None: ...

    @abstractmethod
    def loop(
        self, bounds: Sequence[Handle], initial: Sequence[Handle], body: LoopBody
    ) -> Sequence[Handle]:
        """An `scf.for` with this start, stop and step."""

    @abstractmethod
    def when(self, condition: Handle) -> AbstractContextManager[None]:
        """An `scf.if` around the ops that are added within."""


class BlockSink(Sink):
    """Appends ops to a function's entry block, or inserts them before an op."""

    def __init__(self, entry: Block) -> None:
        self.entry = self.block = entry
        self.before: Operation | None = None
        self._last_at_top: Operation | None = None

    def insert(self, op: Operation) -> Handle:
        op.location = self.location
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)
        return op.results[0] if op.results else None

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer = self.block, self.before
        self.block, self.before = block, None
        yield
        self.block, self.before = outer

    def argument(self, type: Attribute) -> Handle:
        return self.entry.insert_arg(type, len(self.entry.args))

    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Emitted], properties: Properties
    ) -> Handle:
        return self.insert(create_op(name, type, [x.ssa for x in operands], properties))

    def add_at_top(self, name: str, type: Attribute, properties: Properties) -> Handle:
        op = create_op(name, type, (), properties)
        if self._last_at_top is not None:
            self.entry.insert_op_after(op, self._last_at_top)
        elif self.entry.first_op is not None:
            self.entry.insert_op_before(op, self.entry.first_op)
        else:
            self.entry.add_op(op)
        self._last_at_top = op
        return op.results[0]

    def add_qv(
        self,
        op_class: type[Any],
        type: Attribute | None,
        operands: Sequence[Emitted],
        properties: Properties,
    ) -> Emitted | None:
        op = op_class.create(
            operands=[x.ssa for x in operands],
            result_types=() if type is None else [type],
            properties=properties,
        )
        result = self.insert(op)
        return None if type is None else operands[0].emitter.value(result)

    def loop(
        self, bounds: Sequence[Handle], initial: Sequence[Handle], body: LoopBody
    ) -> Sequence[Handle]:
        start, stop, step = bounds
        block = Block(arg_types=[value.type for value in (start, *initial)])
        with self.inside(block):
            self.insert(create_op("scf.yield", None, body(block.args), {}))
        self.insert(loop := scf.ForOp(start, stop, step, initial, block))
        return loop.results

    @contextmanager
    def when(self, condition: Handle) -> Iterator[None]:
        with self.inside(block := Block()):
            yield
            self.insert(create_op("scf.yield", None, (), {}))
        self.insert(scf.IfOp(condition, [], Region(block)))
