"""The manual's code and commands run, its links lead somewhere, and its references are current."""

import re
import runpy
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir.registry import OPS, PROFILES
from qdialect.ir.rounding import ROUNDINGS
from qdialect.passes import PASSES
from qdialect.tools import qopt
from support.data import all_pairs
from support.manual import BLOCK, Reader, blocks, read, stand_ins

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]

RUN_ELSEWHERE = {
    "pip install": "test_installed.py",
    "make demo": "test_the_demo_shows_each_stage_and_checks_its_result",
    "@register_op": "test_each_op_of_the_architecture_page_takes_one_file",
    "@converts": "test_excerpts_are_those_of_their_files",
    "qopt examples/conv.mlir -p q-to-tosa": "passes/tosa/test_exporting.py",
    "mlir-opt-22 tosa.mlir --tosa-convert": "passes/tosa/test_exporting.py, given TOSA_TOOLS",
    "apt-get install gcc-arm": "models/test_microcontrollers.py",
    "python examples/generate_text.py": "models/test_decoder.py",
    "python examples/sentence_similarity.py": "tools/test_examples.py",
    "python examples/width_sweep.py": "tools/test_examples.py",
    "PYTHONPATH=tests python -m fuzz": "fuzz/, for a few cases",
}
"""How a block or a command starts, and the test that has what it needs."""

NOT_RUN = ("make test", "make bench", ".venv/bin/python benchmarks/", "def sqrt():", "QDIALECT_ALL")
"""These start the tests themselves, or the benchmarks."""


@pytest.fixture(scope="module")
def own_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with chdir(folder):
        return folder, stand_ins()


@pytest.fixture
def reader(own_files, tmp_path, capsys):
    """Works in a folder of its own. What it registers is taken back afterwards."""
    folder, names = own_files
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    with chdir(tmp_path), ExitStack() as registries:
        for registry in (OPS, PASSES, PROFILES, ROUNDINGS):
            registries.enter_context(patch.dict(registry))
        yield Reader(names, capsys, [*RUN_ELSEWHERE, *NOT_RUN])


def check_readme(reader):
    """Its Python example is the add and the recip of the sample."""
    a, b = all_pairs(np.int8, np.uint8)
    sample = qd.evaluate(qd.load("examples/sample.mlir"), a, b, a.astype(np.int32))
    np.testing.assert_array_equal(reader.names["run"](a, b), sample[0])


def check_tutorial(reader):
    assert "warning" not in reader.warnings  # The object needs no floating point.
    assert Path("classify.o").read_bytes().startswith(b"\x7fELF")
    assert "classify(" in Path("classify.h").read_text()


def check_extending(reader):
    module = qd.build(lambda x: qd.q.apply("my.softsign", x + x), qd.tensor([1], "float32"))
    assert qd.evaluate(module, [1.5]) == 0.75
    ends = qd.build(lambda x: qd.q.apply("my.extremes", x), qd.tensor([3], "int8"))
    assert qd.evaluate(ends, [4, -1, 2]) == (-1, 4)
    qd.save(module, "mine.mlir")
    assert qopt.main(["mine.mlir", "-p", "add-to-mul", "--check-passes"]) == 0
    assert "q.mul" in reader.capture.readouterr().out


AFTERWARDS = {"README": check_readme, "tutorial": check_tutorial, "extending": check_extending}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_says(page, reader):
    reader.follow(page)
    if page.stem in AFTERWARDS:
        AFTERWARDS[page.stem](reader)


EXCERPTS = [
    ("README.md", "mlir", "examples/sample.mlir"),
    ("docs/xdsl.md", "mlir", "tests/filecheck/xdsl_pattern.mlir"),
    ("docs/xdsl.md", "python", "examples/xdsl_pattern.py"),
    ("docs/control-flow.md", "mlir", "examples/running_total.mlir"),
    ("docs/architecture.md", "python", "qdialect/frontends/tflite/elementwise.py"),
]


@pytest.mark.parametrize(("page", "language", "path"), EXCERPTS)
def test_excerpts_are_those_of_their_files(page, language, path):
    assert any(code in read(ROOT / path) for code in blocks(ROOT / page, language))


def test_the_demo_shows_each_stage_and_checks_its_result(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    output = capsys.readouterr().out
    for part in ("q.dequantize", "after q-legalize", "vector<", "llvm.", "equal the evaluator's"):
        assert part in output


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


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)[#)]", read(README)))
    assert linked == {f"docs/{page.name}" for page in DOCS.glob("*.md")}
