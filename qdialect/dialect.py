"""The q dialect: importing this registers every built-in op and profile."""

from xdsl.ir import Attribute, Dialect

from qdialect.attributes import ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr
from qdialect.builder import OPS
from qdialect.ops import activations, arithmetic, bitwise, casts, movement, reductions, requant  # noqa: F401
from qdialect.ops.fused import FusedOp, YieldOp

# A profile must be registered after the one that it inherits from.
from qdialect.profiles import onnx, litert, onnxruntime, tract, xnnpack  # noqa: F401  # isort: skip


def q_dialect() -> Dialect:
    """The dialect with all the ops that are registered by now."""
    attributes: list[type[Attribute]] = [ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr]
    return Dialect("q", [*OPS.values(), FusedOp, YieldOp], attributes)
