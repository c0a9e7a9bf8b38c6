"""The ops as xDSL's users make and read them."""

import inspect
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region
from xdsl.irdl import result_def
from xdsl.utils.exceptions import VerifyException

import qdialect as qd
from qdialect import ops, q
from qdialect.dialect import BUILT_IN_OPS
from qdialect.ir.registry import OPS
from qdialect.ir.segments import layout_of
from qdialect.ops import AddOp, ConstantOp, MatmulOp, RecipOp, RequantOp, TensorOp
from support import backends
from support.programs import random_program

CODES = qd.tensor([3], qd.quantized("int8", 0.5, -3))


def module_of(block, *results):
    block.add_op(ReturnOp(*results))
    signature = block.arg_types, block.last_op.operand_types
    return ModuleOp([FuncOp("main", signature, Region(block))])


def test_constructors_and_named_operands():
    block = Block(arg_types=[CODES, CODES, qd.tensor([3], "int32")])
    a, b, x = block.args
    add = AddOp(a, b, CODES, profile="litert")
    recip = RecipOp(add.result, CODES)
    requant = RequantOp(x, qd.tensor([3], "int8"), multiplier=3, shift=1, rounding="half_up")
    assert (add.lhs, add.rhs, add.lhs_scale, recip.input) == (a, b, None, add.result)
    assert (add.props.profile, requant.props.multiplier, requant.props.axis) == ("litert", 3, None)
    assert (add.result.type.element_type.scale, CODES.element_type.zero_point) == (0.5, -3)
    block.add_ops([add, recip, requant])
    inputs = [np.int8([-2, -1, 1]), np.int8([-3, -3, -3]), np.int32([1, -1, 100])]
    expected = np.int8([1, -1, -2]), np.int8([2, -1, 127])
    backends.check(module_of(block, recip, requant), inputs, expected)


def test_a_constructor_infers_what_it_is_not_given():
    x, w = Block(arg_types=[qd.tensor([None, 2], "int8"), qd.tensor([2, 5], "int8")]).args
    assert MatmulOp(x, w).result.type == qd.tensor([None, 5], "int32")
    assert MatmulOp(x, w, "int64").result.type == qd.tensor([None, 5], "int64")
    uses = len(list(x.uses))
    with pytest.raises(qd.Error, match=r"q\.matmul: cannot multiply"):
        MatmulOp(w, w)
    with pytest.raises(qd.Error, match="do not match"):
        AddOp(x, w)
    assert len(list(x.uses)) == uses
    with pytest.raises(VerifyException, match=r"must have shape \[\?, 5\]"):
        MatmulOp(x, w, qd.tensor([5], "int32")).verify()


def test_run_time_scales_are_operand_segments():
    codes, real = qd.tensor([3], "int8"), qd.tensor([], "float32")
    a, b, scale = Block(arg_types=[codes, codes, real]).args
    add = AddOp(q.Scaled(a, scale), q.Scaled(b, scale, a), q.Scaled(codes, scale))
    add.verify()
    assert (add.lhs, add.lhs_zero_point, add.rhs, add.rhs_zero_point) == (a, None, b, a)
    assert (add.result_scale, add.inputs) == (scale, [a, b])
    assert add.properties["operandSegmentSizes"].get_values() == (1, 1, 0, 1, 1, 1, 1, 0)


@pytest.mark.parametrize(
    "stated",
    [
        "operandSegmentSizes = array<i32: 1, 0, 1, 0, 0>",
        "operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>",
        "operandSegmentSizes = array<i32: 2, 0, 0, 0, 0>",
        "operandSegmentSizes = array<i32: 0, 1, 1, 0, 0>",
        "operandSegmentSizes = array<i32: 1, 1>",
        "operandSegmentSizes = array<i8: 1, 1, 0, 0, 0>",
        "operandSegmentSizes = 3",
        "run_time = array<i64: 2, 0>",
        "run_time = array<i64: 7>",
        "run_time = 1",
    ],
)
def test_wrong_segment_sizes_are_refused(stated):
    with pytest.raises(qd.Error, match=r"<text>:2:\d+: q\.dequantize: "):
        qd.parse(
            "func.func @main(%x: tensor<i8>, %s: tensor<f32>) {\n"
            f'  %y = "q.dequantize"(%x, %s) <{{{stated}}}>'
            " : (tensor<i8>, tensor<f32>) -> tensor<f32>\n"
            "  func.return\n}"
        )


