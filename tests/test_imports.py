"""Each layer imports only the layers below it, and none imports a runtime that it is tested on."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import qdialect

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("qdialect", "passes", "lowering", "tools")

# A module belongs to the first layer whose name starts its own.
MAY_IMPORT = {
    "qdialect.tools": {
        "qdialect",
        "qdialect.api",
        "qdialect.frontends",
        "qdialect.passes",
        "qdialect.lowering",
        "qdialect.lowering.jit",
        "qdialect.proofs",
    },
    "qdialect.api": {
        "qdialect",
        "qdialect.exporters",
        "qdialect.frontends",
        "qdialect.passes",
        "qdialect.lowering",
        "qdialect.lowering.jit",
        "qdialect.proofs",
    },
    "qdialect.proofs": {
        "qdialect",
        "qdialect.passes",
        "qdialect.lowering",
        "qdialect.lowering.jit",
    },
    "qdialect.lowering.jit": {"qdialect", "qdialect.passes", "qdialect.lowering"},
    "qdialect.lowering": {"qdialect", "qdialect.passes"},
    "qdialect.exporters": {"qdialect", "qdialect.frontends", "qdialect.passes"},
    "qdialect.passes": {"qdialect"},
    "qdialect.frontends": {"qdialect"},
    "qdialect": set(),
}
THROUGH_THE_API = {
    f"qdialect.{name}" for name in {"__init__", *qdialect.__all__} - {"q", "control"}
}
PEERS = {"ai_edge_litert", "onnxruntime", "tflite_micro", "tract", "numba", "tensorflow"}
# From the root of a checkout these import too, as second copies of the modules.
BARE_FOLDERS = {"passes", "lowering", "tools"}


def sources(*folders):
    return sorted(str(p.relative_to(ROOT)) for f in folders for p in (ROOT / f).rglob("*.py"))


def module_name(path):
    parts = Path(path).with_suffix("").parts
    return ".".join(parts if parts[0] == "qdialect" else ("qdialect", *parts))


def layer_of(name):
    if name in THROUGH_THE_API:
        return "qdialect.api"
    return next((layer for layer in MAY_IMPORT if f"{name}.".startswith(f"{layer}.")), None)


def imports(source, module):
    """Every name that `source` imports, also inside functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.split(".")[: -node.level] if node.level else []
            base = [*package, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)


def import_graph(texts):
    """For each module, those that it names in an import or in `import_module("...")`."""

    def package(module):
        return module.removesuffix(".__init__")

    known = set(map(package, texts))

    def module_of(name):
        return name if name in known or not name else module_of(name.rpartition(".")[0])

    graph = {}
    for module, text in texts.items():
        names = [*imports(text, module), *re.findall(r'import_module\("([\w.]+)"', text)]
        graph[package(module)] = set(map(module_of, names)) - {"", package(module)}
    return graph


def test_the_product_has_no_import_cycle():
    graph = import_graph({module_name(p): (ROOT / p).read_text() for p in sources(*FOLDERS)})
    assert "qdialect.builder" in graph["qdialect.ops.base"]
    graphlib.TopologicalSorter(graph).prepare()  # Its error lists the modules of a cycle.


@pytest.mark.parametrize(
    "back",
    [
        "def f():\n from p import a",
        "if TYPE_CHECKING:\n from .a import A",
        'import_module("p.a")',
    ],
)
def test_a_lazy_cycle_is_seen(back):
    graph = import_graph({"p.__init__": "", "p.a": "import p.b", "p.b": back})
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


def violations(source, module):
    own = layer_of(module)
    return [
        name
        for name in imports(source, module)
        if name.split(".")[0] in PEERS | BARE_FOLDERS | {"support"}
        or layer_of(name) not in {None, own, *MAY_IMPORT[own]}
    ]


def test_the_product_keeps_to_its_layers():
    found = {p: violations((ROOT / p).read_text(), module_name(p)) for p in sources(*FOLDERS)}
    assert "lowering/jit/__init__.py" in found
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("qdialect.ir.types", "from qdialect import passes"),
        ("qdialect.ir.types", "from qdialect import compile"),
        ("qdialect.frontends.onnx", "def f():\n import qdialect.passes.quantize"),
        ("qdialect.passes.fuse", "from ..lowering import targets"),
        ("qdialect.lowering.llvm.codegen", "from qdialect.lowering import jit"),
        ("qdialect.tools.qrun", "import onnxruntime"),
        ("qdialect.tools.qrun", "import passes.quantize"),
    ],
)
def test_a_wrong_import_is_seen(module, source):
    assert violations(source, module)


def test_nothing_imports_a_folder_by_its_bare_name():
    for path in sources("tests", "examples", "benchmarks"):
        roots = {name.split(".")[0] for name in imports((ROOT / path).read_text(), "")}
        assert not roots & BARE_FOLDERS, path


def test_the_package_exports_what_the_api_does():
    from qdialect import api

    assert qdialect.__all__ == api.__all__
    assert all(getattr(qdialect, name) is getattr(api, name) for name in api.__all__)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import qdialect.tools.universe", {"qdialect.dialect", "llvmlite"}),
        (
            "from qdialect.tools import qopt;qopt.main(['examples/sample.mlir', '-o', os.devnull])",
            {"llvmlite", "onnx", "flatbuffers", "xdsl.dialects.vector"},
        ),
    ],
)
def test_slow_imports_wait_until_they_are_needed(statement, unwanted):
    script = f"import os, sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "qdialect" in loaded
    assert not unwanted & set(loaded)
