"""AMX, the matrix unit of Intel's Xeons: eight registers, each of up to 16 rows of 64 bytes.

Registers 0 to 3 hold sums, 4 the input and 5 the weights. The shape of each is set beforehand, so
the last steps of a run, if they fill no register, take 6 and 7.
"""

import numpy as np
from xdsl.dialects.builtin import i8, i64

from qdialect.lowering.targets.x86 import X86
from qdialect.lowering.vector.emitter import Index, Value, intrinsic_properties
from qdialect.lowering.vector.matrix_ops import (
    GROUP,
    LANES,
    STEP_BYTES,
    VECTORS,
    MatrixDotOp,
    MatrixShapeOp,
)

AMX = "amx"
_STEPS = 16
"""In one register."""
_WHOLE, _REST = (4, 5), (6, 7)
_NAMES = ("ldtilecfg", "tilerelease", "tilezero", "tileloadd64", "tilestored64", "tdpbusd")
X86.intrinsics.update({f"llvm.x86.{name}": frozenset([AMX]) for name in _NAMES})


def _call(near: Value, name: str, *operands: Value | int) -> None:
    """An integer is the number of a register."""
    emitter = near.emitter
    values = [emitter.constant(x, i8) if isinstance(x, int) else x for x in operands]
    properties = intrinsic_properties(f"llvm.x86.{name}", len(values))
    emitter.effect("llvm.call_intrinsic", values, (), **properties)


def _move(name: str, register: int, buffer: Value, byte: Index, row_bytes: int) -> None:
    emitter = buffer.emitter
    _call(
        buffer, name, register, emitter.view(buffer, byte, 0, i8), emitter.constant(row_bytes, i64)
    )


@X86.rule("qv.matrix_shape", "i32", needs=AMX)
def configure(op: MatrixShapeOp, sums: Value) -> None:
    if not (rows := op.rows.value.data):
        _call(sums, "tilerelease")
        return
    configuration = np.zeros(64, np.uint8)
    configuration[0] = 1  # The palette.
    widths, heights = configuration[16:48].view("<u2"), configuration[48:]
    widths[:VECTORS], heights[:VECTORS] = STEP_BYTES, rows
    for (x, weights), steps in ((_WHOLE, _STEPS), (_REST, op.steps.value.data % _STEPS or _STEPS)):
        widths[x], heights[x] = steps * GROUP, rows
        widths[weights], heights[weights] = STEP_BYTES, steps
    _call(sums, "ldtilecfg", sums.emitter.table(configuration))


@X86.rule("qv.matrix_dot", "i32 i8 index i8 index", needs=AMX)
def multiply(
    op: MatrixDotOp, sums: Value, x: Value, x_at: Value, weights: Value, weights_at: Value
) -> None:
    columns, steps = range(op.vectors.value.data), op.steps.value.data
    whole = steps - steps % _STEPS

    def one_run(x_at: Index, weights_at: Index) -> None:
        def add(step: Index, registers: tuple[int, int] = _WHOLE) -> None:
            left, right = registers
            _move("tileloadd64", left, x, x_at + step * GROUP, op.row_stride.value.data)
            for column in columns:
                start = weights_at + step * STEP_BYTES + column * op.vector_stride.value.data
                _move("tileloadd64", right, weights, start, STEP_BYTES)
                _call(sums, "tdpbusd", column, left, right)

        sums.emitter.repeat(0, whole, _STEPS, add)
        if whole < steps:
            add(whole, _REST)

    for column in columns:
        _call(sums, "tilezero", column)
    op.over_runs(x_at, weights_at, one_run)
    for column in columns:
        _move("tilestored64", column, sums, column * 4 * LANES, VECTORS * 4 * LANES)
