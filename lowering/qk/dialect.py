"""The qk dialect."""

from xdsl.ir import Dialect

from qdialect.lowering.qk.buffers import AllocOp, ConstantOp, LoadOp, StoreOp, ViewOp, ViewType
from qdialect.lowering.qk.kernels import (
    AttendOp,
    BlockContractOp,
    CheckOp,
    ContractOp,
    CopyOp,
    GatherOp,
    IotaOp,
    MapOp,
    ReduceOp,
    RowsOp,
    ScatterOp,
)

QK = Dialect(
    "qk",
    [
        *(ConstantOp, AllocOp, ViewOp, LoadOp, StoreOp),
        *(MapOp, CopyOp, ReduceOp, ContractOp, GatherOp, ScatterOp, IotaOp, CheckOp, RowsOp),
        *(BlockContractOp, AttendOp),
    ],
    [ViewType],
)
