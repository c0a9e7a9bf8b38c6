"""A node of a model's graph, and the table of the functions that turn nodes into ops."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from qdialect.builder import Tensor
from qdialect.ir.errors import Error
from qdialect.ir.registry import PROFILES

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Builds an operator's ops from its node and its inputs. The last op gives its output."""

KeyT = TypeVar("KeyT", bound=Hashable)
"""What a format refers to a tensor by: its name, or its index."""

_ConverterT = TypeVar("_ConverterT", bound=Converter)


@dataclass(frozen=True)
class Operator(Generic[KeyT]):
    """A node of the graph. An optional tensor that it leaves out is `None`."""

    name: str
    inputs: Sequence[KeyT | None]
    outputs: Sequence[KeyT | None]
    profile: str

    @property
    def runtime(self) -> str:
        """The profile's name, without any arguments."""
        return str(PROFILES[self.profile].name)

    def reads(self) -> Sequence[KeyT]:
        """Its inputs, and any other tensors of this graph that its subgraphs use."""
        return [key for key in self.inputs if key is not None]

    def writes(self) -> Sequence[KeyT]:
        return [key for key in self.outputs if key is not None]

    def nested(self) -> Sequence["Operator[Any]"]:
        """The operators of its subgraphs, at every depth."""
        return ()

    def variables_read(self) -> Collection[Hashable]:
        """Names for the state that it reads, which lasts from one call to the next."""
        return ()

    def variables_written(self) -> Collection[Hashable]:
        """The operator is kept, even without outputs, as long as one of these is read."""
        return ()

    def check_converted(self) -> None:
        """Raises if the converter overlooked something that the node says."""


class Converters:
    """The operators of one format that can be read."""

    def __init__(self) -> None:
        self._table: dict[str, tuple[Converter, int, int | None]] = {}

    def __call__(
        self, *names: str, inputs: int, optional: int | None = 0
    ) -> Callable[[_ConverterT], _ConverterT]:
        """Decorates the converter of these operators. With `optional=None`, any more may follow."""

        def register(converter: _ConverterT) -> _ConverterT:
            self._table.update(dict.fromkeys(names, (converter, inputs, optional)))
            return converter

        return register

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __getitem__(self, name: str) -> Converter:
        return self._table[name][0]

    def missing(self, op: Operator[Any]) -> set[str]:
        """The operators without a converter, among `op` and those in its subgraphs."""
        return {each.name for each in (op, *op.nested()) if each.name not in self._table}

    def convert(self, op: Operator[Any], inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        converter, needed, optional = self._table[op.name]
        if optional is not None and len(inputs) > needed + optional:
            raise Error(f"has {len(inputs)} inputs, and takes at most {needed + optional}")
        if sum(x is not None for x in inputs[:needed]) < needed:
            raise Error(f"needs {needed} input{'s' * (needed > 1)}")
        results = converter(op, *inputs)
        op.check_converted()
        return [results] if isinstance(results, Tensor) else results
