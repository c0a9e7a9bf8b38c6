"""tract 0.23.9: ONNX's steps, but it multiplies by the reciprocal of a scale."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ops.base import ProfiledOp
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.onnx import real
from qdialect.profiles.profile import ANY_OP, register_profile

TRACT = register_profile("tract", inherits="onnx")


@TRACT.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    return out.round(real(x) * (1 / out.scale), "half_even")


@TRACT.recipe(ANY_OP)
def through_reals(op: ProfiledOp, *inputs: Tensor | Codes, out: Grid | None) -> Tensor | None:
    return None if out is None else quantize(op, op.on_reals(*map(real, inputs)), out=out)


@TRACT.recipe("q.recip")
def recip(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    """Recip on tract's own quantized types, which truncates after it adds the zero point."""
    return out.round_codes(q.recip(x.real()) / out.scale + out.offset, "toward_zero")


@TRACT.recipe("q.div")
def div(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor:
    return quantize(op, a.real() * q.recip(b.real()), out=out)
