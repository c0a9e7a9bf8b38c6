"""Detectors, segmenters and streaming models that others made, against the real runtimes.

QDIALECT_ALL_CASES=1 also compiles the large ones, and runs them on LiteRT's default kernels.
"""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import qdialect as qd
from qdialect.frontends import allowance
from qdialect.frontends.tflite import Reader
from qdialect.ir import program, signature
from support.backends import same_bits
from support.data import IS_SWEEP, data_path, random_codes
from support.runtimes import micro_runtime
from support.tflite_checks import agrees, as_tuple
from support.tflite_writer import edited

STATEFUL = ["dtln_int8", "keyword_svdf", "lstm_mnist_ptq", "wake_word_v1", "wake_word_v2"]
SMALL = ["ad01_edge_quantizer_float_io", "lenet_ptq"]
LARGE = ["deeplabv3_quant", "mcunet_detection", "movenet_lightning_ptq", "ssd_mobilenet_v1_quant"]
POSENET = "posenet_quant_decoder"
FLOAT = ["ad01_edge_quantizer_weight_only", "dtln_hybrid", "kws_hybrid", "lstm_mnist_float"]
LARGE_FLOAT = ["basic_pitch", "blazeface_sparse"]


def without_last_operator(model):
    graph = model.subgraphs[0]
    graph.outputs = graph.operators.pop().inputs
    model.operatorCodes = [
        model.operatorCodes[0] if c.customCode else c for c in model.operatorCodes
    ]


@pytest.fixture
def path(name, model_file):
    """LiteRT lacks PoseNet's decoder too, so it gets a file that ends before it."""
    stored = data_path(f"zoo/{name}.tflite")
    if name != POSENET:
        return stored
    return model_file(edited(stored.read_bytes(), without_last_operator))


def calls(path, count):
    """Photos for the models that take them, and otherwise noise that swells and fades."""
    photos = np.load(data_path("models/photos_224.npy"))

    def sample(seed, info):
        if len(info.shape) == 4 and info.shape[3] == 3:
            picks = (np.arange(n) * whole // n for n, whole in zip(info.shape[1:], photos[0].shape))
            pixels = photos[seed][np.ix_(*picks)][None]
        else:
            pixels = random_codes(seed, np.uint8, info.shape) >> seed // 8 % 4
        if info.dtype == np.float32:
            return (pixels / 255).astype(np.float32)
        limits = np.iinfo(info.dtype)
        return ((pixels.astype(int) << limits.bits - 8) + limits.min).astype(info.dtype)

    infos = signature.inputs_of(program.entry_function(qd.load(path)))
    return [[sample(seed, info) for info in infos] for seed in range(count)]


def tensors_of_litert(path, inputs):
    """For each call, a function from the index of a tensor to its elements."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for [x] in inputs:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        yield interpreter.get_tensor


def tensors_of_micro(path, inputs):
    runtime = micro_runtime()
    config = runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(
        path.read_bytes(), arena_size=1 << 24, intrepreter_config=config
    )
    for [x] in inputs:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        yield lambda index: interpreter.GetTensor(index, 0)["tensor_data"]


def layers_of(path):
    """The index of each tensor that an operator writes, by its name."""
    with allowance.for_one_model():
        reader = Reader(path, "litert")
    written = (key for op in reader.operators for key in op.writes())
    return {reader.name(key): key for key in written if not reader.tensors[key].is_handle}


@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("name", "profile"),
    [
        *((name, "litert") for name in [*STATEFUL, *SMALL, *LARGE, POSENET]),
        # It has no uint8 kernels, and misses weights that are stored behind the flatbuffer.
        *((name, "tflite-micro") for name in [*STATEFUL, "lenet_ptq", "mcunet_detection"]),
    ],
)
def test_every_layer(name, profile, path):
    """The model is cut so that every layer is an output."""
    layers, inputs = layers_of(path), calls(path, 100 if name in STATEFUL else 1)
    module = qd.load(data_path(f"zoo/{name}.tflite"), profile=profile, outputs=list(layers))
    run = qd.compile(module) if name in STATEFUL else lambda x: qd.evaluate(module, x)
    expected = (tensors_of_litert if profile == "litert" else tensors_of_micro)(path, inputs)
    for call, ([x], tensor) in enumerate(zip(inputs, expected, strict=True)):
        for (label, index), found in zip(layers.items(), as_tuple(run(x)), strict=True):
            if (name, label) == ("lenet_ptq", list(layers)[-1]):  # A float LOG_SOFTMAX.
                np.testing.assert_allclose(found, tensor(index), 1e-6, 1e-6)
            else:
                same_bits(found, tensor(index), f"call {call}, {label}")


@pytest.mark.sampled(5)
@pytest.mark.parametrize("name", STATEFUL + FLOAT + LARGE_FLOAT)
def test_outputs(name, path):
    is_compiled = IS_SWEEP or name not in LARGE_FLOAT
    inputs = calls(path, 1 if name in LARGE_FLOAT else 100)
    agrees(path, inputs, compiled=is_compiled, least_decibels=50)


@pytest.mark.skipif(not IS_SWEEP, reason="slow; set QDIALECT_ALL_CASES=1")
@pytest.mark.parametrize("profile", ["litert", "xnnpack"])
@pytest.mark.parametrize("name", [*STATEFUL, *FLOAT, *SMALL, *LARGE, POSENET])
def test_compiled_outputs(name, profile, path):
    least = np.inf if name in LARGE else 50
    agrees(path, calls(path, 4), profile, compiled=True, least_decibels=least)
