"""Resize and ConvTranspose with random options, against ONNX Runtime."""

import numpy as np
import pytest
from numpy import float32, int8, int32, uint8

import qdialect as qd
from support.backends import same_bits
from support.data import random_codes
from support.onnx_checks import Drawn, agree
from support.runtimes import run_onnxruntime

TRANSFORMS = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric".split()  # noqa: SIM905
ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"


def resized(graph, x, shape, mode, *, channels_last=False, **options):
    options["coordinate_transformation_mode"] = graph.pick(*TRANSFORMS)
    options["nearest_mode"] = graph.pick(*ROUNDINGS)
    place = 1 if channels_last else 2
    if graph.pick(False, True):
        scales = (
            [1] * place + [graph.pick(0.5, 0.75, 1.5, 2, 3) for _ in range(2)] + [1] * (2 - place)
        )
        return graph.node("Resize", x, "", graph.constant(scales, float32), mode=mode, **options)
    sizes = [*shape[:place], *graph.sizes(2, 1, 19), *shape[place + 2 :]]
    return graph.node("Resize", x, "", "", graph.integers(sizes), mode=mode, **options)


@pytest.mark.sampled(18)
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_floats(model_file, mode, seed):
    graph = Drawn(seed)
    shape = [2, 3, *graph.sizes(2, 2, 9)]
    x = graph.given(graph.reals(*shape), ["n", 3, "h", "w"] if seed % 2 else None)
    options = {"exclude_outside": graph.pick(0, 1)} if mode == "cubic" else {}
    path = model_file(graph.write(resized(graph, x, shape, mode, **options)))
    agree(path, graph.arrays, least=np.inf if mode == "nearest" else 110, compiled=seed < 2)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_codes(model_file, mode, seed):
    graph = Drawn(seed)
    shape = [2, *graph.sizes(3, 2, 9)]
    x = graph.given(random_codes(seed, graph.pick(int8, uint8), shape))
    result = resized(graph, x, shape, mode, channels_last=seed % 3 == 0)
    agree(model_file(graph.write(result)), graph.arrays, compiled=seed < 2)


@pytest.mark.parametrize("seed", range(16))
def test_between_dequantize_and_quantize(model_file, seed):
    graph = Drawn(seed)
    shape, grid = [1, *graph.sizes(3, 2, 9)], (uint8, graph.rng.uniform(0.01, 0.2), 120)
    x = graph.dequantize(graph.given(random_codes(seed, uint8, shape)), *grid)
    result = graph.quantize(resized(graph, x, shape, graph.pick("nearest", "linear")), *grid)
    path = model_file(graph.write(result))
    expected = run_onnxruntime(path.read_bytes(), graph.arrays, optimize=True)
    same_bits(qd.evaluate(qd.load(path, profile="onnxruntime"), *graph.arrays), expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_opset_10(model_file, mode):
    graph = Drawn()
    scales = graph.constant([1, 1, 0.6, 1.7], float32)
    result = graph.node("Resize", graph.given(graph.reals(1, 2, 9, 7)), scales, mode=mode)
    agree(model_file(graph.write(result, opset=10)), graph.arrays, least=120)


def transposed_options(graph, rank):
    strides, dilations = graph.sizes(rank, 1, 3), graph.sizes(rank, 1, 2)
    added = [graph.pick(0, stride - 1) for stride in strides]
    options = {"strides": strides, "dilations": dilations, "output_padding": added}
    modes = {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}
    return options | graph.pick({}, {"pads": graph.sizes(2 * rank, 0, 2)}, *modes)


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolution(model_file, seed):
    graph = Drawn(seed)
    rank, groups = graph.pick(1, 2, 2, 3), graph.pick(1, 2)
    shape = [2, 2 * groups, *graph.sizes(rank, 5, 7)]
    x = graph.given(graph.reals(*shape), ["n", shape[1], *"hwd"[:rank]] if seed % 2 else None)
    weights = graph.weights(shape[1], 3, *graph.sizes(rank, 1, 4)), graph.weights(3 * groups)
    result = graph.node(
        "ConvTranspose", x, *weights, group=groups, **transposed_options(graph, rank)
    )
    agree(model_file(graph.write(result)), graph.arrays, least=120, compiled=seed < 4)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("seed", range(8))
def test_a_quantized_transposed_convolution_sums_codes(model_file, seed):
    """With powers of two as scales, ONNX Runtime's floats are exact too."""
    graph = Drawn(seed)
    x = graph.dequantize(graph.given(random_codes(seed, uint8, [1, 4, 5, 6])), uint8, 2**-4, 99)
    scales, layout = ([2**-5, 2**-6, 2**-7], {"axis": 1}) if seed % 2 else (2**-6, {})
    codes = graph.constant(random_codes(1, int8, [4, 3, *graph.sizes(2, 2, 4)]))
    w = graph.dequantize(codes, int8, scales, np.full(np.shape(scales), 3), **layout)
    grid = int32, np.broadcast_to(scales, 3) / 16, [0] * 3
    bias = graph.dequantize(graph.constant([900, -7, 3000], int32), *grid, axis=0)
    result = graph.node("ConvTranspose", x, w, bias, **transposed_options(graph, 2))
    path = model_file(graph.write(graph.quantize(result, uint8, 0.5, 130)))
    assert "f32>" not in qd.to_text(agree(path, graph.arrays, compiled=seed < 2))
    with pytest.warns(UserWarning, match="no kernel for a ConvTranspose"):
        agree(path, graph.arrays, profile="onnxruntime")
