"""What convolutions and poolings share. ONNX puts channels second, and our ops put them last."""

from collections.abc import Sequence
from typing import NamedTuple

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.folding import folded
from qdialect.frontends.onnx.nodes import Operator
from qdialect.ir.errors import Error


def channels_last(x: Tensor) -> Tensor:
    if len(x.shape) < 3:
        raise Error(f"needs tensors of rank 3 or more, not {len(x.shape)}")
    return folded(q.transpose(x, [0, *range(2, len(x.shape)), 1]))


def channels_first(x: Tensor) -> Tensor:
    return q.transpose(x, [0, -1, *range(1, len(x.shape) - 1)])


class Sliding(NamedTuple):
    strides: list[int]
    dilations: list[int]
    padding: list[int]
    overhang: list[int]
    """The further padding that `ceil_mode` asks for."""

    @property
    def whole_padding(self) -> list[int]:
        return [a + b for a, b in zip(self.padding, self.overhang)]


def sliding(op: Operator, x: Tensor, window: Sequence[int], ceil_mode: bool = False) -> Sliding:
    """How `op` slides `window` over `x`, whose channels are last."""
    rank = len(x.shape) - 2
    strides, dilations = (op.attribute(n, "INTS") or [1] * rank for n in ("strides", "dilations"))
    padding, overhang = op.attribute("pads", "INTS") or [0] * 2 * rank, [0] * 2 * rank
    if {len(window), len(strides), len(dilations), len(padding) / 2} != {rank} or min(strides) < 1:
        raise Error(f"needs a size, a positive stride, a dilation and two pads for {rank} axes")
    mode = op.attribute("auto_pad", "STRING", b"").decode(errors="replace") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Error(f"auto_pad cannot be {mode}")
    stated = list(padding)
    for axis, (size, stride) in enumerate(zip(x.shape[1:], strides)):
        reach = (window[axis] - 1) * dilations[axis] + 1
        if mode == "VALID":
            padding[axis::rank] = 0, 0
        elif mode != "NOTSET":
            total = max(0, reach - 1 - (_length(size, stride) - 1) % stride)
            before = (total + (mode == "SAME_LOWER")) // 2
            padding[axis::rank] = before, total - before
        # The SAME modes leave no element uncovered.
        if ceil_mode and mode in ("NOTSET", "VALID"):
            room = _length(size, stride) + sum(padding[axis::rank]) - reach
            extra = -room % stride
            # A window must not start in the padding at the end.
            overhang[rank + axis] = extra if extra + padding[rank + axis] < reach else 0
    if any(stated) and stated != padding:
        raise Error(f"the pads {stated} contradict auto_pad {mode}")
    return Sliding(strides, dilations, padding, overhang)


def _length(size: int | None, stride: int) -> int:
    """A size that is right modulo `stride`."""
    if size is None and stride > 1:
        raise Error("the padding depends on a `?` size; give the input shapes")
    return size or 0
