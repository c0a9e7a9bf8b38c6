"""A table from ops to the functions that lower them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from xdsl.ir import Operation

from qdialect.ir.errors import error_at

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Table(Generic[_Result]):
    def __init__(self, product: str) -> None:
        self._product = product
        self._functions: dict[str, Callable[..., _Result]] = {}

    def __call__(self, *ops: str | type[Operation]) -> Callable[[_Function], _Function]:
        """Decorates the function for these ops, or for all ops of a dialect that is named."""

        def register(function: _Function) -> _Function:
            self._functions.update({op if isinstance(op, str) else op.name: function for op in ops})
            return function

        return register

    def __contains__(self, op: Operation) -> bool:
        return op.name in self._functions or op.dialect_name() in self._functions

    def find(self, op: Operation) -> Callable[..., _Result]:
        if op not in self:
            raise error_at(op, f"this primitive has no {self._product}; give it a formula instead")
        return self._functions.get(op.name) or self._functions[op.dialect_name()]
