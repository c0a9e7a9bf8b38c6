"""Post-training quantization of small programs."""

import contextlib
import io
import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.passes.quantize import QuantizePass
from qdialect.passes.quantize.calibration.histogram import Histogram
from qdialect.tools import qopt, qrun
from support.post_training import NETWORK, SETS, floats, grid, network, normal, ops, snr


@pytest.mark.sampled(6)
@pytest.mark.parametrize(
    "profile", ["onnx", "onnxruntime", "litert", "tflite-micro", "xnnpack", "tract"]
)
@pytest.mark.parametrize("bits", [8, 16])
def test_every_profile_is_close_to_the_floats(profile, bits):
    module = qd.quantize(NETWORK, SETS, profile=profile, activation_bits=bits)
    assert snr(module) > 23
    assert len(ops(module, "q.dequantize")) == 4
    assert {op.profile.data for op in ops(module, "q.conv")} == {profile}


@pytest.mark.parametrize("options", [{}, {"activation_bits": 16}, {"weight_bits": 4}])
def test_the_result_prints_parses_and_compiles(options):
    before = qd.to_text(NETWORK)
    module = qd.parse(qd.to_text(qd.quantize(NETWORK, SETS, **options)))
    for got, wanted in zip(qd.compile(module)(*SETS[0]), qd.evaluate(module, *SETS[0])):
        np.testing.assert_array_equal(got, wanted)
    assert qd.to_text(NETWORK) == before


def test_more_bits_and_more_scales_give_less_noise():
    choices = [{"weight_bits": 4}, {}, {"activation_bits": 16}]
    low, middle, high = (snr(qd.quantize(NETWORK, SETS, **options)) for options in choices)
    assert 8 < low < middle < high
    for per_channel, shape in ((True, (4,)), (False, ())):
        conv = ops(qd.quantize(NETWORK, SETS, per_channel=per_channel), "q.conv")[0]
        assert grid(conv.operands[1]).shape == shape


def test_grids_are_shared_or_fixed_where_kernels_need_it():
    module = qd.quantize(NETWORK, SETS, profile="litert")
    for name in ("q.clamp", "q.max_pool", "q.average_pool", "q.reshape", "q.pad"):
        assert all(grid(op.operands[0]) == grid(op.result) for op in ops(module, name))
    assert grid(ops(module, "q.conv")[0].result).zero_points == (-128,)
    for name in ("q.softmax", "q.sigmoid"):
        assert grid(ops(module, name)[0].result) == qd.quantized("int8", 1 / 256, -128).data


@pytest.mark.parametrize(
    ("chosen", "quantized"),
    [("q.conv", [False, False]), (["conv"], [False, False]), ([0], [False, True])],
)
def test_chosen_ops_stay_in_float(chosen, quantized):
    module = qd.quantize(NETWORK, SETS, keep_float=chosen)
    assert [op.is_quantized for op in ops(module, "q.conv")] == quantized
    assert snr(module) > 23


def test_the_boundary_can_be_quantized():
    module = qd.quantize(NETWORK, SETS, input_type="quantized_int8", output_type="quantized_int8")
    assert not ops(module, "q.dequantize")
    assert qd.evaluate(module, np.zeros((2, 4, 4, 2), np.int8))[0].dtype == np.int8


def test_the_report_has_the_noise_that_the_result_has():
    original, reports = floats(lambda x: network(x)[-1], [2, 4, 4, 2]), []
    module = qd.quantize(original, SETS[:1], report=reports.append)
    (report,) = reports
    assert list(report.values())[-1] == pytest.approx(snr(module, original), abs=0.01)
    assert min(report.values()) > 23
    assert len(str(report).splitlines()) == len(report) + 1


def test_methods_differ_in_what_they_clip():
    values = normal(0, 1_000_000)
    seen = Histogram.of(values)
    assert (seen.low, seen.high) == (values.min(), values.max()) == seen.percentile(100)
    assert seen.percentile(99) == pytest.approx(np.percentile(values, [1, 99]), rel=0.01)

    def error(low, high):
        step = (high - low) / 255
        return np.mean((np.rint(values.clip(low, high) / step) * step - values) ** 2)

    best = error(*seen.least_error(255, symmetric=False))
    assert best < 0.9 * min(error(seen.low, seen.high), error(*seen.percentile(99.9)))


@pytest.mark.parametrize("method", ["minmax", "percentile", "least-error"])
def test_order_and_grouping_change_nothing(method):
    module = floats(lambda x: q.exp(x) + x, [None])
    x = normal(0, 3000)
    wanted = qd.to_text(qd.quantize(module, [(x,)], method=method))
    parts = [(part,) for part in np.split(x, [0, 7, 1000])[::-1]]
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            got = qd.quantize(module, iter(parts), method=method, executor=executor)
            assert qd.to_text(got) == wanted


def test_sets_may_be_given_by_name():
    module, a, b = floats(lambda a, b: a - b, [8], [8]), normal(0, 8), 3 * normal(1, 8)
    by_name = qd.quantize(module, [{"b": b, "label": 7, "a": a}])
    assert qd.to_text(by_name) == qd.to_text(qd.quantize(module, [(a, b)]))


def test_calibration_runs_in_other_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        module = qd.quantize(NETWORK, SETS, executor=pool)
    assert qd.to_text(module) == qd.to_text(qd.quantize(NETWORK, SETS))


