"""Softmax and normalizations."""

from collections.abc import Sequence
from functools import reduce

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance, layers
from qdialect.frontends.onnx import open_sizes, schema
from qdialect.frontends.onnx.axes import along, axes_of, axis_of, filled_up, in_float32, widened
from qdialect.frontends.onnx.elementwise import log_one_plus
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.open_sizes import merged, reshaped, sizes_of
from qdialect.frontends.onnx.reductions import greatest, mean, total
from qdialect.frontends.onnx.scales import Parameters
from qdialect.ir.errors import Error


def _rows(op: Operator, x: Tensor, opset: int, default_axis: int) -> tuple[Tensor, int]:
    """`x` and the axis of its softmax. Before opset 13, the later axes are part of it."""
    axis = axis_of(op.attribute("axis", "INT", default_axis), len(x.shape))
    return merged(x, axis, len(x.shape)) if opset < 13 and x.shape[axis + 1 :] else x, axis


def _shaped_like(x: Tensor, rows: Tensor) -> Tensor:
    return rows if len(rows.shape) == len(x.shape) else reshaped(rows, sizes_of(x))


@converts("Softmax", "LogSoftmax", "Hardmax", inputs=1)
def softmax(op: Operator, x: Tensor) -> Tensor:
    rows, axis = _rows(op, x, op.opset, default_axis=1 if op.opset < 13 else -1)
    if op.name == "Hardmax":
        places = along(open_sizes.counting(open_sizes.size_of(rows, axis)), axis, len(rows.shape))
        return _shaped_like(x, (places == q.argmax(rows, axis, keep_axes=True)).to(x.dtype))
    if op.name == "LogSoftmax":
        return _shaped_like(x, _log_softmax(widened(rows), [axis]).to(x.dtype))
    return _shaped_like(x, q.softmax(rows, axis, profile=op.profile))


def _log_softmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Unlike `q.log_softmax`, it keeps the 1 out of the sum, so a result near 0 has its digits."""
    below = x - greatest(x, axes)
    ties = total((below == 0).to(x.dtype), axes) - 1
    return below - log_one_plus(total(q.select(below == 0, 0, q.exp(below)), axes) + ties)


@converts("com.microsoft.QLinearSoftmax", inputs=2, optional=3)
def qlinear_softmax(op: Operator, *inputs: Tensor) -> Tensor:
    rows, axis = _rows(op, inputs[0], op.attribute("opset", "INT", op.opset), default_axis=-1)
    codes = Parameters.at(op, inputs, 1).holding(rows)
    to = Parameters.at(op, inputs, 3).result_like(rows)
    result = q.apply("q.softmax", codes, to=to, axis=axis, profile=op.profile)
    return q.storage_cast(_shaped_like(inputs[0], result))


def _standardized(
    x: Tensor, axes: Sequence[int], epsilon: float, *, is_centered: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with the mean 0 and the variance 1 along `axes`; its mean; its inverse deviation."""
    center = mean(x, axes) if is_centered else q.constant(0, x.dtype)
    offsets = x - center if is_centered else x
    factor = q.rsqrt(mean(offsets * offsets, axes) + epsilon)
    return offsets * factor, center, factor


