"""How a machine multiplies and accumulates: the element types and the group size of its dot."""

from dataclasses import dataclass

from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I8, I16, I32, I64, U8, DType
from qdialect.ir.interval import Interval
from qdialect.lowering.machine import Machine
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value
from qdialect.lowering.vector.memory import machine_type


@dataclass(frozen=True)
class Dot:
    x: DType
    w: DType
    sum: DType

    @property
    def name(self) -> str:
        return "*".join(
            str(dtypes.to_type(factor)).replace("ui", "u") for factor in (self.x, self.w)
        )

    @property
    def group(self) -> int:
        """The products that go into each lane at a time."""
        return self.sum.itemsize // self.x.itemsize

    @property
    def element(self) -> Attribute:
        return machine_type(self.sum)

    def has_instruction(self, machine: Machine) -> bool:
        return f"i32 {self.name.replace('*', ' ')} i32" in machine.dots

    def is_fused(self, machine: Machine) -> bool:
        """Whether one instruction both multiplies and adds."""
        if self.sum == F64:
            return machine.has_fma
        return self.group > 1 and dtypes.bits(self.x) in machine.fused_dot_bits

    def is_exact_for(self, x: DType, w: DType, result: DType, sums: Interval | None) -> bool:
        """Whether it gives the right sums of factors of these types."""
        if F64 in (self.sum, w) or F32 in (x, w, result):
            return self.sum == F64 and x == result == F32
        if self.sum == I32 and result == I64 and (sums is None or sums.signed_bits > 32):
            return False
        # Products that are as wide as their sum may wrap, as the sum itself does.
        holds = (
            Interval.of_dtype(a).within(Interval.of_dtype(b)) for a, b in ((x, self.x), (w, self.w))
        )
        return self.group == 1 or all(holds)

    def widen(self, loaded: Value, dtype: DType) -> Value:
        """Stored elements of `dtype` as those that the dot takes."""
        if loaded.is_float:
            return loaded.convert("extf", self.element)
        return loaded.resize(8 * self.x.itemsize, signed=dtype in dtypes.SIGNED)

    def accumulate(self, total: Value, x: Value, w: Value) -> Value:
        if self.group > 1:
            return qv.dot(total, x, w, unsigned=self.x == U8)
        if self.is_fused(total.emitter.machine):
            # A product of two f32 is exact in f64, so fusing changes no bit.
            return total.emitter.pure("math.fma", total.type, x, w, total)
        return total + x * w


_FROM_THE_QUICKEST = (
    Dot(I8, I8, I32),
    Dot(U8, I8, I32),
    Dot(I16, I16, I32),
    Dot(I32, I32, I32),
    Dot(I64, I64, I64),
    Dot(F64, F64, F64),
)
DOTS = {dot.name: dot for dot in _FROM_THE_QUICKEST}


def byte_input(machine: Machine) -> DType | None:
    """The input type of the machine's 4-way dot product, if it has one."""
    return next((d.x for d in DOTS.values() if d.group == 4 and d.has_instruction(machine)), None)


def choose_dot(machine: Machine, x: DType, w: DType, result: DType, sums: Interval | None) -> Dot:
    def is_quick(dot: Dot) -> bool:
        if dot.group == 4:
            return dot.x == byte_input(machine)
        return dot.group == 1 or dot.has_instruction(machine)

    return next(d for d in DOTS.values() if is_quick(d) and d.is_exact_for(x, w, result, sums))
