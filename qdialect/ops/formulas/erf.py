"""The error function and its complement, in f32 or f64 primitives."""

import math

from qdialect.builder import Tensor, constant
from qdialect.ir.dtypes import F32, F64
from qdialect.ops import arithmetic
from qdialect.ops.activations import exp
from qdialect.ops.bitwise import select
from qdialect.ops.formulas.polynomial import polynomial

_REACH = {F32: 11, F64: 28}
"""Beyond this the complement is 0."""
_TAYLOR_TERMS = 18

# Chebyshev interpolants of `(x + 3) * e^(x^2) * erfc(x)`, for `x` from 0 to the reach, as
# polynomials in `(x - 3) / (x + 3)`. They are good to 6e-9 and to 9e-17.
# fmt: off
_SCALED_COMPLEMENT = {
    F32: [
        1.07400691, -0.88339447, 0.590228481, -0.310466335, 0.119526904, -0.0268387951,
        -0.00121794866, 0.00308217092, -0.00049362845, -0.000331862821,
    ],
    F64: [
        1.0740069070883398, -0.8833944531698822, 0.5902283571040834, -0.3104672619007076,
        0.11952776128820793, -0.0268272346202972, -0.0012124166447237397, 0.0030340619426476403,
        -0.000548309523208722, -0.000276777385409292, 0.00010756056294457399,
        3.0395933600042993e-05, -1.746752460495402e-05, -4.742312628919742e-06,
        2.7593436512725854e-06, 9.850187404535528e-07, -4.011149500675881e-07,
        -2.1584134251948163e-07, 4.2575172945714996e-08, 3.711758008722039e-08,
        -1.3625838478763073e-09, -2.9899720844114534e-09,
    ],
}
# Minimax fits for f32, which need no exponential and no division: of `erf(x) / x - 1` in `x^2` up
# to 1, and of the fourth root of `erfc(x)` in `x - 1` from 1 to 4.
_NEAR_ZERO = [0.12837912, -0.37612325, 0.1128018, -0.026711304, 0.0049175406, -0.00056313747]
_FOURTH_ROOT = [
    0.62976956, -0.4154882, 0.00436467, 0.05059073, -0.0031679762, -0.0062370393, 0.001852021,
    -0.00016169714,
]
# fmt: on


def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)`, which keeps its precision where it is tiny."""
    tail = _tail(abs(x))
    return select(x < 0, 2 - tail, tail)


def erf(x: Tensor) -> Tensor:
    """A series near 0, where taking the complement from 1 would lose digits."""
    if x.dtype == F32:
        root = polynomial(arithmetic.min(abs(x), 4) - 1, _FOURTH_ROOT)
        square = root * root
        far = (1 - square * square) * select(x < 0, constant(-1, F32), 1)
        return select(abs(x) < 1, x + x * polynomial(x * x, _NEAR_ZERO), far)
    series = [
        (-1) ** k * 2 / math.sqrt(math.pi) / (math.factorial(k) * (2 * k + 1))
        for k in range(_TAYLOR_TERMS)
    ]
    size = 1 - _tail(abs(x))
    return select(abs(x) < 0.875, x * polynomial(x * x, series), select(x < 0, -size, size))


def _tail(size: Tensor) -> Tensor:
    x = arithmetic.min(size, _REACH[size.dtype])
    scaled = polynomial((x - 3) / (x + 3), _SCALED_COMPLEMENT[x.dtype])
    return scaled / (x + 3) * exp(-(x * x))
