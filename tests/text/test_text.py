"""Text loses no bit, and the faults of xDSL that `xdsl_fixes.py` covers stay covered."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Block

import qdialect as qd
from qdialect import q, text
from qdialect.builder import building
from qdialect.ir import program, xdsl_fixes
from qdialect.ir.locations import Node, node_of
from support import backends, integers


def round_trips(module):
    copies = [qd.parse(text.to_text(module, generic=generic)) for generic in (False, True)]
    for copy in copies:
        assert copy.is_structurally_equivalent(module)
        assert qd.to_text(copy) == qd.to_text(module)
    return copies


def check_constants(arrays):
    for copy in round_trips(qd.build(lambda: [q.constant(array) for array in arrays])):
        backends.check(copy, [], tuple(arrays), ["evaluator"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_float_constants(dtype):
    noise = np.frombuffer(np.random.default_rng(0).bytes(4096), dtype)
    with np.errstate(all="ignore"):
        lists = [[0.0, -0.0], [-0.0, -0.0], [np.inf, -np.inf, 1234567.0, 1e-5], [np.nan], -np.nan]
        special = [np.array(values).astype(dtype) for values in lists]
        numbers = noise[noise == noise][:480].reshape(8, 6, 10)
    check_constants([*special, *numbers, noise, noise[:0].reshape(2, 0)])


@pytest.mark.parametrize("dtype", integers.TYPES)
def test_integer_constants(dtype):
    x = integers.array(integers.samples(dtype, 99), dtype)
    check_constants([x, x[:12].reshape(3, 1, 4), x[:1].reshape(()), x[:0], x[:5] != 0, x != 0])


@pytest.mark.parametrize(
    "element",
    [
        qd.quantized("int8", 1e-05, -128),
        qd.quantized("uint4", 1e22, 15),
        qd.quantized("int32", 0.1, expressed="float64"),
        qd.quantized("int16", 0.1, expressed="bfloat16"),
        qd.quantized("int8", 1e-45, limits=(-127, 127)),
        qd.quantized("int8", [0.1, 0.2], [0, -1], axis=0),
        qd.quantized("uint8", np.arange(1, 7) / 7, 3, axis=1),
        qd.quantized("int4", [[0.5, 1], [2, 3]], [[0, 1], [2, -3]], blocks={0: 1, 1: 4}),
    ],
    ids=str,
)
def test_types(element):
    for copy in round_trips(qd.build(lambda x: q.dequantize(x + x), qd.tensor([2, 6], element))):
        assert program.entry_function(copy).args[0].type.element_type == element


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 0x7F7FFFFF))
def test_any_scale(bits):
    scale = np.uint32(bits).view("float32")
    module = qd.build(lambda x: x, qd.tensor([], qd.quantized("int8", scale)))
    parsed = program.entry_function(qd.parse(qd.to_text(module))).args[0].type.element_type
    backends.same_bits(parsed.data.scale, scale)


@pytest.mark.parametrize("name", ['say "hi"', "größe/重み;🙂", "back\\slash\n\t", "", "a:0 // b"])
def test_names(name):
    block, node = Block(arg_types=[qd.tensor([2], "int8")]), Node(3, "NEG", name)
    with building(block.add_op, node):
        result = -qd.Tensor(block.args[0])
    for copy in round_trips(program.assemble(block, [result.value], [name], [name])):
        function = program.entry_function(copy)
        assert program.input_names(function) == program.output_names(function) == [name]
        assert node_of(function.body.block.first_op) == node


def in_function(line, type="tensor<2xi64>"):
    return f"func.func @main(%x: {type}) -> {type} {{\n  {line}\n  func.return %y : {type}\n}}"


SIGNATURE = ": (tensor<2xi64>) -> tensor<2xi64>"


@pytest.mark.parametrize("values", ["0xFF800000", "[0xFF800000, -inf]", "[-inf, 0xFF800000]"])
def test_floats_written_as_bits(values):
    source = in_function(f"%y = q.constant dense<{values}> : tensor<2xf32>", "tensor<2xf32>")
    backends.same_bits(qd.evaluate(qd.parse(source), [0, 0]), np.float32([-np.inf] * 2))


@pytest.mark.parametrize("value", [2**63, -(2**63) - 1, 2**64, "0x8000000000000000"])
@pytest.mark.parametrize(
    "form",
    [
        "q.requant %x {{multiplier = {}, shift = 0}}",
        "q.requant %x {{shift = 0, multiplier = {} // A comment.\n}}",
        "q.requant %x {{multiplier = [1, {}], shift = 0, axis = 0}}",
        '"q.requant"(%x) <{{multiplier = {} : i64, shift = 0}}>',
    ],
)
def test_integers_are_not_wrapped(form, value):
    with pytest.raises(qd.Error, match=rf":2:\d+: {value} does not fit in i64"):
        qd.parse(in_function(f"%y = {form.format(value)} {SIGNATURE}"))


def test_a_verifier_error_is_one_located_line():
    with pytest.raises(qd.Error, match=r"^[^\n]*:2:3: q.recip: is not defined on i64$"):
        qd.parse("\ufeff" + in_function(f"%y = q.recip %x {SIGNATURE}").replace("\n", "\r\n"))


def test_a_use_before_its_definition():
    with pytest.raises(qd.Error, match=r":2:3: q\.neg: an operand is used before it is defined"):
        qd.parse(in_function(f"%y = q.neg %y {SIGNATURE}"))


def test_builtin_dense_floats_keep_their_bits():
    for values in ([1234567.0, -np.inf], [0.0, -0.0]):
        dense = DenseIntOrFPElementsAttr.from_list(qd.tensor([2], "float32"), values)
        copy = qd.parse(qd.to_text(ModuleOp([], {"test.weights": dense})))
        assert copy.attributes["test.weights"].data.data == np.float32(values).tobytes()


def test_retyping_keeps_the_uses():
    function = program.entry_function(qd.build(lambda x: -x, qd.tensor([None], "int8")))
    xdsl_fixes.set_type(function.args[0], qd.tensor([5], "int8"))
    assert function.body.block.first_op.operand_types == (qd.tensor([5], "int8"),)


def test_text_that_python_cannot_take():
    with pytest.raises(qd.Error, match="nested too deeply"):
        qd.parse("builtin.module {" * 2000 + "}" * 2000)
    with pytest.raises(qd.Error, match=r"a\.mlir: not UTF-8"):
        text.decode(b"\xff\xfe", "a.mlir")


def unary(op, element="f32", result=None):
    """A program of one op on `%x`."""
    source, target = f"tensor<2x2x{element}>", f"tensor<{result or f'2x2x{element}'}>"
    return f"""func.func @main(%x: {source}) -> {target} {{
      %y = {op} : ({source}) -> {target}
      func.return %y : {target}
    }}"""


def constant(value, element):
    type = f"tensor<1x{element}>"
    body = f"%y = q.constant dense<{value}> : {type}\nfunc.return %y : {type}"
    return f"func.func @main() -> {type} {{ {body} }}"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("i8:f32, 0x3FE0000000000000:3", "i8:f32, 0.5:3"),
        ("i8:f16, 0x3fe0000000000000", "i8:f16, 0.5"),
        ("i8:f32:0, {0x3FB999999999999A, 0x4000000000000000:-1}", "i8:f32:0, {0.1, 2.0:-1}"),
    ],
)
def test_a_hexadecimal_scale_is_the_bits_of_an_f64(written, meant):
    modules = [qd.parse(unary("q.neg %x", f"!quant.uniform<{t}>")) for t in (written, meant)]
    assert qd.to_text(modules[0]) == qd.to_text(modules[1])


@pytest.mark.parametrize("alpha", ["0x3FE0000000000000 : f64", "0x3F000000 : f32"])
def test_a_hexadecimal_property_is_the_bits_of_its_type(alpha):
    module = qd.parse(unary(f"q.leaky_relu %x {{alpha = {alpha}}}"))
    assert qd.evaluate(module, np.full((2, 2), -4, "float32")).tolist() == [[-2, -2]] * 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (unary("q.neg %x", "!quant.uniform<i8:f32, 0x7FF0000000000000>"), "finite.*not inf"),
        (unary("q.neg %x", "!quant.uniform<i8:f32, 0x13FE0000000000000>"), "not the bits of"),
        (constant("-0x3F800000", "f32"), "not the bits of a float32"),
        (unary("q.softmax %x {axis = true}"), "`axis` is a number, not `true`"),
        (unary('"q.softmax"(%x) <{axis = false}>'), "`axis` is a number, not `true`"),
        (unary("q.requant %x {multiplier = true, shift = 1}", "i8"), "`multiplier` is a number"),
        (unary("q.reduce_max %x {axes = [true]}", result="2x1xf32"), "Expected integer"),
        (unary("q.neg %x", "!quant.uniform<i8:f32, true>"), "integer or float literal expected"),
        (unary("q.neg %x", "!quant.uniform<i8:f32, 1.0:true>"), "Expected integer"),
        (constant("true", "i8"), "values of i1, not of i8"),
        (
            unary("q.requant %x {multiplier = 0.75, shift = 1}", "i8"),
            "q.requant: `multiplier` must be an integer or a list of integers, not 0.75$",
        ),
        (unary("q.leaky_relu %x {alpha = 1}"), "`alpha` must be a float such as 1.0, not 1$"),
        (unary("q.softmax %x {axis = [1]}"), r"`axis` must be an integer, not \[1\]$"),
        (unary('q.neg %x {profile = "litert"}'), "`profile` must be a profile such as #q.profile"),
    ],
)
def test_a_literal_of_the_wrong_kind_is_named(source, message):
    with pytest.raises(qd.Error, match=message):
        qd.parse(source)


def test_a_flag_may_be_true():
    pool = "q.average_pool %x {window = [1], padding = [0, 0], count_padding = true}"
    assert "count_padding" in qd.to_text(qd.parse(unary(pool, "1xf32")))


def test_the_name_of_an_attribute_may_be_any_text():
    module = qd.parse('module attributes {Ärger = 1, "a b", "\\C3\\A9"} {}')
    assert list(qd.parse(qd.to_text(module)).attributes) == ["Ärger", "a b", "é"]
