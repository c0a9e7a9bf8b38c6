"""The interpolated tables of the int16 kernels."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F64, I16, I32, U8, Array

# fmt: off
_SIGMOID = np.array([
    32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794,
    41432, 42064, 42688, 43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443,
    48964, 49475, 49975, 50464, 50942, 51409, 51865, 52311, 52745, 53169, 53581, 53983, 54374,
    54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433, 57724, 58007, 58280, 58544,
    58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110, 61279,
    61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990,
    63090, 63186, 63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030,
    64090, 64148, 64204, 64257, 64308, 64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652,
    64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900, 64926, 64950, 64974, 64997, 65019,
    65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208, 65221, 65234,
    65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360,
    65367, 65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433,
    65438, 65442, 65445, 65449, 65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476,
    65479, 65481, 65483, 65485, 65488, 65489, 65491, 65493, 65495, 65497, 65498, 65500, 65501,
    65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513, 65514, 65515, 65516,
    65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
    65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529,
    65529, 65530, 65530, 65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532,
    65532, 65532, 65532, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65534, 65534,
    65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
], I32)
# fmt: on
"""`sigmoid(i / 24)` as a fraction of 2^16. Some entries are off by one, to suit the chords."""


def sigmoid(steps: Tensor) -> Tensor:
    """As an int16 fraction of 2^15, of int32 `steps` of `2^-12 / 3`."""
    upper = _along_chords(abs(steps), 9, beyond=0x7FFF << 10)
    return ((q.select(steps < 0, (2**25 - 1) - upper, upper) + 2**9) >> 10).to(I16)


def tanh(steps: Tensor) -> Tensor:
    """The same for `2 * sigmoid(2 * x) - 1`."""
    size = _along_chords(abs(steps), 8, beyond=0xFFFF << 8) - 2**23
    return ((q.select(steps < 0, -size - 1, size) + 2**7) >> 8).to(I16)


def _along_chords(x: Tensor, bits: int, beyond: int) -> Tensor:
    """The table at `x / 2^bits`, with so many more bits after the point."""
    index = q.min(x >> bits, 255).to(U8)
    starts, slopes = np.append(_SIGMOID[:-1] << bits, beyond), np.append(np.diff(_SIGMOID), 0)
    start, slope = (q.table(index, entries.astype(I32)) for entries in (starts, slopes))
    return start + slope * (x & ((1 << bits) - 1))


def interpolated(samples: Array, at_end: float | None = None) -> Array:
    """For every int16, the code of a function along 512 straight pieces.

    The `samples` are its values, in steps of the result, at the ends and the middles of the pieces.
    Rounding errors may have the last knot differ from the last sample: it is then `at_end`.
    """

    def nearest(values: Array) -> Array:
        return np.asarray(
            np.copysign(np.floor(abs(values).astype(F64) + 0.5), values), values.dtype
        )

    with np.errstate(all="ignore"):
        ends = samples[::2].copy()
        ends[-1] = ends[-1] if at_end is None else at_end
        knots, middles = nearest(ends), nearest(samples[1::2])
        # Each knot moves by half of the error in the middle of its piece.
        knots[:-1] -= nearest((nearest((knots[:-1] + samples[2::2]) / 2) - middles) / 2)
    codes = np.nan_to_num(knots, nan=2**15).clip(-(2**15), 2**15 - 1).astype(I32)[:, None]
    pieces: Array = codes[:-1] + ((np.diff(codes, axis=0) * np.arange(128) + 64) >> 7)
    return pieces.astype(I16).ravel()
