"""Pooling, on floats and on codes."""

from collections.abc import Sequence

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import in_float32, widened, with_ones
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.reductions import total
from qdialect.frontends.onnx.scales import Parameters
from qdialect.frontends.onnx.windows import Sliding, channels_first, channels_last, sliding
from qdialect.ir import dtypes
from qdialect.ir.errors import Error
from qdialect.ops import indexing


@converts("MaxPool", inputs=1)
def max_pool(op: Operator, x: Tensor) -> list[Tensor]:
    image, window = channels_last(x), op.attribute("kernel_shape", "INTS", [])
    how = sliding(op, image, window, bool(op.attribute("ceil_mode", "INT")))
    result = q.max_pool(
        image,
        window,
        strides=how.strides,
        dilations=how.dilations,
        padding=how.whole_padding,
        profile=op.profile,
    )
    op.allow("storage_order")
    outputs = [channels_first(result)]
    return [*outputs, _places_of(op, result, x, window, how)] if op.wants(1) else outputs


def _windows(image: Tensor, window: Sequence[int], how: Sliding, fill: int) -> Tensor:
    """[batch, places..., taps..., channels]."""
    before, after = how.whole_padding[: len(window)], how.whole_padding[len(window) :]
    padded = q.pad(image, [0, *before, 0], [0, *after, 0], fill)
    return q.apply("q.windows", padded, window=window, strides=how.strides, dilations=how.dilations)


def _places_of(
    op: Operator, best: Tensor, x: Tensor, window: Sequence[int], how: Sliding
) -> Tensor:
    """The flat index in `x` of the first element of each window that equals its `best`."""
    sizes, taps = open_sizes.sizes_of(x), range(len(window) + 1, 2 * len(window) + 1)
    numbers, nowhere = open_sizes.counting(open_sizes.product(sizes)), dtypes.limits(dtypes.I64)[1]
    places = _windows(channels_last(open_sizes.reshaped(numbers, sizes)), window, how, nowhere)
    seen = _windows(channels_last(widened(x)), window, how, 0)
    is_best = (seen == with_ones(widened(best), *taps)) | (seen != seen)
    found = channels_first(q.reduce_min(q.select(is_best, places, nowhere), taps))
    if not op.attribute("storage_order", "INT"):
        return found
    order = [0, 1, *reversed(range(2, len(sizes)))]
    by_columns = q.transpose(open_sizes.reshaped(numbers, [sizes[axis] for axis in order]), order)
    return indexing.gather(open_sizes.merged(by_columns, 0, len(sizes)), found)


@converts("LpPool", "GlobalLpPool", inputs=1)
@in_float32
def lp_pool(op: Operator, x: Tensor) -> Tensor:
    if (order := op.attribute("p", "INT", 2)) < 1:
        raise Error("p must be positive")
    powers = x * x if order == 2 else q.pow(abs(x), order)
    if op.name == "GlobalLpPool":
        sums = total(powers, range(2, len(x.shape)))
    else:
        image, window = channels_last(powers), op.attribute("kernel_shape", "INTS", [])
        how = sliding(op, image, window, bool(op.attribute("ceil_mode", "INT")))
        taps = range(len(window) + 1, 2 * len(window) + 1)
        sums = channels_first(q.reduce_sum(_windows(image, window, how, 0), taps))
    return q.sqrt(sums) if order == 2 else q.pow(sums, 1 / order)


def _average(op: Operator, x: Tensor, grids: Sequence[Parameters] = ()) -> Tensor:
    """`x` has its channels last. If it holds codes, `grids` are its own and the result's."""
    window = op.attribute("kernel_shape", "INTS", [])
    how = sliding(op, x, window, bool(op.attribute("ceil_mode", "INT")))
    padding, counts = how.whole_padding, op.attribute("count_include_pad", "INT")
    return q.apply(
        "q.average_pool",
        grids[0].holding(x) if grids else x,
        to=grids[1].result_like(x) if grids else None,
        window=window,
        strides=how.strides if max(how.strides) > 1 else None,
        dilations=how.dilations if set(how.dilations) != {1} else None,
        padding=padding if any(padding) else None,
        count_padding=1 if counts else None,
        overhang=how.overhang[len(window) :] if counts and any(how.overhang) else None,
        profile=op.profile,
    )


@converts("AveragePool", inputs=1)
def average_pool(op: Operator, x: Tensor) -> Tensor:
    return channels_first(_average(op, channels_last(x)))


@converts("com.microsoft.QLinearAveragePool", inputs=2, optional=3)
def qlinear_average_pool(op: Operator, *inputs: Tensor) -> Tensor:
    grids = [Parameters.at(op, inputs, position) for position in (1, 3)]
    if op.attribute("channels_last", "INT"):
        return q.storage_cast(_average(op, inputs[0], grids))
    return q.storage_cast(channels_first(_average(op, channels_last(inputs[0]), grids)))


@converts("GlobalMaxPool", inputs=1)
def global_max_pool(op: Operator, x: Tensor) -> Tensor:
    return q.reduce_max(x, range(2, len(x.shape)), keep_axes=True)


@converts("GlobalAveragePool", inputs=1)
def global_average_pool(op: Operator, x: Tensor) -> Tensor:
    return q.mean(x, range(2, len(x.shape)), keep_axes=True, profile=op.profile)


@converts("com.microsoft.QLinearGlobalAveragePool", inputs=2, optional=3)
def qlinear_global_average_pool(op: Operator, *inputs: Tensor) -> Tensor:
    x, first = inputs[0], 1 if op.attribute("channels_last", "INT") else 2
    result = q.apply(
        "q.mean",
        Parameters.at(op, inputs, 1).holding(x),
        to=Parameters.at(op, inputs, 3).result_like(x),
        axes=[first + axis for axis in range(len(x.shape) - 2)],
        profile=op.profile,
    )
    return q.storage_cast(result)