def test_every_op_is_public_with_a_constructor_for_its_operands_and_properties():
    for op_class in BUILT_IN_OPS:
        assert getattr(ops, op_class.__name__) is op_class
        if op_class.__init__ is TensorOp.__init__:
            continue  # It takes its inputs in order.
        parameters = inspect.signature(op_class.__init__).parameters
        inputs = [name.removesuffix("_operand") for name in layout_of(op_class).inputs]
        assert {*inputs, "result_type"} <= set(parameters), op_class


def test_an_op_is_made_again_from_its_own_accessors():
    reached = set()
    for seed in range(60):
        for op in random_program(seed)[0].walk():
            if not isinstance(op, TensorOp) or op.has_run_time_scales:
                continue
            given = {name: value for name, value in vars(op.props).items() if value is not None}
            for name in layout_of(type(op)).inputs:
                if (value := getattr(op, name)) is not None:
                    given[name.removesuffix("_operand")] = value
            again = type(op)(result_type=op.result.type, **given)
            assert (again.properties, again.operands) == (op.properties, op.operands)
            reached.add(op.name)
    assert len(reached) > 45


def test_functions_and_constructors_under_an_implicit_builder():
    block = Block(arg_types=[qd.tensor([3], "int32")])
    with ImplicitBuilder(block) as (x,):
        total = AddOp(x, ConstantOp([1, 2, 3], "int32"))
        product = q.mul(total, 2) + x
        results = q.reduce_sum(q.clamp(product.value, 0, 9)).value, q.constant(7, "int8").value
    expected = np.array(14, np.int32), np.array(7, np.int8)
    backends.check(module_of(block, *results), [np.int32([1, -5, 4])], expected)


def test_the_functions_need_no_other_import():
    script = """
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import TensorType, i8
from xdsl.ir import Block
from qdialect import q
with ImplicitBuilder(block := Block(arg_types=[TensorType(i8, [2])])) as (x,):
    q.neg(q.Scaled(x, 0.5), to=q.Scaled("int8", 2.0), profile="litert")
assert block.last_op.props.profile == "litert"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@patch.dict(OPS)
def test_an_op_of_only_a_formula_has_operands_and_a_constructor():
    @qd.register_op
    class HypotOp(qd.ArithmeticOp):
        name = "my.hypot"

        def formula(self, a, b):
            return q.sqrt(a * a + b * b)

    block = Block(arg_types=[CODES, CODES])
    block.add_op(hypot := HypotOp(*block.args, CODES))
    assert (hypot.lhs, hypot.rhs) == tuple(block.args)
    backends.check(module_of(block, hypot), [np.int8([0, 2, -3])] * 2, np.int8([1, 4, -3]))


@patch.dict(OPS)
@pytest.mark.parametrize("size", [4, None])
def test_an_op_with_several_results(size):
    @qd.register_op
    class BestOp(TensorOp):
        name = "my.best"
        value = result_def()
        index = result_def()

        def result_shapes(self, shapes):
            return [shapes[0][:-1]] * 2

        def default_elements(self):
            return [self.input.type.element_type, qd.tensor([], "int64").element_type]

        def formula(self, x):
            return q.reduce_max(x, -1), q.argmax(x)

    module = qd.build(lambda x: q.apply("my.best", x), qd.tensor([size, 3], "int8"))
    x = np.int8([[1, 5, 2], [9, 0, 9], [-1, -2, 0], [3, 3, 3]])
    backends.check(qd.parse(qd.to_text(module)), [x], (x.max(1), x.argmax(1)))
