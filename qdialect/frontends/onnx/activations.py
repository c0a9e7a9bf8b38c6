"""Activation functions."""

from typing import Any

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.axes import in_float32
from qdialect.frontends.onnx.elementwise import log_one_plus
from qdialect.frontends.onnx.nodes import Operator, converts

_PLAIN = {
    "HardSwish": "q.hard_swish",
    "LeakyRelu": "q.leaky_relu",
    "Relu": "q.relu",
    "Sigmoid": "q.sigmoid",
    "Tanh": "q.tanh",
}


def properties(op: Operator, name: str) -> dict[str, Any]:
    """What the q op `name` takes from the node, besides its inputs."""
    alpha = op.attribute("alpha", "FLOAT", 0.01) if name == "q.leaky_relu" else None
    return {"profile": op.profile, "alpha": alpha}


@converts(*_PLAIN, inputs=1)
def plain(op: Operator, x: Tensor) -> Tensor:
    return q.apply(_PLAIN[op.name], x, **properties(op, _PLAIN[op.name]))


@converts("Clip", inputs=1, optional=2)
def clip(op: Operator, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    # Before opset 11, the bounds are attributes.
    return q.clamp(
        x,
        op.attribute("min", "FLOAT") if low is None else low,
        op.attribute("max", "FLOAT") if high is None else high,
        profile=op.profile,
    )


@converts("HardSigmoid", inputs=1)
@in_float32
def hard_sigmoid(op: Operator, x: Tensor) -> Tensor:
    alpha, beta = op.attribute("alpha", "FLOAT", 0.2), op.attribute("beta", "FLOAT", 0.5)
    return q.clamp(x * alpha + beta, 0, 1, profile=op.profile)


@converts("PRelu", inputs=2)
def prelu(op: Operator, x: Tensor, slope: Tensor) -> Tensor:
    return q.prelu(x, slope, profile=op.profile)


@converts("Elu", inputs=1)
def elu(op: Operator, x: Tensor) -> Tensor:
    return q.elu(x, op.attribute("alpha", "FLOAT", 1.0), profile=op.profile)


@converts("Selu", inputs=1)
@in_float32
def selu(op: Operator, x: Tensor) -> Tensor:
    alpha = op.attribute("alpha", "FLOAT", 1.67326319217681884765625)
    return q.mul(q.elu(x, alpha), op.attribute("gamma", "FLOAT", 1.05070102214813232421875))


@converts("Celu", inputs=1)
@in_float32
def celu(op: Operator, x: Tensor) -> Tensor:
    alpha = op.attribute("alpha", "FLOAT", 1.0)
    return q.select(x < 0, q.elu(x / alpha) * alpha, x)


@converts("ThresholdedRelu", inputs=1)
@in_float32
def thresholded_relu(op: Operator, x: Tensor) -> Tensor:
    return q.select(x > op.attribute("alpha", "FLOAT", 1.0), x, 0)


def softplus(x: Tensor) -> Tensor:
    return q.relu(x) + log_one_plus(q.exp(-abs(x)))


def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def _mish(x: Tensor) -> Tensor:
    return x * q.tanh(softplus(x))


_SMOOTH = {"Softplus": softplus, "Softsign": softsign, "Mish": _mish}


@converts(*_SMOOTH, inputs=1)
@in_float32
def smooth(op: Operator, x: Tensor) -> Tensor:
    return _SMOOTH[op.name](x)


@converts("Swish", "com.microsoft.QuickGelu", inputs=1)
@in_float32
def swish(op: Operator, x: Tensor) -> Tensor:
    alpha = op.attribute("alpha", "FLOAT", 1.0 if op.name == "Swish" else 1.702)
    return x * q.sigmoid(x if alpha == 1 else x * alpha)


@converts("Gelu", inputs=1)
def gelu(op: Operator, x: Tensor) -> Tensor:
    is_approximate = op.choice("approximate", "none", "tanh") == "tanh"
    return q.gelu(x, approximate=is_approximate, profile=op.profile)


@converts(
    "com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu", inputs=1, optional=1
)
def biased_gelu(op: Operator, x: Tensor, bias: Tensor | None = None) -> Tensor:
    is_approximate = op.name.endswith("FastGelu")
    return q.gelu(x if bias is None else x + bias, approximate=is_approximate, profile=op.profile)
