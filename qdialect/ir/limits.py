"""The largest programs that are accepted. docs/limits.md gives the reasons."""

import functools
import math

from qdialect.ir.errors import Error

MAX_NESTING = 64
"""Levels of regions, types and attributes in text. It keeps recursion within Python's limit."""
MAX_ALIAS_PARTS = 100_000
"""Types and attributes that one alias stands for. Aliases of aliases can grow exponentially."""
MAX_BITS = 4096
"""Of an integer type in text. xDSL computes `1 << bits` to check a value."""
MAX_OPS = 1_000_000
MAX_AXES = 16
MAX_ELEMENTS = 1 << 37
"""Of one tensor. No element takes more than 8 bytes, so every offset is below 2^40."""
MAX_STEP = 1 << 22
"""A stride, a dilation or the step of a slice. Times any offset, it still fits in i64."""
MAX_SPLAT_BYTES = 1 << 30
"""What the constants of one text may take together when each is written as a single value."""
MAX_TABLE_ENTRIES = 1 << 27
"""Of a constant that an expansion makes: indices, counts, or scales spread over their blocks."""
MAX_ARENA_BYTES = 1 << 36


@functools.lru_cache(maxsize=256)
def check_shape(shape: tuple[int | None, ...]) -> None:
    """Raises if a tensor is too large. A size of 0 counts as 1, since strides still multiply."""
    if len(shape) > MAX_AXES:
        raise Error(f"a tensor may have at most {MAX_AXES} axes, not {len(shape)}")
    if math.prod(int(size) for size in shape if size) > MAX_ELEMENTS:
        sizes = "x".join("?" if size is None else str(size) for size in shape)
        raise Error(f"a tensor of {sizes} is too large; the limit is {MAX_ELEMENTS:,} elements")


def check_steps(steps: tuple[int, ...]) -> None:
    if (longest := max(map(abs, steps), default=0)) > MAX_STEP:
        raise Error(f"a step, stride or dilation may be at most {MAX_STEP:,}, not {longest}")


def check_table(entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise Error(f"needs a table of {entries:,} entries; the limit is {MAX_TABLE_ENTRIES:,}")


def check_op_count(count: int) -> None:
    if count > MAX_OPS:
        raise Error(f"a program may have at most {MAX_OPS:,} ops")
