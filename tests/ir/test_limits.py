"""What is too large, too deep or malformed gets one short, located message."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import api, q
from qdialect.ir import limits

DEEP = 5000
HUGE = 10**19


def function(op, x="4xi8", y=None, more=""):
    types = [f"tensor<{x}>", *([f"tensor<{more}>"] if more else [])]
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("xs", types))
    return f"""func.func @main({arguments}) -> tensor<{y or x}> {{
      %y = {op} : ({", ".join(types)}) -> tensor<{y or x}>
      func.return %y : tensor<{y or x}>
    }}"""


def constant(value, type, op="q.constant"):
    return f"""func.func @main() -> tensor<{type}> {{
      %y = {op} dense<{value}> : tensor<{type}>
      func.return %y : tensor<{type}>
    }}"""


def aliases(count, uses):
    lines = (f"#a{n + 1} = [{', '.join([f'#a{n}'] * uses)}]" for n in range(count))
    return "\n".join(["#a0 = 1", *lines, "builtin.module {}"])


def pool(properties):
    return function(f"q.max_pool %x {{{properties}}}", "1x?x1xi8")


def requant(multiplier):
    return function(f"q.requant %x {{multiplier = {multiplier}, shift = 0}}")


REFUSED = {
    "regions": ("builtin.module {" * DEEP + "}" * DEEP, "nested too deeply"),
    "types": (f"!a = {'tuple<' * DEEP}i8{'>' * DEEP}", "nested too deeply"),
    "attributes": (f"#a = {'[' * DEEP}{']' * DEEP}", "nested too deeply"),
    "locations": (f"#a = loc({'fused[' * DEEP}unknown{']' * DEEP})", "nested too deeply"),
    "values": (constant("[" * DEEP + "1" + "]" * DEEP, "i8"), "nested too deeply"),
    "alias chain": (aliases(DEEP, 1), "nested too deeply"),
    "alias growth": (aliases(30, 2), "stands for more than"),
    "axes": (function("q.neg %x", "1x" * 17 + "i8"), "at most 16 axes"),
    "elements": (function("q.neg %x", f"{HUGE}xi8"), "too large"),
    "product": (function("q.neg %x", "1000000x1000000xi8"), "too large"),
    "beside zero": (function("q.neg %x", f"0x{HUGE}xi8"), "too large"),
    "huge splat": (constant(1, f"{HUGE}xi8"), "too large"),
    "large splat": (constant(1, f"{2**36}xi8"), "one repeated value"),
    "builtin splat": (f"#a = dense<1> : vector<{2**32}xi8>", "one repeated value"),
    "stride": (pool(f"window = [1], strides = [{2**62}]"), "at most 4,194,304"),
    "dilation": (pool(f"window = [1], dilations = [{2**62}]"), "at most 4,194,304"),
    "window": (pool(f"window = [{2**62}]"), "too large"),
    "padding": (pool(f"window = [1], padding = [{2**62}, {2**62}]"), "too large"),
    "step": (
        function(f"q.slice %x {{starts = [0], stops = [1], steps = [{2**62}]}}", y="1xi8"),
        "at most 4,194,304",
    ),
    "narrow integer": (requant("3000000000 : i32"), "3000000000 does not fit in i32"),
    "narrow alias": ("#m = 200 : i8\n" + requant("#m"), "200 does not fit in i8"),
    "open string": ('"' + "a" * 1000 + "\n", "closing string literal"),
    "wide integer": (requant("1 : i99999999999"), "at most 4096 bits"),
    "empty function": ("func.func @main(%x: tensor<i8>) {}", "func.return missing"),
    "long name": ("a" * 100_000, "is not registered"),
    "resources": ("{-# external_resources: {} #-}", "only dialect resources"),
    "encoding": (function("q.neg %x", '4xi8, "sparse"'), "cannot have an encoding"),
    "argument attributes": (
        '"func.func"() <{sym_name = "f", function_type = () -> (), arg_attrs = [{}]}> '
        "({}) : () -> ()",
        "an entry for each argument",
    ),
    "stretching scale": (
        function("q.softmax %x[%s] to [%s] {axis = 0}", "1xi8", more="9xf32").replace(
            "tensor<9xf32>) -> tensor<1xi8>\n", "tensor<9xf32>, tensor<9xf32>) -> tensor<1xi8>\n"
        ),
        "larger than its tensor",
    ),
}


@pytest.mark.parametrize(("source", "message"), REFUSED.values(), ids=REFUSED)
def test_text_is_refused(source, message):
    with pytest.raises(qd.Error, match=rf"^<text>:\d+:\d+: .*{message}") as caught:
        qd.parse(source)
    assert len(str(caught.value)) < 700


@pytest.mark.parametrize(
    ("op", "x", "y"),
    [
        ("q.argmax %x {axes = [0]}", f"{2**30}xi8", "1xi64"),
        ("q.average_pool %x {window = [2], padding = [1, 0]}", f"1x{2**30}x1xf32", None),
        (
            "q.dequantize %x",
            f"{2**30}x!quant.uniform<i8:f32:{{0:{2**29}}}, {{1.0, 2.0}}>",
            f"{2**30}xf32",
        ),
    ],
)
def test_compiling_makes_no_huge_table(op, x, y):
    with pytest.raises(qd.Error, match=r"^<text>:2:.*needs a table of 1,073,741,82"):
        qd.compile(qd.parse(function(op, x, y)))


def test_an_axis_without_a_list_is_ignored():
    module = qd.parse(requant(f"2, axis = {-(2**62)}"))
    assert qd.evaluate(module, [1, 2, 3, 4]).tolist() == [2, 4, 6, 8]


def test_what_cannot_be_printed_is_an_error():
    with pytest.raises(qd.Error, match="cannot be printed"):
        qd.to_text(qd.parse(function("q.neg %x {my.note = 1.0 : f80}")))


def test_ops_are_counted(monkeypatch):
    def twice():
        return qd.build(lambda x: -abs(x), qd.tensor([1], "int8"))

    module = twice()
    monkeypatch.setattr(limits, "MAX_OPS", 1)
    texts = qd.to_text(module), qd.to_text(module, generic=True)
    for attempt in (twice, lambda: qd.parse(texts[0]), lambda: qd.parse(texts[1])):
        with pytest.raises(qd.Error, match="at most 1 ops"):
            attempt()


def test_the_builder_refuses_a_huge_tensor():
    with pytest.raises(qd.Error, match="too large"):
        qd.tensor([0, HUGE], "int8")
    with pytest.raises(qd.Error, match=r"q\.add: .*too large"):
        qd.build(q.add, qd.tensor([2**20, 1], "int8"), qd.tensor([2**20], "int8"))


def test_open_sizes_are_checked_once_they_are_known():
    module = qd.build(q.add, qd.tensor([None, 1], "int8"), qd.tensor([None], "int8"))
    inputs = np.zeros((2**20, 1), np.int8), np.zeros(2**20, np.int8)
    with pytest.raises(qd.Error, match=r"q\.add: .*too large"):
        qd.evaluate(module, *inputs)
    with pytest.raises(qd.Error, match="too large"):
        api.configure(module, profile=None, shapes=[x.shape for x in inputs])


def test_lack_of_memory_is_an_error(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    module = qd.parse(function("q.neg %x"))
    monkeypatch.setattr(np, "negative", exhausted)
    with pytest.raises(qd.Error, match=r"q\.neg: there is not enough memory"):
        qd.evaluate(module, [1, 2, 3, 4])


def test_an_integer_that_fits_its_type_is_read():
    assert qd.evaluate(qd.parse(requant("-128 : i8")), [0, 1, -1, 0]).tolist() == [0, -128, 127, 0]


def test_an_arith_constant_is_a_q_constant():
    module = qd.parse(constant("[1.5, 0xFF800000]", "2xf32", "arith.constant"))
    assert qd.evaluate(module).tolist() == [1.5, -np.inf]


def test_text_from_any_editor_is_read(tmp_path):
    source = function("q.neg %x").replace("%x: tensor<4xi8>", '%x: tensor<4xi8> {q.name = "größe"}')
    source = "// 量子化\n" + source.replace("@main", '@"größe"')
    path = tmp_path / "a prógram.MLIR"
    path.write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(qd.Error, match="input 'größe'"):
        qd.evaluate(qd.parse(qd.to_text(qd.load(path))), [1])
