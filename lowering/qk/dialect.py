"""The qk dialect."""

from xdsl.ir import Dialect

from qdialect.lowering.qk.buffers import AllocOp, ConstantOp, LoadOp, StoreOp, ViewOp, ViewType
from qdialect.lowering.qk.kernels import CheckOp, ContractOp, CopyOp, MapOp, ReduceOp, RowsOp

QK = Dialect(
    "qk",
    [
        *(ConstantOp, AllocOp, ViewOp, LoadOp, StoreOp),
        *(MapOp, CopyOp, ReduceOp, ContractOp, CheckOp, RowsOp),
    ],
    [ViewType],
)
