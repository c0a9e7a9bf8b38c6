"""Operators that move the elements of one tensor."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import axes_of, axis_of, check_rank, with_ones
from qdialect.frontends.onnx.folding import folded
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.open_sizes import is_at_least, product, reshaped, sizes_of
from qdialect.frontends.onnx.size_tensors import moves, sizes_in
from qdialect.frontends.onnx.windows import channels_first, channels_last
from qdialect.ir import limits
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops.sized import FITS
from qdialect.profiles.fusion import fusion_under

_ENDLESS = 2**31 - 1
"""Exporters write this, or more, for the end of an axis."""


def stated_axes(op: Operator, axes: Tensor | None) -> list[int]:
    """The axes, which newer opsets give as an input and older ones as an attribute."""
    return op.attribute("axes", "INTS", []) if axes is None else integers_of(axes, "axes")


def _kept(op: Operator, x: Tensor, result: Tensor) -> Tensor:
    """Even a reshape that changes nothing may keep a runtime from joining the ops around it."""
    if result is x and x.constant is None and fusion_under(op.profile).MINDS_SPELLING:
        return q.apply("q.reshape", x, shape=x.shape)
    return result


@converts("Identity", inputs=1)
def identity(op: Operator, x: Tensor) -> Tensor:
    return x


@converts("Reshape", inputs=2)
@moves()
def reshape(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    wanted = sizes_in(shape, "sizes")
    limits.check_shape((1,) * len(wanted))
    if wanted.count(FITS) > 1 or any(isinstance(n, int) and n < FITS for n in wanted):
        raise Error("a shape may hold one -1, and no other negative size")
    if not op.attribute("allowzero", "INT"):
        given = sizes_of(x)
        wanted = [given[axis_of(i, len(given))] if n == 0 else n for i, n in enumerate(wanted)]
    return _kept(op, x, reshaped(x, wanted))


@converts("Flatten", inputs=1)
@moves()
def flatten(op: Operator, x: Tensor) -> Tensor:
    sizes, axis = sizes_of(x), op.attribute("axis", "INT", 1)
    split = axis if axis == len(sizes) else axis_of(axis, len(sizes))
    return _kept(op, x, reshaped(x, [product(sizes[:split]), product(sizes[split:])]))


@converts("Squeeze", inputs=1, optional=1)
@moves()
def squeeze(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    sizes = sizes_of(x)
    if not (dropped := axes_of(stated_axes(op, axes), len(sizes))):
        if not all(isinstance(size, int) for size in sizes):
            raise Error("needs axes, as a `?` size may or may not be 1; or give the input shapes")
        dropped = [axis for axis, size in enumerate(sizes) if size == 1]
    for axis in dropped:
        if isinstance(size := sizes[axis], int) and size != 1:
            raise Error(f"axis {axis} has size {size}, not 1")
    return reshaped(x, [size for axis, size in enumerate(sizes) if axis not in dropped])


@converts("Unsqueeze", inputs=1, optional=1)
@moves()
def unsqueeze(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    added = stated_axes(op, axes)
    limits.check_shape((1,) * (len(x.shape) + len(added)))
    return with_ones(x, *added)


@converts("Transpose", inputs=1)
@moves()
def transpose(op: Operator, x: Tensor) -> Tensor:
    return folded(q.transpose(x, op.attribute("perm", "INTS")))


@converts("Slice", inputs=3, optional=2)
@moves()
def slice_(
    op: Operator,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    first, last = sizes_in(starts, "starts"), sizes_in(ends, "ends")
    strides = [1] * len(first) if steps is None else integers_of(steps, "steps")
    sliced = axes_of(stated_axes(op, axes) or range(len(first)), len(x.shape))
    if not len(first) == len(last) == len(strides) == len(sliced) or 0 in strides:
        raise Error("needs a start, an end and a step other than 0 for each axis")
    parts, given = [slice(None)] * len(x.shape), x
    for axis, start, end, step in zip(sliced, first, last, strides):
        if not (isinstance(start, int) and isinstance(end, int)):
            x = _between(x, axis, start, end, step)
        elif (size := x.shape[axis]) is None:
            parts[axis] = slice(start, None if end >= _ENDLESS and step > 0 else end, step)
        else:
            # Going backwards from before the front, ONNX gives the first element and Python none.
            parts[axis] = slice(max(start, -size), end, step)
    is_done = x is not given and all(part == slice(None) for part in parts)
    return x if is_done else folded(q.slice(x, parts))


def _between(x: Tensor, axis: int, start: Extent, end: Extent, step: int) -> Tensor:
    """A slice with a `?` size in its bounds. Those are taken to lie within the axis."""
    if step < 0:
        raise Error("cannot go backwards between `?` sizes; give the input shapes")
    size = open_sizes.size_of(x, axis)

    def place(bound: Extent) -> Extent:
        if is_at_least(bound, size) or is_at_least(bound, _ENDLESS):
            return size
        return size + bound if bound != 0 and is_at_least(0, bound) else bound

    length = (place(end) - place(start) + step - 1) // step
    return open_sizes.part(x, axis, place(start), length, step)


@converts("Expand", inputs=2)
@moves()
def expand(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    own, asked = sizes_of(x), sizes_in(shape, "sizes")
    limits.check_shape((1,) * len(asked))
    own, asked = ([*[1] * (max(len(own), len(asked)) - len(s)), *s] for s in (own, asked))
    # Beside a number other than 1, a `?` that is asked for must be that number or 1.
    wanted = [
        a if b == 1 or (a != 1 and isinstance(a, int) and not isinstance(b, int)) else b
        for a, b in zip(own, asked)
    ]
    return open_sizes.broadcast(x, wanted)


@converts("Tile", inputs=2)
@moves()
def tile(op: Operator, x: Tensor, repeats: Tensor) -> Tensor:
    sizes, counts = sizes_of(x), sizes_in(repeats, "repeats")
    if len(counts) != len(sizes):
        raise Error(f"needs a count for each of {len(sizes)} axes")
    for axis in reversed(range(len(sizes))):
        if counts[axis] != 1:
            copies = [*sizes[:axis], counts[axis], *sizes[axis:]]
            sizes[axis] *= counts[axis]
            x = reshaped(open_sizes.broadcast(with_ones(x, axis), copies), sizes)
    return x


@converts("DepthToSpace", "SpaceToDepth", inputs=1)
def rearrange_blocks(op: Operator, x: Tensor) -> Tensor:
    check_rank(x, "input", 4)
    if (block := op.attribute("blocksize", "INT", 0)) < 1:
        raise Error("needs a positive blocksize")
    # In the deep tensor, the place within a block varies slowest, or else fastest.
    order = [0, 1, 3, 2, 4, 5] if op.choice("mode", "DCR", "CRD") == "DCR" else [0, 1, 4, 2, 5, 3]
    batch, height, width, depth = sizes_of(x := channels_last(x))
    if op.name == "DepthToSpace":
        depth //= block * block
        wide = [batch, height, block, width, block, depth]
        blocks = q.transpose(reshaped(x, [wide[order.index(a)] for a in range(6)]), order)
        return channels_first(reshaped(blocks, [batch, height * block, width * block, depth]))
    height, width = height // block, width // block
    blocks = reshaped(x, [batch, height, block, width, block, depth])
    blocks = q.transpose(blocks, [order.index(axis) for axis in range(6)])
    return channels_first(reshaped(blocks, [batch, height, width, depth * block * block]))
