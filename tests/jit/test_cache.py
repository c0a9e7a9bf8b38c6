"""The disk cache: what hits, what misses, and what it survives."""

import os
import time

import numpy as np
import pytest

import qdialect as qd
from qdialect import api, q
from qdialect.ir import program
from qdialect.ir.attributes import ProfileAttr, RoundingAttr
from qdialect.ir.rounding import ROUNDINGS
from qdialect.lowering.jit import compiler, loader
from qdialect.lowering.jit.binary import Binary
from qdialect.lowering.jit.cache import fingerprint
from qdialect.lowering.jit.cache import lookup as cache
from qdialect.lowering.jit.cache.store import Store, user_store
from qdialect.lowering.vector import constant_pool as constants
from qdialect.profiles.profile import PROFILES, Profile

X = np.arange(5, dtype=np.int8)


def adding(constant=1, scale=0.5, size=5):
    grid = qd.quantized("int8", scale)
    addend = np.full(1, constant, np.int8)
    return qd.build(
        lambda x, y: (x + q.constant(addend), y + y),
        qd.tensor([size], "int8"),
        qd.tensor([size], grid),
    )


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Turns the cache on, and lists the binaries that had to be compiled."""
    made, real = [], compiler.compile_binary
    monkeypatch.setenv("QDIALECT_CACHE", str(tmp_path))
    monkeypatch.setattr(api, "_IMPORTED", time.time() + 3600)
    monkeypatch.setattr(compiler, "compile_binary", lambda *a: made.append(real(*a)) or made[-1])
    return made


@pytest.mark.parametrize(("size", "threads"), [(5, 1), (None, 2)])
def test_a_hit_runs_without_compiling(compiles, size, threads):
    for _ in range(2):
        results = qd.compile(adding(size=size), threads=threads)(X, X)
        np.testing.assert_array_equal(results, qd.evaluate(adding(), X, X))
    (binary,) = compiles
    assert Binary.from_bytes(binary.to_bytes()) == binary


def test_any_difference_misses(compiles, monkeypatch):
    for module in (adding(), adding(constant=2), adding(scale=0.25), adding(size=6)):
        qd.compile(module)
    for options in ({"threads": 2}, {"cpu": "generic"}, {"cache": False}):
        qd.compile(adding(), **options)
    monkeypatch.setattr(fingerprint, "toolchain", lambda: "another")
    qd.compile(adding())
    assert len(compiles) == 8


def test_sources_edited_since_the_import_bypass_it(compiles, tmp_path):
    cache.binary_for(adding(), "host", 0, since=0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:99] + d[:98:-1]])
def test_a_damaged_entry_is_replaced(compiles, tmp_path, damage):
    qd.compile(adding())
    for entry in tmp_path.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(qd.compile(adding())(X, X)[0], X + 1)
    assert len(compiles) == 2


def test_an_unusable_folder_is_no_error(compiles, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QDIALECT_CACHE", str(tmp_path / "file" / "cache"))
    np.testing.assert_array_equal(qd.compile(adding())(X, X)[0], X + 1)


@pytest.mark.parametrize("kind", ["rounding", "profile", "recipe", "op"])
def test_a_users_code_has_no_fingerprint(monkeypatch, kind):
    function = program.entry_function(adding())
    op = function.body.block.first_op
    assert fingerprint.fingerprint(function)
    if kind == "rounding":
        monkeypatch.setitem(ROUNDINGS, "mine", lambda product, shift: product)
        op.attributes["rounding"] = RoundingAttr("mine")
    elif kind == "profile":
        monkeypatch.setitem(PROFILES, "mine", Profile("mine", "onnx"))
        op.attributes["profile"] = ProfileAttr("mine")
    elif kind == "recipe":
        monkeypatch.setitem(PROFILES["onnx"].recipes, "q.add", lambda *_, out: None)
    else:
        monkeypatch.setattr(type(op), "__module__", __name__)
    assert fingerprint.fingerprint(function) is None


def test_the_least_recently_used_entry_goes(tmp_path):
    store = Store(tmp_path, most_bytes=300)
    (tmp_path / "notes").write_bytes(bytes(1000))
    for moment, key in enumerate("ab"):
        store.write({key: bytes(100)})
        os.utime(next(tmp_path.glob(f"{key}.*")), (moment, moment))
    store.read("a")
    store.write({"c": bytes(100)})
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c", "notes"]


def test_the_environment_chooses_the_folder(monkeypatch, tmp_path):
    assert user_store() is None
    monkeypatch.delenv("QDIALECT_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert user_store().folder == tmp_path / "qdialect"


def test_the_loader_aligns_as_the_compiler_assumes():
    assert loader.ALIGNMENT == constants.ALIGNMENT
