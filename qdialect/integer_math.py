"""Integer arithmetic that Python has no name for."""


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(number: int, unit: int) -> int:
    """The least multiple of `unit` that is not below `number`."""
    return ceil_div(number, unit) * unit


def next_power_of_two(number: int) -> int:
    """The least power of two that is not below `number`."""
    return 1 << max(number - 1, 0).bit_length()


def powers_of_two(count: int, largest: int) -> list[int]:
    """`count` as a sum of falling powers of two, of which none exceeds `largest`."""
    whole, rest = divmod(count, largest)
    bits = reversed(range(rest.bit_length()))
    return [largest] * whole + [1 << bit for bit in bits if (rest >> bit) & 1]
