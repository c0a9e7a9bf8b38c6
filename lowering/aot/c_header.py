"""The C header of an object file. Text from a model appears only in escaped string literals."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.extents import Extent
from qdialect.ir.types import format_shape
from qdialect.lowering.aot.footprint import Footprint
from qdialect.lowering.interface import STATE_ALIGNMENT, Interface, Port
from qdialect.lowering.status import MESSAGES


def _c_type(dtype: DType) -> str:
    """Values of under 8 bits take the low bits of a byte; small floats are passed as their bits."""
    floats = {dtypes.F32: "float", dtypes.F64: "double", dtypes.COMPLEX64: "float"}
    is_signed = dtype in dtypes.SIGNED and not dtypes.is_sub_byte(dtype)
    return floats.get(dtype, f"{'' if is_signed else 'u'}int{8 * dtype.itemsize}_t")


def _literal(text: str) -> str:
    plain = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-.:;,/"
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def _macros(prefix: str, port: Port, sizes: Mapping[str, str]) -> Iterator[str]:
    info = port.info
    yield f"\n/* {info.dtype} {format_shape(info.shape)} */"
    yield f"#define {prefix}_NAME {_literal(info.name)}"
    # A complex element is two floats.
    count = math.prod(port.shape) * (2 if info.dtype == dtypes.COMPLEX64 else 1)
    yield _size_macro(f"{prefix}_ELEMENTS", count, sizes)
    yield f"#define {prefix}_RANK {len(port.shape)}"
    if port.shape:
        parameters = f"({', '.join(sizes.values())})" if None in info.shape else ""
        listed = ", ".join(_c_formula(size, sizes) for size in port.shape)
        yield f"#define {prefix}_SHAPE{parameters} {{{listed}}}"
    if isinstance(info.scale, float):
        yield f"#define {prefix}_SCALE {info.scale!r}"
        yield f"#define {prefix}_ZERO_POINT ({info.zero_point})"


def _c_formula(extent: Extent, names: Mapping[str, str]) -> str:
    formula = re.sub(r"s\d+", lambda symbol: f"(size_t)({names[symbol[0]]})", str(extent))
    return formula.replace("//", "/")


def _size_macro(name: str, extent: Extent, sizes: Mapping[str, str]) -> str:
    """A number, or a macro that takes all of the function's `?` sizes."""
    if isinstance(extent, int):
        return f"#define {name} {max(extent, 1)}"
    return f"#define {name}({', '.join(sizes.values())}) ({_c_formula(extent, sizes)})"


def _state(name: str, interface: Interface) -> Iterator[str]:
    yield f"\n#define {name.upper()}_STATE_BYTES {max(len(interface.initial_state), 1)}"
    yield f"#define {name.upper()}_STATE_ALIGNMENT {STATE_ALIGNMENT}"
    yield "\n/* Gives the state its initial values. Call this before the first call. */"
    yield f"static inline void {name}_reset(void *state) {{"
    yield "  unsigned char *bytes = (unsigned char *)state;"
    # A state is mostly one value, so it is written as runs of equal bytes.
    runs = [(byte, len(list(run))) for byte, run in groupby(interface.initial_state)] or [(0, 0)]
    table = ", ".join(f"{{{byte}, {length}}}" for byte, length in runs)
    yield f"  static const uint32_t runs[][2] = {{{table}}};"
    yield "  for (size_t run = 0; run < sizeof runs / sizeof runs[0]; run++)"
    yield "    for (uint32_t i = 0; i < runs[run][1]; i++) *bytes++ = (unsigned char)runs[run][0];"
    yield "}"


def declarations(name: str, interface: Interface, alignment: int) -> Iterator[str]:
    """The lines for one function. Each count is at least 1, since ISO C has no empty array."""
    sizes = {symbol: f"input{i}_size{axis}" for symbol, (i, axis) in interface.open_axes.items()}
    parameters, offsets = [], iter(interface.port_offsets)
    for role, qualifier, ports in (
        ("input", "const ", interface.inputs),
        ("output", "", interface.outputs),
    ):
        for i, port in enumerate(ports):
            prefix, pointer = f"{name}_{role}{i}".upper(), f"{_c_type(port.dtype)} *"
            yield from _macros(prefix, port, sizes)
            if interface.port_offsets:
                place = f"(({pointer})((char *)(arena) + {next(offsets)}))"
                yield f"#define {prefix}_IN(arena) {place}"
            parameters.append(f"{qualifier}{pointer}{role}{i}")
    if interface.states:
        yield from _state(name, interface)
        parameters.append("void *state")
    parameters += ["void *arena", *(f"size_t {size}" for size in sizes.values())]
    yield "\n" + _size_macro(f"{name.upper()}_ARENA_BYTES", interface.arena_bytes, sizes)
    yield f"#define {name.upper()}_ARENA_ALIGNMENT {alignment}"
    yield "\n/* Tensors are row-major and must not overlap. Concurrent calls need an arena each."
    if interface.port_offsets:
        yield "   They may lie at their places in the arena. A call then destroys its inputs, and"
        yield "   writing the next inputs destroys its outputs."
    yield "   Returns 0, or the reason why it failed:"
    yield from (f"   {status}: {message}" for status, message in MESSAGES.items())
    yield "*/"
    yield f"int32_t {name}({', '.join(parameters)});"


def footprint_macros(prefix: str, footprint: Footprint) -> Iterator[str]:
    yield "\n/* Of the whole object. The RAM is the arena, the state, the stack, the inputs and the"
    yield "   outputs. Interrupts and the C compiler's runtime are not counted. */"
    yield f"#define {prefix}_FLASH_BYTES {footprint.flash}"
    yield f"#define {prefix}_STACK_BYTES {footprint.stack}"
    if isinstance(footprint.ram, int):
        yield f"#define {prefix}_RAM_BYTES {footprint.ram}"


def header(guard: str, lines: Sequence[str]) -> str:
    top = [f"#ifndef {guard}", f"#define {guard}", "", "#include <stddef.h>", "#include <stdint.h>"]
    opening, closing = (
        ["", "#ifdef __cplusplus", text, "#endif"] for text in ('extern "C" {', "}")
    )
    return "\n".join(
        ["/* Generated by qdialect. */", *top, *opening, *lines, *closing, "#endif", ""]
    )
