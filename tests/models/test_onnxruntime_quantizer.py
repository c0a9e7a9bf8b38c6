"""Float networks that ONNX Runtime quantizes, in both of its forms, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from numpy import float32, int64
from onnxruntime import quantization

import qdialect as qd
from support.backends import same_bits
from support.onnx_writer import Graph
from support.optimized import run_optimized

SHAPE = 1, 3, 12, 12
IMAGES = np.random.default_rng(0).normal(size=(24, *SHAPE)).astype(float32)


class Network(Graph):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(1)
        self.input("image", float32, SHAPE)

    def weights(self, *shape):
        return self.constant(self.rng.normal(0, 1.5 / np.prod(shape[1:]) ** 0.5, shape), float32)

    def conv(self, x, inputs, outputs, size, **attributes):
        parameters = self.weights(outputs, inputs, size, size), self.weights(outputs)
        return self.node("Conv", x, *parameters, pads=[size // 2] * 4, **attributes)

    def silu(self, x):
        return self.node("Mul", x, self.node("Sigmoid", x))

    def reshape(self, x, *shape):
        return self.node("Reshape", x, self.constant(shape, int64))


def classifier(net):
    """A residual block, and both the logits and the probabilities."""
    x = net.node("Relu", net.conv("image", 3, 8, 3))
    x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("Relu", net.node("Add", x, net.conv(x, 1, 8, 3, group=8)))
    x = net.node("AveragePool", x, kernel_shape=[2, 2])
    features = net.node("Flatten", net.node("GlobalAveragePool", x))
    logits = net.node("Gemm", features, net.weights(10, 8), net.weights(10), transB=1)
    return logits, net.node("Softmax", logits)


def detector(net):
    """Two branches, distributions over the distances to a box's sides, and class scores."""
    x = net.silu(net.conv("image", 3, 8, 3, strides=[2, 2]))
    x = net.node("Concat", x, net.node("LeakyRelu", net.conv(x, 8, 8, 1)), axis=1)
    bins = net.node(
        "Transpose", net.reshape(net.conv(x, 16, 16, 1), 1, 4, 4, 36), perm=[0, 2, 1, 3]
    )
    distances = net.reshape(net.conv(net.node("Softmax", bins, axis=1), 4, 1, 1), 1, 4, 36)
    boxes = net.node(
        "Mul", net.node("Add", distances, net.weights(1, 4, 36)), net.constant(2, float32)
    )
    logits = net.reshape(net.conv(x, 16, 3, 1), 1, 3, 36)
    return logits, net.node("Concat", boxes, net.node("Sigmoid", logits), axis=1)


KERNELS = {
    classifier: "Conv Add AveragePool GlobalAveragePool Softmax",
    detector: "Conv Add Mul Sigmoid LeakyRelu Concat Softmax",
}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"image": image} for image in IMAGES[:4])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "form, activations", [("QDQ", "QUInt8"), ("QOperator", "QUInt8"), ("QDQ", "QInt8")]
)
@pytest.mark.parametrize("build", KERNELS)
def test_every_output_equals_onnx_runtimes(tmp_path, build, form, activations):
    net, source, path = Network(), tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    model = onnx.load_from_string(net.write(*build(net), opset=17))
    onnx.save(onnx.shape_inference.infer_shapes(model), source)
    quantization.quantize_static(
        source,
        path,
        Calibration(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
    )
    is_signed = activations == "QInt8"
    results, operators = run_optimized(
        path.read_bytes(), IMAGES[:, None], int8_activations=is_signed
    )
    fused = KERNELS[build].split()
    assert {f"QLinear{operator}" for operator in fused} <= set(operators)
    assert not {*fused, "Gemm"} & set(operators)

    module = qd.load(path, profile="onnxruntime")
    run = (lambda image: qd.evaluate(module, image)) if is_signed else qd.compile(module)
    for image, expected in zip(IMAGES[: 4 if is_signed else None], results):
        for result, wanted in zip(run(image), expected, strict=True):
            same_bits(result, wanted)
