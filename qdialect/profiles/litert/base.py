"""The two profiles, and the steps that their families of recipes share."""

from qdialect.builder import Tensor
from qdialect.ir.dtypes import F64
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.profiles.grid import Grid
from qdialect.profiles.profile import register_profile

LITERT = register_profile("litert", inherits="onnx")
MICRO = register_profile("tflite-micro", inherits="litert")
# tflite-micro is built from LiteRT's reference kernels; it has recipes where they differ.
MICRO.share("litert", "q.mul", "q.div", "q.min", "q.max", "q.abs", "q.quantize")
MICRO.share("litert", "q.relu", "q.clamp", "q.leaky_relu", "q.hard_swish")
MICRO.share("litert", "q.conv", "q.matmul", "q.average_pool", "q.max_pool", "q.mean")
MICRO.share("litert", "q.squared_difference", "q.elu", "q.log_softmax", "q.l2_normalize")
MICRO.share("litert", "q.resize_bilinear", "q.prelu")


def rescale_to(out: Grid, x: Tensor, ratio: Tensor) -> Tensor:
    return out.requant(x, *multiplier_and_shift(ratio), "double")


def scale64(grid: Grid) -> Tensor:
    return grid.scale.to(F64)
