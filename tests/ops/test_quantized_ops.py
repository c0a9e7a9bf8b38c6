"""The default profile against the ONNX specification's steps, written in numpy."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support import backends

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SIGNED, UNSIGNED = np.arange(-128, 128).astype("int8"), np.arange(256).astype("uint8")


def real(codes, scale, zero_point):
    return (codes.astype("int64") - zero_point).astype("float32") * np.float32(scale)


def codes_of(x, scale, zero_point, low=-128, high=127):
    steps = np.rint(x / np.float32(scale)).astype("float64") + zero_point
    return np.where(np.isnan(steps), low, steps.clip(low, high)).astype("int8")


def test_all_pairs_of_mixed_signedness():
    to = qd.quantized("int8", 0.5, 1)
    module = qd.build(
        lambda a, b: [f(a, b, to=to) for f in (q.add, q.sub, q.mul, q.div)],
        qd.tensor([256, 1], qd.quantized("int8", 0.1, -3)),
        qd.tensor([256], qd.quantized("uint8", 0.25, 129)),
    )
    a, b = real(SIGNED[:, None], 0.1, -3), real(UNSIGNED, 0.25, 129)
    expected = tuple(codes_of(x, 0.5, 1) for x in (a + b, a - b, a * b, a / b))
    backends.check(module, [SIGNED[:, None], UNSIGNED], expected)


def test_all_inputs_of_unary_ops_into_a_narrow_range():
    to = qd.quantized("int8", 0.03, -5, limits=(-127, 100))
    module = qd.build(
        lambda x: [*(f(x, to=to) for f in (q.recip, q.sqrt, q.rsqrt)), q.clamp(x, -1, 2, to=to)],
        qd.tensor([None], qd.quantized("int8", 0.07, 3)),
    )
    x = real(SIGNED, 0.07, 3)
    results = 1 / x, np.sqrt(x), 1 / np.sqrt(x), x.clip(-1, 2)
    expected = tuple(codes_of(result, 0.03, -5, -127, 100) for result in results)
    backends.check(module, [SIGNED], expected, backends.ALL)


@pytest.mark.parametrize(
    ("layout", "scales", "spread"),
    [
        ({"axis": 0}, [0.5, 0.1], lambda v: v[:, None]),
        ({"axis": 1}, [0.5, 0.1, 2, 3, 4], lambda v: v),
        ({"blocks": {0: 1, 1: 3}}, [[0.5, 0.1], [2, 3]], lambda v: v.repeat(3, 1)[:, :5]),
    ],
)
def test_several_scales(layout, scales, spread):
    scales = np.float32(scales)
    zero_points = np.arange(scales.size).reshape(scales.shape) - 1
    to = qd.quantized("int8", scales, zero_points, **layout)
    module = qd.build(
        lambda x: (y := q.quantize(x, to), q.dequantize(y)), qd.tensor([2, 5], "float32")
    )
    x = np.linspace(-20, 20, 10, dtype="float32").reshape(2, 5)
    codes = codes_of(x, spread(scales), spread(zero_points))
    expected = codes, real(codes, spread(scales), spread(zero_points))
    backends.check(module, [x], expected, backends.ALL)


def test_run_time_scales():
    module = qd.build(
        lambda a, b, s, z: q.add(q.Scaled(a, s, z), q.Scaled(b, 0.25), to=q.Scaled("int8", s, z)),
        qd.tensor([None], "int8"),
        qd.tensor([None], "uint8"),
        qd.tensor([], "float32"),
        qd.tensor([], "int8"),
    )
    expected = codes_of(real(SIGNED, 0.7, -3) + real(UNSIGNED, 0.25, 0), 0.7, -3)
    backends.check(module, [SIGNED, UNSIGNED, np.float32(0.7), np.int8(-3)], expected, backends.ALL)
