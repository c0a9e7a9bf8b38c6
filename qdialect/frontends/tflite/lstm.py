"""UNIDIRECTIONAL_SEQUENCE_LSTM: its inputs, and the loop over time.

The gates are multiplied side by side, and the input's part of them for all steps at once.
"""

from qdialect import control, q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite.lstm_cells import Cell, FloatCell, IntegerCell, Weights
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.frontends.tflite.recurrence import State
from qdialect.ir.dtypes import F32
from qdialect.ir.errors import Error
from qdialect.ops import indexing

_HIDDEN, _CELL = 18, 19
"""The places of the states among the inputs."""


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs=1, optional=23)
def lstm(op: Operator, x: Tensor, *inputs: Tensor | None) -> Tensor:
    """Float32, hybrid, int8 or int16; with coupled gates, peepholes, projection and layer norm."""
    if len(x.shape) != 3:
        raise Error(f"the input must have 3 axes, not {len(x.shape)}")
    weights, is_time_major = Weights.among([x, *inputs]), op.options["time_major"]
    steps = x if is_time_major else q.transpose(x, [1, 0, 2])
    length, batch, _ = steps.shape
    hidden = State(op, _HIDDEN, batch, weights.outputs)
    cell = State(op, _CELL, batch, weights.cells)
    kind = FloatCell if x.dtype == F32 else IntegerCell
    kernel: Cell = kind(op, weights, hidden.value.element, cell.value.element)
    sums = kernel.from_input(steps)

    def turn(step: Tensor, hidden: Tensor, cell: Tensor, outputs: Tensor) -> list[Tensor]:
        hidden, cell = kernel.step(indexing.gather(sums, step), hidden, cell)
        return [hidden, cell, indexing.scatter(outputs, step, q.storage_cast(hidden))]

    if length == 1:
        last_hidden, last_cell = kernel.step(layers.with_axes(sums, 0, 1), hidden.value, cell.value)
        outputs = layers.with_axes(last_hidden, 0, 0, 1)
    else:
        # Every element is overwritten. Starting from the input carries an open length over.
        blank = q.constant(0, x.dtype) if length is not None else q.storage_cast(steps)[:, :, :1]
        outputs = q.broadcast(blank, [length, batch, weights.outputs])
        last_hidden, last_cell, outputs = control.for_loop(
            indexing.size(steps, 0), turn, hidden.value, cell.value, outputs
        )
    hidden.update(last_hidden)
    cell.update(last_cell)
    return op.copied(outputs if is_time_major else q.transpose(outputs, [1, 0, 2]))
