"""Random options, shapes and scales, against each runtime that has a kernel for the type.

QDIALECT_ALL_CASES=1 draws 40 of each in place of 3, and compiles the first of every type.
"""

import numpy as np
import pytest
from ml_dtypes import int4
from numpy import float32, int8, int16, uint8

import qdialect as qd
from support.data import IS_SWEEP, every_code, zero_point
from support.runtimes import tflite_calls
from support.tflite_checks import PROFILES, agrees
from support.tflite_operators import Drawn
from support.tflite_writer import Tensor, options, single, write

SEEDS = range(40 if IS_SWEEP else 3)
TYPES = {"b": int8, "B": uint8, "h": int16, "f": float32}

# The types that LiteRT has kernels for, then those of tflite-micro.
KERNELS = {
    "resize_bilinear": ("bBhf", "bf"),
    "resize_nearest": ("bBhf", "bhf"),
    "transpose_conv": ("bBhf", "bhf"),
    "prelu": ("bBhf", "bhf"),
    "squared_difference": ("bf", "bhf"),
    "comparison": ("bBhf", "bf"),
    "select": ("bBhf", "bhf"),
    "select_rows": ("bBhf", ""),
    "log_softmax": ("bBf", "bf"),
    "l2_normalization": ("bBf", "bf"),
    "l2_pool": ("f", "f"),
    "add_n": ("f", "bf"),
    "cumsum": ("f", "bf"),
    "argmin": ("bBf", "bf"),
    "top_k": ("bBhf", ""),
    "gather": ("bBhf", "bf"),
    "gather_nd": ("bBhf", "bf"),
    "embedding_lookup": ("bBhf", "bf"),
    "update_slice": ("bBhf", "bhf"),
    "slice_at": ("bBhf", "bhf"),
    "unpack": ("bBhf", "bhf"),
    "split_v": ("bBhf", "bhf"),
    "tile": ("bBhf", ""),
    "mirror_pad": ("bBhf", "bf"),
    "reverse": ("bBhf", "bBhf"),
    "broadcast_to": ("bBhf", "bBhf"),
    "fill": ("bBhf", "bf"),
    "zeros_like": ("f", "bf"),
    "space_and_depth": ("bBf", "bf"),
    "space_and_batch": ("bBhf", "bf"),
}
COMPUTING = list(KERNELS)[:13]
"""The others move or choose elements, which the optimized kernels can only do alike."""


def cases(kernels, for_xnnpack):
    return [
        pytest.param(kind, profile, TYPES[letter], id=f"{kind}-{profile}-{letter}")
        for kind, (litert, micro) in kernels.items()
        for profile, letters in zip(PROFILES, (litert, micro, litert * (kind in for_xnnpack)))
        for letter in letters
    ]


@pytest.mark.sampled(90)
@pytest.mark.parametrize(("kind", "profile", "dtype"), cases(KERNELS, COMPUTING))
def test_operator(model_file, kind, profile, dtype):
    is_compiled = IS_SWEEP or (profile, dtype) == ("litert", TYPES[KERNELS[kind][0][0]])
    for seed in SEEDS:
        drawn = Drawn(100 * ord(np.dtype(dtype).char) + seed, dtype, profile)
        op = getattr(drawn, kind)()
        path = model_file(write([op]))
        has_row_scales = kind == "embedding_lookup" and np.size(op.inputs[1].scale) > 1
        if has_row_scales and profile == "tflite-micro":
            with pytest.raises(qd.Error, match="wrong result for a table with a scale for each"):
                qd.load(path, profile=profile)
            continue
        agrees(path, [drawn.inputs(op)], profile, compiled=is_compiled and not seed)


@pytest.mark.parametrize(
    ("kind", "dtype", "seed"),
    [
        ("transpose_conv", int8, 6),
        ("transpose_conv", int8, 27),
        ("transpose_conv", uint8, 47),
        ("transpose_conv", uint8, 367),
        ("transpose_conv", int16, 4),
        ("comparison", int16, 3),
    ],
)
def test_rare_draws_that_xnnpack_declines(model_file, kind, dtype, seed):
    """Strides that leave gaps, channels that fill no vector, and int16 with unequal scales."""
    drawn = Drawn(100 * ord(np.dtype(dtype).char) + seed, dtype, "xnnpack")
    op = getattr(drawn, kind)()
    agrees(model_file(write([op])), [drawn.inputs(op)], "xnnpack", compiled=dtype == uint8)


