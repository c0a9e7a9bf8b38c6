"""Public .onnx models, loaded as they are, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import qdialect as qd
from support.backends import same_bits
from support.data import data_path
from support.onnx_checks import agree, compiles_once, decibels
from support.runtimes import onnxruntime_session, run_onnxruntime


def test_a_classifier_of_opset_8():
    digit = np.random.default_rng(0).uniform(0, 255, (1, 1, 28, 28)).astype(np.float32)
    agree(data_path("zoo/mnist_opset8.onnx"), [digit], least=100, compiled=True)


def test_a_detector_for_images_of_any_size():
    path, photo = data_path("zoo/yunet_s_dynamic.onnx"), np.load(data_path("models/photos_224.npy"))
    images = np.ascontiguousarray(photo.transpose(0, 3, 1, 2), np.float32)
    agree(path, [images[:2, :, :96, :64]], least=70)
    agree(path, [images[:1, :, :64, :160]], least=70, compiled=True)


def test_a_voice_detector_over_100_calls():
    path = data_path("zoo/silero_vad_16k.onnx")
    run, session = qd.compile(qd.load(path)), onnxruntime_session(path.read_bytes())
    time = np.arange(100 * 576) / 16000
    vowel = (
        sum(np.sin(2 * np.pi * 120 * k * time) / k for k in range(1, 20)) * np.sin(9 * time) ** 2
    )
    ours = theirs = np.zeros((2, 1, 128), np.float32)
    chances, rate = [], np.array(16000)
    for chunk in (vowel / 5).astype(np.float32).reshape(100, 1, 576):
        chance, ours = run(chunk, ours, rate)
        expected, theirs = session.run(None, {"input": chunk, "state": theirs, "sr": rate})
        chances.append([chance, expected])
    assert min(decibels(*np.stack(chances, 1)), decibels(ours, theirs)) > 70


def minilm(name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    except OSError as error:
        pytest.skip(f"the model hub does not give MiniLM: {error}")


def sentences(batch, length):
    tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return tokens, mask.astype(np.int64), np.zeros_like(tokens)


@pytest.mark.sampled(0)
def test_each_integer_layer_of_minilm():
    model = onnx.load(path := minilm("model_quantized"))
    nodes = {output: node for node in model.graph.node for output in node.output}
    inputs = [n.input[0] for n in model.graph.node if n.op_type == "DynamicQuantizeLinear"]
    sums = [name for name, node in nodes.items() if node.op_type == "MatMulInteger"]
    floats = {name for name, node in nodes.items() if node.input[:1] and node.input[0] in sums}
    outputs = [*sums, *(name for name, node in nodes.items() if floats & set(node.input))]
    assert (len(inputs), len(outputs)) == (24, 72)
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inputs + outputs))
    recorded = run_onnxruntime(model.SerializeToString(), sentences(2, 16))
    shapes = [(None, None, x.shape[2]) for x in recorded[:24]]
    layers = qd.compile(qd.load(path, inputs=inputs, outputs=outputs, shapes=shapes))
    for name, result, wanted in zip(outputs, layers(*recorded[:24]), recorded[24:], strict=True):
        same_bits(result, wanted, name)


def test_minilm_is_as_near_the_float_model_as_in_onnxruntime():
    paths = [minilm(name) for name in ("model_quantized", "model")]
    module, inputs = qd.load(paths[0]), sentences(3, 40)
    assert compiles_once(module)
    theirs, exact = (run_onnxruntime(path, inputs, optimize=True) for path in paths)
    assert decibels(qd.evaluate(module, *inputs), exact) > decibels(theirs, exact) - 1
