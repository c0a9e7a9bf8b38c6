"""One step of an LSTM, in floats and in integers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import hybrid
from qdialect.frontends.tflite.activations import float_activation
from qdialect.frontends.tflite.constants import folded
from qdialect.frontends.tflite.nodes import Operator
from qdialect.frontends.tflite.recurrence import centered, grid_of, rescaled
from qdialect.ir import types
from qdialect.ir.dtypes import F32, F64, I8, I16, I32, I64, Array, DType, limits
from qdialect.ir.errors import Error
from qdialect.ir.types import Quantization, dtype_of, quantization_of
from qdialect.profiles.fixed_point import reciprocal_root
from qdialect.profiles.grid import Grid
from qdialect.profiles.litert.products import rescale_wide

GATES = ("input", "forget", "cell", "output")
_GATE_SCALE = 2.0**-12
"""Of what the integer kernels take the sigmoid or the hyperbolic tangent of."""


class Weights(NamedTuple):
    """By gate. Without an input gate, that is coupled to the forget gate."""

    input: dict[str, Tensor]
    recurrent: dict[str, Tensor]
    peephole: dict[str, Tensor]
    bias: dict[str, Tensor]
    norm: dict[str, Tensor]
    projection: Tensor | None
    projection_bias: Tensor | None

    @staticmethod
    def among(inputs: Sequence[Tensor | None]) -> "Weights":
        """From the operator's inputs. Old files end before the weights of the layer norm."""
        inputs = [*inputs, *[None] * (24 - len(inputs))]

        def present(first: int, gates: Sequence[str] = GATES) -> dict[str, Tensor]:
            return {gate: x for gate, x in zip(gates, inputs[first:]) if x is not None}

        peephole = present(9, ("input", "forget", "output"))
        weights = Weights(
            present(1), present(5), peephole, present(12), present(20), *inputs[16:18]
        )
        weights.check()
        return weights

    @property
    def cells(self) -> int:
        return layers.known_size(self.input["output"], 0)

    @property
    def outputs(self) -> int:
        return layers.known_size(self.recurrent["output"], -1)

    def check(self) -> None:
        gates = self.input.keys()
        if (
            not gates >= set(GATES[1:])
            or not gates == self.recurrent.keys() == self.bias.keys()
            or (self.peephole and self.peephole.keys() != gates - {"cell"})
            or (self.norm and self.norm.keys() != gates)
        ):
            raise Error("every gate needs the same kinds of weights; only the input gate may go")
        matrices = [*self.input.values(), *self.recurrent.values()]
        vectors = [*self.peephole.values(), *self.bias.values(), *self.norm.values()]
        if (
            any(len(x.shape) not in (1, 2) or x.shape[0] != self.cells for x in matrices)
            or any(x.shape != (self.cells,) for x in vectors)
            or (self.projection is None and self.outputs != self.cells)
        ):
            raise Error("the shapes of the weights do not fit each other")


