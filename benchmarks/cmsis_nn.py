"""A model as the calls that tflite-micro makes to CMSIS-NN, built into objects that define `net`.

What tflite-micro prepares at start-up is constant here. So the peer is measured without the
interpreter, the model file and their RAM, which would only add to its figures.
"""

import ctypes
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from qdialect.builder import Tensor
from qdialect.ir import program
from qdialect.ir.constants import constant_of
from qdialect.ir.locations import node_of
from support.board import ARM_GCC, arm_flags
from support.cross import output_of

ALIGNMENT = 16
ADD_HEADROOM = 20


@dataclass(frozen=True)
class Toolchain:
    """Of the builds that were tried, the one that gives CMSIS-NN its lowest counts on a core."""

    extension: str
    compiler: str
    flags: tuple[str, ...]


TOOLCHAINS = {
    "cortex-m4": Toolchain("dsp", ARM_GCC, ("-O2", "-DCMSIS_NN_USE_REQUANTIZE_INLINE_ASSEMBLY")),
    "cortex-m55": Toolchain(
        "mve", "clang-22", ("-O3", "--target=arm-none-eabihf", "-fshort-enums")
    ),
}


class Library:
    """CMSIS-NN's source in `root`, and the objects that have been made from it in `folder`."""

    def __init__(self, root: Path, folder: Path):
        self.root, self.folder = root, folder
        self.sources = {
            name: source
            for source in root.glob("Source/*/*.c")
            for name in re.findall(r"^(?:\w+[ *]+)+(arm_\w+)\(", source.read_text(), re.MULTILINE)
        }

    @cached_property
    def _on_host(self):
        sources = self.root.glob("Source/*/arm_*_get_buffer_sizes_s8.c")
        output_of(["cc", "-shared", "-fPIC", f"-I{self.root}/Include", *sources], self.folder)
        return ctypes.CDLL(str(self.folder / "a.out"))

    def scratch_bytes(self, function, cpu, *arguments):
        """Asks the library. An argument is a number, or the fields of a struct."""
        passed = [a if isinstance(a, int) else np.array(a, np.int32).ctypes for a in arguments]
        name = f"{function}_get_buffer_size_{TOOLCHAINS[cpu].extension}"
        return getattr(self._on_host, name)(*passed)

    def compile(self, source: Path, cpu, result: Path):
        tools = TOOLCHAINS[cpu]
        newlib = Path(output_of([ARM_GCC, "-print-file-name=libc.a"], None).decode().strip())
        flags = [*arm_flags(cpu), *tools.flags, "-ffunction-sections", "-fdata-sections"]
        flags += [f"-I{self.root}/Include", f"-idirafter{newlib.resolve().parents[1]}/include"]
        output_of([tools.compiler, *flags, "-c", source, "-o", result], None)

    def objects_for(self, source: Path, cpu):
        """The object of `source`, and those of the library that it needs."""
        self.compile(source, cpu, first := source.with_suffix(".o"))
        objects, pending = {first}, [first]
        while pending:
            undefined = output_of(["arm-none-eabi-nm", "-uj", pending.pop()], None).decode().split()
            for needed in (self.sources[name] for name in undefined if name in self.sources):
                if not (made := self.folder / f"{needed.stem}-{cpu}.o").exists():
                    self.compile(needed, cpu, made)
                if made not in objects:
                    objects.add(made)
                    pending.append(made)
        return sorted(objects)


def _multiplier_and_shift(ratio):
    fraction, exponent = math.frexp(ratio)
    multiplier = int(fraction * 2**31 + 0.5)
    carry = multiplier >> 31
    return (multiplier >> carry, exponent + carry) if exponent + carry >= -31 else (0, 0)


def _grid(value):
    return Tensor(value).element


def _dims(*sizes):
    return [*[1] * (4 - len(sizes)), *sizes]


@dataclass
class Room:
    """A tensor or a scratch buffer, and the calls from which and until which it is needed."""

    size: int
    first: int
    last: int
    offset: int = 0


