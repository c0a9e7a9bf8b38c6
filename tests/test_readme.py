"""The README's example and `make demo` run as they are written."""

import re
import runpy
from pathlib import Path

import numpy as np

import qdialect as qd

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text()


def test_the_python_example_prints_what_it_says(capsys):
    code = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    assert len(code.splitlines()) < 10
    names = {}
    exec(code, names)
    assert capsys.readouterr().out.strip() == code.rsplit("# ", 1)[1].strip()

    # It is the add and the recip of the sample.
    a, b = (x.ravel() for x in np.meshgrid(np.arange(-128, 128), np.arange(256)))
    a, b = a.astype(np.int8), b.astype(np.uint8)
    sample = qd.evaluate(qd.load(ROOT / "examples/sample.mlir"), a, b, a.astype(np.int32))
    np.testing.assert_array_equal(names["run"](a, b), sample[0])


def test_every_page_of_the_docs_is_linked_and_exists():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)\)", README))
    assert linked == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def test_the_demo_shows_each_stage_and_checks_its_result(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    output = capsys.readouterr().out
    for part in ("q.dequantize", "after q-legalize", "vector<", "llvm.", "equal the evaluator's"):
        assert part in output
