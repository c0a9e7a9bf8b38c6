"""Which dequantize, compute, quantize groups a profile's runtime runs as one kernel on codes.

A kernel rounds in other places than the floats do, so these decisions are part of the arithmetic.
`q-quantize` finds the groups, and asks the `Fusion` of their profile about each.
"""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation, SSAValue

from qdialect.builder import Tensor
from qdialect.ir.dtypes import Array
from qdialect.ir.locations import node_of
from qdialect.ir.types import Quantization, QuantizedType
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.interfaces import KeepsCodes, SelectsElements
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.profile import PROFILES, Profile

VECTOR_SCALE = "onnx.vector_scale"
"""Marks a quantize or a dequantize whose one scale its file stores as a vector, not a scalar."""


@dataclass(frozen=True)
class Group:
    """A float op on dequantized inputs, and the way from it to a quantize."""

    op: ProfiledOp
    steps: tuple[QOp, ...]
    """The clamps, relus and ops that only pick elements between the two, in order."""
    quantize: QuantizeOp


class Fusion:
    """The decisions of `onnx`: fuse every group that has a quantized form, and change no grid."""

    JOINS_BIAS: ClassVar = False
    """Whether a matrix product and the add of a vector after it first become one product."""
    TRUSTS_BIAS_SCALE: ClassVar = False
    """Whether the int32 codes of a bias are added as they are, whatever their scale."""
    MINDS_SPELLING: ClassVar = False
    """Whether a reader must keep a reshape that changes nothing, and mark a `VECTOR_SCALE`."""

    def carries(self, op: QOp) -> bool:
        """Whether a group may reach across `op`, which only moves or picks elements."""
        return op.has_trait(SelectsElements) and op.has_trait(KeepsCodes)

    def objection(self, group: Group) -> str | None:
        """Why the group stays in float, as the end of "stays in float, as ..."."""
        return None

    def float_product(self, op: ProductOp) -> Tensor | None:
        """Builds the runtime's steps for a product of dequantized factors that was not fused."""
        return None

    def merged_grid(self, first: Quantization, second: Quantization) -> QuantizedType | None:
        """The one grid that stands for quantizing and dequantizing on each of these in turn."""
        return None

    def weight_grid(self, op: ProductOp, weights: Array) -> QuantizedType | None:
        """The grid that float weights get, between a dequantized input and a quantize."""
        return None


_DEFAULT = Fusion()
_DECLARED: dict[str, Fusion] = {}


def declare_fusion(profile: Profile, fusion: Fusion) -> None:
    """Gives these decisions to `profile`, and to the profiles that inherit from it."""
    _DECLARED[profile.name] = fusion


def fusion_of(op: ProfiledOp) -> Fusion:
    return fusion_under(op.profile.data)


def fusion_under(profile: str) -> Fusion:
    found = PROFILES[profile]
    if found.name in _DECLARED:
        return _DECLARED[found.name]
    return _DEFAULT if found.inherits is None else fusion_under(found.inherits)


# What decisions are made from.


def operator_of(op: Operation) -> str | None:
    """The operator of a model file that `op` came from. Runtimes go by those, not by our ops."""
    return None if (node := node_of(op)) is None else node.operator


def source_of(value: SSAValue) -> DequantizeOp | None:
    return value.owner if isinstance(value.owner, DequantizeOp) else None


def users_of(op: Operation) -> list[Operation]:
    return [use.operation for result in op.results for use in result.uses]
