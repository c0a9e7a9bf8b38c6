"""A user's rounding as a list of steps, which the evaluator and the compiler both follow.

The function is called on symbols, never on arrays or lanes. Whatever is not exact integer
arithmetic is thereby refused, before it could mean one thing to numpy and another to a CPU.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from qdialect.ir.dtypes import I64, Array
from qdialect.ir.errors import Error

MAX_SHIFT = 130
"""The longest shift that a user's rounding sees. By then any product is less than a quarter."""

_MAX_LEFT_SHIFT = 1024
"""Compiled code needs lanes as wide as the result."""

_TRIALS = 32
"""So many calls must give the same steps. Even one random bit shows among them."""

_ALLOWED = "a rounding may use + - * & | ^ << >>, comparisons, abs and .clip(low, high)"


@dataclass(frozen=True)
class _Reference:
    """An earlier value: the product is 0, the shift 1, and the results of the steps follow."""

    index: int


class _Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[_Reference | int, ...]


def _at_least(x: Any, low: int) -> Any:
    return x.clip(low, None)


def _at_most(x: Any, high: int) -> Any:
    return x.clip(None, high)


def _binary(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., _Symbol]:
    def method(self: _Symbol, other: Any) -> _Symbol:
        return self.record(function, *((other, self) if swap else (self, other)))

    return method


def _shift(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., _Symbol]:
    def method(self: _Symbol, other: Any) -> _Symbol:
        x, count = (other, self) if swap else (self, other)
        count = count.clip(0, None) if isinstance(count, _Symbol) else max(_integer(count), 0)
        return self.record(function, x, count)

    return method


def _refusal(what: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise Error(f"it uses {what}; {_ALLOWED}")

    return method


def _integer(value: object) -> int:
    if not isinstance(value, int | np.integer | np.bool_):
        raise Error(f"{value!r} is not an integer")
    return int(value)


class _Symbol:
    """Stands for any integer. Each operator adds a step to a list that all symbols share."""

    # Makes `np.int64(3) * symbol` reach `__rmul__`.
    __array_ufunc__ = None

    def __init__(self, steps: list[_Step], index: int) -> None:
        self._steps, self._reference = steps, _Reference(index)

    def record(self, function: Callable[..., Any], *operands: Any) -> _Symbol:
        if any(isinstance(x, _Symbol) and x._steps is not self._steps for x in operands):
            raise Error("it uses a value from an earlier call; a rounding can keep no state")
        recorded = (x._reference if isinstance(x, _Symbol) else _integer(x) for x in operands)
        self._steps.append(_Step(function, tuple(recorded)))
        return _Symbol(self._steps, len(self._steps) + 1)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, swap=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swap=True)
    __mul__ = __rmul__ = _binary(operator.mul)
    __and__ = __rand__ = _binary(operator.and_)
    __or__ = __ror__ = _binary(operator.or_)
    __xor__ = __rxor__ = _binary(operator.xor)
    __lshift__, __rlshift__ = _shift(operator.lshift), _shift(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _shift(operator.rshift), _shift(operator.rshift, swap=True)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)

    # The other operators are written in those, so that a back end needs no more.

    def __eq__(self, other: object) -> Any:
        return (self <= other) & (self >= other)

    def __ne__(self, other: object) -> Any:
        return (self < other) | (self > other)

    def __neg__(self) -> _Symbol:
        return 0 - self

    def __abs__(self) -> _Symbol:
        return self.clip(0, None) - self.clip(None, 0)

    def clip(self, low: Any = None, high: Any = None) -> _Symbol:
        x = self
        if isinstance(low, _Symbol):
            x = low + (x - low).clip(0, None)
        elif low is not None:
            x = x.record(_at_least, x, low)
        if isinstance(high, _Symbol):
            x = high + (x - high).clip(None, 0)
        elif high is not None:
            x = x.record(_at_most, x, high)
        return x

    __bool__ = _refusal("`if`, `and`, `or`, `not`, `min` or `max`, which branch")
    __index__ = __int__ = __float__ = _refusal("its arguments as Python numbers")
    __array__ = __array_function__ = _refusal("a function of numpy")
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refusal("a division")
    # On a comparison, numpy means `not` by it, and Python's integers give -1 or -2.
    __invert__ = _refusal("`~`, for which write `1 - condition` or `-1 - bits`")
    __mod__ = __rmod__ = __divmod__ = __pow__ = __rpow__ = _refusal("`%` or `**`")


class TracedRounding:
    """Calls like `function(product, shift)`, on numpy arrays or on lanes of compiled code."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        # Its `__module__` tells the code cache and a pickle whose code this is.
        functools.update_wrapper(self, function)
        self._function, self._name = function, function.__name__
        self._checked: list[_Step] = []
        with suppress(NameError):  # Its file may define a helper further down.
            self._steps()

    def __call__(self, product: Any, shift: Any) -> Any:
        return _follow(self._steps(), product, shift)

    def _steps(self) -> list[_Step]:
        """Traced for each use, since a sweep may change a global that the function reads."""
        try:
            if (steps := self._trace()) != self._checked:
                if any(self._trace() != steps for _ in range(_TRIALS)):
                    raise Error(
                        "it changes from call to call; a rounding can use no random numbers or "
                        "other state, but may hash the product"
                    )
                # Shows a shift that is too long now, and not when the data first reaches it.
                extremes = np.array([[-(1 << 127)], [0], [(1 << 127) - 1]], object)
                _follow(steps, extremes, np.array([0, MAX_SHIFT]))
                self._checked = steps
        except Error as error:
            raise Error(f"the rounding {self._name}: {error}") from error
        except (TypeError, AttributeError) as error:
            cause = str(error).replace(repr(_Symbol.__name__), "'integer'")
            raise Error(f"the rounding {self._name}: {cause}; {_ALLOWED}") from error
        return steps

    def _trace(self) -> list[_Step]:
        """The steps, of which the last gives the result."""
        steps: list[_Step] = []
        product = _Symbol(steps, 0)
        result = self._function(product, _Symbol(steps, 1))
        if not isinstance(result, _Symbol):
            raise Error(f"it must return an expression in the product, not {result!r}")
        product.record(operator.add, result, 0)
        return steps


def _follow(steps: list[_Step], product: Any, shift: Any) -> Any:
    values = [product, shift]
    for function, operands in steps:
        given = [values[x.index] if isinstance(x, _Reference) else x for x in operands]
        is_numpy = isinstance(product, np.ndarray)
        values.append(_exactly(function, *given) if is_numpy else function(*given))
    return values[-1]


def magnitude(values: Array | int) -> int:
    if isinstance(values, int):
        return abs(values)
    return max(-int(values.min(initial=0)), int(values.max(initial=0)))


def _exactly(function: Callable[..., Any], a: Array | int, b: Array | int) -> Array:
    """One step, in int64 if that holds its result, and otherwise in Python's integers."""
    left, right = magnitude(a), magnitude(b)
    if function is operator.lshift:
        if right > _MAX_LEFT_SHIFT:
            raise Error(f"it can shift left by over {_MAX_LEFT_SHIFT} bits; clip the count")
        bound = max(left, 1) << right
    elif function is operator.mul:
        bound = max(left, 1) * max(right, 1)
    else:
        bound = 2 * max(left, right)
    kind = I64 if bound < 1 << 63 else np.dtype(object)
    result: Array = function(np.asarray(a, kind), np.asarray(b, kind))
    # A comparison gives bools, whose sum would be their `or`.
    return result.astype(I64) if result.dtype == bool else result
