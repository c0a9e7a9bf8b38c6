"""The manual's code and commands run, its links lead somewhere, and its references are current."""

import itertools
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import qdialect as qd
from qdialect.passes import PASSES
from qdialect.tools import qdiff, qopt, qrun

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
TOOLS = {"qopt": qopt, "qrun": qrun, "qdiff": qdiff}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(read(page)) if kind == language]


def commands(code):
    return code.replace("\\\n", " ").splitlines()


def run(command):
    """Runs a tool's part of a command, which must succeed unless its comment gives a status."""
    tool, *arguments = shlex.split(command.partition(" | ")[0], comments=True)
    stated = re.search(r"# exit status (\d)", command)
    assert TOOLS[tool].main(arguments) == (int(stated[1]) if stated else 0), command


EXAMPLE_COMMANDS = [
    command
    for page in PAGES
    for code in blocks(page, "sh")
    for command in commands(code)
    if re.match(rf"({'|'.join(TOOLS)}) examples/", command)
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def follow(page, capsys):
    """Runs a page's blocks in order. A comment after a `print` says what it must print."""
    names = {}
    for language, code in BLOCK.findall(read(page)):
        capsys.readouterr()
        if language == "sh":
            for command in commands(code):
                run(command)
        elif language == "mlir":
            qd.parse(code)
        else:
            exec(code, names)
            if stated := re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE):
                assert capsys.readouterr().out.splitlines() == stated


def test_the_page_on_control_flow_prints_what_it_says(capsys):
    follow(DOCS / "control-flow.md", capsys)


def test_the_page_on_xdsl_prints_what_it_says(folder, capsys):
    page = DOCS / "xdsl.md"
    with patch.dict(PASSES):
        follow(page, capsys)
    assert read(ROOT / "tests/filecheck/xdsl_pattern.mlir") in blocks(page, "mlir")
    pattern = read(ROOT / "examples/xdsl_pattern.py")
    assert any(map(pattern.endswith, blocks(page, "python")))


def test_each_op_of_the_architecture_page_takes_one_file(tmp_path):
    shutil.copytree(
        ROOT / "qdialect", tmp_path / "qdialect", ignore=shutil.ignore_patterns("*.pyc")
    )
    added = [code for code in blocks(DOCS / "architecture.md", "python") if "@register_op" in code]
    names = {"activations": '"SoftsignOp", "softsign",', "normalization": '"CenterOp", "center",'}
    for (family, exported), code in zip(names.items(), added, strict=True):
        module = tmp_path / f"qdialect/ops/{family}.py"
        module.write_text(read(module).replace("__all__ = [", f"__all__ = [{exported}") + code)
    script = """if True:
        import numpy as np, qdialect as qd
        from qdialect import q
        from qdialect.ops import CenterOp, SoftsignOp

        def body(x):
            return q.transpose(q.softsign(q.center(q.transpose(x, [1, 0, 2]), 0)), [1, 0, 2])

        module = qd.parse(qd.to_text(qd.build(body, qd.tensor([None, 2, 3], "float32"))))
        assert "q.transpose" not in qd.to_text(qd.run_passes(module, "q-declutter"))
        x = np.float32([[[1, 0, 7], [3, 6, 7]]])
        expected = np.float32([[[-0.5, -0.75, 0], [0.5, 0.75, 0]]])
        assert np.array_equal(qd.compile(module, cache=False)(x), expected)
        quantized = qd.quantize(module, [(x,)], protect=False)
        assert all(op.is_quantized for op in quantized.walk() if type(op) in (CenterOp, SoftsignOp))
        assert np.allclose(qd.compile(quantized, cache=False)(x), expected, atol=0.05)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_stages_of_the_convolution_are_real(folder, capsys):
    """Each excerpt has lines of its command's output, in order. Only numbered names may differ."""
    found = BLOCK.findall(read(DOCS / "architecture.md"))
    pairs = [(a[1], b[1]) for a, b in itertools.pairwise(found) if (a[0], b[0]) == ("sh", "mlir")]
    assert len(pairs) >= 6
    for command, excerpt in pairs:
        run(command)
        printed = iter(re.sub(r"%\d+", "%", capsys.readouterr().out).splitlines())
        for line in re.sub(r"%\d+", "%", excerpt).splitlines():
            pattern = ".*".join(map(re.escape, line.strip().split("...")))
            assert pattern == ".*" or any(re.fullmatch(pattern, p.strip()) for p in printed), line


def test_the_tutorial_runs_and_prints_what_it_says(folder, capsys):
    follow(DOCS / "tutorial.md", capsys)
    assert "warning" not in capsys.readouterr().err  # The object needs no floating point.
    assert (folder / "classify.o").read_bytes().startswith(b"\x7fELF")
    assert "classify(" in (folder / "classify.h").read_text()


@pytest.mark.parametrize("command", EXAMPLE_COMMANDS, ids=lambda c: c.partition("#")[0].strip())
def test_a_command_on_an_example_succeeds(command, folder):
    run(command)


def test_the_extensions_work_together(folder):
    # In another process, since what they register cannot be taken back.
    (folder / "mine.py").write_text("\n".join(blocks(DOCS / "extending.md", "python")))
    script = """if True:
        import numpy as np, qdialect as qd, mine
        from qdialect.tools import qopt
        module = qd.build(lambda x: qd.q.apply("my.softsign", x + x), qd.tensor([1], "float32"))
        assert qd.evaluate(module, [1.5]) == 0.75
        ends = qd.build(lambda x: qd.q.apply("my.extremes", x), qd.tensor([3], "int8"))
        assert qd.evaluate(ends, [4, -1, 2]) == (-1, 4)
        open("mine.mlir", "w").write(qd.to_text(module))
        assert qopt.main(["mine.mlir", "-p", "add-to-mul", "--check-passes"]) == 0
        network = qd.load("examples/network.mlir", profile="npu16")
        assert qd.evaluate(network, np.ones((1, 64, 64, 3), np.int8)).shape == (1, 10)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "q.mul" in done.stdout


def test_the_program_that_opens_the_language_page_runs():
    module = qd.parse(blocks(DOCS / "language.md", "mlir")[0])
    assert qd.evaluate(module, [-1], [1]).tolist() == [3]


def test_the_references_are_current():
    for name, text in runpy.run_path(str(DOCS / "reference.py"))["pages"]().items():
        assert read(DOCS / name) == text, "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    prose = BLOCK.sub("", read(page))
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose)
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    folders = "qdialect|passes|lowering|tools|tests|examples|benchmarks"
    for path in re.findall(rf"(?<![\w/])(?:{folders})/[\w/.]*[\w/]", prose):
        assert (ROOT / path).exists() or "my_name" in path, path
