"""The `shapes=` argument, for every format."""

import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from qdialect.ir.errors import Error
from qdialect.ir.types import Shape

Shapes: TypeAlias = Mapping[str, Sequence[int | None]] | Sequence[Sequence[int | None]] | None
"""Shapes to use in place of the stored ones: by input name, or for every input in order."""


def given_shapes(names: Sequence[str], shapes: Shapes) -> list[Shape | None]:
    """The shape that the user gave for each of the inputs `names`, if any."""
    try:
        if shapes is None or isinstance(shapes, Mapping):
            by_name = shapes or {}
            if unknown := [name for name in by_name if name not in names]:
                raise Error(f"there is no input named {unknown[0]!r}; the inputs are {names}")
            return [_as_shape(by_name[name]) if name in by_name else None for name in names]
        given: list[Shape | None] = [_as_shape(shape) for shape in shapes]
    except TypeError:
        raise Error(f"give each input's shape as a sequence of integers, not {shapes!r}") from None
    if given and len(given) != len(names):
        raise Error(f"needs a shape for each of the inputs {names}, but got {len(given)}")
    return given or [None] * len(names)


def _as_shape(sizes: Sequence[int | None]) -> Shape:
    return tuple(None if size is None else operator.index(size) for size in sizes)
