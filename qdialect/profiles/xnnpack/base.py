"""The profile, and the steps that its families of recipes share."""

from collections.abc import Callable

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I32
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.profiles.grid import Grid
from qdialect.profiles.profile import register_profile

XNNPACK = register_profile("xnnpack", inherits="litert")
# Where the recipes of this profile decline these ops, the reference kernel's bits come out.
XNNPACK.share("litert", "q.sub", "q.mul", "q.div", "q.min", "q.max", "q.neg", "q.abs")
XNNPACK.share("litert", "q.relu", "q.clamp", "q.leaky_relu", "q.hard_swish")
XNNPACK.share("litert", "q.sqrt", "q.rsqrt", "q.exp", "q.quantize")
XNNPACK.share("litert", "q.conv", "q.fully_connected", "q.matmul")
XNNPACK.share("litert", "q.average_pool", "q.max_pool", "q.mean")
XNNPACK.share(
    "litert", "q.log", "q.elu", "q.gelu", "q.prelu", "q.squared_difference", "q.l2_normalize"
)
XNNPACK.share("litert", "q.lstm_gate", "q.lstm_cell", "q.lstm_output")


def where_delegated(
    condition: Tensor, delegated: Callable[[], Tensor], otherwise: Callable[[], Tensor | None]
) -> Tensor | None:
    """XNNPACK's codes where the scales meet its `condition`, which may be known only at run time.

    If they are known not to meet it, the recipe declines and LiteRT's takes over.
    """
    if (known := condition.constant) is not None and (known.all() or not known.any()):
        return delegated() if known.all() else None
    others = otherwise()
    return None if others is None else q.select(condition, delegated(), others)


def rescale_up_twice(out: Grid, x: Tensor, ratio: Tensor) -> Tensor:
    """The double rounding of LiteRT's vector code, where the second step too rounds ties up."""
    multiplier, shift = multiplier_and_shift(ratio)
    first = q.min(shift, 31)
    high = q.requant(x, multiplier, first, rounding="half_up", to=I32)
    return out.requant(high, 1, shift - first, "half_up")


def in_256ths(ratio: Tensor) -> Tensor:
    """The multiplier of XNNPACK's 16-bit kernels."""
    return q.cast(256 * ratio, I32, rounding="half_even")