FUNCTIONS = {
    "LOGISTIC": ("h", "h"),
    "TANH": ("h", "h"),
    "EXP": ("bh", ""),
    "LOG": ("bh", ""),
    "RSQRT": ("h", "h"),
    "GELU": ("bBh", ""),
    "ELU": ("b", "b"),
}


@pytest.mark.sampled(12)
@pytest.mark.parametrize(("code", "profile", "dtype"), cases(FUNCTIONS, FUNCTIONS))
def test_function_of_every_code(model_file, code, profile, dtype):
    x = every_code(dtype)[2**15 :] if code == "RSQRT" else every_code(dtype)
    for seed in SEEDS:
        rng, unit = np.random.default_rng(seed), 2.0 ** -np.iinfo(dtype).bits
        scales = rng.uniform(2, 30, 2) * unit if seed % 3 else np.array([16 << seed % 2, 32]) * unit
        offsets = [0, 0] if dtype == int16 else zero_point(dtype, rng.integers(-70, 70, 2))
        source, result = (Tensor(x.shape, dtype, *grid) for grid in zip(scales, offsets))
        if code in ("LOGISTIC", "TANH"):
            result.scale = 2.0**-15
        table = options("Gelu", approximate=bool(seed % 2)) if code == "GELU" else None
        path = model_file(single(code, [source], result, table))
        if code == "GELU" and dtype == int16 and seed >= 3:
            # `1 + tanh` magnifies the last bit of the C library's tanhf, which may move an entry.
            [wanted] = tflite_calls(path.read_bytes(), profile, [[x]])
            errors = qd.evaluate(qd.load(path, profile=profile), x) - wanted.astype(int)
            assert abs(errors).max() <= 1
            assert np.count_nonzero(errors) <= 256 * (seed % 2)
            continue
        agrees(path, [[x]], profile, compiled=(profile, seed) == ("litert", 1))


def hybrid(kind, seed, weights):
    """A layer with float activations, and quantized weights that have one scale or several."""
    layer = Drawn(seed, float32)
    op = getattr(layer, kind)()
    w, axis = op.inputs[1], 3 if kind == "depthwise" else 0
    most, count = 7 if weights == int4 else 127, w.shape[axis]
    is_grouped = kind == "conv" and op.inputs[0].shape[3] != w.shape[3]
    is_per_channel = kind == "depthwise" or is_grouped or (kind != "batch_matmul" and seed % 3)
    w.dtype, w.data = weights, layer.arrays.integers(-most, most + 1, w.shape)
    w.scale, w.axis = layer.arrays.uniform(0.5, 1, count if is_per_channel else 1) / most, axis
    if kind in ("fully_connected", "batch_matmul"):
        op.options.asymmetricQuantizeInputs = bool(seed % 2)
    inputs = [x * float32(seed % 4) + float32(seed % 5 / 9) for x in layer.inputs(op)]
    return write([op]), inputs


HYBRID = ["conv", "depthwise", "transpose_conv", "fully_connected", "batch_matmul"]


@pytest.mark.parametrize("profile", ["litert", "xnnpack"])
@pytest.mark.parametrize(
    ("kind", "weights"),
    [*((kind, int8) for kind in HYBRID), ("conv", int4), ("fully_connected", int4)],
)
def test_hybrid_layer(model_file, kind, weights, profile):
    """Float arithmetic on the same weights, or another way to quantize, would reach only 50 dB."""
    for seed in range(2 * len(SEEDS)):
        contents, inputs = hybrid(kind, seed, weights)
        is_compiled = (profile, weights, seed) == ("litert", int8, 1)
        agrees(model_file(contents), [inputs], profile, compiled=is_compiled, least_decibels=100)


@pytest.mark.parametrize("profile", ["litert", "xnnpack"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "stride", "dilation"),
    [(8, 5, 1, 1), (8, 5, 2, 1), (8, 5, 1, 2), (1, 2, 1, 1), (1, 1, 1, 1)],
)
def test_hybrid_pointwise_layer(model_file, inputs, outputs, stride, dilation, profile):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 4, 6, inputs)).astype(float32)
    codes = rng.integers(-127, 128, (outputs, 1, 1, inputs))
    w = Tensor(codes.shape, int8, rng.uniform(0.005, 0.01, outputs), data=codes)
    bias = Tensor([outputs], float32, data=rng.normal(size=outputs))
    y = Tensor([2, 4 // stride, 6 // stride, outputs], float32)
    spacing = {"dilationHFactor": dilation, "dilationWFactor": dilation}
    table = options("Conv2D", strideH=stride, strideW=stride, **spacing)
    path = model_file(single("CONV_2D", [Tensor(x.shape, float32), w, bias], y, table))
    agrees(path, [[x]], profile)
