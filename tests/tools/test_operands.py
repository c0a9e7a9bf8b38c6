"""A test bench can compute each layer from the dumped operands alone."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.data import data_path

CONV = str(Path(__file__).resolve().parents[2] / "examples" / "conv.mlir")


def read_bench(folder):
    """Each layer's kind and operands, from the hex files."""
    arrays = {}
    for entry in json.loads(Path(folder, "index.json").read_text()):
        data = bytes.fromhex(Path(folder, entry["file"]).read_text())
        array = np.frombuffer(data, np.dtype(entry["dtype"]).newbyteorder(">"))
        wide = np.float32 if array.dtype.kind == "f" else np.int64
        arrays[entry["file"]] = array.astype(wide).reshape(entry["shape"])
    return [
        (layer["kind"], {role: arrays.get(file, file) for role, file in layer["operands"].items()})
        for layer in json.loads(Path(folder, "layers.json").read_text())
    ]


def convolve(given):
    x, w = (given[role] - given[f"{role}_zero_point"].flat[0] for role in ("input", "weights"))
    top, left, bottom, right = given["padding"]
    x = np.pad(x[:, 0], [(0, 0), (top, bottom), (left, right), (0, 0)])
    (down, across), groups = given["strides"], int(given["groups"])
    rows, columns = (x.shape[1] - w.shape[1]) // down + 1, (x.shape[2] - w.shape[2]) // across + 1
    total = np.zeros((len(x), rows, columns, len(w)), np.int64) + given["bias"]
    for i, j in np.ndindex(w.shape[1:3]):
        patch = x[:, i::down, j::across][:, :rows, :columns].reshape(*total.shape[:3], groups, -1)
        taps = w[:, i, j].reshape(groups, -1, w.shape[3])
        total += np.einsum("nhwgc,goc->nhwgo", patch, taps).reshape(total.shape)
    return total[:, None]


def round_twice(x, given, suffix=""):
    assert given[f"rounding{suffix}"] == "double"
    high, rest = (x * given[f"multiplier{suffix}"] + 2**30) >> 31, given[f"shift{suffix}"] - 31
    return np.sign(high) * ((abs(high) + (1 << rest >> 1)) >> rest)


def assert_output(steps, given):
    codes = (steps + given["output_zero_point"]).clip(given["low"], given["high"])
    np.testing.assert_array_equal(codes, given["output"])


def test_the_layers_of_a_network(qrun):
    model = str(data_path("models/pretrainedResnet_quant.tflite"))
    assert qrun(model, "--random", "2", "--all-sets", "--operands", "--dump-hex", "b").text
    layers = read_bench("b")
    assert [kind for kind, _ in layers].count("CONV_2D") == 9
    for kind, given in layers:
        if kind == "CONV_2D":
            np.testing.assert_array_equal(convolve(given), given["accumulator"])
            assert_output(round_twice(given["accumulator"], given), given)
        if kind == "ADD":
            a, b = (round_twice(given[f"unscaled{n}"], given, n) for n in "12")
            assert (
                given["unscaled2"] == (given["input2"] - given["input2_zero_point"]) << 20
            ).all()
            assert_output(round_twice(a + b, given), given)
        if kind == "AVERAGE_POOL_2D":
            assert given["window"].tolist() == [8, 8]
            assert (given["accumulator"].ravel() == given["input"].sum((2, 3)).ravel()).all()


@pytest.mark.parametrize("profile", ["litert", "xnnpack"])
def test_a_dump_with_operands_is_still_a_dump(qrun, qdiff, profile):
    arguments = CONV, "--profile", profile, "--random", "3", "--all-sets", "--operands"
    for _ in range(2):
        assert qrun(*arguments, "--dump-hex", "b", "--dump", "d.npz").text
    given = next(given for kind, given in read_bench("b") if kind == "q.conv")
    assert len(given["output"]) == 3
    if profile == "xnnpack":
        assert given["rounding"] == "half_even"
        assert_output(np.rint(given["accumulator"].astype(np.float32) * given["ratio"]), given)
    report = json.loads(qdiff(CONV, "--profile", profile, "--against", "d.npz", "--json").text)
    assert (report["inputs"], report["unknown"]) == (3, [])
    assert "--dump" in qrun(*arguments).message


def test_one_layer_is_dumped_with_its_real_inputs(qrun):
    arguments = CONV.replace("conv.mlir", "network.mlir"), "--random", "1", "--operands"
    qrun(*arguments, "--dump-hex", "all")
    whole = json.loads(Path("all/layers.json").read_text())[2]
    qrun(*arguments, "--layer", str(whole["operator"]), "--dump-hex", "one")
    [alone] = json.loads(Path("one/layers.json").read_text())
    assert alone["operands"]["weights"].endswith(f"_op{whole['operator']}_weights.hex")
    for role in ("input", "weights", "output"):
        ours, theirs = Path("one", alone["operands"][role]), Path("all", whole["operands"][role])
        assert ours.read_text() == theirs.read_text()
    assert "no layer 99" in qrun(*arguments, "--layer", "99", "--dump-hex", "one").message
