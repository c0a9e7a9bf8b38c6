"""The generators of `qk.contract` kernels that serve every machine, from the most special."""

from qdialect.lowering.kernels.accumulators import AccumulatorKernel
from qdialect.lowering.kernels.depthwise import DepthwiseKernel
from qdialect.lowering.kernels.in_place import InPlaceKernel
from qdialect.lowering.kernels.matmul import MatmulKernel
from qdialect.lowering.kernels.matrix import MatrixKernel
from qdialect.lowering.kernels.small_weights import SmallWeightsKernel
from qdialect.lowering.kernels.split_weights import SplitWeightsKernel
from qdialect.lowering.kernels.winograd import WinogradKernel

GENERAL_KERNELS = (
    DepthwiseKernel(),
    WinogradKernel(),
    InPlaceKernel(),
    SmallWeightsKernel(),
    SplitWeightsKernel(),
    MatrixKernel(),
    MatmulKernel(),
    AccumulatorKernel(),
)
