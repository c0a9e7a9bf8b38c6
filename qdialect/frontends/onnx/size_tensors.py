"""Small tensors that hold sizes, as Shape gives them. Their elements are followed as formulas.

Where that is not possible, they are ordinary integers that are computed at run time.
"""

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.open_sizes import is_at_least
from qdialect.frontends.operators import Converter
from qdialect.ir import extents
from qdialect.ir.dtypes import BOOL, I32, I64, Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent

_MAX_SIZES = 256
"""In one tensor. More of them are no shape."""


class SizeTensor(Tensor):
    """Integers with a `?` size among them. `sizes` has their formulas."""

    def __init__(self, sizes: Array, dtype: DType) -> None:
        allowance.spend(allowance.OPERATOR_BYTES * sizes.size)
        parts = [q.reshape(open_sizes.value_of(size), [1]) for size in sizes.flat]
        super().__init__(q.reshape(q.concatenate(parts), sizes.shape).to(dtype).value)
        self.sizes = sizes


class SizeIsOne(Tensor):
    """The truth that is known only at run time: whether `size` is 1."""

    def __init__(self, truth: Tensor, size: Extent) -> None:
        super().__init__(truth.value)
        self.size = size


def known(x: Tensor) -> Array | None:
    """The integers or truths of a small tensor as Python objects, if the file settles them."""
    if isinstance(x, SizeTensor):
        return x.sizes
    if x.constant is None or x.dtype not in (BOOL, I32, I64) or x.constant.size > _MAX_SIZES:
        return None
    return x.constant.astype(object)


def holding(sizes: Any, dtype: DType = I64) -> Tensor:
    """The inverse of `known`."""
    array = np.asarray(sizes, object)
    if any(isinstance(size, extents.Polynomial) for size in array.flat):
        return SizeTensor(array, dtype)
    return q.constant(np.array(array.tolist()).reshape(array.shape), dtype)


def sizes_in(x: Tensor, role: str) -> list[Extent]:
    """The elements of an input that decides a shape."""
    if isinstance(x, SizeTensor):
        return list(x.sizes.flat)
    if x.constant is None:
        raise Error(f"the {role} must be constant, or follow from the sizes of tensors")
    return [*integers_of(x, role)]


def size_in(x: Tensor, role: str) -> Extent:
    if len(sizes := sizes_in(x, role)) != 1:
        raise Error(f"the {role} must be one number")
    return sizes[0]


def moves(data: slice = slice(1)) -> Callable[[Converter], Converter]:
    """For an operator that only moves the elements of its `data` inputs, which may be sizes.

    It then moves the sizes' places in a list, and those are looked up afterwards.
    """

    def decorate(converter: Converter) -> Converter:
        @wraps(converter)
        def convert(op: Any, *inputs: Any) -> Tensor | Sequence[Tensor]:
            arrays = [a for x in inputs[data] if x is not None and (a := known(x)) is not None]
            has_sizes = any(isinstance(x, SizeTensor) for x in inputs[data])
            if not has_sizes or len(arrays) < len(inputs[data]):
                return converter(op, *inputs)
            table, places = np.concatenate([a.ravel() for a in arrays]), [*inputs]
            starts = np.cumsum([0, *(a.size for a in arrays)])
            places[data] = [
                q.constant(start + np.arange(a.size).reshape(a.shape), x.dtype)
                for start, a, x in zip(starts, arrays, inputs[data])
            ]
            moved = converter(op, *places)
            results = list(map(worked_out, [moved] if isinstance(moved, Tensor) else moved))
            if any(known(result) is None for result in results):
                return converter(op, *inputs)
            return [holding(table[result.constant], result.dtype) for result in results]

        return convert

    return decorate


def _quotient(a: Extent, b: Extent) -> Extent | None:
    if b != 0 and (exact := extents.exact_quotient(a, b)) is not None:
        return exact
    return a // b if isinstance(b, int) and b > 0 and is_at_least(a, 0) else None


def _remainder(a: Extent, b: Extent) -> Extent | None:
    return None if (quotient := _quotient(a, b)) is None else a - quotient * b


def _at_least(a: Extent, b: Extent) -> bool | None:
    return True if is_at_least(a, b) else False if is_at_least(b, a + 1) else None


def _equal(a: Extent, b: Extent) -> bool | None:
    return True if a == b else False if is_at_least(a, b + 1) or is_at_least(b, a + 1) else None


_ON_SIZES: dict[str, Callable[..., Extent | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _quotient,
    "Mod": _remainder,
    "Abs": lambda a: a if is_at_least(a, 0) else -a if is_at_least(0, a) else None,
    "Max": lambda a, b: a if is_at_least(a, b) else b if is_at_least(b, a) else None,
    "Min": lambda a, b: b if is_at_least(a, b) else a if is_at_least(b, a) else None,
    "Equal": _equal,
    "GreaterOrEqual": _at_least,
    "LessOrEqual": lambda a, b: _at_least(b, a),
    "Greater": lambda a, b: _at_least(a, b + 1),
    "Less": lambda a, b: _at_least(b, a + 1),
}


def computed(name: str, result: Tensor, *inputs: Tensor) -> Tensor:
    """`result`, which the operator `name` gave for `inputs`, with formulas if they are sizes."""
    arrays = [array for x in inputs if (array := known(x)) is not None]
    has_sizes = any(isinstance(x, SizeTensor) for x in inputs)
    if name not in _ON_SIZES or not has_sizes or len(arrays) < len(inputs):
        return result
    if (open_sizes.count_of(result) or 0) > _MAX_SIZES:
        return result
    rows = list(zip(*(array.flat for array in np.broadcast_arrays(*arrays))))
    found = [_ON_SIZES[name](*row) for row in rows]
    sizes = [extents.bounded(size) for size in found if size is not None]
    if len(sizes) == len(found):
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return holding(np.array(sizes, object).reshape(shape), result.dtype)
    if name == "Equal" and len(rows) == 1 and 1 in rows[0]:
        return SizeIsOne(result, open_sizes.product(rows[0]))
    return result
