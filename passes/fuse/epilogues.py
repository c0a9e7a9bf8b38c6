"""An epilogue is a `q.fused` that runs inside a product's kernel, on sums that are never stored.

`q-fuse` decides that, and marks the op with the operand that is the product: `{epilogue_of = 0}`.
"""

from collections.abc import Callable, Hashable

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue

from qdialect.ir.errors import error_at
from qdialect.ops.blocks import BlockMatmulOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.products import ConvOp, MatmulOp

MARK = "epilogue_of"


def can_absorb(op: FusedOp, sums: SSAValue, sizes_of: Callable[[SSAValue], Hashable]) -> bool:
    """Whether `op` is the only user of a product, and takes each of its sums once."""
    product = sums.owner
    return (
        isinstance(product, ConvOp | MatmulOp | BlockMatmulOp)
        and product.is_primitive
        and product.parent is op.parent
        and sums.has_one_use()
        and sizes_of(sums) == sizes_of(op.results[0])
    )


def mark_epilogue(op: FusedOp, sizes_of: Callable[[SSAValue], Hashable]) -> None:
    """Of several products that `op` could absorb, it takes the last."""
    for position, operand in enumerate(op.operands):
        if can_absorb(op, operand, sizes_of):
            op.attributes[MARK] = IntegerAttr(position, i64)


def product_of(op: Operation | None) -> SSAValue | None:
    """The sums of which `op` is marked as the epilogue."""
    if not isinstance(op, FusedOp) or (mark := op.attributes.get(MARK)) is None:
        return None
    if not isinstance(mark, IntegerAttr) or mark.value.data not in range(len(op.operands)):
        raise error_at(op, f"{MARK} must be the position of an operand")
    return op.operands[mark.value.data]
