"""Whole .onnx models against the results that their runtimes recorded."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program
from support.backends import check, same_bits
from support.data import data_path

pytestmark = pytest.mark.filterwarnings("error:.*stays in float")


def photos():
    pixels = np.load(data_path("models/photos_224.npy")) / 255
    normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalized.transpose(0, 3, 1, 2), np.float32)


def resnet(form, batch):
    path = data_path(f"models/resnet18_{form}.onnx")
    with np.load(data_path("goldens/resnet18_onnxruntime.npz")) as recorded:
        return qd.load(path, profile="onnxruntime", shapes=[[batch, 3, 224, 224]]), recorded[form]


@pytest.mark.parametrize("form", ["qop_u8", "qdq_s8"])
def test_resnet_in_the_evaluator(form):
    module, logits = resnet(form, 1)
    names = [op.name for op in program.entry_function(module).body.ops]
    assert (names.count("q.conv"), names.count("q.dequantize")) == (20, 1)
    same_bits(qd.evaluate(module, photos()[:1]), logits[:1])


@pytest.mark.parametrize("form, batch", [("qop_u8", 1), ("qdq_s8", 3)])
def test_resnet_compiled(form, batch):
    module, logits = resnet(form, batch)
    run = qd.compile(module)
    same_bits(np.concatenate([run(part) for part in np.split(photos(), 12 // batch)]), logits)


@pytest.mark.parametrize("profile", ["onnx", "tract"])
@pytest.mark.parametrize("shapes", [None, [[12, 10]]])
def test_tdnn(profile, shapes):
    folder = data_path("goldens/onnx/qtdnn_10x5_101_i32_biases")
    module = qd.load(folder / "model.onnx", profile=profile, shapes=shapes)
    with np.load(folder / "io.npz") as recorded:
        # It was recorded with the first and last rows repeated. Adding 0 drops the sign of a zero.
        rows = np.pad(recorded["input"], [(1, 1), (0, 0)], "edge")
        check(module, [rows], recorded["output"] + 0)
