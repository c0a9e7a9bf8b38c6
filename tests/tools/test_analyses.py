import json
import re
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.passes.analysis.accumulators import accumulators
from qdialect.passes.analysis.cost import costs

NETWORK = str(Path(__file__).resolve().parents[2] / "examples" / "network.mlir")


def text_of(function, *types):
    return qd.to_text(qd.build(function, *types))


def test_cost_of_a_network(qopt):
    rows = list(costs(qd.load(NETWORK)))
    assert rows[0] == ("%2", "q.conv", 32 * 32 * 16 * 27, 0, 64 * 64 * 3, 32 * 32 * 16, 432 + 64)
    assert rows[2].multiply_adds == 32 * 32 * 32 * 9
    total = f"{sum(row.multiply_adds for row in rows):,}"
    for passes in ("", "q-legalize,q-fuse"):
        assert qopt(NETWORK, "--cost", "-p", passes).text.splitlines()[-1].split()[1] == total


def test_divisions_come_from_expansions(qopt):
    def divisions(*passes):
        shapes = "--shape", "a=10", "--shape", "b=10"
        return qopt("float.mlir", "--cost", *shapes, *passes).text.splitlines()[-1].split()[2]

    assert divisions() == divisions("-p", "q-legalize,q-fuse") == "30"
    assert divisions("-p", "q-quantize,q-tabulate") == "10"
    assert "--shape" in qopt("float.mlir", "--cost").message


@pytest.mark.parametrize("depth", [5, 20_000])
def test_the_accumulator_range_is_reached(depth):
    weights = np.random.default_rng(0).integers(-127, 128, (4, depth)).astype(np.int8)
    bias, grid = np.array([5, -900, 70, 0], np.int32), qd.quantized("int8", 0.5, 3)
    module = qd.build(
        lambda x: q.apply(
            "q.fully_connected", x, q.constant(weights, qd.quantized("int8", 0.25)), bias, to=grid
        ),
        qd.tensor([1, depth], grid),
    )
    worst = np.concatenate([np.where(weights > 0, 127, -128), np.where(weights > 0, -128, 127)])
    sums = (worst - 3) @ weights.T.astype(np.int64) + bias
    [found] = accumulators(module)
    assert (found.range.low, found.range.high) == (sums.min(), sums.max())


def test_accumulator_table(qopt):
    listed = re.findall(r"q\.\w+", qopt(NETWORK, "--accumulator-bits").text)
    assert listed == ["q.conv"] * 5 + ["q.average_pool", "q.fully_connected", "q.softmax"]
    assert list(accumulators(qd.load(NETWORK)))[-1].range.signed_bits == 24
    wraps = text_of(lambda x: q.reduce_sum(x, 0, to="int16"), qd.tensor([300], "int8"))
    row = qopt("--accumulator-bits", stdin=wraps).text.splitlines()[1]
    assert row.split()[2:] == ["-38,400", "38,100", "17", "int16", "(can", "wrap)"]
    assert "no integer sums" in qopt("float.mlir", "--accumulator-bits").text


def test_an_object_comes_with_its_header(qopt):
    assert qopt("add.tflite", "-t", "obj", "-o", "my-net.o").text == ""
    assert b"my_net" in Path("my-net.o").read_bytes()
    header = qopt("add.tflite", "-t", "header", "--name", "my_net").text
    assert "my_net(" in header
    assert Path("my-net.h").read_text() == header
    assert qopt("add.tflite", "-t", "obj", "-o", "a.o", "--header", "b.h").text == ""
    assert (Path("a.h").exists(), Path("b.h").exists()) == (False, True)
    assert "both" in qopt("add.tflite", "-t", "obj", "-o", "a.h").message
    assert "-t obj" in qopt("add.tflite", "--header", "a.h").message


def test_observed_sums_stand_beside_the_safe_ones(qopt):
    module = qd.build(lambda x: q.reduce_sum(x, 0, to="int16"), qd.tensor([300], "int8"))
    runs = np.int8([[127] * 300, [-1] * 300])
    [row] = qd.accumulators(module, runs)
    safe = {"least": -38_400, "greatest": 38_100, "bits": 17, "can_wrap": True, "dtype": "int16"}
    seen = {"observed_least": -300, "observed_greatest": 38_100, "observed_bits": 17}
    assert row == {"layer": "%0", "op": "q.reduce_sum"} | safe | seen
    assert qd.accumulators(module)[0]["observed_bits"] is None

    np.save("x.npy", runs)
    flags, source = ("--accumulator-bits", "--observe", "x.npy"), qd.to_text(module)
    assert qopt(*flags, stdin=source).text.split()[-3:] == ["-300", "38,100", "17"]
    printed = json.loads(qopt(*flags, "--cost", "--json", stdin=source).text)
    assert printed == {"costs": qd.costs(module), "accumulators": [row]}
    assert "--accumulator-bits" in qopt("--random", "1", stdin=source).message
    assert "--cost" in qopt("--json", stdin=source).message


def test_what_a_network_reaches_is_within_its_bounds(qopt):
    rows = json.loads(qopt(NETWORK, "--accumulator-bits", "--random", "2", "--json").text)
    for row in rows["accumulators"]:
        assert row["least"] <= row["observed_least"] <= row["observed_greatest"] <= row["greatest"]


def test_a_loop_costs_all_its_turns():
    def program(x):
        def turn(_, y):
            return q.requant(y @ q.constant(np.ones((3, 3), np.int8)), 1, 0, to="int8")

        return qd.control.for_loop(4, turn, x)

    module = qd.build(program, qd.tensor([2, 3], "int8"))
    assert sum(row["multiply_adds"] for row in qd.costs(module)) == 4 * 2 * 3 * 3
    [row] = qd.accumulators(module, [(np.ones((2, 3), np.int8),)])
    assert (row["observed_least"], row["observed_greatest"]) == (3, 81)
