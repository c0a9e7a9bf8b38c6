"""Element-wise arithmetic, activations and casts."""

from typing import Any

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes, schema
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.ir import dtypes
from qdialect.ir.errors import Error

_UNARY = {
    "Abs": "q.abs",
    "Exp": "q.exp",
    "HardSwish": "q.hard_swish",
    "LeakyRelu": "q.leaky_relu",
    "Neg": "q.neg",
    "Reciprocal": "q.recip",
    "Relu": "q.relu",
    "Round": "q.round",
    "Sigmoid": "q.sigmoid",
    "Sqrt": "q.sqrt",
    "Tanh": "q.tanh",
}
_BINARY = {"Add": "q.add", "Sub": "q.sub", "Mul": "q.mul", "Div": "q.div"}
_VARIADIC = {"Min": q.min, "Max": q.max}


def properties(op: Operator, name: str) -> dict[str, Any]:
    """What the q op `name` takes from the node, besides its inputs."""
    alpha = op.attribute("alpha", "FLOAT", 0.01) if name == "q.leaky_relu" else None
    return {"profile": op.profile, "alpha": alpha}


@converts(*_UNARY, inputs=1)
def unary(op: Operator, x: Tensor) -> Tensor:
    return q.apply(_UNARY[op.name], x, **properties(op, _UNARY[op.name]))


@converts(*_BINARY, inputs=2)
def binary(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    result = q.apply(_BINARY[op.name], a, b, profile=op.profile)
    return open_sizes.folded(result) if result.dtype in dtypes.INTEGERS else result


@converts(*_VARIADIC, inputs=1, optional=None)
def variadic(op: Operator, result: Tensor, *others: Tensor | None) -> Tensor:
    for x in others:
        if x is None:
            raise Error("has no optional inputs")
        result = _VARIADIC[op.name](result, x, profile=op.profile)
    return result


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
def hard_sigmoid(op: Operator, x: Tensor) -> Tensor:
    alpha, beta = op.attribute("alpha", "FLOAT", 0.2), op.attribute("beta", "FLOAT", 0.5)
    wide = x.to(dtypes.F32) if x.dtype in dtypes.HALVES else x
    return q.clamp(wide * alpha + beta, 0, 1, profile=op.profile).to(x.dtype)


@converts("Cast", inputs=1)
def cast(op: Operator, x: Tensor) -> Tensor:
    to = schema.dtype_of(op.attribute("to", "INT", 0))
    op.allow("saturate", "round_mode")  # They concern only float8, which is refused.
    if isinstance(x, open_sizes.OpenShape) and to in (dtypes.I32, dtypes.I64):
        return x
    return open_sizes.folded(x.to(to))
