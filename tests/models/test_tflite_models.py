"""Whole networks that others made, layer by layer against the real runtimes."""

from functools import cache, partial
from itertools import islice

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import qdialect as qd
from qdialect import evaluator
from qdialect.ir import program, signature
from qdialect.ir.locations import node_of
from support.backends import check, same_bits
from support.data import IS_SWEEP, data_path, random_codes
from support.runtimes import micro_runtime, run_litert, run_xnnpack
from support.tflite_writer import edited

INT8 = [
    "ad01_int8",
    "hello_world_int8",
    "kws_ref_model",
    "micro_speech_quantized",
    "person_detect",
    "pretrainedResnet_quant",
    "vww_96_int8",
]
# tflite-micro has no uint8 kernels.
UINT8 = [
    "mobilenet_v1_0.25_128_quant",
    "mobilenet_v2_1.0_224_quant",
    "tf2_mobilenet_v2_1.0_224_ptq",
]
FLOAT = ["ad01_fp32", "pretrainedResnet", "vww_96_float"]


def path_of(name):
    return data_path(f"models/{name}.tflite")


def input_of(module):
    [info] = signature.inputs_of(program.entry_function(module))
    return info


def samples(module, count=None):
    """A photo, resampled to the input's shape, and noise. By default small models get two each."""
    info = input_of(module)
    size = int(np.prod(info.shape))
    photos = np.load(data_path("models/photos_224.npy"))
    for seed in range(count or (1 if size > 1000 else 2)):
        if len(info.shape) == 4:
            picks = (np.arange(n) * whole // n for n, whole in zip(info.shape[1:], photos[0].shape))
            photo = photos[seed][np.ix_(*picks)]
        else:
            photo = photos[seed].ravel()[:size]
        for pixels in (photo.reshape(info.shape), random_codes(seed, np.uint8, info.shape)):
            if info.dtype == np.float32:
                yield (pixels / 255).astype(np.float32)
            else:
                yield (pixels.astype(int) + np.iinfo(info.dtype).min).astype(info.dtype)


@cache
def unpacked(name):
    return schema.ModelT.InitFromPackedBuf(path_of(name).read_bytes())


@cache
def for_litert(name):
    """LiteRT refuses a bias whose scales lie along an axis that it lacks, as person_detect's do."""

    def edit(model):
        for tensor in model.subgraphs[0].tensors:
            if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
                tensor.quantization.quantizedDimension = 0

    return edited(path_of(name).read_bytes(), edit)


def litert_tensors(name, x):
    interpreter = Interpreter(
        model_content=for_litert(name),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor


def micro_tensors(name, x):
    runtime = micro_runtime()
    interpreter = runtime.Interpreter.from_bytes(
        path_of(name).read_bytes(),
        arena_size=1 << 24,
        intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
    )
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return lambda index: interpreter.GetTensor(int(index), 0)["tensor_data"]


def layers(module, x):
    """The output of each operator, by its position in the file."""
    found = {}

    def observe(op, operands, results):
        if node_of(op):
            found[node_of(op).position] = results[0]

    evaluator.evaluate_all(module, [x], observe)
    return found


@pytest.mark.sampled(7)
@pytest.mark.parametrize(
    ("name", "profile"),
    [*((name, "litert") for name in INT8 + UINT8), *((name, "tflite-micro") for name in INT8)],
)
def test_every_layer(name, profile):
    module = qd.load(path_of(name), profile=profile)
    operators = unpacked(name).subgraphs[0].operators
    for x in samples(module):
        found = layers(module, x)
        tensor = (litert_tensors if profile == "litert" else micro_tensors)(name, x)
        for position, op in enumerate(operators):
            if position in found:
                same_bits(found[position], tensor(op.outputs[0]), f"operator {position}")
            else:  # An operator that changes nothing builds no op.
                same_bits(tensor(op.inputs[0]), tensor(op.outputs[0]), f"operator {position}")


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", INT8 + UINT8)
def test_compiled(name):
    module = qd.load(path_of(name))
    compiled, contents = qd.compile(module), for_litert(name)
    for x in samples(module):
        same_bits(compiled(x), run_litert(contents, [x]))


@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model"])
def test_compiled_as_tflite_micro(name):
    module = qd.load(path_of(name), profile="tflite-micro")
    x, [output] = next(samples(module)), unpacked(name).subgraphs[0].outputs
    check(module, [x], micro_tensors(name, x)(output), ["compiled"])


def with_logits(name):
    """The model with the input of its softmax as a further output, and what XNNPACK declines."""
    declined = []

    def edit(model):
        graph, names = model.subgraphs[0], {v: k for k, v in vars(schema.BuiltinOperator).items()}
        for op in graph.operators:
            code = model.operatorCodes[op.opcodeIndex]
            operator = names[max(code.builtinCode, code.deprecatedBuiltinCode)]
            if operator in ("AVERAGE_POOL_2D", "SOFTMAX", "QUANTIZE"):
                declined.append(operator)
            if operator == "SOFTMAX":
                graph.outputs = [op.inputs[0], *graph.outputs]

    return edited(for_litert(name), edit), declined


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", INT8 + UINT8)
def test_xnnpack(model_file, name):
    """A sweep compiles every network, and runs 12 photos and 12 random inputs."""
    contents, declined = with_logits(name)
    module = qd.load(model_file(contents), profile="xnnpack")
    if IS_SWEEP:
        run, inputs = qd.compile(module), samples(module, 12)
    elif name == "kws_ref_model":
        run, inputs = qd.compile(module), samples(module, 4)
    else:
        run, inputs = partial(evaluator.evaluate, module), islice(samples(module), 1)
    for x in inputs:
        found, expected = run(x), run_xnnpack(contents, [x], declined)
        for label, *pair in zip(["logits", "scores"], *map(as_tuple, (found, expected))):
            same_bits(*pair, label)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
@pytest.mark.parametrize("name", FLOAT)
def test_float_models(name, backend):
    """LiteRT sums in float32, so each result may be off by 1e-5 of the largest."""
    module = qd.load(path_of(name))
    run = qd.compile(module) if backend == "compiled" else lambda x: evaluator.evaluate(module, x)
    for x in samples(module):
        expected = run_litert(path_of(name).read_bytes(), [x])
        np.testing.assert_allclose(run(x), expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.sampled(5)
@pytest.mark.parametrize("name", INT8 + UINT8 + FLOAT)
def test_batch_size(name):
    single = qd.load(path_of(name))
    batch = np.concatenate(list(samples(single))[:2])
    module = qd.load(path_of(name), shapes=[batch.shape])
    expected = np.concatenate([run_litert(for_litert(name), [x[None]]) for x in batch])
    tolerance = 1e-5 * np.abs(expected).max() if name in FLOAT else 0
    np.testing.assert_allclose(evaluator.evaluate(module, batch), expected, 0, tolerance)


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
def test_open_batch_size(backend):
    name = "kws_ref_model"
    batch = np.concatenate(list(samples(qd.load(path_of(name))))[:3])
    expected = np.concatenate([run_litert(for_litert(name), [x[None]]) for x in batch])
    check(qd.load(path_of(name), shapes=[[None, *batch.shape[1:]]]), [batch], expected, [backend])
