"""Sizes as formulas in the `?` sizes of a model's inputs, and tensors of such sizes."""

import copy
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import count
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx.folding import folded
from qdialect.ir import extents, limits
from qdialect.ir.dtypes import I64
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops import indexing
from qdialect.ops.base import QOp
from qdialect.ops.sized import FITS, build_sized
from qdialect.sizes import SizeAnalysis

_T = TypeVar("_T")


class _Symbols:
    """What the size analysis knows of the ops built so far. It sees only those asked about."""

    def __init__(self) -> None:
        self.analysis = SizeAnalysis(Block())
        self.axes: dict[str, tuple[Tensor, int]] = {}
        """For each symbol, an axis that has this size."""
        self.built: dict[Hashable, Any] = {}
        """See `built_once`."""
        self._aliases: dict[Extent, Extent] = {}
        self._seen: set[SSAValue] = set()
        self._names = (f"t{number}" for number in count())

    def branched(self) -> "_Symbols":
        other = copy.copy(self)
        other.analysis = self.analysis.copy()
        other.axes, other._aliases, other._seen = {**self.axes}, {**self._aliases}, {*self._seen}
        other.built = {**self.built}
        return other

    def sizes_of(self, x: Tensor) -> list[Extent]:
        pending = [x.value]
        while pending:
            op = (value := pending[-1]).owner
            operands = op.operands if isinstance(op, QOp) and value not in self._seen else ()
            if due := [v for v in operands if v not in self._seen and None in Tensor(v).shape]:
                pending += due
                continue
            if operands and isinstance(op, Operation):
                self.analysis.visit_op(op)
            elif isinstance(op, Block):
                self._stated(Tensor(value))
            self._seen.add(pending.pop())
        return self._stated(x)

    def _stated(self, x: Tensor) -> list[Extent]:
        """A size whose symbols have no axes yet gets one symbol, for this axis of `x`."""
        sizes = list(self.analysis.of(x.value))
        for axis, size in enumerate(sizes):
            if missing := set(extents.symbols_of(size)) - self.axes.keys():
                if size != extents.symbol(missing.pop()):
                    sizes[axis] = self._aliases.setdefault(size, extents.symbol(next(self._names)))
                self.axes.setdefault(str(sizes[axis]), (x, axis))
        return sizes


_current: ContextVar[_Symbols] = ContextVar("symbols")


@contextmanager
def for_one_graph() -> Iterator[None]:
    """What is learnt within is forgotten, as the tensors of a branch cannot be used after it."""
    outer = _current.get(None)
    token = _current.set(_Symbols() if outer is None else outer.branched())
    try:
        yield
    finally:
        _current.reset(token)


def built_once(build: Callable[..., _T], *arguments: Tensor | Hashable) -> _T:
    """`build(*arguments)`, or what that gave earlier in this graph, as for every layer's mask."""
    key = (build, *(x.value if isinstance(x, Tensor) else x for x in arguments))
    if key not in (built := _current.get().built):
        built[key] = build(*arguments)
    result: _T = built[key]
    return result


def first_of(key: Hashable, value: _T) -> _T:
    """The value that was first given with this key in this graph."""
    first: _T = _current.get().built.setdefault(key, value)
    return first


def sizes_of(x: Tensor) -> list[Extent]:
    known: list[Extent] = [size for size in x.shape if size is not None]
    return known if len(known) == len(x.shape) else _current.get().sizes_of(x)


def size_of(x: Tensor, axis: int) -> Extent:
    return sizes_of(x)[axis] if (size := x.shape[axis]) is None else size


def is_stated(size: Extent) -> bool:
    """Whether `size` means something in the graph that is being converted."""
    return set(extents.symbols_of(size)) <= _current.get().axes.keys()


def product(sizes: Sequence[Extent]) -> Extent:
    result: Extent = 1
    for size in sizes:
        result = extents.bounded(result * size)
    return result


def is_at_least(size: Extent, least: Extent) -> bool:
    """Whether that holds for all inputs."""
    return all(coefficient >= 0 for _, coefficient in extents.terms_of(size - least))


def value_of(size: Extent) -> Tensor:
    """`size` as an int64 scalar."""

    def factor(part: str | extents.Quotient) -> Tensor:
        if isinstance(part, str):
            return indexing.size(*_current.get().axes[part])
        return value_of(part.dividend) / part.divisor

    def term(monomial: extents.Monomial, coefficient: int) -> Tensor:
        number = [] if monomial and coefficient == 1 else [q.constant(coefficient, I64)]
        return reduce(q.mul, [*map(factor, monomial), *number])

    return reduce(q.add, (term(*each) for each in extents.terms_of(size)))


