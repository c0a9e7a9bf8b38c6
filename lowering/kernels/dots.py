"""How a target multiplies and accumulates: the element types and the group size of its dot."""

from dataclasses import dataclass

from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I8, I16, I32, I64, U8, DType
from qdialect.lowering.targets import Target
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.constant_pool import carrier
from qdialect.lowering.vector.emitter import Value
from qdialect.passes.analysis.interval import Interval


@dataclass(frozen=True)
class Dot:
    x: DType
    w: DType
    sum: DType
    is_fused: bool = False
    """Whether one instruction both multiplies and adds."""

    @property
    def group(self) -> int:
        """The products that go into each lane at a time."""
        return self.sum.itemsize // self.x.itemsize

    @property
    def element(self) -> Attribute:
        return carrier(self.sum)

    def widen(self, loaded: Value, dtype: DType) -> Value:
        """Stored elements of `dtype` as those that the dot takes."""
        if loaded.is_float:
            return loaded.convert("extf", self.element)
        return loaded.resize(8 * self.x.itemsize, signed=dtype in dtypes.SIGNED)

    def accumulate(self, total: Value, x: Value, w: Value) -> Value:
        if self.group > 1:
            return qv.dot(total, x, w, unsigned=self.x == U8)
        if self.is_fused:
            # A product of two f32 is exact in f64, so fusing changes no bit.
            return total.emitter.pure("math.fma", total.type, x, w, total)
        return total + x * w


def has_dot(target: Target, x: DType, w: DType) -> bool:
    names = ("u8" if x == U8 else carrier(x), carrier(w))
    return target.rule_for(qv.DotOp.name, "i32 {} {} i32".format(*names)) is not None


def byte_input(target: Target) -> DType | None:
    """The input type of the target's 4-way dot product, if it has one."""
    return next((x for x in (I8, U8) if has_dot(target, x, I8)), None)


def choose_dot(target: Target, x: DType, w: DType, result: DType, sums: Interval | None) -> Dot:
    if result == F32:
        return Dot(F64, F64, F64, target.has_fma)
    if result == I64 and (sums is None or sums.signed_bits > 32):
        return Dot(I64, I64, I64)
    if w == I8 and x == byte_input(target):
        return Dot(x, w, I32, target.fuses_dot(8))
    if {x, w} <= {I8, U8, I16} and has_dot(target, I16, I16):
        return Dot(I16, I16, I32, target.fuses_dot(16))
    return Dot(I32, I32, I32)
