"""How a lowered function is called. It carries this as an attribute, so that any stage can run.

The function takes a flat buffer for each input and each output, then its state if it has any, then
the arena, then each `?` size of the inputs. Those sizes are the symbols `s0`, `s1` and so on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    i8,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation

from qdialect.ir import program
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, error_at
from qdialect.ir.extents import Extent, parse_extent, symbols_of
from qdialect.ir.integer_math import round_up
from qdialect.ir.signature import TensorInfo
from qdialect.ir.types import check_tensor_type, dtype_of, shape_of, static

ATTRIBUTE = "q.interface"
STATE_ALIGNMENT = 16
_GROUPS = ("inputs", "outputs", "states")


class Port(NamedTuple):
    """An input, an output or a state tensor."""

    name: str
    type: Attribute
    shape: tuple[Extent, ...]

    @property
    def dtype(self) -> DType:
        return dtype_of(self.type)

    @property
    def info(self) -> TensorInfo:
        return TensorInfo.of(self.name, self.type)


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[Port, ...] = ()
    initial_state: bytes = b""
    arena_bytes: Extent = 0
    port_offsets: tuple[int, ...] = ()
    """If asked for, a place in the arena at which the caller may keep each input and output."""

    @property
    def open_axes(self) -> dict[str, tuple[int, int]]:
        """For each symbol, the input and the axis whose size it is."""
        places = [
            (position, axis)
            for position, port in enumerate(self.inputs)
            for axis, size in enumerate(shape_of(port.type))
            if size is None
        ]
        return {f"s{number}": place for number, place in enumerate(places)}

    def attach_to(self, function: Operation) -> None:
        entries = {name: _ports_attribute(getattr(self, name)) for name in _GROUPS}
        if self.states:
            type = TensorType(i8, [len(self.initial_state)])
            entries["initial_state"] = DenseIntOrFPElementsAttr(type, BytesAttr(self.initial_state))
        else:
            del entries["states"]
        entries["arena_bytes"] = StringAttr(str(self.arena_bytes))
        if self.port_offsets:
            entries["port_offsets"] = DenseArrayBase.from_list(i64, self.port_offsets)
        function.attributes[ATTRIBUTE] = DictionaryAttr(entries)

    @classmethod
    def of(cls, function: Operation) -> Self:
        try:
            found: Self = _read(function.attributes[ATTRIBUTE])
        except (AttributeError, KeyError, TypeError, Error) as error:
            raise error_at(function, f"its {ATTRIBUTE} is malformed ({error!r})") from None
        return found


def state_offsets(states: Sequence[Port]) -> list[int]:
    """Where each tensor starts in the buffer of the state, and then where the last one ends."""
    sizes = (math.prod(static(shape_of(port.type))) * port.dtype.itemsize for port in states)
    return list(accumulate((round_up(size, STATE_ALIGNMENT) for size in sizes), initial=0))


def state_bytes(arrays: Sequence[Array]) -> bytes:
    """The buffer of a state whose tensors have these values."""
    return b"".join(a.tobytes().ljust(round_up(a.nbytes, STATE_ALIGNMENT), b"\0") for a in arrays)


def lowered_functions(module: ModuleOp) -> list[Any]:
    """The functions, at any later stage, that were functions on tensors."""
    return [op for op in module.ops if ATTRIBUTE in op.attributes]


def lowered_entry(module: ModuleOp) -> Any:
    """`@main`, or the only one of the `lowered_functions`."""
    functions = lowered_functions(module)
    functions = [f for f in functions if f.sym_name.data == "main"] or functions
    if len(functions) != 1:
        raise Error("a program needs one function, or one named @main")
    return functions[0]


def signature_function(module: ModuleOp) -> FuncOp:
    """The entry function, or for a later stage a stand-in on tensors that computes nothing."""
    if not lowered_functions(module):
        return program.entry_function(module)
    interface = Interface.of(lowered_entry(module))
    block = Block(arg_types=[port.type for port in interface.inputs])
    return program.entry_function(
        program.assemble(block, [], [port.name for port in interface.inputs])
    )


def _ports_attribute(ports: Sequence[Port]) -> Attribute:
    def entries(port: Port) -> dict[str, Attribute]:
        found = {"name": StringAttr(port.name), "type": port.type}
        if None in shape_of(port.type):
            found["shape"] = ArrayAttr([StringAttr(str(size)) for size in port.shape])
        return found

    return ArrayAttr([DictionaryAttr(entries(port)) for port in ports])


@lru_cache(maxsize=8)
def _read(attribute: Any) -> Any:
    entries = attribute.data
    groups: Any = [tuple(_read_port(p.data) for p in entries.get(name, ())) for name in _GROUPS]
    initial = entries["initial_state"].data.data if "states" in entries else b""
    inputs, outputs, states = groups
    offsets = entries["port_offsets"].get_values() if "port_offsets" in entries else ()
    interface = Interface(
        inputs, outputs, states, initial, parse_extent(entries["arena_bytes"].data), offsets
    )
    extents = [interface.arena_bytes, *(n for ports in groups for p in ports for n in p.shape)]
    if unknown := {s for extent in extents for s in symbols_of(extent)} - set(interface.open_axes):
        raise Error(f"no input has the size {min(unknown)}")
    return interface


def _read_port(entries: Any) -> Port:
    check_tensor_type(type := entries["type"])
    declared: Any = shape_of(type)
    sizes = [parse_extent(size.data) for size in entries["shape"]] if None in declared else declared
    if len(sizes) != len(declared):
        raise Error("a shape has another rank than its type")
    return Port(str(entries["name"].data), type, tuple(sizes))
