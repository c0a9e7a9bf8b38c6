"""TFLite_Detection_PostProcess on crowded random boxes."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import float32, uint8

import qdialect as qd
from support.backends import same_bits
from support.runtimes import tflite_calls
from support.tflite_writer import Operator, Tensor, write

SETTINGS = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0, "num_classes": 5}
SETTINGS |= {"max_detections": 12, "max_classes_per_detection": 1}
SETTINGS |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
CASES = {
    "fast": {},
    "few boxes pass": {"nms_score_threshold": 0.985},
    "no background": {"num_classes": 6},
    "several classes for a box": {"max_classes_per_detection": 3},
    "regular": {"use_regular_nms": True},
    "regular, few for a class": {"use_regular_nms": True, "detections_per_class": 2},
}


def detector(dtype, settings):
    rng, count = np.random.default_rng(0), 70
    grids = [(0.05, 128), (1 / 256, 0), (1 / 256, 0)] if dtype == uint8 else [()] * 3
    shapes = [[1, count, 6], [1, count, 6], [count, 4]]
    tensors = [Tensor(shape, dtype, *grid) for shape, grid in zip(shapes, grids)]
    ranges = [(0, 256), (0, 256), (60, 160)] if dtype == uint8 else [(-5, 5), (0, 1), (0.3, 0.6)]
    *inputs, tensors[2].data = (rng.uniform(*r, s).astype(dtype) for r, s in zip(ranges, shapes))
    outputs = [Tensor([], float32) for _ in range(4)]
    custom = settings if isinstance(settings, bytes) else bytes(flexbuffers.Dumps(settings))
    return write([Operator("TFLite_Detection_PostProcess", tensors, outputs, custom)]), inputs


@pytest.mark.parametrize("dtype", [uint8, float32])
@pytest.mark.parametrize("case", CASES)
def test_detections(model_file, case, dtype):
    settings = SETTINGS | CASES[case]
    contents, inputs = detector(dtype, settings)
    module = qd.load(model_file(contents))
    is_compiled = dtype == uint8 and case in ("fast", "regular")
    *lists, count = qd.compile(module)(*inputs) if is_compiled else qd.evaluate(module, *inputs)
    [(*expected, expected_count)] = tflite_calls(contents, "litert", [inputs])
    same_bits(count, expected_count)
    # LiteRT leaves the unused places as they were.
    used = int(count[0]) * settings["max_classes_per_detection"]
    assert used
    # The order of a box's classes with equal scores is up to the C++ library.
    scores = expected[2].reshape(settings["max_detections"], -1)
    is_tied = (scores[:, :, None] == scores[:, None]).sum(2).reshape(1, -1) > 1
    lists[1], expected[1] = (np.where(is_tied, 0, classes) for classes in (lists[1], expected[1]))
    for found, wanted in zip(lists, expected):
        assert found.shape == wanted.shape and not found[:, used:].any()
        same_bits(found[:, :used], wanted[:, :used])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (b"\x09\x24\x01", "custom options are corrupt"),
        (SETTINGS | {"num_classes": 9}, "do not have 9 classes"),
        (SETTINGS | {"max_detections": 0}, "must be positive"),
        (SETTINGS | {"max_detections": 2**30}, "far more data"),
        (SETTINGS | {"nms_iou_threshold": 0.0}, "nms_iou_threshold above 0"),
    ],
)
def test_bad_settings(model_file, settings, message):
    with pytest.raises(qd.Error, match=message):
        qd.load(model_file(detector(float32, settings)[0]))
