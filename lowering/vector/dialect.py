"""The `qv` dialect."""

from xdsl.ir import Dialect

from qdialect.lowering.vector import qv
from qdialect.lowering.vector.matrix_ops import MatrixDotOp, MatrixShapeOp

QV = Dialect(
    "qv",
    [
        qv.SaturatingNarrowOp,
        qv.RoundEvenOp,
        qv.RoundToIntOp,
        qv.SaturatingRoundOp,
        qv.FmaOp,
        qv.HighProductOp,
        qv.RoundingShiftOp,
        qv.LookupOp,
        qv.DotOp,
        qv.LoadFirstOp,
        qv.StoreFirstOp,
        qv.PrefetchOp,
        qv.OpaqueOp,
        MatrixShapeOp,
        MatrixDotOp,
    ],
)
