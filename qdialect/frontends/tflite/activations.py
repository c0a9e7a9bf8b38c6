"""The rectifiers, as operators and fused into other operators."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.kernels import check_activations
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir import dtypes
from qdialect.ir.errors import Error
from qdialect.ir.types import quantization_of

_BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activated(op: Operator, x: Tensor) -> Tensor:
    """`x` after the operator's fused activation."""
    name = op.options["fused_activation_function"]
    if name == "NONE":
        return x
    if name not in _BOUNDS:
        raise Error(f"the fused activation {name} is not supported")
    bounds = _BOUNDS[name] if delegation.takes_activation(op) else _litert_bounds(name, x)
    return q.clamp(x, *bounds, profile=op.profile)


def float_activation(name: str, x: Tensor) -> Tensor:
    """The recurrent operators also take TANH."""
    if name in _BOUNDS:
        return q.clamp(x, *_BOUNDS[name])
    if name not in ("NONE", "TANH"):
        raise Error(f"the fused activation {name} is not supported")
    return q.tanh(x) if name == "TANH" else x


def _litert_bounds(name: str, x: Tensor) -> list[float | None]:
    """The bounds of an activation that LiteRT's own kernel applies, whatever the profile.

    XNNPACK rounds a bound that lies between two codes in another way. Where that gives another
    code, the bound becomes the value of LiteRT's, which every profile rounds alike.
    """
    if (grid := quantization_of(x.element)) is None or dtypes.bits(x.dtype) != 8 or grid.shape:
        return list(_BOUNDS[name])

    def settled(bound: float) -> float:
        steps, zero_point = np.float32(bound) / grid.scale, grid.zero_points[0]
        away = np.trunc(float(steps) + np.copysign(0.5, bound))
        is_same = abs(away) > 255 or np.rint(steps + zero_point) == away + zero_point
        return bound if is_same else float(np.float32(away) * grid.scale)

    with np.errstate(over="ignore"):
        return [None if bound is None else settled(bound) for bound in _BOUNDS[name]]


@converts("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", inputs=1)
def clamp(op: Operator, x: Tensor) -> Tensor:
    """Quantized or plain."""
    check_activations(op, x)
    bounds = _litert_bounds(op.name, x) if x.element == op.to else _BOUNDS[op.name]
    return q.clamp(x, *bounds, to=op.to, profile=op.profile)


@converts("LEAKY_RELU", inputs=1)
def leaky_relu(op: Operator, x: Tensor) -> Tensor:
    """Quantized or float."""
    check_activations(op, x)
    delegation.check_modelled(op)
    return q.leaky_relu(x, op.options["alpha"], to=op.to, profile=op.profile)
