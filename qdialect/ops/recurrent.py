"""The element-wise steps of an LSTM, which each runtime does in its own integer arithmetic.

A gate here is its sum of products, before any function.
"""

from typing import ClassVar

from qdialect.builder import Input, Tensor
from qdialect.ir.dtypes import FLOATS
from qdialect.ops.activations import sigmoid, tanh
from qdialect.ops.base import ResultType
from qdialect.ops.constraints import opt_scaled_operand_def, scaled_operand_def
from qdialect.ops.elementwise import ArithmeticOp, BinaryOp
from qdialect.ops.registration import register_op

__all__ = ["LstmCellOp", "LstmGateOp", "LstmOutputOp"]


@register_op
class LstmGateOp(BinaryOp):
    """`a + b`: a gate, from its products with the input and with the hidden state."""

    name = "q.lstm_gate"
    ACCEPTS: ClassVar = FLOATS

    def formula(self, from_input: Tensor, from_hidden: Tensor) -> Tensor:
        return from_input + from_hidden


@register_op
class LstmCellOp(ArithmeticOp):
    """The next cell state: `sigmoid(forget) * cell + sigmoid(admit) * tanh(candidate)`.

    The inputs are `cell`, `forget`, `candidate` and `admit`, the input gate. Without the last,
    `1 - sigmoid(forget)` takes the place of its sigmoid.
    """

    name = "q.lstm_cell"

    cell, cell_scale, cell_zero_point = scaled_operand_def()
    forget, forget_scale, forget_zero_point = scaled_operand_def()
    candidate, candidate_scale, candidate_zero_point = scaled_operand_def()
    admit, admit_scale, admit_zero_point = opt_scaled_operand_def()

    def __init__(
        self,
        cell: Input,
        forget: Input,
        candidate: Input,
        result_type: ResultType = None,
        *,
        admit: Input | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize([cell, forget, candidate, admit], result_type, profile=profile)

    def formula(
        self, cell: Tensor, forget: Tensor, candidate: Tensor, admit: Tensor | None = None
    ) -> Tensor:
        kept = sigmoid(forget)
        return kept * cell + (1 - kept if admit is None else sigmoid(admit)) * tanh(candidate)


@register_op
class LstmOutputOp(ArithmeticOp):
    """The hidden state `tanh(cell) * sigmoid(gate)`, from the new cell and the output gate."""

    name = "q.lstm_output"

    cell, cell_scale, cell_zero_point = scaled_operand_def()
    gate, gate_scale, gate_zero_point = scaled_operand_def()

    def __init__(
        self,
        cell: Input,
        gate: Input,
        result_type: ResultType = None,
        *,
        profile: str | None = None,
    ) -> None:
        self.initialize([cell, gate], result_type, profile=profile)

    def formula(self, cell: Tensor, gate: Tensor) -> Tensor:
        return tanh(cell) * sigmoid(gate)
