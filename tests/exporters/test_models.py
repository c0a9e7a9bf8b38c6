"""Whole models, saved and then run on the real runtimes."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from support.backends import same_bits
from support.data import IS_SWEEP, data_path, random_codes
from support.runtimes import run_litert, run_micro, run_xnnpack
from support.saving import run_saved_onnx

pytestmark = pytest.mark.filterwarnings("error:.*other bits")

QUANTIZED = [
    *("ad01_int8", "hello_world_int8", "kws_ref_model", "micro_speech_quantized"),
    *("mobilenet_v1_0.25_128_quant", "pretrainedResnet_quant", "simple_add_model"),
]
ONNX = ["resnet18_qdq_s8"]
if IS_SWEEP:
    QUANTIZED += ["mobilenet_v2_1.0_224_quant", "tf2_mobilenet_v2_1.0_224_ptq"]
    QUANTIZED += ["person_detect", "vww_96_int8"]
    ONNX += ["resnet18_qop_u8"]


def edges(module):
    function = program.entry_function(module)
    return signature.inputs_of(function), signature.outputs_of(function)


def random_inputs(module):
    return [random_codes(i, x.dtype, x.shape) for i, x in enumerate(edges(module)[0])]


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_tflite_model_keeps_its_bits_through_load_save_and_load(name, tmp_path):
    module = qd.load(data_path(f"models/{name}.tflite"))
    qd.save(module, path := tmp_path / "saved.tflite")
    again, inputs = qd.load(path), random_inputs(module)
    assert edges(again) == edges(module)
    expected = qd.evaluate(module, *inputs)
    same_bits(qd.evaluate(again, *inputs), expected)
    same_bits(run_litert(path.read_bytes(), inputs), expected)


@pytest.mark.parametrize(
    ("profile", "run"), [("tflite-micro", run_micro), ("xnnpack", run_xnnpack)]
)
def test_the_other_runtimes_of_the_format_give_their_profiles_bits(profile, run, tmp_path):
    module = qd.load(data_path("models/ad01_int8.tflite"), profile=profile)
    qd.save(module, path := tmp_path / "saved.tflite")
    inputs = random_inputs(module)
    same_bits(run(path.read_bytes(), inputs), qd.evaluate(module, *inputs))


@pytest.fixture(scope="module")
def pictures():
    places = np.linspace(0, 223, 32).astype(int)
    return np.load(data_path("models/photos_224.npy"))[:, None, places][:, :, :, places].astype("f")


def quantized_resnet(pictures, profile):
    original = qd.load(data_path("models/pretrainedResnet.tflite"))
    return qd.quantize(original, [(x,) for x in pictures[:4]], profile=profile, method="minmax")


def test_a_model_that_we_quantized_gives_our_bits_in_litert(pictures, tmp_path):
    qd.save(module := quantized_resnet(pictures, "litert"), path := tmp_path / "saved.tflite")
    for x in pictures[8:]:
        same_bits(run_litert(path.read_bytes(), [x]), qd.evaluate(module, x))


def test_a_model_that_we_quantized_gives_our_bits_in_onnx_runtime(pictures, tmp_path):
    qd.save(module := quantized_resnet(pictures, "onnxruntime"), path := tmp_path / "saved.onnx")
    onnx.checker.check_model(path, full_check=True)
    again = qd.load(path, profile="onnxruntime")
    assert edges(again) == edges(module)
    for x in pictures[8:]:
        [result], operators = run_saved_onnx(path, [x])
        same_bits(result, qd.evaluate(module, x))
        same_bits(result, qd.evaluate(again, x))
    assert Counter(operators)["QLinearConv"] == 9
    assert not {"Conv", "FusedConv", "Gemm", "Add"} & set(operators)
    written = Counter(node.op_type for node in onnx.load(path).graph.node)
    # One for the input and each of 15 layers, and at most three more for each of the 3 adds.
    assert written["Transpose"] == 1 and written["QuantizeLinear"] <= 16 + 3 * 3


@pytest.mark.parametrize("name", ONNX)
def test_an_onnx_model_gives_our_bits_in_onnx_runtime(name, tmp_path):
    module = qd.load(data_path(f"models/{name}.onnx"), profile="onnxruntime")
    qd.save(module, path := tmp_path / "saved.onnx")
    x = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)
    [result], operators = run_saved_onnx(path, [x])
    same_bits(result, qd.evaluate(module, x))
    assert Counter(operators)["QLinearConv"] == 20


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_float_model_gives_nearly_our_results(suffix, pictures, tmp_path):
    module, x = qd.load(data_path("models/pretrainedResnet.tflite")), pictures[0]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        qd.save(module, path := tmp_path / f"saved.{suffix}")
    assert ["node 0 (CONV_2D" in str(warning.message) for warning in said] == [True]
    result = (
        run_saved_onnx(path, [x])[0][0] if suffix == "onnx" else run_litert(path.read_bytes(), [x])
    )
    np.testing.assert_allclose(result, qd.evaluate(module, x), atol=1e-4)