class Network:
    """Each method that is named after a q op returns a function of CMSIS-NN and its arguments."""

    def __init__(self, module, library: Library, cpu):
        self.library, self.cpu = library, cpu
        self.definitions, self.calls, self.rooms = {}, [], {}
        function = program.entry_function(module)
        [given], [returned] = function.body.block.args, program.returned(function)
        self.names = {given: "input"}
        for op in list(function.body.ops)[:-1]:
            if op.name in ("q.reshape", "q.clamp"):
                self.names[op.result] = self.names[op.operands[0]]
            elif op.name != "q.constant":
                self.names[op.result] = f"tensor{len(self.calls)}"
                self.calls.append(getattr(self, op.name.removeprefix("q."))(op, *op.operands))
        self.output = self.names[returned]

    def constant(self, type, values):
        listed = ", ".join(map(str, np.ravel(values).tolist() if "int" in type else values))
        return self.definitions.setdefault((type, listed), f"constant{len(self.definitions)}")

    def struct(self, name, *fields):
        return self.constant(f"cmsis_nn_{name}", fields)

    def words(self, values):
        return "(int32_t *)" + self.constant("int32_t", values)

    def data(self, value):
        name, now = self.names[value], len(self.calls)
        self.rooms.setdefault(name, Room(math.prod(Tensor(value).shape), now, now)).last = now
        return name

    def tensor(self, value, shape=None):
        return self.struct("dims", *shape or _dims(*Tensor(value).shape)), self.data(value)

    def array(self, array, type, shape):
        return self.struct("dims", *shape), self.constant(type, array)

    def scratch(self, function, *arguments):
        if not (size := self.library.scratch_bytes(function, self.cpu, *arguments)):
            return self.struct("context", 0, 0)
        name, now = f"scratch{len(self.calls)}", len(self.calls)
        self.rooms[name] = Room(size, now, now)
        return f"&(cmsis_nn_context){{{name}, {size}}}"

    def activation(self, op):
        """The least and the greatest code, which a clamp that follows may narrow."""
        user, grid = op.result.get_user_of_unique_use(), _grid(op.result)
        if user is None or user.name != "q.clamp":
            return [-128, 127]
        reals = np.array([constant_of(bound) for bound in user.operands[1:]])
        return (np.floor(reals / grid.scale + 0.5) + grid.zero_point).clip(-128, 127).astype(int)

    def scaling(self, op, x, w, count):
        ratios = _grid(x).scale * np.float64(_grid(w).scale) / _grid(op.result).scale
        pairs = [_multiplier_and_shift(ratio) for ratio in np.broadcast_to(ratios, count)]
        return map(self.words, zip(*pairs))

    def conv(self, op, x, w, bias):
        weights, shapes = constant_of(w), [Tensor(value).shape for value in (x, op.result)]
        channels, function, kind = len(weights), "arm_convolve_wrapper_s8", "conv_params"
        settings = [-_grid(x).zero_point, _grid(op.result).zero_point]
        if node_of(op).operator == "DEPTHWISE_CONV_2D":
            function, kind = "arm_depthwise_conv_wrapper_s8", "dw_conv_params"
            weights = weights.transpose(3, 1, 2, 0)
            settings.append(channels // shapes[0][-1])
        settings += [*op.window_strides[::-1], *op.paddings[0][2:0:-1], *op.window_dilations[::-1]]
        settings += [*self.activation(op)]
        return function, [
            self.scratch(function, settings, shapes[0], weights.shape, shapes[1]),
            self.struct(kind, *settings),
            self.struct("per_channel_quant_params", *self.scaling(op, x, w, channels)),
            *self.tensor(x),
            *self.array(weights, "int8_t", weights.shape),
            *self.array(constant_of(bias), "int32_t", _dims(channels)),
            *self.tensor(op.result),
        ]

    def fully_connected(self, op, x, w, bias):
        weights, offset = constant_of(w), -_grid(x).zero_point
        (units, depth), rows = weights.shape, math.prod(Tensor(op.result).shape[:-1])
        if TOOLCHAINS[self.cpu].extension == "mve":
            # Helium's kernel takes the bias with the sums of the weights, as its context.
            sums, biases = self.words(constant_of(bias) + offset * weights.sum(axis=1)), 0
        else:
            sums, biases = 0, self.words(constant_of(bias))
        return "arm_fully_connected_wrapper_s8", [
            self.struct("context", sums, 0),
            self.struct("fc_params", offset, 0, _grid(op.result).zero_point, *self.activation(op)),
            self.struct("quant_params", *self.scaling(op, x, w, 1), 0),
            *self.tensor(x, [rows, 1, 1, depth]),
            *self.array(weights, "int8_t", [depth, 1, 1, units]),
            *(self.struct("dims", *_dims(units)), biases),
            *self.tensor(op.result, [rows, 1, 1, units]),
        ]

    def add(self, op, a, b):
        out, unit = _grid(op.result), 2 * max(_grid(a).scale, _grid(b).scale)
        arguments = [self.data(a), self.data(b)]
        for grid in map(_grid, (a, b)):
            arguments += [-grid.zero_point, *_multiplier_and_shift(grid.scale / unit)]
        arguments += [ADD_HEADROOM, self.data(op.result), out.zero_point]
        arguments += _multiplier_and_shift(unit / 2**ADD_HEADROOM / out.scale)
        count = math.prod(Tensor(op.result).shape)
        return "arm_elementwise_add_s8", [*arguments, *self.activation(op), count]

    def average_pool(self, op, x):
        *_, width, channels = Tensor(op.result).shape
        settings = [*op.window_strides[::-1], *op.paddings[0][2:0:-1], *self.activation(op)]
        return "arm_avgpool_s8", [
            self.scratch("arm_avgpool_s8", width, channels),
            self.struct("pool_params", *settings),
            *self.tensor(x),
            self.struct("dims", 1, *op.props.window, 1),
            *self.tensor(op.result),
        ]

    def softmax(self, op, x):
        *outer, length = Tensor(x).shape
        ratio = min(op.props.beta * _grid(x).scale * 2**26, 2**31 - 1)
        multiplier, shift = _multiplier_and_shift(ratio)
        sizes, cutoff = [math.prod(outer), length], -((31 << 26) >> shift)
        return "arm_softmax_s8", [
            self.data(x),
            *sizes,
            multiplier,
            shift,
            cutoff,
            self.data(op.result),
        ]

    def plan_arena(self):
        """As tflite-micro does: from the largest, each at the lowest place that is free."""
        placed = {}
        inner = [name for name in self.rooms if name not in ("input", self.output)]
        for name in sorted(inner, key=lambda name: -self.rooms[name].size):
            room = self.rooms[name]
            room.size += -room.size % ALIGNMENT
            for other in sorted(placed.values(), key=lambda other: other.offset):
                is_alive = other.first <= room.last and room.first <= other.last
                if is_alive and other.offset < room.offset + room.size:
                    room.offset = max(room.offset, other.offset + other.size)
            placed[name] = room
        return placed

    def write(self, folder: Path):
        """Writes net.c and net.h, and returns the size of the arena."""
        placed = self.plan_arena()
        arena_bytes = max((room.offset + room.size for room in placed.values()), default=0)
        signature = f"int32_t net(const int8_t *input, int8_t *{self.output}, void *arena)"
        lines = ['#include "arm_nnfunctions.h"']
        for (type, listed), name in self.definitions.items():
            lines.append(f"static const _Alignas(4) {type} {name}[] = {{{listed}}};")
        lines.append(signature + " {")
        lines += [f"  int8_t *{n} = (int8_t *)arena + {room.offset};" for n, room in placed.items()]
        lines += [f"  {name}({', '.join(map(str, given))});" for name, given in self.calls]
        (folder / "net.c").write_text("\n".join([*lines, "  return 0;", "}", ""]))
        (folder / "net.h").write_text(
            f"#include <stdint.h>\n#define NET_ARENA_BYTES {arena_bytes}\n{signature};\n"
        )
        return arena_bytes