def _scaled(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    result = x * worked_out(scale.to(x.dtype))
    return result if bias is None else result + worked_out(bias.to(x.dtype))


def normalized_rows(x: Tensor, scale: Tensor, bias: Tensor | None, epsilon: float) -> Tensor:
    """The layer norm of the last axis."""
    rows, _, _ = _standardized(widened(x), [axis_of(-1, len(x.shape))], epsilon)
    return _scaled(rows, scale, bias).to(x.dtype)


@converts("LayerNormalization", inputs=2, optional=1)
@converts("RMSNormalization", "SimplifiedLayerNormalization", inputs=2)
def layer_normalization(
    op: Operator, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> list[Tensor]:
    axes = range(axis_of(op.attribute("axis", "INT", -1), len(x.shape)), len(x.shape))
    epsilon, is_centered = op.attribute("epsilon", "FLOAT", 1e-5), op.name.startswith("Layer")
    stash = schema.dtype_of(op.attribute("stash_type", "INT", 1))
    rows, center, factor = _standardized(widened(x), axes, epsilon, is_centered=is_centered)
    statistics = [each.to(stash) for each in ([center, factor] if is_centered else [factor])]
    return [_scaled(rows, scale, bias).to(scale.dtype), *statistics]


@converts("com.microsoft.SkipLayerNormalization", inputs=3, optional=2)
@converts("com.microsoft.SkipSimplifiedLayerNormalization", inputs=3, optional=1)
def skip_normalization(
    op: Operator, x: Tensor, skip: Tensor, scale: Tensor, *rest: Tensor | None
) -> list[Tensor]:
    is_centered = "Simplified" not in op.name
    bias, input_bias = filled_up(rest if is_centered else [None, *rest], 2)
    summed = reduce(q.add, [widened(each) for each in (x, skip, input_bias) if each is not None])
    axes, epsilon = [axis_of(-1, len(summed.shape))], op.attribute("epsilon", "FLOAT", 1e-12)
    kept = summed.to(x.dtype)
    rows, center, factor = _standardized(summed, axes, epsilon, is_centered=is_centered)
    center = open_sizes.broadcast(center, sizes_of(factor)) if op.wants(1) else center
    return [_scaled(rows, scale, bias).to(x.dtype), center, factor, kept]


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return along(worked_out(values.to(x.dtype)), 1, len(x.shape))


@converts("InstanceNormalization", inputs=3)
@in_float32
def instance_normalization(op: Operator, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    axes = range(axis_of(1, len(x.shape)) + 1, len(x.shape))
    result, _, _ = _standardized(x, axes, op.attribute("epsilon", "FLOAT", 1e-5))
    return _scaled(result, _per_channel(scale, x), _per_channel(bias, x))


@converts("GroupNormalization", inputs=3)
@in_float32
def group_normalization(op: Operator, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    channels = open_sizes.static_size(x, axis_of(1, len(x.shape)))
    if (count := op.attribute("num_groups", "INT", 0)) < 1 or channels % count:
        raise Error(f"{channels} channels do not make {count} groups")
    op.allow("stash_type")  # Sums are taken in float64 whatever it says.
    groups = open_sizes.with_axes(x, 1, 1, count, channels // count)
    epsilon = op.attribute("epsilon", "FLOAT", 1e-5)
    result, _, _ = _standardized(groups, range(2, len(groups.shape)), epsilon)
    # Before opset 21, there is a scale and a bias for each group.
    result = result if op.opset < 21 else reshaped(result, sizes_of(x))
    return _shaped_like(x, _scaled(result, *(_per_channel(each, result) for each in (scale, bias))))


@converts("MeanVarianceNormalization", inputs=1)
@in_float32
def mean_variance_normalization(op: Operator, x: Tensor) -> Tensor:
    axes = axes_of(op.attribute("axes", "INTS", [0, 2, 3]) or range(len(x.shape)), len(x.shape))
    offsets = x - mean(x, axes)
    epsilon: float = op.attribute("epsilon", "FLOAT", 1e-9)
    return offsets / (q.sqrt(mean(offsets * offsets, axes)) + epsilon)


@converts("LpNormalization", inputs=1)
@in_float32
def lp_normalization(op: Operator, x: Tensor) -> Tensor:
    axes = [axis_of(op.attribute("axis", "INT", -1), len(x.shape))]
    if (order := op.attribute("p", "INT", 2)) not in (1, 2):
        raise Error("p must be 1 or 2")
    length = total(abs(x), axes) if order == 1 else q.sqrt(total(x * x, axes))
    return q.select(length == 0, 0, x / length)


@converts("LRN", inputs=1)
@in_float32
def local_response_normalization(op: Operator, x: Tensor) -> Tensor:
    channels = open_sizes.static_size(x, axis_of(1, len(x.shape)))
    if (size := op.attribute("size", "INT", 0)) < 1:
        raise Error("needs a positive size")
    allowance.spend(allowance.OPERATOR_BYTES * size)
    before, after = ([0, n, *[0] * (len(x.shape) - 2)] for n in ((size - 1) // 2, size // 2))
    squares = q.pad(x * x, before, after)
    sums = reduce(q.add, (layers.part_along(squares, 1, i, i + channels) for i in range(size)))
    alpha, bias = op.attribute("alpha", "FLOAT", 1e-4), op.attribute("bias", "FLOAT", 1.0)
    return x * q.pow(sums * (alpha / size) + bias, -op.attribute("beta", "FLOAT", 0.75))


@converts("BatchNormalization", inputs=5)
def batch_normalization(op: Operator, x: Tensor, *statistics: Tensor) -> list[Tensor]:
    scale, bias, center, variance = (_per_channel(values, x) for values in statistics)
    momentum, running = op.attribute("momentum", "FLOAT", 0.9), []
    if op.attribute("training_mode", "INT"):
        axes = [axis for axis in range(len(x.shape)) if axis != 1]
        center = mean(x, axes)
        variance = mean((x - center) * (x - center), axes)
        running = [
            old * momentum + q.reshape(new, old.shape).to(old.dtype) * (1 - momentum)
            for old, new in zip(statistics[2:], (center, variance))
        ]
    factor = worked_out(scale / q.sqrt(variance + op.attribute("epsilon", "FLOAT", 1e-5)))
    return [x * factor + worked_out(bias - center * factor), *running]


@converts("Dropout", inputs=1, optional=2)
def dropout(
    op: Operator, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> list[Tensor]:
    if training is not None and not (_is_zero(training) or _is_zero(ratio)):
        raise Error("training is not supported")
    op.allow("ratio", "seed")  # Only training uses them.
    return [x, open_sizes.broadcast(q.constant(True), sizes_of(x))] if op.wants(1) else [x]


def _is_zero(x: Tensor | None) -> bool:
    return x is not None and x.constant is not None and not x.constant.any()
