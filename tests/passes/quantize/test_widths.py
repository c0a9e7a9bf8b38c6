"""Any width, for the whole program or layer by layer, and the ways to round weights."""

import json

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.evaluator import evaluate_all
from qdialect.ir.constants import constant_of
from qdialect.passes.quantize.calibration import moments
from qdialect.tools import qopt
from support.post_training import NETWORK, SETS, floats, grid, normal, ops, snr

PROFILES = ["onnx", "onnxruntime", "litert", "tflite-micro", "xnnpack", "tract"]


def quantize(module=NETWORK, sets=SETS[:2], **options):
    return qd.quantize(module, sets, protect=False, **options)


def grids(module):
    """Those of the weights, and those of the activations."""
    weights = [grid(op.weights) for op in module.walk() if hasattr(op, "weights")]
    computed = (op for op in module.walk() if op.name != "q.constant" and op.results)
    return weights, [found for op in computed if (found := grid(op.result))]


def assert_compiles(module, *inputs):
    module = qd.parse(qd.to_text(module))
    np.testing.assert_equal(qd.compile(module)(*inputs), qd.evaluate(module, *inputs))


@pytest.mark.parametrize(
    ("weight_bits", "activation_bits", "weight_codes", "activation_codes"),
    [
        (3, 7, (-3, 3), (-64, 63)),
        (2, 2, (-2, 1), (-2, 1)),
        ("ternary", 12, (-1, 1), (-2048, 2047)),
        (7, 9, (-63, 63), (-256, 255)),
    ],
)
def test_types_have_just_the_codes_asked_for(
    weight_bits, activation_bits, weight_codes, activation_codes
):
    module = quantize(weight_bits=weight_bits, activation_bits=activation_bits)
    for found, codes in zip(grids(module), (weight_codes, activation_codes)):
        assert {(each.minimum, each.maximum) for each in found} == {codes}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("bits", "least_decibels"), [(6, 12), (11, 23)])
