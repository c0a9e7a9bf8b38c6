"""The object code and data that the JIT loads, and their form on disk."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.extents import Extent, evaluate, parse_extent
from qdialect.ir.integer_math import round_up
from qdialect.ir.locations import Node
from qdialect.lowering.jit.loader import ALIGNMENT

_LENGTH_BYTES = 8


class StepInfo(NamedTuple):
    kind: str
    multiply_adds: Extent
    node: Node | None
    """The operator of the model file that it came from."""


class Argument(NamedTuple):
    dtype: DType
    shape: tuple[Extent, ...]


@dataclass(frozen=True)
class Signature:
    """What a call has to know of the code."""

    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    open_axes: Mapping[str, tuple[int, int]]
    """For each size that the program takes, the input and the axis that has it."""
    arena_bytes: Extent
    initial_state: bytes | None
    allows_in_place: bool
    """Whether an output may be the very memory of an input."""
    team_size: int
    """The threads that may share a step, or 0 if the program calls its kernels directly."""
    updates: tuple[tuple[int, int], ...] = ()
    """Pairs of an input and an output that starts as its copy. The two may be one array."""

    def size_for(self, extent: Extent, inputs: Sequence[Array]) -> int:
        def size_of(symbol: str) -> int:
            position, axis = self.open_axes[symbol]
            return int(inputs[position].shape[axis])

        return extent if isinstance(extent, int) else int(evaluate(extent, size_of))

    def shape_for(self, argument: Argument, inputs: Sequence[Array]) -> tuple[int, ...]:
        return tuple([self.size_for(size, inputs) for size in argument.shape])


@dataclass(frozen=True)
class Binary:
    objects: tuple[bytes, ...]
    """With a team the last is its scheduler, so that a warm cache needs no LLVM."""
    constants: Mapping[str, bytes | memoryview]
    signature: Signature
    steps: tuple[StepInfo, ...]

    def to_bytes(self) -> bytes:
        """The length of some JSON; that; then the objects, constants and state, each aligned."""
        interface, state = self.signature, self.signature.initial_state
        header = {
            "objects": list(map(len, self.objects)),
            "constants": {name: len(data) for name, data in self.constants.items()},
            "arguments": [
                [(str(dtype), list(map(str, shape))) for dtype, shape in arguments]
                for arguments in (interface.inputs, interface.outputs)
            ],
            "open_axes": interface.open_axes,
            "arena_bytes": str(interface.arena_bytes),
            "state": None if state is None else len(state),
            "flags": (interface.allows_in_place, interface.team_size),
            "updates": interface.updates,
            "steps": [(kind, str(count), node) for kind, count, node in self.steps],
        }
        text = json.dumps(header).encode()
        first = len(text).to_bytes(_LENGTH_BYTES) + text
        parts: list[bytes | memoryview] = [
            first,
            *self.objects,
            *self.constants.values(),
            state or b"",
        ]
        return b"".join(p for part in parts for p in (part, bytes(-len(part) % ALIGNMENT)))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        """The constants are views of `data`."""
        rest = memoryview(data)

        def take(size: int) -> memoryview:
            nonlocal rest
            part, rest = rest[:size], rest[round_up(size, ALIGNMENT) :]
            return part

        first = take(_LENGTH_BYTES + int.from_bytes(rest[:_LENGTH_BYTES]))
        header = json.loads(bytes(first[_LENGTH_BYTES:]))
        objects = tuple(bytes(take(size)) for size in header["objects"])
        constants = {name: take(size) for name, size in header["constants"].items()}
        inputs, outputs = (tuple(_argument(*a) for a in group) for group in header["arguments"])
        signature = Signature(
            inputs,
            outputs,
            {name: (position, axis) for name, (position, axis) in header["open_axes"].items()},
            parse_extent(header["arena_bytes"]),
            None if header["state"] is None else bytes(take(header["state"])),
            *header["flags"],
        )
        signature = replace(signature, updates=tuple(map(tuple, header["updates"])))
        steps = tuple(
            StepInfo(kind, parse_extent(count), Node(*node) if node else None)
            for kind, count, node in header["steps"]
        )
        return cls(objects, constants, signature, steps)


def _argument(dtype: str, shape: list[Any]) -> Argument:
    known = next(known for known in dtypes.ALL if str(known) == dtype)
    return Argument(known, tuple(map(parse_extent, shape)))
