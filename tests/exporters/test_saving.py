"""`qd.save`: the runtime gives the program's bits, unless a warning or a refusal says otherwise."""

import warnings

import numpy as np
import onnx
import pytest

import qdialect as qd
from qdialect import q
from qdialect.tools import qopt
from support.backends import same_bits
from support.data import SCALE_TRIPLES, all_pairs, random_codes
from support.runtimes import litert_interpreter, run_litert
from support.saving import (
    IMAGE,
    LAYERS,
    A,
    B,
    Y,
    conv,
    layer,
    run_saved,
    run_saved_onnx,
    with_profile,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*has no checked recipe for this op"),
    pytest.mark.filterwarnings("error:.*may give other bits from"),
]

PROFILES = {"tflite": "litert", "onnx": "onnxruntime"}
WARNED = {
    "tflite": set(),
    "onnx": {
        "int16 conv",
        "int16 conv, int32 bias",
        "int16 conv of one axis",
        "int16 add",
        "resize",
    },
}
REFUSED = {"tflite": {"conv of three axes", "dilated max pool"}, "onnx": set()}


@pytest.mark.parametrize("suffix", PROFILES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, suffix, tmp_path):
    (module, inputs), path = layer(name, PROFILES[suffix]), tmp_path / f"saved.{suffix}"
    if name in REFUSED[suffix]:
        with pytest.raises(qd.Error, match=f"q.*: cannot be saved as .{suffix}"):
            qd.save(module, path)
        return
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        qd.save(module, path)
    assert len(said) == (name in WARNED[suffix]), [str(warning.message) for warning in said]
    expected = qd.evaluate(module, *inputs)
    same_bits(run_saved(path, inputs), expected)
    same_bits(qd.evaluate(qd.load(path, profile=PROFILES[suffix]), *inputs), expected)


@pytest.mark.parametrize(("op", "scales"), [(q.add, "uneven"), (q.mul, "tenths")])
def test_int8_codes_stay_int8_where_onnx_runtime_would_round_uint8_otherwise(op, scales, tmp_path):
    grids = [qd.quantized("int8", *grid) for grid in SCALE_TRIPLES[scales]]

    def main(a, b):
        return q.mean(op(q.mean(a, 1, keep_axes=True), b, to=grids[2]), 1, to=grids[2])

    module = qd.build(main, *(qd.tensor([65536, 1], grid) for grid in grids[:2]))
    qd.save(with_profile(module, "onnxruntime"), path := tmp_path / "saved.onnx")
    inputs = [codes[:, None] for codes in all_pairs("int8", "int8")]
    [result], operators = run_saved_onnx(path, inputs)
    same_bits(result, qd.evaluate(module, *inputs))
    assert f"QLinear{op.__name__.title()}" in operators and "Clip" in operators


@pytest.mark.parametrize("suffix", PROFILES)
def test_names_and_open_sizes_are_kept(suffix, tmp_path):
    def main(image):
        features = conv(image, (6, 3, 3, 4), strides=[2, 2], padding=[1] * 4)
        pixels = q.reshape(features, [None, None, 6])
        return pixels, pixels, image

    module = with_profile(qd.build(main, qd.tensor([None, None, None, 4], A)), PROFILES[suffix])
    qd.save(module, path := tmp_path / f"saved.{suffix}")
    if suffix == "onnx":
        [image] = onnx.load(path).graph.input
        name, sizes = (
            image.name,
            [size.dim_value or -1 for size in image.type.tensor_type.shape.dim],
        )
    else:
        [image] = litert_interpreter(path.read_bytes()).get_input_details()
        name, sizes = image["name"], list(image["shape_signature"])
    assert (name, sizes) == ("image", [-1, -1, -1, 4])
    for shape in (IMAGE, (3, 4, 5, 4)):
        x = random_codes(0, "int8", shape)
        for result, expected in zip(run_saved(path, [x]), qd.evaluate(module, x), strict=True):
            same_bits(result, expected)


@pytest.mark.parametrize(
    ("suffix", "profile", "message"),
    [
        ("tflite", "onnx", "model.mlir:6:5: q.conv: LiteRT may give other bits .* profile onnx"),
        ("onnx", "litert", "model.mlir:6:5: q.conv: ONNX Runtime may .* profile litert"),
        ("onnx", "onnx", "model.mlir:7:5: q.add: ONNX Runtime may .* profile onnx"),
    ],
)
def test_a_warning_names_the_first_op_that_the_runtime_rounds_otherwise(
    suffix, profile, message, tmp_path
):
    def main(x):
        y = conv(q.max_pool(x, [2, 2]), (4, 1, 1, 4))
        return q.add(y, y, to=qd.quantized("int8", 0.4, 1))

    qd.save(qd.build(main, qd.tensor(IMAGE, A)), source := tmp_path / "model.mlir")
    module = qd.load(source, profile=profile)
    with pytest.warns(UserWarning, match=message) as said:
        qd.save(module, path := tmp_path / f"saved.{suffix}")
    assert [warning.filename for warning in said] == [__file__]
    x = random_codes(0, "int8", IMAGE)
    result = run_saved(path, [x])
    same_bits(result, qd.evaluate(qd.load(source, profile=PROFILES[suffix]), x))
    assert abs(result.astype(int) - qd.evaluate(module, x)).max() == 1


@pytest.mark.parametrize("suffix", PROFILES)
def test_a_refusal_names_the_op_and_changes_nothing(suffix, tmp_path):
    module = qd.build(lambda x: q.requant(x + x, 3, 2), qd.tensor([4], "int32"))
    before, path = qd.to_text(module), tmp_path / f"saved.{suffix}"
    path.write_bytes(b"kept")
    with pytest.raises(qd.Error, match=f"q.requant: cannot be saved as .{suffix}"):
        qd.save(module, path)
    assert (path.read_bytes(), qd.to_text(module)) == (b"kept", before)


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    module = qd.build(lambda x: x, qd.tensor([4], B))
    with pytest.raises(qd.Error, match=r"saved.pb: expected a .mlir, .tflite or .onnx file"):
        qd.save(module, tmp_path / "saved.pb")
    with pytest.raises(qd.Error, match=r"saved.onnx: No such file"):
        qd.save(module, tmp_path / "missing" / "saved.onnx")


def test_run_time_scales_stay_inputs_of_the_quantizing_operators(tmp_path):
    def main(x, scale):
        codes = q.quantize(x, q.Scaled("uint8", scale, 7))
        return q.dequantize(q.Scaled(codes, scale, 7))

    module = qd.build(main, qd.tensor([50], "float32"), qd.tensor([], "float32"))
    qd.save(module, path := tmp_path / "saved.onnx")
    inputs = [np.linspace(-3, 30, 50, dtype="f"), np.array(0.1, "f")]
    same_bits(run_saved(path, inputs), qd.evaluate(module, *inputs))


def test_qopt_saves_by_the_suffix(tmp_path):
    module = qd.build(lambda a, b: q.mul(a, b, to=Y), qd.tensor([64], A), qd.tensor([64], B))
    qd.save(module, source := tmp_path / "model.mlir")
    path, inputs = tmp_path / "saved.TFLITE", [random_codes(i, "int8", 64) for i in (0, 1)]
    assert qopt.main([str(source), "--profile", "litert", "-o", str(path)]) == 0
    same_bits(
        run_litert(path.read_bytes(), inputs), qd.evaluate(with_profile(module, "litert"), *inputs)
    )
