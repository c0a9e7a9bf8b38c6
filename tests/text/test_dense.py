"""`dense` attributes whose bytes MLIR lays out unlike xDSL."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir.dtypes import widened
from support.tosa import imported, mlir_opt


def program(values, type):
    return f"""func.func @main() -> {type} {{
      %0 = "tosa.const"() <{{values = dense<{values}> : {type}}}> : () -> {type}
      return %0 : {type}
    }}"""


@pytest.mark.parametrize(("width", "low", "high"), [(1, 0, 2), (4, -8, 8), (48, -(2**47), 2**47)])
def test_bytes_pass_to_mlir_and_back(width, low, high):
    values = np.random.default_rng(0).integers(low, high, 301)
    listed = program(values.tolist(), f"tensor<301xi{width}>")
    ours, theirs = qd.to_text(qd.parse(listed)), mlir_opt(listed)
    assert '"0x' in ours and '"0x' in theirs and mlir_opt(ours) == theirs
    assert widened(qd.evaluate(imported(theirs))).tolist() == values.tolist()


def test_a_truth_may_also_take_a_whole_byte():
    module = imported(program('"0x0100FF"', "tensor<3xi1>"))
    assert qd.evaluate(module).tolist() == [True, False, True]


def test_a_float_in_a_list_may_be_written_as_its_bits():
    module = imported(program("[1.5, 0xFF800000]", "tensor<2xf32>"))
    assert qd.evaluate(module).tolist() == [1.5, -np.inf]


def test_the_wrong_number_of_bytes_is_an_error():
    with pytest.raises(qd.Error, match="the type needs 12 bytes, the constant has 3"):
        qd.parse(program('"0x010203"', "tensor<2xi48>"))


@pytest.mark.parametrize(("value", "type"), [(-7, "0xi8"), (255, "3xi8"), (300, "2x1000000xi16")])
def test_one_integer_fills_a_tensor(value, type):
    [constant] = [op for op in qd.parse(program(value, f"tensor<{type}>")).walk() if op.results]
    *shape, element = type.split("x")
    expected = np.full(list(map(int, shape)), value).astype(f"int{element[1:]}")
    assert constant.properties["values"].data.data == expected.tobytes()
