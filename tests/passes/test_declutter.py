"""Each rule of `q-declutter` and `q-quantize` fires or declines, and exact ones keep the bits."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q, text
from qdialect.ir import program, signature
from qdialect.passes.declutter import DeclutterPass
from qdialect.passes.quantize import QuantizePass
from support import backends
from support.backends import check

A, B = qd.quantized("int8", 0.1, -3), qd.quantized("uint8", 0.25, 128)
CHANNELS = qd.quantized("int8", [0.5, 0.3, 2.0, 1.0], [1, 0, -7, 2], axis=1)
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)
SCALES = np.float32([0.5, 0.3, 2.0, 1.0]).reshape(4, 1, 1)
BIAS = np.int8([1, -2, 3, 4]).reshape(4, 1, 1)


def rewritten(stage, function, element, shape=(2, 3, 5, 4)):
    """The names of the ops after `stage`, which must keep the bits and be idempotent."""
    module = qd.build(function, qd.tensor(shape, element))
    [info] = signature.inputs_of(program.entry_function(module))
    x = np.random.default_rng(0).integers(-128, 128, [n or 2 for n in shape]).astype(info.dtype)
    expected = qd.evaluate(module, x)
    stage.apply(text.language_context(), module)
    once = qd.to_text(module)
    check(qd.parse(once), [x], expected, ["evaluator"])
    stage.apply(text.language_context(), module)
    assert qd.to_text(module) == once
    names = (op.name[2:] for op in module.walk() if op.name.startswith("q."))
    return " ".join(name for name in names if name != "constant")


def channels_first(function):
    return lambda x: q.transpose(function(q.transpose(x, FIRST)), LAST)


def run_time(scale):
    return lambda x: q.add(q.Scaled(x, scale, BIAS), q.Scaled(x, 0.5), to=q.Scaled("uint8", scale))


DECLUTTERED = [
    (channels_first(lambda x: x), A, ""),
    (channels_first(lambda x: q.relu(q.add(x, x, to=B))), A, "add clamp"),
    (channels_first(lambda x: x * BIAS), "int8", "mul"),
    (channels_first(lambda x: q.quantize(x, CHANNELS)), "float32", "quantize"),
    (
        channels_first(lambda x: q.dequantize(q.storage_cast(x, CHANNELS))),
        "int8",
        "storage_cast dequantize",
    ),
    (
        channels_first(
            lambda x: x + q.constant(BIAS, qd.quantized("int8", SCALES.ravel(), axis=0))
        ),
        A,
        "add",
    ),
    (channels_first(lambda x: q.requant(x, [1, 2, 3, 4], 2, axis=1)), "int8", "requant"),
    (channels_first(lambda x: x[:, 1:, ::2, ::-1]), A, "slice"),
    (channels_first(lambda x: q.reduce_max(x, 1, keep_axes=True)), A, "reduce_max"),
    (channels_first(lambda x: q.pad(x, [0, 1, 2, 0], [1, 0, 0, 3])), A, "pad"),
    (channels_first(lambda x: q.concatenate([x, q.neg(x), x], 1)), A, "neg concatenate"),
    (channels_first(lambda x: q.mean(x, 2, keep_axes=True, to=B)), A, "mean"),
    (channels_first(lambda x: q.softmax(x, 2)), "float32", "softmax"),
    # Along the last axis, the sum would have another order.
    (channels_first(lambda x: q.softmax(x, 1)), "float32", "transpose softmax transpose"),
    (channels_first(lambda x: q.argmax(x, 1, keep_axes=True)), A, "argmax"),
    (channels_first(lambda x: x - q.reduce_sum(x, 3, keep_axes=True)), "int8", "reduce_sum sub"),
    (lambda x: q.mean(q.transpose(x, FIRST), [2, 3]), A, "mean reshape"),
    (
        lambda x: (y := q.transpose(x, FIRST), q.reduce_max(y, 2, keep_axes=True)),
        A,
        "transpose reduce_max",
    ),
    (lambda x: x @ q.transpose(q.constant(np.ones((1 << 15, 4), np.int8))), "int8", "matmul"),
    (lambda x: q.concatenate([x]), A, ""),
    (channels_first(run_time(SCALES)), "int8", "storage_cast storage_cast add storage_cast"),
    (lambda x: q.transpose(x, FIRST) + q.reshape(x, [2, 4, 3, 5]), A, "transpose reshape add"),
    (lambda x: q.reshape(-q.reshape(x, [6, 20]), x.shape), "int8", "neg"),
    (lambda x: q.reshape(q.reshape(x, [30, 4]) + BIAS.ravel(), x.shape), "int8", "add"),
    (
        lambda x: q.reshape(q.requant(q.reshape(x, [30, 4]), [1, 2, 3, 4], 2, axis=1), x.shape),
        "int8",
        "requant",
    ),
    (
        lambda x: q.reshape(q.reshape(x, [4, 30]) + BIAS[:, 0], x.shape),
        "int8",
        "reshape add reshape",
    ),
    (lambda x: -q.reshape(abs(x), [120]), "int8", "abs neg reshape"),
    (lambda x: -q.reshape(x, [120]), "int8", "reshape neg"),
    (lambda x: q.transpose(q.reshape(x, [1, 120])), A, "reshape"),
    (lambda x: x[0:], A, ""),
    (lambda x: x[::-1], A, "slice"),
    (lambda x: q.relu(x, to=B), A, "relu"),
    (lambda x: q.dequantize(q.Scaled(x, np.ones((5, 4), np.float32))), "int8", "dequantize"),
    (lambda x: q.recip(q.recip(x)) / x, "float32", "recip recip div"),
]


@pytest.mark.parametrize(("function", "element", "ops"), DECLUTTERED)
def test_declutter(function, element, ops):
    assert rewritten(DeclutterPass(), function, element) == ops


@pytest.mark.parametrize("shape", [(2, 3, 5, 4), (None, 3, 5, 4), (1, 1, 1, 4), (1, 3, 5, 1)])
def test_no_transposes_remain_between_layers(shape):
    def layer(x):
        # Like a convolution, this op holds back every transpose and reshape.
        x = q.transpose(x, LAST)
        return q.transpose(q.check_scale(abs(x) + 1), FIRST)

    def network(x):
        x = q.transpose(x, FIRST)
        for _ in range(20):
            x = q.clamp(layer(q.relu(layer(x))) + x, 0, 200)
        return q.transpose(x, LAST)

    ops = rewritten(DeclutterPass(), network, "float32", shape).split()
    assert "transpose" not in ops and "reshape" not in ops


@pytest.mark.parametrize("profile", ["onnx", "onnxruntime", "litert"])
@pytest.mark.parametrize("batch", [1, 2, None])
def test_a_channels_first_network_keeps_only_its_first_transpose(batch, profile):
    def conv(x):
        codes = np.random.default_rng(1).integers(-9, 9, (4, 3, 3, x.shape[1]))
        weights = q.transpose(q.constant(codes.transpose(FIRST), qd.quantized("int8", 0.02)), LAST)
        y = q.conv(q.transpose(x, LAST), weights, padding=[1] * 4, profile=profile)
        return q.transpose(y, FIRST)

    def network(x):
        x = q.relu(conv(x))
        x = q.transpose(q.max_pool(q.transpose(x, LAST), [2, 2]), FIRST)
        x = q.relu(q.add(conv(q.relu(conv(x))), x, profile=profile))
        x = conv(q.pad(q.concatenate([x, conv(x)], 1), [0, 0, 1, 1], [0, 0, 0, 0]))
        return q.reshape(q.mean(x, [2, 3], keep_axes=True, profile=profile), [-1, 4])

    ops = rewritten(DeclutterPass(), network, A, (batch, 3, 6, 5)).split()
    assert ops[0] == "transpose" and "transpose" not in ops[1:]


def test_a_residual_from_the_input_reuses_its_transpose():
    def direct(x):
        return q.transpose(q.transpose(q.transpose(x, LAST)[::-1] * 2, FIRST) + x, LAST)

    assert rewritten(DeclutterPass(), direct, "float32").count("transpose") == 1


@pytest.mark.parametrize("scale", [0.0, -1.0, np.inf, np.nan])
def test_a_bad_constant_scale_is_an_error(scale):
    module = qd.build(lambda x: q.dequantize(q.Scaled(x, scale)), qd.tensor([4], "int8"))
    with pytest.raises(qd.Error, match=r"q\.dequantize: .*positive and finite"):
        DeclutterPass().apply(text.language_context(), module)


@pytest.mark.parametrize(
    ("function", "element", "ops"),
    [
        (lambda x: x / 4, "float32", "mul"),
        (lambda x: x / 4, "int8", "div"),
        (
            lambda x: q.requant(q.requant(x, [1, 2, 3, 4], 0, axis=3, to="int32"), 3, 2),
            "int8",
            "requant",
        ),
        (lambda x: q.requant(q.requant(x, 2**62, 60, to="int32"), 2**62, 63), "int8", "requant"),
        (lambda x: q.requant(q.requant(x, 4, 0), 1, 2), "int8", "requant requant"),
    ],
)
def test_relaxed_rules_where_they_happen_to_be_exact(function, element, ops):
    assert rewritten(DeclutterPass(relaxed=True), function, element) == ops


@pytest.mark.parametrize(
    ("function", "to", "ops"),
    [
        (q.sigmoid, B, "sigmoid"),
        (lambda x: q.leaky_relu(x, 0.1), B, "leaky_relu"),
        (lambda x: q.reshape(x, [120]), A, "reshape"),
        (lambda x: q.reshape(x, [120]), B, "reshape quantize"),
        (lambda x: q.reduce_min(x, 1), A, "reduce_min reshape"),
        (lambda x: q.transpose(q.relu(x * x)[1:]), B, "mul clamp slice transpose"),
        (lambda x: q.tanh(q.transpose(x)), B, "transpose tanh"),
        (lambda x: q.transpose(x + x, FIRST), CHANNELS, "dequantize add transpose quantize"),
        (lambda x: q.reshape(-x, [120]), q.Scaled("int8", 0.5, 3), "neg reshape storage_cast"),
    ],
)
def test_sandwiches(function, to, ops):
    assert rewritten(QuantizePass(), lambda x: q.quantize(function(q.dequantize(x)), to), A) == ops


def test_quantized_residual_blocks_keep_transposes_only_at_the_ends():
    def layer(x):
        held = q.check_scale(abs(q.transpose(q.dequantize(x), LAST)) + 1)
        return q.quantize(q.transpose(held, FIRST), A)

    def network(x):
        for _ in range(10):
            x = q.relu(layer(q.relu(layer(x))) + x)
        return x

    ops = rewritten(DeclutterPass(), network, A).split()
    assert ops.count("transpose") <= 3
    assert "transpose" not in ops[len(ops) // 5 : -1]


def test_a_tensor_plus_its_transpose_is_left_alone():
    module = qd.build(lambda x: q.transpose(x) + x, qd.tensor([5, 5], "int32"))
    x = np.arange(25, dtype=np.int32).reshape(5, 5)
    backends.check(module, [x], x.T + x)
