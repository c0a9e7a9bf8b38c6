"""The `matrix` kernel: on AMX if this machine has it, and on any other as its ops' expansions."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from fuzz.layers import Layer

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.lowering.host import may_use_amx
from qdialect.lowering.llvm.codegen import to_assembly
from qdialect.lowering.targets import find_target, runnable_target
from qdialect.lowering.to_vector import to_vector
from support.backends import same_bits
from support.emulation import X86_TRIPLE
from support.products import codes_of, conv_sums

needs_amx = pytest.mark.skipif(not may_use_amx(), reason="this machine has no AMX")
CHOICE = f'qk-choose-kernels{{kernel=matrix cpu=cascadelake triple="{X86_TRIPLE}"}}'
# The input's shape, the weights' shape, and what is taken off the weights.
CASES = [
    ((1, 3, 19, 64), (64, 1, 1, 64), 0),
    ((2, 5, 7, 23), (37, 3, 3, 23), 0),
    ((1, 1, 33, 150), (131, 1, 1, 150), 0),
    ((1, 4, 6, 3), (5, 2, 3, 3), 0),
    ((1, 3, 17, 70), (20, 1, 1, 70), 31),
]


def layer(shape, weights_shape, offset):
    x = codes_of(0, shape, dtypes.U8)
    weights = codes_of(1, weights_shape, dtypes.I8).astype(np.int16) + offset
    module = qd.build(lambda x: q.conv(x.to("int16"), weights), qd.tensor(shape, "uint8"))
    layout = {"strides": [1, 1], "dilations": [1, 1], "padding": [0] * 4, "groups": 1}
    return module, x, conv_sums(x.astype(int), weights, **layout).astype(np.int32)


@pytest.mark.parametrize("case", CASES)
def test_any_cpu_runs_the_expansion(case):
    module, x, expected = layer(*case)
    same_bits(qd.compile(qd.run_passes(module, CHOICE), cpu="generic")(x), expected)


@needs_amx
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_on_amx(case, threads):
    module, x, expected = layer(*case)
    chosen = qd.run_passes(module, CHOICE)
    assert "tdpbusd" in to_assembly(chosen.clone(), runnable_target("host"))
    same_bits(qd.compile(chosen, threads=threads)(x), expected)


@needs_amx
def test_an_open_number_of_rows():
    weights = codes_of(1, (200, 70), dtypes.I8)
    module = qd.build(lambda x: q.matmul(x, weights), qd.tensor([None, 200], "uint8"))
    assert "tdpbusd" in to_assembly(module.clone(), runnable_target("host"))
    run = qd.compile(module)
    for rows in (0, 1, 5, 15, 16, 17, 50):
        x = codes_of(rows, (rows, 200), dtypes.U8)
        same_bits(run(x), x.astype(np.int32) @ weights)


@needs_amx
@pytest.mark.filterwarnings("ignore")
def test_random_layers():
    products = (layer for layer in map(Layer, range(60)) if layer.kind in ("conv", "pointwise"))
    for layer in products:
        module = qd.build(layer.build, *[type := layer.input_type()] * 2)
        inputs = [codes_of(n, type.get_shape(), np.dtype(layer.storage)) for n in (1, 2)]
        same_bits(qd.compile(module)(*inputs), qd.evaluate(module, *inputs))


@needs_amx
def test_cached_code_runs_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.setenv("QDIALECT_CACHE", str(tmp_path / "cache"))
    module, x, _ = layer((1, 8, 16, 64), (64, 1, 1, 64), 0)
    qd.save(module, path := tmp_path / "layer.mlir")
    call = f"qd.compile(qd.load({str(path)!r}))(np.ones({x.shape}, 'u1')).sum()"
    command = [sys.executable, "-c", f"import numpy as np, qdialect as qd; print({call})"]
    printed = [int(subprocess.check_output(command)) for _ in range(2)]
    assert printed == [qd.evaluate(module, np.ones_like(x)).sum()] * 2


@pytest.mark.parametrize("cpu", ["host", "sapphirerapids"])
def test_code_for_another_program_asks_nothing_of_the_system(cpu):
    module, _, _ = layer((1, 8, 16, 64), (64, 1, 1, 64), 0)
    assert "tmm" not in to_assembly(module, find_target(cpu, X86_TRIPLE))


@pytest.mark.parametrize("options", ["tile=17,1", "tile=4,3", "lanes=8"])
def test_a_tile_must_fit_the_unit(options):
    module, _, _ = layer(*CASES[0])
    with pytest.raises(qd.Error, match="up to 16 pixels by 1, 2 or 4 vectors of 16 lanes"):
        qd.run_passes(module, CHOICE.replace("}", f" {options}}}"))


def test_its_vector_code_prints_and_parses():
    module, x, expected = layer(*CASES[1])
    lowered = qd.run_passes(module, CHOICE)
    granted = replace(find_target("cascadelake", X86_TRIPLE), granted=frozenset(["amx"]))
    to_vector(lowered, granted)
    text = qd.to_text(lowered)
    assert "qv.matrix_dot" in text
    for cpu in ("generic", "host"):
        same_bits(qd.compile(qd.parse(text), cpu=cpu)(x), expected)
