"""The end of an SSD: decodes boxes, and keeps the best of those that overlap.

The kernel sorts the boxes by score and strikes out each that overlaps a better one. Taking the
best that is left, again and again, finds the same boxes in the same order.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flatbuffers import flexbuffers

from qdialect import control, q
from qdialect.builder import Tensor
from qdialect.frontends import allowance, layers
from qdialect.frontends.tflite.kernels import check_one_scale
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir.dtypes import F32, F64, I32
from qdialect.ir.errors import Error
from qdialect.ir.types import quantization_of
from qdialect.ops.indexing import gather, scatter

_STRUCK = -np.inf
"""The score of a box that is no longer a candidate."""


class _Settings(NamedTuple):
    """As the operator's custom options name them."""

    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False
    num_classes: int = 0
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0

    @staticmethod
    def decode(contents: bytes) -> "_Settings":
        values = dict(_Settings._field_defaults)
        try:
            stored = flexbuffers.GetRoot(contents).AsMap
            for name, default in values.items():
                with suppress(KeyError):
                    values[name] = type(default)(np.float32(stored[name].AsFloat))
        except (struct.error, IndexError, KeyError, TypeError, ValueError, OverflowError):
            raise Error("its custom options are corrupt") from None
        return _Settings(**values)


@converts("custom 'TFLite_Detection_PostProcess'", inputs=3)
def postprocess(op: Operator, encodings: Tensor, scores: Tensor, anchors: Tensor) -> list[Tensor]:
    """Quantized or float32, with fast or regular suppression."""
    settings = _Settings.decode(op.custom_options)
    check_one_scale(op, encodings, scores, anchors)
    _check(settings, encodings, scores, anchors)
    corners = _decoded(settings, _reals(encodings[:, :, :4]), _reals(anchors))
    # A first class for the background is left out.
    scores = layers.with_axes(scores, 0, 1)[:, -settings.num_classes :]
    count, labels = settings.max_detections, settings.max_classes_per_detection
    if settings.use_regular_nms:
        candidates = q.transpose(_reals(scores))
        classes, boxes, best = _best(settings, candidates, corners, settings.detections_per_class)
        classes, confidences = (q.reshape(x, [count, 1]) for x in (classes, best))
    else:
        candidates = _reals(q.reshape(q.reduce_max(scores, 1), [1, -1]))
        _, boxes, best = _best(settings, candidates, corners, count)
        rows = gather(scores, boxes)
        classes = layers.top_k(rows, min(labels, settings.num_classes))
        confidences = _reals(gather(rows, classes, 1, 1))

    is_found, filled = best > _STRUCK, layers.known_size(classes, 1)

    def listed(x: Tensor) -> Tensor:
        """From [detection, class, ...] to the output's layout, with zeros in the unused places."""
        inner = x.shape[2:]
        x = q.select(q.reshape(is_found, [count, 1, *[1] * len(inner)]), x, 0)
        none = [0] * len(x.shape)
        if not settings.use_regular_nms:
            x = q.pad(x, none, [0, labels - filled, *none[2:]])
        x = layers.with_axes(x, 0, 2, 1, count * layers.known_size(x, 1))
        return q.pad(x, none, [0, count * labels - layers.known_size(x, 1), *none[2:]])

    chosen = q.reshape(q.transpose(gather(corners, boxes, 1)), [count, 1, 4])
    return [
        listed(q.broadcast(chosen, [count, filled, 4])),
        listed(classes.to(F32)),
        listed(confidences),
        q.reduce_sum(is_found.to(F32), keep_axes=True),
    ]


