"""xDSL's dialects with our classes in them. Each is imported only when it is asked for."""

from collections.abc import Iterable

from xdsl.ir import Dialect, Operation

from qdialect.lowering.xdsl_fixes import upstream_syntax, vector_forms


def _with(dialect: Dialect, ours: Iterable[type[Operation]]) -> Dialect:
    by_name = {op.name: op for op in (*dialect.operations, *ours)}
    return Dialect(
        dialect.name, list(by_name.values()), list(dialect.attributes), dialect._interfaces
    )


def arith_dialect() -> Dialect:
    from xdsl.dialects.arith import Arith

    return _with(Arith, [*vector_forms.arith_ops(), upstream_syntax.ConstantOp])


def llvm_dialect() -> Dialect:
    from xdsl.dialects.llvm import LLVM

    return _with(LLVM, vector_forms.llvm_ops())


def memref_dialect() -> Dialect:
    from xdsl.dialects.memref import MemRef

    return _with(
        MemRef, [upstream_syntax.GlobalOp, upstream_syntax.CastOp, upstream_syntax.PrefetchOp]
    )


def vector_dialect() -> Dialect:
    from xdsl.dialects.vector import Vector

    return _with(Vector, [upstream_syntax.InterleaveOp, upstream_syntax.FromElementsOp])
