"""The element-wise steps of an LSTM, which each runtime does in its own integer arithmetic.

A gate here is its sum of products, before any function.
"""

from typing import ClassVar

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ops.base import register_op
from qdialect.ops.elementwise import ArithmeticOp


@register_op
class LstmGateOp(ArithmeticOp):
    """`a + b`: a gate, from its products with the input and with the hidden state."""

    name = "q.lstm_gate"
    ARITY: ClassVar = (2,)

    def formula(self, from_input: Tensor, from_hidden: Tensor) -> Tensor:
        return from_input + from_hidden


@register_op
class LstmCellOp(ArithmeticOp):
    """The next cell state: `sigmoid(forget) * cell + sigmoid(admit) * tanh(candidate)`.

    The inputs are `cell`, `forget`, `candidate` and `admit`, the input gate. Without the last,
    `1 - sigmoid(forget)` takes the place of its sigmoid.
    """

    name = "q.lstm_cell"
    ARITY: ClassVar = (3, 4)

    def formula(
        self, cell: Tensor, forget: Tensor, candidate: Tensor, admit: Tensor | None = None
    ) -> Tensor:
        kept = q.sigmoid(forget)
        return kept * cell + (1 - kept if admit is None else q.sigmoid(admit)) * q.tanh(candidate)


@register_op
class LstmOutputOp(ArithmeticOp):
    """The hidden state `tanh(cell) * sigmoid(gate)`, from the new cell and the output gate."""

    name = "q.lstm_output"
    ARITY: ClassVar = (2,)

    def formula(self, cell: Tensor, gate: Tensor) -> Tensor:
        return q.tanh(cell) * q.sigmoid(gate)
