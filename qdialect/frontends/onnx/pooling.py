"""Pooling, on floats and on codes."""

from collections.abc import Sequence

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.frontends.onnx.scales import Parameters
from qdialect.frontends.onnx.windows import channels_first, channels_last, sliding


@converts("MaxPool", inputs=1)
def max_pool(op: Operator, x: Tensor) -> Tensor:
    x, window = channels_last(x), op.attribute("kernel_shape", "INTS", [])
    how = sliding(op, x, window, bool(op.attribute("ceil_mode", "INT")))
    op.allow("storage_order")  # It numbers the indices, which are refused.
    result = q.max_pool(
        x,
        window,
        strides=how.strides,
        dilations=how.dilations,
        padding=how.whole_padding,
        profile=op.profile,
    )
    return channels_first(result)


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
