"""What ops declare for passes, which so need no lists of op classes.

Facts about a class are traits. What depends on the op at hand is a method of `QOp`: its sizes, its
range, its form before a transpose, and its simpler forms.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    ConditionallySpeculatable,
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    OpTrait,
)

from qdialect.ir.extents import Extent


class SelectsElements(OpTrait):
    """Each element of the result is one of the operands', chosen by its place or by its order.

    So the op commutes with any function that never falls, and quantizing is one.
    """


class ClampLike(OpTrait):
    """The op limits its first input to a range: that of its other inputs, or else from 0 up."""


class KeepsCodes(OpTrait):
    """The op never reads a scale, and so is a primitive on quantized tensors too."""


class WidensSmallFloats(OpTrait):
    """On f16 and bf16, the op is computed in f32 and then rounded once more."""


@dataclass(frozen=True)
class MayFail(MemoryEffect, ConditionallySpeculatable):
    """The op is pure, unless its `may_fail` says that it can fail the call.

    That counts as a write, so the op is then kept even if nothing uses its result.
    """

    @classmethod
    def get_effects(cls, op: Any) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE)} if op.may_fail else set()

    @classmethod
    def is_speculatable(cls, op: Any) -> bool:
        return not op.may_fail


def has_trait(op: object, trait: type[OpTrait]) -> bool:
    """For the owner of a value, which may be a block."""
    return isinstance(op, Operation) and op.has_trait(trait, value_if_unregistered=False)


Sizes: TypeAlias = tuple[Extent, ...]
"""The sizes of a tensor, as formulas in the `?` sizes of a function's arguments."""


class KnownSizes(Protocol):
    """What `QOp.result_sizes` may ask of the size analysis, and tell it."""

    def of(self, value: SSAValue) -> Sizes: ...

    def equate(self, a: Extent, b: Extent) -> Extent:
        """Notes that the program runs only if the two are equal, and returns that size."""

    def broadcast(self, values: Sequence[SSAValue], but_last: int = 0) -> Sizes:
        """As numpy, without the last few axes. Only a size that is declared as 1 stretches."""


def inverse(order: Sequence[int]) -> list[int]:
    """The permutation that undoes `order`."""
    return [order.index(axis) for axis in range(len(order))]
