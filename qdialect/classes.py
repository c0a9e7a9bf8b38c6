"""The classes that `qdialect.ops` exports."""

from xdsl.ir import Attribute, Operation

from qdialect.dialect import BUILT_IN_OPS
from qdialect.ir.accumulator import AccumulatorAttr as AccumulatorAttr
from qdialect.ir.attributes import ElementsAttr as ElementsAttr
from qdialect.ir.attributes import NodeAttr as NodeAttr
from qdialect.ir.attributes import ProfileAttr as ProfileAttr
from qdialect.ir.attributes import RoundingAttr as RoundingAttr
from qdialect.ir.types import QuantizedType as QuantizedType
from qdialect.ops.base import QOp as QOp
from qdialect.ops.base import TensorOp as TensorOp
from qdialect.ops.elementwise import ArithmeticOp as ArithmeticOp
from qdialect.ops.elementwise import BinaryOp as BinaryOp
from qdialect.ops.elementwise import ElementwiseOp as ElementwiseOp
from qdialect.ops.elementwise import UnaryOp as UnaryOp
from qdialect.ops.fused import FusedOp as FusedOp
from qdialect.ops.fused import YieldOp as YieldOp
from qdialect.ops.profiled import ProfiledOp as ProfiledOp
from qdialect.q import *  # noqa: F403  (type checkers find the ops' classes there)


def _is_ours(value: object) -> bool:
    is_class = isinstance(value, type) and issubclass(value, Operation | Attribute)
    return is_class and value.__module__.startswith("qdialect.")


CLASSES: dict[str, type] = {
    **{name: value for name, value in globals().items() if _is_ours(value)},
    **{op.__name__: op for op in BUILT_IN_OPS},
}
