"""The package, installed away from the checkout and used without its extras."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import onnx_writer, tflite_writer
from support.cross import require_tools

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["qdialect", "passes", "lowering", "tools"]

WITHOUT_EXTRAS = """
import sys

extras = "z3 PIL ai_edge_litert onnxruntime tflite_micro tract numba distributed matplotlib pytest"
sys.modules.update(dict.fromkeys(extras.split()))
sys.stderr = sys.stdout

import qdialect as qd
from qdialect.tools import qdiff, qopt, qrun

for file in ("conv.mlir", "add.tflite", "add.onnx"):
    assert qopt.main([file, "-t", "obj", "-o", "code.o"]) == 0
    assert qrun.main([file, "--check"]) == 0
    assert qdiff.main([file, "--profile", "litert", "--against", "litert", "--random", "1"]) == 0
assert qrun.main(["conv.mlir", "photo.jpg"]) == 2
assert qdiff.main(["add.onnx", "--runtime", "onnxruntime", "--random", "1"]) == 2
words = [qd.tensor([1], "int32")] * 2
print(qd.equivalent(qd.build(lambda a, b: a + b, *words), qd.build(lambda a, b: a - -b, *words)))
"""


def as_git_url(folder):
    require_tools("git")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the sources"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("has_links", [True, False], ids=["from git", "from a copy without links"])
def test_the_wheel_runs_among_a_users_modules_of_the_same_names(tmp_path, has_links):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    # A copy, since setuptools builds in place and would pack what earlier builds left there.
    for name in SOURCES:
        left_out = shutil.ignore_patterns("__pycache__", *(() if has_links else SOURCES))
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=left_out)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    origin = as_git_url(source) if has_links else source
    subprocess.run([*pip, "--no-deps", "--no-compile", "--target", site, origin], check=True)

    def modules(folder):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*.py")}

    wanted = {name.removeprefix("qdialect/") for name in modules(source) if name[:6] != "build/"}
    assert modules(site) == {f"qdialect/{name}" for name in wanted}
    assert (site / "qdialect" / "py.typed").exists()

    (work / "tools").mkdir(parents=True)
    for name in ("passes.py", "tools/__init__.py"):
        (work / name).write_text("raise SystemExit('the wrong module')")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [work, site]))}

    def run(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=work, env=env, text=True)

    assert run("-c", "import qdialect.tools as t; print(t.__file__)").startswith(str(site))
    if not has_links:
        assert "check passed" in run(site / "bin/qrun", ROOT / "examples/sample.mlir", "--check")
        return
    grid = ("int8", 0.5, 1)
    tensors = [tflite_writer.Tensor([2, 3], *grid, name=name) for name in "aby"]
    (work / "add.tflite").write_bytes(tflite_writer.binary("ADD", *tensors))
    (work / "add.onnx").write_bytes(onnx_writer.sandwich("Add", [grid, grid], grid, [2, 3]))
    (work / "photo.jpg").write_bytes(b"\xff\xd8\xff")
    shutil.copy(ROOT / "examples/conv.mlir", work)
    printed = run("-c", WITHOUT_EXTRAS)
    for extra in ("images", "peers", "proofs"):
        assert f"qdialect[{extra}]" in printed
