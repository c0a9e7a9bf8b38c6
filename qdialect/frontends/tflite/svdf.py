"""SVDF: a fully connected layer, then a filter over each feature's last few values."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import hybrid
from qdialect.frontends.tflite.activations import float_activation
from qdialect.frontends.tflite.constants import folded
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.frontends.tflite.recurrence import State, centered, grid_of, rescaled
from qdialect.ir.dtypes import F32, I8, I16, I32
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantization_of


@converts("SVDF", inputs=3, optional=2)
def svdf(
    op: Operator, x: Tensor, features: Tensor, taps: Tensor, bias: Tensor | None = None, *_: object
) -> Tensor:
    """Float32, hybrid, or int8 with a state of int16 or int8; any rank."""
    if not len(x.shape) == len(features.shape) == len(taps.shape) == 2:
        raise Error("the input and both kinds of weights must have 2 axes")
    rank, (filters, length) = op.options["rank"], (layers.known_size(taps, a) for a in (0, 1))
    if rank < 1 or filters % rank or not length:
        raise Error(f"{filters} filters of length {length} do not make units of rank {rank}")
    state, batch = State(op, 4, x.shape[0], filters * length), x.shape[0]
    quantize = hybrid.stated_quantizer(op, features)
    activation = op.options["fused_activation_function"]

    def sums(newest: Tensor, weights: Tensor, zero_point: int = 0) -> Tensor:
        """Moves the newest features into the state, and filters it."""
        older = q.reshape(q.storage_cast(state.value), [batch, filters, length])[:, :, 1:]
        memory = q.concatenate([older, q.reshape(newest, [batch, filters, 1])], 2)
        state.update(q.reshape(memory, [batch, filters * length]))
        terms = (memory.to(weights.dtype) - zero_point) * weights
        totals = q.reduce_sum(q.reshape(terms, [batch, filters // rank, rank * length]), 2)
        return totals if bias is None else totals + q.storage_cast(bias)

    if x.dtype == F32:
        if not quantization_of(features.element):
            return float_activation(activation, sums(q.fully_connected(x, features), taps))
        codes, scales = hybrid.codes_and_scales(features, 0)
        newest = hybrid.product(x, folded(q.transpose(codes)), scales, quantize)
        codes, scales = hybrid.codes_and_scales(taps, 0)
        return float_activation(activation, sums(newest, codes.to(F32) * scales[:, None]))

    types = x.dtype, features.dtype, dtype_of(op.to), taps.dtype, state.value.dtype
    if types not in ((I8, I8, I8, I16, I16), (I8,) * 5):
        raise Error("an integer kernel takes int8, with time weights and a state of int16 or int8")
    # The integer kernels apply no activation, and read no zero point of an int16 state.
    source, first, second, memory, result = (
        grid_of(element)
        for element in (x.element, features.element, taps.element, state.value.element, op.to)
    )
    offset = memory.zero_points[0] if memory.storage == I8 else 0
    products = q.fully_connected(centered(x), q.storage_cast(features))
    ratio = source.scales[0] * first.scales[0] / memory.scales[0]
    # The kernel adds the zero point after it has saturated, so that sum may wrap.
    newest = rescaled(products, ratio, memory.storage) + offset
    totals = sums(newest, q.storage_cast(taps).to(I32), offset)
    ratio = memory.scales[0] * second.scales[0] / result.scales[0]
    return op.copied(rescaled(totals, ratio, I8, result.zero_points[0]))