def _check(settings: _Settings, encodings: Tensor, scores: Tensor, anchors: Tensor) -> None:
    if (len(encodings.shape), len(scores.shape), anchors.shape[1:]) != (3, 3, (4,)):
        raise Error("needs boxes and scores of 3 axes, and anchors of 4 numbers each")
    boxes = layers.known_size(anchors, 0)
    if not boxes or not encodings.shape[:2] == scores.shape[:2] == (1, boxes):
        raise Error(f"needs a batch of 1, with a box and scores for each of {boxes} anchors")
    counts = settings.max_detections, settings.max_classes_per_detection, settings.num_classes
    if min(counts) < 1 or (settings.use_regular_nms and settings.detections_per_class < 1):
        raise Error("its counts of detections and of classes must be positive")
    if layers.known_size(scores, 2) - settings.num_classes not in (0, 1):
        raise Error(f"the scores do not have {settings.num_classes} classes")
    if layers.known_size(encodings, 2) < 4 or not 0 < settings.nms_iou_threshold <= 1:
        raise Error("needs 4 numbers for a box, and an nms_iou_threshold above 0 and at most 1")
    allowance.spend_on_array((*counts[:2], 4), F32)


def _reals(x: Tensor) -> Tensor:
    return q.dequantize(x) if quantization_of(x.element) else x


def _decoded(settings: _Settings, encodings: Tensor, anchors: Tensor) -> Tensor:
    """Four rows: the least y and x of each box, and the greatest. Both inputs are y, x, h, w."""
    offsets, anchors = (q.transpose(q.reshape(x, [-1, 4])).to(F64) for x in (encodings, anchors))
    scales = np.array(
        [[settings.y_scale], [settings.x_scale], [settings.h_scale], [settings.w_scale]]
    )
    centres = (offsets[:2] / scales[:2] * anchors[2:] + anchors[:2]).to(F32)
    halves = (0.5 * q.exp(offsets[2:] / scales[2:]) * anchors[2:]).to(F32)
    return q.concatenate([centres - halves, centres + halves])


def _best(settings: _Settings, scores: Tensor, corners: Tensor, most: int) -> Sequence[Tensor]:
    """The row, the box and the score of each detection, from `scores[row, box]`.

    Boxes strike each other out only within a row, and a row gives at `most` so many.
    """
    rows, count = layers.known_size(scores, 0), settings.max_detections
    places = q.constant(layers.counting(layers.known_size(scores, 1)), I32)
    scores = q.select(scores >= settings.nms_score_threshold, scores, _STRUCK)
    areas = _area(corners[:2], corners[2:])

    def turn(
        step: Tensor, scores: Tensor, leaders: Tensor, taken: Tensor, *found: Tensor
    ) -> list[Tensor]:
        row = q.argmax(leaders, to=I32)
        left, number = gather(scores, row), gather(taken, row) + 1
        box = q.argmax(left, to=I32)
        overlaps = _overlap(corners, areas, q.reshape(box, [1])) > settings.nms_iou_threshold
        left = q.select(overlaps | (places == box) | (number >= most), _STRUCK, left)
        return [
            scatter(scores, row, left),
            scatter(leaders, row, q.reduce_max(left)),
            scatter(taken, row, number),
            *(scatter(x, step, new) for x, new in zip(found, (row, box, q.reduce_max(leaders)))),
        ]

    blank = [np.zeros(count, dtype) for dtype in (I32, I32, F32)]
    leaders = q.reduce_max(scores, 1)
    last: Sequence[Tensor] = control.for_loop(
        count, turn, scores, leaders, np.zeros(rows, I32), *blank
    )
    return last[3:]


def _area(least: Tensor, greatest: Tensor) -> Tensor:
    sides = q.max(greatest - least, 0)
    return sides[:1] * sides[1:]


def _overlap(corners: Tensor, areas: Tensor, box: Tensor) -> Tensor:
    """The intersection over the union of each box with one. An empty pair gives NaN."""
    one, area = gather(corners, box, 1), gather(areas, box, 1)
    shared = _area(q.max(one[:2], corners[:2]), q.min(one[2:], corners[2:]))
    return q.reshape(shared / (area + areas - shared), [-1])