def _sized(name: str, x: Tensor | None, sizes: Sequence[Extent]) -> Tensor:
    return build_sized(name, x, sizes, _current.get().axes)


def counting(size: Extent) -> Tensor:
    """The int64 numbers below `size`."""
    if isinstance(size, int):
        return q.constant(layers.counting(max(size, 0)), I64)
    return _sized("q.iota", None, [size])


def _declared(sizes: Sequence[Extent]) -> tuple[int | None, ...]:
    if any(isinstance(size, int) and size < FITS for size in sizes):
        raise Error(f"a size cannot be negative, as in {list(map(str, sizes))}")
    shape = tuple(size if isinstance(size, int) and size != FITS else None for size in sizes)
    limits.check_shape(shape)
    return shape


def reshaped(x: Tensor, wanted: Sequence[Extent]) -> Tensor:
    """`x` with the `wanted` sizes, of which one may be `FITS`."""
    given, stated = sizes_of(x), product([size for size in wanted if size != FITS])
    rest = extents.exact_quotient(product(given), stated) if stated != 0 else None
    wanted = [rest if size == FITS and rest is not None else size for size in wanted]
    shape = _declared(wanted)
    opened = [size for size, declared in zip(given, x.shape) if declared is None]
    needed = [size for size, declared in zip(wanted, shape) if declared is None]
    # `q.reshape` copies the `?` sizes in order, and makes the last whatever fits.
    last_fits = needed[-1:] in ([], [FITS]) or product(given) == product(wanted)
    copies = len(needed) <= len(opened) and needed[:-1] == opened[: len(needed[:-1])]
    if (last_fits and copies) or needed == [FITS]:
        return folded(q.reshape(x, shape))
    return _sized("q.reshape_to", x, wanted)


def with_axes(x: Tensor, axis: int, count: int, *sizes: Extent) -> Tensor:
    """`x`, reshaped so that `sizes` take the place of `count` axes from `axis` on."""
    given = sizes_of(x)
    return reshaped(x, [*given[:axis], *sizes, *given[axis + count :]])


def merged(x: Tensor, start: int, stop: int) -> Tensor:
    """`x` with these axes as one."""
    return with_axes(x, start, stop - start, product(sizes_of(x)[start:stop]))


def broadcast(x: Tensor, wanted: Sequence[Extent]) -> Tensor:
    """`x`, repeated to the `wanted` sizes."""
    if FITS in wanted:
        raise Error("a size cannot be -1 here")
    added, shape = len(wanted) - len(x.shape), _declared(wanted)
    own = zip([1] * added + list(x.shape), [1] * added + sizes_of(x), wanted)
    if all(size == n if declared is None else isinstance(n, int) for declared, size, n in own):
        kept = [1] * added + list(x.shape)
        return folded(q.broadcast(x, [n if d is not None else d for d, n in zip(kept, shape)]))
    return _sized("q.broadcast_to", x, wanted)


def static_size(x: Tensor, axis: int) -> int:
    """The size of an axis that a converter has to know."""
    if not isinstance(size := size_of(x, axis), int):
        raise Error(f"needs a known size along axis {axis}; give the input shapes")
    return size


def part(x: Tensor, axis: int, start: Extent, length: Extent, step: int = 1) -> Tensor:
    """`length` slices of `x` from `start` on. The call fails unless `x` has them."""
    size = size_of(x, axis)
    if (start, length, step) == (0, size, 1):
        return x
    if isinstance(length, int) and length < 0:
        raise Error(f"axis {axis} of size {size} is too short")
    if isinstance(start, int) and isinstance(length, int) and x.shape[axis] is not None:
        stop = start + length * step
        if not all(0 <= end < static_size(x, axis) for end in (start, stop - step)[: 2 * length]):
            raise Error(f"axis {axis} of size {size} is too short")
        return folded(layers.part_along(x, axis, start, stop if stop >= 0 else None, step))
    places = counting(length) if step == 1 else folded(counting(length) * step)
    return indexing.gather(x, places if start == 0 else folded(places + value_of(start)), axis)


def count_of(x: Tensor) -> int | None:
    """How many elements `x` has, if that is known."""
    return None if None in x.shape else math.prod(size or 0 for size in x.shape)
