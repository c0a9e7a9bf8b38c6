"""Integer arithmetic that Python has no name for."""

from typing import Any, TypeVar

_Size = TypeVar("_Size")
"""An integer that is not negative, or what stands for one, such as an extent."""


def ceil_div(dividend: _Size, divisor: int) -> _Size:
    number: Any = dividend
    quotient: _Size = (number + (divisor - 1)) // divisor
    return quotient


def round_up(number: _Size, unit: int) -> _Size:
    """The least multiple of `unit` that is not below `number`."""
    count: Any = ceil_div(number, unit)
    multiple: _Size = count * unit
    return multiple


def next_power_of_two(number: int) -> int:
    """The least power of two that is not below `number`."""
    return 1 << max(number - 1, 0).bit_length()


def powers_of_two(count: int, largest: int) -> list[int]:
    """`count` as a sum of falling powers of two, of which none exceeds `largest`."""
    whole, rest = divmod(count, largest)
    bits = reversed(range(rest.bit_length()))
    return [largest] * whole + [1 << bit for bit in bits if (rest >> bit) & 1]
