"""`onnxruntime(vnni=false)` against ONNX Runtime on a real or emulated CPU without VNNI."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding
from numpy import int8, uint8

import qdialect as qd
from qdialect.tools import qdiff
from qdialect.tools.qdiff import runtime_process
from support.backends import check
from support.cross import require_tools
from support.data import random_codes
from support.onnx_writer import Graph
from support.runtimes import require_x86

PROFILE = "onnxruntime(vnni=false)"
INPUT, OUTPUT = (uint8, 0.02, 117), (uint8, 0.5, 128)


def matmul(graph, x, depth, columns=19, zero_point=0, weights=int8):
    w = graph.constant(random_codes(1, weights, (depth, columns)))
    left, right, result = (
        graph.parameters(*g) for g in (INPUT, (weights, 0.01, zero_point), OUTPUT)
    )
    return graph.node("QLinearMatMul", x, *left, w, *right, *result, output="y")


def conv(graph, x, channels, outputs, groups=1, weights=int8):
    w = graph.constant(random_codes(1, weights, (outputs, channels // groups, 3, 3)))
    left, right, result = (graph.parameters(*g) for g in (INPUT, (weights, 0.01, 0), OUTPUT))
    bias = graph.constant([-(2**31), *range(777, 777 * outputs, 777)], np.int32)
    return graph.node("QLinearConv", x, *left, w, *right, *result, bias, pads=[1] * 4, group=groups)


def matmul_integer(graph, x, depth):
    w = graph.constant(random_codes(1, int8, (depth, 19)))
    return graph.node("MatMulInteger", x, w, graph.constant(117, uint8), graph.constant(-3, int8))


def float_result(graph, x, depth):
    w = graph.dequantize(graph.constant(random_codes(1, int8, (depth, 19))), int8, 0.01)
    return graph.node("MatMul", graph.dequantize(x, *INPUT), w)


# Whether pairs saturate, the shape of the input, and the node with its arguments.
CASES = {
    "matmul": (True, (7, 64), matmul, 64),
    "odd depth and a zero point": (True, (7, 37), matmul, 37, 19, -5),
    "one row": (True, (1, 67), matmul, 67, 70),
    "unsigned weights": (False, (7, 64), matmul, 64, 19, 128, uint8),
    "conv": (True, (1, 8, 5, 6), conv, 8, 16),
    "conv of three channels": (True, (1, 3, 5, 6), conv, 3, 5),
    "a sum that only wraps": (False, (1, 8, 5, 6), conv, 8, 16, 1, uint8),
    "grouped conv": (True, (1, 4, 5, 6), conv, 4, 8, 4),
    "depthwise": (False, (1, 16, 5, 6), conv, 16, 16, 16),
    "MatMulInteger": (True, (7, 37), matmul_integer, 37),
    "float result": (True, (7, 37), float_result, 37),
}


def model_and_input(name):
    _, shape, node, *arguments = CASES[name]
    graph = Graph()
    model = graph.write(node(graph, graph.input("x", uint8, shape), *arguments))
    return model, random_codes(0, uint8, shape)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    require_x86("only x86 has pmaddubsw")
    features, emulator = binding.get_host_cpu_features(), []
    if not features["avx2"] or features["avxvnni"] or features["avx512f"]:
        require_tools("qemu-x86_64")
        emulator = ["qemu-x86_64", "-cpu", "Haswell"]
    exchange = tmp_path_factory.mktemp("pairs") / "exchange"
    exchange.write_bytes(pickle.dumps(list(map(model_and_input, CASES))))
    script = (
        "import pickle, runpy, sys; run = runpy.run_path(sys.argv[1])['run']\n"
        "cases = pickle.load(open(sys.argv[2], 'rb'))\n"
        "results = [run('onnxruntime', [model], [[x]])[0][0][0] for model, x in cases]\n"
        "pickle.dump(results, sys.stdout.buffer)"
    )
    command = [*emulator, sys.executable, "-c", script, runtime_process.__file__, exchange]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return dict(zip(CASES, pickle.loads(output)))


@pytest.mark.filterwarnings("ignore:.*stays in float")
@pytest.mark.parametrize("name", CASES)
def test_the_model_gives_the_runtimes_bits(recorded, model_file, name):
    model, x = model_and_input(name)
    path = model_file(model)
    backends = ["evaluator", "compiled"][: 1 + (name in ("matmul", "conv of three channels"))]
    check(qd.load(path, profile=PROFILE), [x], recorded[name], backends)
    exact = qd.evaluate(qd.load(path, profile="onnxruntime"), x)
    assert (exact != recorded[name]).any() == CASES[name][0]


def test_qdiff_names_the_cause(recorded, model_file, tmp_path, capsys):
    model, x = model_and_input("matmul")
    path, dump = str(model_file(model)), str(tmp_path / "dump.npz")

    def printed(*arguments):
        assert qdiff.main([path, "--profile", "onnxruntime", *arguments]) == 1
        return capsys.readouterr().out

    np.savez(dump, x=x, y=recorded["matmul"])
    text = printed("--against", dump)
    assert "without VNNI" in text and f"match the profile {PROFILE}" in text
    text = printed("--against", PROFILE, "--random", "1")
    assert f"Under {PROFILE} a sum saturates to 16 bits every 2 products" in text
    np.savez(dump, x=x, y=recorded["matmul"] ^ 1)
    assert "VNNI" not in printed("--against", dump)