class Cell(ABC):
    """`hidden` and `cell` are the element types of the two states."""

    def __init__(self, op: Operator, weights: Weights, hidden: Attribute, cell: Attribute) -> None:
        self.op, self.weights, self.hidden, self.cell = op, weights, hidden, cell
        self.activation = op.options["fused_activation_function"]
        self.cell_clip, self.projection_clip = op.options["cell_clip"], op.options["proj_clip"]
        self.quantize = hybrid.stated_quantizer(op, weights.input["output"])
        self.is_diagonal = op.options["diagonal_recurrent_tensors"]

    @abstractmethod
    def from_input(self, x: Tensor) -> Tensor:
        """The input's part of all gates, side by side along the last axis."""

    @abstractmethod
    def step(self, from_input: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The next hidden state and cell state."""

    def by_gate(self, sums: Tensor) -> dict[str, Tensor]:
        count = self.weights.cells
        return {g: sums[:, i * count : (i + 1) * count] for i, g in enumerate(self.weights.input)}


def _stacked(parts: Iterable[Tensor]) -> Tensor:
    return folded(q.concatenate([q.storage_cast(part) for part in parts]))


class FloatCell(Cell):
    """With quantized weights, it is hybrid."""

    def from_input(self, x: Tensor) -> Tensor:
        sums = self._product(x, self.weights.input.values())
        return sums if self.weights.norm else sums + _stacked(self.weights.bias.values())

    def step(self, from_input: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.weights
        if self.is_diagonal:
            parts = [hidden * _reals(diagonal) for diagonal in weights.recurrent.values()]
            sums = self.by_gate(from_input + q.concatenate(parts, 1))
        else:
            sums = self.by_gate(from_input + self._product(hidden, weights.recurrent.values()))

        def gate(name: str, cell: Tensor) -> Tensor:
            x = sums[name]
            if name in weights.peephole:
                x = x + _reals(weights.peephole[name]) * cell
            if weights.norm:
                x = q.layer_norm(x, epsilon=1e-8) * weights.norm[name] + weights.bias[name]
            return float_activation(self.activation, x) if name == "cell" else q.sigmoid(x)

        kept = gate("forget", cell)
        admitted = gate("input", cell) if "input" in sums else 1 - kept
        cell = _clipped(kept * cell + admitted * gate("cell", cell), self.cell_clip)
        hidden = float_activation(self.activation, cell) * gate("output", cell)
        if weights.projection is None:
            return hidden, cell
        hidden = self._product(hidden, [weights.projection])
        hidden = hidden if weights.projection_bias is None else hidden + weights.projection_bias
        return _clipped(hidden, self.projection_clip), cell

    def _product(self, x: Tensor, weights: Iterable[Tensor]) -> Tensor:
        matrices = list(weights)
        if not any(quantization_of(w.element) for w in matrices):
            return q.fully_connected(x, _stacked(matrices))
        codes, scales = zip(*(hybrid.codes_and_scales(w, 0) for w in matrices))
        spread = [np.broadcast_to(s, layers.known_size(w, 0)) for s, w in zip(scales, matrices)]
        columns = folded(q.transpose(_stacked(codes)))
        return hybrid.product(x, columns, np.concatenate(spread), self.quantize)


def _reals(w: Tensor) -> Tensor:
    if not quantization_of(w.element):
        return w
    codes, scales = hybrid.codes_and_scales(w, 0)
    return codes.to(F32) * scales


def _clipped(x: Tensor, bound: float) -> Tensor:
    return q.clamp(x, -bound, bound) if bound > 0 else x


class IntegerCell(Cell):
    """The gates and the cell state have 16 bits. LiteRT works out ratios of scales in float32.

    The kernels always use the hyperbolic tangent, and read no zero point of a weight.
    """

    def __init__(self, op: Operator, weights: Weights, hidden: Attribute, cell: Attribute) -> None:
        super().__init__(op, weights, hidden, cell)
        matrices = [*weights.input.values(), *weights.recurrent.values()]
        if (
            dtype_of(hidden) not in (I8, I16)
            or dtype_of(cell) != I16
            or any(w.dtype != I8 for w in matrices)
            or self.is_diagonal
        ):
            raise Error("an integer kernel takes int8 matrices, and a cell state of int16")
        exponent = math.log2(grid_of(cell).scale)
        if abs(exponent - round(exponent)) >= 1e-3 or not -15 <= round(exponent) <= -9:
            raise Error("the scale of the cell state must be a power of two from 2^-15 to 2^-9")
        self.cell_scale = np.float32(2.0 ** round(exponent))

    def from_input(self, x: Tensor) -> Tensor:
        if x.dtype != dtype_of(self.hidden):
            raise Error("the input and the hidden state must have one type")
        bias = [] if self.weights.norm else [_stacked(self.weights.bias.values())]
        return self._product(x, self.weights.input, I16, *bias)

    def step(self, from_input: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        weights, profile = self.weights, self.op.profile
        parts = from_input, self._product(hidden, weights.recurrent, I32)
        # Any common scale will do, since the op only adds.
        terms = (_as_fixed_point(part, _GATE_SCALE) for part in parts)
        sums = self.by_gate(q.storage_cast(q.apply("q.lstm_gate", *terms, profile=profile)))

        def gate(name: str, cell: Tensor) -> Tensor:
            x = sums[name]
            if (peephole := weights.peephole.get(name)) is not None:
                ratio = self.cell_scale * grid_of(peephole.element).scale / self._scale_of(name)
                seen = q.storage_cast(peephole).to(I32) * q.storage_cast(cell).to(I32)
                x = q.requant(x.to(I64) + rescaled(seen, ratio, I32).to(I64), 1, 0, to=I16)
            if weights.norm:
                x = _layer_norm(x, weights.norm[name], q.storage_cast(weights.bias[name]))
            return _as_fixed_point(x, _GATE_SCALE)

        gates = [gate(name, cell) for name in ("forget", "cell", "input") if name in sums]
        cell = q.apply(
            "q.lstm_cell", _as_fixed_point(cell, self.cell_scale), *gates, profile=profile
        )
        cell = _clipped_codes(cell, self.cell_clip, grid_of(self.cell))
        product = self._unprojected()
        hidden = q.apply("q.lstm_output", cell, gate("output", cell), to=product, profile=profile)
        if weights.projection is not None:
            hidden = self._projected(hidden, weights.projection)
        return q.storage_cast(hidden, self.hidden), q.storage_cast(cell, self.cell)

    def _product(self, x: Tensor, weights: dict[str, Tensor], to: DType, *bias: Tensor) -> Tensor:
        scale = grid_of(x.element).scale.astype(F64 if self.op.runtime == "tflite-micro" else F32)
        ratios = [grid_of(w.element).scale * scale / self._scale_of(g) for g, w in weights.items()]
        spread: Array = np.repeat(ratios, self.weights.cells)
        total = I32 if x.dtype == I8 else I64
        addend = [folded(each.to(total)) for each in bias]
        sums = q.fully_connected(centered(x), _stacked(weights.values()), *addend, to=total)
        if x.dtype == I8:
            return rescaled(sums, spread, to)
        out = Grid.of_type(grid_of(types.quantized(to, 1.0)), ())
        return rescale_wide(out, sums, q.constant(spread.astype(F64)))

    def _projected(self, x: Tensor, matrix: Tensor) -> Tensor:
        bias, result = self.weights.projection_bias, grid_of(self.hidden)
        addend = [] if bias is None else [q.storage_cast(bias)]
        sums = q.fully_connected(centered(x), q.storage_cast(matrix), *addend)
        ratio = grid_of(matrix.element).scale * grid_of(x.element).scale / result.scale
        codes = rescaled(sums, ratio, result.storage, result.zero_points[0])
        return _clipped_codes(codes, self.projection_clip, grid_of(self.op.to))

    def _intermediate(self, index: int) -> Quantization:
        if len(self.op.intermediates) != 5:
            raise Error(f"needs 5 intermediate tensors, not {len(self.op.intermediates)}")
        return grid_of(self.op.intermediates[index].element)

    def _scale_of(self, gate: str) -> Array:
        """Of a gate's sum."""
        if self.weights.norm:
            return self._intermediate(GATES.index(gate)).scale
        return np.array(_GATE_SCALE, F32)

    def _unprojected(self) -> Attribute:
        """The type of the output gate's product. tflite-micro reads no intermediate tensor."""
        is_stated = self.op.intermediates and self.op.runtime != "tflite-micro"
        if self.weights.projection is None and not is_stated:
            return self.hidden
        grid = self._intermediate(4)
        # Before a projection LiteRT subtracts the zero point, which shows where codes saturate.
        zero_point = grid.zero_points[0] * (1 if self.weights.projection is None else -1)
        return types.quantized(dtype_of(self.hidden), grid.scales[0], zero_point)


def _as_fixed_point(x: Tensor, scale: float | np.float32) -> Tensor:
    return q.storage_cast(x, types.quantized(x.dtype, float(scale)))


def _clipped_codes(x: Tensor, bound: float, grid: Quantization) -> Tensor:
    """The codes are clipped around the code 0, whatever the zero point."""
    with np.errstate(over="ignore"):
        steps = (
            int(min(float(np.float32(bound) / grid.scale), limits(x.dtype)[1])) if bound > 0 else 0
        )
    return q.storage_cast(_clipped(q.storage_cast(x), steps), x.element)


def _layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """In 1024ths of a standard deviation, and then on the scale of the gates."""
    count, scale, wide = layers.known_size(x, 1), grid_of(gain.element).scale, x.to(I64)
    mean = q.reduce_sum(wide, 1, keep_axes=True) * 1024 / count
    squares = q.reduce_sum(wide * wide, 1, keep_axes=True) * (2**20 // max(count, 1))
    variance = ((squares - mean * mean) / 2**20).to(I32)
    least = max(1, int(min(10000 * float(scale), 2**30)))
    inverse, shift = reciprocal_root(q.select(variance < 1, least, variance))
    deviations = q.requant(wide * 1024 - mean, inverse, shift, rounding="double", to=I32)
    scaled = deviations * q.storage_cast(gain).to(I32) + bias
    return rescaled(q.requant(scaled, 1, 10, rounding="half_away"), scale / _GATE_SCALE, I16)
