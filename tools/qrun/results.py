"""How `qrun` prints a result: its first and last values, and a classifier's best classes."""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

from qdialect import text
from qdialect.files import read_bytes
from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, printable
from qdialect.ir.signature import TensorInfo
from qdialect.tools.common import cli, images, tflite_metadata

_MAX_VALUES = 16
"""Of a longer result, only the ends are printed."""
_USUAL_TOP = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--top", type=cli.at_least(0), metavar="N", help="print the N best classes (default: 5)")
    add("--labels", metavar="FILE", help="a line for each class (default: those in a .tflite file)")


def describe(name: str, dtype: dtypes.DType, shape: types.Shape) -> str:
    return f"{printable(name)}: {dtype}{types.format_shape(shape)}"


class Printer:
    def __init__(self, options: argparse.Namespace, outputs: Sequence[TensorInfo]) -> None:
        self._outputs, self._top = outputs, options.top
        self._is_asked = bool(options.top or options.labels)
        self._has_pictures = any(map(images.is_image, options.inputs))
        if options.cut_outputs and not self._is_asked:
            self._top = 0  # An inner tensor holds features, not scores.
        if options.labels is None:
            lists = [*tflite_metadata.label_lists(options.file)]
        else:
            contents = text.decode(read_bytes(options.labels), options.labels)
            lists = [tflite_metadata.lines_of(contents)]
            sizes = [size for info in outputs for size in info.shape[-1:]]
            if len(lists[0]) not in sizes and None not in sizes:
                have = " or ".join(map(str, sizes)) or "no"
                raise Error(f"{options.labels}: {len(lists[0])} labels for {have} classes")
        self._labels = {len(labels): labels for labels in reversed(lists)}

    def lines(self, results: Sequence[Array]) -> Iterator[str]:
        for info, result in zip(self._outputs, results):
            flat = dtypes.widened(result).ravel()
            values = np.array2string(flat, 200, threshold=_MAX_VALUES, edgeitems=6)
            yield f"{describe(info.name, result.dtype, result.shape)} = {values}"
            rows = self._scores(info, result)
            for number, scores in enumerate(rows):
                yield from [f" row {number}:"] * (len(rows) > 1)
                yield from self._best(scores)

    def _scores(self, info: TensorInfo, result: Array) -> list[Array]:
        """The real values of each row that looks like a classifier's scores."""
        if self._top == 0 or result.size < 2 or result.dtype.kind in "bc" or np.ndim(info.scale):
            return []
        is_vector = result.size == max(result.shape)
        has_labels = result.size in self._labels
        is_elided = result.ndim > 1 and result.size > _MAX_VALUES
        if is_vector and (self._is_asked or self._has_pictures or has_labels or is_elided):
            rows = result.reshape(1, -1)
        elif result.ndim == 2 and (self._is_asked or result.shape[1] in self._labels):
            rows = result
        else:
            return []
        return list((rows.astype(float) - (info.zero_point or 0)) * (info.scale or 1))

    def _best(self, scores: Array) -> Iterator[str]:
        labels = self._labels.get(len(scores), [""] * len(scores))
        for index in np.argsort(-scores, kind="stable")[: self._top or _USUAL_TOP]:
            yield f"  {scores[index]:9.4g}  {index:5}  {printable(labels[index])}".rstrip()
