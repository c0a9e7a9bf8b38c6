"""Quicker ways to what xDSL 0.75 does slowly, for the steps that a compile repeats most.

xDSL verifies each attribute as it is made, hashes it anew by all of its parts at each look-up, and
answers `isinstance` in Python.
"""

import functools
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    IntAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    TensorType,
)
from xdsl.ir import Attribute, ParametrizedAttribute

_T = TypeVar("_T")
_AttributeT = TypeVar("_AttributeT", bound=ParametrizedAttribute)

_NONE = NoneAttr()
_MOST_REMEMBERED = 512

FIRST_RESULT: Any = property(lambda op: tuple.__getitem__(op.results, 0))
"""In the place of the accessor that `irdl_op_definition` gives an op's only result."""


class OnlyRealSubclasses(ABCMeta):
    """For classes with which none is registered as a virtual subclass: `isinstance` stays in C."""

    __instancecheck__ = type.__instancecheck__


def remembered(function: Callable[[Attribute], _T]) -> Callable[[Attribute], _T]:
    """Keeps the result in the attribute, as `cached_property` would. Attributes never change."""
    name = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def recall(attribute: Attribute) -> _T:
        try:
            result: _T = attribute.__dict__[name]
        except (KeyError, AttributeError):
            result = function(attribute)
            if isinstance(attribute, Attribute):  # A user may have passed anything.
                attribute.__dict__[name] = result
        return result

    return recall


def remembered_for(function: Callable[..., _T]) -> Callable[..., _T]:
    """As `remembered`, for a function of an attribute and of numbers. It may forget."""

    @remembered
    @functools.wraps(function)
    def results_of(attribute: Attribute) -> dict[Hashable, _T]:
        return {}

    @functools.wraps(function)
    def recall(attribute: Attribute, *numbers: Hashable) -> _T:
        results = results_of(attribute)
        if (result := results.get(numbers)) is None:
            if len(results) >= _MOST_REMEMBERED:
                results.clear()
            result = results[numbers] = function(attribute, *numbers)
        return result

    return recall


hash_of = remembered(hash)


def _unverified(attribute_class: type[_AttributeT], *parameters: Attribute) -> _AttributeT:
    attribute = object.__new__(attribute_class)
    names = (name for name, _ in attribute_class.get_irdl_definition().parameters)
    attribute.__dict__.update(zip(names, parameters, strict=True))
    return attribute


_size = functools.lru_cache(maxsize=1024)(IntAttr)


def tensor_type(element: Attribute, sizes: Iterable[int]) -> TensorType[Any]:
    return _unverified(TensorType, ArrayAttr(map(_size, sizes)), element, _NONE)


@remembered_for
def flat_memref(element: Attribute, size: int) -> MemRefType:
    return _unverified(MemRefType, ArrayAttr([_size(size)]), element, _NONE, _NONE)


def integer_array(numbers: Sequence[int] | np.ndarray, element: IntegerType) -> DenseArrayBase[Any]:
    """`DenseArrayBase.from_list`, for signed numbers that fit."""
    data = np.array(numbers, f"i{element.bitwidth // 8}").tobytes()
    return _unverified(DenseArrayBase, element, BytesAttr(data))
