"""LiteRT's optimized kernels round what is left after their last vector as the reference does."""

import math
from collections.abc import Callable

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.types import Shape, static

Part = Callable[[slice], Tensor]
"""Builds a slice of the flat result."""


def has_tail(shape: Shape, lanes: int) -> bool:
    """Whether some elements are known to fill no vector."""
    return None not in shape and math.prod(static(shape)) % lanes != 0


def joined(shape: Shape, lanes: int, in_vectors: Part, tail: Part) -> Tensor:
    """The whole vectors of a result, and then its tail."""
    whole = math.prod(static(shape)) // lanes * lanes
    parts = [in_vectors(slice(whole))] if whole else []
    return q.reshape(q.concatenate([*parts, tail(slice(whole, None))]), shape)
