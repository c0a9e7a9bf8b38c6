"""Files that earlier versions wrote still open, and give the results that they gave then."""

import ctypes
import json
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import qdialect as qd
from qdialect.dialect import q_dialect
from qdialect.ir import dtypes, program, signature
from qdialect.tools import qdiff, qopt

STORED = Path(__file__).with_name("stored")


def each(*patterns):
    paths = sorted(path for pattern in patterns for path in STORED.glob(pattern))
    assert paths, patterns
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(STORED)) for p in paths])


def source_of(path):
    """The program that a file in a subfolder was made from."""
    return path.parents[1] / f"{path.name.partition('.')[0]}.mlir"


def recorded(path, role):
    with np.load(path.with_suffix(".npz")) as arrays:
        return [arrays[f"{role}{i}"] for i in range(sum(role in name for name in arrays))]


def assert_results(results, path):
    results = results if isinstance(results, tuple) else (results,)
    for got, wanted in zip(map(dtypes.widened, results), recorded(path, "output"), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert got.tobytes() == wanted.tobytes()


def assert_evaluates(module, path):
    infos = signature.inputs_of(program.entry_function(module))
    inputs = [x.astype(info.dtype) for x, info in zip(recorded(path, "input"), infos, strict=True)]
    assert_results(qd.evaluate(module, *inputs), path)


@each("*/*.mlir")
def test_a_program_gives_its_results(path):
    assert_evaluates(qd.load(path), path)


@each("*/saved-*.tflite", "*/saved-*.onnx")
def test_a_saved_model_gives_its_results(path):
    assert_evaluates(qd.load(path, profile=path.stem.removeprefix("saved-")), path)


@each("0.1/lowered/*.mlir")
def test_a_lowered_program_compiles_and_gives_its_results(path, capsys):
    assert qopt.main([str(path), "-t", "llvm", "--cpu", "generic"]) == 0
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    source = source_of(path)
    outputs = tuple(map(np.zeros_like, recorded(source, "output")))
    buffers = [*recorded(source, "input"), *outputs, np.zeros(4096, np.uint8)]
    with llvm.create_mcjit_compiler(llvm.parse_assembly(capsys.readouterr().out), machine) as jit:
        jit.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * len(buffers))
        address = jit.get_function_address("main")
        assert address
        assert prototype(address)(*(buffer.ctypes.data for buffer in buffers)) == 0
    assert_results(outputs, source)


@each("0.2/lowered/*.mlir")
def test_a_lowered_program_with_an_interface_runs(path):
    run = qd.compile(qd.load(path))
    assert_results(run(*recorded(source_of(path), "input")), source_of(path))


@each("*/tools/*.ranges.json")
@pytest.mark.filterwarnings("ignore:.*stays in float")
def test_ranges_quantize_their_program(path, capsys):
    assert qopt.main([str(source_of(path)), "-p", f'q-quantize{{ranges="{path}"}}']) == 0
    assert_evaluates(qd.parse(capsys.readouterr().out), path)


@each("*/tools/*.dump.npz")
def test_a_dump_equals_its_program(path, capsys):
    assert qdiff.main([str(source_of(path)), "--against", str(path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["layers"]
    assert (report["equal"], report["skipped"], report["unknown"]) == (True, 0, [])


def test_every_op_and_property_is_in_a_stored_file():
    found = {
        (op.name, name)
        for path in STORED.glob("*/*.mlir")
        for op in qd.load(path).walk()
        for name in (None, *op.properties)
    }
    wanted = {
        (op.name, name)
        for op in q_dialect().operations
        if op.__module__.startswith("qdialect.")
        for name in (None, *op.get_irdl_definition().properties)
    }
    # q.windows refuses any padding.
    assert wanted - found <= {("q.windows", "padding")}, "add a file with these to tests/stored/"
