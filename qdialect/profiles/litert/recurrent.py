"""The integer LSTM. Gates are int16 with 12 bits after the point, and their functions have 15.

LiteRT computes those functions with gemmlowp, and tflite-micro looks them up.
"""

import math

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, I16, I32
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.fixed_point import divide_by_power
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert import short_functions, tables
from qdialect.profiles.litert.base import LITERT, MICRO, rescale_to, scale64

_GATE_BITS, _BITS = 12, 15


@LITERT.recipe("q.lstm_gate")
def gate(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid, reach: int = 2**16) -> Tensor | None:
    """The second term is clamped to `reach`, which by default does not change the sum."""
    if a.dtype != I16 or out.dtype != I16 or b.dtype not in (I16, I32):
        return None
    if not _fraction_bits(a) == _fraction_bits(b) == _fraction_bits(out) == _GATE_BITS:
        return None
    return out.requant(a.centered(I32) + q.clamp(b.centered(I32), -reach, reach - 1), 1, 0, "floor")


@MICRO.recipe("q.lstm_gate")
def gate_of_two_shorts(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    return gate(op, a, b, out=out, reach=2**15)


@LITERT.recipe("q.lstm_cell")
def cell_by_shifts(op: ProfiledOp, cell: Codes, *gates: Codes, out: Grid) -> Tensor | None:
    if (bits := _cell_bits(cell, *gates)) is None or not cell.matches(out):
        return None
    forget, candidate, *admit = (x.codes for x in gates)
    kept = q.table(forget, short_functions.sigmoid()).to(I32)
    admitted = q.table(admit[0], short_functions.sigmoid()).to(I32) if admit else 2**15 - 1 - kept
    fresh = q.table(candidate, short_functions.tanh(_BITS - _GATE_BITS)).to(I32)
    old = divide_by_power(kept * cell.codes.to(I32), _BITS)
    return out.requant(old + divide_by_power(admitted * fresh, 2 * _BITS - bits), 1, 0, "floor")


@MICRO.recipe("q.lstm_cell")
def cell_by_products(op: ProfiledOp, cell: Codes, *gates: Codes, out: Grid) -> Tensor | None:
    """Each product is scaled as a MUL is, and so rounded twice."""
    if (bits := _cell_bits(cell, *gates)) is None or not cell.matches(out) or len(gates) < 3:
        return None
    forget, candidate, admit = (3 * x.codes.to(I32) for x in gates)
    kept, admitted = (tables.sigmoid(x).to(I32) for x in (forget, admit))
    old, new = (
        q.requant(product, 2**30, 30 + shift, rounding="double", to=I16).to(I32)
        for product, shift in (
            (kept * cell.codes.to(I32), _BITS),
            (admitted * tables.tanh(candidate).to(I32), 2 * _BITS - bits),
        )
    )
    return out.requant(old + new, 1, 0, "floor")


@LITERT.recipe("q.lstm_output")
def output(op: ProfiledOp, cell: Codes, gate: Codes, *, out: Grid) -> Tensor | None:
    if (bits := _cell_bits(cell, gate)) is None:
        return None
    squashed = q.table(cell.codes, short_functions.tanh(_BITS - bits)).to(I32)
    passed = q.table(gate.codes, short_functions.sigmoid()).to(I32)
    return rescale_to(out, squashed * passed, (4.0**-_BITS / scale64(out)).to(F32))


@MICRO.recipe("q.lstm_output")
def output_by_table(op: ProfiledOp, cell: Codes, gate: Codes, *, out: Grid) -> Tensor | None:
    if (bits := _cell_bits(cell, gate)) is None:
        return None
    steps = q.requant(cell.codes, 3 << _GATE_BITS, bits, rounding="half_up", to=I32)
    product = tables.tanh(steps).to(I32) * tables.sigmoid(3 * gate.codes.to(I32)).to(I32)
    return rescale_to(out, product, 4.0**-_BITS / scale64(out))


def _cell_bits(cell: Codes, *gates: Codes) -> int | None:
    """The bits after the point of the cell state, if all have the types that the kernels take."""
    bits = _fraction_bits(cell)
    are_gates = all(x.dtype == I16 and _fraction_bits(x) == _GATE_BITS for x in gates)
    return bits if are_gates and cell.dtype == I16 and bits in range(9, 16) else None


def _fraction_bits(grid: Grid) -> int | None:
    """`None` unless the scale is one constant power of two, and the zero point 0."""
    scale, zero_point = grid.scale.constant, grid.zero_point.constant
    if grid.varies or scale is None or zero_point is None or zero_point.any():
        return None
    fraction, exponent = math.frexp(scale.item())
    return 1 - exponent if fraction == 0.5 else None
