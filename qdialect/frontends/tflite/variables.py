"""What a model keeps from one call to the next: variable tensors and resource variables.

While the file is read, each variable has a current value. Its first is an argument of the program
and its last a result, which makes it a state.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute, Block, SSAValue

from qdialect import q
from qdialect.builder import Tensor, placed
from qdialect.frontends import allowance
from qdialect.frontends.tflite.tensors import StoredTensor
from qdialect.ir import types
from qdialect.ir.dtypes import I8, I32, Array
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape, dtype_of, format_shape, quantization_of


class Resource(NamedTuple):
    """The name of a resource variable. That of a variable tensor is its key."""

    container: str
    shared_name: str


def at_rest(shape: Shape, element: Attribute) -> Tensor:
    """What the runtimes fill a variable with: its zero point if it is int8, and otherwise 0."""
    if None in shape:
        raise Error("a state needs known sizes; give the input shapes")
    if min(sizes := types.static(shape), default=0) < 0:
        raise Error(f"{list(sizes)} is not a shape")
    grid, dtype = quantization_of(element), dtype_of(element)
    allowance.spend_on_array(shape, dtype)
    code = grid.zero_points[0] if grid and dtype == I8 else 0
    return q.constant(np.full(sizes, code, dtype), element)


class Variables:
    def __init__(self) -> None:
        self.current: dict[Hashable, Tensor] = {}
        self._initial: list[Array] = []
        self._arguments = Block()
        """Holds the first values until the program's own inputs are all known."""
        self._resources: dict[SSAValue, Resource] = {}

    def handle(self, resource: Resource) -> Tensor:
        """A tensor that stands for `resource`, so that operators can pass it on."""
        token = q.constant(0, I32)
        self._resources[token.value] = resource
        return token

    def is_handle(self, x: Tensor) -> bool:
        return x.value in self._resources

    def resource_of(self, handle: Tensor) -> Resource:
        if not self.is_handle(handle):
            raise Error("needs the handle of a variable, known when the file is read")
        return self._resources[handle.value]

    def declare(self, name: Hashable, initial: Tensor) -> None:
        assert initial.constant is not None and name not in self.current
        self._initial.append(initial.constant)
        argument = self._arguments.insert_arg(initial.value.type, len(self._arguments.args))
        self.current[name] = Tensor(argument)

    def read(self, name: Hashable, stored: StoredTensor, shape: Shape | None = None) -> Tensor:
        """The current value. A new variable has `shape`, or else that of the `stored` tensor."""
        if name not in self.current:
            self.declare(name, at_rest(stored.shape if shape is None else shape, stored.element))
        return q.storage_cast(self.current[name], stored.element)

    def write(self, name: Hashable, value: Tensor) -> None:
        if name not in self.current:
            self.declare(name, at_rest(value.shape, value.element))
        if (old := self.current[name]).shape != value.shape:
            shapes = format_shape(old.shape), format_shape(value.shape)
            raise Error("a variable cannot change its shape from {} to {}".format(*shapes))
        self.current[name] = q.storage_cast(value, old.element)

    def become_arguments(
        self, block: Block, outputs: Sequence[Tensor]
    ) -> tuple[list[SSAValue], list[Array]]:
        """Appends the states to the arguments of `block`. Gives all results and initial values."""
        results = [placed(value) for value in (*outputs, *self.current.values())]
        arguments: dict[SSAValue, SSAValue] = {}
        for first in self._arguments.args:
            arguments[first] = block.insert_arg(first.type, len(block.args))
            first.replace_all_uses_with(arguments[first])
        return [arguments.get(value, value) for value in results], self._initial
