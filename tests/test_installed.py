"""The wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["qdialect", "passes", "lowering", "tools"]


@pytest.mark.parametrize("has_links", [True, False])
def test_the_wheel_runs_among_a_users_modules_of_the_same_names(tmp_path, has_links):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    # A copy, since setuptools builds in place and would pack what earlier builds left there.
    for name in SOURCES:
        left_out = shutil.ignore_patterns("__pycache__", *(() if has_links else SOURCES))
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=left_out)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--no-deps", "--no-compile", "--target", site, source], check=True)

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
    sample = ROOT / "examples" / "sample.mlir"
    assert "check passed" in run(site / "bin" / "qrun", sample, "--check")