@pytest.mark.parametrize("method", ["minmax", "percentile", "least-error"])
@pytest.mark.parametrize("value", [0, 3.5, -2])
def test_constant_tensors_survive(value, method):
    x = np.full((2, 3), value, np.float32)
    module = qd.quantize(floats(lambda x: x + x, x.shape), [(x,)], method=method)
    assert grid(ops(module, "q.add")[0].result).scales[0] > 0
    np.testing.assert_allclose(qd.evaluate(module, x), x + x, rtol=1e-6)


@pytest.mark.parametrize("profile", ["onnx", "litert"])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("weight", [127 * 2.0**-30, 1e-35, 0])
def test_a_bias_survives_tiny_weights(weight, bits, profile):
    weights, bias = np.full((2, 1), weight, np.float32), np.float32([2, 255 / 32])
    original = floats(lambda x: q.fully_connected(x, weights, bias), [1, 1])
    sets = [(np.float32([[255 / 16]]),)]
    module = qd.quantize(original, sets, profile=profile, activation_bits=bits)
    got = qd.evaluate(module, np.zeros((1, 1), np.float32))
    np.testing.assert_allclose(got[0], bias, rtol=1e-6 if bits == 8 else 2e-4)


def test_a_sandwich_keeps_a_bias_past_int32():
    def layer(x):
        weights = q.dequantize(q.constant([[1]], qd.quantized("int8", 2.0**-30)))
        total = q.fully_connected(q.dequantize(x), weights, np.float32([2]))
        return q.quantize(total, qd.quantized("int8", 2.0**-5))

    module = qd.build(layer, qd.tensor([1, 1], qd.quantized("int8", 2.0**-4)))
    QuantizePass().apply(None, module)
    assert ops(module, "q.fully_connected")[0].is_quantized
    assert qd.evaluate(module, [[0]]) == qd.compile(module)(np.int8([[0]])) == 64


@pytest.mark.parametrize(
    ("calibration", "options", "message"),
    [
        ([], {}, "calibration is empty"),
        (None, {}, "must be a list"),
        ({"x": [1.0, 2.0]}, {}, "must be a list"),
        ([{"y": [1.0, 2.0]}], {}, "set 0: no array named 'x'; it has 'y'"),
        ([([1.0, 2.0],), ([1.0, np.nan],)], {}, "set 1: input 'x' holds NaN or infinity"),
        ([([1.0, np.inf],)], {}, "NaN or infinity"),
        ([([1.0, -1.0],)], {}, "'%0' holds NaN"),
        ([([1.0],)], {}, r"set 0: input 'x' must have shape \[2\]"),
        ([([1.0, 2.0],)], {"method": "best"}, "best"),
        ([([1.0, 2.0],)], {"percentile": 0.99}, "above 50"),
        ([([1.0, 2.0],)], {"weight_bits": 9}, "2 to 8 bits"),
        ([([1.0, 2.0],)], {"activation_bits": 1}, "2 to 16 bits"),
        ([([1.0, 2.0],)], {"keep_float": ["q.conv"]}, "no op has"),
    ],
)
def test_mistakes_are_errors(calibration, options, message):
    with pytest.raises(qd.Error, match=message):
        qd.quantize(floats(lambda x: q.sqrt(x), [2]), calibration, **options)


@pytest.fixture(scope="module")
def calibrated_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        (folder / "net.mlir").write_text(qd.to_text(NETWORK))
        np.save("x.npy", np.stack([x for (x,) in SETS]))
        assert qrun.main(["net.mlir", "x.npy", "--calibrate", "r.json"]) == 0
    assert "SNR (dB)" in printed.getvalue()
    return folder


@pytest.fixture
def calibrated(calibrated_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(calibrated_folder, tmp_path, dirs_exist_ok=True))
    return tmp_path / "r.json"


def test_the_tools_give_what_the_function_does(calibrated, capsys):
    calibrated.write_text(calibrated.read_text(), encoding="utf-8-sig")
    pipeline = 'q-quantize{ranges="r.json" weight_bits=4 keep_float=0,"q.tanh" profile=litert}'
    assert qopt.main(["net.mlir", "-p", pipeline]) == 0
    wanted = qd.quantize(NETWORK, SETS, weight_bits=4, keep_float=[0, "q.tanh"], profile="litert")
    assert qd.to_text(qd.parse(capsys.readouterr().out)) == qd.to_text(wanted)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.pop("format"), "not a ranges file"),
        (lambda file: file.update(version=3), "version 3"),
        (lambda file: file.update(version=2), 'version 2 has "keep_float"'),
        (lambda file: file.update(version=2, keep_float={"other": ""}), "no tensor 'other'"),
        (lambda file: file["ranges"].pop("x"), "no range for tensor 'x'"),
        (lambda file: file["ranges"].update(other=[0, 1]), "no tensor 'other'"),
        (lambda file: file["ranges"].update(x=[1, 0]), "finite [low, high]"),
        (lambda file: file["ranges"].update(x=[0, np.nan]), "finite [low, high]"),
        (None, "not valid JSON"),
    ],
)
def test_a_bad_ranges_file_is_one_error(calibrated, capsys, damage, message):
    content = json.loads(calibrated.read_text())
    if damage:
        damage(content)
    calibrated.write_text(json.dumps(content) if damage else "{")
    assert qopt.main(["net.mlir", "-p", 'q-quantize{ranges="r.json"}']) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "r.json" in line
    assert message in line
