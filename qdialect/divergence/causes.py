"""Names an accumulator's overflow as the cause of a difference, which no rounding would explain."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from qdialect.divergence.plans import Plan
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.dtypes import Array
from qdialect.ops.products import ProductOp
from qdialect.profiles.byte_pairs import WITHOUT_VNNI

SATURATED_PAIRS = (
    "The recorded values are those of ONNX Runtime on an x86 CPU without VNNI, which adds each "
    f"pair of uint8 x int8 products in 16 bits and saturates. The profile {WITHOUT_VNNI} models "
    "that. Weights of 7 bits avoid it, as do unsigned ones."
)


def overflowing(plan: Plan, inputs: Sequence[Array]) -> Accumulator | None:
    """A modelled accumulator of the layer that gives another sum than the exact one."""
    found: list[Accumulator] = []

    def check(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        if not isinstance(op, ProductOp) or op.accumulator is None:
            return
        if not np.array_equal(op.exact_sums(*operands), results[0]):
            found.append(op.accumulator.data)

    plan.run(inputs, check)
    return found[0] if found else None


def overflow_under(profile: str, accumulator: Accumulator) -> str:
    return f"Under {profile} a sum {accumulator.describe()}, and some in this layer overflow."
