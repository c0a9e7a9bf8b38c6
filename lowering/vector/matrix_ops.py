"""The `qv` ops of a matrix unit, which multiplies whole tiles of bytes from memory to memory."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, MemRefType, i8, i32
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qdialect.ir.errors import require
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import INDEX, Index, Value, vector

ROWS, VECTORS, LANES, GROUP = 16, 4, 16, 4
"""The most rows and vectors of a tile, a vector's sums, and the products in one step of a sum."""
STEP_BYTES = LANES * GROUP


@irdl_op_definition
class MatrixShapeOp(qv.QvOp):
    """Readies the unit for each `qv.matrix_dot` that follows, which has these `rows` and `steps`.

    With no rows it lets go of the unit.
    """

    name = "qv.matrix_shape"
    assembly_format = "operands attr-dict `:` type(operands)"
    sums = operand_def(MemRefType.constr(i32))
    rows = prop_def(IntegerAttr)
    steps = prop_def(IntegerAttr)

    def verify_types(self) -> None:
        is_valid = 0 <= self.rows.value.data <= ROWS and self.steps.value.data >= 0
        require(is_valid, f"takes up to {ROWS} rows, and no negative number of steps")

    def expand(self, sums: Value) -> None:
        pass


@irdl_op_definition
class MatrixDotOp(qv.QvOp):
    """Writes the sums of a tile: `sums[64 * r + 16 * v + l]` is the sum of `x[i] * weights[j]`.

    For each run, each step `s` of it and each `g` below 4, with unsigned `x` and signed weights,

        i = x_at + r * row_stride + run . run_strides + 4 * s + g
        j = weights_at + v * vector_stride + 64 * (steps * flat(run) + s) + 4 * l + g
    """

    name = "qv.matrix_dot"
    assembly_format = "operands attr-dict `:` type(operands)"
    sums = operand_def(MemRefType.constr(i32))
    x = operand_def(MemRefType.constr(i8))
    x_at = operand_def(INDEX)
    weights = operand_def(MemRefType.constr(i8))
    weights_at = operand_def(INDEX)
    rows = prop_def(IntegerAttr)
    vectors = prop_def(IntegerAttr)
    steps = prop_def(IntegerAttr)
    runs = prop_def(DenseArrayBase)
    run_strides = prop_def(DenseArrayBase)
    row_stride = prop_def(IntegerAttr)
    vector_stride = prop_def(IntegerAttr)

    def verify_types(self) -> None:
        rows, vectors, steps = (p.value.data for p in (self.rows, self.vectors, self.steps))
        require(
            0 < rows <= ROWS and 0 < vectors <= VECTORS and steps > 0,
            f"takes up to {ROWS} rows by {VECTORS} vectors, and at least one step",
        )
        require(len(self.runs) == len(self.run_strides), "needs a stride for each axis of runs")

    def over_runs(
        self, x_at: Value, weights_at: Value, body: Callable[[Index, Index], None]
    ) -> None:
        """Calls `body` with the places at which each run starts."""
        emitter = x_at.emitter

        def nest(runs: Sequence[tuple[int, int]], x_at: Index, number: Index) -> None:
            if not runs:
                body(x_at, weights_at + number * (self.steps.value.data * STEP_BYTES))
                return
            (count, stride), *inner = runs
            emitter.repeat(
                0, count, 1, lambda i: nest(inner, x_at + i * stride, number * count + i)
            )

        counts, strides = ([*map(int, p.get_values())] for p in (self.runs, self.run_strides))
        nest(list(zip(counts, strides)), x_at, 0)

    def expand(self, sums: Value, x: Value, x_at: Value, weights: Value, weights_at: Value) -> None:
        emitter = sums.emitter

        def one_vector(row: Index, column: Index) -> None:
            place = (row * VECTORS + column) * LANES

            def one_run(x_at: Index, weights_at: Index) -> None:
                def one_step(step: Index) -> None:
                    group = x.load(x_at + step * GROUP, GROUP).part(0, STEP_BYTES)
                    factors = weights.load(weights_at + step * STEP_BYTES, STEP_BYTES)
                    total = qv.dot(sums.load(place, LANES), group, factors, unsigned=True)
                    sums.store(place, total)

                emitter.repeat(0, self.steps.value.data, 1, one_step)

            sums.store(place, emitter.constant(0, vector(i32, LANES)))
            row_at = x_at + row * self.row_stride.value.data
            self.over_runs(row_at, weights_at + column * self.vector_stride.value.data, one_run)

        def one_row(row: Index) -> None:
            emitter.repeat(0, self.vectors.value.data, 1, lambda column: one_vector(row, column))

        emitter.repeat(0, self.rows.value.data, 1, one_row)