def test_no_profile_leaves_a_narrow_range(profile, bits, least_decibels):
    module = quantize(activation_bits=bits, profile=profile)
    assert snr(module) > least_decibels
    seen = []

    def observe(op, operands, results):
        if (found := grid(op.result)) and found.width == bits and op.operands:
            seen.extend([results[0].min(), results[0].max()])

    evaluate_all(module, [4 * SETS[0][0]], observe)
    assert (min(seen), max(seen)) == (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def test_odd_widths_compile():
    options = {"activation_bits": 7, "symmetric_weights": False}
    layers = {0: {"weight_bits": "ternary", "activation_bits": 10}}
    assert_compiles(quantize(weight_bits=3, layers=layers, **options), *SETS[2])


def test_the_cost_has_the_true_width():
    layer = floats(lambda x: x @ normal(0, 64, 16), [8, 64])
    module = quantize(layer, [normal(1, 8, 64)], weight_bits=3, activation_bits=5)
    [row] = [row for row in qd.costs(module) if row["multiply_adds"]]
    assert (row["weight_bytes"], row["bytes_read"]) == (64 * 16 * 3 / 8, 8 * 64 * 5 / 8)


@pytest.mark.parametrize(
    ("options", "bits_per_block"),
    [
        ({"weight_bits": 3, "block_size": 32}, 3 * 32 + 32),
        ({"weight_bits": "float6_e2m3fn", "block_size": 32, "power_of_two": True}, 6 * 32 + 8),
    ],
)
def test_the_cost_of_a_block_includes_its_scale(options, bits_per_block):
    layer = floats(lambda x: x @ normal(0, 64, 16), [8, 64])
    [row] = qd.costs(quantize(layer, [], activations="float", **options))
    assert row["weight_bytes"] == 2 * 16 * bits_per_block / 8


def test_symmetry_and_powers_of_two():
    weights, activations = grids(quantize(symmetric_activations=True, power_of_two=True))
    assert not any(z for each in weights + activations for z in each.zero_points)
    assert {np.frexp(s)[0] for each in weights + activations for s in each.scales} == {0.5}
    weights, activations = grids(
        quantize(symmetric_weights=False, symmetric_activations=False, activation_bits=12)
    )
    assert all(any(each.zero_points) for each in weights + activations[:2])


def test_zero_points_help_weights_of_one_sign():
    layer, x = floats(lambda x: x @ np.abs(normal(0, 64, 16)), [32, 64]), normal(1, 32, 64)
    with_them, without = (
        snr(quantize(layer, [x], weight_bits=3, symmetric_weights=flag), layer, [x])
        for flag in (False, True)
    )
    assert with_them > without + 4


def test_a_layer_reads_its_own_width():
    module = quantize(
        layers={
            "q.conv": {"activation_bits": 4, "weight_bits": 5},
            0: {"weight_bits": 8, "activation_bits": 16},
        }
    )
    first, second = ops(module, "q.conv")
    assert [[grid(v).width for v in op.operands[:2]] for op in (first, second)] == [[16, 8], [4, 5]]
    # The add shares its first input with the second convolution, and still gets 8 bits.
    assert [grid(value).width for value in ops(module, "q.add")[0].operands] == [8, 8]
    assert grid(ops(module, "q.fully_connected")[0].weights).width == 8


def correlated(seed, *shape):
    """Channels that vary together and have a mean, as the inputs of a real layer do."""
    mixed = normal(seed, *shape[:-1], 3) @ normal(99, 3, shape[-1])
    return np.maximum(mixed + 0.2 * normal(seed + 1, *shape) + 1, 0)


LAYERS = {
    "matmul": (lambda x: x @ normal(1, 80, 12), (4, 50, 80)),
    "fully connected": (
        lambda x: q.fully_connected(x, normal(1, 12, 80), normal(2, 12)),
        (200, 80),
    ),
    "grouped convolution": (
        lambda x: q.conv(x, normal(1, 6, 2, 3, 16), groups=2, strides=[1, 2], padding=[1] * 4),
        (4, 12, 12, 32),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    "options",
    [
        {"weight_bits": 3},
        {"weight_bits": 2, "symmetric_weights": False, "block_size": 32, "activations": "dynamic"},
        {"weight_bits": "float4_e2m1fn", "block_size": 32, "power_of_two": True},
    ],
)
def test_gptq_gains_on_inputs_that_it_has_not_seen(name, options):
    function, shape = LAYERS[name]
    layer, seen, unseen = floats(function, shape), correlated(10, *shape), correlated(20, *shape)
    nearest, gptq = (
        snr(quantize(layer, [seen], weight_rounding=rounding, **options), layer, [unseen])
        for rounding in ("nearest", "gptq")
    )
    assert gptq > nearest + 4


def test_gptq_gives_the_codes_of_its_published_form():
    """That form spreads each error by a row of the inverse Hessian, and then drops the row."""
    weights, x = normal(1, 5, 70), correlated(2, 700, 70)
    layer = floats(lambda x: q.fully_connected(x, weights), x.shape)
    module = quantize(layer, [x], weight_bits=3, weight_rounding="gptq")
    [op] = ops(module, "q.fully_connected")
    hessian, scales = x.T.astype(float) @ x, np.array(grid(op.weights).scales)
    inverse = np.linalg.inv(hessian + 0.02 * hessian.diagonal().mean() * np.eye(70))
    moved, codes = weights.astype(float), np.zeros(weights.shape)
    for k in np.argsort(-hessian.diagonal()):
        codes[:, k] = np.rint(moved[:, k] / scales).clip(-3, 3)
        moved -= np.outer((moved[:, k] - codes[:, k] * scales) / inverse[k, k], inverse[k])
        inverse -= np.outer(inverse[:, k], inverse[k]) / inverse[k, k]
    np.testing.assert_array_equal(constant_of(op.weights).astype(int), codes)


def test_gptq_takes_a_long_sum_in_spans(monkeypatch):
    monkeypatch.setattr(moments, "_MAX_SPAN", 30)
    function, shape = LAYERS["matmul"]
    layer, x = floats(function, shape), correlated(10, *shape)
    gptq, nearest = (
        snr(quantize(layer, [x], weight_bits=3, weight_rounding=rounding), layer, [x])
        for rounding in ("gptq", "nearest")
    )
    assert gptq > nearest + 4


def test_gptq_rounds_to_nearest_where_the_inputs_are_zero():
    layer, x = floats(lambda x: x @ normal(1, 8, 4), [2, 8]), np.zeros((2, 8), np.float32)
    texts = {qd.to_text(quantize(layer, [x], weight_rounding=r)) for r in ("nearest", "gptq")}
    assert len(texts) == 1


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("options", [{"activation_bits": 16}, {"activations": "float"}])
def test_bias_correction_restores_the_mean_of_each_channel(name, options):
    function, shape = LAYERS[name]
    layer, x = floats(function, shape), correlated(10, *shape)

    def shift(correct_bias):
        module = quantize(
            layer, [x], weight_bits=3, correct_bias=correct_bias, method="minmax", **options
        )
        errors = qd.evaluate(module, x) - qd.evaluate(layer, x)
        return np.abs(errors.reshape(-1, errors.shape[-1]).mean(0)).max()

    assert shift(True) < shift(False) / 50


def test_the_order_of_the_sets_has_no_say_in_gptq():
    options = {"weight_bits": 3, "weight_rounding": "gptq", "correct_bias": True}
    assert len({qd.to_text(quantize(sets=sets, **options)) for sets in (SETS, SETS[::-1])}) == 1


def test_mx_weights_are_small_floats_times_a_power_of_two_for_each_block():
    weights = normal(1, 80, 6) * np.repeat(np.float32([1, 100, 0.01]), 32)[:80, None]
    layer = floats(lambda x: x @ weights, [80, 80])
    options = {"weight_bits": "float4_e2m1fn", "block_size": 32, "power_of_two": True}
    module = quantize(layer, [], activations="float", **options)
    rounded = qd.evaluate(module, np.eye(80, dtype=np.float32))
    for start in range(0, 80, 32):
        for block, got in zip(weights[start : start + 32].T, rounded[start : start + 32].T):
            choices = [
                (block / scale).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).astype(float) * scale
                for scale in 2.0 ** np.arange(-16, 16)
            ]
            best = min(choices, key=lambda choice: np.square(choice - block).sum())
            np.testing.assert_array_equal(got, best)
    assert_compiles(module, normal(2, 80, 80))


@pytest.mark.parametrize(
    ("options", "least_decibels"),
    [
        ({"weight_bits": 6, "block_size": 16}, 20),
        ({"weight_bits": "float8_e4m3fn"}, 20),
        ({"weight_bits": "float8_e4m3fn", "activation_bits": "float8_e4m3fn"}, 15),
        ({"activations": "float", "weight_bits": 6, "per_channel": False}, 12),
        ({"activations": "dynamic", "activation_bits": "float8_e4m3fn"}, 20),
        ({"layers": {"q.conv": {"activations": "dynamic"}}}, 23),
    ],
)
def test_other_formats_are_close_to_the_floats(options, least_decibels):
    assert least_decibels < snr(quantize(**options)) < 45


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_bits": "int3"}, "or are ternary or one of float4_e2m1fn"),
        ({"weight_bits": [4]}, r"not \[4\]"),
        ({"activation_bits": "ternary"}, "2 to 16 bits"),
        ({"activations": "none"}, "choose from static, dynamic, float"),
        ({"weight_rounding": "best"}, "choose from nearest, gptq"),
        ({"block_size": 0}, "block_size is a number"),
        ({"block_size": 32, "per_channel": False}, "needs per_channel"),
        ({"layers": ["q.conv"]}, "layers maps ops to options"),
        ({"layers": {"q.conv": 4}}, "'q.conv': expected options"),
        ({"layers": {"q.conv": {"bits": 4}}}, "unknown option 'bits'"),
        ({"layers": {"q.conv": {"weight_bits": 1}}}, "'q.conv': weights have"),
        ({"layers": {"q.relu": {"weight_bits": 4}}}, "has no weights"),
        ({"layers": {"q.sin": {}}}, "layers: no op has"),
        ({"sets": [], "activations": "float", "weight_rounding": "gptq"}, "calibration is empty"),
        ({"sets": [], "activations": "float", "report": print}, "calibration is empty"),
        ({"activations": "dynamic", "input_type": "quantized_int8"}, "need static activations"),
    ],
)
def test_mistakes_are_errors(options, message):
    with pytest.raises(qd.Error, match=message):
        quantize(**options)


