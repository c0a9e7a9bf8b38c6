"""The rectifiers, as operators and fused into other operators."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.errors import Error
from qdialect.frontends.tflite.reader import Operator, converts

_BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activated(op: Operator, x: Tensor) -> Tensor:
    """`x` after the operator's fused activation."""
    name = op.options["fused_activation_function"]
    if name == "NONE":
        return x
    if name not in _BOUNDS:
        raise Error(f"the fused activation {name} is not supported")
    return q.clamp(x, *_BOUNDS[name], profile=op.profile)


@converts("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", inputs=1)
def clamp(op: Operator, x: Tensor) -> Tensor:
    return q.clamp(x, *_BOUNDS[op.name], to=op.to, profile=op.profile)


@converts("LEAKY_RELU", inputs=1)
def leaky_relu(op: Operator, x: Tensor) -> Tensor:
    return q.leaky_relu(x, op.options["alpha"], to=op.to, profile=op.profile)
