"""`tosa-to-q` against the recorded results of TOSA's reference model, and floats against numpy."""

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect.ir.dtypes import widened
from support.backends import check, same_bits
from support.tosa import (
    archive,
    as_inputs,
    conformance_cases,
    imported,
    mlir_opt,
    numbered,
    with_constants_as_arguments,
)

MODELS = ["kws_ref_model", "micro_speech_quantized", "pretrainedResnet_quant", "vww_96_int8"]


def check_case(name, text, run, more_inputs=()):
    arrays, module = archive("conformance")[name][1], imported(text)
    result = run(module, *as_inputs(module, [*numbered(arrays, "input"), *more_inputs]))
    np.testing.assert_array_equal(widened(result), arrays["output0"], name)
    assert result.shape == arrays["output0"].shape, name


def compiled(module, *inputs):
    return qd.compile(module)(*inputs)


@pytest.mark.parametrize(("run", "count"), [(qd.evaluate, 80), (compiled, 12)])
def test_conformance_cases_with_constant_and_with_open_operands(run, count):
    for name in conformance_cases(count):
        text = archive("conformance")[name][0]
        check_case(name, text, run)
        opened, constants = with_constants_as_arguments(text)
        if constants:
            check_case(name, opened, run, constants)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("generic", [False, True])
def test_text_passes_to_mlir_and_back(generic):
    names = conformance_cases(40)
    ours = [qd.to_text(qd.parse(archive("conformance")[n][0]), generic=generic) for n in names]
    flags = ["--split-input-file", *["--mlir-print-op-generic"] * generic]
    theirs = mlir_opt("// -----\n".join(ours), *flags).split("// -----")
    for name, text in zip(names, theirs, strict=True):
        check_case(name, text, qd.evaluate)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", MODELS)
def test_a_converted_model_gives_its_recorded_outputs(name, tmp_path):
    text, arrays = archive("models")[name]
    (path := tmp_path / "model.mlir").write_text(text)
    run = qd.compile(qd.load(path))
    for x, expected in zip(arrays["inputs"], arrays["outputs"], strict=True):
        same_bits(run(x), expected)


def test_a_load_keeps_names_and_open_sizes_and_takes_shapes(tmp_path):
    text, arrays = archive("models")["kws_ref_model"]
    (path := tmp_path / "model.mlir").write_text(text)
    batch, expected = np.concatenate(arrays["inputs"]), np.concatenate(arrays["outputs"])
    same_bits(qd.evaluate(qd.load(path), batch), expected)
    fixed = qd.to_text(qd.load(path, shapes={"input_1": batch.shape}))
    assert 'tensor<3x12xi8> {q.name = "Identity"}' in fixed
    assert "tosa.conv2d" in qd.to_text(qd.load(path, raw=True))


def one_op(op, arrays, result, properties=""):
    def type_of(array):
        element = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}.get(array.dtype.name)
        element = element or f"i{8 * array.itemsize}"
        return f"tensor<{'x'.join([*map(str, array.shape), element])}>"

    names, given = [f"%x{i}" for i in range(len(arrays))], list(map(type_of, arrays))
    return imported(f"""
        func.func @main({", ".join(map(": ".join, zip(names, given)))}) -> {type_of(result)} {{
          %y = tosa.{op} {", ".join(names)} {properties} : ({", ".join(given)}) -> {type_of(result)}
          return %y : {type_of(result)}
        }}""")


A = np.float32([[-1.5, -0.5, 2.5, np.nan, np.nan, 300.25]])
B = np.float32([[2, np.nan, -3, 1, np.nan, 0.5]])
IGNORE = "{nan_mode = IGNORE}"


@pytest.mark.parametrize(
    ("op", "inputs", "properties", "expected"),
    [
        ("add", [A, B], "", A + B),
        ("floor", [A], "", np.floor(A)),
        ("maximum", [A, B], "", np.maximum(A, B)),
        ("maximum", [A, B], IGNORE, np.fmax(A, B)),
        ("minimum", [A, B], IGNORE, np.fmin(A, B)),
        ("reduce_max", [A], "{axis = 1 : i32, nan_mode = IGNORE}", np.float32([[300.25]])),
        ("reduce_product", [A[:, :3]], "{axis = 1 : i32}", np.float32([[1.875]])),
        ("argmax", [A], "{axis = 1 : i32, nan_mode = IGNORE}", np.int32([5])),
        ("argmax", [A], "{axis = 1 : i32}", np.int32([3])),
        ("cast", [A[:, [0, 1, 2, 5]]], "", np.int8([[-2, 0, 2, 127]])),
        ("cast", [B[:, 2:4]], "", B[:, 2:4].astype(ml_dtypes.bfloat16)),
        (
            "clamp",
            [A],
            "{min_val = -1.0 : f32, max_val = 2.0 : f32, nan_mode = IGNORE}",
            np.float32([[-1, -0.5, 2, -1, -1, 2]]),
        ),
    ],
)
def test_exact_float_ops(op, inputs, properties, expected):
    check(one_op(op, inputs, expected, properties), inputs, expected)


@pytest.mark.parametrize("op", ["exp", "log", "sin", "cos", "tanh", "reciprocal", "ceil"])
def test_float_functions(op):
    x = np.float32([0.3, 1.7, 4.1])
    expected = getattr(np, op)(x.astype(np.float64))
    np.testing.assert_allclose(qd.evaluate(one_op(op, [x], x), x), expected, rtol=1e-6)
