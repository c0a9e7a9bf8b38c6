import sys
from pathlib import Path

import pytest

import qdialect.dialect  # noqa: F401
from qdialect.ir.registry import OPS
from qdialect.ir.rounding import ROUNDINGS
from qdialect.passes import PASSES
from qdialect.profiles.profile import PROFILES

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

SOFTSIGN = """!t = !quant.uniform<i8:f32, 0.03125>
func.func @main(%x: tensor<?x!t>) -> tensor<?x!t> {
  %y = my.softsign %x : (tensor<?x!t>) -> tensor<?x!t>
  func.return %y : tensor<?x!t>
}"""
HEAD = "import qdialect as qd\nfrom xdsl.passes import ModulePass\n"
OP = HEAD + "@qd.register_op\nclass Op(qd.ArithmeticOp):\n  name = 'my.softsign'\n"
PASS = HEAD + "@qd.register_pass\nclass Pass(ModulePass):\n"


@pytest.fixture(autouse=True)
def forget_extensions(monkeypatch, folder):
    monkeypatch.setattr(sys, "path", list(sys.path))
    registries = [(registry, set(registry)) for registry in (OPS, PASSES, PROFILES, ROUNDINGS)]
    Path("softsign.mlir").write_text(SOFTSIGN)
    yield
    for registry, known in registries:
        for name in registry.keys() - known:
            del registry[name]
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "").parent in (folder, EXAMPLES):
            del sys.modules[name]


def test_an_op_parses_prints_and_compiles_to_a_table(qopt, qrun):
    assert "my.softsign" in qopt("softsign.mlir").message
    load = "--load", str(EXAMPLES / "custom_op.py")
    text = qopt("softsign.mlir", *load).text
    assert qopt(*load, *load, stdin=text).text == text
    assert "q.table" in qopt("softsign.mlir", *load, "-p", "q-legalize,q-tabulate").text
    for profile in PROFILES:
        assert "check passed" in qrun("softsign.mlir", *load, "--check", "--profile", profile).text


def test_a_profile_and_its_rounding_compile(qopt, qrun):
    load = "--load", str(EXAMPLES / "hardware_rounding.py")
    network = str(EXAMPLES / "network.mlir"), "--profile", "npu16"
    legal = qopt(*network, "-p", "q-legalize", *load).text
    assert "#q.rounding<jam>" in legal
    assert qopt(*load, stdin=legal).text == legal
    assert "check passed" in qrun(*network, "--check", *load).text


def test_a_module_registers_a_pass_with_options(qopt):
    body = "  name = 'say'\n  word: str = 'a'\n  def apply(self, ctx, op): print(self.word)"
    Path("mine.py").write_text(PASS + body)
    assert qopt("sample.mlir", "--load", "mine", "-p", "say{word=hello}").text.startswith("hello")
    assert "say" in qopt("sample.mlir", "--load", "mine.py", "-p", "shout").message


def test_an_installed_package_needs_no_option(qopt, folder):
    Path("installed.py").write_text(HEAD + "qd.register_profile('chip', inherits='litert')")
    (info := Path("installed-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: installed\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qdialect.extensions]\nchip = installed\n")
    sys.path.append(str(folder))
    assert '"chip"' in qopt("sample.mlir", "--profile", "chip").text


def test_a_file_does_not_hide_a_module_of_its_name(qopt):
    Path("random.py").write_text(OP + "  def formula(self, x): return x")
    assert "my.softsign" in qopt("softsign.mlir", "--load", "random.py").text
    assert hasattr(sys.modules["random"], "shuffle")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\n1 / 0", "mine.py:2: ZeroDivisionError"),
        ("x = 1\ndef", "mine.py:2: SyntaxError"),
        (HEAD + "qd.register_profile('a', inherits='b')", "mine.py:3: profile a inherits from b"),
        (PASS + "  pass", "mine.py:3: Pass needs a name"),
        (PASS + "  name = 'q-fuse'", "already a pass"),
        (PASS + "  name = 'idle'", "needs a method apply"),
        (OP + "  def formula(self, x): return x.oops", "mine.py:6: AttributeError"),
        (OP, "needs a formula"),
        (OP + "  def evaluate(self, x): return x", "needs a formula"),
    ],
)
def test_a_mistake_is_one_message(qrun, source, expected):
    Path("mine.py").write_text(source)
    message = qrun("softsign.mlir", "--load", "mine.py", "--check").message
    assert expected in message
    assert message.count("\n") == 1


def test_a_missing_extension(qopt):
    assert "no such file" in qopt("--load", "absent.py").message
    assert "No module named 'absent'" in qopt("--load", "absent").message
    assert "--load" in qopt("--load").message


def test_a_recipe_for_no_op_stops_a_comparison(qdiff):
    profile = HEAD + "chip = qd.register_profile('chip', inherits='litert')\n"
    for name in ("q.conv2d", "convolution"):
        Path(file := f"{name[-4:]}.py").write_text(profile + f"chip.recipe({name!r})(print)")
        message = qdiff("add.tflite", "--load", file, "--against", "chip", "--random", "1").message
        assert "the nearest is q.conv" in message
        del PROFILES["chip"]


RULE = """from qdialect.passes.rules import Rule, apply_rules
class Mine(Rule):
  def rewrite(self, op, rewriter):
    return {}
"""


@pytest.mark.parametrize(
    ("rewrite", "apply", "expected"),
    [
        ("op.operands[0]", "apply_rules(op, [Mine()])", "the rule Mine must return a qd.Tensor"),
        ("qd.Tensor(op.operands[0]) + None", "apply_rules(op, [Mine()])", "mine.py:4)"),
        ("None", "apply_rules(op, [Mine])", "as in [MyRule()]"),
        ("None", "return op.clone()", "the pass mine must change the module in place"),
        ("None", "op.ops.first.body.block.last_op.erase(False); 1 / 0", "mine.py:10"),
        ("None", "op.ops.first.body.block.last_op.detach()", "(after the pass mine)"),
    ],
)
def test_a_wrong_pass_is_one_message(qopt, rewrite, apply, expected):
    body = f"  name = 'mine'\n  def apply(self, ctx, op): {apply}"
    Path("mine.py").write_text(RULE.format(rewrite) + PASS + body)
    message = qopt("sample.mlir", "--load", "mine.py", "-p", "mine").message
    assert expected in message
    assert message.count("\n") == 1


@pytest.mark.parametrize("mistake", ["1 / 0", "qd.Tensor(op.operands[0]) + None"])
def test_a_flag_shows_the_traceback(qopt, mistake):
    body = "  name = 'mine'\n  def apply(self, ctx, op): apply_rules(op, [Mine()])"
    Path("mine.py").write_text(RULE.format(mistake) + PASS + body)
    status, out, err = qopt("sample.mlir", "--load", "mine.py", "-p", "mine", "--traceback")
    assert (status, out) == (2, "")
    assert f'mine.py", line 4, in rewrite\n    return {mistake}\n' in err
    assert err.splitlines()[-1].startswith("error: ")


def test_the_flag_also_shows_where_loading_failed(qrun):
    Path("mine.py").write_text("def fail(): 1 / 0\nfail()")
    assert "line 2, in <module>" in qrun("sample.mlir", "--load", "mine.py", "--traceback").err
