"""Stochastic rounding, whose random bits depend only on a seed and on each element's index."""

from collections.abc import Sequence

from xdsl.ir import Attribute
from xdsl.irdl import operand_def

from qdialect.builder import Operand, Tensor, as_tensor, constant, emit
from qdialect.ir import dtypes
from qdialect.ir.dtypes import ANY_FLOATS, F64, I64, INTEGERS, U32, U64
from qdialect.ir.errors import require
from qdialect.ir.extents import symbol
from qdialect.ir.types import Element, Shape, as_element, dtype_of, quantization_of
from qdialect.ops import arithmetic
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.bitwise import bitcast, select
from qdialect.ops.casts import cast
from qdialect.ops.constraints import ANY_TENSOR, INTEGER_TENSOR
from qdialect.ops.functions import floor
from qdialect.ops.indexing import size
from qdialect.ops.movement import reshape
from qdialect.ops.registration import register_op
from qdialect.ops.requant import requant
from qdialect.ops.sized import build_sized

__all__ = ["RandomBitsOp", "random_bits", "stochastic_cast", "stochastic_requant"]

# SplitMix64, by Steele, Lea and Flood, with the mixing constants of Stafford's variant 13.
_STEP = 0x9E3779B97F4A7C15
_MIXES = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))

_BITS = 32
_EXPONENT_MASK = 0x7FF << 52


@register_op
class RandomBitsOp(QOp):
    """A ui32 for each element of the input, whose values are not read. The seed is one integer.

    Element `i`, counted from 0 in row-major order, gets the high half of output `i` of the
    generator SplitMix64 that starts from the seed.
    """

    name = "q.random_bits"

    input = operand_def(ANY_TENSOR)
    seed = operand_def(INTEGER_TENSOR)

    def __init__(self, input: Operand, seed: Operand, result_type: ResultType = None) -> None:
        self.initialize([input, as_tensor(seed, U64)], result_type)

    def default_element(self) -> Attribute:
        return dtypes.to_type(U32)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(not shapes[1], "the seed must have no axes")
        return shapes[0]

    def check_types(self) -> None:
        self.check_same([self.seed.type], INTEGERS)
        self.check_same([self.result.type], frozenset({U32}))

    def formula(self, x: Tensor, seed: Tensor) -> Tensor:
        state, stride = seed.to(U64) + _STEP, constant(_STEP, U64)
        for later, axis in enumerate(reversed(range(len(x.shape)))):
            positions = build_sized("q.iota", None, [symbol("n")], {"n": (x, axis)})
            state += reshape(positions, [x.shape[axis], *[1] * later]).to(U64) * stride
            stride *= size(x, axis).to(U64)
        for shift, multiplier in _MIXES:
            state = (state ^ (state >> shift)) * multiplier
        return ((state ^ (state >> 31)) >> _BITS).to(U32)


def random_bits(like: Operand, seed: Operand) -> Tensor:
    """Builds `q.random_bits`."""
    return emit(RandomBitsOp(like, seed))


def stochastic_cast(x: Operand, to: Element, seed: Operand) -> Tensor:
    """A float as one of the two values of `to` around it; each is likelier the nearer it is.

    In steps of `to` the result is `floor(x + random_bits(x, seed) / 2^32)`, with an exact sum. NaN
    and values beyond the range are as for `q.cast`.
    """
    x, element = as_tensor(x), as_element(to)
    is_plain = not quantization_of(x.element) and not quantization_of(element)
    require(
        is_plain and x.dtype in ANY_FLOATS and dtype_of(element) in ANY_FLOATS | INTEGERS,
        f"a stochastic cast takes a float to a plain number, not {x.element} to {element}",
    )
    return cast(neighbour(x, dtype_of(element), seed), element)


def neighbour(x: Tensor, dtype: dtypes.DType, seed: Operand) -> Tensor:
    """What `stochastic_cast` picks, as an f64 that may lie beyond the range of `dtype`."""
    x = x.to(F64)
    if dtype in INTEGERS:
        return _whole(x, seed)
    info = dtypes.float_info(dtype)
    magnitude = arithmetic.clamp(abs(x), float(info.tiny), float(info.max))
    step = bitcast(bitcast(magnitude, I64) & _EXPONENT_MASK, F64) * 2.0**-info.nmant
    return arithmetic.mul(_whole(x / step, seed), step)


def _whole(x: Tensor, seed: Operand) -> Tensor:
    below = floor(x)
    # Unlike `x - below`, this is exact for a negative `x` near zero too.
    fraction = floor(x * 2.0**_BITS) - below * 2.0**_BITS
    return select(fraction + random_bits(x, seed).to(F64) >= 2.0**_BITS, below + 1, below)


def stochastic_requant(
    x: Operand,
    multiplier: Operand,
    shift: Operand,
    seed: Operand,
    *,
    zero_point: Operand = 0,
    to: Element | None = None,
) -> Tensor:
    """`saturate(floor(x * multiplier / 2^shift + random_bits(x, seed) / 2^32) + zero_point)`.

    All is exact as long as the scaled `x` fits an i32; beyond that it saturates first.
    """
    x = as_tensor(x)
    excess = arithmetic.max(as_tensor(shift, I64).to(I64), 0) - _BITS
    # The scaled value, with as many bits of fraction as there are random ones.
    scaled = requant(x, multiplier, arithmetic.max(excess, 0), to=I64)
    scaled = requant(scaled, constant(1, I64) << arithmetic.max(-excess, 0), 0)
    carry = ((scaled & (2**_BITS - 1)) + random_bits(scaled, seed).to(I64)) >> _BITS
    whole = (scaled >> _BITS) + carry
    return requant(whole, 1, 0, zero_point=zero_point, to=x.dtype if to is None else to)
