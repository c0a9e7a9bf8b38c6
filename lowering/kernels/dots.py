"""How a machine multiplies and accumulates: the element types and the group size of its dot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import i16
from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I8, I16, I32, I64, U8, DType
from qdialect.ir.interval import Interval
from qdialect.lowering.machine import Machine
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, vector
from qdialect.lowering.vector.lanes import Known
from qdialect.lowering.vector.memory import machine_type


@cache
def _short_name(dtype: DType) -> str:
    return str(dtypes.to_type(dtype)).replace("ui", "u")


@dataclass(frozen=True)
class Dot:
    x: DType
    w: DType
    sum: DType
    weight_bits: int | None = None
    """For a dot that is exact only if the weights are narrower than their type."""
    total: DType | None = None
    """The type of a long sum, if that is made of blocks that each fit `sum`."""

    @property
    def name(self) -> str:
        x, w = map(_short_name, (self.x, self.w))
        return f"{x}*{w}" if self.weight_bits is None else f"{x}*i{self.weight_bits}"

    @property
    def adds_in_pairs(self) -> bool:
        """Whether two products are first added in 16 bits, which weights of 7 bits cannot fill."""
        return self.group == 4 and self.weight_bits is not None

    @property
    def longest_block(self) -> int | None:
        """The most steps that `sum` can hold, if there is a `total`."""
        if self.total is None or self.weight_bits is None:
            return None
        largest_product = 1 << (dtypes.bits(self.x) + self.weight_bits - 2)
        return (2**31 // (self.group * largest_product) - 1) & ~1

    @property
    def group(self) -> int:
        """The products that go into each lane at a time."""
        return self.sum.itemsize // self.x.itemsize

    @property
    def element(self) -> Attribute:
        return machine_type(self.total or self.sum)

    def has_instruction(self, machine: Machine) -> bool:
        factors, lane = Dot(self.x, self.w, self.sum).name, "i16" if self.adds_in_pairs else "i32"
        return f"{lane} {factors.replace('*', ' ')} {lane}" in machine.dots

    def is_fused(self, machine: Machine) -> bool:
        """Whether one instruction both multiplies and adds."""
        if self.sum == F64:
            return machine.has_fma
        is_one_step = self.group > 1 and not self.adds_in_pairs
        return is_one_step and dtypes.bits(self.x) in machine.fused_dot_bits

    def is_exact_for(
        self, x: DType, w: DType, result: DType, sums: Interval | None, weights: Known = None
    ) -> bool:
        """Whether it gives the right sums of factors of these types."""
        if F64 in (self.sum, w) or F32 in (x, w, result):
            return self.sum == F64 and x == result == F32
        needs_64_bits = result == I64 and (sums is None or sums.signed_bits > 32)
        if self.sum == I32 and needs_64_bits != (self.total == I64):
            return False
        if self.weight_bits is not None:
            largest = weights if isinstance(weights, Interval) else Interval.of_dtype(w)
            if largest.magnitude > 1 << (self.weight_bits - 1):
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
        if self.adds_in_pairs:
            zeros, ones = (x.emitter.constant(n, vector(i16, x.lanes // 2)) for n in (0, 1))
            return qv.dot(total, qv.dot(zeros, x, w, unsigned=True), ones)
        if self.group > 1:
            return qv.dot(total, x, w, unsigned=self.x == U8)
        if self.is_fused(total.emitter.machine):
            # A product of two f32 is exact in f64, so fusing changes no bit.
            return total.emitter.pure("math.fma", total.type, x, w, total)
        return total + x * w

    def add_block(
        self, totals: Sequence[Value], add: Callable[[Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """`add(totals)`, where that takes no more steps than the longest block."""
        if self.total is None:
            return add(totals)
        zero = totals[0].emitter.constant(0, vector(machine_type(self.sum), totals[0].lanes))
        block = add([zero] * len(totals))
        return [a + b.resize(a.bits, signed=True) for a, b in zip(totals, block)]


_FROM_THE_QUICKEST = (
    Dot(I8, I8, I32),
    Dot(U8, I8, I32),
    Dot(U8, I8, I32, weight_bits=7),
    Dot(I16, I16, I32),
    Dot(I16, I16, I32, weight_bits=8, total=I64),
    Dot(I32, I32, I32),
    Dot(I64, I64, I64),
    Dot(F64, F64, F64),
)
DOTS = {dot.name: dot for dot in _FROM_THE_QUICKEST}


def byte_input(machine: Machine, weights: Interval | None = None) -> DType | None:
    """The input type of the machine's 4-way dot product, if it has one for such weights."""
    quick = (d for d in DOTS.values() if d.group == 4 and d.has_instruction(machine))
    return next((d.x for d in quick if d.is_exact_for(d.x, I8, I32, None, weights)), None)


def weight_offset(machine: Machine, weights: Interval) -> int:
    """What to take off weights of 9 bits, so that they fit the machine's dot product of bytes.

    Such are uint8 weights less their zero point. The result is 0 if nothing need or can be taken.
    """
    byte = Interval.of_dtype(I8)
    offset = max(weights.high - byte.high, 0) or min(weights.low - byte.low, 0)
    taken = Interval(offset, offset)
    fits = taken.within(byte) and (weights - taken).within(byte)
    return offset if fits and byte_input(machine) and not machine.core.is_memory_scarce else 0


def choose_dot(
    machine: Machine,
    x: DType,
    w: DType,
    result: DType,
    sums: Interval | None,
    weights: Known = None,
) -> Dot:
    usable = (dot for dot in DOTS.values() if dot.group == 1 or dot.has_instruction(machine))
    return next(dot for dot in usable if dot.is_exact_for(x, w, result, sums, weights))
