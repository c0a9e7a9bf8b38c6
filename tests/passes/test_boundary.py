"""`qd.IODataType`, and changes of a program's boundary types through compiled code."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import same_bits

IO = qd.IODataType
A = qd.quantized("int8", 0.25, -3)
CODES = np.arange(-128, 128).astype(np.int8)
DTYPES = {1: "float32", 2: "uint8", 3: "int32", 4: "int64", 6: "int16", 7: "bool"}
DTYPES |= {8: "complex64", 9: "int8", 10: "float16"}


def body(element=A):
    return qd.build(lambda x: x + x, qd.tensor([None], element))


@pytest.mark.parametrize(("code", "name"), DTYPES.items())
def test_each_type_is_described_and_reshaped(code, name):
    member = IO(code)
    assert member.dtype == name and IO.of(member.element()) is member
    assert {IO.parse(like) for like in (code, name, member.name.lower(), np.dtype(name))} == {
        member
    }
    module = qd.build(lambda x: q.reshape(x, [2, 3]), qd.tensor([6], member.element()))
    run = qd.compile(module, input_type=member, output_type=code)
    assert run.inputs[0].io_type is run.outputs[0].io_type is member
    x = (np.arange(6) * (1 + 2j if member is IO.COMPLEX64 else 1)).astype(name)
    same_bits(run(x), x.reshape(2, 3))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (0, "IO_DATA_TYPE_UNKNOWN is not supported"),
        ("unknown", "IO_DATA_TYPE_UNKNOWN is not supported"),
        (5, "STRING is not supported"),
        (str, "STRING is not supported"),
        (11, "11 is not an I/O type"),
        ("float64", "is not an I/O type"),
        ("bool", "no input can become BOOL"),
        ("int32", "no input can become INT32"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(qd.Error, match=message):
        qd.compile(body(), input_type=given)


@pytest.mark.parametrize(
    ("name", "encode", "zero_point"),
    [
        ("float32", lambda codes: (codes + 3) / 4, None),
        ("float16", lambda codes: (codes + 3) / 4, None),
        ("uint8", lambda codes: codes + 128, 125),
        ("int16", lambda codes: codes, -3),
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_around_an_int8_body(name, encode, zero_point, plain):
    module = body()
    if plain:
        codes = qd.tensor([None], "int8")
        module = qd.build(lambda x: q.storage_cast((y := q.storage_cast(x, A)) + y), codes)
    before = qd.to_text(module)
    run = qd.compile(module, input_type=name, output_type=name)
    x, y = (encode(c.astype(int)).astype(name) for c in (CODES, qd.evaluate(module, CODES)))
    same_bits(run(x), y)
    assert (run.inputs[0].name, run.inputs[0].zero_point) == ("x", zero_point)
    assert qd.to_text(module) == before


def test_wide_inputs_saturate_to_a_narrow_range():
    narrow = qd.tensor([3], qd.quantized("int8", 0.5, limits=(-127, 127)))
    run = qd.compile(qd.build(lambda x: x, narrow), input_type="int16")
    same_bits(run(np.int16([-999, 5, 999])), np.int8([-127, 5, 127]))


def test_conversions_are_stripped_and_other_tensors_stay():
    def function(x, n):
        return q.dequantize(-q.quantize(x, A)), n + 1

    module = qd.build(function, qd.tensor([None], "float32"), qd.tensor([], "int32"))
    y, n = qd.compile(module, input_type="int8", output_type="uint8")(CODES, np.int32(4))
    same_bits(y, ((-6 - CODES.astype(int)).clip(-128, 127) + 128).astype(np.uint8))
    same_bits(n, np.int32(5))


def test_plain_integers_are_cast():
    run = qd.compile(body("int32"), input_type=IO.INT64, output_type=IO.INT64)
    same_bits(run(np.int64([1, -7])), np.int64([2, -14]))
