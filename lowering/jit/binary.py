"""The object code and data that the JIT loads, and their form on disk."""

import io
import json
from dataclasses import astuple, dataclass
from typing import Any, Self

from qdialect.ir import dtypes
from qdialect.ir.locations import Node
from qdialect.lowering.jit.entry import Argument, Interface
from qdialect.passes.analysis.sizes import Symbol


@dataclass(frozen=True)
class StepInfo:
    kind: str
    op: str
    """The name of the op that it computes."""
    work: int | None
    """About how many vector instructions it takes; `None` if that depends on `?` sizes."""
    macs: int
    node: Node | None
    """The operator of the model file that it came from."""


@dataclass(frozen=True)
class Binary:
    objects: tuple[bytes, ...]
    """With several threads the last is the scheduler, so that a warm cache needs no LLVM."""
    constants: dict[str, bytes]
    interface: Interface
    steps: tuple[StepInfo, ...]

    def to_bytes(self) -> bytes:
        """A line of JSON, then the code and the constants."""
        face = self.interface
        header = {
            "objects": list(map(len, self.objects)),
            "constants": {name: len(data) for name, data in self.constants.items()},
            "arguments": [
                [(str(argument.dtype), argument.shape) for argument in arguments]
                for arguments in (face.inputs, face.outputs)
            ],
            "open_sizes": face.open_sizes,
            "scalars": (face.arena_bytes, face.allows_in_place, face.threads),
            "steps": [astuple(step) for step in self.steps],
        }
        line = json.dumps(header, default=int).encode()
        return b"".join([line, b"\n", *self.objects, *self.constants.values()])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stream = io.BytesIO(data)
        header = json.loads(stream.readline())
        objects = tuple(map(stream.read, header["objects"]))
        constants = {name: stream.read(size) for name, size in header["constants"].items()}
        inputs, outputs = (tuple(_argument(*a) for a in group) for group in header["arguments"])
        open_sizes = tuple(Symbol(*symbol) for symbol in header["open_sizes"])
        steps = tuple(
            StepInfo(kind, op, work, macs, Node(*node) if node else None)
            for kind, op, work, macs, node in header["steps"]
        )
        interface = Interface(inputs, outputs, open_sizes, *header["scalars"])
        return cls(objects, constants, interface, steps)


def _argument(dtype: str, shape: list[Any]) -> Argument:
    sizes = tuple(size if isinstance(size, int) else Symbol(*size) for size in shape)
    return Argument(next(known for known in dtypes.ALL if str(known) == dtype), sizes)