def test_an_infinite_input_of_a_product_stops_gptq():
    layer = floats(lambda x: q.exp(x) @ normal(1, 2, 2), [1, 2])
    with pytest.raises(qd.Error, match="matmul: its input holds NaN, infinity"):
        quantize(layer, [np.float32([[1, 200]])], weight_rounding="gptq")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.mlir").write_text(qd.to_text(NETWORK))
    (tmp_path / "layers.json").write_text(json.dumps({0: {"weight_bits": 8}}))
    np.save("x.npy", np.stack([x for (x,) in SETS[:2]]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            'calibration="x.npy" protect=false weight_bits=ternary activation_bits=7 '
            'weight_rounding=gptq correct_bias=true layers="layers.json" method=percentile '
            "percentile=99 symmetric_activations=true",
            {"weight_bits": "ternary", "activation_bits": 7, "weight_rounding": "gptq"}
            | {"correct_bias": True, "layers": {0: {"weight_bits": 8}}, "method": "percentile"}
            | {"percentile": 99, "symmetric_activations": True},
        ),
        (
            "activations=float weight_bits=float4_e2m1fn block_size=32 power_of_two=true",
            {"activations": "float", "weight_bits": "float4_e2m1fn"}
            | {"block_size": 32, "power_of_two": True},
        ),
    ],
)
def test_the_pass_gives_what_the_function_does(files, capsys, text, options):
    assert qopt.main(["net.mlir", "-p", f"q-quantize{{{text}}}"]) == 0
    assert qd.to_text(qd.parse(capsys.readouterr().out)) == qd.to_text(quantize(**options))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("weight_bits=3", 'need ranges="FILE.json" or calibration='),
        ("activations=float weight_rounding=gptq", "need inputs"),
        ('calibration="none.npy"', "none.npy: No such file"),
        ('activations=float layers="net.mlir"', "net.mlir: not valid JSON"),
    ],
)
def test_the_pass_says_what_it_lacks(files, capsys, text, message):
    assert qopt.main(["net.mlir", "-p", f"q-quantize{{{text}}}"]) == 2
    assert message in capsys.readouterr().err
